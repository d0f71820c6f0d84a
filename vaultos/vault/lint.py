"""`lint`: finds broken links, invalid front matter, sync conflicts, duplicates and orphans."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vaultos.errors import NotFound, Unreadable, UsageError, VaultosError
from vaultos.vault import paths, sync_copies
from vaultos.vault.duplicates import Sketch, near_duplicates, sketch_of
from vaultos.vault.graph import Graph
from vaultos.vault.metadata.parts import Part, Source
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
_BATCH = 128  # broken links whose names are compared at once
_SEPARATORS = re.compile(r"[\s_-]+")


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


class _Findings(NamedTuple):
    """What the checks need of one note, beyond its `Metadata`. The cache keeps it."""

    block_ids: tuple[str, ...] = ()
    front_matter: tuple[str, int] | None = None  # a fault and its line
    other_links: tuple[tuple[Link, int], ...] = ()  # outside Obsidian's graph, with their lines
    split_links: tuple[tuple[str, int], ...] = ()
    sketch: Sketch | None = None


def _examine(source: Source) -> _Findings:
    note = source.note
    if paths.is_record(note.path):
        return _Findings(tuple(note.block_ids))
    return _Findings(
        tuple(note.block_ids),
        _front_matter_fault(note),
        _other_links(note),
        tuple((link[0], note.line_at(link.start())) for link in tables.split_links(note)),
        sketch_of(shingles(note.body)),
    )


def _front_matter_fault(note: Note) -> tuple[str, int] | None:
    front = note.front_matter
    if front.error:
        return None if inline.has_placeholder(front.source) else (front.problem, front.problem_line)
    if not front.body_start and frontmatter.looks_misplaced(note.text):
        return "properties must start with --- on the first line, and end with another ---", 1
    return None


def _other_links(note: Note) -> tuple[tuple[Link, int], ...]:
    links = [*note.link_definitions, *(each.link for each in references(note))]
    return tuple((link, note.line_at(link.start)) for link in links)


FINDINGS = Part("lint", _Findings, _examine, _Findings())


class _LintGraph(Graph):
    """A `Graph` that also holds what several checks ask for."""

    @cached_property
    def findings(self) -> dict[str, _Findings]:
        """By path, for each note that can be read."""
        notes = filter(self.metadata, self.files)
        return {path: found for path in notes if (found := self.part(FINDINGS, path))}

    @cached_property
    def checked(self) -> dict[str, None]:
        """The files to check. Records, templates and excluded files are expected to be untidy."""
        obsidian = self.vault.obsidian
        usual = (p for p in self.files if not (obsidian.is_template(p) or obsidian.is_excluded(p)))
        return dict.fromkeys(path for path in usual if not paths.is_record(path))

    @cached_property
    def own_notes(self) -> list[str]:
        notes = (path for path in self.findings if path in self.checked)
        return [p for p in notes if not paths.is_within(p, paths.AGENT) and p != paths.INSTRUCTIONS]

    @cached_property
    def conflicts(self) -> list[tuple[str, str, str]]:
        return list(sync_conflicts(self))


def lint(vault: Vault, kinds: Sequence[str] = (), folder: str = "") -> list[Problem]:
    """The problems of these kinds (default: all) in the files below `folder`."""
    for kind in kinds:
        if kind not in KINDS:
            raise UsageError(f"'{kind}' is not a kind of problem. Choose from {', '.join(KINDS)}.")
    wanted, folder = set(kinds or KINDS), paths.clean(folder)
    graph = _LintGraph(vault)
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


def _conflicts(graph: _LintGraph) -> Iterator[Problem]:
    for path, original, service in graph.conflicts:
        of = f"of {original}" if original else "whose original is gone"
        message = f"looks like a conflict copy ({service}) {of}"
        if paths.profile_part(path)[1] == "jobs":
            message += ", so it does not run; rename it if it is a job of its own"
        yield Problem("sync-conflict", path, message, related=original)


def _unreadable(graph: _LintGraph) -> Iterator[Problem]:
    for path in graph.files:
        if path not in graph.findings:
            graph.edges(path)  # a canvas is read for its links
    for path, error in sorted(graph.unreadable.items()):
        yield Problem("unreadable", path, error.problem)
    if not graph.vault.scope:  # what cannot be opened may be private
        for path, reason in graph.listing.unreadable.items():
            yield Problem("unreadable", path, f"cannot be read: {reason}")


def _front_matter(graph: _LintGraph) -> Iterator[Problem]:
    for path, found in graph.findings.items():
        if found.front_matter and path in graph.checked:
            yield Problem("front-matter", path, *found.front_matter)


def _links(graph: _LintGraph) -> Iterator[Problem]:
    findings = graph.findings  # first: a note that is parsed for them yields its other parts too
    doubtful = [
        (path, link, line, to, is_edge)
        for path in graph.checked
        for link, line, to, is_edge in _all_links(graph, path, findings.get(path, _Findings()))
        if (not to or link.subpath) and not inline.has_placeholder(_address(link))
    ]
    suggester = Suggester(graph, (link.target for _, link, _, to, _ in doubtful if not to))
    evicted = Resolver(() if graph.vault.scope else graph.listing.evicted)
    for path, link, line, to, is_edge in doubtful:
        written, shown = _address(link), _shown(link, is_edge)
        if not to and not evicted.resolve(link.target, path):
            suggestion, likely = suggester.for_target(link, path)
            message = f"{shown} leads to no file"
            yield Problem("broken-link", path, message, line, written, suggestion, likely)
        elif to and (note := _lacking_anchor(graph, to, link.subpath)):
            suggestion = suggester.for_anchor(link, note, path)
            message = f"{shown} leads to no {'block' if link.subpath[0] == '^' else 'heading'}"
            yield Problem("broken-anchor", path, message, line, written, suggestion, to)


def _all_links(
    graph: Graph, path: str, found: _Findings
) -> Iterator[tuple[Link, int, str | None, bool]]:
    """Each link with its line, its file, and whether it is in Obsidian's graph."""
    others = found.other_links
    if paths.is_base(path):
        with suppress(VaultosError):
            others = _other_links(graph.vault.read(path))
    for link, line, to in graph.edges(path):
        yield link, line, to, True
    for link, line in others:
        yield link, line, graph.resolver.resolve(link.target, path), False


