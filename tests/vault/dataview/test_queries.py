"""Whole Dataview queries: sources, clauses, results, warnings and refusals."""

import json
import unicodedata

import pytest

from tests.vault.dataview.conftest import NOTES, NOW
from vaultos.errors import NotFound
from vaultos.vault.dataview import QueryError, run_query
from vaultos.vault.engine import limits

MOOD = """TABLE WITHOUT ID average(rows.mood) FROM "Daily"
WHERE mood AND file.day.month = 3 GROUP BY true"""
BIRTHDAY = """LIST birthday WHERE birthday
FLATTEN dateformat(birthday, "MM-dd") AS day
SORT day < dateformat(date(today), "MM-dd"), day
LIMIT 1"""


def test_the_average_mood_in_march(run):
    result = run(MOOD)
    assert (result.rows, result.warnings) == ([[3.5]], [])
    assert result.sources == result.paths == ["Daily/2031-03-01.md", "Daily/2031-03-02.md"]


def test_whose_birthday_is_next(run):
    result = run(BIRTHDAY)
    assert str(result) == "- [[Bo]]: 1990-04-30\n\n1 of 3 rows"
    assert not result.warnings


def test_sources(run):
    cases = {
        "#BOOK": "Dune Emma",
        "#book/novel or #none": "Dune",
        '"Books/" and -#book': "atlas",
        '"People/Bo" OR "People/Ada.md"': "Bo Ada",
        '!("Books" | "Daily") & [[Dune]]': "Ada",
        "[[]]": "atlas Ada",
        "[[Unwritten]]": "atlas",
        "outgoing([[Dune]])": "Ada Bo Herbert",
        '"Book"': "",
    }
    for source, names in cases.items():
        rows = run(f"LIST WITHOUT ID file.name FROM {source}", this="Dune").rows
        assert [name for [name] in rows] == names.split(), source


def test_clauses_run_in_the_order_written(run):
    cases = {
        'list from "Books" sort file.name': [["[[atlas]]"], ["[[Dune]]"], ["[[Emma]]"]],
        'LIST WITHOUT ID rating FROM "Books" SORT rating DESC': [[5], [3], [None]],
        "LIST WITHOUT ID rating LIMIT 2 SORT rating LIMIT 1": [[3]],
        'LIST FROM "Books" WHERE rating FROM #slow': [["[[Dune]]"]],
        "LIST SORT rating DESC LIMIT 1": [["[[Dune]]"]],
        "TABLE rows.file.name WHERE genres FLATTEN genres GROUP BY genres": [
            ["classic", ["Dune", "Emma"]],
            ["scifi", ["Dune"]],
        ],
        "// a\nTABLE n\nGROUP BY file.folder AS f // b\nFLATTEN length(rows) AS n WHERE n > 3": [
            ["Daily", 4]
        ],
        "LIST rows.key GROUP BY file.folder GROUP BY length(rows)": [
            [3, ["Books", "People"]],
            [4, ["Daily"]],
        ],
        "LIST L.mood FLATTEN file.lists AS L WHERE L.mood = 4": [["[[2031-03-02]]", 4]],
        'CALENDAR date-read FROM "Books"': [["[[Dune]]", "2031-03-02"]],
        'TABLE WITHOUT ID item-name, price * 2, day.year FROM csv("Prices.csv")': [
            ["tea", 5, 2031],
            ["jam, red", 8, None],
        ],
    }
    for text, rows in cases.items():
        assert run(text).rows == rows, text


def test_a_table_as_markdown_and_json(run):
    result = run('TABLE rating AS "Out of 5", "a|\nb" AS c FROM #book SORT rating LIMIT 1')
    assert str(result).splitlines() == [
        "| File | Out of 5 | c |",
        "| --- | --- | --- |",
        "| [[Emma]] | 3 | a\\| b |",
        "",
        "1 of 2 rows",
    ]
    columns = ["File", "Out of 5", "c"]
    assert result.to_json() == {"columns": columns, "rows": [["[[Emma]]", 3, "a|\nb"]], "total": 2}


