from datetime import date

import pytest

from tests.vault.tasks.plugin import plugin, statuses
from vaultos import Notes
from vaultos.vault import edits
from vaultos.vault.settings import local_now
from vaultos.vault.tasks.recurrence import parse_rule

FERNS = "Water the ferns 🔁 every week 📅 2027-01-04"


@pytest.fixture
def tick(make_vault):
    def ticked(text, task=1, done=True, settings=None):
        """The note afterwards with TODAY for today's date, and the warnings."""
        vault = make_vault({**({} if settings is None else plugin(**settings)), "N.md": text})
        plan = edits.tick_task(vault, "N", task, done)
        after = plan.changes[0].after.decode()
        for sign in ("✅", "➕", "completion::"):
            after = after.replace(f"{sign} {local_now(vault).date()}", f"{sign} TODAY")
        return "\n!".join([after, *plan.warnings])

    return ticked


@pytest.mark.parametrize(
    ("rule", "day", "expected"),
    [
        ("every 3 days", "2027-01-30", "2027-02-02"),
        ("every weekday", "2027-01-08", "2027-01-11"),
        ("every 2 weeks on Monday, Friday", "2027-01-08", "2027-01-18"),
        ("Every Sunday", "2027-01-04", "2027-01-10"),
        ("every month", "2027-01-31", "2027-02-28"),
        ("every 3 months", "2027-11-30", "2028-02-29"),
        ("every month on the 31st", "2027-01-31", "2027-03-31"),
        ("every month on the last", "2027-02-28", "2027-03-31"),
        ("every month on the 2nd last Friday", "2027-01-22", "2027-02-19"),
        ("every year", "2028-02-29", "2029-02-28"),
        ("every April and December on the 1st and 24th", "2027-04-24", "2027-12-01"),
        ("every February on the 30th", "2027-01-01", "None"),
        ("every week until January 5, 2027", "2027-01-04", "None"),
        ("every year", "9999-01-01", "None"),
    ],
)
def test_the_next_day_of_a_rule(rule, day, expected):
    assert str(parse_rule(rule).after(date.fromisoformat(day))) == expected


def test_a_recurring_task_goes_on_even_without_the_plugin(tick):
    following = FERNS.replace("01-04", "01-11")
    assert tick(f"- [ ] {FERNS}\n") == f"- [ ] {following}\n- [x] {FERNS} ✅ TODAY\n"


def test_other_ticks_are_plain_without_the_plugin(tick):
    assert tick("- [ ] a 📅 2027-01-04") == "- [x] a 📅 2027-01-04"
    assert tick("- [ ] a 🏁 delete") == "- [x] a 🏁 delete"


def test_only_the_fields_that_change_are_touched(tick):
    line = "a  `📅 2020-01-01` 🛫2027-01-01 🆔 x 🔁 every month ⛔ y ⏳ 2027-01-29 #t 🗓️ 2027-01-31"
    following = "a  `📅 2020-01-01` 🛫2027-01-29 🔁 every month ⏳ 2027-02-26 #t 🗓️ 2027-02-28"
    assert tick(f"\ufeff> 1. [/] {line} ^id  \r\n> more", settings={}) == (
        f"\ufeff> 1. [ ] {following}  \r\n> 1. [x] {line} ✅ TODAY ^id  \r\n> more"
    )


def test_when_done_counts_from_today(make_vault):
    vault = make_vault({"N.md": "- [ ] a 🔁 every day when done ⏳ 2001-01-01 📅 2001-01-02"})
    after = edits.tick_task(vault, "N", 1).changes[0].after.decode()
    today = local_now(vault).date()
    assert f"⏳ {today} 📅 {date.fromordinal(today.toordinal() + 1)}\n" in after


