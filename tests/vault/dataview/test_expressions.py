"""Dataview's fields, operators and functions, on one note."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaultos.vault.dataview import QueryError
from vaultos.vault.dataview.functions import FUNCTIONS

FIELDS = {
    'row["Date Read"] = date-read': True,
    "date-read": "2031-03-02",
    "reading-time": "9 hours",
    "lent": ["[[Ada]]", "[[Bo]]"],
    "lent.birthday.year": [1984, 1990],
    "author.country": "US",
    "[[Emma]].rating": 3,
    "[[Gone]].rating": None,
    "size.pages": 412,
    "genres[1] + genres[5]": "classic\\-",
    "[mood, cost]": ["calm", None],
    "this.file.name": "Emma",
    "[file = this.file, file = [[Dune]].file]": [False, True],
    '[contains(file, "ctime"), contains(file, "day")]': [True, False],
    "[file.name, file.folder, file.path, file.ext]": ["Dune", "Books", "Books/Dune.md", "md"],
    "file.link = [[dune]]": True,
    "[file.tags, file.etags]": [["#book/novel", "#book", "#slow"], ["#book/novel", "#slow"]],
    "file.aliases": ["Arrakis"],
    "file.inlinks": ["[[atlas]]", "[[Ada]]"],
    "file.outlinks": ["[[Herbert]]", "[[Ada]]", "[[Bo]]", "[[Ada]]"],
    "[file.starred, this.file.starred]": [True, False],
    "file.frontmatter.author": "[[Herbert]]",
    "[file.day, [[2031-03-01]].file.day]": [None, "2031-03-01"],
    "file.size > 0 and file.mday <= file.mtime and file.cday = striptime(file.ctime)": True,
    "file.lists.task": [True, True, False, False],
    "file.lists.parent": [None, 13, 13, None],
    "file.tasks.due": ["2031-04-20", None],
    "file.tasks.completion": [None, "2031-04-01"],
    "file.tasks.fullyCompleted": [False, True],
    "file.tasks.link": ["[[Dune#^again]]", "[[Dune#Next steps]]"],
    "file.tasks.outlinks": [[], ["[[Ada]]"]],
    "file.tasks[0].children[1].text": "on the shelf",
    'extract(file.tasks[0], "tags", "cost", "line")': {"tags": ["#slow"], "cost": 4, "line": 13},
}
OPERATORS = {
    "1 + 2 * 3 % 4 - -1": 4,
    "true or false and false": False,
    '[null < 0, 5 < "1", "a" < "B", [1] = 1, 1 = true]': [True, True, True, False, False],
    '"ab" * 2 + 1 + date(2031-04-09)': "abab1April 09, 2031",
    "[null + null, date(today) - null, 1 / 0]": [None, None, None],
    "[[1] + [2], {a: 1} + {b: 2}]": [[1, 2], {"a": 1, "b": 2}],
    "[date(sow), date(eom), date(now)]": [
        "2031-04-07",
        "2031-04-30T23:59:59",
        "2031-04-09T08:15:00",
    ],
    "date(2031-01-31) + dur(1 month)": "2031-02-28",
    "date(2031-04-01) - date(2031-03-22)": "1 week, 3 days",
    "(date(today) - [[Ada]].birthday).years > 47": True,
    "[date(today).weekyear, date(today).weekday]": [15, 3],
    "((x, y) => x + y + rating)(1, 2)": 8,
}
CALLS = {
    'object("a", list(1), "b", array())': {"a": [1], "b": []},
    'date(["tomorrow", "soon", [[2031-03-01]]])': ["2031-04-10", None, "2031-03-01"],
    '[date("9.4.31", "d.M.yy"), date("0", "X")]': ["2031-04-09", "1970-01-01T01:00:00"],
    'dur("90 min")': "1 hour, 30 minutes",
    'number(["a 1.5 b", "x"])': [1.5, None],
    "string([1, [true], author])": "1, [true], [[People/Herbert.md|Herbert]]",
    '[link("Emma", "E"), embed(link("a.png")), elink("u", "U")]': [
        "[[Emma|E]]",
        "![[a.png]]",
        "[U](u)",
    ],
    "map([author, dur(1d), size], (x) => typeof(x))": ["link", "duration", "object"],
    "[round(2.5), round(1.256, 2), trunc(-1.5), floor(-1.5), ceil(1.2)]": [3, 1.26, -1, -2, 2],
    "[min(3, null, 2), max([1, 4]), max([])]": [2, 4, None],
    "[minby([1, -3], (x) => x * x), maxby([1, -3], (x) => x * x)]": [1, -3],
    "[sum([1, 2]), product([2, 3]), average([1, 2]), sum([]), sum(4)]": [3, 6, 1.5, None, 4],
    "average([dur(1h), dur(2h)])": "1 hour, 30 minutes",
    '[reduce([9, 2], "-"), reduce([1, null, 2], (a, b) => a + b)]': [7, 3],
    '[contains(genres, "sci"), econtains(genres, "sci"), icontains("AB", "b")]': [
        True,
        False,
        True,
    ],
    '[contains(size, "pages"), contains(lent, [[Bo]]), contains(null, "a")]': [True, True, False],
    'containsword(["a cat", "cats"], "CAT")': [True, False],
    '[sort(["b", null, "A"]), reverse([1, 2]), unique([1, 1, 2])]': [
        [None, "A", "b"],
        [2, 1],
        [1, 2],
    ],
    "[length(null), length(size), nonnull([null, 0]), firstvalue([null, 2])]": [0, 1, [0], 2],
    "[all([]), any(0, 1), none([1], (x) => x > 1)]": [True, True, True],
    '[join(genres), join(genres, "/"), join(3)]': ["scifi, classic", "scifi/classic", "3"],
    "[filter([1, 2], (x) => x > 1), flat([1, [2, [3]]]), slice([1, 2, 3], -2)]": [
        [2],
        [1, 2, [3]],
        [2, 3],
    ],
    r'[regextest("\d", "a1"), regexmatch("\d", "a1"), regextest("a", null)]': [True, False, False],
    r'regexreplace("a-b", "(\w)-(\w)", "$2$1")': "ba",
    'upper(replace(genres, "c", "k")) + lower(["A", null])': ["SKIFI", "KLASSIK", "a", None],
    'split("a1b2c", "(\\d)", 3)': ["a", "1", "b"],
    '[startswith("ab", "a"), endswith("ab", "a")]': [True, False],
    'padleft("7", 3, "0") + padright("a", 2) + substring("😀 hi", 3)': "007a hi",
    'truncate("Hello there!", 8)': "Hello...",
    "[default([1, null], 0), ldefault([null], 0), choice([1, 0], 1, 2)]": [[1, 0], [None], [1, 2]],
    'display(["**a** [b](c)", [[Emma|d]], author])': "a b, d, Herbert",
    '[hash("a", 0), hash("re", "venue", 1)]': [7929297801672961, 8697026808958300],
    "localtime(date(2031-04-09T00:00:00Z))": "2031-04-09T02:00:00",
    "dateformat(date(now), \"cccc d MMM yy, h:mm a 'W'WW\")": "Wednesday 9 Apr 31, 8:15 AM W15",
    "durationformat(dur(26 h), \"d'd' hh\")": "1d 02",
    'currencyformat(1234.5, "EUR")': "€1,234.50",
    "meta([[Emma#^b|c]])": {
        "display": "c",
        "embed": False,
        "path": "Books/Emma.md",
        "subpath": "b",
        "type": "block",
    },
}


@pytest.mark.parametrize("cases", [FIELDS, OPERATORS, CALLS], ids=["fields", "operators", "calls"])
def test_values(run, cases):
    result = run(f'TABLE WITHOUT ID {", ".join(cases)} FROM "Books/Dune"', "Emma")
    assert dict(zip(result.columns, result.rows[0], strict=True)) == cases


def test_every_function_has_a_case():
    assert [name for name in FUNCTIONS if f"{name}(" not in " ".join([*CALLS, *FIELDS])] == []


ATOMS = ["0", "-1.5", "9" * 400, "(0 / 0)", "null", '""', '"a("', '"😀"', "[]", "genres", "size"]
ATOMS += ["author", "date-read", "reading-time", "file.tasks", "row", "((x) => x)", "date(9999-12)"]


def grow(inner):
    arguments = st.lists(inner, min_size=1, max_size=3).map(", ".join)
    return st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/%=<&"), inner),
        st.builds("{}({})".format, st.sampled_from(sorted(FUNCTIONS)), arguments),
        st.builds("({})[{}]".format, inner, inner),
    )


@settings(max_examples=150)
@given(
    st.recursive(st.sampled_from(ATOMS), grow, max_leaves=5)
    | st.text('()[]{}.,!-"1a =>', max_size=9)
)
def test_any_expression_gives_json_or_a_clear_error(run, expression):
    try:
        result = run(f'LIST {expression} FROM "Books/Dune"')
    except QueryError as error:
        assert "query" in str(error)
    else:
        assert b"Dune" in json.dumps(result.to_json(), allow_nan=False, ensure_ascii=False).encode()