def _lacking_anchor(graph: _LintGraph, path: str, subpath: str) -> Note | None:
    """The note, if it has no such heading, block or footnote. It is read only if in doubt."""
    if path not in graph.findings or not (metadata := graph.metadata(path)):
        return None
    if subpath.startswith("^"):
        is_there = subpath[1:].lower() in graph.findings[path].block_ids
    else:
        keys = (anchor_key(heading.text) for heading in metadata.headings)
        is_there = not subpath.startswith("[^") and anchor_key(subpath) in keys
    note = None if is_there else graph.note(path)
    return note if note and not note.has_anchor(subpath) else None


def _shown(link: Link, is_edge: bool) -> str:
    if link.wiki:
        return wikilink(link._replace(shown=""))
    return f"[{link.shown}]({_address(link)})" if is_edge else _address(link)


def _address(link: Link) -> str:
    return link.target + (f"#{link.subpath}" if link.subpath else "")


def _split_links(graph: _LintGraph) -> Iterator[Problem]:
    for path, found in graph.findings.items():
        for link, line in found.split_links if path in graph.checked else ():
            message = f"the bar in {link} ends the table's cell"
            yield Problem("split-link", path, message, line, link, tables.escaped(link))


def _duplicates(graph: _LintGraph) -> Iterator[Problem]:
    def shingles_of(path: str) -> set[int]:
        with suppress(NotFound, Unreadable):
            return shingles(graph.vault.read(path).body)
        return set()

    conflicts = {path for path, _, _ in graph.conflicts}
    # The shorter name is the likelier original.
    candidates = sorted((path for path in graph.own_notes if path not in conflicts), key=len)
    sketches = ((path, sketch) for path in candidates if (sketch := graph.findings[path].sketch))
    for path, original, similarity in near_duplicates(sketches, shingles_of):
        message = f"shares {int(similarity * 100)}% of its text with {original}"
        yield Problem("duplicate", path, message, related=original)


