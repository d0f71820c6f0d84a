"""Dataview's values: their types, their order, and their forms as text and as JSON."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from types import FunctionType
from typing import Any, NamedTuple

from vaultos.vault import paths
from vaultos.vault.dataview.durations import Duration
from vaultos.vault.dataview.literals import plain_heading
from vaultos.vault.dataview.luxon import format_date
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import ITEM_SIZE, Budget
from vaultos.vault.engine.values import Link, iso, plain_number


class Record(Mapping[str, Any]):
    """An object whose members are worked out when they are asked for."""

    __slots__ = ()

    def get(self, key: str, default: Any = None) -> Any:
        raise NotImplementedError

    def names(self) -> list[str]:
        raise NotImplementedError

    def place(self) -> object:
        """Where in the vault it is, if that alone tells it from others of its class."""
        return None

    def __getitem__(self, key: str) -> Any:
        return self.get(key)

    def __contains__(self, key: object) -> bool:
        return key in self.names()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __len__(self) -> int:
        return len(self.names())

    def __bool__(self) -> bool:
        return True


class Extended(Record):
    """An object with one more member, such as FLATTEN's value or a lambda's parameter."""

    __slots__ = ("base", "name", "value")

    def __init__(self, base: Mapping[str, Any], name: str, value: Any) -> None:
        self.base = base
        self.name = name
        self.value = value

    def get(self, key: str, default: Any = None) -> Any:
        return self.value if key == self.name else self.base.get(key)

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.base, self.name]))


@dataclass(frozen=True)
class ExternalLink:
    """What `elink` gives."""

    url: str
    shown: str

    def __str__(self) -> str:
        return f"[{self.shown}]({self.url})"


class Style(NamedTuple):
    """How values become text, by the plugin's settings."""

    null: str = "\\-"
    date: str = "MMMM dd, yyyy"
    date_time: str = "h:mm a - MMMM dd, yyyy"
    locale: Callable[[], str] = lambda: "en"


_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    datetime: "date",
    Duration: "duration",
    Link: "link",
    ExternalLink: "widget",
    FunctionType: "function",
}
# Values of different types are in the order of their types' names, with null first.
_RANKS = {name: at for at, name in enumerate(sorted({*_TYPES.values(), "object"}))} | {"null": -1}


def type_of(value: object) -> str:
    return _TYPES.get(type(value), "object")


def equal(left: Any, right: Any, budget: Budget) -> bool:
    if type(left) is str and type(right) is str:
        return left == right or (not left.isascii() and _composed(left) == _composed(right))
    kind = type_of(left)
    if kind != type_of(right):
        return False
    if kind == "link":
        return address(left) == address(right) and _anchor(left) == _anchor(right)
    if kind == "duration":
        return bool(left.has_same_amounts(right))
    if left is right or kind not in ("array", "object"):
        return bool(left is right or left == right)
    if isinstance(left, Record) and type(left) is type(right) and left.place():
        return bool(left.place() == right.place())
    budget.step(len(left))
    if kind == "array":
        pairs = zip(left, right, strict=False)
        return len(left) == len(right) and all(equal(a, b, budget) for a, b in pairs)
    return set(left) == set(right) and all(equal(left[key], right[key], budget) for key in left)


def compare(left: Any, right: Any, budget: Budget) -> int:
    """Returns -1, 0 or 1. Any two values have an order."""
    kind, other = type_of(left), type_of(right)
    if kind != other:
        return -1 if _RANKS[kind] < _RANKS[other] else 1
    if kind == "duration":
        # As in Dataview, 7 days is more than 1 week, and 1 week more than 7 days.
        return -1 if left.milliseconds < right.milliseconds else 1 - left.has_same_amounts(right)
    if kind not in ("number", "date"):
        left, right = sort_key(left, budget), sort_key(right, budget)
    return -1 if left < right else int(left != right)


