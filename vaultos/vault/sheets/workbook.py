"""Reads the sheets of Excel and OpenDocument workbooks, with python-calamine.

A crafted workbook can make it take gigabytes, so call this in a child process.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from typing import Any
from xml.etree.ElementTree import fromstring

from vaultos.errors import Unreadable
from vaultos.vault.sheets.grid import SIZE_ADVICE, Cell, Money, Sheet, check_size
from vaultos.vault.sheets.numbers import CURRENCY

MAX_UNPACKED_BYTES = 300 * 1024 * 1024
UNCALCULATED = "#UNCALCULATED"  # stands for a formula whose result the file does not hold

# A formula with no value after it. One that gives empty text has the type "str" and an empty value.
_BARE_FORMULA = re.compile(
    rb"<(?:\w+:)?c\s(?P<attributes>[^<>]*)>\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</(?:\w+:)?f>)\s*"
    rb"(?P<value><(?:\w+:)?v\s*(?:/>|></(?:\w+:)?v>)\s*)?</(?:\w+:)?c>"
)
_STYLED_CELL = re.compile(rb"""<(?:\w+:)?c(?=\s)([^<>]*\ss=["']([0-9]{1,9})["'][^<>]*)>""")
_LOCALE_TAG = re.compile(r"\[\$([^-\]]*)[^\]]*\]")  # [$€-407] shows a euro sign
_ADDRESS = re.compile(rb"""\br=["']([A-Z]{1,3})([0-9]{1,7})["']""")
_GIVES_TEXT = re.compile(rb"""\bt=["']str["']""")


def is_workbook(path: str) -> bool:
    return path.lower().endswith((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"))


class Workbook:
    """An open workbook. A sheet is read when it is asked for."""

    def __init__(self, path: str, data: bytes) -> None:
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        self._path = path
        with self._reading():
            self._archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
            members = self._archive.infolist() if self._archive else []
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                size = MAX_UNPACKED_BYTES // 2**20
                raise Unreadable(f"unpacks to more than {size} MB. Split it up.", path)
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [s for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        self.names = [sheet.name for sheet in sheets]
        self.hidden = {s.name for s in sheets if s.visible != SheetVisibleEnum.Visible}

    def sheet(self, name: str) -> Sheet:
        has_merges = not (self._archive and "content.xml" in self._archive.namelist())  # not ODS
        with self._reading():
            found = self._book.get_sheet_by_name(name, load_merged_cells=has_merges)
            xml = self._sheet_xml(name)
            bare, currencies = list(_bare_formulas(xml)), list(self._currencies(xml))
            corners = [*bare, *([found.end] if found.end else [])]
            height, width = (max((at[i] + 1 for at in corners), default=0) for i in (0, 1))
            check_size(self._path, height, width)
            values = found.to_python(skip_empty_area=False, preserve_errors=True)
        rows = [[*map(_cell, row), *[""] * (width - len(row))] for row in values]
        rows += ([""] * width for _ in range(height - len(rows)))
        for row, column in bare:
            rows[row][column] = UNCALCULATED
        for row, column, currency in currencies:
            if row < height and column < width and not isinstance(cell := rows[row][column], str):
                rows[row][column] = amount = Money(cell)
                amount.currency = currency
        # A label that spans rows belongs to each of them. A number must be counted once.
        for (top, left), (bottom, _) in found.merged_cell_ranges if has_merges else ():
            if top < height and left < width and isinstance(rows[top][left], str):
                for covered in rows[top + 1 : bottom + 1]:
                    covered[left] = rows[top][left]
        return Sheet(name, rows, is_hidden=name in self.hidden)

    def _currencies(self, xml: bytes) -> Iterator[tuple[int, int, str]]:
        """The row, column and currency of each cell whose format shows one. calamine drops it."""
        if not (xml and self._archive and "xl/styles.xml" in self._archive.namelist()):
            return
        styles = fromstring(self._archive.read("xl/styles.xml"))
        by_format = {
            each.get("numFmtId"): found[0]
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
            if (found := re.search(CURRENCY, _LOCALE_TAG.sub(r"\1", each.get("formatCode", ""))))
        }
        by_style = {
            at: by_format[each.get("numFmtId")]
            for at, each in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
            if each.get("numFmtId") in by_format
        }
        for attributes, style in map(
            re.Match.groups, _STYLED_CELL.finditer(xml) if by_style else ()
        ):
            if int(style) in by_style and (place := _place(attributes)):
                yield *place, by_style[int(style)]

    def _sheet_xml(self, name: str) -> bytes:
        """The sheet's part of an .xlsx file. Empty for the other formats."""
        if not self._archive or "xl/workbook.xml" not in self._archive.namelist():
            return b""
        sheets = fromstring(self._archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(each for each in sheets if each.get("name") == name)
        key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
        relations = fromstring(self._archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in relations if each.get("Id") == key)
        return self._archive.read(posixpath.normpath(posixpath.join("/xl", target))[1:])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from python_calamine import PasswordError

        try:
            yield
        except (Unreadable, MemoryError):
            raise
        except PasswordError as error:
            raise Unreadable("is encrypted. Save a copy with no password.", self._path) from error
        except Exception as error:  # the readers of zip, XML and sheets each have their own
            if "Cell limit exceeded" in str(error):  # calamine has no class for it
                raise Unreadable(f"spans too many cells. {SIZE_ADVICE}", self._path) from error
            raise Unreadable(
                f"cannot be read as a workbook ({error}). Open it and save it again.", self._path
            ) from error


def _bare_formulas(xml: bytes) -> Iterator[tuple[int, int]]:
    """The row and column of each formula without a result, which calamine reads as empty.

    Programs that write .xlsx files without calculating them leave these.
    """
    for found in _BARE_FORMULA.finditer(xml) if b"</f>" in xml or b":f>" in xml else ():
        is_empty_text = found["value"] and _GIVES_TEXT.search(found["attributes"])
        if not is_empty_text and (place := _place(found["attributes"])):
            yield place


def _place(attributes: bytes) -> tuple[int, int] | None:
    """A cell's row and column, counted from 0."""
    if not (address := _ADDRESS.search(attributes)):
        return None
    column = 0
    for letter in address[1]:
        column = column * 26 + letter - ord("A") + 1
    return int(address[2]) - 1, column - 1


def _cell(value: Any) -> Cell:
    match value:
        case str():
            return value.strip()
        case bool():
            return str(value).lower()
        case int():
            return value
        case float():
            shown = float(f"{value:.15g}")  # as spreadsheets show it, without binary noise
            return int(shown) if shown.is_integer() and abs(shown) < 2**53 else shown
        case datetime():
            return str(value.date() if value.time() == time() else value.replace(microsecond=0))
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(value, "value", value))  # an error such as #DIV/0!, a date or a time
