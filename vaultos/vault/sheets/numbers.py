"""Reads numbers as people and spreadsheets write them: `1.234,50 €`, `($12)`, `19%`, `3 kg`."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from vaultos.vault.sheets.grid import Cell, Money

MAX_DIGITS = 15  # a float holds no more exactly, so a longer whole number is an identifier

_CODES = (
    "AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES "
    "KRW MXN MYR NGN NOK NZD PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
CURRENCY = (
    rf"(?:US|[ACRS]|AU|CA|NZ|HK)?\$|[£¥€₹₩₽₺₪₫₴₦₱฿元円]|zł|Kč|kr\.?|{_CODES.replace(' ', '|')}"
)
_MEASURES = "% mg g kg t lb lbs oz mm cm m km mi ft ml l L s min h hr hrs hours days pcs kWh °C °F"
_UNIT = rf"{CURRENCY}|{_MEASURES.replace(' ', '|')}"
_SAME_CURRENCY = {"EUR": "€", "GBP": "£", "US$": "USD", "kr.": "kr"}
_POINT_CURRENCIES = ("£", "$", "¥", "₹")  # before a number, they go with a decimal point

_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.(?:[0-9]{1,2}|[0-9]{4,30}))?")
_WRITTEN = re.compile(
    rf"(?P<opening>[-+(]?) ?(?P<before>{CURRENCY})? ?(?P<inner>[-+(]?) ?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)(?:[eE](?P<exponent>[-+]?[0-9]{1,2}))?(?:[.,]-)?"
    rf" ?(?P<closing>[-)]?) ?(?P<after>{_UNIT})?(?P<last>[-)]?)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_SAME_DIGITS = bytes.maketrans(b"23456789", b"11111111")
_SEPARATORS = ".,' ’".encode()
_NOT_DIGITS = bytes(byte for byte in range(256) if byte not in b"0123456789\n")
_LOOKALIKES = str.maketrans("–’", "-'")
# Groups are of three digits, or in India of two before the last.
_BY_MARK = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}([{group}' ])(?:[0-9]{{2,3}}\1)*[0-9]{{3}})"
        rf"(?:[{mark}][0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_IDENTIFIER = re.compile(rf"0[0-9]+|\+[0-9 ]{{9,}}|[0-9]{{{MAX_DIGITS + 1},}}")
_BLANK = re.compile(rf"(?:{CURRENCY})? *[-–—]? *(?:{CURRENCY})?")
_UNIT_ALONE = re.compile(rf"{_UNIT}|[(\[].{{1,12}}[)\]]")
_LONGEST = 60


class Number(NamedTuple):
    """A number's value by each decimal mark. It is None by a mark that does not fit."""

    by_point: float | None
    by_comma: float | None
    unit: str = ""

    @property
    def is_ambiguous(self) -> bool:
        return self.by_point != self.by_comma and None not in (self.by_point, self.by_comma)

    @property
    def mark(self) -> str:
        """The decimal mark that it proves, if any."""
        return "." if self.by_comma is None else "," if self.by_point is None else ""

    def value(self, mark: str) -> float | None:
        """Its value. `mark` matters only if it is ambiguous."""
        return self.by_comma if (self.mark or mark) == "," else self.by_point


class _Form(NamedTuple):
    """How to read the numbers that are written alike, but for their digits."""

    sign: str
    digits: slice
    exponent: slice
    # The power of ten of the last digit, by each decimal mark. None by a mark that does not fit.
    by_point: int | None
    by_comma: int | None
    unit: str


def read_number(cell: Cell) -> Number | None:
    if not isinstance(cell, str):
        return Number(cell, cell, currency(cell.currency) if isinstance(cell, Money) else "")
    if len(cell) > _LONGEST:
        return None
    cell = _normalized(cell)
    if not (form := _form(cell.encode().translate(_SAME_DIGITS))):
        return None
    sign, digits, exponent, by_point, by_comma, unit = form
    whole = sign + cell[digits].encode().translate(None, _SEPARATORS).decode()
    power = int(cell[exponent] or 0)
    return Number(
        None if by_point is None else float(f"{whole}e{power + by_point}"),
        None if by_comma is None else float(f"{whole}e{power + by_comma}"),
        unit,
    )


