"""Parses a SELECT with sqlglot, and writes it again for SQLite with exact arithmetic."""

import re
import unicodedata
from collections.abc import Mapping

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError

from vaultos.errors import UsageError
from vaultos.vault.sheets.arithmetic import SCALE

MAX_LENGTH = 10_000

_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "exact_add",
    exp.Sub: "exact_sub",
    exp.Mul: "exact_mul",
    exp.Div: "exact_div",
    exp.Mod: "exact_mod",
}
_AGGREGATES: dict[type[exp.Expr], str] = {
    exp.Sum: "exact_sum",
    exp.Avg: "exact_avg",
    exp.Median: "exact_median",
}
_DATE_PARTS = {"YEAR": "%Y", "MONTH": "%m", "DAY": "%d", "HOUR": "%H"}
# sqlglot has no class for some of them, such as julianday.
_TIME_FUNCTIONS = (
    exp.Date,
    exp.Datetime,
    exp.Time,
    exp.TsOrDsToTimestamp,
    exp.Anonymous,
    exp.Year,
    exp.Month,
    exp.Day,
)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_PERIOD = re.compile(r"\d{4}(?:-\d\d){0,2}")  # a year, a month or a day
_ISO_PATTERN = re.compile(r"[-0-9:%_ ]*")
_QUOTED = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)\"""")


class Statement:
    """One SELECT, and what it names."""

    def __init__(self, sql: str, now: str = "") -> None:
        self._tree, self._now = _parse(sql), now
        # In lower case. Identifiers also include those of USING, and aliases.
        self.columns = {column.name.lower() for column in self._tree.find_all(exp.Column)}
        self.identifiers = {each.name.lower() for each in self._tree.find_all(exp.Identifier)}
        stars = self._tree.find_all(exp.Star)
        self.has_star = any(not isinstance(star.parent, exp.Count) for star in stars)
        self.adds_up = bool(self._tree.find(*_AGGREGATES))
        self.chooses_rows = bool(self._tree.find(exp.Where, exp.Group, exp.Case))

    def for_sqlite(self, types: Mapping[str, str]) -> str:
        """The SQL to run. `types` has each column's type, by its name in lower case."""
        tree = self._tree.copy()
        try:
            for select in list(tree.find_all(exp.Select)):
                select.set("expressions", [_named(each) for each in select.expressions])
            if self._now:
                _set_clock(tree, self._now)
            for addition in list(tree.find_all(exp.Add, exp.Sub)):
                _count_empty_as_zero(addition, types)
            for test in list(tree.find_all(exp.Between, exp.In)):
                _spell_out(test, types)
            for node in reversed(list(tree.dfs())):  # each before the one that holds it
                _rewrite(node, types)
            sql = tree.sql("sqlite", comments=False, unsupported_level=ErrorLevel.IGNORE)
        except (SqlglotError, RecursionError) as error:
            raise UsageError("The SQL is nested too deeply, or is not SQLite's.") from error
        # SQLite reads a mistyped "name" as text, and would answer with it. It refuses a `name`.
        return _QUOTED.sub(lambda m: m[0] if m[1] is None else quoted(m[1].replace('""', '"')), sql)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _parse(sql: str) -> exp.Query:
    if len(sql) > MAX_LENGTH:
        raise UsageError(f"The SQL is longer than {MAX_LENGTH:,} characters. Shorten it.")
    try:
        parsed = sqlglot.parse(unicodedata.normalize("NFC", sql), "sqlite")
    except ParseError as error:
        near = "".join(each["highlight"] or "" for each in error.errors[:1])
        raise UsageError(
            f"The SQL cannot be read near '{near}'. Write SQLite's SELECT, and put a column's "
            'name in "double quotes".'
        ) from error
    except (SqlglotError, RecursionError) as error:
        raise UsageError("The SQL has an unclosed quote, or is nested too deeply.") from error
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise UsageError("Give one SELECT, such as: SELECT count(*) FROM t. Nothing is changed.")
    return statements[0]


def _named(selected: exp.Expr) -> exp.Expr:
    """A result's column under the name of its expression as given, not as rewritten."""
    if isinstance(selected, exp.Alias | exp.Column | exp.Star):
        return selected
    name = selected.sql("sqlite", comments=False, normalize_functions="lower")
    return exp.Alias(this=selected, alias=exp.to_identifier(name, quoted=True))


