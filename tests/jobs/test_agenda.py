from datetime import UTC, datetime

import pytest

from vaultos.errors import UsageError
from vaultos.jobs.agenda import make_agenda
from vaultos.jobs.query import run_query

NOW = datetime(2031, 2, 28, 8, tzinfo=UTC)
HOME = "Agent/Profiles/personal"
FILES = {
    "Agent/Settings.md": "---\ntimezone: UTC\n---\n",
    f"{HOME}/SOUL.md": "Be brief.",
    f"{HOME}/Jobs/Vet.md": "---\nschedule: 2031-02-28 17:30\n---\nRemind me of this now, in one "
    "or two sentences, and do nothing else: Call the vet",
    f"{HOME}/Jobs/Off.md": "---\nschedule: every day at 9\nenabled: false\n---\nRemind me.",
    "List.md": "- [ ] late 📅 2031-02-01\n- [ ] now ⏳ 2031-02-28 📅 2031-02-28\n"
    "- [ ] planned ⏳ 2031-02-28\n- [ ] slipped ⏳ 2031-02-20\n- [ ] soon 📅 2031-03-04\n"
    "- [x] done 📅 2031-02-28\n- [ ] undated",
    "2031-02-28.md": "- [ ] jotted",
    "Ada.md": "---\nbirthday: 1984-02-29\n---\n",
    "Bo.md": "Wedding anniversary:: 9 March 2011\n",
}


def test_a_day(make_vault):
    assert str(make_agenda(make_vault(FILES), now=NOW)).splitlines() == [
        "Agenda for Friday 2031-02-28",
        *("Overdue (1):", "- [ ] late (overdue since 2031-02-01)  List.md:1"),
        *("Due (1):", "- [ ] now (due 2031-02-28, scheduled 2031-02-28)  List.md:2"),
        *("Scheduled (1):", "- [ ] planned (scheduled 2031-02-28)  List.md:3"),
        *("Open in the day's note (1):", "- [ ] jotted  2031-02-28.md:1"),
        *("Scheduled earlier, still open (1):", "- [ ] slipped (scheduled 2031-02-20)  List.md:4"),
        "Birthdays and anniversaries (1):",
        "- Fri 2031-02-28 Ada: birthday, 47 years (29 February)  Ada.md",
        *("Reminders (1):", f"- Fri 2031-02-28 17:30 Call the vet  {HOME}/Jobs/Vet.md"),
    ]


def test_a_later_span_and_the_next_anniversary(make_vault):
    vault = make_vault(FILES)
    week = make_agenda(vault, "next week", now=NOW).to_json()
    assert (week["overdue"]["total"], week["due"]["items"][0]["text"]) == (0, "soon")
    assert week["anniversaries"]["items"][0]["text"] == "Bo: wedding anniversary, 20 years"
    assert make_agenda(vault, "2031-12-31", now=NOW).next_anniversary.when == "2032-02-29"
    with pytest.raises(UsageError, match="at most 400 days"):
        make_agenda(vault, "after today", now=NOW)


def test_birthdays_as_people_write_them(make_vault):
    days = ["--03-09", "03-09", "09.03.1984", "March 9th", "[[1984-03-09]]", "1604-03-09T00:00"]
    notes = {f"{n}.md": f'---\ndate_of_birth: "{day}"\n---\n' for n, day in enumerate(days)}
    notes |= {"Unclear.md": "born:: 03/09/1984", "Place.md": "born:: Leeds"}
    notes["List.md"] = "- [ ] a 📅 2031-02-30"
    agenda = make_agenda(make_vault(notes), "9 March", now=NOW)
    assert agenda.sections["anniversaries"].total == len(days)
    assert agenda.warned_of == ["List.md", "Unclear.md"]


def test_it_stays_short_and_gives_totals(make_vault):
    vault = make_vault({"A.md": f"- [ ] {'word ' * 200} 📅 2031-01-01\n" * 300})
    text = str(make_agenda(vault, now=NOW))
    assert "Overdue (10 of 300):" in text and len(text) < 2500


def test_a_jobs_query_can_be_a_tasks_query(make_vault):
    vault = make_vault(FILES)
    for query in ("done\nhas due date", "tasks: done", "```tasks\ndone\n```"):
        [found], total = run_query(vault, None, query)
        assert (found.line, total) == ("[x] done (due 2031-02-28)  List.md:6", 1)