@pytest.mark.parametrize(
    ("settings", "before", "after"),
    [
        ({}, "- [ ] a", "- [x] a ✅ TODAY"),
        ({}, "- [-] a ❌ 2027-01-01", "- [x] a ✅ TODAY"),
        ({}, "- [!] a", "- [x] a ✅ TODAY"),
        ({"setDoneDate": False}, "- [ ] a", "- [x] a"),
        ({"globalFilter": "#task"}, "- [ ] a", "- [x] a"),
        ({}, "- [ ] a 🔁 every day", "- [ ] a 🔁 every day\n- [x] a 🔁 every day ✅ TODAY"),
        ({}, "- [ ] a 🏁 delete\n- [ ] b", "- [ ] b"),
        (
            {},
            "- [ ] a 🔁 every day 🏁 delete 📅 2027-01-04",
            "- [ ] a 🔁 every day 🏁 delete 📅 2027-01-05",
        ),
        (
            {"recurrenceOnNextLine": True, "setCreatedDate": True, "setDoneDate": False},
            "- [ ] a 🔁 every day ➕ 2020-01-01 📅 2027-01-04",
            "- [x] a 🔁 every day ➕ 2020-01-01 📅 2027-01-04\n"
            "- [ ] a 🔁 every day ➕ TODAY 📅 2027-01-05",
        ),
        (
            {"removeScheduledDateOnRecurrence": True, "setDoneDate": False},
            "- [ ] a 🔁 every day 🛫 2027-01-01 ⏳ 2027-01-04",
            "- [ ] a 🔁 every day 🛫 2027-01-02\n- [x] a 🔁 every day 🛫 2027-01-01 ⏳ 2027-01-04",
        ),
        (
            {"taskFormat": "dataview"},
            "- [ ] a  [repeat:: every day]  [due:: 2027-01-04]",
            "- [ ] a  [repeat:: every day]  [due:: 2027-01-05]\n"
            "- [x] a  [repeat:: every day]  [due:: 2027-01-04]  [completion:: TODAY]",
        ),
        (
            {"statusSettings": statuses(("b", "Bill", "TODO", "p"), ("p", "Paid", "DONE", "b"))},
            "- [b] a 🔁 every day",
            "- [b] a 🔁 every day\n- [p] a 🔁 every day ✅ TODAY",
        ),
    ],
)
def test_the_plugins_settings(tick, settings, before, after):
    assert tick(before, settings=settings) == after


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("- [ ] a 🔁 every other week", "its rule is not one"),
        ("- [ ] a 🔁 every week 📅 2027-02-30", "'2027-02-30' is not a date"),
        ("- [ ] a 🏁 delete\n  - a thought", "not deleted"),
        ("- [ ] a 🏁 delete\n  a thought", "not deleted"),
    ],
)
def test_what_cannot_be_done_is_said(tick, text, warning):
    after, _, said = tick(text, settings={}).partition("\n!")
    assert after.replace(" ✅ TODAY", "") == text.replace("[ ]", "[x]")
    assert warning in said


def test_unticking_and_ticking_again_adds_no_second_occurrence(make_vault, config):
    vault = make_vault({"N.md": f"- [ ] {FERNS}\n"})
    with Notes(vault.root, config) as notes:
        notes.tick("N", "ferns")
        ticked = notes.read("N").text
        notes.tick("N", 2, done=False)
        assert notes.read("N").text.endswith(f"01-11\n- [ ] {FERNS}\n")
        notes.tick("N", 2)
        assert notes.read("N").text == ticked


def test_a_done_date_within_a_sentence_is_kept(tick):
    words = "Paint (primer ✅ 2020-01-01, gloss ❌ 2020-02-02) again 🔁 every day"
    assert tick(f"- [ ] {words} ✅ 2021-01-01 #home ^a", settings={}) == (
        f"- [ ] {words} #home\n- [x] {words} #home ✅ TODAY ^a"
    )
    assert tick(f"- [x] {words} ✅ 2021-01-01", done=False, settings={}) == f"- [ ] {words}"
