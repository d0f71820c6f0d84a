"""Searches past conversations. Only the transcripts that the index finds are read."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile

from vaultos.agent import history
from vaultos.agent.messages import Entry
from vaultos.agent.transcript.store import Speaker, Transcript, Utterance, utterances
from vaultos.config import Config
from vaultos.errors import UsageError, VaultosError
from vaultos.index.build.documents import DOOR
from vaultos.index.connect import open_index
from vaultos.index.dates import date_in
from vaultos.index.search.query import Condition, holds_for_certain, parse_query
from vaultos.index.search.snippets import snippet
from vaultos.index.types import Hit, Index, SearchRequest
from vaultos.memory.forgetting import WITHHELD
from vaultos.memory.provenance import is_searchable
from vaultos.memory.words import key_stems
from vaultos.vault import paths
from vaultos.vault.note_kinds import HEAD_BYTES, transcript_profile
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

MAX_QUERY = 600

View = Callable[[list[Entry]], list[Entry]]


@dataclass(frozen=True)
class Match:
    """A conversation, with the message in it that matches best."""

    path: str
    name: str
    profile: str
    speaker: Speaker
    at: str
    snippet: str
    text: str
    score: float
    reply: str  # the agent's, if the message is the person's
    outside: bool  # the conversation read a web page or the like, which its replies may quote


@dataclass(frozen=True)
class Matches:
    """One page of the conversations that a search found."""

    found: list[Match]
    has_more: bool
    warnings: list[str]
    partly_withheld: set[str]  # the paths of those from which the view left something out


def search_conversations(
    index: Index, home: Vault, request: SearchRequest, view: View = list
) -> Matches:
    """Find conversations, best first and jobs' runs last.

    `home` holds the transcripts. `view` returns what may be shown of a conversation's entries.
    """
    if len(request.query) > MAX_QUERY:
        raise UsageError(f"The query is over {MAX_QUERY} characters. Give a few words.")
    if not (re.search(r"[^\s\"?!.,]", request.query) or request.since or request.until):
        raise UsageError("The query is empty. Give a word that was said, or a date.")
    request = replace(request, transcripts=True)
    results = index.search(request)
    # A branch is hidden if its parent is, which the index does not know.
    scoped = home.scoped(request.scope)
    hits = (hit for hit in results.hits if not request.scope or is_searchable(scoped, hit.path))
    found, partly_withheld = [], set()
    for hit in hits:
        try:
            transcript = Transcript(home, hit.path)
            entries = transcript.read()
        except VaultosError as error:
            log.warning("%s", error)
            continue
        visible = view(entries)
        if match := _match(home, hit, request.query, transcript, entries, visible):
            found.append(match)
            if visible != entries:
                partly_withheld.add(match.path)
    return Matches(found, results.has_more, results.warnings, partly_withheld)


@contextmanager
def index_of(home: Vault, vault: Vault, config: Config, index: Index) -> Iterator[Index]:
    """The index for the transcripts in `home`: the vault's, unless they are kept on the device."""
    if home.root == vault.root:
        yield index
    else:
        with closing(open_index(home, config, service=False)) as own:
            yield own


def _match(
    home: Vault,
    hit: Hit,
    query: str,
    transcript: Transcript,
    entries: list[Entry],
    visible: list[Entry],
) -> Match | None:
    """The message that best fits a hit, or None if only withheld text fits it."""
    wanted, lines = key_stems(query), utterances(visible)
    # The index matched withheld text too, which a model could work out by repeated queries.
    condition = _condition_of(query) if lines != utterances(entries) else None
    if condition and not holds_for_certain(condition, "\n".join(line.text for line in lines)):
        return None
    lines = [line for line in lines if line.text.strip() != WITHHELD]
    passage = "".join(hit.text.split())
    same = (line for line in lines if passage and passage in "".join(line.text.split()))
    best = min(same, key=lambda line: _is_other_message(line, hit), default=None)
    shown = hit.snippet
    if not best:
        # What the index found is withheld. Only the words of what is left can make it a match.
        best = max(lines, key=lambda line: len(wanted & key_stems(line.text)), default=None)
        if not best or not wanted & key_stems(best.text):
            return None
        shown = snippet(best.text, wanted)[0]
    owner = transcript_profile(home, hit.path, transcript.text[:HEAD_BYTES].encode())
    profile = next((name for name in home.souls() if paths.fold(name) == owner), owner)
    where = hit.path, paths.title_of(hit.path), profile
    later = lines[lines.index(best) + 1 :] if best.speaker == "person" else []
    reply = " ".join(x.text for x in takewhile(lambda x: x.speaker == "agent", later))
    outside = history.has_outside_text(entries)
    return Match(*where, best.speaker, best.at, shown, best.text, hit.score, reply, outside)


def _condition_of(query: str) -> Condition | None:
    return parse_query(query, False, DOOR.__eq__, lambda tag: False).condition


def _is_other_message(line: Utterance, hit: Hit) -> bool:
    """Whether the line's speaker or date differs from the hit's, as words can be repeated."""
    return line.speaker != hit.heading or date_in(line.at) not in ("", hit.date)
