"""What memory and the notes say about the person's message, attached before the model sees it."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from vaultos.agent import tokens as counting
from vaultos.agent.history import split
from vaultos.agent.messages import AssistantMessage, Context, Message, UserMessage
from vaultos.index.build.machine_data import is_txt
from vaultos.index.types import Results, SearchRequest
from vaultos.memory import facts
from vaultos.memory.attachment import Attachment
from vaultos.memory.queries import asks_for_changes, days_asked_about, queries
from vaultos.memory.relevance import LIKELY, POSSIBLE, SURE, Line, likely_lines
from vaultos.memory.words import wording
from vaultos.profiles.profile import prompt_text
from vaultos.tools.context import ToolContext
from vaultos.tools.reading import warn_once
from vaultos.vault import paths
from vaultos.vault.settings import local_now

_PASSAGES_WEIGHED, _FACTS_WEIGHED = 20, 40
_MOST_CHANGES = 20


class VaultMemory:
    """The built-in MemoryProvider. The notes are its store, so it has nothing to sync."""

    def __init__(self, context: ToolContext) -> None:
        self.context = context

    async def prefetch(self, text: str, history: Sequence[Message], tokens: int) -> list[Context]:
        return await asyncio.to_thread(self._recall, text, history, tokens)

    async def sync_turn(self, session: str, turn: Sequence[Message]) -> None:
        return

    def remembered(self, texts: Sequence[str], room: int) -> list[Context]:
        """The facts alone that these texts come near."""
        attachment = Attachment(self.context, "", room)
        attachment.fill(_surest_first([self._facts(text, room) for text in texts]), [])
        return attachment.contexts()

    def _recall(self, text: str, history: Sequence[Message], room: int) -> list[Context]:
        readings = queries(text, history)
        if readings and asks_for_changes(readings[-1], self._today()):
            return self._changes(readings[-1], room)
        known = wording("\n".join([self._system(), *_texts(history)]))
        attachment = Attachment(self.context, known, room)
        attachment.fill(
            _surest_first([self._facts(query, room) for query in readings]),
            _surest_first([self._notes(query, room) for query in readings]),
        )
        return attachment.contexts()

    def _facts(self, query: str, room: int) -> list[Line]:
        """Searched apart from the notes, among which one short fact would be outranked."""
        profile, vault = self.context.profile, self.context.vault
        places = (facts.memory_folder(profile), *self._pinned_but_not_in_prompt())
        if not any(vault.locate(place).exists() for place in places):
            return []
        request = SearchRequest(query, _FACTS_WEIGHED, within=places, unit="passage", centred=True)
        results = self._search(replace(request, without=(facts.superseded_folder(profile),)))
        return likely_lines(query, results, are_facts=True, room=room)

    def _notes(self, query: str, room: int) -> list[Line]:
        without = self._not_recalled()
        request = SearchRequest(query, _PASSAGES_WEIGHED, without=without, unit="passage")
        if days := days_asked_about(query, self._today()):
            since, until = map(date.isoformat, days)
            hits = self._search(replace(request, query="", since=since, until=until)).hits
            if hits := [hit for hit in hits if hit.text]:
                # Just below sure, so that the rest of each note does not come with it.
                sureness = {True: (LIKELY + SURE) / 2, False: POSSIBLE}
                hits.sort(key=lambda hit: not hit.is_written)
                return [Line(hit, 0, len(hit.text), sureness[hit.is_written]) for hit in hits]
        return likely_lines(query, self._search(request), are_facts=False, room=room)

    def _changes(self, query: str, room: int) -> list[Context]:
        """For "What did I edit this week?", a list of those notes."""
        results = self._search(SearchRequest(query, _MOST_CHANGES, without=self._not_recalled()))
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
        scoped = replace(request, scope=self.context.vault.scope, plain=True)
        results = self.context.index.search(scoped)
        warn_once(self.context, results.warnings)
        return replace(results, hits=[hit for hit in results.hits if not is_txt(hit.path)])

    def _not_recalled(self) -> tuple[str, ...]:
        """Skills, jobs and templates are instructions, and tell nothing about the person."""
        own = (paths.PROFILES, paths.SHARED_SKILLS, f"{paths.AGENT}/Home.md", paths.INSTRUCTIONS)
        templates = self.context.vault.obsidian.templates
        return (*own, *(entry for entry in templates if not paths.is_hidden(entry)))

    def _today(self) -> date:
        return local_now(self.context.vault).date()

    def _system(self) -> str:
        prefix = split(self.context.history)[0]
        return prefix.system if prefix else ""

    def _pinned_but_not_in_prompt(self) -> Iterator[str]:
        system = wording(self._system())
        for path in facts.pinned_paths(self.context.profile):
            note = facts.read_if_there(self.context.vault, path)
            if note and wording(self.context.config.redact(prompt_text(note))) not in system:
                yield path


def _surest_first(readings: list[list[Line]]) -> list[Line]:
    return sorted((line for lines in readings for line in lines), key=lambda x: -x.confidence)


def _texts(history: Sequence[Message]) -> Iterator[str]:
    for message in history:
        yield message.text
        if isinstance(message, UserMessage):
            yield from (item.text for item in message.context)
        elif isinstance(message, AssistantMessage):
            yield from (call.arguments for call in message.calls)
