"""Obsidian's operators inside a question. What is not clearly an operator is just text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from vaultos.errors import UsageError, VaultosError
from vaultos.index.text import fold, words

MAX_QUERY = 4000  # characters
MAX_CONDITIONS = 40
UNITS = ("line", "block", "section")  # operators whose parts must be met in one of these
OF_TEXT = ("word", "phrase", "content", "match-case")
_MAX_DEPTH = 8
_TAKE_A_REGEX = ("word", "content", "match-case", "path", "file", "task", "task-todo", "task-done")

_TOKEN = re.compile(
    r"""(?P<minus>(?<![^\s(])-(?=[^\W\d]|["“(\[\#/]))?
      (?P<operator>(?<![^\s(-])(?i:tag|path|file|content|task-todo|task-done|task
        |modified|line|block|section|match-case|ignore-case):)?
      (?: (?P<open>\()
        | (?P<close>\))
        | ["“](?<![A-Za-z0-9].)(?P<phrase>(?>\\"|[^"“”])*+)["”]
        | (?<![^\s(-])\[(?P<key>[^\[\]:]{1,100}+)(?::(?P<value>(?>\[\[[^\]]*+\]\]|[^\[\]])*+))?\]
          (?![^\s)])
        | (?<![^\s(:-])/(?!\s)(?P<regex>(?>\\.|[^/\\])++)(?<!\s)/(?![^\s)])
        | (?P<word>[^\s()"“”]++)
        | (?P<stray>\S)
        | (?(operator)|(?!)) )""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Condition:
    """`kind` is an operator's name, or word, phrase, property, all or any."""

    kind: str
    value: str = ""
    key: str = ""
    parts: tuple["Condition", ...] = ()
    negated: bool = False
    is_regex: bool = False

    def wanted(self) -> Iterator["Condition"]:
        """The single conditions that a hit should meet rather than avoid."""
        if not self.negated:
            yield from chain(*(part.wanted() for part in self.parts)) if self.parts else [self]

    def size(self) -> int:
        return sum(part.size() for part in self.parts) if self.parts else 1


@dataclass(frozen=True)
class Question:
    text: str  # what to rank by
    condition: Condition | None = None  # what a note must meet


Test = Callable[[str], bool]


def parse_question(query: str, plain: bool, is_property: Test, is_tag: Test) -> Question:
    if len(query) > MAX_QUERY and not plain:
        raise UsageError(f"A query can have at most {MAX_QUERY} characters. Shorten it.")
    # A long message tends to ask its question at the start or the end.
    if len(query) > MAX_QUERY:
        query = f"{query[: MAX_QUERY // 2 - 1]} {query[-MAX_QUERY // 2 :]}"
    query = query.encode(errors="replace").decode()
    if plain:
        return Question(query.strip())
    tree = _Parser(query, is_property, is_tag).group("word", 0)
    worded = (c for c in tree.wanted() if c.kind in OF_TEXT and not c.is_regex)
    text = " ".join(c.value for c in worded)
    condition = _required(tree)
    if condition and condition.size() > MAX_CONDITIONS:
        raise UsageError(f"A query can have at most {MAX_CONDITIONS} operators. Use fewer.")
    return Question(text, condition)


class _Parser:
    def __init__(self, query: str, is_property: Test, is_tag: Test) -> None:
        self._tokens = _TOKEN.finditer(query)
        self._is_property, self._is_tag = is_property, is_tag

    def group(self, kind: str, depth: int) -> Condition:
        """Up to the closing bracket. A space binds tighter than OR."""
        branches: list[list[Condition]] = [[]]
        for token in self._tokens:
            if token["close"] and depth:
                break
            if token[0] == "OR":
                branches.append([])
            elif found := self._one(token, kind, depth):
                branches[-1].append(replace(found, negated=bool(token["minus"])))
        joined: list[list[Condition]] = []
        for branch in filter(None, branches):
            # OR between two plain words leaves the rest of the query applying to both.
            if joined and _is_word(joined[-1][-1]) and _is_word(branch[0]):
                last = joined[-1].pop()
                earlier = last.parts if last.kind == "any" else (last,)
                joined[-1] += [Condition("any", parts=(*earlier, branch[0])), *branch[1:]]
            else:
                joined.append(branch)
        return Condition("any", parts=tuple(Condition("all", parts=tuple(b)) for b in joined))

    def _one(self, token: re.Match[str], kind: str, depth: int) -> Condition | None:
        kind = token["operator"][:-1].lower() if token["operator"] else kind
        if kind not in UNITS:
            return self._term(token, "content" if kind == "ignore-case" else kind, depth)
        if token.lastgroup == "operator":
            return Condition("word", kind)
        inner = self._term(token, "content", depth)
        return inner and Condition(kind, parts=(inner,))

    def _term(self, token: re.Match[str], kind: str, depth: int) -> Condition | None:
        if token["open"]:
            group = self.group(kind, depth + 1) if depth < _MAX_DEPTH else None
            return group if group and group.parts else None
        if token["key"]:
            key = fold(token["key"]).strip('" ')
            if self._is_property(key) or (token["value"] and not token["value"][0].isspace()):
                return Condition("property", (token["value"] or "").strip(), key)
            return Condition("word", token[0])
        if token["regex"] and kind in _TAKE_A_REGEX and _compiles(token["regex"]):
            return Condition("content" if kind == "word" else kind, token["regex"], is_regex=True)
        value = token["word"] or token["regex"] or (token["phrase"] or "").replace('\\"', '"')
        could_be_tag = kind == "word" and token["word"] and len(value) > 1 and value[0] == "#"
        if could_be_tag and (token["minus"] or self._is_tag(value)):
            return Condition("tag", value)
        if kind in ("word", "content"):
            kind = "phrase" if token["phrase"] else kind
            return Condition(kind, value) if words(value) else None
        if value or kind.startswith("task"):
            return Condition(kind, value)
        return Condition("word", kind)


def _compiles(source: str) -> bool:
    from vaultos.vault.bases.limits import Pattern

    try:
        return bool(Pattern(source, ""))
    except VaultosError:
        return False


def _is_word(condition: Condition) -> bool:
    if condition.negated:
        return False
    return all(map(_is_word, condition.parts)) if condition.parts else condition.kind == "word"


def _required(condition: Condition) -> Condition | None:
    """Plain words rank and do not filter, unless they are one of several alternatives."""
    if _is_word(condition) or (condition.kind == "any" and not condition.parts):
        return None
    if condition.negated or not condition.parts or condition.kind in UNITS:
        return condition
    if condition.kind == "any":
        return replace(condition, parts=tuple(_required(p) or p for p in condition.parts))
    return replace(condition, parts=tuple(filter(None, map(_required, condition.parts))))
