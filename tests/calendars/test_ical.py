"""From the bytes of an .ics file to events."""

from datetime import date
from zoneinfo import ZoneInfo

import pytest

from tests.calendars.files import ics, sample
from vaultos.errors import Unreadable
from vaultos.vault.syntax import ical


def shown(data, first="2027-03-01", last="2027-04-30", zone="Europe/London"):
    found = ical.occurrences(data, *map(date.fromisoformat, (first, last)), ZoneInfo(zone))
    events = sorted(found.events, key=lambda event: event.when[4:])
    return [f"{event.when} {event.title}" for event in events] + found.problems


def test_googles_export_with_a_deleted_a_moved_and_a_cancelled_occurrence():
    assert shown(sample("google")) == [
        "Fri 2027-03-05 22:30 to Sat 2027-03-06 05:30 Night flight",
        "Mon 2027-03-08 14:00-14:30 Stand-up",
        "Wed 2027-03-10 to Fri 2027-03-12, all day Trade fair",
        "Mon 2027-03-15 13:00-13:30 Stand-up",  # New York's clocks change before London's
        "Wed 2027-03-24 15:00-15:30 Stand-up (moved)",
        "Mon 2027-04-05 14:00-14:30 Stand-up",
    ]


def test_outlooks_export_with_its_own_names_for_zones():
    assert shown(sample("outlook"), last="2027-03-31") == [
        "Tue 2027-03-02 09:00-10:00 Monatsabschluß für Büro und Bäckerei",
        "Tue 2027-03-16 15:00-16:00 Call with Seattle",
        "Fri 2027-03-19, all day Inventur",
        "Tue 2027-03-30 13:00-14:00 Monatsabschluß für Büro und Bäckerei",
    ]


def test_a_custom_zone_is_not_taken_from_another_file():
    shown(sample("outlook"))
    other = sample("outlook").replace(b"+0200", b"+0400").replace(b"+0100", b"+0300")
    assert shown(other, "2027-03-30", "2027-03-30")[0].startswith("Tue 2027-03-30 11:00")


def test_apples_export_with_floating_times_far_from_home():
    assert shown(sample("apple"), zone="Pacific/Auckland") == [
        "Wed 2027-03-03 23:15 to Thu 2027-03-04 00:00 Dentist 🦷",
        "Mon 2027-03-08, all day Mum’s birthday",
        *(
            f"{day} 07:00-07:30 Run"
            for day in ["Fri 2027-03-26", "Sat 2027-03-27", "Sun 2027-03-28"]
        ),
    ]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_a_long_event_is_on_each_of_its_days_and_no_other(zone):
    days = [f"2027-03-{day:02}" for day in range(9, 14)]
    on = ["Trade fair" in str(shown(sample("google"), day, day, zone)) for day in days]
    assert on == [False, True, True, True, False]


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\r\n", b"\n"),
        lambda data: data.replace(b"\r\n", b"\r"),
        lambda data: data.replace(b"\r\n", b"\r\r\n"),
        lambda data: b"\xef\xbb\xbf\r\n" + data + b"\r\n\r\n",
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.decode().encode("cp1252"),
        lambda data: data.replace("ß".encode(), b"\xc3\r\n \x9f"),
        lambda data: data.replace(b"VEVENT\r\n", b"VEVENT \r\n").replace(b"000\r\n", b"000 \r\n"),
    ],
)
def test_a_file_gives_the_same_however_it_was_saved(saved):
    assert shown(saved(sample("outlook"))) == shown(sample("outlook"))


def test_odd_events_that_programs_write():
    data = ics(
        "SUMMARY:Until a date|DTSTART;TZID=Europe/London:20270301T180000|"
        "RRULE:FREQ=DAILY;UNTIL=20270302",
        "SUMMARY:No length|DTSTART;VALUE=DATE:20270303|DTEND;VALUE=DATE:20270303",
        "UID:same|SUMMARY:One|DTSTART:20270304T000000|DURATION:PT1H",
        "UID:same|SUMMARY:Two|DTSTART:20270305",
        "SUMMARY:Skipped hour|DTSTART:20270328T013000",
    )
    assert shown(data + ics("DTSTART:20270401")) == [
        "Mon 2027-03-01 18:00 Until a date",
        "Tue 2027-03-02 18:00 Until a date",
        "Wed 2027-03-03, all day No length",
        "Thu 2027-03-04 00:00-01:00 One",
        "Fri 2027-03-05, all day Two",
        "Sun 2027-03-28 02:30 Skipped hour",
        "Thu 2027-04-01, all day (no title)",
    ]
    assert shown(ics("SUMMARY:Called off|DTSTART:20270305", head="METHOD:CANCEL")) == []


