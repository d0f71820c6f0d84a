"""Fits a passage's replacement to what holds it: a property, table, heading, quote or list."""

import re
from itertools import takewhile

from vaultos.errors import EditRefused
from vaultos.vault.syntax import tables, yaml12
from vaultos.vault.syntax.blocks import Fence
from vaultos.vault.syntax.note import BOM, Note

_MARKS = re.compile(r"(?:[ \t]*(?:>|(?:[-*+]|\d{1,9}[.)])(?=[ \t])))*[ \t]*")  # of quotes and lists
_CALLOUT_TITLE = re.compile(r"[ \t>]*> ?\[![\w-]+\]")
_BREAK = re.compile(r"\s*\n\s*")
_BAR = re.compile(r"(?<!\\)\|")
_WORD = re.compile(r"\w[\w.-]*")
# Each mark that may start a line, and what a rewrite may write for it.
_LINE_MARKS = (
    (r"> ?", r"> ?"),
    (r"[-*+] +\[.\] ", r"[-*+] +(?:\[.\] )?"),
    (r"[-*+] +", r"[-*+] +"),
    (r"\d{1,9}[.)] +", r"\d{1,9}[.)] +"),
)
_BLOCK = re.compile(
    r"""[ \t]*(?: (?P<table>\|) | (?P<code>```|~~~|\$\$) | (?P<quote>>) | (?P<heading>\#{1,6}[ ])
                | (?P<list>(?:[-*+]|\d{1,9}[.)])[ \t]) )""",
    re.VERBOSE,
)


class Passage:
    """A stretch of a note. The white space at its ends stays. Lines end in LF, as in an editor."""

    def __init__(self, before: str, text: str, after: str) -> None:
        self._note = Note("The note", before + text + after)
        self._leading = text.removesuffix(text.lstrip())
        self._trailing = text.removeprefix(text.rstrip())
        self._before, self._after = before + self._leading, self._trailing + after
        self._text, self._line = text.strip(), self._before.count("\n") + 1
        self._lead, self._tail = self._before.rpartition("\n")[2], self._after.partition("\n")[0]

    def fitted(self, new: str) -> str:
        """`new`, as it must be written in the passage's place. Refused if it cannot be."""
        new = new.strip()
        return self._leading + (new if new == self._text else self._fitted(new)) + self._trailing

    def _fitted(self, new: str) -> str:
        if len(self._before) < self._note.front_matter.body_start:
            new = self._in_properties(new)
        elif self._line in self._note.table_rows and "\n" not in self._text:
            new = self._in_row(new)
        elif self._takes_one_line():
            new = _joined(new, " ")
        elif self._fence():
            new = self._continued(new)
        else:
            new = self._with_mark_once(new) or self._set_apart(self._continued(new))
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
        if start == value.start and style in "|>" and new.startswith(style):
            return new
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
            return tables.escaped(_joined(new, "<br>"))
        is_whole_row = _MARKS.fullmatch(self._lead) and not self._tail.strip()
        return self._continued(new) if is_whole_row else _joined(new, "<br>")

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

    def _with_mark_once(self, new: str) -> str:
        """If `new` starts with a bullet or `>` like the one just before it, the two are one."""
        for own, written in _LINE_MARKS:
            found = re.search(f"{own}$", self._lead[-100:])
            if found and _MARKS.fullmatch(self._lead.removesuffix(mark := found[0])):
                if re.match(written, self._text) or not re.match(written, new):
                    break
                wider = Passage(self._before.removesuffix(mark), mark + self._text, self._after)
                # The items that replace a single one are all of its kind.
                _, *rests = re.split(f"(?m)^{written}", new, maxsplit="\n" in self._text)
                return wider._continued(mark + mark.join(rests)).removeprefix(mark)
        return ""

    def _continued(self, new: str) -> str:
        """`new`, with its later lines in the quotes and list items that hold its first."""
        prefix, (first, *later) = self._prefix(), new.split("\n")
        own = set(self._text.split("\n")[1:])
        # Its writer has repeated the prefix, wholly or in part, if the passage showed it.
        is_indented = self._leading.rpartition("\n")[2]
        is_repeated = own or (is_indented and all(e.startswith(prefix) for e in later if e))

        def within(line: str) -> str:
            if line in own:
                return line
            line = line.removeprefix(_shared_start(prefix, line)) if is_repeated else line
            return prefix + line if line else prefix.rstrip()

        return "\n".join([first, *map(within, later)])

    def _set_apart(self, new: str) -> str:
        """`new`, with blank lines between the text around it and a list or table that it brings."""
        if "\n" not in new:
            return new
        note, prefix = self._note, self._prefix()
        blank = "\n" + prefix.rstrip()

        def kind(line: str) -> str | None:
            found = _BLOCK.match(line.removeprefix(prefix))
            return found and found.lastgroup

        def words_of(line: int) -> str:
            return note.lines(line, line).strip("> \t\n") if line >= note.body_line else ""

        (first, *_, last), old = new.split("\n"), self._text.split("\n")
        if (opens := kind(first)) and opens != kind(old[0]):
            leaves_item = opens in ("table", "code") and len(prefix) < len(self._lead)
            if leaves_item or not _MARKS.fullmatch(self._lead):
                new = f"{blank}\n{prefix}{new}"
            elif opens == "table" and self._lead == prefix and words_of(self._line - 1):
                new = f"\n{prefix}{new}"  # Obsidian shows no table just below a line of text
        if (closes := kind(last)) and closes != kind(old[-1]):
            below = self._line + len(old)
            # A full stop may stay with a list's last item.
            if re.search(r"\S" if closes in ("table", "code") else r"\w", self._tail):
                new += f"{blank}\n{prefix}"
            elif closes != "code" and words_of(below) and not _BLOCK.match(words_of(below)):
                new += "" if self._tail.strip() else blank
        return new

    def _fence(self) -> Fence | None:
        """The code block that holds the passage's first line."""
        fences = (each for each in self._note.fences if each.line < self._line)
        return next((f for f in fences if self._line <= f.line + f.code.count("\n")), None)

    def _prefix(self) -> str:
        """What must start a line that goes on from the passage's first."""
        marks = _marks(self._lead)
        if fence := self._fence():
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


def _joined(text: str, separator: str) -> str:
    """The text on one line, unless it has blocks that would mean nothing there."""
    if "\n" in text and ((note := Note("The rewrite", BOM + text)).table_rows or note.fences):
        raise EditRefused(
            "A table or code block does not fit there. Select the whole line or table."
        )
    return _BREAK.sub(separator, text)


def _shared_start(*texts: str) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns)


def _uneven_rows(note: Note) -> int:
    """How many rows of tables have more or fewer cells than the line above."""

    def cells(line: int) -> int:
        text = note.lines(line, line)
        return len(_BAR.findall(text.removeprefix(_marks(text)).rstrip()[1:-1])) + 1

    rows = (row for row in note.table_rows if row > 1 and "|" in note.lines(row - 1, row - 1))
    return sum(cells(row) != cells(row - 1) for row in rows)
