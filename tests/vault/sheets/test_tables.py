"""The worker's answers, in this process. Only the limits need a child, in test_query.py."""

import io
import sqlite3
from datetime import date

import openpyxl
import pytest

from tests.vault.sheets.books import workbook
from vaultos.errors import UsageError, VaultosError
from vaultos.vault.sheets import database
from vaultos.vault.sheets.request import TableRequest
from vaultos.vault.sheets.worker import answer

SUM = "SELECT count(*), sum(Amount) FROM t"
BODY = "Ann,2026-03-04,1200.10\nBob,2026-03-25,0.20\nCyd,2026-04-01,-50\n"
CLEAN = "Name,Date,Amount\n" + BODY


@pytest.fixture(autouse=True)
def no_limit_on_this_process(monkeypatch):
    monkeypatch.setattr(database, "MAX_MEMORY_BYTES", 0)


def ask(data, sql="", path="a.csv", **options):
    return answer(TableRequest(path, sql, **options), data.encode() if type(data) is str else data)


def column(*cells, name="Amount"):
    return f"Name;{name}\n" + "".join(f"n{at};{cell}\n" for at, cell in enumerate(cells))


def values(data, **options):
    return [row[1] for row in ask(data, **options).rows]


def refusal(data, sql=SUM, **options):
    with pytest.raises(VaultosError) as caught:
        ask(data, sql, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (CLEAN, ""),
        ("sep=,\n" + CLEAN + ",,\n  \n", ""),
        (CLEAN.replace("\n", ",\n").replace(",", ", "), ""),
        ("Sales report\n\n" + CLEAN, "row 1 (Sales report)"),
        ("Account,1234\nFrom,2026-03-01\n\n" + CLEAN, "row 2 (From, 2026-03-01)"),
        ("Who,When,\n" + CLEAN, "above the header"),
        ("Name,Date,Amount\n,,EUR\n" + BODY, "units"),
        (CLEAN + "Name,Date,Amount\n", "repeated header"),
        (CLEAN + "Total,,1150.30\n", "counted twice: row 5 (Total, 1150.30)"),
        (CLEAN + ",Summe:,999\n", "counted twice"),
        (CLEAN + ",,1150.30\n", "counted twice"),
        (CLEAN + "Total,,1150.30\nAverage,,383.43\n\nPrices include VAT\n", "footnote"),
        (CLEAN.replace("Cyd", "March total,,1200.30\nCyd") + "Grand total,,1150.3\n", "row 6"),
    ],
)
def test_what_surrounds_a_table_is_left_out_and_named(text, warning):
    result = ask(text, "SELECT count(*), sum(amount), min(date) FROM t")
    assert result.rows == [[3, 1150.3, "2026-03-04"]]
    assert warning in " ".join(result.warnings) and bool(warning) == bool(result.warnings)


@pytest.mark.parametrize("foot", ["Total,6000", ",6000"])
def test_the_total_of_a_long_table(foot):
    assert ask("Name,Amount\n" + "a,1\n" * 6000 + foot, SUM).rows == [[6000, 6000]]


def test_a_customer_named_total_is_counted():
    result = ask(CLEAN.replace("Bob", "Total").replace("Ann", "Total Fitness"), SUM)
    assert (result.rows, result.warnings) == ([[3, 1150.3]], [])


def test_a_row_that_adds_up_without_saying_so_is_named():
    text = "Item,Oct,Nov\nRepairs,5,6\nSales,2,3\nTakings,7,9\nRent,1,1\n"
    assert "WHERE rowid <> 4" in ask(text).warnings[0]
    assert ask(text, "SELECT sum(Oct) FROM t WHERE rowid <> 4").rows == [[8]]


@pytest.mark.parametrize(
    ("text", "names", "total"),
    [
        ("a,,A,a\nw,1,2,3\n", ["a", "B", "A 2", "a 3"], 1),
        (",Amount\nx,1\ny,2\n", ["A", "Amount"], 2),
        ("Item,2025,2026\nx,1,2\n", ["Item", "2025", "2026"], 1),
        (
            ",Q1,,Q2,\nItem,In,Out,In,Out\nx,1,2,3,4\n",
            ["Item", "Q1 In", "Q1 Out", "Q2 In", "Q2 Out"],
            1,
        ),
        ("Ann,5\nBob,7\n", ["A", "B"], 2),
        ("Name,Town\nAnn,Ely\n", ["Name", "Town"], 1),
        ("Amount\n1\n2\n", ["Amount"], 2),
        ("Name,Amount\n", ["Name", "Amount"], 0),
    ],
)
def test_headers(text, names, total):
    result = ask(text)
    assert (result.columns, result.total) == (names, total)