def plain_numbers(cells: list[Cell]) -> list[float | None] | None:
    """The values of a column that holds only bare numbers, such as 12.50. It is the quick way."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    if Money in map(type, cells) or (texts and not _PLAIN.fullmatch(texts[0])):
        return None
    shapes = _shapes("\n".join(texts)) if texts else []
    if len(shapes) != len(texts) or not all(_PLAIN.fullmatch(s.decode()) for s in set(shapes)):
        return None
    return [None if cell == "" else float(cell) for cell in cells]


def even_numbers(cells: list[Cell]) -> tuple[list[float | None], str] | None:
    """The values and unit of a column of texts that are all numbers in one unit, or empty.

    It gives what `read_number` would, but judges each shape only once. None if any cell needs a
    closer look: one that is in doubt, has an exponent, or may be an identifier.
    """
    texts = [cell for cell in cells if isinstance(cell, str) and len(cell) <= _LONGEST]
    text = _normalized("\n".join(texts))
    shapes = _shapes(text)
    if not len(cells) == len(texts) == len(shapes):
        return None
    patterns, units = {}, set()
    for shape in set(shapes) - {b""}:
        form, written = _form(shape), shape.decode()
        if not form or written[form.exponent] or is_identifier(written):
            return None
        if len(powers := {form.by_point, form.by_comma} - {None}) > 1:
            return None
        patterns[shape] = f"{form.sign}%be{powers.pop()}".encode()  # such as -%be-2, for the digits
        units.add(form.unit)
    if len(units) != 1:
        return None
    pairs = zip(shapes, text.encode().translate(None, _NOT_DIGITS).split(b"\n"), strict=True)
    values = [float(patterns[shape] % digits) if shape else None for shape, digits in pairs]
    return values, units.pop()


def currency(written: str) -> str:
    return _SAME_CURRENCY.get(written, written)


def is_identifier(cell: Cell) -> bool:
    """Whether it is digits that a number would not keep: 007, a phone or a card number."""
    return isinstance(cell, str) and bool(_IDENTIFIER.fullmatch(cell))


def is_blank(cell: Cell) -> bool:
    """Whether it is empty, or the dash that accounts have for nothing."""
    return isinstance(cell, str) and len(cell) < _LONGEST and bool(_BLANK.fullmatch(cell))


def is_unit(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(_UNIT_ALONE.fullmatch(cell))


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def _shapes(text: str) -> list[bytes]:
    """Each line, with 1 for every digit but 0."""
    return text.encode().translate(_SAME_DIGITS).split(b"\n")


@lru_cache(maxsize=4096)
def _form(shape: bytes) -> _Form | None:
    """The form of a text whose digits are all 0 or 1. A column's numbers have few shapes."""
    if not (found := _WRITTEN.fullmatch(shape.decode().translate(_LOOKALIKES))):
        return None
    opening, before, inner, digits, exponent, closing, after, last = found.groups("")
    sign = _SIGNS.get(opening + inner + closing + last)
    if sign is None or (before and after and currency(before) != currency(after) and before != "$"):
        return None
    by_point, by_comma = (_power(digits, mark, after == "%") for mark in ".,")
    if by_point is None and by_comma is None:
        return None
    if by_point is not None and (exponent or (before in _POINT_CURRENCIES and "," in digits)):
        by_comma = by_comma if by_comma == by_point else None
    places = slice(*found.span("digits")), slice(*found.span("exponent"))
    return _Form(sign, *places, by_point, by_comma, currency(after or before))


def _power(digits: str, mark: str, is_percent: bool) -> int | None:
    if not _BY_MARK[mark].fullmatch(digits):
        return None
    return -len(digits.partition(mark)[2]) - 2 * is_percent
