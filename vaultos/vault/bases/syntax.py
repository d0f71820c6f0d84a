"""Parses a filter or a formula into a tree."""

import re
from typing import NoReturn

from vaultos.vault.engine.limits import MAX_EXPRESSION_LENGTH, Pattern, QueryError, check_nesting
from vaultos.vault.engine.tree import Node, branch

_PRECEDENCE = {
    operator: strength
    for strength, operators in enumerate(("||", "&&", "== !=", "< > <= >=", "+ -", "* / %"), 1)
    for operator in operators.split()
}
_UNARY_PRECEDENCE = 7
_WORDS = {"true": True, "false": False, "null": None}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}

_SPACE = re.compile(r"\s*")
_NUMBER = re.compile(r"([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NAME = re.compile(r"(?:[\w$]|[^\s\x00-\x7f\u2018-\u201f])+")
_TEXT = re.compile(r""""((?>[^"\\]|\\.)*+)"|'((?>[^'\\]|\\.)*+)'""", re.DOTALL)
_PATTERN = re.compile(r"/((?>\\.|\[(?>\\.|[^\]\\])*+\]|[^/\\\[])++)/([a-z]*)")
_OPERATOR = re.compile(r"\|\||&&|[=!<>]=|[-+*/%<>]")


def parse(source: str) -> Node:
    if len(source) > MAX_EXPRESSION_LENGTH:
        raise QueryError(f"it is longer than {MAX_EXPRESSION_LENGTH:,} characters")
    parser = _Parser(source.rstrip())
    node = parser.expression(0, 0)
    if parser.at < len(parser.source):
        parser.fail("an operator")
    return node


class _Parser:
    """A precedence-climbing parser of Bases expressions."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.at = 0

    def expression(self, weakest: int, depth: int) -> Node:
        check_nesting(depth)
        node = self.operand(depth + 1)
        while (found := self.peek(_OPERATOR)) and _PRECEDENCE[found[0]] > weakest:
            self.at = found.end()
            node = branch(
                "binary", found[0], node, self.expression(_PRECEDENCE[found[0]], depth + 1)
            )
        return node

    def operand(self, depth: int) -> Node:
        for sign in "!-+":
            if self.take(sign):
                return branch("unary", sign, self.expression(_UNARY_PRECEDENCE, depth))
        node = self.atom(depth)
        while True:
            if self.take("["):
                node = branch("index", None, node, self.expression(0, depth))
                self.expect("]")
            elif self.take("."):
                name = (self.match(_NAME) or self.fail("a name"))[0]
                if self.take("("):
                    node = branch("method", name, node, *self.items(")", depth))
                else:
                    node = branch("index", None, node, Node("literal", name))
            else:
                return node

    def atom(self, depth: int) -> Node:
        if self.take("("):
            node = self.expression(0, depth)
            self.expect(")")
            return node
        if self.take("["):
            return branch("list", None, *self.items("]", depth))
        if self.take("{"):
            return self.members(depth)
        if found := self.match(_NUMBER):
            return Node("literal", float(found[0]))
        if found := self.match(_TEXT):
            return Node("literal", _unescape(found))
        if found := self.match(_PATTERN):
            return Node("literal", Pattern(found[1], found[2]))
        name = (self.match(_NAME) or self.fail("a value"))[0]
        if self.take("("):
            return branch("call", name, *self.items(")", depth))
        return Node("literal", _WORDS[name]) if name in _WORDS else Node("name", name)

    def items(self, closer: str, depth: int) -> list[Node]:
        items = []
        while not self.take(closer):
            items.append(self.expression(0, depth))
            if not self.take(","):
                self.expect(closer)
                break
        return items

    def members(self, depth: int) -> Node:
        members = {}
        while not self.take("}"):
            text = self.match(_TEXT)
            key = _unescape(text) if text else (self.match(_NAME) or self.fail("a key"))[0]
            self.expect(":")
            members[key] = self.expression(0, depth)
            if not self.take(","):
                self.expect("}")
                break
        return branch("object", tuple(members), *members.values())

    def skip_space(self) -> None:
        if space := _SPACE.match(self.source, self.at):
            self.at = space.end()

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self.skip_space()
        return pattern.match(self.source, self.at)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self.peek(pattern):
            self.at = found.end()
        return found

    def take(self, mark: str) -> bool:
        self.skip_space()
        found = self.source.startswith(mark, self.at)
        self.at += found
        return found

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            self.fail(f"'{mark}'")

    def fail(self, expected: str) -> NoReturn:
        rest = self.source[self.at : self.at + 20]
        place = f"at character {self.at + 1}, before '{rest}'" if rest else "at the end"
        raise QueryError(f"expected {expected} {place}")


def _unescape(found: re.Match[str]) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else _ESCAPES.get(escape[2], escape[2])

    text = re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", character, found[0][1:-1], flags=re.DOTALL)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