def test_the_header_can_be_given():
    assert ask("Ann,Ely\nBob,Rye\n", header=0).total == 2
    assert ask("a,b\nc,d\ne,f\n", header=2).columns == ["c", "d"]


def test_a_row_that_a_bare_comma_has_shifted_is_refused():
    assert "4 cells in row 5" in refusal(CLEAN + "Dee,2026-05-01,1,200\n")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,50 €", "12,5 €", "1.000", "3,-"], [1234.5, 12.5, 1000, 3]),
        (["$1,234", "($5.00)", "$(6)", "-$7", "$ -"], [1234, -5, -6, -7, None]),
        (["1\u202f234,5", "1'000", "−2", "3-", "１２"], [1234.5, 1000, -2, -3, 12]),
        (["1,23,456.5", "1.5E+3", ".5", "0.125"], [123456.5, 1500, 0.5, 0.125]),
        (["19%", "7,5 %", "0"], [0.19, 0.075, 0]),
        (["1.234,50 €", "", "(0,07 €)", "−12 €"], [1234.5, None, -0.07, -12]),
        (["1’234.5 kg", "1.5E+3 kg"], [1234.5, 1500]),
        (["1", "2", '"3\n4"'], [1, 2, "3\n4"]),
        (["007", "12"], ["007", "12"]),
        (["007", "1,5"], ["007", "1,5"]),
        (["4111111111111111111", "2"], ["4111111111111111111", "2"]),
        (["'=1+1", "'tis"], ["=1+1", "'tis"]),
        (["25/03/2026", "03/04/26 2:05 pm"], ["2026-03-25", "2026-04-03 14:05:00"]),
        (["3/25/2026", "3/4/2026"], ["2026-03-25", "2026-03-04"]),
        (["04.03.2026", "4-Mar-26", "March 4th, 2026", "2026/3/4"], ["2026-03-04"] * 4),
    ],
)
def test_values_as_people_write_them(cells, expected):
    assert values(column(*cells)) == expected


def test_a_long_table_keeps_every_row_under_its_number():
    text = column(*range(2, 1002))
    assert ask(text, "SELECT count(*) FROM t WHERE rowid = Amount AND Name > ''").rows == [[1000]]


def test_a_doubtful_number_stops_only_the_query_that_names_it():
    text = column("1.234", "5")
    assert "'1.234' (row 2) may mean 1.234 or 1234. Set decimal" in refusal(text)
    assert ask(text, "SELECT count(Name) FROM t").rows == [[2]]
    assert "may mean" in ask(text, "SELECT * FROM t").warnings[0]
    assert [ask(text, SUM, decimal=mark).rows[0][1] for mark in ".,"] == [6.234, 1239]
    assert ask("Amount;Rate\n1.234;0,5\n", SUM).rows == [[1, 1234]]


def test_a_doubtful_date():
    text = column("03/04/2026", name="Day")
    assert "2026-04-03 or 2026-03-04. Set dates" in refusal(text, "SELECT max(Day) FROM t")
    assert values(text, dates="mdy") == ["2026-03-04"]


def test_mixed_currencies_are_not_added_up():
    text = column("€5", "6 EUR", "$7")
    assert 'mixes units (€, $), which do not add up. Group or filter by "Amount unit"' in refusal(
        text
    )
    grouped = ask(text, 'SELECT "Amount unit", sum(Amount) FROM t GROUP BY 1')
    assert (grouped.rows, grouped.warnings) == ([["$", 7], ["€", 11]], [])
    assert "group by it" in ask("Currency,Amount\nEUR,1\nUSD,2\n", SUM).warnings[0]


def test_currencies_that_only_a_workbooks_formats_show():
    book = openpyxl.load_workbook(io.BytesIO(workbook({"A": [["Amount"], [5], [5]]})))
    book.active["A2"].number_format = "[$€-407] #,##0.00"
    book.active["A3"].number_format = '"£"#,##0'
    book.save(stream := io.BytesIO())
    assert "mixes units (€, £)" in refusal(stream.getvalue(), path="a.xlsx")


