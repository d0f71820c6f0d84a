"""Takes one forgotten fact out of a conversation, as the model will be sent it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Part,
    Prefix,
    ToolCall,
    ToolResult,
    UserMessage,
)
from vaultos.memory.facts import is_memory
from vaultos.memory.traces import Trace
from vaultos.memory.turns import split_turns, turn_id
from vaultos.memory.word_digests import word_digests
from vaultos.memory.words import sentences
from vaultos.vault import paths

WITHHELD = "[Withheld: the person has since deleted or edited what was remembered here.]"
MENTION_SHARE = 0.6  # of a fact's words, in one sentence


def mentions(text: str, words: frozenset[str]) -> bool:
    least = max(MENTION_SHARE * len(words), 1)
    return any(len(word_digests(sentence) & words) >= least for sentence in sentences(text))


def _quotes_memory(sources: Sequence[str]) -> bool:
    """An ordinary note that says the same is the person's, and may still be read."""
    return any(is_memory(path) or paths.is_transcript(path) for path in sources)


def _may_repeat(item: Context) -> bool:
    """What was delivered to a chat is a job's reply, which may have drawn on memory."""
    return item.kind == "delivered" or _quotes_memory(item.sources)


def texts_of(entry: Entry) -> list[str]:
    match entry:
        case UserMessage():
            return [entry.text, *(i.text for i in entry.context if _may_repeat(i))]
        case AssistantMessage():
            return [entry.text, *(c.arguments for c in entry.calls if c.name == "remember")]
        case ToolResult() if _quotes_memory(entry.sources):
            return [entry.text]
        case Prefix():
            return [entry.system, entry.summary.text if entry.summary else ""]
    return []


def erased(entries: Sequence[Entry], trace: Trace, lost: frozenset[str]) -> Iterator[Entry]:
    """All of the turn that told it goes. Once it is known, so does any echo in a reply."""
    is_known = False
    for turn in split_turns(entries):
        is_told = turn_id(turn) in trace.turns
        for entry in turn:
            is_known |= is_told or any(mentions(text, trace.words) for text in texts_of(entry))
            is_known |= isinstance(entry, ToolResult) and any(
                map(paths.is_transcript, entry.sources)
            )
            yield _Eraser(trace.words, lost, is_told).erase(entry) if is_known else entry


@dataclass(frozen=True)
class _Eraser:
    words: frozenset[str]  # digests of the fact's words
    lost: frozenset[str]  # those that are gone from its note
    whole: bool  # this is the turn that told it

    def erase(self, entry: Entry) -> Entry:
        match entry:
            case UserMessage():
                context = (
                    replace(i, text=self._sentences(i.text, is_echo=True))
                    if i.kind == "delivered"
                    else i
                    for i in entry.context
                    if not self._is_quoted(i.text, i.sources)
                )
                return replace(
                    entry, text=self._text(entry.text, is_echo=False), context=tuple(context)
                )
            case AssistantMessage():
                return replace(entry, parts=tuple(map(self._part, entry.parts)))
            case ToolResult() if self.whole or self._is_quoted(entry.text, entry.sources):
                return replace(entry, text=WITHHELD, images=())
            case Prefix() if entry.summary:
                text = self._sentences(entry.summary.text, is_echo=True)
                return replace(entry, summary=replace(entry.summary, text=text))
        return entry

    def _part(self, part: Part) -> Part:
        if not isinstance(part, ToolCall):
            return replace(part, text=self._text(part.text, is_echo=True))
        is_erased = self.whole or self.lost & word_digests(part.arguments)
        return replace(part, arguments="{}") if is_erased else part

    def _is_quoted(self, text: str, sources: Sequence[str]) -> bool:
        is_echo = any(map(paths.is_transcript, sources))
        return _quotes_memory(sources) and self._sentences(text, is_echo) != text

    def _text(self, text: str, is_echo: bool) -> str:
        return WITHHELD if self.whole and text else self._sentences(text, is_echo)

    def _sentences(self, text: str, is_echo: bool) -> str:
        """In an echo one lost word gives the fact away. Elsewhere it takes most of its words."""

        def tells(sentence: str) -> bool:
            if sentence.strip() == WITHHELD or not self.lost & word_digests(sentence):
                return False
            return is_echo or mentions(sentence, self.words)

        return "".join(f"\n{WITHHELD}\n" if tells(s) else s for s in sentences(text))