def test_tasks_inherit_fields_and_show_what_is_below_them(run):
    assert [row[1] for row in run("TASK WHERE rating > 2").rows] == [14, 15]
    result = run("TASK GROUP BY file.name LIMIT 1")
    assert result.columns == ["file.name", "File", "line", "status", "text"]
    assert str(result).splitlines() == [
        "## Dune",
        "- [ ] Reread #slow 📅 2031-04-20 [cost:: 4] ^again (Books/Dune.md:14)",
        "  - [x] Find it, ask [[Ada]] ✅ 2031-04-01 (Books/Dune.md:15)",
        "  - on the shelf (Books/Dune.md:16)",
        "",
        "2 of 3 tasks",
    ]


def test_sources_hold_the_notes_that_links_led_to(run):
    result = run("TABLE [[Bo]].birthday, file.inlinks FROM #book WHERE author.country", "Emma")
    assert result.paths == ["Books/Dune.md"]
    names = {path.split("/")[1][:-3] for path in result.sources}
    assert names == {"Dune", "Emma", "Bo", "Herbert", "Ada", "atlas"}


def test_the_plugins_settings_are_obeyed(make_vault):
    settings = {"defaultDateFormat": "d/M", "renderNullAs": "", "tableIdColumnName": "Note"}
    vault = make_vault({"A.md": "", ".obsidian/plugins/dataview/data.json": json.dumps(settings)})
    result = run_query(vault, 'TABLE "" + date(2031-04-09) + null AS x')
    assert (result.columns, result.rows) == (["Note", "x"], [["[[A]]", "9/4"]])


def test_notes_as_people_save_them(make_vault):
    notes = NOTES | {"Café.md": "Durée:: 2\nplat:: crème\n- [ ] Thé [[Café]]"}
    queries = [MOOD, BIRTHDAY, "TASK", 'LIST durée FROM "Café" WHERE plat = "crème"']

    def answers(files):
        found = str([run_query(make_vault(files), text, now=NOW).rows for text in queries])
        return unicodedata.normalize("NFC", found)

    clean = answers(notes)
    assert "['[[Café]]', 2]" in clean
    saved = {
        p: "\ufeff" + unicodedata.normalize("NFD", t).replace("\n", "\r\n")
        for p, t in notes.items()
    }
    assert answers(saved) == clean


def test_warnings(run):
    cases = {
        "TABLE ratign": "no note has the field `ratign` (did you mean rating?)",
        "TABLE rows.Rating GROUP BY true": "(did you mean rating?)",
        "LIST SORT mtime": "(did you mean file.mtime?)",
        "LIST WHERE birthday > today": "(did you mean date(today)?)",
        "LIST file.nmae": "there is no file.nmae (did you mean name?)",
        "TABLE rating GROUP BY author": "write rows.rating",
        'LIST FROM "books"': "(did you mean Books?)",
        "LIST WHERE rating < 4": "null is less than everything",
        "LIST WHERE birthday > 1980-01-01": "write date(1980-01-01)",
        'LIST WHERE birthday > "1980-01-01"': "a date is compared with a string",
        "LIST WHERE rating FROM #book": "FROM was applied first",
        "LIST rows.length GROUP BY true": "write length(rows)",
        "LIST this.rating": "no note was given as `this`",
        "LIST rating * 2": "left out a row: cannot work out null * number",
        "LIST (date(today) - birthday).days": "For exact days",
    }
    for text, warning in cases.items():
        assert warning in " ".join(run(text).warnings), text
    assert not run("TASK WHERE cost AND due AND due < date(eoy) SORT rating").warnings


def test_a_mistake_is_pointed_at(run):
    with pytest.raises(QueryError) as raised:
        run("TABLE rating\nWHERE rating == 5")
    assert str(raised.value).splitlines() == [
        "Line 2, column 15 of the query: expected a value.",
        "  WHERE rating == 5",
        "                ^",
        "Write = for ==, and != for !==.",
    ]


