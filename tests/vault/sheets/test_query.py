"""The command and the tool, through the child process."""

import json

import pytest

from tests.tools.desk import SOUL, desk, soul

__all__ = ["desk"]

SALES = "Kunde;Betrag\nMüller;1.200,10 €\nGröße;0,20 €\nSumme;1.200,30 €\n".encode("cp1252")


def test_the_command(make_vault, command):
    vault = make_vault({"Firm/Sales.csv": SALES})
    done = command(vault, "table", "Sales.csv", "--sql", "SELECT sum(Betrag) s FROM t", "--json")
    result = json.loads(done.stdout)
    assert (result["columns"], result["rows"], result["total"]) == (["s"], [[1200.3]], 1)
    assert "counted twice" in done.stderr
    assert "not 'x'" in command(vault, "table", "Sales.csv", "--decimal", "x", code=2).stderr


def test_the_tool_shows_the_columns_and_marks_a_file_as_outside_text(desk):
    result = desk({"Sales.csv": SALES}).call("table", path="Sales.csv")
    assert (
        '"Kunde" text, "Betrag" number (€)' in result.text and "| Müller | 1200.1 |" in result.text
    )
    assert result.sources == ("Sales.csv",) and result.outside


def test_an_error_lists_the_note_that_it_quotes(desk):
    tools = desk({"A.md": "# One\n|a|\n|-|\n|1|\n# Two\n|b|\n|-|\n|1|\n|tbc|\n"})
    result = tools.call("table", path="A#Two", sql="SELECT sum(b) FROM t")
    assert result.is_error and "'tbc' (row 9)" in result.text and result.sources == ("A.md",)


def test_a_hidden_file_does_not_exist(desk):
    private = "---\nprivate: true\n---\n![[Pay.csv]]\n"
    files = {"Health/Sales.csv": SALES, "Pay.csv": SALES, "Diary.md": private}
    tools = desk({SOUL: soul("deny: [Health]"), **files})
    for path in ("Health/Sales.csv", "Sales.csv", "Pay.csv"):
        assert "There is no note" in tools.refused("table", path=path)


def test_the_example_workbook_agrees_with_the_accounts(example_vault, command):
    takings = '"Repairs and builds" + "Counter sales" + "Second-hand bikes"'
    sql = f"SELECT sum({takings}) FROM t GROUP BY month(Date) LIMIT 2"
    done = command(example_vault, "table", "Books.xlsx", "--sql", sql, "--profile", "ceo", "--json")
    assert json.loads(done.stdout)["rows"] == [[12180], [10500]]


@pytest.mark.full
def test_a_query_cannot_take_all_memory(make_vault, command):
    sql = (
        "WITH RECURSIVE a(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM a) "
        "SELECT n, printf('%900000d', n) FROM a ORDER BY n DESC"
    )
    done = command(make_vault({"a.csv": "a\n1\n"}), "table", "a.csv", "--sql", sql, code=1)
    assert "more than 512 MB" in done.stderr
