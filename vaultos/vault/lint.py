"""`lint`: finds broken links, invalid front matter, sync conflicts, duplicates and orphans."""

import posixpath
import re
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from vaultos.errors import NotFound, UsageError, VaultosError
from vaultos.vault import paths, sync_copies
from vaultos.vault.graph import Graph
from vaultos.vault.sync_copies import shingles
from vaultos.vault.syntax import frontmatter, inline, tables
from vaultos.vault.syntax.inline import Link
from vaultos.vault.syntax.note import Note, anchor_key, anchor_text
from vaultos.vault.syntax.references import references
from vaultos.vault.syntax.resolve import Resolver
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

_NAME_CUTOFF = 0.8  # one typo in five characters
_ANCHOR_CUTOFF = 0.6
_SEPARATORS = re.compile(r"[\s_-]+")

MIN_SIMILARITY = 0.8  # the share of three-word runs that two notes have in common
_MIN_SHINGLES = 15
_BANDS, _BAND_SIZE = 10, 3
_BUCKET_SIZE = 10


@dataclass(frozen=True)
class Problem:
    """One finding of `lint`. `kind` is a key of `KINDS`."""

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
    # Broken links with a likely target come first: many others are just notes yet to be written.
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


def _is_checked(graph: Graph, path: str) -> bool:
    """Whether to check it. Records, templates and excluded files are expected to be untidy."""
    obsidian = graph.vault.obsidian
    return not (paths.is_record(path) or obsidian.is_template(path) or obsidian.is_excluded(path))


def _conflicts(graph: Graph) -> Iterator[Problem]:
    for path, original, service in sync_conflicts(graph):
        of = f"of {original}" if original else "whose original is gone"
        message = f"looks like a conflict copy ({service}) {of}"
        if paths.profile_part(path)[1] == "jobs":
            message += ", so it does not run; rename it if it is a job of its own"
        yield Problem("sync-conflict", path, message, related=original)


def _unreadable(graph: Graph) -> Iterator[Problem]:
    for path in graph.files:
        if not graph.note(path):
            graph.edges(path)  # a canvas is read for its links
    for path, error in graph.unreadable.items():
        yield Problem("unreadable", path, error.problem)
    if not graph.vault.scope:  # what cannot be opened may be private
        for path, reason in graph.vault.scan().unreadable.items():
            yield Problem("unreadable", path, f"cannot be read: {reason}")


def _front_matter(graph: Graph) -> Iterator[Problem]:
    for note in graph.notes():
        front = note.front_matter
        if front.error:
            if _is_checked(graph, note.path) and not inline.has_placeholder(front.source):
                yield Problem("front-matter", note.path, front.problem, front.problem_line)
        elif not front.body_start and frontmatter.looks_misplaced(note.text):
            message = "properties must start with --- on the first line, and end with another ---"
            if _is_checked(graph, note.path):
                yield Problem("front-matter", note.path, message, 1)


def _links(graph: Graph) -> Iterator[Problem]:
    suggester = Suggester(graph)
    evicted = Resolver(() if graph.vault.scope else graph.vault.scan().evicted)
    for path in graph.files:
        for link, line, to, shown in _all_links(graph, path) if _is_checked(graph, path) else ():
            written = _address(link)
            if inline.has_placeholder(written) or (not to and evicted.resolve(link.target, path)):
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
    """Each link, also outside Obsidian's graph, with its line, its file and its display text."""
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
        for link in tables.split_links(note) if _is_checked(graph, note.path) else ():
            message = f"the bar in {link[0]} ends the table's cell"
            line = note.line_at(link.start())
            yield Problem("split-link", note.path, message, line, link[0], tables.escaped(link[0]))


def _own_notes(graph: Graph) -> list[str]:
    notes = (note.path for note in graph.notes() if _is_checked(graph, note.path))
    return [p for p in notes if not paths.is_within(p, paths.AGENT) and p != paths.INSTRUCTIONS]


def _duplicates(graph: Graph) -> Iterator[Problem]:
    conflicts = {path for path, _, _ in sync_conflicts(graph)}
    # The shorter name is the likelier original.
    candidates = sorted((path for path in _own_notes(graph) if path not in conflicts), key=len)
    notes = filter(None, map(graph.note, candidates))
    for path, original, similarity in near_duplicates(notes):
        message = f"shares {int(similarity * 100)}% of its text with {original}"
        yield Problem("duplicate", path, message, related=original)


def _orphans(graph: Graph) -> Iterator[Problem]:
    daily = graph.vault.obsidian.periodic("day").folder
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


