"""Runs a model's tool calls: finds the tool, calls the hooks, and turns failures into results."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from vaultos.agent import tokens
from vaultos.agent.events import ToolFinished
from vaultos.agent.messages import Json, ToolCall, ToolResult, ToolSpec
from vaultos.agent.protocols import Approval
from vaultos.errors import Forbidden, Unconfirmed, UsageError, VaultosError
from vaultos.tools.arguments import decode, fit_arguments
from vaultos.tools.descriptions import LIST_TOOLS, USE_TOOL, compact_specs, describe, full_specs
from vaultos.tools.sent_log import SentLog
from vaultos.tools.tool import Output, Tool, ToolContext, Toolset
from vaultos.vault.engine.limits import QueryError
from vaultos.vault.journal import Journal

log = logging.getLogger(__name__)

_TRUNCATED = "\n[The output was cut here. Ask for less.]"
_INTERRUPTED = (
    "Interrupted. This device has no record of an edit by it, but it may have had other effects, "
    "or have run on another device. Check before you repeat it."
)
_PARTLY_DONE = "Interrupted. What that turn and its delegates had changed stands. Do not redo it:"


class Toolbox:
    """The tools of one turn, as the loop uses them.

    Toolsets that are on demand stay out of the prompt. The model reaches them through list_tools
    and use_tool.
    """

    def __init__(self, toolsets: Sequence[Toolset], context: ToolContext) -> None:
        self.toolsets = toolsets
        self.context = context
        self._tools = {tool.name: tool for toolset in toolsets for tool in toolset.tools}

    @cached_property
    def specs(self) -> tuple[ToolSpec, ...]:
        return (compact_specs if self.context.compact else full_specs)(self.toolsets)

    def may_overlap(self, call: ToolCall) -> bool:
        tool = self._loaded_tool(call)
        return tool.read_only or tool.concurrent if tool else call.name == LIST_TOOLS

    async def run(self, call: ToolCall) -> ToolFinished:
        try:
            output = await self._run(call.id, *unwrap(call))
        except Exception as error:
            output = _failure(call.name, error)
        result = ToolResult(
            call.id,
            call.name,
            self.context.config.redact(output.text) or "(no output)",
            output.is_error,
            tuple(dict.fromkeys(output.sources)),
            output.images,
            output.outside,
            output.urls,
            removed=output.removed,
        )
        # A model cannot call a tool from half of its description.
        if call.name != LIST_TOOLS:
            result = replace(result, text=self._truncated(result.text))
        return ToolFinished(call, result, output.diff, self.context.config.redact(output.notice))

    def recover(self, call: ToolCall) -> ToolResult:
        """The result of a call that a crash left unanswered, as far as the journal can tell."""
        context = replace(self.context, call_id=call.id)
        journal = Journal(context.vault, context.config)
        if summary := journal.applied(context.write_key):
            return ToolResult(call.id, call.name, f"Done: {summary}. Do not repeat it.")
        sent = SentLog(context)
        if attempt := sent.of_this_call():
            text = f"{sent.describe(attempt)} Do not repeat it. Tell the person."
            return ToolResult(call.id, call.name, text, not attempt.confirmed)
        tool = self._loaded_tool(call)
        # What a delegate wrote is journalled under the turn, not under the call that began it.
        changes = journal.changes_of(context.reply.turn) if tool and tool.concurrent else []
        changes = [change for change in changes if context.vault.can_read(change.path)]
        if not changes:
            return ToolResult(call.id, call.name, _INTERRUPTED, is_error=True)
        sources = tuple(dict.fromkeys(change.path for change in changes))
        diffs = "".join(change.diff() for change in changes)
        text = context.config.redact(f"{_PARTLY_DONE} {', '.join(sources)}\n{diffs}")
        return ToolResult(call.id, call.name, self._truncated(text), True, sources)

    def _loaded_tool(self, call: ToolCall) -> Tool | None:
        try:
            return self._tools.get(unwrap(call)[0])
        except UsageError:
            return None

    def _truncated(self, text: str) -> str:
        room = self.context.output_tokens
        return tokens.clip(text, room) + _TRUNCATED if tokens.count(text) > room else text

    async def _run(self, call_id: str, name: str, arguments: Json) -> Output:
        if name == LIST_TOOLS:
            return await self._describe(str(arguments.get("toolset", "")))
        tool = await self._find(name)
        arguments = fit_arguments(arguments, tool.spec.parameters)
        context = replace(self.context, call_id=call_id)
        keywords: Json = {
            "tool_name": name,
            "args": arguments,
            "task_id": context.turn.id,
            "session_id": context.turn.session,
            "tool_call_id": call_id,
        }
        for verdict in await context.hooks.call("pre_tool_call", **keywords):
            if isinstance(verdict, dict):
                await self._apply_hook_verdict(context, verdict, name, arguments)
        started = time.monotonic()
        try:
            output = await tool.run(context, arguments)
        except Exception as error:  # here too, so that the hooks see it
            output = _failure(name, error)
        keywords["duration_ms"] = round((time.monotonic() - started) * 1000)
        keywords["status"] = "error" if output.is_error else "ok"
        await context.hooks.call("post_tool_call", result=output.text, **keywords)
        text = await context.hooks.transform(
            "transform_tool_result", "result", output.text, **keywords
        )
        return replace(output, text=text)

    async def _apply_hook_verdict(
        self, context: ToolContext, verdict: Json, name: str, arguments: Json
    ) -> None:
        message = str(verdict.get("message") or "A plugin stopped this call.")
        if verdict.get("action") == "block":
            raise Forbidden(message)
        if verdict.get("action") == "approve":
            detail = json.dumps(arguments, ensure_ascii=False, indent=2)
            if not await context.approve(Approval("tool", f"Call {name}", message, detail)):
                raise Forbidden(f"This call needs the person's approval, and has none: {message}")

    async def _find(self, name: str) -> Tool:
        for toolset in self.toolsets:
            if name not in self._tools and toolset.load and name.startswith(f"{toolset.name}__"):
                await self._load(toolset)
        if name not in self._tools:
            names = ", ".join(spec.name for spec in self.specs)
            raise UsageError(f"There is no tool '{name}'. The tools are: {names}.")
        return self._tools[name]

    async def _load(self, toolset: Toolset) -> Sequence[Tool]:
        found = await toolset.load(self.context) if toolset.load else ()
        self._tools = {**{tool.name: tool for tool in found}, **self._tools}
        return [*toolset.tools, *found]

    async def _describe(self, name: str) -> Output:
        """Describe a toolset, or else the one tool of that name."""
        if toolset := next((toolset for toolset in self.toolsets if toolset.name == name), None):
            tools, is_outside = await self._load(toolset), bool(toolset.load)
        else:
            try:
                tools = [await self._find(name)]
            except UsageError:
                names = ", ".join(toolset.name for toolset in self.toolsets)
                raise UsageError(
                    f"There is no toolset '{name[:40]}'. Give just one of: {names}."
                ) from None
            is_outside = not any(tools[0] in toolset.tools for toolset in self.toolsets)
        text = describe(tools, self.context.output_tokens * (1 if self.context.compact else 4))
        return Output(f"Call these through {USE_TOOL}:\n{text}", outside=is_outside)


def unwrap(call: ToolCall) -> tuple[str, Json]:
    """The name and arguments of the tool that is called, directly or through use_tool."""
    arguments = _as_object(call.arguments)
    if call.name != USE_TOOL:
        return call.name, arguments
    name = str(arguments.pop("name", ""))
    # Small models also put the tool's arguments beside its name.
    return name, _as_object(arguments.get("arguments", arguments))


def _failure(name: str, error: Exception) -> Output:
    if isinstance(error, QueryError):
        return Output(str(error), error.sources, is_error=True)
    if isinstance(error, Unconfirmed):
        doubt = f"It is unknown whether it left. {error}"
        notice = f"{doubt} Check before you have it sent again."
        return Output(f"{doubt} Do not repeat it.", is_error=True, notice=notice)
    if isinstance(error, VaultosError | OSError):
        return Output(str(error), is_error=True)
    log.warning("The tool %s failed: %r", name, error)
    return Output(f"The tool failed: {error!r}", is_error=True)


def name_and_arguments(call: ToolCall) -> tuple[str, Json]:
    """Like `unwrap`, but for display: invalid arguments are left out and raise nothing."""
    try:
        return unwrap(call)
    except UsageError:
        return call.name, {}


def _as_object(arguments: object) -> Json:
    try:
        value = decode(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The arguments are not valid JSON ({error}). Send them again.") from error
    if not isinstance(value, dict | None):
        raise UsageError("The arguments must be one JSON object. Send them again.")
    return value or {}
