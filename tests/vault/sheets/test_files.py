from datetime import date, datetime, timedelta

import pytest

from tests.vault.sheets.books import workbook
from vaultos.errors import Unreadable
from vaultos.vault.sheets.files import read_sheets


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
def test_any_encoding_and_delimiter(encoding, delimiter):
    rows = [["Verkäufe, März"], [], ["Kunde", "Betrag"], ["Müller", "1,50 €"], ["Größe", "2,25 €"]]
    text = "\r\n".join(map(delimiter.join, rows))
    assert read_sheets("a.CSV", text.encode(encoding))[0].rows == rows


def test_a_declared_delimiter_keeps_the_row_numbers():
    assert read_sheets("a.csv", b"sep=:\na,b:c\n")[0].rows == [[], ["a,b", "c"]]


def test_a_workbooks_cells():
    row = [0.1 + 0.2, 3, True, date(2026, 3, 4), datetime(2026, 3, 4, 9, 30), timedelta(hours=26)]
    data = workbook({"A": [[], row, ["#DIV/0!"], [None, "=A2*2"]], "B": []}, hidden=["B"])
    first, second = read_sheets("a.xlsx", data)
    assert first.rows[1] == [0.3, 3, "true", "2026-03-04", "2026-03-04 09:30:00", "26:00:00"]
    assert (first.rows[2][0], first.rows[3][1]) == ("#DIV/0!", "#UNCALCULATED")
    assert (second.name, second.rows, second.is_hidden) == ("B", [], True)


def test_a_merged_label_is_repeated_and_a_merged_number_is_not():
    data = workbook({"A": [["North", 5, 1], [None, None, 2]]}, merged=["A1:A2", "B1:B2"])
    assert read_sheets("a.xlsx", data)[0].rows == [["North", 5, 1], ["North", "", 2]]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b'a,b\n"x,1\ny,2\n', "from row 2 on"),
        ("a.csv", b"PK\x03\x04", "is a workbook"),
        ("a.csv", b"a," * 2000, "2,001 columns"),
        ("a.xlsx", b"", "cannot be read as a workbook"),
        ("a.xlsx", workbook({"A": [[1]]})[:900], "cannot be read as a workbook"),
        ("a.xlsx", workbook({"A": [[1], {"XFD": 2}]}), "16,384 columns"),
    ],
    ids=["quote", "misnamed", "wide", "empty", "cut", "sparse"],
)
def test_what_cannot_be_read_is_named(name, data, message):
    with pytest.raises(Unreadable, match=message):
        read_sheets(name, data)
