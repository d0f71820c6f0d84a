from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.vault.tasks.plugin import plugin, statuses
from vaultos.errors import NotFound, UsageError
from vaultos.vault.tasks import find_tasks

TODAY = date(2031, 4, 9)
LIST = """\
# Shop
- [ ] undated #home/garden
- [ ] urgent undated 🔺
- [ ] next week 📅 2031-04-16
- [/] today 📅 2031-04-09
- [ ] today and high ⏫ 📅 2031-04-09
- [ ] late #home 📅 2031-04-08
- [ ] scheduled ⏳ 2031-04-10
- [x] done early 📅 2031-04-01 ✅ 2031-04-01
- [x] done lately ✅ 2031-04-05
- [-] dropped
- [?] other mark
"""


def described(vault, **filters):
    found = find_tasks(vault, today=TODAY, **filters)
    return [task.description.partition(" #")[0] for task in found]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "late, today and high, today, scheduled, next week, urgent undated, undated"),
        ({"overdue": True}, "late"),
        ({"due": "today"}, "late, today and high, today"),
        ({"due": "week"}, "late, today and high, today, next week"),
        ({"due": "6d"}, "late, today and high, today"),
        ({"due": "2031-04-08"}, "late"),
        ({"status": "done"}, "done lately, done early, other mark"),
        ({"status": "cancelled"}, "dropped"),
        ({"tags": ["#Home"]}, "late, undated"),
        ({"tags": ["home", "home/garden"]}, "undated"),
        ({"tags": ["garden"]}, ""),
    ],
)
def test_filters_and_order(make_vault, filters, expected):
    assert ", ".join(described(make_vault({"List.md": LIST}), **filters)) == expected


@pytest.mark.parametrize(
    "fields",
    [
        "🔼 🔁 every week on Monday, Friday 🛫 2031-04-01 ⏳ 2031-04-02 📅 2031-04-03 ^id",
        "🗓️ [[2031-04-03]] ⌛2031-04-02 🛫\u00a02031-04-01 🔁 every week on Monday, Friday 🔼\ufe0f",
        "[priority:: Medium], [repeat:: every week on Monday, Friday] (start::2031-04-01) "
        "[scheduled:: 2031-04-02T09:00 ] [Due:: [[2031-04-03]]]",
    ],
)
def test_emoji_and_dataview_fields(make_vault, fields):
    vault = make_vault({"A.md": f"\ufeff## Shed\r\n- [ ] Oil `📅 2020-01-01` #bike {fields}\r\n"})
    [task] = find_tasks(vault, today=TODAY)
    assert (task.start, task.scheduled, task.due) == ("2031-04-01", "2031-04-02", "2031-04-03")
    assert (task.priority, task.recurrence) == ("medium", "every week on Monday, Friday")
    assert task.description == "Oil `📅 2020-01-01` #bike"
    assert (task.heading, task.line, task.tags, task.overdue) == ("Shed", 2, ["bike"], True)


def test_an_impossible_date_is_kept_and_warned_of(make_vault, caplog):
    vault = make_vault({"A.md": "- [ ] Pay 📅 2031-02-30"})
    assert described(vault, overdue=True) == []
    assert "A.md:1" in caplog.text
    assert described(vault) == ["Pay 📅 2031-02-30"]


def test_what_only_looks_like_a_task_is_left_out(make_vault):
    others = ["Forms/Day", "Old/A", "Agent/Skills/x/SKILL"]
    others += [f"Agent/Profiles/ceo/{folder}/A" for folder in ("Sessions", "Proposals", "Runs")]
    vault = make_vault(
        {
            ".obsidian/templates.json": '{"folder": "Forms"}',
            ".obsidian/app.json": '{"userIgnoreFilters": ["Old/"]}',
            "A.md": "`%%`\n\n- [ ] real\n- [ ] \n- [ ] a 📅 {{date}}\n- [ ] <% tp.x %>\n\n"
            "```\n- [ ] code\n```\n\n%%\n- [ ] comment\n%%\n- [ ] after",
            **{f"{name}.md": "- [ ] elsewhere" for name in others},
        }
    )
    assert described(vault) == ["real", "after"]
    assert described(vault, folder="old") == ["elsewhere"]
    assert described(vault, folder="Agent/Profiles") == []


