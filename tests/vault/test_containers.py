"""A passage's replacement is fitted to what holds it. «» mark the passage."""

import re

import pytest

from vaultos.errors import EditRefused
from vaultos.vault.syntax.containers import Passage

HEAD = "| A | B |\n|---|---|\n"
LAST = "\n| y | z |\n"
TABLE, LIST = HEAD + "| a | b |", "- a\n- b"


def fitted(note, new):
    return Passage(*re.split("[«»]", note)).fitted(new)


@pytest.mark.parametrize(
    ("note", "new", "expected"),
    [
        ("One «two» three\n", "a | b\n\nc", None),
        ("«One»", "# A\n\n```\nb  \n```", None),
        (HEAD + "| «a» | b |" + LAST, "c | d\n\n[[E|f]] \\|", "c \\| d<br>[[E\\|f]] \\|"),
        ("| «A» | B |\n|---|---|\n", "c\nd", "c<br>d"),
        (HEAD + "| «a | b» |" + LAST, "c\nd | [[E|f]]", "c<br>d | [[E\\|f]]"),
        (HEAD + "«| a | b |»" + LAST, "| c | d |\n|| f |", None),
        ("> | A |\n> |---|\n> «| a |»\n", "| b |\n| c |", "| b |\n> | c |"),
        (f"«{HEAD}| a | b |»\n", "- a\n- b", None),
        ("«a b»\n", HEAD + "| [[A|a]] | [[B|b]] |", HEAD + "| [[A\\|a]] | [[B\\|b]] |"),
        ("## «Old»\nText\n", "New\n\nwords", "New words"),
        ("«Old»\n===\n", "New\nwords", "New words"),
        ("«## Old»\nText\n", "## New\n\nWords", None),
        ("> [!tip] «Old»\n> Text\n", "New\nwords", "New words"),
        ("> [!tip]\n> «Old»\n> Text\n", "A\n\n- b\n  - c", "A\n>\n> - b\n>   - c\n>"),
        ("> «One\n> two»\n", "A\n>\n> b\nc", "A\n>\n> b\n> c"),
        ("> «One\n\nTwo»\n", "A\n\nB", None),
        ("«> One»\n", "A\n\nB", None),
        ("1. «Old»\n2. Next\n", "A\n\nB", "A\n\n   B"),
        ("- Top\n\t- «Old»\n", "A\nB", "A\n\t  B"),
        ("- Top\n  «- Old»\n", "- A\n  - B", "- A\n    - B"),
        ("- «One\n- Two»\n", TABLE, f"\n\n{TABLE}"),
        ("> - «One\n> - two»\n", "A\n- B", "A\n> - B"),
        ("- [ ] «Old» 📅 2027-01-05\n", "A\nB", "A B"),
        ("```\n>>> «a»\n```\n", "b\nc", None),
        ("> ```\n> if a:\n>     «b»\n> ```\n", "c\nd", "c\n>     d"),
        ("---\ntitle: «Old»\n---\n", "New\nwords", "New words"),
        ("---\ntitle: «Old»\n---\n", "Tea: a guide", '"Tea: a guide"'),
        ("---\ntitle: «Old»\n---\n", "Tea #1", '"Tea #1"'),
        ("---\nsee: [«Old», b]\n---\n", "[[A]], c", '"[[A]], c"'),
        ("---\ncups: «three»\n---\n", "3", None),
        ('---\ntitle: "An «old» one"\n---\n', 'a "new"', 'a \\"new\\"'),
        ("---\ntitle: '«Old»'\n---\n", "It's", "It''s"),
        ("---\nabout: |\n  «Old»\nb: c\n---\n", "A: a\nB", "A: a\n  B"),
        ("---\n«a: b»\n---\n", "a: c\nd: e", None),
        ("---\nabout: «|\n  One\n  two»\n---\n", "|\n  One\n  three", None),
        ("> [!tip] «One\n\n> two»\n", "Uno\n\n> two", None),
        ("> «One\n> \n> two»\n", "Uno\n> \n> two", None),
        (HEAD + "| «[[A|a]]» | b |\n", "[[A|a]]", None),
        ("```\nif a:\n    «b»\n```\n", "if c:\n    d", "if c:\n        d"),
        ("- Top\n«\t- Old\n»", "\t- a\n\t- b", "\t- a\n\t- b\n"),
        ("Above\n«Old»\nBelow\n", TABLE, f"\n{TABLE}\n"),
        ("One. «Two.» Three.\n", TABLE, f"\n\n{TABLE}\n\n"),
        ("One. «Two.» Three.\n", LIST, f"\n\n{LIST}\n\n"),
        ("Buy «a and b».\n", LIST, f"\n\n{LIST}"),
        ("«Old»\nBelow\n", LIST, f"{LIST}\n"),
        ("> Buy «a and b»\n> Soon\n", LIST, "\n>\n> - a\n> - b\n>"),
        ("- «Old»\n", TABLE, TABLE.replace("\n", "\n  ")),
        ("- Top\n\t* «a and b»\n", LIST, "a\n\t* b"),
        ("- [ ] «a and b»\n", LIST, "a\n- [ ] b"),
        ("- «a and b»\n", "- [ ] a\n- [ ] b", "[ ] a\n- [ ] b"),
        ("1. «One\n2. Two»\n", "1. A\n2. B", "A\n2. B"),
        ("> «Old»\n", "> [!note]\n> Words", "[!note]\n> Words"),
    ],
)
def test_a_replacement_stays_within_its_container(note, new, expected):
    assert fitted(note, new) == (expected or new)


@pytest.mark.parametrize(
    ("note", "new", "words"),
    [
        (HEAD + "«| a | b |»" + LAST, "| a | b | c |", "columns"),
        (HEAD + "| «a | b» |" + LAST, "a and b", "columns"),
        (HEAD + "«| a | b |»" + LAST, "| a | b |\n\nDone.", "around it"),
        ("> [!tip]\n«> Old»\n> Text\n", "A\n\nB", "callout"),
        ("## «Old»\n", TABLE, "does not fit"),
        (HEAD + "| «a» | b |" + LAST, TABLE, "does not fit"),
        ("«Old»\n\nText\n", "```\nunclosed", "around it"),
        ("```\n«a»\n```\nText\n", "```py\nb\n```", "around it"),
        ("---\ntitle: An «old» one\n---\n", "odd: new", "whole value"),
        ("---\n«a: b»\n---\n", "Just words.", "properties"),
    ],
)
def test_one_that_cannot_be_fitted_is_refused(note, new, words):
    with pytest.raises(EditRefused, match=words):
        fitted(note, new)
