"""Sets, renames or removes a property by splicing its lines. Parsing checks every result."""

import json
import math
import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from vaultos.errors import EditRefused
from vaultos.fields import FLAG_WORDS
from vaultos.vault.syntax import frontmatter, inline, yaml12
from vaultos.vault.syntax.merge import split_lines, with_newline
from vaultos.vault.syntax.note import BOM, LINE_END, Note
from vaultos.vault.syntax.yaml12 import Entry

_LIST_KEYS = {"tags": "tags", "aliases": "aliases", "cssclasses": "multitext"}
_ITEM = re.compile(r"([ \t]*)-\s")


def front_matter_fault(note: Note) -> str:
    """Why the note's properties cannot be edited; empty if they can."""
    if note.front_matter.error or note.front_matter.body_start:
        return note.front_matter.error
    if note.private or frontmatter.looks_misplaced(note.text):
        return "line 1: properties must start with --- on the very first line, and end with ---"
    return ""


def convert(key: str, value: object, declared: str, current: object = None) -> Any:
    """Convert a value for storing. Text is read as the type that the vault declares for the key."""
    kind = _LIST_KEYS.get(key.lower(), declared)
    kind = kind or ("multitext" if isinstance(current, list) else "")
    value = _plain(key, value)
    if value is None or (value == "" and kind != "text"):
        return None
    if kind in ("tags", "aliases", "multitext"):
        items = _as_list(value) if isinstance(value, str) else value
        items = items if isinstance(items, list) else [value]
        return _tags(items) if kind == "tags" else items
    if not isinstance(value, str) or kind == "text":
        return value
    return _from_text(key, value, kind)


def with_property(note: Note, key: str, value: object) -> str:
    """The note's text with the property set."""
    front, key = _editable(note), _spelling(note, key)
    if key in front.values and _same(front.values[key], value):
        return note.text
    if not front.body_start:
        lines = ["---", frontmatter.format_property(key, value, note.newline), "---", note.text]
        return _verified(note, note.newline.join(lines), {key: value})
    if key in front.values:
        source = _replaced(front.source, front.document.entries[key], value, note.newline)
    else:
        source = _added(front, key, value, note.newline)
    return _verified(note, _with_source(note, source), front.values | {key: value})


def without_property(note: Note, key: str) -> str:
    front, key = _editable(note), _spelling(note, key)
    if key not in front.values:
        return note.text
    source, entry = front.source, front.document.entries[key]
    before, after = source[: entry.start], source[_value_end(source, entry) :]
    if not _is_json(source):
        before, after = before.rstrip(" \t"), "".join(split_lines(after)[1:])
    elif after.lstrip().startswith(","):
        after = after.lstrip()[1:].lstrip()
    else:
        before = before.rstrip().removesuffix(",")
    rest = {name: value for name, value in front.values.items() if name != key}
    # An emptied block goes too, unless the body's start would then be read as something else.
    needs_block = note.body.startswith(BOM) or frontmatter.misplaced_block(note.body)
    if not (before + after).strip() and not needs_block:
        return note.body
    return _verified(note, _with_source(note, before + after), rest)


def with_name(note: Note, key: str, new: str) -> str:
    """The note's text with the property renamed in its place. Only the name's own bytes change."""
    front, key = _editable(note), _spelling(note, key)
    if key not in front.values or key == new:
        return note.text
    if any(name != key and name.lower() == new.lower() for name in front.values):
        raise EditRefused(f"{note.path} has both '{key}' and '{new}'.")
    entry = front.document.entries[key]
    mark = front.source[entry.start]
    written = yaml12.quoted(new) if mark == '"' else yaml12.inline(new)
    if mark == "'":
        written = "'" + new.replace("'", "''") + "'"
    source = front.source[: entry.start] + written + front.source[entry.key_end :]
    wanted = {new if name == key else name: value for name, value in front.values.items()}
    return with_checked_source(note, source, wanted)


