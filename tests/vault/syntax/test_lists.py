import pytest

from vaultos.vault.syntax.lists import list_items, note_fields
from vaultos.vault.syntax.note import Note

LISTS = """\
# Plan
- one
  more

  - [x] two #tag ^Id
    1. three
  - four

> - [ ] quoted

%%

* [ ] hidden

%%
"""


def fields(text):
    note = Note("A.md", text)
    return [tuple(field) for field in note_fields(note, list_items(note))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mood:: 3", [("mood", "3")]),
        ("> **Bold Key**:: a:: b", [("Bold Key", "a:: b")]),
        ("# Größe 🎅:: ", [("Größe 🎅", "")]),
        ("Well, no:: field", []),
        ("I rate it [rating:: 9] and (who:: [[A (b)]]).", [("rating", "9"), ("who", "[[A (b)]]")]),
        ("line:: has [inner:: 1]", [("inner", "1")]),
        ("[outer:: (inner:: 1)]", [("outer", "(inner:: 1)")]),
        (r"[a:: b\]c] [open:: never", [("a", r"b\]c")]),
        ("[[Note]] [a[b]:: c]", []),
        ("- key:: one\n  two\n- [ ] task:: no [own:: no]", [("key", "one two")]),
        ("> - key:: once", [("key", "once")]),
        ("---\nkey:: no\n---\n```\ncode:: yes\n```", [("code", "yes")]),
        ("long:: " + "a" * 40_000, []),
        ("a" + "[" * 15_000 + "a::" + "(b::" * 4000, []),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_notes_inline_fields(text, expected):
    assert fields(text) == expected


def test_a_tasks_dates_are_its_fields():
    (item,) = list_items(Note("A.md", "- [x] a 🗓️ 2027-01-04 [p:: 1] ✅2027-01-05 📅 2028-01-01"))
    assert item.fields == (("due", "2027-01-04"), ("p", "1"), ("completion", "2027-01-05"))


@pytest.mark.parametrize(
    "text", [LISTS, "\ufeff" + LISTS.replace("\n", "\r\n")], ids=["LF", "CRLF"]
)
def test_list_items(text):
    items = list_items(Note("A.md", text))
    assert [(i.line, i.end_line, i.parent, i.list_line, i.prefix, i.text) for i in items] == [
        (2, 3, 0, 2, "- ", "one\nmore"),
        (5, 5, 2, 2, "  - [x] ", "two #tag ^Id"),
        (6, 6, 5, 2, "    1. ", "three"),
        (7, 7, 2, 2, "  - ", "four"),
        (9, 9, 0, 9, "> - [ ] ", "quoted"),
        (13, 13, 0, 13, "* [ ] ", "hidden"),
    ]
    two = items[1]
    assert (two.status, two.section, two.block_id, two.tags) == ("x", "Plan", "Id", ("tag",))
    assert [item.line for item in items if item.in_comment] == [13]


def test_a_task_in_an_item_that_opens_on_the_same_line_is_a_task():
    (item,) = list_items(Note("A.md", "- > - [ ] deep"))
    assert (item.status, item.text) == (" ", "deep")
