import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaultos.vault.bases import BaseError, evaluate_base
from vaultos.vault.bases.functions import GLOBALS, METHODS
from vaultos.vault.engine import limits

NOW = datetime(2031, 4, 9, 8, 15, 30, tzinfo=ZoneInfo("Europe/Berlin"))
NOTE = """\
---
price: 2.5
Due: 2031-04-19
at: 2031-04-09T05:00:00Z
author: "[[Ada|Lady L]]"
people: ["[[People/Ada]]", "[[Nobody]]"]
genre: Jazz
code: 2031-01-01
monthly-uses: 4
评分: 5
size: {width: 3}
tags: [Book/Old]
---
![[cover.png]] #inline
"""
FILES = {
    "In/Deep/Row.md": NOTE,
    "People/Ada.md": "---\nborn: 1815\n---\n[[Row]]",
    "cover.png": "",
    ".obsidian/types.json": '{"types": {"genre": "multitext", "code": "text"}}',
}


@pytest.fixture
def run(make_vault):
    vault = make_vault(FILES)

    def run(expression, **formulas):
        base = {
            "filters": 'file.name == "Row"',
            "formulas": {"x": expression, **formulas},
            "views": [{"order": ["formula.x"]}],
        }
        (vault.root / "Q.base").write_text(json.dumps(base, ensure_ascii=False), "utf-8")
        return evaluate_base(vault, "Q.base", this="Ada", now=NOW)

    return run


