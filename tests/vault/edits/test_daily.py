import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from vaultos.vault.edits.attachments import attachment_path
from vaultos.vault.edits.daily import capture, daily_path
from vaultos.vault.obsidian.moment import format_moment
from vaultos.vault.scope import Scope

WHEN = datetime(2027, 1, 1, 9, 5, 7, 42_000, ZoneInfo("Asia/Kolkata"))
TODAY = "Daily/2027/01-01.md"
TEMPLATE = '---\nday: "{{date}}"\n---\n# {{title}}\n\n## Log\n\n## Tasks\n'
DAILY = {"folder": "Daily/", "format": "YYYY/MM-DD", "template": "T/Day"}
FILES = {
    ".obsidian/daily-notes.json": json.dumps(DAILY),
    "T/Day.md": TEMPLATE,
    "Agent/Settings.md": "---\ntimezone: Asia/Kolkata\ncapture_heading: Log\n---\n",
}


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("YYYY-MM-DD YY M D", "2027-01-01 27 1 1"),
        ("dddd ddd dd d E, MMMM MMM Do", "Friday Fri Fr 5 5, January Jan 1st"),
        ("GGGG-[W]WW gggg-[W]ww [Q]Q DDD DDDD", "2026-W53 2027-W01 Q1 1 001"),
        ("H:mm:ss.SSS hh A a Z ZZ", "9:05:07.042 09 AM am +05:30 +0530"),
        ("YYYY年MM月DD日 [at] LT", "2027年01月01日 at 9:05 AM"),
        ("X", "1798774507"),
    ],
)
def test_moment_formats(pattern, text):
    assert format_moment(WHEN, pattern) == text


def test_ordinals_midnight_and_the_last_week_of_a_year():
    days = [format_moment(datetime(2026, 12, day), "Do gggg-w h") for day in (12, 22, 26, 27)]
    assert days == ["12th 2026-50 12", "22nd 2026-52 12", "26th 2026-52 12", "27th 2027-1 12"]


def test_the_day_is_the_persons(make_desk):
    assert daily_path(make_desk(FILES).vault, datetime(2026, 12, 31, 19, tzinfo=UTC)) == TODAY


def test_capture_makes_the_note_from_its_template_once(make_desk):
    desk = make_desk(FILES)
    for text in ("one\r\n\r\nmore", "[ ] two"):
        desk.do(capture, text, WHEN)
    assert desk[TODAY] == (
        '---\nday: "2027-01-01"\n---\n# 01-01\n\n## Log\n'
        "- 09:05 one\n\n  more\n- [ ] two\n\n## Tasks\n"
    )


def test_a_missing_template_or_heading_does_not_lose_the_capture(make_desk):
    desk = make_desk({path: text for path, text in FILES.items() if path != "T/Day.md"})
    assert "T/Day" in desk.do(capture, "one", WHEN).warnings[0]
    assert desk[TODAY] == "## Log\n- 09:05 one\n"


@pytest.mark.parametrize(
    "text",
    ["---\nprivate: true\n---", "a\n# H", "a\n> ## H", "a\n===", "a\n```", "%% a", "a\n$$", "<!--"],
)
def test_captured_text_cannot_alter_the_notes_structure(make_desk, text):
    desk = make_desk(FILES)
    desk.do(capture, text, WHEN)
    desk.do(capture, "- [ ] next %%aside%%", WHEN)
    note = desk.vault.read(TODAY)
    assert note.properties == {"day": "2027-01-01"}
    assert [heading.text for heading in note.headings] == ["01-01", "Log", "Tasks"]
    assert not note.in_comment(note.tasks[0].line)
    assert text.split() == note.lines(7, note.tasks[0].line - 1).replace("\\", "").split()[2:]


def test_a_whole_code_block_is_captured_as_it_is(make_desk):
    desk = make_desk(FILES)
    desk.do(capture, "```sh\n# list\nls\n```", WHEN)
    assert desk.vault.read(TODAY).fences[0].code == "# list\nls\n"


def test_two_captures_planned_before_the_note_exists_both_land(make_desk):
    desk = make_desk(FILES)
    for plan in [capture(desk.vault, text, WHEN) for text in ("one", "two")]:
        desk.apply(plan)
    assert "## Log\n- 09:05 one\n- 09:05 two\n\n## Tasks" in desk[TODAY]


def test_undoing_the_first_capture_keeps_a_note_that_was_typed_in(make_desk):
    desk = make_desk(FILES)
    desk.do(capture, "one", WHEN)
    desk[TODAY] += "- [ ] mine\n"
    assert not desk.journal.undo().kept
    assert desk[TODAY].endswith("## Log\n\n## Tasks\n- [ ] mine\n")


@pytest.mark.parametrize(
    ("setting", "name", "path"),
    [
        ("/", "../../a.png", "a.png"),
        ("Media", "Taken.PNG", "Media/Taken 1.PNG"),
        ("./", "a:b#c?.png", "Daily/a b c.png"),
        ("./files", "con.txt", "Daily/files/Attachment con.txt"),
        ("", "AGENTS.md", "AGENTS 1.md"),
    ],
)
def test_attachment_paths(make_desk, setting, name, path):
    settings = json.dumps({"attachmentFolderPath": setting})
    desk = make_desk({".obsidian/app.json": settings, "Else/taken.png": ""})
    assert attachment_path(desk.vault, name, "Daily/Day.md") == path


def test_attachments_are_embedded_and_undone_with_their_capture(make_desk):
    settings = '{"attachmentFolderPath": "Media", "useMarkdownLinks": true}'
    desk = make_desk(FILES | {".obsidian/app.json": settings})
    before = desk.snapshot()
    desk.do(capture, "", WHEN, attachments=[("a.png", b"\0one"), ("a.png", b"\0two")])
    assert "- 09:05 ![](a.png)\n  ![](a%201.png)\n" in desk[TODAY]
    assert desk.vault.read_bytes("Media/a 1.png") == b"\0two"
    desk.journal.undo()
    assert desk.snapshot() == before


def test_a_private_template_makes_a_private_day_even_when_it_cannot_be_read(make_desk):
    desk = make_desk(FILES | {"T/Day.md": "---\nprivate: true\n---\nMy prompts\n"})
    plan = desk.scoped(Scope("personal")).do(capture, "one", WHEN)
    assert desk.vault.read(TODAY).private and "one" in desk[TODAY]
    assert "My prompts" not in plan.diff()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_settings_in_another_encoding(make_desk, encoding):
    desk = make_desk(FILES | {".obsidian/daily-notes.json": json.dumps(DAILY).encode(encoding)})
    assert daily_path(desk.vault, WHEN) == TODAY
