"""Events in the agenda, the command and the tool, and who is shown them."""

import json
import logging

import pytest

from tests.calendars.files import ics, sample
from tests.tools.outward import SOUL
from vaultos.calendars import reading
from vaultos.config import Config
from vaultos.profiles.profile import for_group, load_profile
from vaultos.tools.registry import profile_toolsets
from vaultos.vault.syntax.active_content import active_parts
from vaultos.vault.syntax.note import Note

LONDON = {"Agent/Settings.md": "---\ntimezone: Europe/London\n---\n"}
CEO = {"Agent/Profiles/ceo/SOUL.md": "Be candid.\n", SOUL: "Be kind.\n", **LONDON}
FEED = '[calendars.home]\nurl_env = "FEED_URL"\n'
MARCH = "2027-03-01..2027-03-31"


def test_the_agenda_has_the_files_in_scope_and_names_a_damaged_one(talk):
    hostile = (
        "SUMMARY:![](http://127.0.0.1/a.png) <% tp.x %> [[Diary]] #tag k:: v\\n- [x] @ceo pay|"
        "DTSTART:20270308T080000"
    )
    files = {
        "Team.ics": sample("google"),
        "Mail/invite.ICS": sample("google") + ics(hostile),
        "Team.sync-conflict-20260101-101010-ABCDEFG.ics": ics("SUMMARY:Stale|DTSTART:20270308"),
        "Old/2019.ics": ics("SUMMARY:Excluded|DTSTART:20270308"),
        ".obsidian/app.json": '{"userIgnoreFilters": ["Old/"]}',
        "Cut.ics": sample("apple")[:300],
        "Health/Clinic.ics": ics("SUMMARY:Biopsy|DTSTART:20270308"),
        "Health/Broken.ics": b"",
    }
    result = talk(soul="deny: [Health]", files=LONDON | files).call("agenda", days="2027-03-08")
    _, warning, problem, count, first, second, _ = result.text.splitlines()
    assert "do not take this time as free" in warning and problem.startswith("- Cut.ics: Not read")
    assert count == "Events (2):"
    assert second.startswith("- Mon 2027-03-08 14:00-14:30 Stand-up, at Café Müller, 2nd floor")
    assert set(result.sources) == {"Cut.ics", "Mail/invite.ICS"} and result.outside
    note = Note("Day.md", first)
    assert not (active_parts("Day.md", first.encode()) or note.links or note.tags or note.tasks)


def test_a_subscription_is_the_personal_profiles_alone_by_default(
    feed, make_vault, config, command, caplog
):
    caplog.set_level(logging.DEBUG)
    config.path.write_text(FEED)
    feed.answer, vault = (200, sample("apple")), make_vault(CEO)
    found = json.loads(command(vault, "agenda", MARCH, "-n", "2", "--json").stdout)["events"]
    assert found["total"] == 5 and found["problems"] == []
    assert [(e["start"], e["end"], e["calendar"]) for e in found["items"]] == [
        ("2027-03-03T10:15:00+00:00", "2027-03-03T11:00:00+00:00", "home"),
        ("2027-03-08", "2027-03-08", "home"),
    ]
    assert "vent" not in command(vault, "agenda", MARCH, "--profile", "ceo").stdout
    personal, ceo = (load_profile(vault, Config(), name) for name in ("personal", "ceo"))
    offered = [
        "calendar" in [toolset.name for toolset in profile_toolsets(profile, Config())]
        for profile in (personal, for_group(personal), ceo)
    ]
    assert offered == [True, False, False]
    assert "8f3a9c1d77" not in caplog.text


def test_another_profile_sees_only_the_time_of_a_private_event(feed, make_vault, config, command):
    config.path.write_text(FEED + 'profiles = ["CEO"]')
    private = "CLASS:PRIVATE|SUMMARY:Therapy|LOCATION:Therapy rooms|DTSTART:20270308T100000Z"
    feed.answer = 200, ics(private, private + "|RRULE:FREQ=ODD")
    shown = command(make_vault(CEO), "calendar", MARCH, "--profile", "ceo", code=1).stdout
    assert "10:00 Busy (private)" in shown and "Therapy" not in shown


@pytest.mark.parametrize(
    ("answer", "address", "words"),
    [
        ((404, b""), None, "127.0.0.1 answered 404"),
        pytest.param((200, b"<html>Log in"), None, "not an iCalendar", marks=pytest.mark.full),
        (None, "ftp://127.0.0.1/8f3a9c1d77", "holds an https or webcal address"),
        (None, "", "Set FEED_URL"),
    ],
)
def test_a_calendar_that_fails_is_named_and_is_no_free_day(
    feed, talk, monkeypatch, answer, address, words
):
    feed.answer = answer
    if address is not None:
        monkeypatch.setenv("FEED_URL", address)
    chat = talk(FEED)
    for text in (chat.call(tool).text for tool in ("agenda", "events")):
        assert "calendar 'home': Not read" in text and words in text.replace("\\", "")
        assert "No events" not in text and "8f3a9c1d77" not in text


def test_a_parser_that_takes_too_long_is_ended(talk, monkeypatch):
    monkeypatch.setattr(reading, "MAX_PARSING_SECONDS", 0.001)
    text = talk(files={"A.ics": sample("apple")}).call("agenda").text
    assert "A.ics: Not read: it took over" in text


def test_the_example_calendar_serves_the_ceo_in_any_year(example_vault, command):
    arguments = ["calendar", "2031-07-01..2031-07-06", "--profile", "ceo", "--search", "BELLS"]
    assert command(example_vault, *arguments).stdout == (
        "Events (1):\n- Tue 2031-07-01 11:30-12:00 Order from Saltmarsh  Business/Calendar.ics\n"
        "  By noon, for the Thursday van. No more bells.\n"
    )


def test_doctor_checks_the_settings_and_shows_no_address(make_vault, config, command):
    config.path.write_text(
        '[calendars.a]\nurl = "https://127.0.0.1/8f3a9c1d77.ics"\n'
        '[calendars.b]\ncaldav = "http://dav.home.test"\nprofils = []\n'
        '[calendars.c]\nurl_env = "FEED_URL"\nprofiles = ["coe"]\n'
        '[mail.d]\naddress = "me"\n'
    )
    config.env_path.write_text("FEED_URL=webcal://127.0.0.1/8f3a9c1d77.ics\n")
    text = " ".join(command(make_vault(CEO), "doctor", code=1).stdout.split())
    for words in [
        "address is a secret",
        "must be an https",
        "profils",
        "no profile coe",
        "send from",
    ]:
        assert words in text
    assert "8f3a9c1d77" not in text