CASES = {
    "[1 + 2 * 3, (1 + 2) * 3, 8 - 2 - 1, 7 / 2, -7 % 3, 1 / 0]": [7, 9, 5, 3.5, -1, None],
    "[!0 && 1 < 2, false || 2 >= 3, true || false && false]": [True, False, True],
    r"""'it\'s ' + 2 + "\n" + true""": "it's 2\ntrue",
    '[price, note.price, note["monthly-uses"], 评分, size.width, PRICE]': [2.5, 2.5, 4, 5, 3, 2.5],
    "[gone, gone + 1, gone > 0, gone < 0, gone == null]": [None, None, False, False, True],
    '[gone.isEmpty(), gone.lower(), gone.x, gone + "1d", list(gone)]': [True, None, None, None, []],
    '[if(price, "a", 1 / nothing), if("", 1), if([], 1, 2)]': ["a", None, 2],
    '[number("3.4"), number(true), min(3, 1), max(3, 1)]': [3.4, 1, 1, 3],
    '[escapeHTML("<&>"), html("<b>"), icon("x"), image("u")]': ["&lt;&amp;&gt;", "<b>", "x", "u"],
    '[1.isTruthy(), 12.toString(), "a".isType("string"), due.isType("date")]': [
        True,
        "12",
        True,
        True,
    ],
    "[random() >= 0 && random() < 1, not(empty(price))]": [True, True],
    # Texts
    '["abc".contains("B"), "abc".containsAll("a", "z"), "abc".containsAny("a", "z")]': [
        False,
        False,
        True,
    ],
    '["abc".startsWith("ab"), "abc".endsWith("ab"), "".isEmpty(), "abc".length]': [
        True,
        False,
        True,
        3,
    ],
    '["AB".lower(), "it\'s on".title(), " a ".trim(), "ab".repeat(2)]': [
        "ab",
        "It's On",
        "a",
        "abab",
    ],
    '["abc".reverse(), "hello".slice(1, -1), "a,b,c".split(",", 2)]': ["cba", "ell", ["a", "b"]],
    '["a:b:c".replace(":", "-"), "a:b:c".replace(/:/, "-")]': ["a-b-c", "a-b:c"],
    r'"A1 b2".replace(/([a-z])(?<n>\d)/gi, "$<n>$1$$")': "1A$ 2b$",
    r'[/^\d+[/]$/.matches("12/"), "a1b".split(/\d/), 8 / 2 / 2]': [True, ["a", "b"], 2],
    # Numbers
    "[(-5).abs(), 2.1.ceil(), 2.9.floor(), 2.5.round(), (-2.5).round()]": [5, 3, 2, 3, -2],
    "[(7 / 3).round(2), price.toFixed(0), price.toFixed(2)]": [2.33, "3", "2.50"],
    # Lists and objects
    "[1, 2, 3, 4].filter(value > 2).map(value * 10 + index)": [30, 41],
    "[[1, 2, 3].reduce(acc + value, 10), [1][5], [1, [2]].flat()]": [16, None, [1, 2]],
    '[["b10", "B2", "a"].sort(), [1, 2, 1].unique().reverse()]': [["a", "B2", "b10"], [2, 1]],
    '[[1, 2].join("-"), [1, 2].slice(1), [1, 2].containsAll([2, 1])]': ["1-2", [2], True],
    "[[1, 3].mean(), [1, 2, 9].median(), [1, 3].stddev(), [1, null].sum()]": [2, 2, 1, 1],
    '[{"a": 1, b: 2}.keys(), size.values(), {}.isEmpty()]': [["a", "b"], [3], True],
    '[genre, genre == "Jazz", genre.contains("Ja"), code.isType("string")]': [
        ["Jazz"],
        True,
        False,
        True,
    ],
    # Dates
    "[now(), today(), at, now().time()]": [
        "2031-04-09T08:15:30",
        "2031-04-09",
        "2031-04-09T07:00:00",
        "08:15:30",
    ],
    'date("2024-12-01") + "1M" + "4h" + "3m"': "2025-01-01T04:03:00",
    '[date("2031-01-31") + "1 month", due - "2w", due + duration("1d") * 2]': [
        "2031-02-28",
        "2031-04-05",
        "2031-04-21",
    ],
    '[due > today(), due == "2031-04-19", due < "2031-04-20", at.date() == today()]': [True] * 4,
    "[(due - today()).days, (due - today()) / 86400000, due - today()]": [10, 10, "10 days"],
    '[(date("2031-04-01") - "2031-03-01").days, (now() - "2001-01-01").years.floor()]': [
        31,
        30,
    ],
    '[date("2031-03-30") + "24h", date("2031-03-30") + "1d"]': [
        "2031-03-31T01:00:00",
        "2031-03-31",
    ],
    '[due.year, due.month, due.day, at.hour, due.format("ddd Do MMM")]': [
        2031,
        4,
        19,
        7,
        "Sat 19th Apr",
    ],
    "[due.relative(), at.relative(), number(date('1970-01-01 01:00:01'))]": [
        "in 10 days",
        "an hour ago",
        1000,
    ],
    # Files and links
    "[file.name, file.basename, file.ext, file.folder, file.path]": [
        "Row",
        "Row",
        "md",
        "In/Deep",
        "In/Deep/Row.md",
    ],
    '[file.inFolder("In"), file.inFolder("Deep"), file.hasProperty("due")]': [True, False, True],
    '[file.hasTag("x", "book"), file.hasTag("old"), tags.contains("#book/old")]': [
        True,
        False,
        True,
    ],
    '[file.tags, file.tags.contains("inline")]': [["#Book/Old", "#inline"], True],
    "[file.embeds, file.backlinks, file.links.unique().length]": [
        ["[[cover.png]]"],
        ["[[Ada]]"],
        3,
    ],
    '[author == this, author == people[0], people.contains(link("Nobody")), author == people[1]]': [
        True,
        True,
        True,
        False,
    ],
    '[file.hasLink(this), file.hasLink("Nobody"), file.hasLink("Q.base"), author.linksTo(file)]': [
        True,
        True,
        False,
        True,
    ],
    '[author.asFile().properties.born, this.born, this.file.name, file("Nobody")]': [
        1815,
        1815,
        "Ada",
        None,
    ],
    '[file.asLink("it"), link("https://example.com"), author.contains("Ad")]': [
        "[[Row|it]]",
        "https://example.com",
        True,
    ],
}


