"""Finds a fact by its words. It is a second net, for where no source was recorded."""

from collections.abc import Sequence

from vaultos.agent.messages import AssistantMessage, Context, Entry, Prefix, ToolResult, UserMessage
from vaultos.memory.facts import is_memory
from vaultos.memory.word_digests import word_digests
from vaultos.memory.words import sentences
from vaultos.vault import paths

WITHHELD = "[Withheld: it drew on a note or a memory that has since been hidden or deleted.]"
MENTION_SHARE = 0.6  # of a fact's words, in one sentence


def mentions(text: str, words: frozenset[str]) -> bool:
    least = max(MENTION_SHARE * len(words), 1)
    return any(len(word_digests(sentence) & words) >= least for sentence in sentences(text))


def without_mentions(text: str, words: frozenset[str], lost: frozenset[str]) -> str:
    """Without the sentences that repeat a fact, and one of the words that are gone from it."""
    return "".join(
        f"\n{WITHHELD}\n"
        if lost & word_digests(sentence) and mentions(sentence, words)
        else sentence
        for sentence in sentences(text)
    )


def texts_of(entry: Entry) -> list[str]:
    """Those that may repeat a fact."""
    match entry:
        case UserMessage():
            return [entry.text, *(item.text for item in entry.context if may_repeat(item))]
        case AssistantMessage():
            return [entry.text, *(c.arguments for c in entry.calls if c.name == "remember")]
        case ToolResult() if _quotes_memory(entry.sources):
            return [entry.text]
        case Prefix() if entry.summary:
            return [entry.summary.text]
    return []


def may_repeat(item: Context) -> bool:
    """What was delivered to a chat is a job's reply, which may have drawn on memory."""
    return item.kind == "delivered" or _quotes_memory(item.sources)


def _quotes_memory(sources: Sequence[str]) -> bool:
    """An ordinary note that says the same is the person's, and may still be read."""
    return any(is_memory(path) or paths.is_transcript(path) for path in sources)