@pytest.mark.parametrize(
    ("event", "problem"),
    [
        ("DTSTART:19700101T000000Z|RRULE:FREQ=SECONDLY", "repeats too often"),
        ("DTSTART:20270101T090000Z|RRULE:FREQ=HOURLY;BYMONTH=2;BYMONTHDAY=30", "or never"),
        ("DTSTART:20270101T090000Z|RRULE:FREQ=DAILY;INTERVAL=0", "Left out"),
        ("DTSTART:20270101T090000Z|RRULE:FREQ=SOMETIMES", "its RRULE is not valid"),
        ("DTSTART:20270231T090000Z", "its DTSTART is not valid"),
        ("DTSTART:20270101T090000Z|EXDATE;TZID:20270301", "is damaged"),
        ("LOCATION:Nowhere", "it has no start"),
        ("DTSTART;TZID=Mars/Olympus:20270302T090000", "'Mars/Olympus' is unknown"),
    ],
)
def test_a_bad_event_is_named_and_hides_no_other(event, problem, monkeypatch):
    monkeypatch.setattr(ical, "_MAX_STEPS", 50_000)
    lines = shown(ics(f"SUMMARY:Odd|{event}", "SUMMARY:Good|DTSTART:20270301"))
    assert lines[0] == "Mon 2027-03-01, all day Good"
    assert "'Odd'" in lines[-1] and problem in lines[-1]


def test_an_event_that_a_later_version_moved_far_away_is_not_on_its_old_day():
    versions = [
        f"UID:a|SEQUENCE:{number}|DTSTART:{day}T090000|DTEND:{day}T100000"
        for number, day in enumerate(["20270301", "20280301"])
    ]
    assert shown(ics(*versions)) == []


def test_a_daily_event_of_fifty_years_does_not_run_away():
    data = ics("SUMMARY:Pills|DTSTART;TZID=Europe/London:19770101T080000|RRULE:FREQ=DAILY")
    assert len(shown(data, "2027-01-01", "2028-02-04")) == 400


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "not an iCalendar file"),
        (b"<html>Sign in</html>", "not an iCalendar file"),
        (sample("google")[:-200], "cut short"),
        (sample("google").replace(b"END:VEVENT\r\n", b"", 1), "damaged"),
        (b"x" * (ical.MAX_BYTES + 1), "larger than 20 MB"),
    ],
    ids=range(5),
)
def test_a_damaged_file_is_never_an_empty_calendar(data, problem):
    with pytest.raises(Unreadable, match=problem):
        ical.read_calendar(data)


def test_the_text_for_search_has_each_event_once_as_written():
    text = ical.read_calendar(sample("google")).as_text()
    assert text.startswith(
        "Studio\n\nStand-up\nFirst: Mon 2027-01-04 09:00-09:30 (America/New_York)\n"
        "Repeats: RRULE FREQ=WEEKLY;UNTIL=20270406T035959Z;BYDAY=MO;WKST=SU, "
        "EXDATE 20270301T090000\n"
        "Where: Café Müller, 2nd floor\nWith: Zoë Adler (zoe@example.org), sam@example.org\n"
        "Orders, then the oven.\n"
    )
    assert "Status: cancelled" in text


@pytest.mark.parametrize(
    ("event", "last"),
    [
        (
            "DTSTART;TZID=America/New_York:20270301T100000|RRULE:FREQ=WEEKLY;UNTIL=20270405T100000",
            "Mon 2027-04-05 15:00",
        ),
        (
            "DTSTART;VALUE=DATE:20270301|RRULE:FREQ=WEEKLY;UNTIL=20270404T230000Z",
            "Mon 2027-04-05, all day",
        ),
        (
            "DTSTART;VALUE=DATE:20270301|RRULE:FREQ=WEEKLY;UNTIL=20270404T235959Z",
            "Mon 2027-03-29, all day",
        ),
        ("DTSTART:20270323T230000Z|DTEND:20270323T010000Z", "Tue 2027-03-23 23:00"),
    ],
)
def test_an_end_that_is_written_loosely_loses_and_moves_nothing(event, last):
    assert shown(ics(f"SUMMARY:A|{event}"))[-1] == f"{last} A"


def test_events_that_share_a_uid_and_a_version_are_both_shown():
    events = (f"UID:a|SEQUENCE:0|SUMMARY:A|DTSTART:2027030{day}T090000Z" for day in (1, 2))
    assert len(shown(ics(*events))) == 2


def test_an_invitation_that_the_owner_declined_is_left_out():
    event = "SUMMARY:A|DTSTART:20270301T090000Z|ATTENDEE;PARTSTAT=DECLINED:mailto:Me@example.org"
    assert shown(ics(event, head="X-WR-CALNAME:me@example.org")) == []
    assert len(shown(data := ics(event, head="X-WR-CALNAME:Shop"))) == 1
    assert "With: Me@example.org (declined)" in ical.read_calendar(data).as_text()
