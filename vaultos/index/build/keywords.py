"""The keyword index: three tantivy indexes, of whole notes, of passages and of link texts.

They are separate so that each has its own BM25 statistics.
"""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, cast

import tantivy
from tantivy import Query

from vaultos.index.build.documents import Document
from vaultos.index.languages import LANGUAGES, extra_terms, tag_of
from vaultos.index.text import (
    UNSPACED_RUN,
    analyzer,
    folded_with_symbols,
    has_spelling_marks,
    spaced,
    stems,
    with_runs_spaced,
    words,
)
from vaultos.vault import paths

_WRITER_BYTES = 64_000_000
_ROWS_AT_ONCE = 200  # added one by one, each row would have to wake the writer's thread
_STORED = ("exact_title", "shown", "target")
_STEMMERS = {"stems": "english", "words": ""}  # by tokenizer
_NAME_CONTEXT = 200  # characters of a note that help to detect the language of its name

Row = dict[str, list[str]]  # the texts of each field


class Rows(NamedTuple):
    """One document's rows for each of the three tables."""

    note: Row
    passages: list[Row]
    links: list[Row]


class Table:
    """One tantivy index. Every row has its file's `id`, and a `number` within that file."""

    def __init__(self, folder: Path, fields: dict[str, str], create: bool) -> None:
        if create:
            builder = tantivy.SchemaBuilder()
            builder.add_integer_field("id", indexed=True, fast=True)
            builder.add_integer_field("number", fast=True)
            for name, tokenizer in fields.items():
                builder.add_text_field(name, stored=name in _STORED, tokenizer_name=tokenizer)
            folder.mkdir()
            self._index = tantivy.Index(builder.build(), str(folder))
        else:
            self._index = tantivy.Index.open(str(folder))
        # Reload by hand: rows must not change between snapshots, and the automatic reader keeps a
        # polling thread running until it is closed.
        self._index.config_reader("manual")
        for tokenizer, stemmer in _STEMMERS.items():
            self._index.register_tokenizer(tokenizer, analyzer(stemmer))
        self._fields = fields
        self.schema = self._index.schema
        self.searcher = self._index.searcher()
        self._languages: list[str] | None = None
        self._vocabularies: dict[str, str] = {}
        self._writer: tantivy.IndexWriter | None = None
        self._rows: list[tantivy.Document] = []

    def reload(self) -> None:
        self._index.reload()
        self.searcher = self._index.searcher()
        self._languages, self._vocabularies = None, {}

    @property
    def languages(self) -> list[str]:
        """The languages other than English that some note is written in."""
        if (found := self._languages) is None:
            starting = self.searcher.terms_with_prefix
            found = self._languages = [x for x in LANGUAGES if starting("text", tag_of(x), limit=1)]
        return found

    def vocabulary(self, language: str) -> str:
        """All of the language's tagged stems in one string, each followed by a space."""
        known = self._vocabularies
        if language not in known:
            terms = self.searcher.terms_with_prefix("text", tag_of(language))
            known[language] = "".join(f"{term} " for term, _ in terms)
        return known[language]

    def phrase(self, text: str) -> Query:
        """A query for the notes that contain exactly these words, in order."""
        # Only `text` has unspaced runs, and stemming leaves them as they are.
        if UNSPACED_RUN.search(spaced(text)):
            return self.match("text", tuple(stems(text)))
        return self.match("exact", tuple(words(text)))

    def match(self, field: str, terms: tuple[str, ...]) -> Query:
        if len(terms) == 1:
            return Query.term_query(self.schema, field, terms[0], "freq")
        return Query.phrase_query(self.schema, field, list(terms))

    def among(self, ids: Collection[int]) -> Query:
        """A query for the rows of these files, which adds nothing to their scores."""
        return Query.const_score_query(Query.term_set_query(self.schema, "id", list(ids)), 0)

    def top(self, query: Query, limit: int) -> list[tuple[int, int, float]]:
        """The id, number and score of the best rows."""
        searcher = self.searcher
        hits = searcher.search(query, limit, count=False).hits
        addresses = [address for _, address in hits]
        ids = cast(list[int], searcher.fast_field_values("id", addresses))
        numbers = cast(list[int], searcher.fast_field_values("number", addresses))
        return list(zip(ids, numbers, (score for score, _ in hits), strict=True))

    def ids(self, query: Query) -> set[int]:
        """The id of every file that matches."""
        return {id for id, _, _ in self.top(query, self.searcher.num_docs + 1)}

    def count(self, query: Query) -> int:
        return int(self.searcher.search(query, 1).count)  # type: ignore[attr-defined]

    def add(self, id: int, number: int, fields: Row) -> None:
        row = tantivy.Document()
        row.add_integer("id", id)
        row.add_integer("number", number)
        for name, texts in fields.items():
            for text in texts:
                if has_spelling_marks(text) and self._fields[name] in _STEMMERS:
                    keeping = analyzer(_STEMMERS[self._fields[name]], keeps_marks=True)
                    row.add_pre_tokenized_text(name, keeping.pre_tokenize(text))
                elif text:
                    row.add_text(name, text)
        self._rows.append(row)
        if len(self._rows) >= _ROWS_AT_ONCE:
            self._hand_over()

    def remove(self, id: int) -> None:
        self._hand_over()
        self._writing().delete_documents_by_term("id", id)

    def finish(self, keep: bool) -> None:
        """Commit or discard what was written, and release the writer for other processes."""
        if keep:
            self._hand_over()
        writer, self._writer, self._rows = self._writer, None, []
        if writer:
            if keep:
                writer.commit()
            writer.wait_merging_threads()

    def _hand_over(self) -> None:
        rows, self._rows = self._rows, []
        for row in rows:
            self._writing().add_document(row)

    def _writing(self) -> tantivy.IndexWriter:
        if not self._writer:
            self._writer = self._index.writer(_WRITER_BYTES, 1)
            # A commit that failed has left files with the names that this one will want.
            self._writer.garbage_collect_files()
        return self._writer


