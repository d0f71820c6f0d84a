"""The vault's health. Nothing here changes a file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from vaultos.errors import NotFound, UsageError, VaultosError
from vaultos.vault import copies, frontmatter, icloud, inline, paths, tables
from vaultos.vault.graph import Graph
from vaultos.vault.inline import Link
from vaultos.vault.references import references
from vaultos.vault.resolve import Resolver
from vaultos.vault.suggest import Suggester, wikilink
from vaultos.vault.vault import Vault

# Most serious first.
KINDS = {
    "sync-conflict": "Sync-conflict copies",
    "unreadable": "Unreadable files",
    "front-matter": "Invalid front matter",
    "broken-link": "Broken links",
    "broken-anchor": "Broken links to headings and blocks",
    "split-link": "Links that split a table's cell",
    "duplicate": "Near-duplicates",
    "orphan": "Orphans",
}


@dataclass(frozen=True)
class Problem:
    kind: str
    path: str
    message: str
    line: int = 0  # 0 if it concerns the whole file
    target: str = ""  # what a broken link says
    suggestion: str = ""  # a link to write in its place
    related: str = ""  # the other file concerned: an original, or a link's likely target

    @property
    def sources(self) -> list[str]:
        return [self.path, self.related] if self.related else [self.path]

    def __str__(self) -> str:
        place = f"{self.path}:{self.line}" if self.line else self.path
        hint = f"; did you mean {self.suggestion}?" if self.suggestion else ""
        return f"{place}: {self.message}{hint}"


def lint(vault: Vault, kinds: Sequence[str] = (), folder: str = "") -> list[Problem]:
    """The problems of these kinds (default: all) in the files below `folder`."""
    for kind in kinds:
        if kind not in KINDS:
            raise UsageError(f"'{kind}' is not a kind of problem. Choose from {', '.join(KINDS)}.")
    wanted, folder = set(kinds or KINDS), paths.clean(folder)
    graph = Graph(vault)
    if folder and not any(paths.is_within(path, folder) for path in graph.files):
        raise NotFound(f"There is no folder or note '{folder}'. Give its path in the vault.")
    checks = dict.fromkeys(check for kind, check in _CHECKS.items() if kind in wanted)
    problems = [
        problem
        for check in checks
        for problem in check(graph)
        if problem.kind in wanted and paths.is_within(problem.path, folder)
    ]
    if "unreadable" not in wanted:
        graph.warn_of_unreadable()
    # A likely target is what makes a broken link worth a look: many others are notes yet to write.
    return sorted(problems, key=lambda p: (list(KINDS).index(p.kind), not p.suggestion, p.path))


def report(problems: Sequence[Problem], limit: int = 0) -> str:
    """The problems under a heading for each kind, at most `limit` of each."""
    sections = []
    for kind, title in KINDS.items():
        found = [problem for problem in problems if problem.kind == kind]
        lines = [str(problem) for problem in found[: limit or None]]
        if len(lines) < len(found):
            lines.append(f"... and {len(found) - len(lines)} more of the kind '{kind}'")
        if found:
            sections.append("\n  ".join([f"{title} ({len(found)})", *lines]))
    return "\n\n".join(sections) or "No problems found."


def _is_writing(graph: Graph, path: str) -> bool:
    """Not a record, a template or an excluded file, where loose ends are expected."""
    obsidian = graph.vault.obsidian
    return not (paths.is_record(path) or obsidian.is_template(path) or obsidian.is_excluded(path))


def _conflicts(graph: Graph) -> Iterator[Problem]:
    for path, original, service in copies.sync_conflicts(graph):
        of = f"of {original}" if original else "whose original is gone"
        message = f"looks like a conflict copy ({service}) {of}"
        if paths.profile_part(path)[1] == "jobs":
            message += ", so it does not run; rename it if it is a job of its own"
        yield Problem("sync-conflict", path, message, related=original)


def _unreadable(graph: Graph) -> Iterator[Problem]:
    for path in graph.files:
        if not graph.note(path):
            graph.edges(path)  # a canvas is read for its links
    for path, reason in graph.unreadable.items():
        yield Problem("unreadable", path, reason.removeprefix(path).strip())
    if not graph.vault.scope:  # what cannot be opened may be private
        for path, reason in graph.vault.scan().unreadable.items():
            yield Problem("unreadable", path, f"cannot be read: {reason}")


def _front_matter(graph: Graph) -> Iterator[Problem]:
    for note in graph.notes():
        front = note.front_matter
        if front.error:
            if _is_writing(graph, note.path) and not inline.has_placeholder(front.source):
                place, _, problem = front.error.partition(": ")
                yield Problem("front-matter", note.path, problem, int(place.split()[1]))
        elif not front.body_start and frontmatter.looks_misplaced(note.text):
            message = "properties must start with --- on the first line, and end with another ---"
            if _is_writing(graph, note.path):
                yield Problem("front-matter", note.path, message, 1)


def _links(graph: Graph) -> Iterator[Problem]:
    suggester = Suggester(graph)
    away = Resolver(() if graph.vault.scope else icloud.all_evicted(graph.vault))
    for path in graph.files:
        for link, line, to, shown in _all_links(graph, path) if _is_writing(graph, path) else ():
            written = _address(link)
            if inline.has_placeholder(written) or (not to and away.resolve(link.target, path)):
                continue
            if not to:
                suggestion, likely = suggester.for_target(link, path)
                message = f"{shown} leads to no file"
                yield Problem("broken-link", path, message, line, written, suggestion, likely)
            elif link.subpath and (note := graph.note(to)) and not note.has_anchor(link.subpath):
                suggestion = suggester.for_anchor(link, note, path)
                message = f"{shown} leads to no {'block' if link.subpath[0] == '^' else 'heading'}"
                yield Problem("broken-anchor", path, message, line, written, suggestion, to)


def _all_links(graph: Graph, path: str) -> Iterator[tuple[Link, int, str | None, str]]:
    """Each with its line, its file and how to show it. Those outside Obsidian's graph come too."""
    for link, line, to in graph.edges(path):
        markdown = f"[{link.shown}]({_address(link)})"
        yield link, line, to, wikilink(link._replace(shown="")) if link.wiki else markdown
    note = graph.note(path)
    if paths.is_base(path):
        with suppress(VaultosError):
            note = graph.vault.read(path)
    if note:
        for link in [*note.link_definitions, *(each.link for each in references(note))]:
            shown = wikilink(link._replace(shown="")) if link.wiki else _address(link)
            yield link, note.line_at(link.start), graph.resolver.resolve(link.target, path), shown


