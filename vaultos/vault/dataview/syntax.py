"""The grammar of Dataview's queries."""

import re
import unicodedata
from collections.abc import Generator
from functools import partial, reduce
from typing import Any, NamedTuple

import parsy
from parsy import Parser, alt, generate, seq

from vaultos.vault.dataview import literals
from vaultos.vault.dataview.mistakes import explain
from vaultos.vault.engine.limits import MAX_EXPRESSION_LENGTH, QueryError
from vaultos.vault.engine.tree import Node, branch

Steps = Generator[Parser, Any, Any]


class Term(NamedTuple):
    """An expression in a query."""

    tree: Node
    name: str  # what follows AS, or else its own text
    descending: bool = False  # in SORT


class Clause(NamedTuple):
    """One step of a query."""

    keyword: str  # WHERE, SORT, GROUP BY, FLATTEN or LIMIT
    terms: list[Term]  # only SORT has more than one


class Query(NamedTuple):
    """A parsed query."""

    text: str
    kind: str  # TABLE, LIST, TASK or CALENDAR
    shows_id: bool
    columns: list[Term]
    source: Node | None  # its leaves are tag, folder, csv, incoming and outgoing
    clauses: list[Clause]
    has_late_source: bool  # FROM follows another clause, which the plugin refuses


def parse(text: str) -> Query:
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise QueryError(f"it is longer than {MAX_EXPRESSION_LENGTH:,} characters")
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")).encode(errors="replace").decode()
    text = unicodedata.normalize("NFC", text)
    try:
        return Query(text, *_query.parse(text))
    except parsy.ParseError as error:
        raise Mistake(explain(text, error.index, error.expected)) from None


class Mistake(QueryError):
    """A mistake at one place in a query's text. Its message is whole."""


_IN_NAME = rf"[\w{literals.EMOJI}-]"
_NAME = rf"(?:[^\W\d_]|[{literals.EMOJI}]){_IN_NAME}*"
_END = rf"(?!{_IN_NAME})"
_SPACE = r"(?>(?:\s|//[^\n]*)*)"
_RESERVED = "FROM|WHERE|LIMIT|GROUP|FLATTEN"
# `and` binds no tighter than `or`.
_LEVELS = ("& |", "= != < > <= >=", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None}


def _token(pattern: str, description: str, group: int = 0) -> Parser:
    return parsy.regex(pattern, group=group).desc(description)


_space = parsy.regex(_SPACE)


def _mark(mark: str) -> Parser:
    return _space >> parsy.string(mark).desc(f"`{mark}`") << _space


def _closer(mark: str) -> Parser:
    return _space >> parsy.string(mark).desc(f"`{mark}`")


def _keyword(words: str) -> Parser:
    pattern = words.replace(" ", r"\s+")
    return _space >> _token(rf"(?i:{pattern})(?!\w)", words).result(words) << _space


def _sign(text: str) -> str:
    return {"and": "&", "or": "|"}.get(text.lower(), text)


_name = _token(_NAME, "a name")
_text = _token(literals.TEXT, "a text in double quotes").map(literals.unquote)
_AND_OR = r"(?i:and|or)(?![^\W\d])|[&|]"
_operator = _space >> _token(rf"{_AND_OR}|[<>!]=|[-+*/%<>=]", "an operator").map(_sign) << _space


@generate
def _expression() -> Steps:
    operands, signs = [(yield _operand)], list[str]()

    def join_last() -> None:
        right = operands.pop()
        operands.append(branch("binary", signs.pop(), operands.pop(), right))

    while sign := (yield _operator.optional()):
        while signs and _PRECEDENCE[signs[-1]] >= _PRECEDENCE[sign]:
            join_last()
        signs.append(sign)
        operands.append((yield _operand))
    while signs:
        join_last()
    return operands[0]


@generate
def _operand() -> Steps:
    node = (yield _leaf.optional()) or (yield from _nested())
    while opener := (yield _token(r"[.\[(]", "an operator").optional()):
        if opener == ".":
            node = branch("index", None, node, Node("literal", (yield _name)))
        elif opener == "[":
            yield _space
            node = branch("index", None, node, (yield _expression))
            yield _closer("]")
        elif node.kind == "name":
            node = branch("call", node.value, *(yield from _items(")")))
        else:
            node = branch("apply", None, node, *(yield from _items(")")))
    return node


def _items(closer: str, keys: list[str] | None = None) -> Steps:
    """Expressions with commas between them, up to a bracket. In an object, each has a key."""
    found: list[Node] = []
    yield _space
    while not (yield _closer(closer).optional()):
        if found:
            yield _mark(",")
        if keys is not None:
            keys.append((yield (_name | _text) << _mark(":")))
        found.append((yield _expression))
    return found


def _value(pattern: str, kind: str, group: int = 0) -> Parser:
    return _token(pattern, "a value", group).map(lambda text: Node(kind, text))


