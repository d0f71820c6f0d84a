"""Recall: searches memory and the notes for each message, before the model sees it."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from vaultos.agent import tokens as counting
from vaultos.agent.history import split
from vaultos.agent.messages import AssistantMessage, Context, Message, UserMessage
from vaultos.index.dates import Span, spans_in
from vaultos.index.search.terms import asks_what_changed, names_only_a_time
from vaultos.index.types import Results, SearchRequest
from vaultos.memory import facts
from vaultos.memory.excerpts import LIKELY, POSSIBLE, SURE, RecallBuilder, ScoredLine, likely_lines
from vaultos.memory.words import key_stems, normalised
from vaultos.profiles.profile import prompt_text
from vaultos.tools.notes.read import warn_once
from vaultos.tools.tool import ToolContext
from vaultos.vault import paths
from vaultos.vault.settings import local_now

_PASSAGE_CANDIDATES, _FACT_CANDIDATES = 20, 40
_MAX_CHANGES = 20

_LONGEST_QUERY = 600
_LONGEST_REFERENT = 240
_MAX_FOLLOW_UP_WORDS = 4  # with more of its own, a message can be searched as it is
_MAX_TURNS_BACK = 3

_BACK_REFERENCE = re.compile(
    r"^\W*(?:and|but|also|so|then|why|what about|how about)\b"
    r"|\b(?:it|its|that|this|these|those|they|them|their|he|him|his|she|her|there|ones?|other"
    r"|another|else|more|same|former|latter)\b|[他她它那这呢]",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    r"[?？]|^\W*(?:and|what|when|where|who|why|how|which|tell|show|explain|more|but|also|is|was|does|did)\b",
    re.IGNORECASE,
)
# These words are in no note, and would count against every hit.
_COURTESY = re.compile(
    r"\b(?:please|remind me|tell me|do you (?:remember|recall|know)|i (?:forget|forgot|wonder)"
    r"|my notes|again)\b",
    re.IGNORECASE,
)
_HOW_MUCH = key_stems("many much")
_PLAN = re.compile(r"\bplan(?:s|ned|ning)?\b", re.IGNORECASE)  # it can be asked of any day
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
_POSITIONS = {"last": -1, "latter": -1, "former": 0} | {word: n for n, word in enumerate(_ORDINALS)}
_POSITION = re.compile(
    rf"\bthe ({'|'.join(_POSITIONS)})\b|\b([1-9])(?:st|nd|rd|th) one\b|\bnumber ([1-9])\b", re.I
)
_NO_NOUN = re.compile(r" ones?\b|\W*$| (?:is|was|of)\b")  # "the first day" means no item
_ONE = re.compile(r"\bones?\b")
_ITEM = re.compile(r"^(?:[-*+]|\d+[.)]) +(.+)", re.MULTILINE)
_LINK = re.compile(r"\[\[(?=[^\[\]]*+\]\])(?:[^\]|#]*/)?([^\]|#]+)[^\]]*\]\]")


class VaultMemory:
    """The built-in MemoryProvider. The notes are its store, so it has nothing to sync."""

    def __init__(self, context: ToolContext) -> None:
        self.context = context

    async def prefetch(self, text: str, history: Sequence[Message], tokens: int) -> list[Context]:
        return await asyncio.to_thread(self._recall, text, history, tokens)

    async def sync_turn(self, session: str, turn: Sequence[Message]) -> None:
        return

    def remembered(self, texts: Sequence[str], room: int) -> list[Context]:
        """Recall facts, and no notes, that are relevant to these texts."""
        attachment = RecallBuilder(self.context, "", room)
        attachment.fill(_by_confidence([self._facts(text, room) for text in texts]), [])
        return attachment.contexts()

    def _recall(self, text: str, history: Sequence[Message], room: int) -> list[Context]:
        searches = queries(text, history)
        if searches and asks_for_changes(searches[-1], self._today()):
            return self._changes(searches[-1], room)
        known = normalised("\n".join([self._system(), *_texts(history)]))
        attachment = RecallBuilder(self.context, known, room)
        attachment.fill(
            _by_confidence([self._facts(query, room) for query in searches]),
            _by_confidence([self._notes(query, room) for query in searches]),
        )
        return attachment.contexts()

    def _facts(self, query: str, room: int) -> list[ScoredLine]:
        """The likely facts. They get a search of their own, or notes would outrank them."""
        profile, vault = self.context.profile, self.context.vault
        places = (facts.memory_folder(profile), *self._pinned_but_not_in_prompt())
        if not any(vault.locate(place).exists() for place in places):
            return []
        request = SearchRequest(
            query, _FACT_CANDIDATES, within=places, unit="passage", centred=True
        )
        results = self._search(replace(request, without=(facts.superseded_folder(profile),)))
        return likely_lines(query, results, are_facts=True, room=room)

    def _notes(self, query: str, room: int) -> list[ScoredLine]:
        without = self._excluded_paths()
        request = SearchRequest(query, _PASSAGE_CANDIDATES, without=without, unit="passage")
        if days := days_asked_about(query, self._today()):
            since, until = map(date.isoformat, days)
            hits = self._search(replace(request, query="", since=since, until=until)).hits
            if hits := [hit for hit in hits if hit.text]:
                # Just below sure, so that the rest of each note does not come with it.
                confidence = {True: (LIKELY + SURE) / 2, False: POSSIBLE}
                hits.sort(key=lambda hit: not hit.is_written)
                return [
                    ScoredLine(hit, 0, len(hit.text), confidence[hit.is_written]) for hit in hits
                ]
        return likely_lines(query, self._search(request), are_facts=False, room=room)

    def _changes(self, query: str, room: int) -> list[Context]:
        """A list of the notes that were changed, for "What did I edit this week?"."""
        results = self._search(SearchRequest(query, _MAX_CHANGES, without=self._excluded_paths()))
        for shown in reversed(range(len(results.hits) + 1)):
            hits = results.hits[:shown]
            rows = (f"- {hit.note_link} ({hit.modified[:10]})" for hit in hits)
            label = f"Notes last changed in that time: {results.total}."
            label += f" The latest {shown}; search lists the rest." * (shown < results.total)
            found = Context("recall", "\n".join(rows), label, tuple(hit.path for hit in hits))
            if counting.count(found.content) <= room:
                return [found]
        return []

    def _search(self, request: SearchRequest) -> Results:
        scoped = replace(request, scope=self.context.vault.scope, plain=True, unasked=True)
        results = self.context.index.search(scoped)
        warn_once(self.context, results.warnings)
        return results

    def _excluded_paths(self) -> tuple[str, ...]:
        """What recall skips: skills, jobs and templates, which say nothing about the person."""
        own = (paths.PROFILES, paths.SHARED_SKILLS, f"{paths.AGENT}/Home.md", paths.INSTRUCTIONS)
        templates = self.context.vault.obsidian.templates
        return (*own, *(entry for entry in templates if not paths.is_hidden(entry)))

    def _today(self) -> date:
        return local_now(self.context.vault).date()

    def _system(self) -> str:
        prefix = split(self.context.history)[0]
        return prefix.system if prefix else ""

    def _pinned_but_not_in_prompt(self) -> Iterator[str]:
        system = normalised(self._system())
        for path in facts.pinned_paths(self.context.profile):
            note = facts.read_if_there(self.context.vault, path)
            if note and normalised(self.context.config.redact(prompt_text(note))) not in system:
                yield path


def _by_confidence(searches: list[list[ScoredLine]]) -> list[ScoredLine]:
    return sorted((line for lines in searches for line in lines), key=lambda x: -x.confidence)


def _texts(history: Sequence[Message]) -> Iterator[str]:
    for message in history:
        yield message.text
        if isinstance(message, UserMessage):
            yield from (item.text for item in message.context)
        elif isinstance(message, AssistantMessage):
            yield from (call.arguments for call in message.calls)


def queries(text: str, history: Sequence[Message]) -> list[str]:
    """The searches to run for a message, likeliest first; none if it has no word.

    For a follow-up, they include what it refers to.
    """
    text = _shortened(text, _LONGEST_QUERY)
    asked = " ".join(_COURTESY.sub("", text).split())
    own = [asked] if re.search(r"\w", asked) else []
    if not _is_follow_up(text):
        return own
    if item := _item_meant(text, history):
        rest = _ONE.sub("", _POSITION.sub("", asked))
        return [f"{item[:_LONGEST_REFERENT]} {rest if _subject(rest) else ''}".strip()]
    topic = _topic(history)
    if topic and not _subject(text):
        return [topic]
    return [f"{asked} {topic}", *own] if topic else own


def days_asked_about(query: str, today: date) -> Span | None:
    """The days meant by a question like "What did I do on Tuesday?", or None.

    Such a question shares no word with that day's note.
    """
    if not _QUESTION.search(query) or re.search(r"\byou\b", query, re.IGNORECASE):
        return None
    text = _PLAN.sub("", query)
    spans = (span for span, named in spans_in(query, today) if names_only_a_time(text, [named]))
    return next(spans, None)


def asks_for_changes(query: str, today: date) -> bool:
    """Whether the query is like "What did I edit this week?"."""
    times = [named for _, named in spans_in(query, today)]
    return bool(times) and asks_what_changed(query, times)


def _subject(text: str) -> set[str]:
    plain = re.sub(r"[^\w\s]", " ", _COURTESY.sub("", text))  # an emoji is no subject
    return key_stems(plain) - _HOW_MUCH


def _is_follow_up(text: str) -> bool:
    subject = _subject(text)
    is_short = len(subject) <= _MAX_FOLLOW_UP_WORDS * (1 if text.isascii() else 2)
    if not is_short or not (_BACK_REFERENCE.search(text) or _POSITION.search(text)):
        return False
    # "Thanks, that's great" refers back too, and asks for nothing.
    return bool(_QUESTION.search(text) or _POSITION.search(text))


def _item_meant(text: str, history: Sequence[Message]) -> str:
    """The item that "the second one" means, from the latest reply that lists or links several."""
    if not (place := _POSITION.search(text)) or not _NO_NOUN.match(text, place.end()):
        return ""
    at = _POSITIONS[place[1].lower()] if place[1] else int(place[2] or place[3]) - 1
    replies = [m.text for m in history if isinstance(m, AssistantMessage) and m.text.strip()]
    for reply in reversed(replies[-_MAX_TURNS_BACK:]):
        items = _ITEM.findall(reply) or list(dict.fromkeys(_LINK.findall(reply)))
        if len(items) > max(at, 1):
            return _LINK.sub(r"\1", items[at])
    return ""


def _topic(history: Sequence[Message]) -> str:
    """What a follow-up is about: the person's latest messages, and the start of the last reply.

    It goes back to the first message that was not a follow-up itself.
    """
    asked: list[str] = []
    for message in reversed(history):
        if isinstance(message, UserMessage) and _subject(message.text):
            asked.append(_shortened(message.text, _LONGEST_REFERENT))
            if len(asked) == _MAX_TURNS_BACK or not _is_follow_up(message.text):
                break
    replies = (m.text for m in reversed(history) if isinstance(m, AssistantMessage))
    reply = _LINK.sub(r"\1", next(filter(str.strip, replies), ""))
    return " ".join([*asked, reply[:_LONGEST_REFERENT]]).strip() if asked else ""


def _shortened(text: str, size: int) -> str:
    """Keep the start and the end of a long message, where its question tends to be."""
    return text if len(text) <= size else f"{text[: size // 2]} {text[-size // 2 :]}"
