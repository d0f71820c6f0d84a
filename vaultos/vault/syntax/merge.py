"""A three-way merge of lines that gives up wherever both sides touched the same line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BOM = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\n|\r")
_HEADING = re.compile(r"#{1,6}\s")
_MAX_LINES = 20_000  # above this, all from the first difference to the last is one hunk


class _Hunk(NamedTuple):
    """One change: `lines` replace the base's lines from `start` up to `end`."""

    start: int
    end: int
    lines: list[str]
    at: int  # where `lines` start in their own text


def split_lines(text: str) -> list[str]:
    """Split into lines that keep their ends. Unlike with str.splitlines, a form feed ends none."""
    return _LINE.findall(text)


def with_newline(text: str, newline: str) -> str:
    return _LINE_END.sub(newline, text)


def differences(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """The start and end in `old`, then in `new`, of each run of lines that differs."""
    head, tail, shorter = 0, 0, min(len(old), len(new))
    while head < shorter and old[head] == new[head]:
        head += 1
    while head + tail < shorter and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks = [(len(old), len(new), 0)]
    if old and new and 1 < max(len(old), len(new)) <= _MAX_LINES:
        # difflib takes many seconds when every other line of a long note has changed.
        from rapidfuzz.distance import LCSseq

        numbers: dict[str, int] = {}
        sides = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
        blocks = [(m.a, m.b, m.size) for m in LCSseq.editops(*sides).as_matching_blocks()]
    start = new_start = 0
    for end, new_end, size in blocks:
        if (start, new_start) != (end, new_end):
            yield head + start, head + end, head + new_start, head + new_end
        start, new_start = end + size, new_end + size


def restyle(old: str, new: str, newline: str) -> str:
    """`new` with the line ends of `old` where the lines correspond, and `newline` elsewhere."""
    kept, wanted = split_lines(old), split_lines(with_newline(new, "\n"))
    plain = [with_newline(line, "\n") for line in kept]
    result, at = [], 0
    for start, end, new_start, new_end in differences(plain, wanted):
        result += kept[at:start]
        for line, replaced in enumerate(range(start, start + new_end - new_start), new_start):
            ending = _ending(kept[replaced]) if replaced < end else ""
            result.append(wanted[line].replace("\n", ending or newline))
        at = end
    return "".join(result + kept[at:])


def merge(base: str, ours: str, theirs: str) -> str | None:
    """`theirs` with the change from `base` to `ours` made in it; None if they collide."""
    if theirs in (base, ours):
        return ours
    old, new, now = (split_lines(text.removeprefix(_BOM)) for text in (base, ours, theirs))
    their_hunks = _hunks(old, now)
    newline = _newline(now) or _newline(new) or "\n"
    if newline != _newline(old):
        new = [with_newline(line, newline) for line in new]
    result, at = [], 0
    for hunk in _hunks(old, new):
        near = [
            other for other in their_hunks if other.start <= hunk.end and hunk.start <= other.end
        ]
        if any(_includes(other, hunk) for other in near):
            continue
        if any(_collides(hunk, other, old) for other in near):
            return None
        start = hunk.start + sum(
            len(other.lines) - (other.end - other.start)
            for other in their_hunks
            if _goes_first(other, hunk)
        )
        result += now[at:start] + new[hunk.at : hunk.at + len(hunk.lines)]
        at = start + hunk.end - hunk.start
    result += now[at:]
    text = "".join(line if _ending(line) else line + newline for line in result)
    decides_ending = ours if _is_open(base) != _is_open(ours) else theirs
    if _is_open(decides_ending) and result:
        text = text.removesuffix(_ending(result[-1]) or newline)
    return (_BOM if theirs.startswith(_BOM) else "") + text


def _hunks(old: list[str], new: list[str]) -> list[_Hunk]:
    old, new = ([line.rstrip("\r\n") for line in lines] for lines in (old, new))
    return [_Hunk(start, end, new[at:stop], at) for start, end, at, stop in differences(old, new)]


def _includes(theirs: _Hunk, ours: _Hunk) -> bool:
    """Whether they have made our change already, perhaps adding lines before or after it."""
    if (theirs.start, theirs.end) != (ours.start, ours.end):
        return False
    size = len(ours.lines)
    return ours.lines in (theirs.lines[: size or None], theirs.lines[-size:])


def _collides(ours: _Hunk, theirs: _Hunk, base: list[str]) -> bool:
    if ours.start == ours.end == theirs.end and not theirs.lines:
        # We add to a section that they have removed.
        return any(map(_HEADING.match, base[theirs.start : theirs.end]))
    return ours.start < theirs.end and theirs.start < ours.end


def _goes_first(theirs: _Hunk, ours: _Hunk) -> bool:
    if theirs.start == theirs.end == ours.start == ours.end:
        # Both added lines at one place. Ours must stay under the heading that they were for.
        return not any(map(_HEADING.match, theirs.lines))
    return theirs.end <= ours.start


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _newline(lines: list[str]) -> str:
    return _ending(lines[0]) if lines else ""


def _is_open(text: str) -> bool:
    return text not in ("", _BOM) and not text.endswith(("\n", "\r"))