class Suggester:
    """Suggests what a broken link most likely meant: a whole wikilink, or nothing."""

    def __init__(self, graph: Graph) -> None:
        self._resolver = graph.resolver
        self._aliases: dict[str, str] = {}
        # A name with a different date or number is another note, not a typo.
        self._names: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for path in graph.files:
            if paths.is_record(path):
                continue
            name = _name(path)
            self._names[_digits(name)].setdefault(name, path)
            for alias in note.aliases if (note := graph.note(path)) else ():
                self._aliases.setdefault(paths.fold(alias), path)

    def for_target(self, link: Link, source: str) -> tuple[str, str]:
        """The link to write, and the file that it leads to."""
        if path := self._aliases.get(paths.fold(paths.without_md(link.target))):
            aliased = link._replace(shown=link.shown or link.target)
            return self._wikilink(aliased, path, source), path
        name = _name(link.target)
        names = self._names.get(_digits(name), {})
        path = self._resolver.resolve(paths.name_of(link.target), source) or names.get(name)
        if not path and (close := _closest(name, names, _NAME_CUTOFF)):
            same_kind = paths.is_note(names[close]) or _extension(close) == _extension(name)
            path = names[close] if same_kind else None
        return (self._wikilink(link, path, source), path) if path and path != source else ("", "")

    def for_anchor(self, link: Link, target: Note, source: str) -> str:
        if link.subpath.startswith("^"):
            anchors = {f"^{name}": f"^{name}" for name in target.block_ids}
            wanted = link.subpath.lower()
        else:
            anchors = {anchor_key(h.text): anchor_text(h.text) for h in target.headings}
            wanted = anchor_key(link.subpath.rpartition("#")[2])
        close = _closest(wanted, anchors, _ANCHOR_CUTOFF)
        if not close:
            return ""
        return self._wikilink(link._replace(subpath=anchors[close]), target.path, source)

    def _wikilink(self, link: Link, path: str, source: str) -> str:
        target = self._resolver.shortest(path, source) if link.target else ""
        return wikilink(link._replace(target=target))


def wikilink(link: Link) -> str:
    subpath = f"#{link.subpath}" if link.subpath else ""
    shown = f"|{link.shown}" if link.shown else ""
    return f"{'!' * link.embed}[[{link.target}{subpath}{shown}]]"


def _closest(wanted: str, choices: Iterable[str], cutoff: float) -> str:
    from rapidfuzz import distance, process

    scorer = distance.OSA.normalized_similarity
    best = process.extractOne(wanted, list(choices), scorer=scorer, score_cutoff=cutoff - 1e-6)
    return best[0] if best else ""


def _name(path: str) -> str:
    return _SEPARATORS.sub(" ", paths.fold(paths.title_of(path)))


def _digits(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", name))


def _extension(name: str) -> str:
    return posixpath.splitext(name)[1]


def near_duplicates(notes: Iterable[Note]) -> Iterator[tuple[str, str, float]]:
    """Each copy, the earlier note that it is like, and how alike they are.

    MinHash picks the few notes worth comparing, so the time grows with the vault's size.
    """
    buckets: dict[object, deque[str]] = defaultdict(lambda: deque(maxlen=_BUCKET_SIZE))
    originals: dict[str, array[int]] = {}
    for note in notes:
        own = shingles(note.body)
        if len(own) < _MIN_SHINGLES:
            continue
        bands = _bands(own)
        candidates = {path for band in bands for path in buckets[band]}
        scores = ((_jaccard(own, originals[path]), path) for path in candidates)
        similarity, original = max(scores, default=(0.0, ""))
        if similarity >= MIN_SIMILARITY:
            yield note.path, original, similarity
        else:
            originals[note.path] = array("q", own)
            for band in bands:
                buckets[band].append(note.path)


def sync_conflicts(graph: Graph) -> Iterator[tuple[str, str, str]]:
    """Each conflict copy, its original (empty if that is gone) and the service that made it."""
    for path in graph.files:
        if origin := sync_copies.original_of(graph.vault, path):
            yield path, origin.path if origin.path in graph.files else "", origin.service


def _bands(own: set[int]) -> list[object]:
    bins = _BANDS * _BAND_SIZE
    least = {run % bins: run for run in sorted(own, reverse=True)}
    bands = (tuple(map(least.get, range(at, at + _BAND_SIZE))) for at in range(0, bins, _BAND_SIZE))
    return [band for band in bands if any(band)]


def _jaccard(own: set[int], others: "set[int] | array[int]") -> float:
    shared = len(own.intersection(others))
    return shared / (len(own) + len(others) - shared)
