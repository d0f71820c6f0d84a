from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import EXAMPLE_VAULT
from vaultos.index.build import passages
from vaultos.index.build.documents import parse
from vaultos.index.build.passages import OutlinedNote
from vaultos.index.dates import date_in, spans_in
from vaultos.index.search.snippets import LENGTH, snippet
from vaultos.index.text import stems, words
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

AWKWARD = """---
tags: [one]
---
Underlined
==========
````md
# Fake #fake [[Fake]]
```
- [ ] fake
````
> [!note] Quoted #quoted
> ```
> #fake
> ```
> - [x] done [[Real|shown]]

    # indented #fake

$$
#fake
$$
<!--
# Fake
-->
## Closed ##
1. [ ] first
    - [-] nested #nested
---
| a | [[Cell\\|b]] |
|---|---|
#tag and `#fake`
"""


def test_the_outline_agrees_with_the_full_parser():
    texts = [note.text for note in Vault(EXAMPLE_VAULT).notes()]
    for text in (AWKWARD, AWKWARD.replace("\n", "\r\n"), *texts):
        full, quick = Note("N.md", text), OutlinedNote("N.md", text)
        for part in ("headings", "tags", "tasks", "links"):
            assert getattr(quick, part) == getattr(full, part)
    assert OutlinedNote("N.md", AWKWARD).tags == ["one", "quoted", "nested", "tag"]


def test_indexing_does_without_the_full_parser(monkeypatch):
    monkeypatch.delattr("vaultos.vault.syntax.blocks.parse")
    assert parse("N.md", AWKWARD.encode()).tags == ["one", "quoted", "nested", "tag"]


def test_passages_follow_headings():
    text = "---\na: b\n---\nIntro\n# Trip\n## Kit\n\nTent\n```\n# not one\n```\n## Empty\n"
    cut = [(p.line, p.heading_path, p.text) for p in parse("N.md", text.encode()).passages]
    assert cut == [
        (4, "", "Intro"),
        (8, "Trip > Kit", "Tent\n```\n# not one\n```"),
        (12, "Trip > Empty", "Empty"),
        (1, "", "a: b"),
    ]


@given(st.lists(st.tuples(st.text("ab .修。", max_size=12), st.integers(0, 200)), max_size=12))
def test_cutting_loses_nothing_and_bounds_each_passage(parts):
    lines = [text * times for text, times in parts]
    cut = [text for _, text in passages.split_passages(lines)]
    assert "".join("".join(cut).split()) == "".join("".join(lines).split())
    assert all(len(text.encode()) <= passages.MAX_BYTES + passages.MIN_BYTES for text in cut)


def test_appending_changes_only_the_last_passage():
    lines = [f"Entry {n} of a long log, with some words in it." for n in range(100)]
    before, after = (
        list(passages.split_passages(lines)),
        list(passages.split_passages([*lines, "One more."])),
    )
    assert len(before) > 5
    assert after[: len(before) - 1] == before[:-1]


@given(st.text())
def test_each_word_has_one_stem(text):
    assert len(words(text)) == len(stems(text))


@pytest.mark.parametrize(
    ("text", "daily_format", "expected"),
    [
        ("2027-04-09 Review", "", "2027-04-09"),
        ("202704091530", "", "2027-04-09"),
        ("2027年4月9日", "", "2027-04-09"),
        ("April 9th, 2027", "", "2027-04-09"),
        ("Friday 9 April 2027", "", "2027-04-09"),
        ("09-04-2027", "DD-MM-YYYY", "2027-04-09"),
        ("09-04-2027", "MM-DD-YYYY", "2027-09-04"),
        ("09-04-2027", "", ""),
        ("2027-02-30", "", ""),
        ("Order 9920270409", "", ""),
    ],
)
def test_a_date_in_a_name(text, daily_format, expected):
    assert date_in(text, daily_format) == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("the dentist last March", "2027-03-01 2027-03-31"),
        ("last April", "2026-04-01 2026-04-30"),
        ("in December", "2026-12-01 2026-12-31"),
        ("May 2025", "2025-05-01 2025-05-31"),
        ("on 3 March", "2027-03-03 2027-03-03"),
        ("in 2024", "2024-01-01 2024-12-31"),
        ("yesterday's call", "2027-04-08 2027-04-08"),
        ("last week", "2027-03-29 2027-04-04"),
        ("last weekend", "2027-04-03 2027-04-04"),
        ("last Friday", "2027-04-02 2027-04-02"),
        ("two months ago", "2027-02-01 2027-02-28"),
        ("the past 3 days", "2027-04-06 2027-04-09"),
        ("上个月的会议", "2027-03-01 2027-03-31"),
        ("2026年3月", "2026-03-01 2026-03-31"),
        ("we may march on, 2000 of us", ""),
    ],
)
def test_a_time_in_a_question(question, expected):
    spans = spans_in(question, date(2027, 4, 9))
    assert " ".join(f"{span.first} {span.last}" for span, _ in spans) == expected


def test_a_snippet_shows_the_densest_part_and_marks_it():
    text = (
        "A cafe. "
        + "Filler words. " * 40
        + "The **Café** repairs\n修理自行车\x1b. "
        + "More. " * 60
    )
    shown, marks = snippet(text, set(stems("cafe repair")) | {"自行", "行车"})
    assert [shown[start:end] for start, end in marks] == ["Café", "repairs", "自行车"]
    assert shown[0] == shown[-1] == "…"
    assert len(shown) <= LENGTH + 2
    assert shown.isprintable()
    shown, marks = snippet("Dying C++ code, undying in C — happy", stems("die c++ happiness"))
    assert [shown[start:end] for start, end in marks] == ["Dying", "C++", "happy"]
