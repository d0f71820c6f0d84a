"""The vault as a query sees it: its files, the links between them, and the time."""

from collections import Counter
from datetime import datetime
from functools import cached_property

from vaultos.errors import NotFound
from vaultos.vault import paths
from vaultos.vault.engine.limits import Budget
from vaultos.vault.engine.values import Link
from vaultos.vault.graph import Graph


class Rows:
    """The files that one query runs over, with its clock and its budget."""

    def __init__(self, graph: Graph, now: datetime) -> None:
        self.graph = graph
        self.now = now
        self.zone = now.tzinfo
        self.budget = Budget()
        self.consulted: set[str] = set()  # the files that have given a value to the current row
        self._files_meant: dict[tuple[str, str], str | None] = {}

    def resolve(self, target: str, source: str) -> str | None:
        if not target:
            return source or None
        key = target, paths.folder_of(source)
        if key not in self._files_meant:
            self._files_meant[key] = self.graph.resolver.resolve(target, source)
        return self._files_meant[key]

    def link_to(self, path: str) -> Link:
        """The shortest link to a file."""
        return Link(self._bare_names.get(path) or self.graph.resolver.shortest(path), path)

    def backlinks(self, path: str) -> list[str]:
        """The files that link to this one. The current row has then drawn on them."""
        sources = self.graph.backlinks.get(path, [])
        self.consulted.update(sources)
        return sources

    def created(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.graph.files[path].created, self.zone)

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.graph.files[path].mtime_ns / 1e9, self.zone)

    @cached_property
    def _bare_names(self) -> dict[str, str]:
        """By path, the names that are enough for a link. This is faster than the resolver."""
        files = self.graph.files
        names = [path[path.rfind("/") + 1 :] for path in files]
        folded = paths.fold("/".join(names)).split("/")
        counts = Counter(folded)
        return {
            path: name[:-3]
            for path, name, key in zip(files, names, folded, strict=False)
            if counts[key] == 1 and name.endswith(".md") and name.count(".") == 1
        }


def find_file(graph: Graph, *names: str) -> str:
    """The path of the first of these names that means a file; else empty."""
    for name in names:
        if name in graph.files:
            return name
        try:
            # A file that has appeared since the listing is not in the graph.
            if found := graph.resolver.resolve("/" + graph.vault.find(name)):
                return found
        except NotFound:
            continue
    return ""