def with_properties_of(note: Note, other: Note, joins_lists: bool = False) -> str:
    """The note's text with another's properties, as they are written there if that can be.

    With `joins_lists`, the tags, aliases and CSS classes that the note has are kept too.
    """
    merged, rest, source = note, other, note.front_matter.source
    for key, value in other.properties.items():
        if joins_lists and key.lower() in _LIST_KEYS and (own := _as_items(note.get(key))):
            value = own + [item for item in _as_items(value) if item not in own]
        merged = Note(note.path, with_property(merged, key, value))
    if not other.properties:
        return merged.text
    # Values that are written anew lose their comments, and 01234 its zero.
    with suppress(EditRefused):
        spelled = {_spelling(note, key): key for key in other.properties}
        for name, entry in reversed(note.front_matter.document.entries.items()):
            if name not in spelled:
                continue
            key = spelled[name]
            is_joined = not _same(merged.properties[name], other.properties[key])
            written = _after_name(merged, name) if is_joined else _after_name(other, key)
            source = source[: entry.key_end] + written + source[_value_end(source, entry) :]
            rest = Note(other.path, without_property(rest, key))
        source = with_newline(source + rest.front_matter.source, merged.newline)
        return with_checked_source(merged, source, merged.properties)
    return merged.text


def with_checked_source(note: Note, source: str, wanted: dict[str, Any]) -> str:
    """The note's text with this YAML as its front matter, which must read as `wanted`."""
    return _verified(note, _with_source(note, source), wanted)


def checked_name(key: str) -> str:
    if not key.strip() or LINE_END.search(key.strip()):
        raise EditRefused("A property's name must be one line of text.")
    return key.strip()


