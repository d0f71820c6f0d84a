"""Renames or merges a tag throughout a vault."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from vaultos.errors import EditRefused, NotFound, UsageError
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.batch import Batch
from vaultos.vault.edits.move import CANVAS_FIELD
from vaultos.vault.edits.plan import Plan
from vaultos.vault.graph import Graph
from vaultos.vault.metadata import Metadata, parts
from vaultos.vault.syntax import frontmatter, inline, properties, tags, yaml12
from vaultos.vault.syntax.canvas import is_canvas, read_canvas
from vaultos.vault.syntax.note import Note, anchor_key
from vaultos.vault.syntax.tags import Renaming, Splice
from vaultos.vault.vault import Vault

MAX_TAG_LENGTH = 200

_LINES_NAMED = 5
_TASKS_SETTINGS = "plugins/obsidian-tasks-plugin/data"


def rename_tag(vault: Vault, old: str, new: str) -> Plan:
    """Rename a tag and those nested below it. If the new name is in use, the two are merged."""
    return _Renamer(vault, Renaming(_tag_name(old), _tag_name(new))).plan()


def _tag_name(text: str) -> str:
    name = unicodedata.normalize("NFC", text).strip().removeprefix("#").rstrip("/")
    if len(name) > MAX_TAG_LENGTH:
        raise UsageError(f"A tag can have at most {MAX_TAG_LENGTH} characters.")
    if (
        not inline.is_tag(name)
        or "" in name.split("/")
        or not name.replace("\u200d", "").isprintable()
    ):
        raise UsageError(f"'{text}' is no tag. Use letters, digits, _, - and /, not digits alone.")
    return name


class _Renamer:
    """Plans one renaming."""

    def __init__(self, vault: Vault, renaming: Renaming) -> None:
        self._vault, self._renaming = vault, renaming
        self._graph, self._batch = Graph(vault), Batch(vault)

    def plan(self) -> Plan:
        (old, new), batch = self._renaming, self._batch
        in_use: set[str] = set()
        for path in self._graph.files:
            if paths.is_record(path):
                continue
            if is_canvas(path):
                batch.edit(path, self._in_canvas)
            elif paths.is_base(path):
                batch.edit(path, self._in_base)
            elif metadata := self._graph.metadata(path):
                in_use.update(metadata.tags)
                if self._may_name_it(metadata):
                    batch.edit(path, self._in_note)
            if error := self._graph.unreadable.get(path):
                batch.skip_unreadable(error, path, self._renaming.occurs_in)
        if not (batch.changes or batch.skipped or inline.has_tag(in_use, old)):
            raise NotFound(f"No note has the tag #{old}. List the tags to see how it is spelled.")
        batch.skip_evicted(self._graph.listing)
        batch.warnings += self._stale_settings()
        others = (tag for tag in in_use if not self._renaming.covers(tag))
        if inline.has_tag(others, new):
            verb, subject = ("Merge", "Merged"), f"#{old} into #{new} in {batch.extent}"
        else:
            verb, subject = ("Rename", "Renamed"), f"#{old} to #{new} in {batch.extent}"
        return batch.plan(verb, subject, f"No #{old} was renamed")

    def _may_name_it(self, metadata: Metadata) -> bool:
        """Whether the note must be opened."""
        old = paths.fold(self._renaming.old)
        if any(map(self._renaming.covers, metadata.tags)) or metadata.properties_error:
            return True
        for key, value in metadata.properties.items():
            if ("" if tags.is_tags_key(key) else "#") + old in paths.fold(str(value)):
                return True
        has_queries = self._graph.part(parts.HAS_QUERIES, metadata.path)
        return bool(has_queries) and old in paths.fold(self._batch.text_of(metadata.path))

    def _in_note(self, note: Note) -> str:
        front = note.front_matter
        if properties.front_matter_fault(note):
            in_front = self._renaming.occurs_in(
                front.source or frontmatter.misplaced_block(note.text)
            )
        else:
            in_front = any(self._renaming.occurs_in(text.value) for text in front.document.texts)
        text = self._in_markdown(note)
        for each in front.document.texts:
            marked = re.findall(r"(?<![^\s(-])#\S+", each.value)
            if not tags.is_tags_key(each.key) and any(map(self._renaming.occurs_in, marked)):
                self._left(note, f"in its property '{each.key}', where Obsidian sees no tag")
        if not in_front:
            return text
        return tags.in_properties(Note(note.path, note.bom + text), self._renaming)

    def _in_markdown(self, note: Note) -> str:
        splices = self._in_queries(note)
        requests = {task.line for task in checks.requests_in(self._vault, note)}
        headings = {heading.line: heading.text for heading in note.headings}
        for splice in tags.in_body(note, self._renaming):
            line = note.line_at(splice.start)
            if line in requests:  # a changed request would be a new one
                self._left(note, f"on line {line}, in a request to an agent")
            elif line in headings and (note.path, anchor_key(headings[line])) in self._anchors:
                self._left(note, f"on line {line}, in a heading that a link leads to")
            else:
                splices.append(splice)
        return tags.spliced(note.text, splices)

    def _in_queries(self, note: Note) -> list[Splice]:
        splices, left = tags.in_queries(note, self._renaming)
        if left:
            lines = ", ".join(map(str, left[:_LINES_NAMED])) + "…" * (len(left) > _LINES_NAMED)
            place = "a card" if is_canvas(note.path) else f"line{'s' * (len(left) > 1)} {lines}"
            self._batch.skip(
                note.path, f"{note.path} has a query that may still mean the old tag, on {place}."
            )
        return splices

    def _in_base(self, base: Note) -> str:
        text = tags.spliced(base.text, self._in_queries(base))
        if text != base.text and yaml12.is_valid(base.text) and not yaml12.is_valid(text):
            raise EditRefused(f"{base.path} would no longer be valid YAML.")
        return text

    def _in_canvas(self, canvas: Note) -> str:
        def rename(field: re.Match[str]) -> str:
            if field["key"] != '"text"' or not field["value"]:
                return field[0]
            card = Note(canvas.path, json.loads(field["value"]))
            if (
                not self._renaming.occurs_in(card.text)
                or (new := self._in_markdown(card)) == card.text
            ):
                return field[0]
            return field[0].removesuffix(field["value"]) + yaml12.quoted(card.bom + new)

        if "#" not in canvas.text and "```" not in canvas.text:
            return canvas.text
        if "\\u" not in canvas.text and paths.fold(self._renaming.old) not in paths.fold(
            canvas.text
        ):
            return canvas.text
        read_canvas(canvas.path, canvas.encode())  # refuses a broken one
        return CANVAS_FIELD.sub(rename, canvas.text)

    def _left(self, note: Note, where: str) -> None:
        self._batch.skip(note.path, f"{note.path} keeps #{self._renaming.old} {where}.")

    @cached_property
    def _anchors(self) -> set[tuple[str | None, str]]:
        """Each note and heading that a link leads to."""
        return {
            (edge.to, anchor_key(part))
            for path in self._graph.files
            if not paths.is_record(path)
            for edge in self._graph.edges(path)
            if edge.link.subpath
            for part in (edge.link.subpath, *edge.link.subpath.split("#"))
        }

    def _stale_settings(self) -> Iterator[str]:
        """Warn of settings that name the old tag. The app would overwrite our change."""
        for key in ("globalFilter", "globalQuery"):
            if self._renaming.occurs_in(self._vault.obsidian.hint(_TASKS_SETTINGS, key)):
                yield (
                    f"The Tasks plugin's {key} still names #{self._renaming.old}. "
                    "Change that setting in Obsidian."
                )