def sort_key(value: Any, budget: Budget) -> tuple[int, Any]:
    """A hashable key that orders values as `compare` does, and is the same for equal ones."""
    kind = type_of(value)
    key: Any = 0
    if kind == "string":
        budget.step(len(value) // ITEM_SIZE)
        key = _collated(value)
    elif kind in ("number", "boolean"):
        key = value if value == value else math.inf
    elif kind == "date":
        key = value.timestamp()
    elif kind == "duration":
        key = value.milliseconds
    elif kind == "link":
        key = _collated(address(value)), link_type(value), _collated(subpath(value))
    elif kind == "array":
        budget.step(len(value))
        key = tuple(sort_key(item, budget) for item in value)
    elif kind == "object":
        names = sorted(value)
        key = sort_key(names, budget), sort_key([value[name] for name in names], budget)
    return _RANKS[kind], key


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class _Weights(dict[int, str]):
    """Each character's place in the root order of Unicode's collation, closely enough."""

    _MARKS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^→+<=>|~"
    _LETTERS = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i"}  # noqa: RUF012

    def __missing__(self, code: int) -> str:
        self[code] = "".join(map(self._weight, unicodedata.normalize("NFKD", chr(code)).casefold()))
        return self[code]

    def _weight(self, character: str) -> str:
        category = unicodedata.category(character)
        if character in self._MARKS and character.isascii():
            return chr(self._MARKS.index(character))
        if category == "Sc":
            return "/" + character  # just below the digits
        if "←" <= character <= "⇿":
            return chr(self._MARKS.index("→")) + character
        if category[0] in "PSZ":
            return "." + character
        return "" if category in ("Mn", "Cf") else self._LETTERS.get(character, character)


_WEIGHTS = _Weights()


def _collated(text: str) -> tuple[str, str, str]:
    """A key for JavaScript's `localeCompare`: letters first, then accents, then lower case."""
    apart = text if text.isascii() else unicodedata.normalize("NFD", text)
    return text.translate(_WEIGHTS), apart.lower(), apart.swapcase()


def address(link: Link) -> str:
    """The link's file, or what it names if there is none."""
    return link.path or link.target


def link_type(link: Link) -> str:
    return "block" if link.subpath.startswith("^") else "header" if link.subpath else "file"


def subpath(link: Link) -> str:
    if link.subpath.startswith("^"):
        return link.subpath[1:]
    return link.subpath and plain_heading(link.subpath.partition("#")[0])


def _anchor(link: Link) -> str:
    return {"file": "", "header": "#", "block": "#^"}[link_type(link)] + subpath(link)


def link_title(link: Link) -> str:
    """The words that Dataview shows for a link."""
    return link.shown or paths.title_of(address(link)) + f" > {subpath(link)}" * bool(link.subpath)


def has_time(when: datetime) -> bool:
    return bool(when.hour or when.minute or when.second)


def number_text(value: float) -> str:
    """The number as JavaScript writes it."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if not value or 1e-6 <= abs(value) < 1e21:
        return f"{Decimal(repr(value)):f}".removesuffix(".0") if value else "0"
    return repr(float(value)).replace("e-0", "e-")


def as_text(value: Any, style: Style, budget: Budget, is_inner: bool = False) -> str:
    """The value as `string()` gives it."""
    match type_of(value):
        case "string":
            budget.step(len(value) // ITEM_SIZE)
            return str(value)
        case "null":
            return style.null
        case "boolean":
            return str(value).lower()
        case "number":
            return number_text(value)
        case "date":
            return format_date(
                value, style.date_time if has_time(value) else style.date, style.locale()
            )
        case "link":
            target = (address(value) + _anchor(value)).replace("|", "\\|")
            return f"{'!' * value.embed}[[{target}|{link_title(value)}]]"
        case "array":
            budget.step(len(value))
            text = ", ".join([as_text(item, style, budget, True) for item in value])
            return f"[{text}]" if is_inner else text
        case "object":
            budget.step(len(value))
            pairs = (f"{key}: {as_text(item, style, budget, True)}" for key, item in value.items())
            return "{ " + ", ".join(pairs) + " }"
        case "function":
            return "<function>"
    return str(value)


def to_json(value: Any, budget: Budget, depth: int = 0) -> Any:
    """The value in the plain forms that a Base's result has too."""
    if value is None or type(value) in (bool, int):
        return value
    if type(value) is str or type(value) is Link:
        text = str(value)
        budget.step(len(text) // ITEM_SIZE)
        return text
    match type_of(value):
        case "number":
            return plain_number(value) if math.isfinite(value) else None
        case "date":
            return iso(value, has_time(value))
        case "duration":
            return str(value) or "0 days"
        case "array":
            limits.check_nesting(depth)
            budget.step(len(value))
            return [to_json(item, budget, depth + 1) for item in value]
        case "object":
            limits.check_nesting(depth)
            budget.step(len(value))
            return {key: to_json(item, budget, depth + 1) for key, item in value.items()}
        case "function":
            return "<function>"
    return to_json(str(value), budget)