@pytest.mark.parametrize(
    "use",
    [
        "sum(Amount)",
        "avg(Amount)",
        "Amount * 2",
        "sum(CAST(Amount AS REAL))",
        "sum(Amount) OVER ()",
    ],
)
def test_stray_text_is_never_taken_for_zero(use):
    text = column("5", "tbc", "7")
    assert "'tbc' (row 3) is not a number" in refusal(text, f"SELECT {use} FROM t")


def test_stray_text_can_be_left_out_and_is_always_named():
    result = ask(column("5", "tbc", "7"), SUM + " WHERE typeof(\"Amount\") <> 'text'")
    assert result.rows == [[2, 12]] and "'tbc'" in result.warnings[0]


@pytest.mark.parametrize(("cell", "named"), [("#REF!", "'#REF!' (row 3)"), ("=B2*2", "save it")])
def test_errors_and_formulas_without_a_result(cell, named):
    data = workbook({"A": [["Name", "Amount"], ["a", 1], ["b", cell], ["c", cell]]})
    assert named in refusal(data, path="a.xlsx")


def test_a_workbook_with_a_title_merged_cells_and_a_total():
    rows = [["Sales"], [], ["Region", "Day", "Amount"], ["North", date(2026, 3, 4), 0.1]]
    rows += [[None, date(2026, 3, 5), 0.2], ["Total", None, "=SUM(C4:C5)"]]
    data = workbook({"A": rows}, merged=["A1:C1", "A4:A5"])
    result = ask(data, "SELECT Region, max(Day), sum(Amount) FROM t GROUP BY 1", "a.xlsx")
    assert result.rows == [["North", "2026-03-05", 0.3]]


def test_choosing_a_sheet():
    data = workbook({"Old": [["a"]], "Empty": [], "Sales": [["b"]], "1": [["c"]]}, hidden=["Old"])
    first = ask(data, path="a.xlsx")
    assert first.sheet == "Sales" and "1 'Old' (hidden), 2 'Empty'" in first.warnings[0]
    chosen = [ask(data, path="a.xlsx", sheet=name) for name in ("old", "3", "1")]
    assert [(each.columns, each.warnings) for each in chosen] == [([name], []) for name in "abc"]
    assert "no sheet 'May'. Its 4 sheets" in refusal(data, path="a.xlsx", sheet="May")


def test_a_notes_tables():
    note = (
        "# Trip\n```\n| x |\n|---|\n```\n## Plan\n| Empty |\n|---|\n\n## Costs\n"
        "> | Item | Amount |\n> |:--|--:|\n"
        "> | [[Inn\\|The inn]] | \\$1,200 |\n> | a \\| b | $3.50 |\n"
        "> | **Total** | **$1,203.50** |\n"
    )
    assert "1 'Plan', 2 'Costs'" in ask(note, path="a.md").warnings[0]
    result = ask(note, path="a.md", sheet="costs")
    assert result.rows == [["The inn", 1200], ["a | b", 3.5]] and "row 15" in result.warnings[0]
    assert "has no table" in refusal("Prose.", path="a.md")


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT 7/2, count(*)/2, 1/0, 1/3*3, 5.5 % 2 FROM t", [[3.5, 1.5, None, 1, 1.5]]),
        ("SELECT " + "+".join(["0.1"] * 60), [[6]]),
        ("SELECT 1000000.10 - 1000000, round(2.675, 2), round(-0.5)", [[0.1, 2.68, -1]]),
        ("SELECT count(*) FROM t WHERE Amount * 3 = 0.6 AND Name = 'bob'", [[1]]),
        ("SELECT avg(Amount), median(Amount) FROM t WHERE Amount > 0", [[600.15, 600.15]]),
        ("SELECT sum(DISTINCT 0.1), sum(Amount) FILTER (WHERE 0) FROM t", [[0.1, None]]),
        ("SELECT sum(Amount) OVER (ORDER BY Date) FROM t", [[1200.1], [1200.3], [1150.3]]),
        (
            "SELECT avg(Amount) OVER (ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM t",
            [[None], [1200.1], [600.15]],
        ),
        ("SELECT sum(sum(Amount)) OVER () FROM t GROUP BY month(Date)", [[1150.3]] * 2),
        (
            "SELECT strftime('%m', max(Date)) + 1, date(min(Date), '-4 days') FROM t",
            [[5, "2026-02-28"]],
        ),
        (
            "WITH a AS (SELECT * FROM t) SELECT 'it''s \"so\"' FROM a LIMIT 1; -- x",
            [['it\'s "so"']],
        ),
    ],
)
def test_arithmetic_is_decimal(sql, rows):
    assert ask(CLEAN, sql).rows == rows


