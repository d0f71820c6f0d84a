"""Parsing schedules, and finding their slots."""

from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaultos.errors import ConfigError
from vaultos.jobs.schedule import from_now, parse_schedule

BERLIN = ZoneInfo("Europe/Berlin")
FRIDAY_NOON = datetime(2027, 1, 8, 12, tzinfo=BERLIN)


def slots(text, start=FRIDAY_NOON, count=3, form="%a %d %H:%M"):
    found = parse_schedule([text], BERLIN).between(start, start + timedelta(800))
    return ", ".join(f"{slot.astimezone(BERLIN):{form}}" for slot in islice(found, count))


SPELLINGS = {
    "Mon 11 07:30, Tue 12 07:30, Wed 13 07:30": [
        *("weekdays at 07:30", "Weekdays 7:30", "every weekday at 7.30am", "30 7 * * 1-5"),
        *("30  7 * * MON-FRI", "Mon–Fri at 7:30 AM", "monday to friday at 07:30"),
    ],
    "Fri 08 14:00, Fri 08 16:00, Fri 08 18:00": ["every 2h", "Every 2 hours", "every 120 min"],
    "Fri 08 13:00, Fri 08 14:00, Fri 08 15:00": ["hourly", "@hourly", "every hour"],
    "Fri 08 13:30, Fri 08 15:00, Fri 08 16:30": ["every 1h30m", "every 1.5 hours"],
    "Fri 08 20:00, Sat 09 08:00, Sat 09 20:00": ["daily at 8 and 8pm", "every day at 8:00, 20:00"],
    "Sat 09 09:00, Sun 10 09:00, Mon 11 09:00": ["daily", "every day", "every 1d", "at 9", "9:00"],
    "Sat 09 12:00, Sun 10 12:00, Sat 16 12:00": ["weekends at noon", "sat, sun at 12pm"],
    "Tue 12 00:00, Thu 14 00:00, Tue 19 00:00": ["every Tuesday and Thursday at 12am"],
    "Mon 11 08:00, Mon 25 08:00, Mon 08 08:00": ["every 2 weeks at 8"],
    "Mon 01 09:00, Mon 01 09:00, Thu 01 09:00": ["monthly"],
    "Fri 09 18:00": [
        *("2027-04-09T18:00", "2027-04-09T18:00:00", "2027-04-09 18:00", "2027-04-09T16:00:00Z"),
        *("2027-04-09T17:00:00.000+01:00", "2027/04/09 18:00", "9.4.2027 18:00", "2027-4-9 6pm"),
        *("9 April 2027 at 18:00", "Friday, April 9th, 2027, 6:00 PM", "[[2027-04-09]] 18:00"),
    ],
    "Fri 09 09:00": ["2027-04-09", "Apr 9, 2027"],
}


@pytest.mark.parametrize("expected", SPELLINGS)
def test_each_spelling_gives_the_same_slots(expected):
    for text in SPELLINGS[expected]:
        assert slots(text) == expected, text


@pytest.mark.parametrize(
    "text",
    [
        *("sometimes", "tomorrow", "in 2h", "7", "every", "every 0m", "every 30s", "every 2h at 8"),
        *("61 7 * * *", "0 7 30 2 *", "0 0 7 * * *", "0 7 * *", "daily at 25:00", "daily at 13pm"),
        *("2027-02-30", "01/02/2027", "0001-01-01T00:00", "9999-12-31T23:59", "x" * 100_000),
        *("every 0 days", "every 9999 weeks"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_no_schedule_is_refused(text):
    with pytest.raises(ConfigError, match="schedule"):
        parse_schedule([text], BERLIN)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0159*/,-:#L ", "every ", "at ", "d", "h", "mon", "2027-", "²"])))
def test_any_text_is_refused_or_moves_forward(parts):
    try:
        schedule = parse_schedule(["".join(parts)], BERLIN)
    except ConfigError:
        return
    slot = schedule.after(FRIDAY_NOON)
    assert slot is None or slot > FRIDAY_NOON


@pytest.mark.parametrize("text", ["30 2 * * *", "daily at 2:30", "every day at 02:30"])
def test_a_time_that_is_skipped_or_comes_twice_has_one_slot(text):
    spring, autumn = (datetime(2027, *day, tzinfo=BERLIN) for day in ((3, 28), (10, 31)))
    assert slots(text, spring, 2, "%d %H:%M%z") == "28 03:00+0200, 29 02:30+0200"
    assert slots(text, autumn, 2, "%d %H:%M%z") == "31 02:30+0200, 01 02:30+0100"
    second_pass = datetime(2027, 10, 31, 2, 10, fold=1, tzinfo=BERLIN)
    assert slots(text, second_pass, 1) == "Mon 01 02:30"


@pytest.mark.parametrize("text", ["every 30m", "*/30 * * * *"])
def test_an_interval_keeps_its_length_through_a_clock_change(text):
    for start in (datetime(2027, 3, 27, tzinfo=UTC), datetime(2027, 10, 30, tzinfo=UTC)):
        found = parse_schedule([text], BERLIN).between(start, start + timedelta(2))
        assert {b - a for a, b in pairwise(found)} == {timedelta(minutes=30)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in 20m", "08 12:20"),
        ("in an hour", "08 13:00"),
        ("in 3 days", "11 12:00"),
        ("tomorrow", "09 09:00"),
        ("today at 5pm", "08 17:00"),
        ("at 11:00", "09 11:00"),
        ("on Friday", "15 09:00"),
        ("friday 17:30", "08 17:30"),
        ("next friday 17:30", "15 17:30"),
        *((text, None) for text in ("fridays at 9", "every friday", "0 7 * * 5", "")),
    ],
)
def test_words_that_count_from_now(text, expected):
    found = from_now(text, FRIDAY_NOON)
    assert (found and f"{found.astimezone(BERLIN):%d %H:%M}") == expected


def test_rules_keep_the_repr_that_the_scheduler_has_stored():
    texts = ["0 7 * * *", "every 2h", "every 3 days at 8", "2027-04-09T18:00"]
    assert repr(parse_schedule(texts, ZoneInfo("UTC")).rules) == (
        "(Cron(expression='0 7 * * *'), Interval(span=datetime.timedelta(seconds=7200)), "
        "EveryFewDays(days=3, clock=datetime.time(8, 0)), "
        "Once(slot=datetime.datetime(2027, 4, 9, 18, 0, tzinfo=datetime.timezone.utc)))"
    )
