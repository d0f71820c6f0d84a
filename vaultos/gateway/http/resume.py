"""Puts an agent in the transcript where a client's history ends, and makes one if none does."""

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
from vaultos.gateway.chat.prompts import ATTACHED
from vaultos.gateway.http.histories import Match, Point
from vaultos.gateway.http.request import Exchange, digest
from vaultos.runtime.agent import Agent
from vaultos.vault import paths
from vaultos.vault.settings import local_now

# The client could have put anything there, and its replies may hold what a web page said.
_BROUGHT = Context("notice", "This exchange came with the client's history.", outside=True)


def marks(entries: Sequence[Entry]) -> list[str]:
    """One for each of the person's messages."""
    return [digest(e.text, e.at) for e in entries if isinstance(e, UserMessage) and e.text]


def go_on(agent: Agent, match: Match) -> bool:
    """In the matched transcript, with later turns taken back. False if it no longer fits."""
    point, latest = match.point, match.latest
    if not latest or not agent.reopen(latest.session):
        return False
    entries = agent.entries()
    standing = marks(history.standing(entries))
    if point == latest:  # it fits even if edited by hand, but not if taken back
        return latest.mark in standing or latest.mark not in marks(entries)
    count = len(latest.steps) - (len(point.steps) if point else 0)
    if standing[-1:] != [latest.mark] or standing[:-count][-1:] != ([point.mark] if point else []):
        return False
    for _ in range(count):
        agent.rewind()
    return True


def entries_up_to(agent: Agent, point: Point | None) -> list[Entry]:
    """Empty if the transcript is gone, or no longer has that turn."""
    entries = agent.entries() if point and agent.reopen(point.session) else []
    agent.transcript = None
    starts = [at for at, entry in enumerate(entries) if marks([entry])]
    if not point or marks(entries)[point.number : point.number + 1] != [point.mark]:
        return []
    later = range(starts[point.number] + 1, len(entries))
    ends = (at for at in later if isinstance(entries[at], Rewind) or at in starts)
    return entries[: next(ends, len(entries))]


def brought(
    exchanges: Sequence[Exchange], images: Sequence[Sequence[str]], redact: Callable[[str], str]
) -> list[Entry]:
    """Exchanges that no transcript has, as entries. `images` are the paths of each one's."""
    entries: list[Entry] = []
    for exchange, shown in zip(exchanges, images, strict=True):
        text = redact(exchange.asked) or ATTACHED
        entries.append(UserMessage(text, (_BROUGHT,), tuple(map(Image, shown))))
        if exchange.said:
            entries.append(AssistantMessage((Text(redact(exchange.said).strip()),)))
    return entries


def begin_with(agent: Agent, entries: Sequence[Entry], source: str) -> None:
    properties = {"door": agent.door}
    if source:
        properties["branched_from"] = f"[[{paths.without_md(source)}]]"
    title = history.first_message(entries)
    agent.transcript = agent.transcripts.create(title, local_now(agent.vault), properties, entries)
