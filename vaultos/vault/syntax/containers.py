"""Fits a passage's replacement to what holds it: a property, table, heading, quote or list."""

import re
from itertools import takewhile

from vaultos.errors import EditRefused
from vaultos.vault.syntax import tables, yaml12
from vaultos.vault.syntax.note import Note

_MARKS = re.compile(r"(?:[ \t]*(?:>|(?:[-*+]|\d{1,9}[.)])(?=[ \t])))*[ \t]*")  # of quotes and lists
_CALLOUT_TITLE = re.compile(r"[ \t>]*> ?\[![\w-]+\]")
_BREAK = re.compile(r"\s*\n\s*")
_BAR = re.compile(r"(?<!\\)\|")
_WORD = re.compile(r"\w[\w.-]*")


class Passage:
    """A stretch of a note, with no white space at its ends. Lines end in LF, as in an editor."""

    def __init__(self, before: str, text: str, after: str) -> None:
        self._before, self._text, self._after = before, text, after
        self._note = Note("The note", before + text + after)
        self._line = before.count("\n") + 1
        self._lead, self._tail = before.rpartition("\n")[2], after.partition("\n")[0]

    def fitted(self, new: str) -> str:
        """`new`, as it must be written in the passage's place. Refused if it cannot be."""
        if len(self._before) < self._note.front_matter.body_start:
            new = self._in_properties(new)
        elif self._line in self._note.table_rows and "\n" not in self._text:
            new = self._in_row(new)
        elif self._takes_one_line():
            new = _BREAK.sub(" ", new)
        else:
            new = self._continued(new)
        new = self._with_link_bars_escaped(new)
        if damaged := self._damaged_by(new):
            raise EditRefused(
                f"The rewrite would break {damaged}. Select more or less, or ask in other words."
            )
        return new

    def _with(self, new: str) -> Note:
        return Note(self._note.path, self._before + new + self._after)

    def _in_properties(self, new: str) -> str:
        """Within a text value, the first spelling of `new` that leaves it one value."""
        front = self._note.front_matter
        start = len(self._before) - front.start
        end = start + len(self._text)
        value = next((t for t in front.document.texts if t.start <= start and end <= t.end), None)
        if not value:
            return new
        line, style = _BREAK.sub(" ", new), front.source[value.start]
        if (start, end) == (value.start, value.end):
            if _WORD.fullmatch(line):  # it may be meant as a number
                return line
            spellings = [line, yaml12.quoted(line)]
        elif style in "|>":
            spellings = [self._continued(new)]
        else:
            escapes = {'"': yaml12.quoted(line)[1:-1], "'": line.replace("'", "''")}
            spellings = [line, escapes.get(style, line)]
        for each in spellings:
            span = value.start, value.end + len(each) - len(self._text)
            if any((t.start, t.end) == span for t in self._with(each).front_matter.document.texts):
                return each
        raise EditRefused("The rewrite needs quotes in that property. Select its whole value.")

    def _in_row(self, new: str) -> str:
        if not _BAR.search(self._text):
            return tables.escaped(_BREAK.sub("<br>", new))
        is_whole_row = _MARKS.fullmatch(self._lead) and not self._tail.strip()
        return self._continued(new) if is_whole_row else _BREAK.sub("<br>", new)

    def _takes_one_line(self) -> bool:
        """Whether it is within a heading or a callout's title, or before a task's dates."""
        note, line = self._note, self._line
        if "\n" in self._text:
            return False
        if heading := next((each for each in note.headings if each.line == line), None):
            return "#" in self._lead or heading.end_line > line
        if self._tail.strip() and any(task.line == line for task in note.tasks):
            return True
        return bool(_CALLOUT_TITLE.match(self._lead))

    def _continued(self, new: str) -> str:
        """`new`, with its later lines in the quotes and list items that hold its first."""
        prefix, (first, *later) = self._prefix(), new.split("\n")
        # Its writer has repeated the prefix, wholly or in part, if the passage showed it.
        if "\n" in self._text or all(line.startswith(prefix) for line in later if line):
            later = [line.removeprefix(_shared_start(prefix, line)) for line in later]
        return "\n".join([first, *(prefix + line if line else prefix.rstrip() for line in later)])

    def _prefix(self) -> str:
        """What must start a line that goes on from the passage's first."""
        marks = _marks(self._lead)
        for fence in self._note.fences:
            if fence.line < self._line <= fence.line + fence.code.count("\n"):
                outer = len(_marks(self._note.lines(fence.line, fence.line)))
                marks = self._lead.removesuffix(self._lead[outer:].lstrip())  # code has no marks
        own = (line for line in self._text.split("\n")[1:] if line.strip("> \t"))
        return _shared_start(re.sub(r"[^>\t]", " ", marks), *own)

    def _with_link_bars_escaped(self, new: str) -> str:
        start, end = len(self._before), len(self._before + new)
        for link in reversed(tables.split_links(self._with(new))):
            if link.start() >= start and link.end() <= end:
                escaped = tables.escaped(link[0])
                new = new[: link.start() - start] + escaped + new[link.end() - start :]
        return new

    def _damaged_by(self, new: str) -> str:
        """What would no longer read as it did, if anything."""
        old, changed = self._note, self._with(new)
        if changed.front_matter.error and not old.front_matter.error:
            return "the note's properties"
        if _uneven_rows(changed) > _uneven_rows(old):
            return "a table's columns"
        if self._is_amid_quote(old, self._text) and not self._is_amid_quote(changed, new):
            return "the quote or callout"
        if self._other_lines(changed, new) != self._other_lines(old, self._text):
            return "the text around it"
        return ""

    def _is_amid_quote(self, note: Note, text: str) -> bool:
        last = self._line + text.count("\n")
        quotes = (block for block in note.blocks if block.kind == "quote")
        return any(quote.line < self._line and last < quote.end_line for quote in quotes)

    def _other_lines(self, note: Note, text: str) -> list[str]:
        """What kind each line outside the passage is. Code and properties are of no kind."""
        kinds = {line: "prose" for first, last in note.markup for line in range(first, last + 1)}
        kinds |= dict.fromkeys(note.table_rows, "row")
        kinds |= {heading.line: "heading" for heading in note.headings}
        below = range(self._line + text.count("\n") + 1, note.line_count + 1)
        return [kinds.get(line, "") for line in (*range(1, self._line), *below)]


def _marks(line: str) -> str:
    found = _MARKS.match(line)
    return found[0] if found else ""


def _shared_start(*texts: str) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns)


def _uneven_rows(note: Note) -> int:
    """How many rows of tables have more or fewer cells than the line above."""

    def cells(line: int) -> int:
        return len(_BAR.findall(note.lines(line, line).strip("> \t\n")[1:-1])) + 1

    rows = (row for row in note.table_rows if row > 1 and "|" in note.lines(row - 1, row - 1))
    return sum(cells(row) != cells(row - 1) for row in rows)
