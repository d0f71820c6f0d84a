"""The tree that both languages parse an expression into."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from vaultos.vault.engine.limits import check_nesting


class Node(NamedTuple):
    """A node of an expression's tree."""

    # literal, name, list, object, index, call, unary or binary; `a.b` is `a["b"]`. Bases add
    # method. Dataview adds lambda, apply, date, duration and link.
    kind: str
    value: Any  # the literal, the keys of an object, or the name of a function or an operator
    children: tuple["Node", ...] = ()
    height: int = 1

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def branch(kind: str, value: object, *children: Node) -> Node:
    height = 1 + max((child.height for child in children), default=0)
    check_nesting(height)
    return Node(kind, value, children, height)


def member_of(node: Node, name: str) -> str:
    """The member of `name` that the node reads: "total" for `formula.total`. Else empty."""
    if node.kind == "index" and node.children[0] == Node("name", name):
        key = node.children[1]
        return key.value if key.kind == "literal" and isinstance(key.value, str) else ""
    return ""