def _set_clock(tree: exp.Expr, now: str) -> None:
    """Make 'now' the person's time. SQLite's is UTC, where it may be another day."""
    for node in list(tree.find_all(exp.Literal, exp.CurrentDate, exp.CurrentTimestamp)):
        if not isinstance(node, exp.Literal):
            # sqlglot reads date('now') as the current time at the zone UTC.
            whole = node.parent if isinstance(node.parent, exp.AtTimeZone) else node
            text = now[:10] if isinstance(node, exp.CurrentDate) else now
            whole.replace(exp.Literal.string(text))
        elif isinstance(node.parent, _TIME_FUNCTIONS):
            same = {"now": now, "localtime": "+0 days"}.get(node.name.lower())
            node.set("this", same or node.this)


def _count_empty_as_zero(addition: exp.Expr, types: Mapping[str, str]) -> None:
    """As a spreadsheet does. In SQL, sum(a + b) would skip each row whose b is empty."""
    for side in ("this", "expression"):
        if _is_amount(operand := addition.args[side], types):
            addition.set(side, _call("coalesce", operand, exp.Literal.number(0)))


def _is_amount(node: exp.Expr, types: Mapping[str, str]) -> bool:
    """Whether it is NULL only for want of a number. A missing date or previous row is not 0."""
    if isinstance(node, exp.Mul):
        return _is_amount(node.this, types) or _is_amount(node.expression, types)
    if isinstance(
        node, exp.Paren | exp.Neg | exp.Div | exp.Filter | exp.Round | exp.Abs | exp.Cast
    ):
        return _is_amount(node.this, types)
    return _kind(node, types) == "number" or isinstance(node, exp.Sum)


def _rewrite(node: exp.Expr, types: Mapping[str, str]) -> None:
    if type(node) in _OPERATORS and not isinstance(node.expression, exp.Interval):
        name, left = _OPERATORS[type(node)], node.this
        # SQLite's parser nests about 30 calls, and a month has 31 columns to add.
        is_chain = name == "exact_add" and isinstance(left, exp.Anonymous) and left.name == name
        node.replace(_call(name, *(left.expressions if is_chain else [left]), node.expression))
    elif isinstance(node, exp.Window):
        _rewrite_window(node)
    elif type(node) in _AGGREGATES and not _is_windowed(node):
        node.replace(_call(_AGGREGATES[type(node)], node.this))
    elif isinstance(node, exp.Anonymous) and node.name.lower() == "total":
        raise UsageError("Use sum() in place of total().")
    elif isinstance(node, exp.Round):
        node.replace(_call("exact_round", *filter(None, [node.this, node.args.get("decimals")])))
    elif isinstance(node, exp.Abs | exp.Neg | exp.Floor | exp.Ceil) or _casts_to_number(node):
        if not node.this.is_number:
            node.set("this", _call("exact_number", node.this))
    elif isinstance(node, exp.Year | exp.Month | exp.Day):
        node.replace(_date_part(node.key.upper(), node.this))
    elif isinstance(node, exp.Extract) and node.name.upper() in _DATE_PARTS:
        node.replace(_date_part(node.name.upper(), node.expression))
    elif isinstance(node, exp.Like):
        _rewrite_like(node.this, node.expression, types)
    elif isinstance(node, exp.EQ | exp.NEQ | exp.GT | exp.GTE | exp.LT | exp.LTE):
        is_ordering = not isinstance(node, exp.EQ | exp.NEQ)
        _rewrite_comparison(node.this, node.expression, types, is_ordering)
        _rewrite_comparison(node.expression, node.this, types, is_ordering)


def _spell_out(test: exp.Expr, types: Mapping[str, str]) -> None:
    """Write BETWEEN or IN as the comparisons that it stands for, so that each is rewritten."""
    value = test.this
    kind = "date" if isinstance(value, exp.TimeToStr) else _kind(value, types)
    if kind in (None, "number") or value.find(exp.Between, exp.In):  # nesting would multiply it
        return
    if isinstance(test, exp.Between):
        low = exp.GTE(this=value.copy(), expression=test.args["low"])
        high = exp.LTE(this=value.copy(), expression=test.args["high"])
        test.replace(exp.Paren(this=exp.And(this=low, expression=high)))
    elif kind == "text":  # its list may be longer than SQLite can nest
        if all(item.is_string for item in test.expressions) and test.expressions:
            value.replace(_or_empty(value))
    elif test.expressions:
        each = (exp.EQ(this=value.copy(), expression=item) for item in test.expressions)
        test.replace(exp.Paren(this=exp.or_(*each, copy=False)))


