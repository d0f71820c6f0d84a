"""Parses a Chat Completions request into what a turn needs."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field, StrictBool

from vaultos.errors import UsageError
from vaultos.gateway.attachments import MAX_IMAGES
from vaultos.schema import read_request

MAX_MESSAGES = 5000

_ID_HEADERS = ("x-conversation-id", "x-openwebui-chat-id")
# Clients hand reasoning back inside the reply, or leave it out.
_REASONING = re.compile(r'<think>|<details type="reasoning"')
# These recognise side requests: Open WebUI's own prompts, and LibreChat's for a title.
_TASK = "### Task:"
_TASK_TAGS = ("<chat_history>", "<type>")
_OTHER_TASKS = re.compile(
    r"[^\n]{0,40}a concise, 5-word-or-less title|Your task is to reflect the speaker's likely"
)


class _Body(BaseModel, defer_build=True):
    """The fields of a Chat Completions request that vaultos uses. The rest are ignored."""

    messages: list[Any] = Field(
        min_length=1,
        max_length=MAX_MESSAGES,
        description=f"a list of 1 to {MAX_MESSAGES:,} messages",
    )
    n: int | None = Field(
        None, ge=1, le=1, description="1: a turn can change notes, so it runs once"
    )
    model: str | None = None
    user: object = None
    stream: StrictBool | None = None
    stream_options: dict[str, object] | None = None


@dataclass(frozen=True)
class Exchange:
    """A person's message, and the reply as the client shows it."""

    user_text: str
    images: tuple[str, ...] = ()  # URLs
    reply_text: str = ""
    documents: str = ""  # what the client put ahead of the person's words

    @cached_property
    def question_digest(self) -> str:
        return digest(self.user_text, *self.images)

    @cached_property
    def step(self) -> str:
        """A digest of the message followed by a digest of the reply."""
        return self.question_digest + digest("".join(self.reply_text.split()))


@dataclass(frozen=True)
class ChatRequest:
    """A parsed Chat Completions request."""

    model: str
    system: str
    greeting: str  # replies ahead of the person's first message
    exchanges: tuple[Exchange, ...]  # the last has a reply only if that is to be continued
    user: str
    chat_id: str  # empty unless the client names its conversations
    stream: bool
    with_usage: bool

    def is_side_request(self, prefixes: Sequence[str]) -> bool:
        """Whether the client app, and not the person, is asking: for a title, tags or the like."""
        last = self.exchanges[-1]
        if any(text.startswith(tuple(prefixes)) for text in (last.user_text, self.system)):
            return True
        is_task = last.user_text.startswith(_TASK) and any(m in last.user_text for m in _TASK_TAGS)
        return len(self.exchanges) == 1 and (is_task or bool(_OTHER_TASKS.match(last.user_text)))


def digest(*texts: str) -> str:
    """Return a digest of the texts that ignores what a client does to white space."""
    return hashlib.sha256("\0".join(map(collapse_spaces, texts)).encode()).hexdigest()[:16]


def collapse_spaces(text: str) -> str:
    return " ".join(text.split())


def read_chat_request(body: Mapping[str, Any], headers: Mapping[str, str]) -> ChatRequest:
    given = read_request(_Body, body)
    system, greeting, exchanges = _group_messages(given.messages)
    if not exchanges or not (exchanges[-1].user_text or exchanges[-1].images):
        raise UsageError("'messages' needs a last user message with text or an image.")
    return ChatRequest(
        model=given.model or "",
        system="\n\n".join(filter(None, system)),
        greeting="\n\n".join(filter(None, greeting)),
        exchanges=tuple(exchanges),
        user=str(given.user or headers.get("x-openwebui-user-id", "")),
        chat_id=next(filter(None, map(headers.get, _ID_HEADERS)), ""),
        stream=bool(given.stream),
        with_usage=bool((given.stream_options or {}).get("include_usage")),
    )


def _group_messages(messages: list[Any]) -> tuple[list[str], list[str], list[Exchange]]:
    """Sort messages into system messages, replies ahead of the first question, and exchanges."""
    system: list[str] = []
    greeting: list[str] = []
    exchanges: list[Exchange] = []
    for number, message in enumerate(messages):
        role = message.get("role") if isinstance(message, dict) else None
        if role in ("tool", "function"):  # of another model: a client's tools are never called
            continue
        if role not in ("system", "developer", "user", "assistant"):
            raise UsageError(f"messages[{number}] needs a 'role': system, user or assistant.")
        text, images = _content(message.get("content"), f"messages[{number}].content")
        if role == "user":
            documents, user_text = _split_documents(text.strip())
            exchanges.append(Exchange(user_text, images, documents=documents))
        elif role != "assistant":
            system.append(text.strip())
        elif exchanges:
            reply_text = "\n\n".join(
                filter(None, [exchanges[-1].reply_text, _without_reasoning(text)])
            )
            exchanges[-1] = replace(
                exchanges[-1], reply_text=reply_text if reply_text.strip() else ""
            )
        else:
            greeting.append(text.strip())
    return system, greeting, exchanges


def _content(content: object, where: str) -> tuple[str, tuple[str, ...]]:
    if content is None or isinstance(content, str):
        return content or "", ()
    texts, images = [], []
    for part in content if isinstance(content, list) else [content]:
        match part:
            case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
                texts.append(text)
            case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
                images.append(url)
            case _:
                raise UsageError(f"{where} must be text, or a list of text and image_url parts.")
    if len(images) > MAX_IMAGES:
        raise UsageError(f"{where} has more than {MAX_IMAGES} images.")
    return "\n".join(texts), tuple(images)


def _split_documents(text: str) -> tuple[str, str]:
    """Separate the documents that Open WebUI puts ahead of a message from the message itself.

    Later requests repeat the message without them, and must still match.
    """
    documents, end, words = text.rpartition("</context>")
    is_task = "</chat_history>" in words  # which quotes a message that has such a tag
    if not (text.startswith(_TASK) and end) or is_task:
        return "", text
    query, _, repeated = words.strip().removeprefix("<user_query>").partition("</user_query>")
    user_text = repeated.strip() or query.strip()
    return (documents + end, user_text) if user_text else ("", text)


def _without_reasoning(text: str) -> str:
    while _REASONING.match(start := text.lstrip()):
        _, end, rest = start.partition("</think>" if start.startswith("<t") else "</details>")
        if not end:
            break
        text = rest
    return text
