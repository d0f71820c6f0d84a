"""Finds the thinking and the tool calls that small models write into the text of a reply.

It stands between a wire format's reader and the `Endpoint`, so it is the same for every format.
"""

import re
from dataclasses import replace

from vaultos.agent.events import Emit, Notice, ReasoningDelta, TextDelta, Withdrawn
from vaultos.agent.messages import Part, Reasoning, Text, ToolCall
from vaultos.agent.model import Request
from vaultos.providers.thinking import ThinkingSplitter, is_in_code, split_at_partial
from vaultos.providers.wire import Delta, RawReply
from vaultos.providers.written_calls import (
    MARKERS,
    Shown,
    announces_call,
    may_be_bare_call,
    parse_calls,
)

_MARKER = re.compile("|".join(map(re.escape, MARKERS)))
_NOT_RUN = "The reply has the form of a tool call, but may only quote one, so it was not run."


class ReplyText:
    """Passes a reply's deltas on, holding back only what may yet prove to be a tag or a call."""

    def __init__(self, request: Request, emit: Emit, omits_opening: bool | None = None) -> None:
        self._emit = emit
        self._shown = Shown(request)
        self._has_tools = bool(request.tools)
        self.thinking = ThinkingSplitter(
            emit, self._write, self._take_back, self._shown.holds, omits_opening
        )
        self._received = ""
        self._answer = self._held = ""  # what has been emitted, and what follows it
        self._may_call = self._has_tools
        self._is_in_call = False

    def feed(self, delta: Delta) -> None:
        if isinstance(delta, ReasoningDelta):
            self.thinking.may_be_unopened = False
            self._emit(delta)
        else:
            self._received += delta.text
            self.thinking.feed(delta.text)

    def finish(self, raw: RawReply) -> RawReply:
        """The reply with its thinking and its calls as parts of their own."""
        text = "".join(part.text for part in raw.parts if isinstance(part, Text))
        if not self._received:  # a server may send the text only with its last event
            self.feed(TextDelta(text))
        has_calls = any(isinstance(part, ToolCall) for part in raw.parts)
        self.thinking.finish(raw.ending != "length", has_calls)
        may_run = self._is_in_call and raw.ending == "done" and not has_calls
        calls = self._calls() if may_run else None
        if calls is None:
            self._release(len(self._held))
        if self._answer == self._received:  # the parts may hold the provider's own data
            return raw
        thought = self.thinking.thought.strip()
        parts: list[Part] = [part for part in raw.parts if isinstance(part, Reasoning)]
        parts += [Reasoning(thought)] if thought else []
        parts += [Text(self._answer)] if self._answer.strip() else []
        parts += calls or [part for part in raw.parts if isinstance(part, ToolCall)]
        return replace(raw, parts=parts)

    def _write(self, text: str) -> None:
        self._held += text
        if self._is_in_call:
            return
        if not self._may_call:
            self._release(len(self._held))
        elif not self._answer.strip() and (is_bare := may_be_bare_call(self._held)) is not False:
            self._is_in_call = bool(is_bare)
        elif marker := _MARKER.search(self._held):
            self._release(marker.start())
            # Only the first marker can open a call: a reply that shows one does not also make one.
            self._may_call = self._is_in_call = self._leads_to_call()
            self._write("")
        else:
            self._release(len(split_at_partial(self._held, *MARKERS)[0]))

    def _leads_to_call(self) -> bool:
        line = self._answer.rpartition("\n")[2]
        is_set_apart = not line or line.rstrip().endswith((".", ":", "!"))
        return is_set_apart and not is_in_code(self._answer) and announces_call(self._answer)

    def _release(self, length: int) -> None:
        text, self._held = self._held[:length], self._held[length:]
        if text:
            self._answer += text
            self._emit(TextDelta(text))

    def _take_back(self) -> None:
        if self._answer:
            self._emit(Withdrawn("That was the model's thinking, not its answer.", self._answer))
        self._answer = self._held = ""
        self._may_call, self._is_in_call = self._has_tools, False

    def _calls(self) -> list[ToolCall] | None:
        """The calls to run in place of the held text, or None if it stays text."""
        written = parse_calls(self._held)
        if not written:
            return None
        calls = [call for call in map(self._shown.offered, written) if call]
        if len(calls) < len(written):
            return None
        if any(self._shown.may_be_quoted(call, self._held) for call in written):
            self._release(len(self._held))
            self._emit(Notice(_NOT_RUN))
            return None
        return calls
