"""Compares with Dataview's own library build, under Node.

That build has the grammar, the reading of values, their order and text, and Luxon. It lacks the
functions and clauses, so a function is compared with the JavaScript or Luxon call that it makes.
"""

import json
import os
import random
import subprocess
from datetime import datetime
from itertools import product
from json import dumps as js
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from vaultos.errors import VaultosError
from vaultos.vault.dataview import literals, values
from vaultos.vault.dataview.evaluate import Compiler
from vaultos.vault.dataview.luxon import format_date
from vaultos.vault.dataview.pages import Pages
from vaultos.vault.dataview.syntax import parse
from vaultos.vault.graph import Graph

LIBRARY = os.environ.get("DATAVIEW_LIBRARY", "")  # lib/index.js of npm's obsidian-dataview
ZONE = "America/New_York"

pytestmark = [pytest.mark.full, pytest.mark.skipif(not LIBRARY, reason="set DATAVIEW_LIBRARY")]


@pytest.fixture
def pages(make_vault):
    return Pages(Graph(make_vault({})), datetime.now(ZoneInfo(ZONE)), "")


def check(cases, ours):
    """Each case is what `ours` takes, and the JavaScript that must give the same."""
    done = subprocess.run(
        ["node", Path(__file__).with_name("plugin.js"), LIBRARY],
        input=js([code for _, code in cases]),
        env=os.environ | {"TZ": ZONE, "LC_ALL": "en_US.UTF-8"},
        capture_output=True,
        text=True,
        check=True,
    )
    answers, differences = json.loads(done.stdout.replace("\u202f", " ")), []
    for (case, _), theirs in zip(cases, answers, strict=True):
        try:
            found = ours(case)
        except VaultosError:
            found = "refused"
        if found != (pytest.approx(theirs) if isinstance(theirs, float) else theirs):
            differences.append(f"{case!r}: {found!r}, not {theirs!r}")
    assert not differences, f"{len(differences)} of {len(cases)}:\n" + "\n".join(differences[:25])
    assert answers.count("refused") < len(answers) * 0.9


def check_expressions(pages, cases):
    def evaluate(expression):
        pages.budget.start_row()
        return Compiler(pages, "").compile(parse(f"LIST {expression}").columns[0].tree)({})

    check(cases, evaluate)


def typed(value, pages):
    if isinstance(value, list):
        return [typed(item, pages) for item in value]
    if isinstance(value, datetime):
        return ["date", round(value.timestamp() * 1000)]
    return [values.type_of(value), values.as_text(value, pages.style, pages.budget)]


def shape(query, pages):
    def tree(node):
        below = list(map(tree, node.children))
        if node.kind in ("literal", "date", "duration", "link"):
            return typed(Compiler(pages, "").compile(node)({}), pages)
        if node.kind in ("unary", "binary"):
            return [node.value, *below]
        if node.kind in ("lambda", "object"):
            return [node.kind, list(node.value), *below]
        if node.kind in ("call", "apply"):
            return ["call", *filter(None, [node.value]), *below]
        return node.value if node.kind == "name" else [node.kind, *below]

    def source(node):
        if node.kind in ("incoming", "outgoing"):
            return [node.kind, literals.parse_link(node.value, str).target]
        return [node.value, *map(source, node.children)] if node.children else [*node[:2]]

    def term(keyword, each):
        if keyword in ("WHERE", "LIMIT", "LIST"):
            return tree(each.tree)
        return [each.descending if keyword == "SORT" else each.name, tree(each.tree)]

    return [
        query.kind,
        query.shows_id,
        [term(query.kind, each) for each in query.columns],
        source(query.source) if query.source else ["folder", ""],
        [[keyword, *(term(keyword, each) for each in terms)] for keyword, terms in query.clauses],
    ]


