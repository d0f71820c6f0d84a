"""Separates the thinking that a model writes into its text from its answer, as it streams."""

import re
from collections.abc import Callable

from vaultos.agent.events import Emit, ReasoningDelta

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}
# Some chat templates end the prompt with <think>, so that the reply has only the closing tag.
_OPEN, _CLOSE = "<think>", "</think>"
# How such thinking usually begins. The text then waits, since not every door can take it back.
_MUSINGS = (
    *(
        "Okay, so",
        "Okay, let",
        "Okay, the user",
        "Okay, I need",
        "Alright, so",
        "Alright, the user",
    ),
    *("The user ", "First, the user", "We need to", "Hmm,", "Let me think", "Thinking Process"),
)
# What stands before a tag that a sentence speaks of: a word and a space, a colon, or a quote mark.
_LEADS_TO_MENTION = re.compile(r"""([\w,] +|:\s*|(^|\s)[`'"“‘(*>]+ ?)\Z""")
_FENCE = re.compile(r"^[ >]*(?:```|~~~)", re.MULTILINE)


class ThinkingSplitter:
    """Takes a reply's text in pieces. It emits the thinking, and passes the answer to `write`.

    Thinking is what stands between tags at the very start, or before a lone closing tag. A tag
    anywhere else is text.
    """

    def __init__(
        self,
        emit: Emit,
        write: Callable[[str], None],
        take_back: Callable[[], None],
        is_quoted: Callable[[str], bool],
        omits_opening: bool | None,
    ) -> None:
        """`omits_opening` is None if it is not known: the text's first words then decide."""
        self.thought = ""
        self.omits_opening = omits_opening  # as the last reply did, and then as this one does
        self.may_be_unopened = True  # until the reply is seen to have thinking in another form
        self._emit, self._write = emit, write
        self._take_back, self._is_quoted = take_back, is_quoted
        self._state: Callable[[], None] = self._at_start
        self._opening = self._pending = self._passed = ""
        self._is_waiting = False

    def feed(self, text: str) -> None:
        self._pending += text
        self._state()

    def finish(self, is_whole: bool, has_calls: bool) -> None:
        """Settle what was held back. `is_whole` is False if the model did not get to its end."""
        rest, self._pending = self._pending, ""
        if self._state == self._in_thought:
            self._think(rest)
            if is_whole and not has_calls and re.match(r"[ ,.:]", self.thought):
                text, self.thought = self._opening + self.thought, ""  # "<think> is a tag that…"
                self._write(text)
        elif self._is_waiting and not is_whole:
            self._think(self._passed + rest)
        else:
            if is_whole and self._state == self._in_either:  # so fewer later replies wait
                self.omits_opening = None if self.omits_opening else False
            self._write(self._passed * self._is_waiting + rest)

    def _enter(self, state: Callable[[], None]) -> None:
        self._state = state
        state()

    def _at_start(self) -> None:
        start = self._pending.lstrip()
        if opening := next(filter(start.startswith, _TAGS), ""):
            self._opening, self._pending = opening, start.removeprefix(opening)
            self._enter(self._in_thought)
        elif any(tag.startswith(start) for tag in _TAGS):
            return
        elif not self.may_be_unopened:
            self._enter(self._in_answer)
        elif not any(len(start) < len(words) and words.startswith(start) for words in _MUSINGS):
            is_likely = self.omits_opening is None and start.startswith(_MUSINGS)
            self._is_waiting = self.omits_opening or is_likely
            self._enter(self._in_either)

    def _in_thought(self) -> None:
        closing = _TAGS[self._opening]
        while closing in self._pending:
            before, _, self._pending = self._pending.partition(closing)
            self._think(before)
            if not self.thought.endswith(" `"):
                self._enter(self._after_thought)
                return
            self._think(closing)
        ready, self._pending = split_at_partial(self._pending, closing)
        self._think(ready)

    def _in_either(self) -> None:
        """The text is the answer, unless a closing tag shows that it was thinking."""
        while _CLOSE in self._pending:
            before, _, self._pending = self._pending.partition(_CLOSE)
            if self._ends_thought(thought := self._passed + before):
                self._take_back()
                self._think(thought)
                self.omits_opening, self._is_waiting = bool(thought.strip()) or None, False
                self._enter(self._after_thought)
                return
            self._pass(before + _CLOSE)
        ready, self._pending = split_at_partial(self._pending, _CLOSE)
        self._pass(ready)

    def _after_thought(self) -> None:
        self._pending = self._pending.lstrip()
        if self._pending:
            self._enter(self._in_answer)

    def _in_answer(self) -> None:
        text, self._pending = self._pending, ""
        self._write(text)

    def _ends_thought(self, before: str) -> bool:
        if _OPEN in before or _CLOSE in before or is_in_code(before):
            return False
        end = before[-40:]
        return not _LEADS_TO_MENTION.search(end) and not self._is_quoted(end + _CLOSE)

    def _pass(self, text: str) -> None:
        self._passed += text
        if not self._is_waiting:
            self._write(text)

    def _think(self, text: str) -> None:
        self.thought += text
        if text and not self.thought.isspace():
            self._emit(ReasoningDelta(text))


def split_at_partial(text: str, *markers: str) -> tuple[str, str]:
    """The text in two, the second part being any ending that may yet grow into a marker."""
    for at in range(max(len(text) - max(map(len, markers)) + 1, 0), len(text)):
        if any(marker.startswith(text[at:]) for marker in markers):
            return text[:at], text[at:]
    return text, ""


def is_in_code(before: str) -> bool:
    """Whether what follows this Markdown is within a fence or backticks."""
    return bool(len(_FENCE.findall(before)) % 2 or before.rpartition("\n")[2].count("`") % 2)
