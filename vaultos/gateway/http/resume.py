"""Moves an agent to where a client's history ends in a transcript, or starts a new transcript."""

from collections.abc import Callable, Sequence

from vaultos.agent import history
from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Image,
    Rewind,
    Text,
    UserMessage,
)
from vaultos.gateway.attachments import NO_TEXT
from vaultos.gateway.http.histories import Match, TurnRecord
from vaultos.gateway.http.request import Exchange, digest
from vaultos.runtime.agent import Agent
from vaultos.vault import paths
from vaultos.vault.settings import local_now

# The client could have put anything there, and its replies may hold what a web page said.
_IMPORTED = Context("notice", "This exchange came with the client's history.", outside=True)


def message_digests(entries: Sequence[Entry]) -> list[str]:
    """Return a digest for each of the person's messages."""
    return [digest(e.text, e.at) for e in entries if isinstance(e, UserMessage) and e.text]


def continue_transcript(agent: Agent, match: Match) -> bool:
    """Reopen the matched transcript and rewind its later turns. False if it no longer fits."""
    record, latest = match.record, match.latest
    if not latest or not agent.reopen(latest.session):
        return False
    entries = agent.entries()
    standing = message_digests(history.without_rewound(entries))
    if record == latest:  # it fits even if it was edited, but not if that turn was rewound
        return latest.mark in standing or latest.mark not in message_digests(entries)
    count = len(latest.steps) - (len(record.steps) if record else 0)
    kept = [record.mark] if record else []
    if standing[-1:] != [latest.mark] or standing[:-count][-1:] != kept:
        return False
    for _ in range(count):
        agent.rewind()
    return True


def entries_up_to(agent: Agent, record: TurnRecord | None) -> list[Entry]:
    """Return a transcript's entries up to the end of that turn; none if either is gone."""
    entries = agent.entries() if record and agent.reopen(record.session) else []
    agent.transcript = None
    starts = [at for at, entry in enumerate(entries) if message_digests([entry])]
    if not record or message_digests(entries)[record.number : record.number + 1] != [record.mark]:
        return []
    later = range(starts[record.number] + 1, len(entries))
    ends = (at for at in later if isinstance(entries[at], Rewind) or at in starts)
    return entries[: next(ends, len(entries))]


def imported_entries(
    exchanges: Sequence[Exchange], images: Sequence[Sequence[str]], redact: Callable[[str], str]
) -> list[Entry]:
    """Convert exchanges that no transcript has to entries. `images` has each one's image paths."""
    entries: list[Entry] = []
    for exchange, shown in zip(exchanges, images, strict=True):
        text = redact(exchange.user_text) or NO_TEXT
        entries.append(UserMessage(text, (_IMPORTED,), tuple(map(Image, shown))))
        if exchange.reply_text:
            entries.append(AssistantMessage((Text(redact(exchange.reply_text).strip()),)))
    return entries


def start_transcript(agent: Agent, entries: Sequence[Entry], source: str) -> None:
    """Start a transcript with these entries, as a branch of `source` if one is given."""
    properties = {"door": agent.door}
    if source:
        properties["branched_from"] = f"[[{paths.without_md(source)}]]"
    title = history.first_message(entries)
    agent.transcript = agent.transcripts.create(title, local_now(agent.vault), properties, entries)
