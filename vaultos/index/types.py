"""The index's interface: requests, results and status, in process or through the service."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from vaultos.vault.scope import Scope

Mode = Literal["hybrid", "keyword", "semantic"]
Unit = Literal["note", "passage", "line"]


@dataclass(frozen=True)
class SearchRequest:
    """A query, with its mode, filters and paging."""

    query: str
    limit: int = 10
    mode: Mode = "hybrid"
    scope: Scope | None = None  # None is the person's own view: the whole vault
    within: tuple[str, ...] = ()  # only these folders or notes, if any are given
    without: tuple[str, ...] = ()  # and none of these
    since: str = ""  # an ISO date, inclusive, against the note's own date
    until: str = ""
    rerank: bool = False
    transcripts: bool = False  # search transcripts in place of notes
    plain: bool = False  # the query is prose, such as a chat message: it has no operators
    offset: int = 0  # notes to pass over, for a later page
    unit: Unit = "note"  # what a hit is. For lines, the limit and the offset still count notes.
    unasked: bool = False  # the hits go to a model unasked, so some kinds of file are left out
    centred: bool = False  # subtract the passages' mean from the query's vector


class Sentence(NamedTuple):
    """One sentence of a hit's text, and how well it matches."""

    start: int
    end: int
    similarity: float | None
    coverage: float  # the share of the query's words in it, its note's name and its headings


@dataclass(frozen=True)
class Hit:
    """One search result: a note, with its best passage."""

    path: str
    title: str
    heading: str
    line: int
    score: float  # orders the hits of one query; not comparable between queries
    snippet: str
    url: str
    text: str = ""  # the whole passage
    date: str = ""  # the note's own date, ISO, if it has one
    page: int | None = None  # in a PDF
    highlights: list[tuple[int, int]] = field(default_factory=list)  # offsets into the snippet
    similarity: float | None = None  # cosine of the query and the passage, if both have vectors
    coverage: float = 0.0  # the share of the query's words that the note holds, by rarity
    link: str = ""  # the shortest wikilink that cites the passage
    note_link: str = ""  # the shortest wikilink to its note
    number: int = 0  # of the passage in its note
    passages: int = 1  # how many passages its note has
    modified: str = ""  # when its file was last changed: ISO, in the person's time zone
    is_written: bool = True  # False for a template's boilerplate
    sentences: list[Sentence] = field(default_factory=list)  # only if the unit is the passage


@dataclass(frozen=True)
class Results:
    """One page of hits, with the total and any warnings."""

    hits: list[Hit]
    warnings: list[str] = field(default_factory=list)
    total: int = 0  # notes that match by words and operators; vector search may add hits
    has_more: bool = False  # whether there is a later page
    by_change: bool = False  # whether the query asked when notes were changed
    specificity: float = 0.0  # of the query's words: 1 for one that a single note holds
    searched: int = 0  # notes searched. This and `specificity` are set only for the unit passage.
    warns_of_vectors: bool = False  # whether `warnings` says that vectors were missing or unusable


@dataclass(frozen=True)
class Status:
    """What the index holds, and what it still lacks."""

    notes: int = 0
    passages: int = 0
    pending: int = 0  # passages that still lack a vector
    skipped: dict[str, str] = field(default_factory=dict)  # path and reason
    model: str = ""
    last_scan: str = ""  # ISO time
    warnings: list[str] = field(default_factory=list)


Progress = Callable[[str, int, int], None]  # stage, done, total


class Index(Protocol):
    """A vault's search index. Get one from `open_index`."""

    def search(self, request: SearchRequest) -> Results:
        """Search the notes as they are now. There is one hit for each note, best first."""

    def related(self, path: str, limit: int = 10, scope: Scope | None = None) -> Results:
        """Similar notes that neither link to this one nor are linked from it."""

    def refresh(self, paths: list[str] | None = None) -> object:
        """Read these files or folders again, or the whole vault, for keyword search."""

    def update(self, vectors: bool = True, progress: Progress | None = None) -> Status:
        """Bring the index up to date, and wait for it."""

    def status(self) -> Status: ...

    def close(self) -> None: ...