def test_an_empty_cell_adds_as_zero_but_is_not_averaged():
    text = "Name,Net,Tax\na,10,1\nb,20,\n"
    sql = "SELECT sum(Net + Tax), sum(Net - 2 * Tax), avg(Tax) FROM t"
    assert ask(text, sql).rows == [[31, 28, 1]]
    assert ask(text, "SELECT Net - lag(Net) OVER () FROM t").rows == [[None], [10]]


@pytest.mark.parametrize(
    "condition",
    [
        "Day BETWEEN '2026-01-01' AND '2026-01-31'",
        "strftime('%m', Day) = 1",
        "Code > 20",
    ],
)
def test_a_comparison_means_what_it_says(condition):
    text = "Day,Code,Amount\n2026-01-31 10:00,100,5\n2026-02-01,09,6\n2026-02-02,9,7\n"
    assert ask(text, f"{SUM} WHERE {condition}").rows == [[1, 5]]


def test_one_column_of_decimal_commas():
    assert ask("Amount\n12,5\n13\n", SUM).rows == [[2, 25.5]]


def test_a_row_that_adds_up_by_chance_is_counted():
    assert ask("Item,Amount\nTea,5\nTotal Gym,5\nDim sum,10\nRice,1\n", SUM).rows == [[4, 21]]


def test_many_small_amounts_and_booleans():
    text = "Amount,Paid\n" + "0.10,TRUE\n0.01,false\n" * 5000
    result = ask(text, "SELECT sum(Amount), sum(Paid) AS n, sum(Paid = 'true') FROM t")
    assert (result.columns[:2], result.rows) == (["sum(Amount)", "n"], [[550, 5000, 5000]])


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ('SELECT sum("Amuont") FROM t', "did you mean Amount?"),
        ("SELECT max(Date) - min(Date) FROM t", "julianday"),
        ("SELECT 1 FROM t WHERE Date > '01/03/2026'", "YYYY-MM-DD"),
        ("SELECT * FROM sales", "only read the table t"),
        ("SELECT FROM WHERE", "cannot be read near"),
        ("SELECT 'a", "unclosed quote"),
        ("SELECT " + "(" * 2000 + "1" + ")" * 2000, "cannot be read"),
        ("SELECT " + "1+" * 6000, "longer than"),
        ("SELECT zeroblob(2000000)", "grows past"),
    ],
    ids=range(9),
)
def test_a_mistake_is_named(sql, message):
    assert message in refusal(CLEAN, sql)


@pytest.mark.parametrize(
    "sql",
    [
        "ATTACH '{file}' AS other",
        "VACUUM INTO '{file}'",
        "SELECT 1; ATTACH '{file}' AS other",
        "DELETE FROM t",
        "WITH a AS (SELECT 1) DELETE FROM t",
        "PRAGMA temp_store = FILE",
        "SELECT * INTO other FROM t",
        "SELECT * FROM pragma_database_list",
        "SELECT load_extension('{file}')",
        "SELECT writefile('{file}', 'a')",
    ],
)
def test_the_sql_only_reads_t(sql, tmp_path):
    with pytest.raises(UsageError):
        ask(CLEAN, sql.format(file=tmp_path / "other"))
    assert not (tmp_path / "other").exists()


def test_sqlite_itself_refuses_what_the_parser_might_pass():
    connection = sqlite3.connect(":memory:")
    database._restrict(connection)
    with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
        connection.execute("ATTACH ':memory:' AS other")


def test_an_endless_query_is_stopped(monkeypatch):
    monkeypatch.setattr(database, "MAX_SECONDS", 0)
    endless = "WITH RECURSIVE a(n) AS (SELECT 1 UNION ALL SELECT n FROM a) SELECT n FROM a"
    assert "more than 0 seconds" in refusal(CLEAN, endless)


