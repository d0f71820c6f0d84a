"""What a recalled line cannot be read without: the rest of its sentence, and what leads to it."""

import re

_ITEM = re.compile(r"([ \t>]*)(?:[-*+]|\d{1,9}[.)]) ")
_TABLE_ROW = re.compile(r"[ \t>]*\|")
_HEADING = re.compile(r"#{1,6} ")
_OWN_START = re.compile(r"[ \t]*(?:[-*+|>#]|\d+[.)] |```|[\w -]{1,30}:+ |$)")
_SENTENCE_END = re.compile(r"[.!?:。！？：|][\"'”’)\]*_ ]*$")
_FULL_LINE = 40  # characters. A shorter one was ended on purpose.
_MOST_LINES_BACK = 200


def whole_sentences(text: str, start: int, end: int) -> tuple[int, int]:
    """The span of a line, with the lines that its sentences are wrapped onto."""
    while start and _wraps(
        text[(before := text.rfind("\n", 0, start - 1) + 1) : start - 1], text[start:]
    ):
        start = before
    while end < len(text) and _wraps(text[text.rfind("\n", 0, end) + 1 : end], text[end + 1 :]):
        end = f"{text}\n".find("\n", end + 1)
    return start, end


def leading_to(lines: list[str], at: int) -> list[int]:
    """For a table's row, its header. For a list's item, its parents and the line that opens it."""
    back = range(at - 1, max(at - _MOST_LINES_BACK, -1), -1)
    if _TABLE_ROW.match(lines[at]):
        first = next((n for n in back if not _TABLE_ROW.match(lines[n])), back.stop) + 1
        return [first] * (first < at)
    if not (item := _ITEM.match(lines[at])):
        return []
    found, depth = list[int](), len(item[1].expandtabs(4))
    for number in (n for n in back if lines[n].strip()):
        if above := _ITEM.match(lines[number]):
            if (indent := len(above[1].expandtabs(4))) < depth:
                found, depth = [number, *found], indent
        elif not lines[number][0].isspace():
            opens = not (is_heading(lines[number]) or lines[number].startswith("---"))
            return [number] * (opens and not lines[number].rstrip().endswith((".", "。"))) + found
    return found


def is_heading(line: str) -> bool:
    return bool(_HEADING.match(line))


def _wraps(line: str, rest: str) -> bool:
    is_open = len(line) >= _FULL_LINE and not _SENTENCE_END.search(line[-10:])
    return is_open and not _OWN_START.match(rest.partition("\n")[0])
