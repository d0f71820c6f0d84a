"""Dataview's functions."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from vaultos.vault.dataview import literals, luxon, texts, values
from vaultos.vault.dataview.operators import OPERATORS, made, member, text_of
from vaultos.vault.dataview.pages import Pages
from vaultos.vault.dataview.values import ExternalLink, compare, equal, sort_key, type_of
from vaultos.vault.engine import limits
from vaultos.vault.engine.limits import WrongValue
from vaultos.vault.engine.values import Link, round_half_up, to_fixed

Body = Callable[..., Any]  # takes the pages, then the arguments

_SHORT = 100  # characters that can be searched in one step
_NUMBER = re.compile(literals.NUMBER)


class Function:
    """A function's forms, each for certain types of arguments. The first that fits is used.

    A form names its types: `*` is any, `?` marks one that may be left out, and `...` alone takes
    any arguments. A list in one of the `mapped` places is taken item by item, and gives a list.
    If no form fits and an argument is null, so is the result, unless the function is `strict`.
    """

    def __init__(
        self, forms: dict[str, Body], mapped: tuple[int, ...] = (), strict: bool = False
    ) -> None:
        self.name = ""
        self.forms = forms
        self._mapped = mapped
        self._strict = strict
        self._chosen: dict[tuple[type, ...], Body] = {}

    def takes(self, count: int) -> bool:
        return any(_fits(form, [""] * count) for form in self.forms)

    def usage(self) -> str:
        forms = [form for form in self.forms if "null" not in form]
        return " or ".join(
            f"{self.name}({', '.join(form.replace('*', 'any').split())})" for form in forms
        )

    def call(self, pages: Pages, *arguments: Any) -> Any:
        types = tuple(map(type, arguments))
        if not (body := self._chosen.get(types)):
            body = self._choose([type_of(each) for each in arguments])
            if len(types) <= 3:
                self._chosen[types] = body
        result = body(pages, *arguments)
        return made(pages, result) if type(result) in (str, list) else result

    def _choose(self, kinds: list[str]) -> Body:
        if places := [at for at in self._mapped if kinds[at : at + 1] == ["array"]]:
            return lambda pages, *arguments: self._each(pages, arguments, places)
        for form, body in self.forms.items():
            if _fits(form, kinds):
                return body
        if "null" in kinds and not self._strict:
            return lambda *_: None
        raise WrongValue(f"{self.name}({', '.join(kinds)}) does not fit {self.usage()}")

    def _each(self, pages: Pages, arguments: tuple[Any, ...], places: list[int]) -> list[Any]:
        count = min(len(arguments[at]) for at in places)
        pages.budget.step(count)
        return [
            self.call(
                pages, *(each[n] if at in places else each for at, each in enumerate(arguments))
            )
            for n in range(count)
        ]


def _fits(form: str, kinds: list[str]) -> bool:
    """Whether arguments of these types fit the form. An empty type fits any."""
    wanted = form.split()
    if form == "...":
        return True
    if not len(wanted) - form.count("?") <= len(kinds) <= len(wanted):
        return False
    pairs = zip(wanted, kinds, strict=False)
    return all(not kind or each.rstrip("?") in ("*", kind) for each, kind in pairs)


def _same(pages: Pages, value: Any, *_: object) -> Any:
    return value


def _false(*_: object) -> bool:
    return False


def _object(pages: Pages, *arguments: Any) -> dict[str, Any]:
    keys = arguments[::2]
    if len(arguments) % 2 or not all(isinstance(key, str) for key in keys):
        raise WrongValue('object() takes keys and values in turn, as in object("a", 1)')
    return dict(zip(keys, arguments[1::2], strict=True))


def _date_of_link(pages: Pages, link: Link) -> datetime | None:
    for text in (link.shown, values.address(link)):
        if found := literals.parse_date(text, pages.zone):
            return found
    page = pages.follow(link)
    return page["file"]["day"] if page else None


def _date_by_pattern(pages: Pages, text: str, pattern: str) -> datetime:
    if pattern in ("x", "X") and (number := _NUMBER.search(text)):
        seconds = int(float(number[0])) / (1000 if pattern == "x" else 1)
        return datetime.fromtimestamp(seconds, pages.zone)
    pages.budget.step(len(pattern))
    if found := luxon.read_date(text, pattern, pages.now, pages.style.locale()):
        return found
    raise WrongValue(f"a text is not a date of the form '{pattern[:40]}'")


def _format_date(pages: Pages, when: datetime, pattern: str) -> str:
    pages.budget.step(len(pattern))
    return luxon.format_date(when, pattern, pages.style.locale())


def _format_duration(pages: Pages, duration: Any, pattern: str) -> str:
    pages.budget.step(len(pattern))
    return luxon.format_duration(duration, pattern)


def _format_currency(pages: Pages, amount: float, currency: str = "USD") -> str:
    from babel.numbers import format_currency, get_currency_precision

    if not re.fullmatch("[A-Za-z]{3}", currency):
        raise WrongValue("a currency is a code of three letters, such as EUR")
    code = currency.upper()
    rounded = to_fixed(Decimal(repr(amount)), get_currency_precision(code))  # as it is written
    text = format_currency(rounded, code, locale=pages.style.locale())
    return re.sub(r"(?<=[A-Z])(?=[0-9])", "\u00a0", text)


def _link(pages: Pages, target: str, shown: str | None = "", embed: bool = False) -> Link:
    name, _, subpath = target.partition("#")
    return Link(name, pages.resolve_here(name), shown or "", subpath, embed)


def _embed(pages: Pages, link: Link, embed: bool = True) -> Link:
    return replace(link, embed=embed)


def _external_link(pages: Pages, url: str, shown: str | None = None) -> ExternalLink:
    return ExternalLink(url, url if shown is None else shown)


def _meta(pages: Pages, link: Link) -> dict[str, Any]:
    return {
        "display": link.shown or None,
        "embed": link.embed,
        "path": values.address(link),
        "subpath": values.subpath(link) or None,
        "type": values.link_type(link),
    }


def _display(pages: Pages, value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(_display(pages, item) for item in made(pages, value))
    if isinstance(value, Link):
        return texts.without_markup(value.shown) or values.link_title(value)
    if isinstance(value, str):
        return texts.without_markup(made(pages, value))
    return "" if value is None else text_of(pages, value)


def _whole(to_whole: Callable[[float], int]) -> Body:
    return lambda _, number: to_whole(number) if math.isfinite(number) else number


def _round(pages: Pages, number: float, digits: float | None = None) -> float:
    if not math.isfinite(number):
        return number
    if digits is None or digits <= 0:
        return round_half_up(number)
    return float(to_fixed(number, min(int(digits), 100)))


def _extreme(sign: int) -> Function:
    def of_all(pages: Pages, *items: Any) -> Any:
        if len(items) == 1 and isinstance(items[0], list):
            return of_all(pages, *made(pages, items[0]))
        return _extreme_by(sign)(pages, list(items), lambda item: item)

    return Function({"...": of_all})


def _extreme_by(sign: int) -> Body:
    def choose(pages: Pages, items: list[Any], key: Body) -> Any:
        best, best_key = items[0] if items else None, None
        for item in items:
            if (own := key(item)) is None:
                continue
            # Of equal items, the least is the first and the greatest is the last.
            if best_key is None or (compare(best_key, own, pages.budget) > 0) == (sign < 0):
                best, best_key = item, own
        return best

    return choose


def _reduce(pages: Pages, items: list[Any], sign: str) -> Any:
    if sign not in ("+", "-", "*", "/", "&", "|"):
        raise WrongValue("reduce() takes a lambda, or one of + - * / & | in quotes")
    total = items[0] if made(pages, items) else None
    for item in items[1:]:
        total = OPERATORS[sign](pages, total, item)
    return total


def _fold(pages: Pages, items: list[Any], combine: Body) -> Any:
    total = items[0] if made(pages, items) else None
    for item in items[1:]:
        total = total if item is None else combine(total, item)
    return total


def _average(pages: Pages, items: list[Any]) -> Any:
    total = _reduce(pages, items, "+")
    return None if total is None else OPERATORS["/"](pages, total, len(items))


def _contains(fold: Callable[[str], str], is_deep: bool = True) -> Function:
    def contains(pages: Pages, whole: Any, part: Any) -> bool:
        if isinstance(whole, list):
            if not whole:
                return False
            pages.budget.step(len(whole))
            if is_deep:
                return any(contains(pages, item, part) for item in whole)
            return any(equal(item, part, pages.budget) for item in whole)
        if isinstance(part, str) and isinstance(whole, str):
            if len(whole) > _SHORT:
                pages.budget.step(len(whole) // _SHORT)
            return fold(part) in fold(whole)
        if isinstance(part, str) and type_of(whole) == "object":
            return part in whole
        return equal(whole, part, pages.budget)

    return Function({"* *": contains}, (1,))


def _extract(pages: Pages, *arguments: Any) -> Any:
    whole, *keys = arguments or (None, None)
    if not all(isinstance(key, str) for key in keys):
        raise WrongValue('extract() takes an object and its keys, as in extract(file, "name")')
    pages.budget.step(len(arguments))
    if isinstance(whole, list):
        return [_extract(pages, item, *keys) for item in whole]
    return {key: member(pages, whole, key) for key in keys}


def _sort(pages: Pages, items: list[Any], key: Body = lambda item: item) -> list[Any]:
    return sorted(items, key=lambda item: sort_key(key(item), pages.budget))


def _unique(pages: Pages, items: list[Any]) -> list[Any]:
    """Each value once. As in Dataview, they come out sorted."""
    first: dict[Any, Any] = {}
    for item in made(pages, items):
        first.setdefault(sort_key(item, pages.budget), item)
    return [first[key] for key in sorted(first)]


def _flat(pages: Pages, items: list[Any], depth: float = 1) -> Iterator[Any]:
    for item in made(pages, items):
        if isinstance(item, list) and depth >= 1:
            yield from _flat(pages, item, depth - 1)
        else:
            yield item


def _join(pages: Pages, items: Any, separator: str | None = None) -> str:
    if not isinstance(items, list):
        return text_of(pages, items)
    separator = ", " if separator is None else separator
    limits.check_size(len(made(pages, items)) * len(separator))
    return separator.join([text_of(pages, item) for item in items])


def _quantifier(test: Callable[[Any], bool]) -> Function:
    return Function(
        {
            "array": lambda pages, items: test(made(pages, items)),
            "array function": lambda _, items, check: test(map(check, items)),
            "...": lambda _, *items: test(items),
        }
    )


def _nonnull(pages: Pages, items: Any) -> list[Any]:
    pages.budget.step(len(items))
    return [item for item in items if item is not None]


def _regex_test(prepare: Callable[[str], str]) -> Function:
    def test(pages: Pages, source: str, text: str) -> Any:
        return texts.with_pattern(pages, prepare(source), lambda pattern: pattern.matches(text))

    return Function({"string string": test, "null *": _false, "* null": _false}, (0, 1))


def _regex_replace(pages: Pages, text: str, source: str, new: str) -> Any:
    return texts.with_pattern(pages, source, lambda pattern: pattern.replace(text, new))


def _split(pages: Pages, text: str, source: str, most: float = -1) -> Any:
    parts = texts.with_pattern(pages, source, lambda pattern: texts.split(pattern, text))
    return parts if most < 0 else parts[: int(most)]


def _on_text(form: str, body: Body) -> Function:
    """A function of texts and numbers alone, with a list allowed in every place."""

    def charged(pages: Pages, text: str, *rest: Any) -> Any:
        pages.budget.step(len(text) // _SHORT)
        return body(text, *rest)

    return Function({form: charged}, (0, 1, 2))


def _hash(pages: Pages, *arguments: Any) -> float:
    text = "".join(each for each in arguments if isinstance(each, str))
    pages.budget.step(len(text) // 4)
    return texts.hashed(text, 0 if isinstance(arguments[-1], str) else arguments[-1])


def _default(pages: Pages, value: Any, other: Any) -> Any:
    return other if value is None else value


FUNCTIONS: dict[str, Function] = {
    # Constructors
    "object": Function({"...": _object}),
    "list": Function({"...": lambda _, *items: list(items)}),
    "array": Function({"...": lambda _, *items: list(items)}),
    "date": Function(
        {
            "string": lambda pages, text: (
                literals.named_date(text, pages.now) or literals.parse_date(text, pages.zone)
            ),
            "date": _same,
            "link": _date_of_link,
            "string string": _date_by_pattern,
        },
        (0,),
    ),
    "dur": Function(
        {"string": lambda _, text: literals.parse_duration(text.strip()), "duration": _same}, (0,)
    ),
    "number": Function(
        {
            "number": _same,
            "string": lambda _, text: float(found[0]) if (found := _NUMBER.search(text)) else None,
        },
        (0,),
    ),
    "string": Function({"*": text_of}),
    "link": Function(
        {
            "string string? boolean?": _link,
            "string null": _link,
            "link null?": _same,
            "link string": lambda _, link, shown: replace(link, shown=shown),
        },
        (0, 1),
    ),
    "embed": Function({"link boolean?": _embed}, (0, 1)),
    "elink": Function({"string string?": _external_link, "string null": _external_link}, (0,)),
    "typeof": Function({"*": lambda _, value: type_of(value)}),
    # Numbers
    "round": Function({"number number?": _round, "number null": _round}, (0,)),
    "trunc": Function({"number": _whole(math.trunc)}, (0,)),
    "floor": Function({"number": _whole(math.floor)}, (0,)),
    "ceil": Function({"number": _whole(math.ceil)}, (0,)),
    "min": _extreme(-1),
    "max": _extreme(1),
    "minby": Function({"array function": _extreme_by(-1)}),
    "maxby": Function({"array function": _extreme_by(1)}),
    "sum": Function({"array": lambda pages, items: _reduce(pages, items, "+"), "*": _same}),
    "product": Function({"array": lambda pages, items: _reduce(pages, items, "*"), "*": _same}),
    "average": Function({"array": _average, "*": _same}),
    "reduce": Function({"array string": _reduce, "array function": _fold}, (1,)),
    # Lists and objects
    "contains": _contains(str),
    "icontains": _contains(str.lower),
    "econtains": _contains(str, is_deep=False),
    "extract": Function({"...": _extract}),
    "sort": Function({"array function?": _sort, "*": _same}),
    "reverse": Function(
        {"array": lambda _, items: items[::-1], "string": lambda _, text: text[::-1], "*": _same}
    ),
    "length": Function(
        {
            "array": lambda _, items: len(items),
            "string": lambda pages, text: len(texts.units(made(pages, text))),
            "object": lambda _, members: len(members),
            "null": lambda *_: 0,
        }
    ),
    "nonnull": Function({"array": _nonnull, "...": lambda pages, *items: _nonnull(pages, items)}),
    "firstvalue": Function(
        {"array": lambda pages, items: next(iter(_nonnull(pages, items)), None)}
    ),
    "all": _quantifier(all),
    "any": _quantifier(any),
    "none": _quantifier(lambda items: not any(items)),
    "join": Function({"* string?": _join, "array null": _join}, (1,)),
    "filter": Function({"array function": lambda _, items, check: list(filter(check, items))}),
    "map": Function({"array function": lambda _, items, change: list(map(change, items))}),
    "unique": Function({"array": _unique}),
    "flat": Function({"array number?": lambda *arguments: list(_flat(*arguments))}),
    "slice": Function(
        {
            "array number? number?": lambda _, items, start=0, end=None: items[
                int(start) : None if end is None else int(end)
            ]
        }
    ),
    # Texts
    "containsword": _on_text("string string", texts.has_word),
    "regextest": _regex_test(str),
    "regexmatch": _regex_test(texts.anchored),
    "regexreplace": Function({"string string string": _regex_replace}, (0, 1, 2)),
    "replace": _on_text("string string string", texts.replace),
    "lower": _on_text("string", str.lower),
    "upper": _on_text("string", str.upper),
    "split": Function({"string string number?": _split}),
    "startswith": _on_text("string string", str.startswith),
    "endswith": _on_text("string string", str.endswith),
    "padleft": _on_text(
        "string number string?", lambda text, *rest: texts.padding(text, *rest) + text
    ),
    "padright": _on_text(
        "string number string?", lambda text, *rest: text + texts.padding(text, *rest)
    ),
    "substring": _on_text("string number number?", texts.substring),
    "truncate": _on_text("string number string?", texts.truncate),
    # The rest
    "default": Function({"* *": _default}, (0, 1)),
    "ldefault": Function({"* *": _default}),
    "display": Function({"*": _display}),
    "choice": Function({"* * *": lambda _, test, yes, no: yes if test else no}, (0,)),
    "hash": Function({"string number": _hash, "string string number?": _hash}, strict=True),
    "striptime": Function(
        {"date": lambda pages, day: datetime(day.year, day.month, day.day, tzinfo=pages.zone)}, (0,)
    ),
    "localtime": Function({"date": lambda pages, when: when.astimezone(pages.zone)}, (0,)),
    "dateformat": Function({"date string": _format_date}, (0,)),
    "durationformat": Function({"duration string": _format_duration}, (0,)),
    "currencyformat": Function({"number string?": _format_currency}, (0,)),
    "meta": Function({"link": _meta}, strict=True),
}
for _name, _function in FUNCTIONS.items():
    _function.name = _name
