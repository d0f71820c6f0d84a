"""The agent loop: ask the model, run its tool calls, append the results, repeat."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from vaultos.agent import tokens
from vaultos.agent.compaction import ContextWindow
from vaultos.agent.conversation import Added, Conversation
from vaultos.agent.events import Emit, Event, Notice, Retrying, TextDelta, ToolFinished, ToolStarted
from vaultos.agent.messages import AssistantMessage, Stop, Text, ToolCall, ToolResult, UserMessage
from vaultos.agent.model import Model, ModelError
from vaultos.agent.protocols import Limit, Limits, Paused, Tools
from vaultos.threads import uninterrupted

Ending = Stop | Limit | Literal["repeating", "paused"]

_REPEATED = "You made this same call twice, with the same result. Do something else, or answer."
_NO_ROOM = "Not run: the results above fill this step. Call it again if you still need it."


@dataclass
class Loop:
    """Runs one turn. Cancel `run` to interrupt it; append to `inbox` to steer it."""

    conversation: Conversation
    model: Model
    tools: Tools
    window: ContextWindow
    limits: Limits
    emit: Emit
    inbox: list[UserMessage]
    was_paused: bool = False  # if so, its unanswered calls have had no effect, and are run now
    _results: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    _refusals: int = 0

    async def run(self) -> Ending:
        try:
            return await self._run()
        except Paused:
            return "paused"

    async def _run(self) -> Ending:
        if self.was_paused:
            await self._run_calls(self.conversation.unanswered())
        for call in self.conversation.unanswered():
            await self._add(await uninterrupted(self.tools.recover, call))
        while True:
            while self.inbox:
                await self._add(self.inbox.pop(0))
            if limit := await self.limits.take_step():
                return limit
            reply = await self._ask()
            await self._run_calls(reply.calls)
            if self._refusals > 1:
                return "repeating"
            if not reply.calls and not self.inbox:
                return reply.stop
            if not reply.calls:  # no other event would separate this reply from the next
                self.emit(TextDelta("\n\n"))

    async def _ask(self) -> AssistantMessage:
        await self.window.fit(self.conversation)
        try:
            return await self._stream()
        except ModelError as error:
            if error.kind != "overflow" or not await self.window.shrink(self.conversation):
                raise
            return await self._stream()

    async def _stream(self) -> AssistantMessage:
        heard: list[str] = []

        def listen(event: Event) -> None:
            if isinstance(event, TextDelta):
                heard.append(event.text)
            elif isinstance(event, Retrying):
                heard.clear()
            self.emit(event)

        try:
            reply = await self.model.reply(self.conversation.request(), listen)
        except asyncio.CancelledError:
            if heard:
                parts = (Text("".join(heard)),)
                await self._add(AssistantMessage(parts, self.model.name, "interrupted"))
            raise
        return await self._add(reply)

    async def _run_calls(self, calls: Sequence[ToolCall]) -> None:
        """Run one step's calls: adjacent reads at once, writes alone. Results keep their order."""
        room, each = self.window.size // 3, tokens.tool_output_budget(self.window.size)
        while calls and room >= each:  # compaction cannot shrink the latest step
            batch = list(takewhile(self.tools.may_overlap, calls[: room // each])) or calls[:1]
            calls = calls[len(batch) :]
            # Without `return_exceptions`, a stop would wait for only the first call to end.
            results = await asyncio.gather(*map(self._run_call, batch), return_exceptions=True)
            for finished in results:
                if isinstance(finished, ToolFinished):
                    room -= tokens.count_message(await self._record(finished))
                elif not isinstance(finished, Paused):
                    raise finished
            if any(isinstance(finished, Paused) for finished in results):
                raise Paused
        for call in calls:
            self.emit(ToolStarted(call, self.conversation.turn))
            await self._record(ToolFinished(call, ToolResult(call.id, call.name, _NO_ROOM, True)))

    async def _add(self, entry: Added) -> Added:
        return await uninterrupted(self.conversation.add, entry)

    async def _record(self, finished: ToolFinished) -> ToolResult:
        result = await self._add(finished.result)
        self.emit(ToolFinished(finished.call, result, finished.diff))
        if finished.notice:
            self.emit(Notice(finished.notice))
        return result

    async def _run_call(self, call: ToolCall) -> ToolFinished:
        self.emit(ToolStarted(call, self.conversation.turn))
        results = self._results.setdefault((call.name, call.arguments), [])
        if len(results) > 1 and results[-1] == results[-2]:
            self._refusals += 1
            return ToolFinished(call, ToolResult(call.id, call.name, _REPEATED, is_error=True))
        finished = await self.tools.run(call)
        if finished.diff:  # a note changed, so the other calls may now have other results
            self._results = {(call.name, call.arguments): results}
        results.append(finished.result.text)
        return finished