def _rewrite_comparison(
    value: exp.Expr, literal: exp.Expr, types: Mapping[str, str], is_ordering: bool
) -> None:
    """Make a value the literal's kind. SQLite would compare their letters, or find no row."""
    kind = _kind(value, types)
    if kind == "boolean" and literal.is_string and literal.name.lower() in ("true", "false"):
        literal = literal.replace(exp.Boolean(this=literal.name.lower() == "true"))
    if kind == "boolean" and (literal.is_number or isinstance(literal, exp.Boolean)):
        value.replace(_call("coalesce", value.copy(), exp.Literal.number(0)))
    elif literal.is_number:
        if isinstance(value, exp.TimeToStr) or kind == "date" or (kind == "text" and is_ordering):
            value.replace(_call("exact_number", value.copy()))
    elif not (kind and literal.is_string):
        return
    elif not is_ordering and (kind == "text" or not literal.name):
        value.replace(_or_empty(value))
    elif kind == "date" and _PERIOD.fullmatch(literal.name):  # a month includes its last day
        day = _call("date", value.copy())
        value.replace(_call("substr", day, *map(exp.Literal.number, (1, len(literal.name)))))
    elif kind == "date" and literal.name and not _DAY.match(literal.name):
        is_word = not any(map(str.isdigit, literal.name))  # a cell may well hold 'tbc'
        if is_ordering or not is_word:
            raise _not_iso(literal)


def _rewrite_like(value: exp.Expr, pattern: exp.Expr, types: Mapping[str, str]) -> None:
    kind = _kind(value, types)
    if kind == "text":
        value.replace(_or_empty(value))
    elif kind == "date" and pattern.is_string and not _ISO_PATTERN.fullmatch(pattern.name):
        raise _not_iso(pattern)


def _or_empty(column: exp.Expr) -> exp.Expr:
    """The column with '' for NULL. In SQL, Status <> 'paid' would skip a row with no status."""
    filled = _call("coalesce", column.copy(), exp.Literal.string(""))
    return exp.Collate(this=filled, expression=exp.var("NOCASE"))


def _not_iso(literal: exp.Expr) -> UsageError:
    return UsageError(f"Write '{literal.name}' as YYYY-MM-DD, like the dates in t.")


def _kind(value: exp.Expr, types: Mapping[str, str]) -> str | None:
    return types.get(value.name.lower()) if isinstance(value, exp.Column) else None


def _is_windowed(node: exp.Expr) -> bool:
    whole = node.parent if isinstance(node.parent, exp.Filter) else node
    return isinstance(whole.parent, exp.Window) and whole.arg_key == "this"


def _rewrite_window(window: exp.Window) -> None:
    """Sum wholes and fractions apart, as integers.

    A window function written in Python crashes Python 3.11 on an empty frame.
    """
    function = window.this.this if isinstance(window.this, exp.Filter) else window.this
    if not isinstance(function, exp.Sum | exp.Avg):
        return
    if len(list(window.find_all(exp.Window))) > 1:  # each level would double the SQL
        raise UsageError("A window cannot hold another. Compute the inner one in a WITH.")

    def over(aggregate: str, part: str) -> exp.Expr:
        copy = window.copy()
        inner = copy.this.this if isinstance(copy.this, exp.Filter) else copy.this
        inner.replace(_call(aggregate, _call(part, inner.this)))
        return copy

    parts = _call("exact_div", over("sum", "exact_parts"), exp.Literal.number(SCALE))
    result = _call("exact_add", over("sum", "exact_whole"), parts)
    if isinstance(function, exp.Avg):
        result = _call("exact_div", result, over("count", "exact_number"))
    window.replace(result)


def _casts_to_number(node: exp.Expr) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES)


def _date_part(part: str, day: exp.Expr) -> exp.Expr:
    return exp.cast(_call("strftime", exp.Literal.string(_DATE_PARTS[part]), day), "INTEGER")


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))
