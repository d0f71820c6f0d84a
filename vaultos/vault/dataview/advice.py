"""Warnings about a query that runs, but may not ask what its writer meant."""

import re
from collections.abc import Iterator
from itertools import chain

from vaultos.vault import paths
from vaultos.vault.dataview.literals import DATE_WORDS, canonical
from vaultos.vault.dataview.pages import FILE_FIELDS, ITEM_FIELDS, TASK_DATES, TASK_FIELDS, Pages
from vaultos.vault.dataview.syntax import Query
from vaultos.vault.engine.result import did_you_mean, nearest
from vaultos.vault.engine.tree import Node, member_of

_ORDERS = ("=", "!=", "<", "<=", ">", ">=")


def warnings_for(query: Query, pages: Pages, selected: list[str]) -> Iterator[str]:
    terms = [*query.columns, *(term for clause in query.clauses for term in clause.terms)]
    nodes = [node for term in terms for node in term.tree.walk()]
    linked = [
        node
        for node in [*nodes, *(query.source.walk() if query.source else ())]
        if node.kind in ("link", "incoming", "outgoing")
    ]
    is_own_link = any(re.match(r"!?\[\[[#\]]", node.value) for node in linked)
    if not pages.this and (is_own_link or Node("name", "this") in nodes):
        yield "the query refers to the note that it is in, but no note was given as `this`"
    if query.has_late_source:
        yield "FROM was applied first. In a note, write it once, before the other clauses"
    if any(member_of(node, "rows") == "length" for node in nodes):
        yield "rows.length reads a field of each row: to count them, write length(rows)"
    for name in dict.fromkeys(member_of(node, "file") for node in nodes):
        if name and name not in FILE_FIELDS:
            yield f"there is no file.{name}{did_you_mean(name, FILE_FIELDS)}"
    yield from filter(None, map(_bare_date, nodes))
    wanted, lost = _fields_used(query)
    for name in lost:
        yield f"after GROUP BY, `{name}` is empty: write rows.{name} for the group's values"
    if wanted and selected and all(map(paths.is_note, selected)):
        yield from _unknown_fields(query, pages, selected, wanted)


def _bare_date(node: Node) -> str:
    """A warning if the node compares with 2031-04-09, which is a subtraction."""
    for side in node.children if node.kind == "binary" and node.value in _ORDERS else ():
        parts = [each.value for each in side.walk()]
        if len(parts) == 5 and parts[:2] == ["-", "-"] and all(type(p) is float for p in parts[2:]):
            day = "{:04.0f}-{:02.0f}-{:02.0f}".format(*parts[2:])
            return f"{day} is a subtraction: write date({day})"
    return ""


def _fields_used(query: Query) -> tuple[dict[str, None], dict[str, None]]:
    """The names that the query reads from notes, and those that it reads from groups in vain."""
    wanted: dict[str, None] = {}
    lost: dict[str, None] = {}
    made, at_hand, is_grouped = {"file", "key", "rows"}, set[str](), False
    steps = [*((clause.keyword, clause.terms) for clause in query.clauses), ("", query.columns)]
    for keyword, terms in steps:
        for term in terms:
            for name in _free_names(term.tree, frozenset({"this", "row", *at_hand})):
                (lost if is_grouped else wanted)[name] = None
            members = (member_of(node, "rows") for node in term.tree.walk())
            wanted |= dict.fromkeys(filter(None, members))
        if keyword == "GROUP BY":
            at_hand, is_grouped = {"key", "rows"}, True
        if keyword in ("GROUP BY", "FLATTEN"):
            at_hand.add(terms[0].name)
            if terms[0].tree != Node("name", terms[0].name):
                made.add(terms[0].name)
    return {name: None for name in wanted if name not in made}, lost


def _free_names(node: Node, bound: frozenset[str]) -> Iterator[str]:
    if node.kind == "name" and node.value not in bound:
        yield node.value
    for child in node.children:
        yield from _free_names(child, bound | set(node.value) if node.kind == "lambda" else bound)


def _unknown_fields(
    query: Query, pages: Pages, selected: list[str], wanted: dict[str, None]
) -> Iterator[str]:
    has_tasks = query.kind == "TASK"
    known = dict.fromkeys([*ITEM_FIELDS, *TASK_FIELDS, *TASK_DATES] if has_tasks else [], "")
    missing = set(wanted) - set(known)
    for path in chain(selected, filter(paths.is_note, pages.graph.files)):
        if not missing:
            return
        if page := pages.page(path):
            names = page.written_names()
            if has_tasks:
                names += [field.key for task in page.metadata.tasks for field in task.fields]
            for name in names:
                if name not in known:
                    known |= {name: path, canonical(name): path}
                    missing -= {name, canonical(name)}
    for name in (name for name in wanted if name in missing):
        close = canonical(name) if canonical(name) in known else nearest(name, known)
        if name in FILE_FIELDS:
            close = f"file.{name}"
        elif name in DATE_WORDS:
            close = f"date({name})"
        elif known.get(close):
            pages.consulted.add(known[close])
        yield f"no note has the field `{name}`" + f" (did you mean {close}?)" * bool(close)