ATOMS = [
    *("a", "due-date", "größe", "评分", "📅", "a_1", "x-1", "sort", "this", "row", "file.name"),
    *("1", "-2.5", "true", "False", "null", '""', r'"a \" \\ \d"', '"//"', "[]", "{}"),
    *("[[A]]", "![[A b#C: d|e]]", "[[A#^b]]", "[[]]", "[[1, 2]]", "dur(1 day, 2h)", "dur(3mo)"),
    *("date(today)", "date( eom )", "date(sow)", "date(start-of-year)", "date(2031-04)"),
    *("date(2031-04-09T08:15)", "date(due)", 'date("x")', "dur(x)", "2031-04-09"),
]
WRONG = ["'a'", "-a", "a b", "a ==", "f (a)", "! a", "#tag", "1.", "(", "limit", "a,", "_a", "a.1"]
SIGNS = [" + ", " - ", "*", " / ", " % ", "=", " != ", "<", " >= ", " and ", "\nOR ", " & ", "|"]
SOURCES = ['"A/b"', '""', "#a/b-c", "#标签", "[[A|b]]", "[[#]]", "outgoing([[A]])", 'csv("a.csv")']


def some_expression(pick, depth):
    def inner():
        return some_expression(pick, depth - 1)

    if pick(range(120)) == 0:
        return pick(WRONG)
    if not depth:
        return pick(ATOMS)
    forms = ["({})", "!{}", "f({}, {})", "g()", "a[{}].b", "[ {},{} ]", '{{k: {}, "l m": {}}}']
    forms += ["m(a, (x) => {})", "((x, y) => {})(1)", "{}", *("{}" + sign + "{}" for sign in SIGNS)]
    return pick(forms).format(inner(), inner())


def some_query(pick):
    def expression():
        return some_expression(pick, pick((0, 1, 2, 3)))

    def source(depth):
        forms = ["{}", "-{}", "!{}", "({})", "{} and {}", "{} OR {}", "{} & {}"]
        return pick(forms).format(source(depth - 1), source(depth - 1)) if depth else pick(SOURCES)

    heads = ["TABLE {}, {}", 'table without id {} AS "A b",\n {} as c', "LIST {}", "CALENDAR {}"]
    heads += ["// note\nTASK", "list WITHOUT ID {}"]
    clauses = ["WHERE {}", "sort {} DESC, {}", "SORT {} ascending", "GROUP BY {}", "LIMIT {}"]
    clauses += ["FLATTEN {} AS x", "group by {} AS y", "// why\nwhere {}"]
    parts = [pick(heads), *(pick(clauses) for _ in range(pick(range(4))))]
    parts = [part.format(expression(), expression()) for part in parts]
    parts[1:1] = [f"FROM {source(pick(range(3)))}"] * pick((0, 1))
    return pick((" ", "\n")).join(parts)


def test_the_grammar(pages):
    pick = random.Random(1).choice
    queries = [some_query(pick) for _ in range(2000)]
    check([(q, f"query({js(q)})") for q in queries], lambda q: shape(parse(q), pages))


FIELDS = [
    *("3", "-3.50", "+3", "1e3", "007", "1,000", "1, 2, 3", "1,", "1, 2,", "1, a", "3 apples"),
    *("true", "True", "TRUE", "null", "nullable", "a, b", '"a", "b"', '"a" b', "#a", "#a, #b/c"),
    *("2031-04", "2031-04-09", "2031-4-9", "2031-13-01", "2031-02-30", "2031-04-09 08:15"),
    *("2031-04-09T08", "2031-04-09T08:15", "2031-04-09T25:61", "2031-04-09T08:15:01.250"),
    *("2031-04-09T08:15Z", "2031-04-09T08:15:00Z", "2031-04-09T08:15:00+5:30", "2031-04-00"),
    *("2031-04-09T08:15:00-08", "2031-04-09T08:15:00[Asia/Tokyo]", "2031-04-09, 2031-04-10"),
    *("7h", "90 min", "1.5 hours", "1h30m", "1 day, 3 hours", "400 days", "5 mice", "-2 wks"),
    *("1 Day", "0s", "8:30", "[[A]]", "![[A.png|30]]", "[[A#B: c]]", "[[A]], [[B|c]]", "[[A]] b"),
    *("[[A#^b]]", r"[[A\|b]]", "[a](b)", "[1, 2]", "1 day, [[A]], 2", "today"),
]


