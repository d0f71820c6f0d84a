"""The wiki's index and log. Both only grow, so what a person writes in them stays."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vaultos.vault.edits import checks
from vaultos.vault.syntax.frontmatter import format_block
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.references import cite
from vaultos.vault.syntax.resolve import Resolver
from vaultos.wiki.pages import CONTRADICTIONS, Wiki, added
from vaultos.wiki.quotes import inert

_SOURCE = re.compile(r"^- Source: (.+?)(?: <(\S+)>)? \(fingerprint (\w+)\)", re.MULTILINE)
_DAY = re.compile(r"^## (\d{4}-\d\d-\d\d)", re.MULTILINE)


class Logged(NamedTuple):
    day: str
    path: str  # of the source; empty if it has gone
    url: str
    fingerprint: str


def open_record(wiki: Wiki, path: str) -> Note:
    """The index or the log, or how it begins."""
    if wiki.vault.can_read(path):
        return wiki.vault.read(path)
    checks.check_free(wiki.vault, path)
    kind = "wiki-index" if path == wiki.index else "wiki-log"
    return Note(path, format_block({"type": kind, "written_by": "agent"}))


def earlier(wiki: Wiki) -> Iterator[Logged]:
    """Each ingest in the log. Undoing one takes it out."""
    log, resolver = open_record(wiki, wiki.log), Resolver(wiki.files)
    days = [(found.start(), found[1]) for found in _DAY.finditer(log.text)]
    for found in _SOURCE.finditer(log.text):
        day = next((day for at, day in reversed(days) if at < found.start()), "an earlier day")
        targets = (resolver.resolve(link.target, log.path) for link in Note("", found[1]).links)
        yield Logged(day, next(filter(None, targets), ""), found[2] or "", found[3])


def logged(
    wiki: Wiki, heading: str, source: str, url: str, fingerprint: str, rows: list[str]
) -> Note:
    """`source` is a link. Entries of one minute and one title share their heading."""
    first = f"Source: {source}{f' <{url}>' if url else ''} (fingerprint {fingerprint})"
    text = "\n".join(f"- {row}" for row in [first, *rows])
    return added(open_record(wiki, wiki.log), heading, text)


def indexed(wiki: Wiki, resolver: Resolver, pages: Iterable[Note], source: str) -> Note:
    """With a line for each page that has none, the person's own included, and for the source."""
    index = open_record(wiki, wiki.index)
    links = [(resolver.resolve(link.target, index.path), link.subpath) for link in index.links]
    listed = {path for path, _ in links}
    lines: dict[str, list[str]] = {"Pages": [], CONTRADICTIONS: [], "Sources": []}
    for page in sorted(pages, key=lambda page: page.title.lower()):
        if page.path not in listed:
            about = inert(str(page.get("description") or ""))[:200].rstrip("\\")
            lines["Pages"].append(f"- {cite(resolver, page.path)}{': ' * bool(about)}{about}")
        is_marked = CONTRADICTIONS in page.text and page.find_headings(CONTRADICTIONS)
        if is_marked and (page.path, CONTRADICTIONS) not in links:
            lines[CONTRADICTIONS].append(f"- {cite(resolver, page.path, CONTRADICTIONS)}")
    if source not in listed:
        lines["Sources"].append(f"- {cite(resolver, source)}")
    for heading, rows in lines.items():
        index = added(index, heading, "\n".join(rows)) if rows else index
    return index
