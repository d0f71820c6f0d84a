"""Works out the Templater commands that only deal with dates and the note's name.

This is not JavaScript: it is a parser for constants, variables, `+`, and a fixed set of calls.
Anything else raises `Unsupported`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from vaultos.vault import paths
from vaultos.vault.obsidian import moment
from vaultos.vault.obsidian.locales import Locale, find_locale

_MAX_LENGTH = 10_000  # of a command, and of any text that it builds
_MAX_DEPTH = 20

_TOKEN = re.compile(
    r"""(?P<space>\s+ | //[^\r\n]* | /\*.*?\*/)
    | (?P<text>"(?:[^"\\\r\n]|\\.)*" | '(?:[^'\\\r\n]|\\.)*' | `(?:[^`\\]|\\.)*`)
    | (?P<number>[0-9]{1,9}(?![\w.]))
    | (?P<name>[^\W\d][\w$]*)
    | (?P<mark>\+= | \+(?!\+) | -(?!-) | [().,;=])""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"\s*\w+\s*=")
_IN_TEXT = re.compile(r"\\(.)|\$\{([^{}]*)\}|\$\{", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", **{mark: mark for mark in "\\'\"`$[]/"}}
_CONSTANTS = {"true": True, "false": False, "undefined": None}
_DURATION = re.compile(
    r"([-+]?)P(?:([-+]?\d+)Y)?(?:([-+]?\d+)M)?(?:([-+]?\d+)W)?(?:([-+]?\d+)D)?"
    r"(?:T(?:([-+]?\d+)H)?(?:([-+]?\d+)M)?(?:([-+]?\d+)S)?)?"
)
# What Moment reads without being given a pattern.
_ISO = {
    "YYYY-MM-DD HH:mm:ss": r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?|\d{4}|\d{8}",
    "GGGG-[W]WW": r"\d{4}-W\d\d",
}

UNITS = {
    "y": "year",
    "Q": "quarter",
    "M": "month",
    "w": "week",
    "d": "day",
    "h": "hour",
    "m": "minute",
    "s": "second",
}


class Unsupported(Exception):
    """The command needs JavaScript, or would fail in Templater too."""


@dataclass
class _Moment:
    """A date that, like Moment's own, is changed in place by its methods."""

    when: datetime
    locale: Locale

    def format(self, pattern: str = "YYYY-MM-DDTHH:mm:ssZ") -> str:
        return moment.format_moment(self.when, pattern, self.locale)

    def add(self, amount: int | str, unit: str = "", sign: int = 1) -> "_Moment":
        if unit:
            steps = [(int(amount), _unit(unit))]
        elif isinstance(amount, str) and (found := _DURATION.fullmatch(amount)):
            units = ("year", "month", "week", "day", "hour", "minute", "second")
            sign *= -1 if found[1] == "-" else 1
            steps = [(int(n), unit) for n, unit in zip(found.groups()[1:], units, strict=True) if n]
        else:
            raise Unsupported
        for count, each in steps:
            self.when = moment.shifted(self.when, sign * count, each)
        return self

    def start_of(self, unit: str) -> "_Moment":
        if _unit(unit) in ("hour", "minute", "second"):
            raise Unsupported
        week_start = 1 if unit.lower().startswith("iso") else self.locale.week_start
        self.when = moment.start_of(self.when, _unit(unit), week_start)
        return self

    def end_of(self, unit: str) -> "_Moment":
        self.start_of(unit).add(1, unit).when -= timedelta(milliseconds=1)
        return self

    def day_number(self, token: str, wanted: int | None = None) -> "int | _Moment":
        """The number that the token writes, or with `wanted`, the day on which it writes that."""
        number = int(self.format(token))
        return number if wanted is None else self.add(wanted - number, "day")

    def in_locale(self, name: str) -> "_Moment":
        self.locale = find_locale(name) or self.locale
        return self


_METHODS: dict[str, Callable[..., Any]] = {
    "format": _Moment.format,
    "add": lambda day, amount, unit="": day.add(amount, unit),
    "subtract": lambda day, amount, unit="": day.add(amount, unit, -1),
    "startOf": _Moment.start_of,
    "endOf": _Moment.end_of,
    "clone": lambda day: replace(day),
    "locale": _Moment.in_locale,
    "day": lambda day, wanted=None: day.day_number("d", wanted),
    "weekday": lambda day, wanted=None: day.day_number("e", wanted),
    "isoWeekday": lambda day, wanted=None: day.day_number("E", wanted),
    "date": lambda day, wanted=None: day.day_number("D", wanted),
    "dayOfYear": lambda day, wanted=None: day.day_number("DDD", wanted),
    "week": lambda day: int(day.format("w")),
    "isoWeek": lambda day: int(day.format("W")),
    "month": lambda day: day.when.month - 1,
    "quarter": lambda day: int(day.format("Q")),
    "year": lambda day: day.when.year,
}
_TEXT_METHODS: dict[str, Callable[..., str]] = {
    "slice": lambda text, start, end=None: text[start:end],
    "toLowerCase": lambda text: text.lower(),
    "toUpperCase": lambda text: text.upper(),
    "trim": lambda text: text.strip(),
}


def _unit(name: str) -> str:
    unit = UNITS.get(name) or name.lower().removeprefix("iso").removesuffix("s")
    if unit not in UNITS.values():
        raise Unsupported
    return unit


def _as_text(value: object) -> str:
    if type(value) not in (str, int) or len(text := str(value)) > _MAX_LENGTH:
        raise Unsupported
    return text


class Evaluator:
    """Evaluates the commands of one template for one note, keeping their variables."""

    def __init__(self, path: str, root: str, now: datetime, locale: Locale) -> None:
        self.variables: dict[str, object] = {}
        self._now, self._locale = now, locale
        self._depth = 0
        folder = paths.folder_of(path)

        def file_date(pattern: str = "YYYY-MM-DD HH:mm") -> str:
            return self._moment().format(pattern)

        self._known: dict[str, object] = {
            **_CONSTANTS,
            **dict.fromkeys(("moment", "window.moment", "tp.obsidian.moment"), self._moment),
            "tp.date.now": self._date,
            "tp.date.tomorrow": lambda pattern=None: self._date(pattern, 1),
            "tp.date.yesterday": lambda pattern=None: self._date(pattern, -1),
            "tp.date.weekday": self._weekday,
            "tp.file.title": paths.title_of(path),
            "tp.file.folder": lambda whole=False: folder or "/" if whole else paths.name_of(folder),
            "tp.file.path": lambda relative=False: path if relative else f"{root}/{path}",
            "tp.file.creation_date": file_date,
            "tp.file.last_modified_date": file_date,
            "tp.file.cursor": lambda order=None: "",
        }

    def value(self, code: str, may_assign: bool = False) -> str:
        """What `<% code %>` writes. Many templates start it with a needless `name =`."""
        tokens = _Tokens(code)
        value = (
            self._assign(tokens) if may_assign and _ASSIGNMENT.match(code) else self._sum(tokens)
        )
        if tokens.next:
            raise Unsupported
        return _as_text(value)

    def run(self, code: str) -> str:
        """What `<%* code %>` writes, if it only declares variables and adds to `tR`."""
        tokens, written = _Tokens(code), ""
        while tokens.next:
            if tokens.skip("let") or tokens.skip("const") or tokens.skip("var"):
                self._assign(tokens)
            elif tokens.skip("tR"):
                tokens.expect("+=")
                written = _as_text(written + _as_text(self._sum(tokens)))
            else:
                tokens.expect(";")
        return written

    def _assign(self, tokens: "_Tokens") -> object:
        name = tokens.take("name")
        tokens.expect("=")
        if name in ("tp", "tR", "window", *self._known):
            raise Unsupported
        self.variables[name] = self._sum(tokens)
        return self.variables[name]

    def _sum(self, tokens: "_Tokens") -> object:
        self._depth += 1
        try:
            if self._depth > _MAX_DEPTH:
                raise Unsupported
            total = self._chain(tokens)
            while tokens.next in ("+", "-"):
                sign, more = tokens.take("mark"), self._chain(tokens)
                if type(total) is int and type(more) is int:
                    total += more if sign == "+" else -more
                elif sign == "+":
                    total = _as_text(_as_text(total) + _as_text(more))
                else:
                    raise Unsupported
            return total
        finally:
            self._depth -= 1

    def _chain(self, tokens: "_Tokens") -> object:
        value = self._start(tokens)
        while tokens.skip("."):
            methods = {_Moment: _METHODS, str: _TEXT_METHODS}.get(type(value), {})
            value = self._call(methods.get(tokens.take("name")), tokens, value)
        return value

    def _start(self, tokens: "_Tokens") -> object:
        if tokens.skip("("):
            value = self._sum(tokens)
            tokens.expect(")")
            return value
        if tokens.kind == "text":
            return self._text(tokens.take("text"))
        if tokens.kind != "name":
            sign = tokens.take("mark") if tokens.next in ("+", "-") else ""
            return int(sign + tokens.take("number"))
        name = tokens.take("name")
        if name in self.variables:
            return self.variables[name]
        while name not in self._known:
            tokens.expect(".")
            name += "." + tokens.take("name")
        known = self._known[name]
        return self._call(known, tokens) if callable(known) else known

    def _call(self, function: Callable[..., Any] | None, tokens: "_Tokens", *first: Any) -> object:
        arguments = list(first)
        tokens.expect("(")
        while not tokens.skip(")"):
            arguments.append(self._sum(tokens))
            if tokens.next != ")":
                tokens.expect(",")
        if not function:
            raise Unsupported
        try:
            return function(*arguments)
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise Unsupported from error  # the arguments are not what it takes

    def _text(self, literal: str) -> str:
        def expand(found: re.Match[str]) -> str:
            if found[1] in _ESCAPES:
                return _ESCAPES[found[1]]
            if not found[1] and literal[0] != "`":
                return found[0]
            if not found[2]:
                raise Unsupported
            return self.value(found[2])

        return _as_text(_IN_TEXT.sub(expand, literal[1:-1]))

    def _moment(
        self,
        given: str | _Moment | None = None,
        pattern: str | None = None,
        option: str | bool = False,  # a language, or whether the text must fit the pattern exactly
    ) -> _Moment:
        if isinstance(given, _Moment):
            return replace(given)
        day = _Moment(self._now, self._locale)
        if isinstance(option, str):
            day.in_locale(option)
        if given is None:
            return day
        if not pattern:
            pattern = next((iso for iso, shape in _ISO.items() if re.fullmatch(shape, given)), "")
        day.when = moment.parse_moment(given, pattern, self._now, day.locale)
        if option is True and day.format(pattern) != given:
            raise Unsupported
        return day

    def _date(
        self,
        pattern: str | None = None,
        offset: int | str | None = None,
        reference: str | None = None,
        reference_pattern: str | None = None,
    ) -> str:
        day = self._moment(reference, reference_pattern)
        if offset:
            day.add(offset, "day" if isinstance(offset, int) else "")
        return day.format(pattern or "YYYY-MM-DD")

    def _weekday(
        self,
        pattern: str | None,
        weekday: int,
        reference: str | None = None,
        reference_pattern: str | None = None,
    ) -> str:
        day = self._moment(reference, reference_pattern)
        day.day_number("e", weekday)
        return day.format(pattern or "YYYY-MM-DD")


class _Tokens:
    """A command's tokens, read one at a time. `next` is empty at the end."""

    def __init__(self, code: str) -> None:
        if len(code) > _MAX_LENGTH:
            raise Unsupported
        self._code, self._at = code, 0
        self.kind = self.next = ""
        self._advance()

    def take(self, kind: str) -> str:
        if self.kind != kind:
            raise Unsupported
        taken = self.next
        self._advance()
        return taken

    def skip(self, token: str) -> bool:
        return self.next == token and bool(self.take(self.kind))

    def expect(self, token: str) -> None:
        if not self.skip(token):
            raise Unsupported

    def _advance(self) -> None:
        self.kind = self.next = ""
        while self._at < len(self._code) and not self.next:
            if not (found := _TOKEN.match(self._code, self._at)):
                raise Unsupported
            self._at = found.end()
            if found.lastgroup != "space":
                self.kind, self.next = str(found.lastgroup), found[0]