def test_a_folder_a_note_or_the_notes_own_tags(make_vault):
    vault = make_vault({"Work/A.md": "---\ntags: [job]\n---\n- [ ] a", "Workshop/B.md": "- [ ] b"})
    assert described(vault, folder="Work/") == described(vault, tags=["job"]) == ["a"]
    assert described(vault, folder="B") == ["b"]
    with pytest.raises(NotFound, match="Wrok"):
        described(vault, folder="Wrok")
    with pytest.raises(UsageError, match="YYYY-MM-DD"):
        described(vault, due="04/09/2031")


def test_the_plugins_own_statuses(make_vault):
    settings = plugin(statusSettings=statuses(("?", "Asked", "DONE", " ")))
    assert described(make_vault({**settings, "A.md": "- [?] a\n- [!] b"})) == ["b"]


def test_today_is_the_persons(make_vault):
    # These zones are 26 hours apart, so the first is always on a later day.
    east, west = "Etc/GMT-14", "Etc/GMT+12"
    task = f"- [ ] a 📅 {datetime.now(ZoneInfo(west)).date()}"
    for zone, overdue in ((west, False), (east, True)):
        vault = make_vault({"Agent/Settings.md": f"---\ntimezone: {zone}\n---\n", "A.md": task})
        assert find_tasks(vault)[0].overdue is overdue


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"dates": {"completed": "last week"}}, "done lately, done early"),
        ({"dates": {"completed": "saturday"}}, "done lately"),
        ({"dates": {"completed": "5d"}}, "done lately"),
        ({"dates": {"completed": "since 2031-04-02"}}, "done lately"),
        ({"dates": {"scheduled": "tomorrow"}}, "scheduled"),
        ({"dates": {"happens": "2031-04-10..2031-04-30"}}, "scheduled, next week"),
        ({"due": "next week"}, "next week"),
        ({"due": "on today"}, "today and high, today"),
        ({"due": "april", "status": "done"}, "done early"),
    ],
)
def test_every_date_takes_a_range(make_vault, filters, expected):
    assert ", ".join(described(make_vault({"List.md": LIST}), **filters)) == expected


def test_with_the_plugin_tasks_count_as_it_counts_them(make_vault):
    text = "- [ ] a #task\n- [ ] b\n- [!] c #task\n- [>] d #task\n- [x] e #task"
    vault = make_vault({**plugin(globalFilter="#task"), "A.md": text})
    assert described(vault) == ["a", "c", "d"]
    assert described(vault, status="done") == ["e"]


def test_an_enabled_plugin_without_saved_settings_has_its_defaults(make_vault):
    enabled = {".obsidian/community-plugins.json": '["obsidian-tasks-plugin"]'}
    assert described(make_vault({**enabled, "A.md": "- [!] a\n- [-] b"})) == ["a"]


def test_a_notes_name_schedules_its_undated_tasks(make_vault):
    settings = plugin(useFilenameAsScheduledDate=True, filenameAsDateFolders=["Days"])
    notes = {"Days/2031-04-09.md": "- [ ] a\n- [ ] b 📅 2031-05-01", "2031-04-09.md": "- [ ] c"}
    vault = make_vault({**settings, **notes, "Days/x 20310409.md": "- [ ] d"})
    assert described(vault, dates={"scheduled": "today"}) == ["a", "d"]


def test_a_name_in_the_format_of_the_settings_gives_a_day(make_vault):
    settings = plugin(useFilenameAsScheduledDate=True, filenameAsScheduledDateFormat="D MMM YYYY")
    vault = make_vault({**settings, "9 Apr 2031.md": "- [ ] a", "9 Apr 2031 x.md": "- [ ] b"})
    assert described(vault, dates={"scheduled": "today"}) == ["a"]


def test_settings_of_the_wrong_type_are_ignored(make_vault):
    wrong = plugin(globalFilter=3, presets=[], statusSettings={"customStatuses": [1, {}]})
    assert described(make_vault({**wrong, "A.md": "- [ ] a\n- [x] b"})) == ["a"]
