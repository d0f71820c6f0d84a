"""Turns the unlinked mentions of a note into links."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from vaultos.errors import EditRefused
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.batch import Batch
from vaultos.vault.edits.move import encode_target
from vaultos.vault.edits.plan import Plan, counted
from vaultos.vault.edits.selection import plan_for
from vaultos.vault.graph import Graph
from vaultos.vault.syntax import mentions
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.resolve import Resolver
from vaultos.vault.syntax.tags import Splice, spliced
from vaultos.vault.vault import Vault

_BREAKS_A_WIKILINK = re.compile(r"[#|^\[\]]")
_BREAKS_SHOWN_TEXT = re.compile(r"[|\[\]\r\n]")


def link_mentions(vault: Vault, name: str, query: str = "") -> Plan:
    """Link each mention of a note's name or aliases, in the notes that `query` finds or in all."""
    linker = _Linker(vault, vault.find(name))
    return plan_for(vault, query, linker.plan) if query.strip() else linker.plan()


class _Linker:
    """Plans the links to one note."""

    def __init__(self, vault: Vault, target: str) -> None:
        if not paths.is_note(target):
            raise EditRefused(f"{target} is not a Markdown note.")
        self._vault, self._target = vault, target
        self._graph, self._batch = Graph(vault), Batch(vault)
        # Obsidian follows a link among all files, whatever the scope hides.
        self._resolver = Resolver(self._graph.listing.files)
        names = [paths.title_of(target), *vault.read(target).aliases]
        names = [n for n in names if re.search(r"\w", n) and not _BREAKS_SHOWN_TEXT.search(n)]
        if not names:
            raise EditRefused(f"{target} has no name that can stand in a link. Give it an alias.")
        self._names = set(map(_key, names))
        # "Green tea" is no mention of Tea, if it is the name of another note.
        own = mentions.pattern_of(names)
        others = (n for path in self._graph.files if path != target for n in self._names_of(path))
        longer = {name for name in others if self._may_mention(name) and own.search(name)}
        self._pattern = mentions.pattern_of({*names, *longer})
        self._counts: dict[str, int] = {}

    def plan(self, within: Sequence[str] | None = None) -> Plan:
        batch, total = self._batch, 0
        for path in filter(self._is_searched, self._graph.files if within is None else within):
            if error := self._graph.unreadable.get(path):
                batch.skip_unreadable(error, path, self._may_mention)
            elif self._may_mention(batch.text_of(path)) and batch.edit(path, self._linked):
                total += self._counts[path]
        batch.skip_evicted(self._graph.listing)
        subject = f"{counted(total, 'mention')} of {self._target} in {batch.extent}"
        plan = batch.plan(("Link", "Linked"), subject, f"No mention of {self._target} was linked")
        return replace(plan, sources=(self._target,))

    def _is_searched(self, path: str) -> bool:
        if paths.is_attachment(path) or path in (self._target, paths.INSTRUCTIONS):
            return False
        obsidian = self._vault.obsidian
        return not (
            paths.is_within(path, paths.AGENT)
            or obsidian.is_template(path)
            or obsidian.is_excluded(path)
        )

    def _names_of(self, path: str) -> list[str]:
        metadata = self._graph.metadata(path)
        return [paths.title_of(path), *metadata.aliases] if metadata else []

    def _may_mention(self, text: str) -> bool:
        folded = paths.casefold(text)
        return any(all(word in folded for word in name.split()) for name in self._names)

    def _linked(self, note: Note) -> str:
        if note.get("excalidraw-plugin"):  # a drawing, whose text is laid out to fit
            return note.text
        # In a note that has the same name, the word means that note.
        wanted = self._names - set(map(_key, (note.title, *note.aliases)))
        requests = {task.line for task in checks.requests_in(self._vault, note)}
        path, rows, splices = self._path_from(note.path), set(note.table_rows), []
        for start, end in mentions.unlinked(note, self._pattern):
            wording, line = note.text[start:end], note.line_at(start)
            if _key(wording) in wanted and line not in requests:
                splices.append(Splice(start, end, self._link(path, wording, line in rows)))
        text = spliced(note.text, splices)
        if splices and len(Note(note.path, text).links) != len(note.links) + len(splices):
            raise EditRefused(f"{note.path} has markup around a mention that a link would upset.")
        self._counts[note.path] = len(splices)
        return text

    def _link(self, path: str, wording: str, in_table: bool) -> str:
        is_markdown = self._vault.obsidian.file("app").get("useMarkdownLinks") is True
        if is_markdown or _BREAKS_A_WIKILINK.search(path):
            return f"[{wording}]({encode_target(paths.with_md(path)).replace('|', '%7C')})"
        bar = "\\|" if in_table else "|"
        return f"[[{path}]]" if path == wording else f"[[{path}{bar}{wording}]]"

    def _path_from(self, source: str) -> str:
        """The target as a link in `source` names it, in the vault's format for new links."""
        whole = paths.without_md(self._target)
        relative = posixpath.relpath("/" + whole, "/" + paths.folder_of(source))
        choices = {"absolute": [whole], "relative": [relative, "./" + relative]}.get(
            self._vault.obsidian.text("app", "newLinkFormat"), []
        )
        leading = (each for each in choices if self._resolver.resolve(each, source) == self._target)
        return next(leading, "") or self._resolver.shortest(self._target, source)


def _key(name: str) -> str:
    return " ".join(paths.casefold(name).split())