def test_the_values_of_fields(pages):
    for name, read in {
        "inline": literals.inline_value,
        "property": literals.property_value,
    }.items():
        cases = [(text, f"{name}Value({js(text)})") for text in FIELDS]
        check(cases, lambda text, read=read: typed(read(text, pages.zone, str), pages))


TEXTS = ["", " ", "a", "A", "b", "B", "ab", "a b", "a-b", "a_b", "aB", "Ab", "é", "e", "f", "É"]
TEXTS += ["10", "2", "_a", "#a", "(a", "+a", "$a", "~a", "ø", "p", "ß", "st", "я", "Ж", "中", "😀"]
TEXTS += ["→", "あ", "α"]
VALUES = [
    *(js(text, ensure_ascii=False) for text in TEXTS),
    *("null", "true", "false", "0", "1", "-1.5", "0.0000001", "123456789012345678901234"),
    *("date(2031-04-09)", "date(2031-04-09T08:15)", "dur(7 days)", "dur(1 week)", "dur(0s)"),
    *(
        "dur(36 h)",
        "[[a]]",
        "[[B]]",
        "[[a|c]]",
        "[[a#b]]",
        "[[a#^b]]",
        "[]",
        "[1]",
        "[1, [2, null]]",
    ),
    *('["a"]', "{}", "{a: 1}", "{a: 2}", "{a: 1, b: [1]}"),
]


def test_order_truth_and_text(pages):
    cases = [(f"string({a})", f"text(value({js(a)}))") for a in VALUES]
    cases += [(f"!!({a})", f"Values.isTruthy(value({js(a)}))") for a in VALUES]
    for a, b, (sign, test) in product(VALUES, VALUES, {"<": "<", "=": "==", "<=": "<="}.items()):
        order = f"Values.compareValue(value({js(a)}), value({js(b)}))"
        cases.append((f"{a} {sign} {b}", f"{order} {test} 0"))
    check_expressions(pages, cases)


DAYS = ("1984-03-09", "2028-02-29", "2031-01-01", "2031-01-31", "2031-03-01", "2031-12-29")
DAYS += ("2031-03-08T12:30", "2031-03-09T12:00", "2031-11-02T23:05:09.025", "2031-04-30T00:10")
DATES = [f"date({day})" for day in DAYS]
LENGTHS = ("1 day", "29 d", "1 month", "1.5 months", "1 yr", "-3 w", "36 h", "1.25 days", "400 d")
DURATIONS = [f"dur({length})" for length in (*LENGTHS, "1 year 2 mo 3 d 4 h", "100000 s", "1h -5m")]
UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds", "milliseconds")


def test_arithmetic_on_dates_and_durations(pages):
    def of(literal):
        return f"value({js(literal)})"

    lengths = [(f"{a} - {b}", f"between({of(a)}, {of(b)})") for a, b in product(DATES, DATES)]
    lengths += [(a, of(a)) for a in DURATIONS]
    for a, b in product(DURATIONS, DURATIONS):
        lengths.append((f"{a} - {b}", f"normalizeDuration({of(a)}.minus({of(b)}))"))
    for a, by in product(DURATIONS, ("* 3", "/ 4", "* -0.5")):
        lengths.append((f"{a} {by}", f"normalizeDuration({of(a)}.mapUnits(x => x {by}))"))
    cases = [(f"string({ours})", f"text({theirs})") for ours, theirs in lengths]
    for (ours, theirs), unit in product(lengths, UNITS):
        cases.append((f"({ours}).{unit}", f"{theirs}.shiftTo('{unit}').{unit}"))
    for (ours, theirs), form in product(lengths, ("y M d", "hh:mm:ss", "d 'days' h", "w", "S")):
        cases.append((f'durationformat({ours}, "{form}")', f"{theirs}.toFormat({js(form)})"))
    for a, b, (sign, call) in product(DATES, DURATIONS, (("+", "plus"), ("-", "minus"))):
        cases.append((f'dateformat({a} {sign} {b}, "x")', f"{of(a)}.{call}({of(b)}).toFormat('x')"))
    check_expressions(pages, cases)


