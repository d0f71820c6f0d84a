"""The link graph of the files that one reader may see."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from vaultos.errors import NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.metadata import Metadata
from vaultos.vault.syntax.canvas import is_canvas, read_canvas
from vaultos.vault.syntax.inline import Link
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.resolve import Resolver
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)


class Edge(NamedTuple):
    """One link, and the file that it resolves to."""

    link: Link
    line: int  # 0 on a canvas
    to: str | None  # None if the file is missing or hidden: the two look the same


class Graph:
    """A vault's notes and links, for the length of one query. Files are read when first needed."""

    def __init__(self, vault: Vault) -> None:
        self.vault = vault
        self.files = vault.files()
        self.resolver = Resolver(self.files)
        self.unreadable: dict[str, Unreadable] = {}  # by path, of the files tried so far
        self._notes: dict[str, Note | None] = {}
        self._metadata: dict[str, Metadata | None] = {}
        self._edges: dict[str, list[Edge]] = {}

    def metadata(self, path: str) -> Metadata | None:
        """What is known of a note. None for an attachment, and for a note that cannot be read."""
        if path not in self._metadata:
            note = self.note(path) if path in self.files else None
            self._metadata[path] = Metadata(note) if note else None
        return self._metadata[path]

    def note(self, path: str) -> Note | None:
        """The parsed note. None for an attachment, and for a note that cannot be read."""
        if path not in self._notes:
            self._notes[path] = None
            try:
                if paths.is_note(path):
                    self._notes[path] = self.vault.read(path)
            except NotFound:
                pass
            except Unreadable as error:
                self.unreadable[path] = error
        return self._notes[path]

    def notes(self) -> Iterator[Note]:
        return filter(None, map(self.note, self.files))

    def edges(self, path: str) -> list[Edge]:
        """A note's or a canvas's links and embeds, in order."""
        if path not in self._edges:
            links = self._links(path)
            self._edges[path] = [Edge(link, at, self._resolve(link, path)) for link, at in links]
        return self._edges[path]

    def targets(self, path: str) -> list[str]:
        """The other files that it links to, each once."""
        return list(dict.fromkeys(e.to for e in self.edges(path) if e.to and e.to != path))

    @cached_property
    def backlinks(self) -> dict[str, list[str]]:
        """The files that link to each file. This parses the whole vault."""
        sources = defaultdict(list)
        for source in self.files:
            for target in self.targets(source):
                sources[target].append(source)
        return dict(sources)

    def backlinks_of(self, path: str) -> list[str]:
        """The files that link to one file. Only notes that hold a word of its name are parsed."""
        words = re.findall(r"\w+", paths.fold(paths.title_of(path)))
        word = max(words, key=len, default="")
        return [s for s in self.files if self._may_spell(s, word) and path in self.targets(s)]

    def warn_of_unreadable(self) -> None:
        for error in self.unreadable.values():
            log.warning("%s", error)

    def _resolve(self, link: Link, source: str) -> str | None:
        is_canvas_node = not link.end  # which holds a whole path, never a bare name
        return self.resolver.resolve("/" * is_canvas_node + link.target, source)

    def _may_spell(self, source: str, word: str) -> bool:
        note = self.note(source)
        if note is None or "\\" in note.front_matter.source or "\\_" in note.text:
            return True
        return word in paths.fold(unquote(note.text))

    def _links(self, path: str) -> list[tuple[Link, int]]:
        if is_canvas(path):
            return [(link, 0) for link in self._canvas_links(path)]
        note = self.note(path)
        if note is None or "[" not in note.text:
            return []
        return [(link, note.line_at(link.start)) for link in note.links]

    def _canvas_links(self, path: str) -> list[Link]:
        try:
            canvas = read_canvas(path, self.vault.read_bytes(path))
        except NotFound:
            return []
        except Unreadable as error:
            self.unreadable[path] = error
            return []
        nodes = [Link(file, subpath, "", True, True, 0, 0, 0, 0) for file, subpath in canvas.files]
        return nodes + [link for card in canvas.cards for link in Note(path, card).links]
