"""Finds the files that FROM names."""

import csv
import io
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from vaultos.vault import paths
from vaultos.vault.dataview import literals
from vaultos.vault.dataview.pages import Pages, exact_tags
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import QueryError
from vaultos.vault.engine.result import did_you_mean
from vaultos.vault.engine.tree import Node
from vaultos.vault.syntax.note import Note

_NUMBER = re.compile(r"\s*-?([0-9]+\.?|\.[0-9]+|[0-9]+\.[0-9]+)([eE][-+]?[0-9]+)?\s*")


def select(pages: Pages, source: Node | None) -> list[str]:
    """The paths of the notes and CSV files that the source names, in order."""
    notes = list(filter(paths.is_note, pages.graph.files))
    return notes if source is None else _within(pages, source, notes)


def _within(pages: Pages, source: Node, notes: list[str]) -> list[str]:
    """Those of the notes that the source names. Only they are looked into."""
    pages.budget.check_time()
    if source.kind == "csv":
        return [_csv_path(pages, source.value)]
    if source.kind == "unary":
        unwanted = set(_within(pages, source.children[0], notes))
        return [path for path in notes if path not in unwanted]
    if source.kind == "binary":
        first = _within(pages, source.children[0], notes)
        if source.value == "&":
            return _within(pages, source.children[1], first)
        return list(dict.fromkeys([*first, *_within(pages, source.children[1], notes)]))
    if source.kind == "folder":
        return _in_folder(pages, source.value, notes)
    if source.kind == "tag":
        return _tagged(pages, source.value, notes)
    return _linked(pages, source, notes)


def _in_folder(pages: Pages, name: str, notes: list[str]) -> list[str]:
    name, files = name.strip("/"), pages.graph.files
    prefix = name + "/" if name else ""
    if any(path.startswith(prefix) for path in files):
        return [path for path in notes if path.startswith(prefix)]
    if name in files or name + ".md" in files:
        return [path for path in notes if path in (name, name + ".md")]
    if name:
        folders = {paths.folder_of(path): path for path in files}
        ending = [
            each for each in folders if paths.fold(f"/{each}").endswith(paths.fold(f"/{name}"))
        ]
        hint = f" (did you mean {ending[0]}?)" if ending else did_you_mean(name, folders)
        pages.remarks[f'there is no folder or note "{name}"{hint}'] = None
    return []


def _tagged(pages: Pages, tag: str, notes: list[str]) -> list[str]:
    wanted = paths.fold(tag) + "/"

    def has_tag(path: str) -> bool:
        page = pages.page(path)
        return (
            any(f"{paths.fold(own)}/".startswith(wanted) for own in exact_tags(page))
            if page
            else False
        )

    return list(filter(has_tag, notes))


def _linked(pages: Pages, source: Node, notes: list[str]) -> list[str]:
    link, graph = literals.parse_link(source.value, pages.resolve_here), pages.graph
    if not link.path:
        # A note that is not yet written can have links to it.
        name = paths.fold(link.target)
        if source.kind == "outgoing" and name:
            pages.remarks[f"there is no note {link}"] = None
            return []
        return [
            p
            for p in notes
            if any(not e.to and paths.fold(e.link.target) == name for e in graph.edges(p))
        ]
    if source.kind == "incoming":
        linked = set(graph.backlinks_of(link.path))
    else:
        pages.consulted.add(link.path)
        linked = set(graph.targets(link.path))
    return [path for path in notes if path in linked]


def _csv_path(pages: Pages, name: str) -> str:
    beside = posixpath.normpath(posixpath.join(paths.folder_of(pages.this), name))
    for path in (beside, name.lstrip("/")):
        if path in pages.graph.files and path.lower().endswith(".csv"):
            return path
    raise QueryError(f"the vault has no CSV file '{name[:200]}', and no address is ever fetched")


def csv_rows(pages: Pages, path: str) -> Iterator[dict[str, Any]]:
    """The lines of a CSV file, by the names in its first line."""
    text = pages.graph.redact(Note.from_bytes(path, pages.graph.vault.read_bytes(path)).text)
    delimiter = max(",\t;|", key=text.partition("\n")[0].count)
    try:
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        filled = (line for line in lines if line and not line[0].startswith("#"))
        names = next(filled, [])
        for count, line in enumerate(filled, 1):
            limits.check_rows(count)
            row = {name: _csv_value(pages, cell) for name, cell in zip(names, line, strict=False)}
            yield {literals.canonical(name): value for name, value in row.items()} | row
    except csv.Error as error:
        raise QueryError(f"{path} is not a CSV file: {error}") from error


def _csv_value(pages: Pages, text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text):
        return float(text)
    return literals.property_value(text, pages.zone, pages.resolve_here) if text else None
