"""Constructors for the session updates that are sent most often."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from acp import schema

from vaultos.runtime.session.events import Received
from vaultos.tools.planning import Step
from vaultos.vault import paths
from vaultos.vault.syntax.active_content import sanitize
from vaultos.vault.vault import Vault

_STEPS: dict[str, Literal["in_progress", "completed"]] = {"/": "in_progress", "x": "completed"}


def reply_chunk(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def thought_chunk(text: str) -> schema.AgentThoughtChunk:
    return schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))


def user_chunks(message: Received, vault: Vault) -> Iterator[schema.UserMessageChunk]:
    yield schema.UserMessageChunk(content=schema.TextContentBlock(text=message.text))
    for image in message.images:
        link = schema.ResourceContentBlock(name=image, uri=_uri(image, vault))
        yield schema.UserMessageChunk(content=link)


def status(id: str, now: schema.ToolCallStatus) -> schema.ToolCallProgress:
    return schema.ToolCallProgress(tool_call_id=id, status=now)


def plan(checklist: Sequence[Step]) -> schema.AgentPlanUpdate:
    entries = [
        schema.PlanEntry(
            content=sanitize(text), priority="medium", status=_STEPS.get(mark, "pending")
        )
        for mark, text in checklist
    ]
    return schema.AgentPlanUpdate(entries=entries)


def link(path: str, vault: Vault) -> str:
    name = re.sub(r"[\\`*_\[\]<&]", r"\\\g<0>", paths.title_of(path))
    return f"[{name}]({_uri(path, vault)})"


def _uri(path: str, vault: Vault) -> str:
    return (vault.root / path).as_uri()
