"""The toolset `shell`. Its tool is named as in Hermes Agent, so that plugins' guards match it."""

import asyncio
import logging
import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from vaultos.agent import tokens
from vaultos.agent.protocols import Approval
from vaultos.config import Config
from vaultos.errors import Forbidden, UsageError
from vaultos.tools.approval.legible import legible
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault.edits.draft import Draft

if TYPE_CHECKING:
    from vaultos.tools.shell.backends import Backend, Workspace

log = logging.getLogger(__name__)

MAX_COMMAND_BYTES = 100_000

_IN_SANDBOX = "No network. /vault is a read-only copy of the notes; write in /scratch."
_WITHOUT_SANDBOX = {
    "ssh": "It runs on another machine, without the notes.",
    "local": "It runs on the person's machine. Never reach the notes this way.",
}
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class _State:
    """A conversation's workspace, and the lock that lets one command use it at a time."""

    workspace: "Workspace"
    busy: asyncio.Lock = field(default_factory=asyncio.Lock)


def toolsets(config: Config) -> list[Toolset]:
    where = _WITHOUT_SANDBOX.get(
        config.settings.table("shell").text("backend").lower(), _IN_SANDBOX
    )
    spec = replace(terminal.spec, description=f"{terminal.spec.description} {where}")
    return [Toolset("shell", "run commands", [replace(terminal, spec=spec)], off_by_default=True)]


@tool(destructive=True)
async def terminal(
    context: ToolContext, command: str, timeout: Annotated[float, Field(gt=0)] | None = None
) -> Output:
    """Run a command in a new shell, without input. `timeout` is in seconds."""
    from vaultos.tools.shell import backends
    from vaultos.tools.shell.settings import shell_settings

    command = _checked_command(command)
    if isinstance(context.vault, Draft):
        return Output("This is a dry run, so the command was not run.")
    settings = shell_settings(context.config)
    name, seconds = settings.backend, settings.time_limit(timeout)
    backend = backends.choose(settings, context.config, context.vault.root)
    await _check_approved(context, command, backend)
    if name == "local" and "shell" not in context.state.by_toolset:
        log.warning("Commands run in %s.", backend.place)
    state = _state(context)
    async with state.busy:
        workspace, notices = state.workspace, []
        if backend.is_sandbox:
            notices = await asyncio.to_thread(workspace.refresh, context.vault)
        finished = await backends.run(backend.launch(command, workspace), seconds)
        output = await context.hooks.transform(
            "transform_terminal_output",
            "output",
            context.config.redact(_ESCAPES.sub("", re.sub(r"\r\n?", "\n", finished.output))),
            command=command,
            returncode=124 if finished.code is None else finished.code,  # as timeout(1) has it
            task_id=context.turn.id,
            env_type=name,
        )
        if finished.code is None:
            notices.append(f"Stopped after {seconds:g} s.")
        elif finished.code:
            notices.append(f"Exit code {finished.code}.")
        footer = "".join(f"\n[{notice}]" for notice in notices)
        output = _shortened(output.rstrip(), context.output_tokens - tokens.count(footer))
        sources = await asyncio.to_thread(workspace.sources, command, output)
    text = (output + footer).lstrip("\n")
    # Outside a sandbox, a command can download.
    return Output(text, sources, outside=not backend.is_sandbox, is_error=finished.code != 0)


def _checked_command(command: str) -> str:
    command = command.replace("\r\n", "\n")
    if legible(command) != command:  # it could look like another to the person who approves it
        raise UsageError("The command holds control characters. Write them as printf escapes.")
    if not command.strip() or len(command.encode()) > MAX_COMMAND_BYTES:
        raise UsageError(f"Give a command of at most {MAX_COMMAND_BYTES} bytes.")
    return command


async def _check_approved(context: ToolContext, command: str, backend: "Backend") -> None:
    if context.profile.approval == "never":
        return
    reason = f"It runs in {backend.place}."
    approved = await context.approve(Approval("command", "Run a command", reason, command))
    if approved is None:
        raise Forbidden(
            "A command needs the person's approval, and nobody is there to ask. "
            "Go on without it, and say so."
        )
    if not approved:
        raise Forbidden("The person declined to run this command.")


def _state(context: ToolContext) -> _State:
    from vaultos.tools.shell.backends import Workspace

    if "shell" not in context.state.by_toolset:
        workspace = Workspace()
        context.state.by_toolset["shell"] = _State(workspace)
        context.state.cleanup.push_async_callback(asyncio.to_thread, workspace.close)
    state: _State = context.state.by_toolset["shell"]
    return state


def _shortened(output: str, budget: int) -> str:
    """Cut the middle out of long output. The end is kept, as it usually names the failure."""
    if tokens.count(output) < budget:
        return output
    gap = "\n[The middle is left out. Filter the output, or send it to a file.]\n"
    half = (budget - tokens.count(gap)) // 2 - 1
    return tokens.clip(output, half) + gap + tokens.clip(output[::-1], half)[::-1]
