"""The link graph of the files that one reader may see."""

import logging
from collections import defaultdict
from collections.abc import Set
from functools import cached_property
from itertools import filterfalse
from typing import NamedTuple, TypeVar

from vaultos.errors import NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.metadata import Metadata, parts
from vaultos.vault.metadata.parts import Part
from vaultos.vault.syntax.canvas import is_canvas, read_canvas
from vaultos.vault.syntax.inline import Link
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.resolve import Resolver, name_key
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

T = TypeVar("T")


class Edge(NamedTuple):
    """One link, and the file that it resolves to."""

    link: Link
    line: int  # 0 on a canvas
    to: str | None  # None if the file is missing or hidden: the two look the same


class Graph:
    """A vault's notes and links, for the length of one query, from the metadata cache."""

    def __init__(self, vault: Vault) -> None:
        self.vault = vault
        self.listing = vault.scan()  # whatever the scope
        self._cache = vault.metadata_cache(self.listing.files)
        self.files = vault.visible(self.listing.files, self._cache)
        self.unreadable = self._cache.unreadable  # by path, of the files tried so far
        self._notes: dict[str, Note | None] = {}
        self._metadata: dict[str, Metadata | None] = {}
        self._edges: dict[str, list[Edge]] = {}

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(self.files)

    def metadata(self, path: str) -> Metadata | None:
        """What is known of a note. None for an attachment, and for a note that cannot be read."""
        if path not in self._metadata:
            status = self.part(parts.STATUS, path) if paths.is_note(path) else None
            if status and status.problem:
                self.unreadable[path] = Unreadable(status.problem, path)
            is_readable = status and not status.problem
            self._metadata[path] = Metadata(path, self._cache) if is_readable else None
        return self._metadata[path]

    def part(self, part: Part[T], path: str) -> T | None:
        """One part of a file. None if the file is hidden or cannot be read."""
        return self._cache.get(part, path) if path in self.files else None

    def redact(self, text: str) -> str:
        """The text without secrets, if the reader is a profile. Its metadata already has none."""
        return self._cache.redact(text)

    def note(self, path: str) -> Note | None:
        """The note, read from its file. None for an attachment, or if it cannot be read."""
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
        """The files that link to each file. This resolves every link in the vault."""
        sources = defaultdict(list)
        for source in self.files:
            for target in self.targets(source):
                sources[target].append(source)
        return dict(sources)

    def backlinks_of(self, path: str) -> list[str]:
        """The files that link to one file."""
        return [source for source in self.naming({name_key(path)}) if path in self.targets(source)]

    def naming(self, names: Set[str]) -> list[str]:
        """The files that may refer, in any way, to a file with one of these `name_key`s.

        Those that cannot be told are among them: canvases, Bases and unreadable notes.
        """
        is_one = len(names) == 1  # as for backlinks and most moves, which then take a short cut
        ruled_out = self._cache.without(parts.LINK_NAMES, f"/{min(names)}/") if is_one else set()
        found = []
        for path in filterfalse(ruled_out.__contains__, self.files):
            if paths.is_note(path):
                named = self._cache.get(parts.LINK_NAMES, path)
                if named is None or not names.isdisjoint(named.split("/")):
                    found.append(path)
            elif is_canvas(path) or paths.is_base(path):
                found.append(path)
        return found

    def warn_of_unreadable(self) -> None:
        for error in self.unreadable.values():
            log.warning("%s", error)

    def _resolve(self, link: Link, source: str) -> str | None:
        is_canvas_node = not link.end  # which holds a whole path, never a bare name
        return self.resolver.resolve("/" * is_canvas_node + link.target, source)

    def _links(self, path: str) -> list[tuple[Link, int]]:
        if is_canvas(path):
            return [(link, 0) for link in self._canvas_links(path)]
        metadata = self.metadata(path)
        return metadata.links if metadata else []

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