def test_a_cut_result_says_so():
    result = ask(CLEAN, "SELECT Name FROM t", most_rows=2)
    assert result.count() == "2 of 3 rows. For the rest, add LIMIT and OFFSET"


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-01,A,10\n2026-01-02,B,20\n,January,30\n"
        "2026-02-01,A,1\n2026-02-02,B,2\n,February,3\n,Year,33\n",
        "2026-01-01,A,30\n,Jan total,30\n2026-02-01,A,1\n2026-02-02,B,2\n,Feb total,3\n,Total,33\n",
    ],
)
def test_subtotals_among_dated_rows_are_left_out(text):
    result = ask("Date,Item,Amount\n" + text, "SELECT sum(Amount) FROM t")
    assert result.rows == [[33]] and "counted twice" in result.warnings[0]


def test_a_date_that_is_written_once_a_day_makes_no_total():
    text = "Date,Item,Amount\n2026-01-01,A,5\n,B,5\n,C,10\n2026-01-02,A,1\n2026-01-03,A,2\n"
    assert ask(text + "2026-01-04,A,7\n", SUM + " WHERE rowid > 0").rows == [[6, 30]]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("Item,Amount\nA,10\nB,20\nC,5\nTakings,35\n", 5),
        ("Item,Amount\nA,10\nB,20\n,25\n", 4),
        ("Item,Amount\nA,9\nB,5\nTotal in,14\nC,3\nD,4\nTotal out,7\nProfit,7\n", 8),
        ("Who,Item,Amount\nAnn,A,1\nAnn,B,2\n,Ann's,3\nBob,A,5\nBob,B,9\n", 4),
    ],
)
def test_a_row_that_may_be_a_total_stops_a_sum_of_all_rows(text, row):
    assert f"WHERE rowid <> {row}" in refusal(text)
    assert ask(text, SUM + " WHERE rowid > 0").warnings


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("Status <> 'PAID'", 6),
        ("Status NOT IN ('paid', 'due')", 2),
        ("Status NOT LIKE 'pa%'", 6),
        ("Status = ''", 2),
        ("Status <> ''", 5),
        ("Status IS NULL", 2),
        ("Sent = false", 6),
        ("Date IN ('2026-01-25', '2026-03-01')", 5),
        ("Date = '2026-02'", 2),
        ("Date BETWEEN '2026-01' AND '2026-02'", 3),
        ("Date NOT BETWEEN '2026-01-26' AND '2026-02'", 5),
        ("Date > '2026-02'", 4),
        ("Date LIKE '2026-01%'", 1),
        ("strftime('%m', Date) IN (1, 2)", 3),
        ("Amount IN (1, 4)", 5),
    ],
)
def test_a_condition_misses_no_row(condition, expected):
    text = (
        "Date,Status,Sent,Amount\n"
        "25/01/2026 10:00,Paid,true,1\n26/02/2026,,,2\n01/03/2026,due,false,4\n"
    )
    assert ask(text, f"SELECT sum(Amount) FROM t WHERE {condition}").rows == [[expected]]


@pytest.mark.parametrize("condition", ["= '04/03/2026'", "LIKE '%/03/2026'", "IN ('4 Mar 2026')"])
def test_a_date_that_no_row_could_match_is_refused(condition):
    assert "as YYYY-MM-DD" in refusal(CLEAN, f"{SUM} WHERE Date {condition}")


def test_the_subtotals_of_a_long_table():
    month = "2026-01-01,a,1\n" * 2000 + ",Month,2000\n"
    assert ask("Date,Item,Amount\n" + month * 2 + ",Year,4000", SUM).rows == [[4000, 4000]]


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("date('now')", "2020-03-01"),
        ("current_date", "2020-03-01"),
        ("datetime('now', 'localtime')", "2020-03-01 00:30:00"),
        ("date('now', 'localtime', '-1 day')", "2020-02-29"),
        ("strftime('%Y-%m', 'now')", "2020-03"),
        ("month('now')", 3),
        ("round(julianday('now') - julianday('2020-02-28'))", 2),
        ("'now'", "now"),
    ],
)
def test_now_is_the_persons_time(use, expected):
    assert ask(CLEAN, f"SELECT {use}", now="2020-03-01 00:30:00").rows == [[expected]]