def test_mistakes_come_with_advice(run):
    cases = {
        "": "Write, for example",
        "SELECT * FROM books": "write TABLE for SELECT",
        'dv.pages("#book")': "dataviewjs",
        "```dataviewjs\nx\n```": "dataviewjs",
        "TABLE * FROM #book": "There is no *",
        "LIST FROM #book ORDER BY rating": "Write SORT for ORDER BY",
        "LIST ORDER BY rating": "Write SORT for ORDER BY",
        "LIST FROM #book SORT BY rating": "SORT without BY",
        "LIST FROM Books": 'a "folder" or',
        "LIST FROM 'Books'": 'a "folder" or',
        "LIST FROM #a AND NOT #b": "with a minus",
        "LIST WHERE a = 'b'": "double quotes",
        'LIST WHERE a = "b': "no closing quote",
        "LIST WHERE a && b": "Write AND",
        "LIST WHERE NOT a": "Write ! for NOT",
        "LIST WHERE a IS NULL": "field = null",
        'LIST WHERE a LIKE "b"': "contains(",
        "CALENDAR FROM #b": "needs a date",
        "LIST WHERE a # why": "starts with //",
        'LIST FROM "<% a("b") %>"': "placeholder",
        "LIST WHERE contains(tags, #b)": "a tag is a text",
        "LIST a, b": "use TABLE",
        "TABLE a, FROM #b": "Remove the comma",
        "TABLE a AS Due date FROM #b": "in quotes",
        "TABLE Due Date": "due-date",
        "TABLE a GROUP BY b, c": "give a list",
        "TABLE count(*)": "length(rows)",
        "TABLE avg(rating)": "Use average(list)",
        "TABLE lenght(genres)": "The nearest is length(array)",
        "TABLE genres.contains(1)": "Write contains(value, ...)",
        "TABLE map(genres, x => x)": "in brackets",
        "TABLE round()": "Write round(number, number?)",
        "TABLE date(2031-13-01)": "is not a date",
        'TABLE lower(rating) FROM "Books/Dune"': "lower(number) does not fit lower(string)",
        'LIST sum(rows.mood) FROM "Daily" GROUP BY true': "nonnull(list)",
        'LIST LIMIT "a"': "needs a number",
        'LIST FROM csv("Gone.csv")': "no CSV file",
    }
    for text, advice in cases.items():
        with pytest.raises(QueryError) as raised:
            run(text)
        assert advice in str(raised.value), text
    with pytest.raises(NotFound, match="for `this`"):
        run("LIST", this="Gone")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("LIST " + 'FLATTEN split("a" * 99, "") AS x ' * 9, "more than 500,000 rows"),
        ('LIST "ab" * 999999', "grows past"),
        ('LIST padleft("", 9999999999)', "grows past"),
        ('LIST x FLATTEN "ab" AS x ' + "FLATTEN x + x AS x " * 40, "steps"),
        ("LIST x FLATTEN 1 AS x " + "FLATTEN {a: x, b: x} AS x " * 60, "steps"),
        (
            'LIST map(x, (a) => map(x, (b) => length(x + x))) FLATTEN [split("a" * 999, "")] AS x',
            "steps",
        ),
        ('LIST regextest("(a|aa)+$", "a" * 99 + "!")', "too slow"),
        ("LIST " + "(" * 900 + "1" + ")" * 900, "nested"),
        ("LIST " + "1 + " * 3000 + "1", "longer than"),
    ],
    ids=lambda value: value[:24],
)
def test_a_runaway_query_is_refused(run, monkeypatch, text, limit):
    monkeypatch.setattr(limits, "MAX_STEPS_PER_ROW", 50_000)
    with pytest.raises(QueryError, match=limit):
        run(text)


def test_a_long_chain_of_choices_is_within_the_limits(run):
    chain = "".join(f"choice(rating = {n}, {n}, " for n in range(45, 0, -1)) + "0" + ")" * 45
    assert run(f'LIST WITHOUT ID {chain} FROM "Books/Dune"').rows == [[5]]


def test_names_are_in_the_vaults_language(make_vault):
    vault = make_vault({"Agent/Settings.md": "---\nlocale: fr\n---\n"})
    text = 'LIST WITHOUT ID dateformat(date("9 avril 2031", "d MMMM y"), "cccc DDD")'
    assert run_query(vault, text).rows == [["mercredi 9 avril 2031"]]
