from datetime import datetime

import pytest

from vaultos.errors import Conflict, EditRefused, NotFound, Unreadable, VaultosError
from vaultos.vault import edits

KIT = """# Trip

## Kit

| Item | Note |
|---|---|
| tent | ## Fake |

```
## Fake
```

## Route
North.
"""


def test_creating_an_existing_note_is_refused(make_desk):
    desk = make_desk({"Log.md": "1\n2\n3\n"})
    for name in ("Log.md", "log", "LOG.MD"):
        with pytest.raises(Conflict, match="already exists"):
            edits.create(desk.vault, name, "new")
    late = edits.create(desk.vault, "Late", "new")
    desk["late.md"] = "mine"
    with pytest.raises(Conflict):
        desk.apply(late)
    assert (desk["Log.md"], desk["late.md"]) == ("1\n2\n3\n", "mine")


@pytest.mark.parametrize(
    "path",
    ["", "../x", ".obsidian/x", "a:b", "a#b", "CON", "x /y", "Log.md/x", "é" * 200, "\udcff"],
)
def test_bad_names_are_refused(make_desk, path):
    with pytest.raises(VaultosError):
        edits.create(make_desk({"Log.md": ""}).vault, path, "text")


def test_a_new_note_joins_its_folder_in_any_case(make_desk):
    desk = make_desk({"Inbox/A.md": ""})
    assert desk.do(edits.create, "inbox/v1.2 plan", "x").changes[0].path == "Inbox/v1.2 plan.md"


def test_a_new_name_does_not_capture_older_links(make_desk):
    desk = make_desk({"Ref/Tea.md": "", "List.md": "[[Tea]]"})
    desk.do(edits.create, "Tea", "another")
    assert desk["List.md"] == "[[Ref/Tea]]"


def test_a_rewrite_never_loses_an_unseen_line(make_desk):
    desk = make_desk({"Log.md": "1\n2\n3\n"})
    seen = desk.vault.read_bytes("Log.md")
    planned = edits.rewrite(desk.vault, "Log", "one\n2\n3\n", seen)
    desk["Log.md"] += "4\n"
    with pytest.raises(Conflict, match="Read it again"):
        edits.rewrite(desk.vault, "Log", "new\n", seen)
    with pytest.raises(Conflict):
        desk.apply(planned)
    assert desk["Log.md"] == "1\n2\n3\n4\n"


def test_a_rewrite_keeps_the_bom_and_each_line_end(make_desk):
    desk = make_desk({"N.md": "\ufeffa\r\nb\nc\r\n"})
    desk.do(edits.rewrite, "N", "a\nb\nc\nd\n", desk.vault.read_bytes("N.md"))
    assert desk["N.md"] == "\ufeffa\r\nb\nc\r\nd\r\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("\ufeffa\r\nb\r\nc", "a\nb", "a\nx\nb", "\ufeffa\r\nx\r\nb\r\nc"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", "a\r\nB\nc\r\n"),
        ("a\nb\n", "a\r\n", "", "b\n"),
        ("cafe\u0301 \\1", "café", r"\g<0>", r"\g<0> \1"),
    ],
)
def test_replace_text(make_desk, before, old, new, after):
    desk = make_desk({"N.md": before})
    desk.do(edits.replace_text, "N", old, new)
    assert desk["N.md"] == after


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("tea", "x", r"2 times in N.md \(lines 4, 5\)"),
        ("green tee", "x", "nearest is line 4: 'green tea'"),
        ("", "x", "Give the text"),
        ("a: 1", "a: [1", "invalid YAML"),
        ("green", "\ud800", "not valid Unicode"),
    ],
)
def test_a_refusal_says_what_to_do(make_desk, old, new, reason):
    desk = make_desk({"N.md": "---\na: 1\n---\ngreen tea\nblack tea\n"})
    with pytest.raises(EditRefused, match=reason):
        edits.replace_text(desk.vault, "N", old, new)


def test_replace_everywhere(make_desk):
    desk = make_desk({"N.md": "aaa a"})
    desk.do(edits.replace_text, "N", "a", "b", everywhere=True)
    assert desk["N.md"] == "bbb b"


def test_a_canvas_stays_valid(make_desk):
    desk = make_desk({"Map.canvas": '{"nodes": []}'})
    with pytest.raises(VaultosError, match="not a valid canvas"):
        edits.replace_text(desk.vault, "Map.canvas", "]", "")
    with pytest.raises(EditRefused, match="not a Markdown note"):
        edits.append(desk.vault, "Map.canvas", "text")


@pytest.mark.parametrize(
    ("before", "text", "heading", "after"),
    [
        ("", "x", "", "x\n"),
        ("a\n", "x", "", "a\n\nx\n"),
        ("a\n\n", "x", "", "a\n\nx\n"),
        ("a", "x", "", "a\n\nx"),
        ("a\n", "---", "", "a\n\n---\n"),
        ("\ufeff- a\r\n", "- b\n- c\n", "", "\ufeff- a\r\n- b\r\n- c\r\n"),
        ("| a |\n|---|\n", "| b |", "", "| a |\n|---|\n| b |\n"),
        ("---\na: 1\n---", "x", "", "---\na: 1\n---\n\nx"),
        ("## A\n- a\n\n## B\n", "- b", "a", "## A\n- a\n- b\n\n## B\n"),
        ("## A\n## B\n", "x", "## A", "## A\nx\n## B\n"),
        ("# A\nB\n===\n", "x", "A", "# A\nx\n\nB\n===\n"),
        ("# A\n## C\n# B\n## C\n", "x", "B#C", "# A\n## C\n# B\n## C\nx\n"),
    ],
)
def test_append(make_desk, before, text, heading, after):
    desk = make_desk({"N.md": before})
    desk.do(edits.append, "N", text, heading)
    assert desk["N.md"] == after


