"""The times that a question names, and the notes that are of those times."""

from datetime import date

from vaultos.index.catalog import Entry
from vaultos.index.dates import Span, spans_in
from vaultos.index.filters import Filters, Ids
from vaultos.index.query import Question
from vaultos.index.terms import Terms, asks_what_changed, names_only_a_time
from vaultos.index.text import stems
from vaultos.index.types import SearchRequest

HALVES_AFTER = 4  # days outside the span: things get written down a little late

_MOST_SPANS = 5


class Times:
    """The times that one question names. Notes' own dates count, unless it asks about changes."""

    def __init__(self, filters: Filters, request: SearchRequest, question: Question) -> None:
        self._filters, self._request, self._text = filters, request, question.text
        self._spans: dict[Span, str] = {}
        # Looking up the time zone costs more than a dry run.
        if any(spans_in(question.text, date.today())):
            self._spans = dict(list(spans_in(question.text, filters.today))[:_MOST_SPANS])
        self.asks_what_changed = bool(self._spans) and not request.transcripts
        self.asks_what_changed &= asks_what_changed(question.text, self._spans.values())
        wanted = question.condition.wanted() if question.condition else ()
        self.by_change = self.asks_what_changed or any(c.kind == "modified" for c in wanted)
        self.within = Ids()  # the notes of those times
        self.stems: set[str] = set()  # of the words that name them
        self.is_all_that_is_asked = False

    def settle(self, allowed: Ids, terms: Terms) -> None:
        """Find the notes of those times. If there are any, the words that name them count less."""
        if self.asks_what_changed:
            return
        dated, of_talks = self._filters.dated, self._request.transcripts
        bounds = ((span.first.isoformat(), span.last.isoformat()) for span in self._spans)
        self.within = Ids().union(*(dated(allowed, *each, of_talks) for each in bounds))
        if self.within:
            self.stems = set(stems(" ".join(self._spans.values())))
            terms.demote_time_words(self.stems)
            names = self._spans.values()
            self.is_all_that_is_asked = names_only_a_time(self._text, names, of_talks)

    def changed(self, allowed: Ids) -> Ids:
        return Ids().union(*(self._filters.changed(allowed, span) for span in self._spans))

    def timeliness(self, entry: Entry) -> float:
        if entry.id in self.within:
            return 1.0
        if not entry.date or not self._spans:
            return 0.0
        away = min(span.days_from(date.fromisoformat(entry.date)) for span in self._spans)
        return float(0.5 ** (away / HALVES_AFTER))

    def fit_of(self, day: str) -> int:
        """For a passage of a transcript: -1 if since or until rules it out, 1 if it is timely."""
        if not day:
            return 0
        if not self._request.since[:10] <= day <= (self._request.until or "9"):
            return -1
        return int(any(not span.days_from(date.fromisoformat(day)) for span in self._spans))

    def latest_first(self, ids: Ids) -> list[int]:
        entries = self._filters.snapshot.entries

        def when(id: int) -> tuple[str, int, str]:
            entry = entries[id]
            return "" if self.by_change else entry.date, entry.mtime, entry.path

        return sorted(ids, key=when, reverse=True)
