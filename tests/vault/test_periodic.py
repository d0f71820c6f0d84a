import json
import unicodedata
from datetime import date, datetime

import pytest

from vaultos.errors import ConfigError, NotFound, UsageError
from vaultos.vault import periodic
from vaultos.vault.obsidian.locales import find_locale
from vaultos.vault.obsidian.moment import format_moment, parse_moment
from vaultos.vault.periodic import find_note, period_path, todays_note
from vaultos.vault.scope import Scope

NOW = datetime(2027, 1, 6, 9, 5)  # a Wednesday
LEGACY = {
    "daily": {"enabled": True, "folder": "Days/", "format": "YYYY/MM/YYYY-MM-DD"},
    "weekly": {"enabled": True, "folder": "Weeks", "format": ""},
    "monthly": {"enabled": True, "folder": "Months"},
    "quarterly": {"enabled": True, "folder": "Quarters"},
    "yearly": {"enabled": True, "folder": "Years"},
}


def plugins(**settings):
    """The files of these plugins, turned on. An underscore in a name stands for a hyphen."""
    named = {name.replace("_", "-"): values for name, values in settings.items()}
    files = {f".obsidian/plugins/{name}/data.json": json.dumps(v) for name, v in named.items()}
    return files | {".obsidian/community-plugins.json": json.dumps(list(named))}


def core(pattern, folder="Days", **more):
    return {".obsidian/daily-notes.json": json.dumps({"folder": folder, "format": pattern, **more})}


@pytest.fixture(autouse=True)
def now(monkeypatch):
    monkeypatch.setattr(periodic, "local_now", lambda vault: NOW)


def test_words_name_every_period(make_vault):
    vault = make_vault(plugins(periodic_notes=LEGACY) | core("DD", "Old"))
    expected = {
        "today": "Days/2027/01/2027-01-06",
        " Yesterday's  note": "Days/2027/01/2027-01-05",
        "last wednesday": "Days/2026/12/2026-12-30",
        "next Friday": "Days/2027/01/2027-01-08",
        "3 days ago": "Days/2027/01/2027-01-03",
        "2027-03-02": "Days/2027/03/2027-03-02",
        "this week": "Weeks/2027-W02",
        "week of 2026-12-28": "Weeks/2027-W01",
        "2027-W9": "Weeks/2027-W09",
        "last month": "Months/2026-12",
        "2027-03": "Months/2027-03",
        "next quarter": "Quarters/2027-Q2",
        "2026-q4": "Quarters/2026-Q4",
        "last year": "Years/2026",
    }
    assert {words: period_path(vault, words)[:-3] for words in expected} == expected
    assert period_path(vault, "month", date(2027, 5, 31)) == "Months/2027-05.md"
    for words in ("2027-02-30", "2027-W60"):
        with pytest.raises(UsageError, match="calendar has no"):
            period_path(vault, words)


def test_only_the_active_calendar_set_of_an_enabled_plugin_counts(make_vault):
    sets = [
        {"id": "Home", "day": {"enabled": True, "folder": "Home"}},
        {"id": "Work", "day": {"enabled": True, "folder": "/Work/", "templatePath": "T/Day"}},
    ]
    settings = LEGACY | {"activeCalendarSet": "Work", "calendarSets": sets}
    vault = make_vault(plugins(periodic_notes=settings) | core("DD", "Old"))
    assert period_path(vault, "today") == "Work/2027-01-06.md"
    assert vault.obsidian.is_template("T/Day.md")
    (vault.root / ".obsidian/community-plugins.json").write_text("[]")
    assert period_path(vault.scoped(None), "today") == "Old/06.md"


@pytest.mark.parametrize("odd", [{"daily": 3}, {"calendarSets": [1, {"day": []}]}, {"daily": {}}])
def test_odd_settings_leave_it_to_the_core_plugin(make_vault, odd):
    vault = make_vault(plugins(periodic_notes=odd) | core("DD", "Old"))
    assert period_path(vault, "today") == "Old/06.md"


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "2027-W02"),
        ({"weekStart": "monday"}, "2027-W01"),
        ({"localeOverride": "en-gb"}, "2026-W53"),
        ({"weeklyNoteFormat": "GGGG-[W]WW"}, "2026-W53"),
        ({"weeklyNoteFormat": "[From] YYYY-MM-DD", "weekStart": "saturday"}, "From 2027-01-02"),
    ],
)
def test_calendars_weeks(make_vault, settings, name):
    vault = make_vault(plugins(calendar={"weeklyNoteFolder": "W", **settings}))
    assert period_path(vault, "week", date(2027, 1, 3)) == f"W/{name}.md"