def _opener(pattern: str) -> Parser:
    return _token(pattern, "a value")


def _nested() -> Steps:
    """An operand that holds others. It is no parser of its own, which would deepen the stack."""
    parameters = rf"\(\s*(?:{_NAME}(?:\s*,\s*{_NAME})*\s*)?\)\s*=>"
    opener = yield _opener(rf"{parameters}|[(!\[{{]")
    if opener == "!":
        return branch("unary", "!", (yield _operand))
    if opener == "[":
        return branch("list", None, *(yield from _items("]")))
    if opener == "{":
        keys: list[str] = []
        members = yield from _items("}", keys)
        return branch("object", tuple(keys), *members)
    yield _space
    node = yield _expression
    if opener != "(":
        return branch("lambda", tuple(re.findall(_NAME, opener)), node)
    yield _closer(")")
    return node


_leaf = alt(
    _value(rf"date\(\s*({'|'.join(literals.DATE_WORDS)}|{literals.DATE})\s*\)", "date", 1),
    _value(rf"dur\(\s*({literals.DURATION})\s*\)", "duration", 1),
    _opener(rf"(?:{'|'.join(_CONSTANTS)}){_END}").map(lambda w: Node("literal", _CONSTANTS[w])),
    _value(rf"(?!(?i:{_RESERVED}){_END}){_NAME}", "name"),
    _opener(literals.TEXT).map(lambda text: Node("literal", literals.unquote(text))),
    _opener(literals.NUMBER).map(lambda text: Node("literal", float(text))),
    _value(literals.LINK, "link"),
)


@generate
def _source() -> Steps:
    node = yield _one_source
    while sign := (yield (_space >> _token(_AND_OR, "AND, OR") << _space).optional()):
        node = branch("binary", _sign(sign), node, (yield _one_source))
    return node


@generate
def _one_source() -> Steps:
    opener = yield _token(r'[-!(]|outgoing\(|csv\(|(?=["#]|\[\[)', "a source")
    link = _token(literals.LINK, "a [[link]]")
    if opener in ("-", "!"):
        return branch("unary", "!", (yield _one_source))
    if not opener:
        tag = _token(literals.TAG, "a source")
        leaves = _text.tag("folder") | tag.tag("tag") | link.tag("incoming")
        return Node(*(yield leaves))
    inner = {
        "(": _source,
        "outgoing(": link.map(lambda text: Node("outgoing", text)),
        "csv(": _text.map(lambda text: Node("csv", text)),
    }
    return (yield _space >> inner[opener] << _closer(")"))


@Parser
def _term(text: Any, start: int) -> Any:
    def named(node: Node, end: int) -> Term:
        return Term(node, "".join(line.strip() for line in text[start:end].split("\n")))

    return seq(_expression, parsy.index).combine(named)(text, start)


def _renamed(term: Term, name: str | None) -> Term:
    return term if name is None else term._replace(name=name)


def _directed(term: Term, direction: str) -> Term:
    return term._replace(descending=direction.upper().startswith("D"))


_named_term = seq(_term, (_keyword("AS") >> (_name | _text)).optional()).combine(_renamed)
_direction = _space >> _token(r"(?i:(?:ASC|DESC)(?:ENDING)?)(?!\w)", "ASC, DESC")
_sort_term = seq(_term, _direction.optional("")).combine(_directed)
_clause = alt(
    seq(_keyword("WHERE"), _term.times(1)),
    seq(_keyword("SORT"), _sort_term.sep_by(_mark(","), min=1)),
    seq(_keyword("GROUP BY"), _named_term.times(1)),
    seq(_keyword("FLATTEN"), _named_term.times(1)),
    seq(_keyword("LIMIT"), _term.times(1)),
).combine(Clause)
# `sort` may also be a field's name.
_sort_ahead = parsy.regex(rf"(?i:SORT\s+(?!(?:{_RESERVED}|SORT|AS|AND|OR){_END}))[\w(]")


@generate
def _query() -> Steps:
    kind = yield alt(*map(_keyword, ("TABLE", "LIST", "TASK", "CALENDAR")))
    shows_id = kind not in ("TABLE", "LIST") or not (yield _keyword("WITHOUT ID").optional())
    columns = []
    if kind == "CALENDAR":
        columns = yield _named_term.times(1)
    elif kind != "TASK" and not (yield parsy.peek(_sort_ahead).optional()):
        columns = yield _named_term.sep_by(_mark(",")) if kind == "TABLE" else _term.at_most(1)
    parts = yield ((_keyword("FROM") >> _source) | _clause).many() << _space
    clauses = [part for part in parts if isinstance(part, Clause)]
    sources = [part for part in parts if isinstance(part, Node)]
    source = reduce(partial(branch, "binary", "&"), sources) if sources else None
    is_late = any(isinstance(part, Node) for part in parts[1:])
    return kind, shows_id, columns, source, clauses, is_late
