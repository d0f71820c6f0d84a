"""Patterns that some Python 3.11 gets wrong, whichever Python runs the tests.

Up to 3.11.4, which includes Debian 12's, `(?:ab?c)*+` keeps what a failed round had consumed.
`(?>ab?c)*+` means the same and is matched correctly. In any 3.11, a capturing group inside a
possessive repeat can raise SystemError.
"""

import re
from importlib import import_module
from pathlib import Path
from re import _parser

import pytest

import vaultos

PACKAGE = Path(vaultos.__file__).parent
SAFE_BODIES = ("IN", "LITERAL", "NOT_LITERAL", "ANY", "ATOMIC_GROUP")


def nodes(tree):
    if isinstance(tree, _parser.SubPattern):
        for operation, argument in tree:
            yield str(operation), argument
            yield from nodes(argument)
    elif isinstance(tree, tuple | list):
        for item in tree:
            yield from nodes(item)


def is_risky(pattern):
    tree = _parser.parse(pattern.pattern, pattern.flags)
    bodies = [argument[2] for name, argument in nodes(tree) if name == "POSSESSIVE_REPEAT"]
    return any(
        len(body) > 1 or str(body[0][0]) not in SAFE_BODIES or "SUBPATTERN" in dict(nodes(body))
        for body in bodies
    )


@pytest.mark.parametrize("source", [r"(?:ab?c)*+", r"x(?:(?!b).){1,9}+|y", r"(?>(a)|b)++"])
def test_a_risky_pattern_is_recognised(source):
    assert is_risky(re.compile(source))


def test_no_pattern_of_ours_is_risky():
    patterns = {}
    for file in PACKAGE.rglob("*.py"):
        if re.search(r"\)(?:[*+?]|\{+[\d,]+\}+)\+", file.read_text(encoding="utf-8")):
            name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
            values = vars(import_module(name)).items()
            patterns |= {f"{name}.{k}": v for k, v in values if isinstance(v, re.Pattern)}
    assert "vaultos.vault.syntax.inline._TOKEN" in patterns
    assert [name for name, pattern in patterns.items() if is_risky(pattern)] == []
