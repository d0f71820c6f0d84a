"""Words for a mistake in a query's text: where it is, and how to mend it."""

import re
from collections.abc import Iterable

_SHAPE = 'Write, for example: TABLE status, due FROM "Projects" WHERE due SORT due ASC LIMIT 10'
_PLACEHOLDER = "That is a template's placeholder, which is filled in when a note is made"
_AROUND = 60  # characters of a long line that are shown on each side of the place

# Each is a pattern for the text up to the place, one for the text from it, and the advice.
_ADVICE = [
    (
        r"^\s*",
        r"(```)?dataviewjs|\$=|dv\.|(const|let|var|await) ",
        "That is dataviewjs, and JavaScript is never run. Write it as a TABLE, LIST or TASK query",
    ),
    (r"^\s*", r"```", "Give the query without the code fence around it"),
    (
        r"^\s*",
        r"SELECT\b",
        f"This is Dataview's language, not SQL: write TABLE for SELECT. {_SHAPE}",
    ),
    (r"^\s*", r"=", "For an inline expression, write: LIST WITHOUT ID expression LIMIT 1"),
    (r"^\s*", r"TASKS\b", "Write TASK"),
    (r"^\s*", r"", _SHAPE),
    (r"", r"<%|\{\{", _PLACEHOLDER),
    (r"<%[^>]*", r"", _PLACEHOLDER),
    (r"", r"ORDER\s+BY\b", "Write SORT for ORDER BY"),
    (r"\bORDER\s+", r"BY\b", "Write SORT for ORDER BY"),
    (r"\bSORT\s+BY\s+", r"", "Write SORT without BY"),
    (r"", r"GROUP\b(?!\s+BY\b)", 'Write GROUP BY. For a field of that name, write row["group"]'),
    (r"", r"HAVING\b", "Write WHERE for HAVING: it may follow GROUP BY"),
    (r"", r"(OFFSET|JOIN|UNION)\b", "Dataview has no such clause"),
    (r"\bDISTINCT\s+", r"", "For distinct values, use GROUP BY or unique(list)"),
    (r"=", r"=", "Write = for ==, and != for !=="),
    (r"<", r">", "Write != for <>"),
    (r"[&|]", r"[&|]", "Write AND for &&, and OR for ||"),
    (r"", r"['“”‘’`]", 'Put a text in straight double quotes: "text"'),
    (r"", r'"(?:[^"\\]|\\.)*\Z', "This text has no closing quote"),
    (r"\b(FROM|AND|OR)\s+", r"NOT\b", 'Leave a source out with a minus: FROM "Notes" AND -#done'),
    (r"\bNOT\s+", r"", "Write ! for NOT, with no space after it: !completed"),
    (r"", r"(NOT\s+)?(I?LIKE|CONTAINS|INCLUDES)\b", 'Write contains(field, "text")'),
    (r"", r"(NOT\s+)?IN\b", 'Write econtains(list("a", "b"), field)'),
    (r"", r"IS\b", "Write `field = null` or `field != null`"),
    (r"", r"BETWEEN\b", "Write `field >= low AND field <= high`"),
    (r"\bCASE\s+(WHEN\s+)?", r"", "Write choice(condition, a, b)"),
    (r"", r"\?", "Write choice(condition, a, b)"),
    (r"\(\s*", r"\*", "To count, write length(rows) after GROUP BY; GROUP BY true makes one group"),
    (r"\b(TABLE|LIST)\s+", r"\*", "There is no *: name the fields, or leave them out"),
    (r"\w\s*=", r">", "Put a lambda's parameters in brackets: (x) => x + 1"),
    (
        r"\bAS\s+\S+\s+",
        r"(?!FROM\b)\w+\s*(,|\n|FROM\b|\Z)",
        'Put a name with spaces in quotes: AS "Due date"',
    ),
    (r",\s*", r"(FROM|WHERE|GROUP|FLATTEN|LIMIT)\b|\Z|[)\]]", "Remove the comma before it"),
    (
        r"^\s*LIST\b(?:(?!\b(?:FROM|WHERE|GROUP|FLATTEN)\b)[\s\S])*",
        r",|AS\b",
        "LIST takes one value, with no name. For columns, use TABLE",
    ),
    (r"\bGROUP\s+BY\s[^\n]*", r",", "GROUP BY takes one value. For several, give a list: [a, b]"),
    (r"^\s*TASK\s+", r"", "TASK takes no columns. Go on with FROM or WHERE"),
    (r"^\s*CALENDAR\s*", r"", "CALENDAR needs a date: CALENDAR file.day"),
    (r"\n\s*", r"(TABLE|LIST|TASK|CALENDAR)\b", "Give one query at a time"),
    (r"", r"#\s|--", "A comment starts with //"),
    (r"", r"#", 'Outside FROM, a tag is a text: contains(file.tags, "#tag")'),
    (r"", r"-[^\W\d]|-\(", "Only a number takes a minus sign. Write 0 - x, or SORT x DESC"),
    (r"!", r"\s", "Leave no space after !"),
    (r"\w\s+", r"\(", "Leave no space between a function's name and its bracket"),
    (
        r"\b(WHERE|AND|OR|SORT|TABLE)\s+[\w-]+[ \t]+",
        r"\w",
        "Write a field with spaces in lower case with hyphens, as due-date, "
        'or as row["Due date"]. Put commas between columns',
    ),
]
_SOURCES = 'A source is a "folder" or "folder/note" in double quotes, a #tag or a [[link]]'


def explain(text: str, at: int, expected: Iterable[str]) -> str:
    """The message for a query that cannot be parsed beyond `at`."""
    wanted = sorted(each.replace("EOF", "the end") for each in expected)
    wanted = [each for each in wanted if not each.startswith("(?")]
    listed = " or ".join(filter(None, [", ".join(wanted[:-1]), *wanted[-1:]]))
    advice = _advice(text[:at], text[at:])
    if "a source" in wanted and not advice.startswith(("Leave a source", "That is")):
        advice = _SOURCES
    return pointed(text, at, f"expected {listed}", advice)


def pointed(text: str, at: int, problem: str, advice: str = "") -> str:
    """The problem, then its line with a mark below the place, then the advice."""
    start = text.rfind("\n", 0, at) + 1
    before = text[max(start, at - _AROUND) : at].replace("\t", " ")
    after = text[at : at + _AROUND].partition("\n")[0]
    line = text.count("\n", 0, at) + 1
    lines = [
        f"Line {line}, column {at - start + 1} of the query: {problem}.",
        f"  {before}{after}",
        f"  {' ' * len(before)}^",
    ]
    return "\n".join([*lines, f"{advice}."] if advice else lines)


def _advice(before: str, after: str) -> str:
    before = re.sub(r"(?m)^\s*//.*\n", "", before)[-500:]
    for left, right, advice in _ADVICE:
        if re.match(right, after, re.I) and re.search(rf"(?:{left})\Z", before, re.I):
            return advice
    return ""