@pytest.mark.parametrize(
    ("heading", "text", "reason"),
    [("Z", "x", "headings are: A; C; B; C"), ("C", "x", "lines 2, 4"), ("A", "```", "swallow")],
)
def test_append_refusals(make_desk, heading, text, reason):
    desk = make_desk({"N.md": "# A\n## C\n# B\n## C\n"})
    with pytest.raises(EditRefused, match=reason):
        edits.append(desk.vault, "N", text, heading)


@pytest.mark.parametrize("text", ["Only a tarp.", "## Kit\n\nOnly a tarp.\n"])
def test_a_section_is_replaced_whole_and_only_once(make_desk, text):
    desk = make_desk({"Trip.md": KIT})
    desk.do(edits.replace_section, "Trip", "Kit", text, KIT.encode())
    assert desk["Trip.md"] == "# Trip\n\n## Kit\n\nOnly a tarp.\n\n## Route\nNorth.\n"
    assert not edits.replace_section(desk.vault, "Trip", "Kit", text, KIT.encode()).changes


def test_a_section_that_changed_unseen_is_not_replaced(make_desk):
    desk = make_desk({"Trip.md": KIT + "Then east.\n"})
    with pytest.raises(Conflict, match="'Route'"):
        edits.replace_section(desk.vault, "Trip", "Route", "South.", KIT.encode())
    desk.do(edits.replace_section, "Trip", "Kit", "Tarp.", KIT.encode())
    assert desk["Trip.md"].endswith("Tarp.\n\n## Route\nNorth.\nThen east.\n")


def test_ticking_changes_one_character(make_desk):
    text = "- [x] oil chain\r\n> 1. [ ] oil chain 📅 2027-01-01\r\n```\r\n- [ ] oil\r\n```"
    desk = make_desk({"N.md": text})
    desk.do(edits.tick_task, "N", "oil")
    assert desk["N.md"] == text.replace("1. [ ]", "1. [x]")
    assert not edits.tick_task(desk.vault, "N", "oil").changes
    desk.do(edits.tick_task, "N", 2, done=False)
    assert desk["N.md"] == text


def test_an_unclear_task_is_not_guessed(make_desk):
    desk = make_desk({"N.md": "- [ ] ring Al\n- [ ] ring Bo\n"})
    with pytest.raises(EditRefused, match="line 1: ring Al; line 2: ring Bo"):
        edits.tick_task(desk.vault, "N", "ring")
    with pytest.raises(EditRefused, match="no such task"):
        edits.tick_task(desk.vault, "N", 3)


def test_templates(make_desk):
    template = "---\nname: '{{title}}'\nday: {{date}}\n---\n{{time}} {{date:Do MMM}} <% tp.x %>\n"
    settings = '{"folder": "T", "timeFormat": "h.mma"}'
    desk = make_desk({"T/Call.md": template, "Call.md": "no", ".obsidian/templates.json": settings})
    when = datetime(2027, 4, 2, 15, 5)
    desk.do(edits.create_from_template, "Al's", "Call", "---\nn: 1\n---\nHello", when)
    assert desk["Al's.md"] == (
        '---\nname: "Al\'s"\nday: 2027-04-02\nn: 1\n---\n3.05pm 2nd Apr <% tp.x %>\n\nHello\n'
    )
    with pytest.raises(NotFound, match="There are: Call"):
        edits.create_from_template(desk.vault, "B", "Missing")


def test_a_note_that_is_not_utf8_is_never_rewritten(make_desk):
    desk = make_desk({"Old.md": "café".encode("latin-1")})
    with pytest.raises(Unreadable, match=r"Old\.md is not UTF-8"):
        edits.append(desk.vault, "Old", "more")


def test_a_note_cannot_grow_past_the_limit(make_desk):
    with pytest.raises(EditRefused, match="larger than 10 MB"):
        edits.create(make_desk({}).vault, "Big", "x" * (10 * 2**20 + 1))


@pytest.mark.parametrize("title", ["Plain", "'Tis, Al's", "@home & {more}", "2031"])
def test_a_variable_may_be_part_of_any_property(make_desk, title):
    template = "---\nname: {{title}} notes\nalso: ['{{title}}', {{title}} 2]\n---\n{{title}}\n"
    desk = make_desk({"T.md": template})
    desk.do(edits.create_from_template, title, "T")
    note = desk.vault.read(f"{title}.md")
    assert note.properties == {"name": f"{title} notes", "also": [title, f"{title} 2"]}
    assert note.body == f"{title}\n"


def test_a_task_in_progress_can_be_ticked(make_desk):
    desk = make_desk({"N.md": "- [/] Dig\n- [-] Sow\n- [X] Weed\n"})
    for task in ("Dig", "Sow", "Weed"):
        desk.do(edits.tick_task, "N", task)
    assert desk["N.md"] == "- [x] Dig\n- [x] Sow\n- [X] Weed\n"