def _address(link: Link) -> str:
    return link.target + (f"#{link.subpath}" if link.subpath else "")


def _split_links(graph: Graph) -> Iterator[Problem]:
    for note in graph.notes():
        for link in tables.split_links(note) if _is_writing(graph, note.path) else ():
            message = f"the bar in {link[0]} ends the table's cell"
            line = note.line_at(link.start())
            yield Problem("split-link", note.path, message, line, link[0], tables.escaped(link[0]))


def _own_notes(graph: Graph) -> list[str]:
    notes = (note.path for note in graph.notes() if _is_writing(graph, note.path))
    return [p for p in notes if not paths.is_within(p, paths.AGENT) and p != paths.INSTRUCTIONS]


def _duplicates(graph: Graph) -> Iterator[Problem]:
    conflicts = {path for path, _, _ in copies.sync_conflicts(graph)}
    # The shorter name is the likelier original.
    candidates = sorted((path for path in _own_notes(graph) if path not in conflicts), key=len)
    notes = filter(None, map(graph.note, candidates))
    for path, original, likeness in copies.near_duplicates(notes):
        message = f"shares {int(likeness * 100)}% of its text with {original}"
        yield Problem("duplicate", path, message, related=original)


def _orphans(graph: Graph) -> Iterator[Problem]:
    daily = graph.vault.obsidian.text("daily-notes", "folder").strip("/")
    for path in _own_notes(graph):
        if graph.targets(path) or (daily and paths.is_within(path, daily)):
            continue
        if all(map(paths.is_record, graph.backlinks.get(path, ()))):
            yield Problem("orphan", path, "has no links in or out")


_CHECKS: dict[str, Callable[[Graph], Iterator[Problem]]] = {
    "sync-conflict": _conflicts,
    "unreadable": _unreadable,
    "front-matter": _front_matter,
    "broken-link": _links,
    "broken-anchor": _links,
    "split-link": _split_links,
    "duplicate": _duplicates,
    "orphan": _orphans,
}