def _as_items(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def _after_name(note: Note, key: str) -> str:
    """A property's colon and value, as written."""
    source, entry = note.front_matter.source, note.front_matter.document.entries[key]
    return source[entry.key_end : _value_end(source, entry)]


def _plain(key: str, value: object) -> Any:
    if isinstance(value, date):
        return value.isoformat()[:19]
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise EditRefused(f"'{key}' takes text, a number, true or false, or a list.") from error


def _from_text(key: str, text: str, kind: str) -> object:
    scalar = yaml12.scalar(text.strip())
    if kind == "number":
        if isinstance(scalar, bool) or not isinstance(scalar, int | float) or math.isinf(scalar):
            raise EditRefused(f"'{key}' is a number in this vault, and '{text}' is not one.")
        return scalar
    if kind == "checkbox":
        if text.strip().lower() not in FLAG_WORDS:
            raise EditRefused(f"'{key}' is a checkbox in this vault. Give true or false.")
        return FLAG_WORDS[text.strip().lower()]
    if kind in ("date", "datetime"):
        try:
            datetime.strptime(text.strip()[:10], "%Y-%m-%d")
            datetime.fromisoformat(text.strip())
        except ValueError as error:
            example = "2031-04-09" if kind == "date" else "2031-04-09T08:15"
            raise EditRefused(f"'{key}' is a date in this vault. Write it as {example}.") from error
        return text.strip()
    if (items := _as_list(text)) is not None:
        return items
    # 007 and 1.10 stay text: as numbers they would lose digits.
    return scalar if scalar is not None and json.dumps(scalar) == text else text


def _as_list(text: str) -> list[object] | None:
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return None
    links = [text[link.start : link.end] for link in inline.links_in(text)]
    if (
        text.startswith("[[")
        and len(links) > 1
        and re.sub(r"\]\],?\s*", "]]", text) == "".join(links)
    ):
        return list(links)
    try:
        items = yaml12.load(text).value
    except yaml12.InvalidYaml:
        return None
    is_flat = isinstance(items, list) and not any(isinstance(i, list | dict) for i in items)
    return items if is_flat else None


def _tags(items: list[object]) -> list[str]:
    words = (word for item in items for word in re.split(r"[,\s\[\]]+", str(item)))
    tags = list(dict.fromkeys(word.removeprefix("#") for word in words if word))
    for tag in tags:
        if not inline.is_tag(tag):
            raise EditRefused(
                f"'{tag}' is no tag. Use letters, digits, _, - and /, not digits alone."
            )
    return tags


def _editable(note: Note) -> frontmatter.FrontMatter:
    if fault := front_matter_fault(note):
        raise EditRefused(f"{note.path} has invalid YAML front matter, {fault}. Mend that first.")
    return note.front_matter


def _spelling(note: Note, key: str) -> str:
    key = checked_name(key)
    alike = (name for name in note.properties if name.lower() == key.lower())
    return key if key in note.properties else next(alike, key)


def _added(front: frontmatter.FrontMatter, key: str, value: object, newline: str) -> str:
    source, entries = front.source, list(front.document.entries.values())
    if _is_json(source):
        at = entries[-1].end if entries else source.index("{") + 1
        pair = f"{', ' if entries else ''}{yaml12.quoted(key)}: {yaml12.quoted(value)}"
        return source[:at] + pair + source[at:]
    margin = _margin(source, entries[0]) if entries else ""
    return source + margin + frontmatter.format_property(key, value, newline + margin) + newline


def _replaced(source: str, entry: Entry, value: object, newline: str) -> str:
    end = _value_end(source, entry)
    colon = source.find(":", entry.key_end) + 1
    if not colon:  # YAML allows `? key` and `{key}`
        raise EditRefused("That property's name has no colon after it. Add one, then try again.")
    old = source[entry.value_start : end]
    if _is_json(source):
        return f"{source[:colon]} {yaml12.quoted(value)}{source[end:]}"
    if isinstance(value, list) and old.startswith("[") and old != "[]" and value:
        items = (_flow_item(item) for item in value)
        return f"{source[: entry.value_start]}[{', '.join(items)}]{source[end:]}"
    # A comment on the key's line, or after the value, stays on the key's line.
    line_end = end + len(split_lines(source[end:])[0].rstrip("\r\n"))
    lines = LINE_END.split(source[colon:line_end])
    own_line = len(lines) > 1 and (not lines[0].strip() or lines[0].lstrip().startswith("#"))
    comment = lines[0] if own_line else source[end:line_end]
    if isinstance(value, list) and value:
        below = lines[1:] if own_line and old.startswith("-") else []
        text = newline.join([comment, *_items(value, below, _margin(source, entry) + "  ")])
    else:
        text = ("" if value is None else " " + yaml12.inline(value)) + comment
    return source[:colon] + text + source[line_end:]


def _items(values: list[object], old_lines: list[str], indent: str) -> list[str]:
    """A block list's lines. An item that stays keeps its quotes and the comments about it."""
    known: dict[str, list[str]] = {}
    comments: list[str] = []
    for line in old_lines:
        if not line.strip() or line.lstrip().startswith("#"):
            comments.append(line)
        elif item := _ITEM.match(line):
            indent = item[1] if not known else indent
            try:
                known[yaml12.quoted(yaml12.load(line).value[0])] = [*comments, line]
            except yaml12.InvalidYaml:
                continue
            comments = []
    return [
        line
        for value in values
        for line in known.pop(yaml12.quoted(value), [f"{indent}- {yaml12.inline(value)}"])
    ]


def _flow_item(value: object) -> str:
    text = yaml12.inline(value)
    return yaml12.quoted(value) if re.search(r"[,\[\]{}:?]", text) else text


def _value_end(source: str, entry: Entry) -> int:
    """Where the value ends, without the line ends that the parser counts into a block scalar."""
    return len(source[: entry.end].rstrip(" \t\r\n"))


def _margin(source: str, entry: Entry) -> str:
    before = source[: entry.start]
    return before[len(before.rstrip(" ")) :]


def _is_json(source: str) -> bool:
    return source.lstrip().startswith("{")


def _with_source(note: Note, source: str) -> str:
    front = note.front_matter
    return note.text[: front.start] + source + note.text[front.start + len(front.source) :]


def _same(one: object, other: object) -> bool:
    """Whether two values are equal. Unlike ==, it tells true from 1."""
    return json.dumps(one) == json.dumps(other)


def _verified(note: Note, text: str, wanted: dict[str, Any]) -> str:
    result = Note(note.path, note.bom + text)
    if (
        result.front_matter.error
        or not _same(result.properties, wanted)
        or result.body != note.body
    ):
        why = result.front_matter.error or "its YAML ties that property to others"
        raise EditRefused(f"The property cannot be changed in {note.path}: {why}. Edit the text.")
    return text
