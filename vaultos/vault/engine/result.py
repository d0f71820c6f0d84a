"""What a query gives: rows, their total, warnings and sources, and all that as Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Generic, TypeVar

MAX_WARNINGS = 10

ColumnT = TypeVar("ColumnT")
RowT = TypeVar("RowT")


@dataclass(frozen=True)
class Result(Generic[ColumnT, RowT]):
    """A query's answer. Values are ready for JSON: dates are ISO, and links are [[texts]]."""

    columns: list[ColumnT]
    rows: list[RowT]
    total: int  # how many rows there were before the closing limit
    warnings: list[str]
    # The files that the rows came from, each once, in the order of the rows.
    paths: list[str] = field(repr=False)
    # Every file that the result drew on: more than `paths`, since an expression can follow links.
    sources: list[str] = field(repr=False)

    def count(self, noun: str = "row") -> str:
        shown = f"{len(self.rows)} of " if len(self.rows) < self.total else ""
        return f"{shown}{self.total} {noun}{'s' * (self.total != 1)}"


class Faults:
    """What went wrong in single rows, gathered so that each problem is told once."""

    def __init__(self) -> None:
        self._paths: dict[str, list[str]] = defaultdict(list)

    def add(self, problem: str, path: str) -> None:
        self._paths[problem].append(path)

    def named(self) -> list[str]:
        """The files that the warnings name."""
        return [found[0] for found in list(self._paths.values())[:MAX_WARNINGS]]

    def warnings(self) -> list[str]:
        warnings = []
        for fault, found in list(self._paths.items())[:MAX_WARNINGS]:
            others = len(set(found)) - 1
            warnings.append(f"{fault}, in {found[0]}" + (f" and {others} more" if others else ""))
        if len(self._paths) > MAX_WARNINGS:
            warnings.append(f"{len(self._paths) - MAX_WARNINGS} more faults are not shown")
        return warnings


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that this one may be a mistyping of; else empty."""
    by_lower = {each.lower(): each for each in known}
    close = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.75)
    return by_lower[close[0]] if close else ""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = nearest(name, known)
    return f" (did you mean {close}?)" if close else ""


def cell(value: object) -> str:
    """A result's value as one line of text, with floats rounded to hide binary noise."""
    return " ".join((f"{value:.12g}" if isinstance(value, float) else _text(value)).split())


def table(titles: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """A Markdown table."""
    return "\n".join(map(_table_line, [titles, ["---"] * len(titles), *rows]))


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(item)}" for key, item in value.items()) + "}"
    return "" if value is None else str(value).lower()


def _table_line(values: Iterable[object]) -> str:
    return "| " + " | ".join([cell(value).replace("|", "\\|") for value in values]) + " |"