def _orphans(graph: _LintGraph) -> Iterator[Problem]:
    daily = graph.vault.obsidian.periodic("day").folder
    for path in graph.own_notes:
        if graph.targets(path) or (daily and paths.is_within(path, daily)):
            continue
        if all(map(paths.is_record, graph.backlinks.get(path, ()))):
            yield Problem("orphan", path, "has no links in or out")


_CHECKS: dict[str, Callable[[_LintGraph], Iterator[Problem]]] = {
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

    def __init__(self, graph: Graph, targets: Iterable[str]) -> None:
        """`targets` are those of all the broken links, as comparing many at once is faster."""
        self._resolver = graph.resolver
        self._aliases: dict[str, str] = {}
        # A name with a different date or number is another note, not a typo.
        self._names: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for path in graph.files:
            if paths.is_record(path):
                continue
            name = _name(path)
            self._names[_digits(name)].setdefault(name, path)
            for alias in metadata.aliases if (metadata := graph.metadata(path)) else ():
                self._aliases.setdefault(paths.fold(alias), path)
        wanted = defaultdict(list)
        for name in set(map(_name, targets)):
            wanted[_digits(name)].append(name)
        self._close = {
            name: close
            for digits, names in wanted.items()
            for name, close in _closest_of_each(names, list(self._names.get(digits, ())))
        }

    def for_target(self, link: Link, source: str) -> tuple[str, str]:
        """The link to write, and the file that it leads to."""
        if path := self._aliases.get(paths.fold(paths.without_md(link.target))):
            aliased = link._replace(shown=link.shown or link.target)
            return self._wikilink(aliased, path, source), path
        name = _name(link.target)
        names = self._names.get(_digits(name), {})
        path = self._resolver.resolve(paths.name_of(link.target), source) or names.get(name)
        if not path and (close := self._close.get(name)):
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


def _closest_of_each(wanted: list[str], names: list[str]) -> Iterator[tuple[str, str]]:
    """Each wanted name with the closest of `names`, or with "" if none is close."""
    from rapidfuzz import distance, process

    if len(wanted) < _BATCH or not names:  # `cdist` imports numpy
        yield from ((name, _closest(name, names, _NAME_CUTOFF)) for name in wanted)
        return
    scorer, wanted = distance.OSA.normalized_similarity, sorted(wanted, key=len)
    for batch in (wanted[at : at + _BATCH] for at in range(0, len(wanted), _BATCH)):
        # A name whose length differs by more than the typos allowed cannot be close.
        least, most = len(batch[0]) * _NAME_CUTOFF - 1, len(batch[-1]) / _NAME_CUTOFF + 1
        near = [name for name in names if least <= len(name) <= most] or names[:1]
        scores = process.cdist(batch, near, scorer=scorer, score_cutoff=_NAME_CUTOFF - 1e-6)
        for name, row in zip(batch, scores, strict=True):
            yield name, near[row.argmax()] if row.any() else ""


def _name(path: str) -> str:
    return _SEPARATORS.sub(" ", paths.fold(paths.title_of(path)))


def _digits(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", name))


def _extension(name: str) -> str:
    return posixpath.splitext(name)[1]


def sync_conflicts(graph: Graph) -> Iterator[tuple[str, str, str]]:
    """Each conflict copy, its original (empty if that is gone) and the service that made it."""
    for path in graph.files:
        if origin := sync_copies.original_of(graph.vault, path):
            yield path, origin.path if origin.path in graph.files else "", origin.service
