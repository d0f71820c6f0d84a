"""Splitting a long reply into messages."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from vaultos.gateway.chat.split import split, units

BITS = [
    "word ",
    "🌱",
    "\n",
    "\n\n",
    "```\n",
    "~~~py\n",
    "- ",
    "> ",
    "  ",
    "**",
    "`",
    "é" * 70,
    "[a](b)",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(BITS), max_size=80).map("".join), st.integers(40, 120))
def test_every_part_fits_and_no_letter_is_lost(text, limit):
    parts = split(text, limit)
    assert all(part.strip() and units(part) <= limit for part in parts)
    if "```" not in text and "~~~" not in text:
        assert "".join("".join(parts).split()) == "".join(text.split())
    for mark in ("🌱", "word", "é"):
        assert "".join(parts).count(mark) == text.count(mark)


def test_a_code_block_is_closed_and_opened_again():
    code = "".join(f"    line({number})  # ```\n" for number in range(60))
    listed = "".join(f"  {line}\n" for line in f"````python\n{code}````".split("\n"))
    parts = split(f"- Run this:\n{listed}\nDone.", 300)
    blocks = [t for part in parts for t in MarkdownIt().parse(part) if t.type == "fence"]
    assert "".join(block.content for block in blocks) == code
    assert {block.info for block in blocks} == {"python"}
    assert parts[-1].endswith("Done.")


def test_inline_markup_is_not_cut():
    spans = ["**bold words here**", "`a b c`", "[shown text](http://a.b/c)", "[[A note]]"]
    for part in split(" ".join(spans * 30), 100):
        assert not re.sub("|".join(map(re.escape, spans)), "", part).strip()


def test_a_joined_emoji_stays_whole():
    family = "👩‍👩‍👧"
    assert not any(part.replace(family, "") for part in split(family * 50, 45))