def test_date_formats(pages):
    tokens = [letter * n for letter in "SusmhHZzadcELMyGkWoqXxDtTfFYQ" for n in range(1, 7)]
    tokens += ["yyyy-MM-dd'T'HH:mm", "kkkk-'W'WW", "'it''s' d", "YYYY-MM-DD", "d 'open"]
    cases = [
        (f'dateformat({day}, "{token}")', f"value({js(day)}).toFormat({js(token)})")
        for day, token in product(DATES, tokens)
    ]
    forms = [
        "MM/dd/yyyy",
        "d.M.yy",
        "yyMMdd",
        "MMMM d, yyyy",
        "d MMM y",
        "yyyy-MM",
        "yyyy",
        "HH:mm",
    ]
    forms += ["kkkk-'W'WW", "EEEE, yyyy-MM-dd", "y-o", "h:mm a", "yyyy-MM-dd HH:mm:ss.SSS ZZ", "DD"]
    forms += ["yyyy-'Q'q", "MM-dd", "D", "EEE"]
    moments = [datetime(2031, 4, 9, 20, 5), datetime(1984, 12, 31)]
    written = [literals.unquote(js(format_by(when, form))) for when in moments for form in forms]
    for text, form in product([*written, "02/30/2031", "april 9, 2031"], forms):
        theirs = f"DateTime.fromFormat({js(text)}, {js(form)}).toISO().slice(0, 16)"
        cases.append((f"""dateformat(date("{text}", "{form}"), "yyyy-MM-dd'T'HH:mm")""", theirs))
    check_expressions(pages, cases)


def format_by(when, form):
    return format_date(when.replace(tzinfo=ZoneInfo("Asia/Tokyo")), form, "en")


def test_functions_that_are_javascripts_own(pages):
    def quoted(text):
        return js(text, ensure_ascii=False).replace("\\n", "\n")  # Dataview has no \n

    cases = []
    patterns = ["", ",", r"\s*", r"(\d)|x", r"\w+", r"\b", "^.", "[^a-z]", "(?<n>a)(b)?", "é|$"]
    for text in map(quoted, ["", "a,b,,c", "ab 12 x3", "café au lait", " a\nb ", "😀 hi"]):
        cases.append((f"length({text})", f"{text}.length"))
        for pattern in map(quoted, patterns) if "😀" not in text else ():
            cases += [
                (f"split({text}, {pattern})", f"{text}.split(RegExp({pattern})).map(s => s || '')"),
                (f"regextest({pattern}, {text})", f"RegExp({pattern}).test({text})"),
                (
                    f'regexreplace({text}, {pattern}, "<$1$&$$>")',
                    f"{text}.replace(RegExp({pattern}, 'g'), '<$1$&$$>')",
                ),
            ]
        for a, b in product((-1, 0, 2, 3.7, 20), repeat=2):
            cases.append((f"substring({text}, {a}, {b})", f"{text}.substring({a}, {b})"))
            cases.append((f'padleft({text}, {a}, "xy")', f"{text}.padStart({a}, 'xy')"))
    for number in (0, 0.5, -0.5, 2.5, -2.5, 1.005, 1234567.891, -0.004, 0.125):
        cases.append((f"round({number})", f"Math.round({number})"))
        cases.append((f"round({number}, 2)", f"parseFloat(({number}).toFixed(2))"))
        cases.append((f"string({number} % 2 / 3)", f"String({number} % 2 / 3)"))
        cases.append((f"string({number} / 0)", f"String({number} / 0)"))
        for code in ("USD", "EUR", "JPY", "CHF", "gbp"):
            theirs = f"Intl.NumberFormat('en', {{style: 'currency', currency: '{code}'}})"
            cases.append((f'currencyformat({number}, "{code}")', f"{theirs}.format({number})"))
    check_expressions(pages, [(ours, code.replace("\n", "\\n")) for ours, code in cases])
