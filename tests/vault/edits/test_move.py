import json
import os

import pytest

from vaultos.errors import Conflict, EditRefused
from vaultos.vault.edits.move import move

CANVAS = (
    '{\n\t"nodes":[\n\t\t{"id":"1","type":"file","file":"In/Tea.md","subpath":"#Brew"},\n'
    '\t\t{"id":"2","type":"text","text":"See \\"file\\":\\n[[Tea|it]]"}\n\t]\n}'
)


def test_every_kind_of_link_follows(make_desk):
    text = '---\r\nup: "[[Tea]]"\r\n---\r\n![[Tea#Brew]] [t](In/Tea.md) [[Teapot]] `[[Tea]]`'
    desk = make_desk({"In/Tea.md": "# Brew", "Teapot.md": "", "N.md": text, "Map.canvas": CANVAS})
    before = desk.snapshot()
    plan = desk.do(move, "Tea", "Ref/Green tea.md")
    assert plan.summary == "Move In/Tea.md to Ref/Green tea.md, and update the links in 2 notes"
    assert "move from In/Tea.md\nmove to Ref/Green tea.md\n" in plan.diff()
    assert desk["N.md"] == (
        '---\r\nup: "[[Green tea]]"\r\n---\r\n'
        "![[Green tea#Brew]] [t](Ref/Green%20tea.md) [[Teapot]] `[[Tea]]`"
    )
    assert desk["Map.canvas"] == CANVAS.replace("In/Tea", "Ref/Green tea").replace(
        "[[Tea", "[[Green tea"
    )
    desk.journal.undo()
    assert desk.snapshot() == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[[tea.md|T]]", "[[Al's (new).md|T]]"),
        ("| [[Tea\\|T]] |\n|---|", "| [[Al's (new)\\|T]] |\n|---|"),
        ("[[In/Tea#^id]]", "[[Ref/Al's (new)#^id]]"),
        ("[[/In/Tea]]", "[[/Ref/Al's (new)]]"),
        ("[t](../In/Tea.md#A%20b 'x')", "[t](../Ref/Al's%20%28new%29.md#A%20b 'x')"),
        ("[t](<Tea.md>)", "[t](<Al's %28new%29.md>)"),
        ("[![i](Tea.md)](Tea)", "[![i](Al's%20%28new%29.md)](Al's%20%28new%29)"),
        ("---\nk: ['[[Tea]]', x]\n---\n", "---\nk: ['[[Al''s (new)]]', x]\n---\n"),
        ('---\nk: "[[\\u0054ea]]"\n---\n', '---\nk: "[[Al\'s (new)]]"\n---\n'),
        ("%% [[Tea]] %%\n\n```\n[[Tea]]\n```", "%% [[Al's (new)]] %%\n\n```\n[[Tea]]\n```"),
    ],
)
def test_a_link_keeps_its_style(make_desk, before, after):
    desk = make_desk({"In/Tea.md": "", "Notes/N.md": before})
    desk.do(move, "In/Tea.md", "Ref/Al's (new)")
    assert desk["Notes/N.md"] == after


def test_links_that_still_serve_are_left_alone(make_desk):
    desk = make_desk({"In/Tea.md": "[[#A]] [[Nowhere]]", "N.md": "[[Tea]]", "Ref/R.md": ""})
    os.utime(desk.vault.root / "In/Tea.md", (1e9, 1e9))
    assert [change.path for change in desk.do(move, "Tea", "Ref").changes] == ["Ref/Tea.md"]
    assert (desk.vault.root / "Ref/Tea.md").stat().st_mtime == 1e9


def test_the_moved_notes_own_links_follow(make_desk):
    text = "![](img/a.png) [[./Cup]] [[Cup]] [[Tea#Top]]"
    desk = make_desk({"In/Tea.md": text, "In/img/a.png": "", "In/Cup.md": "", "Ref/Cup.md": ""})
    desk.do(move, "Tea", "Ref/Chai")
    assert desk["Ref/Chai.md"] == "![](../In/img/a.png) [[../In/Cup]] [[In/Cup]] [[Chai#Top]]"


def test_older_links_are_lengthened_when_the_new_name_would_capture_them(make_desk):
    desk = make_desk({"Ref/Tea.md": "", "Chai.md": "", "N.md": "[[Tea]] [[Chai]]"})
    desk.do(move, "Chai", "Tea")
    assert desk["N.md"] == "[[Ref/Tea]] [[Tea]]"


def test_the_vaults_link_format_is_used(make_desk):
    settings = json.dumps({"newLinkFormat": "relative"})
    desk = make_desk({"A/Tea.md": "", "A/N.md": "[t](Tea.md)", ".obsidian/app.json": settings})
    desk.do(move, "Tea", "B/")
    assert desk["A/N.md"] == "[t](../B/Tea.md)"


def test_an_attachment_keeps_its_extension(make_desk):
    desk = make_desk({"a.png": b"\x89\0", "N.md": "![[a.png|200]]"})
    desk.do(move, "a.png", "Media/Bike")
    assert desk["N.md"] == "![[Bike.png|200]]"
    assert desk.vault.read_bytes("Media/Bike.png") == b"\x89\0"


def test_letter_case_alone_can_change(make_desk):
    desk = make_desk({"tea.md": "[[tea#A]]", "N.md": "[[tea]]"})
    before = desk.snapshot()
    desk.do(move, "tea", "Tea")
    assert (desk.snapshot()["Tea.md"], desk["N.md"]) == (b"[[Tea#A]]", "[[Tea]]")
    desk.journal.undo()
    assert desk.snapshot() == before