class KeywordIndex:
    """The three tantivy tables, written together."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        stemmed = dict.fromkeys(("text", "title", "headings", "labels"), "stems")
        exact = dict.fromkeys(("exact", "exact_title"), "words")
        self.notes = Table(folder / "notes", stemmed | exact, create)
        self.passages = Table(folder / "passages", {"text": "stems"}, create)
        self.links = Table(folder / "links", {"shown": "stems", "target": "raw"}, create)
        self.tables = (self.notes, self.passages, self.links)

    def add(self, id: int, rows: Rows) -> None:
        self.notes.add(id, 0, rows.note)
        for table, each in ((self.passages, rows.passages), (self.links, rows.links)):
            for number, row in enumerate(each):
                table.add(id, number, row)

    def remove(self, id: int) -> None:
        self.notes.remove(id)
        self.passages.remove(id)
        # Most notes have no link text, and a commit costs several flushes of the disk.
        if self.links.searcher.doc_freq("id", id):
            self.links.remove(id)

    def finish(self, keep: bool = True) -> None:
        # In parallel, since each waits for its own thread and for the disk.
        with ThreadPoolExecutor(len(self.tables)) as pool:
            finished = [pool.submit(table.finish, keep) for table in self.tables]
        for each in finished:
            each.result()


def rows_of(document: Document) -> Rows:
    """Turn a document into rows. This needs no open index, so another process can do it."""
    opening = document.passages[0].text[:_NAME_CONTEXT]
    names = list(dict.fromkeys([document.name, *document.titles]))
    titles = [_Text(name, opening) for name in names]
    headings = {heading: _Text(heading, opening) for heading in document.headings}
    texts = [_Text(passage.text) for passage in document.passages]
    whole = [*titles, *headings.values()]
    labels = " ".join([*document.tags, paths.folder_of(document.path)])
    note = {
        "text": [*(t.terms for t in whole), " ".join(t.words for t in texts)],
        "exact": [*(t.exact for t in whole), " ".join(t.exact for t in texts)],
        "title": [title.terms for title in titles],
        "exact_title": [title.exact for title in titles],
        "headings": [heading.terms for heading in headings.values()],
        "labels": [spaced(labels)],
    }
    note["text"].append(" ".join(text.extra for text in texts))
    known = dict(zip(names, titles, strict=True)) | headings
    passages = []
    for passage, text in zip(document.passages, texts, strict=True):
        above = passage.heading_path.split(" > ") if passage.heading_path else []
        heading_path = " ".join((known.get(heading) or _Text(heading)).terms for heading in above)
        name = "" if passage.heading_path.startswith(document.name) else titles[0].terms
        passages.append({"text": [name, heading_path, text.terms]})
    links = [{"shown": [spaced(shown)], "target": [to]} for to, shown in document.link_texts]
    return Rows(note, passages, links)


class _Text:
    """One text, in each of the forms in which the fields index it."""

    def __init__(self, text: str, context: str = "") -> None:
        folded = folded_with_symbols(text)
        self.words = with_runs_spaced(folded)
        # A placeholder keeps the words on either side of an unspaced run from making a phrase.
        self.exact = folded if self.words == folded else UNSPACED_RUN.sub(" 0x0x ", folded)
        self.extra = extra_terms(text, context)
        self.terms = f"{self.words} {self.extra}" if self.extra else self.words