@pytest.mark.parametrize("expression", CASES)
def test_values(run, expression):
    result = run(expression)
    assert result.warnings == []
    assert json.dumps(result.rows[0].values["formula.x"]) == json.dumps(CASES[expression])


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("if(false, teleport(1))", r"teleport\(\) is not supported"),
        ("gone.contians(1)", r"contians\(\) is not supported \(did you mean contains"),
        ('__import__("os")', r"__import__\(\) is not supported"),
        ("file.colour", "file.colour is not supported"),
        ("formula.missing", "formula.missing is not defined"),
        ("if(1)", "cannot take 1 argument"),
        ("price.round(1, 2)", "cannot take 2 arguments"),
        ("price = 2", "expected an operator at character 7"),
        ("(1 + ", "expected a value at the end"),
        ("/(/.matches(1)", "not a regular expression"),
        ("/(?R)/.matches(1)", "JavaScript lacks"),
        ("/((a{999}){999}){999}/.matches(1)", "repeats too much"),
        ('/(a|aa)+$/.matches("a".repeat(99) + "b")', "too slow"),
        ('"ab".repeat(1e12)', "grows past"),
        ('"a".repeat(9999).replace(/a/g, "b".repeat(9999))', "grows past"),
        ('"a".repeat(99).split("").reduce(acc + acc, "a")', "grows past"),
        ('"a".repeat(99).split("").reduce([acc, acc], 1)', "grows past"),
        ('"a".repeat(999).split("").reduce([acc], 1)', "nested more than"),
        pytest.param("(" * 500 + "1" + ")" * 500, "nested more than", id="brackets"),
        pytest.param("1" + "+1" * 500, "nested more than", id="chain"),
        pytest.param("1" * 10_001, "longer than", id="long"),
    ],
)
def test_refusals(run, expression, error):
    with pytest.raises(BaseError, match=error):
        run(expression)


def test_the_work_for_one_row_is_bounded(run, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS_PER_ROW", 5000)
    with pytest.raises(BaseError, match="steps"):
        run("formula.many.map(formula.many.map(1).length)", many='"a".repeat(100).split("")')


def test_formulas_build_on_each_other_but_not_in_a_cycle(run):
    assert run("formula.y * 2", y="price", unused="broken(").rows[0].values == {"formula.x": 5}
    with pytest.raises(BaseError, match="cycle: x -> y -> x"):
        run("formula.y", y="if(false, formula.x)")
    with pytest.raises(BaseError, match="nested"):
        run('formula["" + "x"]')


def test_a_long_chain_of_ifs_is_within_the_limits(run):
    chain = "".join(f"if(评分 == {n}, {n}, " for n in range(45, 0, -1)) + "0" + ")" * 45
    assert run(chain).rows[0].values == {"formula.x": 5}


@pytest.mark.parametrize(
    ("expression", "warning"),
    [
        ("price.lower()", "number has no function lower()"),
        ("price.__class__", "has no field '__class__'"),
        ('date("soon")', "'soon' is not a date"),
        ('due + "99999y"', "out of range"),
        ("people * 2", "list * number"),
    ],
)
def test_a_value_that_does_not_fit_empties_its_cell_and_is_named(run, expression, warning):
    result = run(expression)
    assert result.rows[0].values == {"formula.x": None}
    assert warning in result.warnings[0]
    assert "Row.md" in result.warnings[0]


ATOMS = [
    *(
        "0",
        "-1.5",
        "1e308",
        "1e999",
        "null",
        "true",
        '""',
        '"1d"',
        '"a b"',
        '"\\ud800"',
        "/a/g",
        "[]",
    ),
    *(
        "due",
        "at",
        "author",
        "people",
        "size",
        "tags",
        "file",
        "this",
        "value",
        "(due - at)",
        "评分",
    ),
]
NAMES = sorted({*(name for table in METHODS.values() for name in table), "map", "filter", "reduce"})


def grow(inner):
    arguments = st.lists(inner, max_size=2).map(", ".join)
    signs = st.sampled_from(["+", "-", "*", "/", "%", "==", "<", "&&"])
    return st.one_of(
        st.builds("({} {} {})".format, inner, signs, inner),
        st.builds("({}).{}({})".format, inner, st.sampled_from(NAMES), arguments),
        st.builds("{}({})".format, st.sampled_from(sorted(GLOBALS)), arguments),
        st.builds("({})[{}]".format, inner, inner),
        st.builds("[{}]".format, arguments),
    )


@settings(max_examples=300)
@given(
    st.recursive(st.sampled_from(ATOMS), grow, max_leaves=5)
    | st.text("()[]{}.,:!-+/\\\"' 1ae&|=<", max_size=12)
)
def test_any_expression_gives_json_or_a_clear_error(run, expression):
    try:
        result = run(expression)
    except BaseError as error:
        assert str(error).startswith("Q.base")
    else:
        assert (
            b"Row.md" in json.dumps(result.to_json(), allow_nan=False, ensure_ascii=False).encode()
        )
