"""What Obsidian shows in place of a note's `dataview`, `tasks` and `base` blocks."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from vaultos.errors import VaultosError
from vaultos.vault import paths
from vaultos.vault.engine.limits import QueryError
from vaultos.vault.graph import Graph
from vaultos.vault.metadata.cache import query_clock
from vaultos.vault.syntax.blocks import Fence
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

if TYPE_CHECKING:
    from vaultos.vault.bases import BaseResult

MAX_BLOCKS = 20  # that are run for one reading
MAX_SECONDS = 10  # after which no further block is begun

_MAY_HOLD_QUERY = re.compile(r"[`~]{3}[ \t]*(?:dataview|tasks|base)|\.base", re.IGNORECASE)
_JAVASCRIPT = "Not run: it is JavaScript, which only Obsidian runs."
_SKIPPED = "Not run: this note has too many queries, or they take too long."


class Rows(NamedTuple):
    """A query's result as Markdown."""

    lines: list[str]  # the last one gives the total
    warnings: list[str]
    sources: list[str]


class ComputedBlock(NamedTuple):
    """The result of one query in a note, or why there is none."""

    line: int  # of its opening fence, or of the embed
    kind: str  # dataview, dataviewjs, tasks or base
    lines: list[str]
    warnings: list[str]
    sources: list[str]

    def markdown(self, max_length: int) -> str:
        """The result in about so many characters. It keeps its total, and says what it omits."""
        *rows, total = self.lines
        kept = []
        for row in rows:
            if (max_length := max_length - len(row) - 1) < 0:
                break
            kept.append(row)
        left = sum(bool(row) for row in rows[len(kept) :])
        omitted = f" ({left} more line{'s' * (left != 1)} not shown here)" * bool(left)
        parts = ["\n".join(kept).strip(), total + omitted, *self.warnings]
        return "\n\n".join(filter(None, parts))


def computed_blocks(vault: Vault, note: Note, first: int = 1, last: int = 0) -> list[ComputedBlock]:
    """Run the queries that stand between two lines of a note, within the vault's scope."""
    last, deadline = last or note.line_count, query_clock() + MAX_SECONDS
    found = (each for each in _queries(note) if first <= each[0] <= last)
    queries = sorted((each for each in found if not note.in_comment(each[0])), key=lambda q: q[0])
    if not queries:
        return []
    graph, blocks = Graph(vault), list[ComputedBlock]()
    for line, kind, run in queries:
        if len(blocks) >= MAX_BLOCKS or query_clock() > deadline:
            rows = Rows([_SKIPPED], [], [])
        else:
            try:
                rows = run(graph)
            except VaultosError as error:
                quoted = error.sources if isinstance(error, QueryError) else ()
                rows = Rows([f"Not run: {error}"], [], list(quoted))
        blocks.append(ComputedBlock(line, kind, *rows))
    return blocks


def _queries(note: Note) -> Iterator[tuple[int, str, Callable[[Graph], Rows]]]:
    """Each query's line and kind, and a function that runs it."""
    if paths.is_base(note.path):
        yield 1, "base", partial(_embedded_base, note.path, "", note.path)
    if not (paths.is_note(note.path) and _MAY_HOLD_QUERY.search(note.text)):
        return
    for fence in note.fences:
        if run := _RUNNERS.get(fence.language):
            yield fence.line, fence.language, partial(run, fence, note.path)
    for link in note.links:
        if link.embed and paths.is_base(link.target):
            run_view = partial(_embedded_base, link.target, link.subpath, note.path)
            yield note.line_at(link.start), "base", run_view


def _dataview(fence: Fence, path: str, graph: Graph) -> Rows:
    from vaultos.vault.dataview import run_query

    result = run_query(graph.vault, fence.code, path, graph)
    return Rows(str(result).split("\n"), result.warnings, result.sources)


def _tasks(fence: Fence, path: str, graph: Graph) -> Rows:
    from vaultos.vault.tasks import run_query

    result = run_query(graph.vault, fence.code, path, graph)
    return Rows(str(result).split("\n"), result.warnings, result.sources)


def _base(fence: Fence, path: str, graph: Graph) -> Rows:
    from vaultos.vault.bases.definition import parse_views
    from vaultos.vault.bases.query import evaluate_view

    views = parse_views(path, fence.code, fence.line)
    return _base_rows(evaluate_view(graph, path, views, views[0], path))


def _embedded_base(target: str, view: str, path: str, graph: Graph) -> Rows:
    from vaultos.vault.bases import evaluate_base

    found = graph.resolver.resolve(target, path) or target
    return _base_rows(evaluate_base(graph.vault, found, view, path, graph=graph))


def _base_rows(result: "BaseResult") -> Rows:
    others = ", ".join(name for name in result.views if name != result.view)
    warnings = [*result.warnings, *[f"Its other views: {others}."] * bool(others)]
    return Rows(str(result).split("\n"), warnings, result.sources)


_RUNNERS: dict[str, Callable[[Fence, str, Graph], Rows]] = {
    "dataview": _dataview,
    "dataviewjs": lambda fence, path, graph: Rows([_JAVASCRIPT], [], []),
    "tasks": _tasks,
    "base": _base,
}