def test_a_folder_moves_whole(make_desk):
    files = {"Old/A.md": "[[./Sub/B]] [[../N]]", "Old/Sub/B.md": "", "N.md": "[[Old/A]]"}
    desk = make_desk(files)
    before = desk.snapshot()
    desk.do(move, "old", "Archive/New")
    assert (desk["Archive/New/A.md"], desk["N.md"]) == (
        "[[./Sub/B]] [[../../N]]",
        "[[Archive/New/A]]",
    )
    assert "Old" not in desk.snapshot()
    with pytest.raises(EditRefused, match="into itself"):
        move(desk.vault, "Archive", "Archive/New")
    desk.journal.undo()
    assert desk.snapshot() == before


def test_a_move_never_overwrites(make_desk):
    desk = make_desk({"A.md": "a", "B.md": "b", "N.md": "[[A]]"})
    with pytest.raises(Conflict, match="already exists"):
        move(desk.vault, "A", "b")
    plan = move(desk.vault, "A", "C")
    desk["C.md"] = "c"
    with pytest.raises(Conflict):
        desk.apply(plan)
    assert [desk[name + ".md"] for name in "ABCN"] == ["a", "b", "c", "[[A]]"]


def test_records_and_other_encodings_are_never_rewritten(make_desk):
    record, latin = "Agent/Profiles/p/Sessions/S.md", "é [[Tea]]".encode("latin-1")
    desk = make_desk({"Tea.md": "", record: "[[Tea]]", "Old.md": latin})
    plan = desk.do(move, "Tea", "Chai")
    assert (desk[record], desk.vault.read_bytes("Old.md")) == ("[[Tea]]", latin)
    assert "Old.md is not UTF-8" in plan.warnings[0]


def test_a_name_that_links_cannot_hold_is_refused(make_desk):
    desk = make_desk({"Tea.md": "", "N.md": "It costs $5 [[Tea]]"})
    with pytest.raises(EditRefused, match=r"links in N\.md cannot follow"):
        move(desk.vault, "Tea", "In US$ only")


def test_undo_brings_links_typed_since_back_too(make_desk):
    desk = make_desk({"Tea.md": "", "N.md": "[[Tea]]\n", "Wish.md": "[[Chai]]"})
    os.utime(desk.vault.root / "Wish.md", (1e9, 1e9))
    desk.do(move, "Tea", "Chai")
    desk["N.md"] += "and [[Chai|more]]\n"
    desk["New.md"] = "[[Chai]]"
    desk["Chai.md"] = "typed"
    assert not desk.journal.undo().kept
    assert [desk[name + ".md"] for name in ("Tea", "N", "New", "Wish")] == [
        *("typed", "[[Tea]]\nand [[Tea|more]]\n", "[[Tea]]", "[[Chai]]")
    ]


def test_undo_leaves_a_link_that_already_had_the_new_name(make_desk):
    desk = make_desk({"Tea.md": "", "N.md": "[[Tea]] [[Chai]]"})
    desk.do(move, "Tea", "Chai")
    desk.journal.undo()
    assert desk["N.md"] == "[[Tea]] [[Chai]]"


def test_undo_follows_a_link_on_a_line_that_was_edited_since(make_desk):
    desk = make_desk({"Tea.md": "", "N.md": "[[Tea]]\n"})
    desk.do(move, "Tea", "Chai")
    desk["N.md"] = "[[Chai]] is good\n"
    assert not desk.journal.undo().kept
    assert desk["N.md"] == "[[Tea]] is good\n"


def test_a_move_that_cannot_be_undone_keeps_its_links(make_desk):
    desk = make_desk({"Tea.md": "old", "N.md": "[[Tea]]"})
    desk.do(move, "Tea", "Chai")
    desk["Tea.md"] = "new"
    before = desk.snapshot()
    assert "another file has that name" in desk.journal.undo().kept[0][1]
    assert desk.snapshot() == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("See [a].\n\n[a]: Tea.md\n", "See [a].\n\n[a]: Green%20tea.md\n"),
        (
            "[w]: https://example.org/Tea.md\r\n [a]: <In/Tea.md#Brew> 'T'\r\n[b]:\r\n  Tea",
            "[w]: https://example.org/Tea.md\r\n [a]: <Ref/Green tea.md#Brew> 'T'\r\n[b]:\r\n"
            "  Green%20tea",
        ),
        ("> [a]: ./In/Tea.md\n> [[Tea]]", "> [a]: ./Ref/Green%20tea.md\n> [[Green tea]]"),
        ("[^1]: Tea\n\n[Al]: Tea is ready\n\nSo\n[Al]: Tea\n\n```\n[a]: Tea.md\n```", None),
    ],
)
def test_reference_style_links_follow(make_desk, before, after):
    desk = make_desk({"In/Tea.md": "", "N.md": before})
    desk.do(move, "Tea", "Ref/Green tea")
    assert desk["N.md"] == (after or before)


def test_settings_that_cannot_follow_are_named(make_desk):
    desk = make_desk(
        {
            ".obsidian/daily-notes.json": '{"folder": "Days/", "template": "T/Day"}',
            **dict.fromkeys(["T/Day.md", "Days/1.md", "Days/2.md", "Tea.md"], ""),
        }
    )
    for path in ("Days", "T/Day", "T"):
        assert "daily-notes.json still names" in move(desk.vault, path, "New").warnings[0]
    for path in ("Tea", "Days/1"):
        assert not move(desk.vault, path, "New/").warnings


def test_the_confirmation_leaves_the_names_as_they_are(make_desk):
    desk = make_desk({"Plan, and update budget.md": "", "N.md": "[[Plan, and update budget]]"})
    plan = desk.do(move, "Plan, and update budget", "Budget")
    assert plan.confirmation == (
        "Moved Plan, and update budget.md to Budget.md, and updated the links in 1 note"
    )
    assert "Moved" not in plan.to_json()