@pytest.mark.parametrize(
    ("pattern", "existing", "today"),
    [
        ("YYYY-MM-DD dddd", ["2027-01-04 lundi", "2027-01-05 mardi"], "2027-01-06 mercredi"),
        ("YYYY-MM-DD dddd", ["2027-01-04 lundi", "2027-01-04 Monday"], "2027-01-06 mercredi"),
        ("YYYY-MM-DD dddd", ["2027-01-04 Monday", "2027-01-05 Party"], "2027-01-06 Wednesday"),
        ("YYYY-MM-DD ddd", ["2027-01-04 Mo.", "2027-01-05 Di."], "2027-01-06 Mi."),
        ("YYYY/MMMM/DD", ["2026/April/01"], "2027/January/06"),
        ("YYYY/MMMM/DD", ["2026/April/01", "2026/März/01"], "2027/Januar/06"),
        ("D MMMM YYYY", ["3 декабря 2026"], "6 января 2027"),
        ("Do MMMM YYYY", [unicodedata.normalize("NFD", "1er décembre 2026")], "6 janvier 2027"),
        ("YYYY年M月D日 dddd", ["2027年1月4日 月曜日"], "2027年1月6日 水曜日"),
    ],
)
def test_names_are_in_the_language_of_existing_notes(make_vault, pattern, existing, today):
    vault = make_vault(core(pattern) | {f"Days/{name}.md": "" for name in existing})
    assert period_path(vault, "today") == f"Days/{today}.md"


def test_a_chosen_language_makes_no_twin(make_vault):
    files = {"Agent/Settings.md": "---\nlocale: pt_BR\n---\n", "2027-01-05 mardi.md": ""}
    vault = make_vault(core("YYYY-MM-DD dddd", "") | files)
    assert period_path(vault, "today") == "2027-01-06 quarta-feira.md"
    assert period_path(vault, "yesterday") == "2027-01-05 mardi.md"
    (vault.root / "Agent/Settings.md").write_text("---\nlocale: Elvish\n---\n")
    with pytest.raises(ConfigError, match="'locale' must be a language"):
        period_path(vault, "today")


def test_periodic_notes_finds_a_note_that_was_filed_further_down(make_vault):
    vault = make_vault(plugins(periodic_notes=LEGACY) | {"Days/Old/2027-01-05.md": ""})
    assert find_note(vault, "yesterday") == "Days/Old/2027-01-05.md"


def test_a_real_note_wins_and_a_missing_one_is_named(make_vault):
    notes = ("Lists/Today.md", "Days/2027-01-06.md", "A/2027-01-06.md", "Reviews/2026-12.md")
    vault = make_vault(core("YYYY-MM-DD") | dict.fromkeys(notes, ""))
    assert find_note(vault, "today") == "Lists/Today.md"
    assert find_note(vault, "2027-01-06") == "Days/2027-01-06.md"
    assert find_note(vault, "last month") == "Reviews/2026-12.md"
    with pytest.raises(NotFound, match=r"no daily note for yesterday \(Days/2027-01-05.md\)"):
        find_note(vault, "yesterday")
    with pytest.raises(NotFound, match="weekly notes are not set up"):
        find_note(vault, "this week")
    with pytest.raises(NotFound, match="may not read daily notes"):
        find_note(vault.scoped(Scope("ceo", read=("Lists",))), "yesterday")


def test_a_hidden_note_reads_as_a_missing_one(make_vault):
    vault = make_vault(core("YYYY-MM-DD dddd") | {"Days/2027-01-04 lundi.md": ""})
    scoped = vault.scoped(Scope("personal"))
    with pytest.raises(NotFound) as missing:
        find_note(scoped, "today")
    assert todays_note(scoped) == "Days/2027-01-06 mercredi.md"
    (vault.root / "Days/2027-01-06 mercredi.md").write_text("---\nprivate: true\n---\n")
    with pytest.raises(NotFound) as hidden:
        find_note(scoped, "today")
    assert str(hidden.value) == str(missing.value)
    assert todays_note(scoped) == todays_note(vault.scoped(Scope("ceo", read=("Work",)))) == ""


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en-GB", "Monday Mon Mo 1st March Mar 2027-9 01/03/2027"),
        ("fr", "lundi lun. lu 1er mars mars 2027-9 01/03/2027"),
        ("es", "lunes lun. lu 1º marzo mar. 2027-9 01/03/2027"),
        ("pl", "poniedziałek pon Pn 1. marca mar 2027-9 01.03.2027"),
        ("zh", "星期一 周一 一 1日 三月 3月 2027-9 2027/03/01"),
    ],
)
def test_names_are_spelled_as_moment_does(language, text):
    pattern, locale = "dddd ddd dd Do MMMM MMM gggg-w L", find_locale(language)
    assert format_moment(datetime(2027, 3, 1), pattern, locale) == text
    assert parse_moment(text, pattern, NOW, locale) == datetime(2027, 3, 1)
