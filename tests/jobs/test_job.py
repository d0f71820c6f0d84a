"""Reading a job's note."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.conftest import EXAMPLE_VAULT
from vaultos.gateway.delivery import deliveries
from vaultos.jobs.job import read_job
from vaultos.jobs.listing import list_jobs
from vaultos.profiles.manage import plan_init
from vaultos.profiles.profile import STARTER
from vaultos.vault.journal import Journal, Turn

PATH = "Agent/Profiles/personal/Jobs/Tea.md"
CLEAN = """\
---
schedule: 2027-04-09T18:00
timezone: America/New_York
skills:
  - brew
  - pour
deliver:
  - phone
catch_up: false
enabled: true
---
Make tea.
Then drink it.
"""
SAVED = """\ufeff---
Schedule:
  - "2027-04-09T18:00:00"
TimeZone: america/new york
Skills: "brew, [[Agent/Skills/pour/SKILL|pour]]"
Deliver: phone
catch-up: "No"
Enabled: "True"
device:
watch: []
tags: [home]
created: 2026-01-01
---

%% A comment %%
Make tea.
Then drink it.""".replace("\n", "\r\n")


def test_a_note_as_people_save_it_reads_like_a_clean_one(make_vault):
    clean, saved = (read_job(make_vault({PATH: text}), PATH) for text in (CLEAN, SAVED))
    assert (clean.problem, clean.skills, clean.deliver) == ("", ("brew", "pour"), ("phone",))
    assert clean.catch_up == timedelta(minutes=10)
    assert clean.schedule.once.isoformat() == "2027-04-09T22:00:00+00:00"
    assert replace(saved, schedule=replace(saved.schedule, text=clean.schedule.text)) == clean


@pytest.mark.parametrize(
    ("line", "enabled"), [("", True), ("enabled:", False), ("Enabled: off", False)]
)
def test_a_box_that_was_never_ticked_is_off(make_vault, line, enabled):
    vault = make_vault({PATH: f"---\nschedule: daily\n{line}\n---\nGo."})
    assert read_job(vault, PATH).enabled == enabled


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("---\nschedule: */5 * * * *\n---\nGo.", "in quotes"),
        ("---\nschedule: [daily\n---\nGo.", "line 2"),
        ("\n---\nschedule: daily\n---\nGo.", "very first line"),
        ("---\nschedule: daily\nenable: false\n---\nGo.", "Did you mean 'enabled'"),
        ("---\ncron: 0 7 * * *\n---\nGo.", "Did you mean 'schedule'"),
        ("---\nschedule: often\n---\nGo.", "weekdays at 07:30"),
        ("---\ntimezone: Mars\n---\nGo.", "Europe/London"),
        ("---\ncatch_up: 5\n---\nGo.", "such as 4h"),
        ("---\ntime_limit: 2d\n---\nGo.", "at most 6h"),
        ("---\nwatch: ../Elsewhere\n---\nGo.", "leaves the vault"),
        ("---\nschedule: daily\n---\n%% Later %%", "no prompt"),
        (b"caf\xe9", "UTF-8"),
    ],
)
def test_a_mistake_names_the_note_and_the_way_out(make_vault, text, words):
    problem = read_job(make_vault({PATH: text}), PATH).problem
    assert PATH in problem and words in problem


def test_init_ships_three_sound_jobs_paused(make_vault, config):
    vault = make_vault({})
    Journal(vault, config).apply(plan_init(vault), Turn("init", "command"))
    assert {
        r["name"]: (r["state"], r["problem"])
        for r in list_jobs(vault, config, deliveries(vault, config))
    } == (
        dict.fromkeys(["Evening check-in", "Morning briefing", "Weekly review"], ("paused", None))
    )
    for file in [STARTER / "Home.md", *STARTER.glob("Profiles/*/Jobs/*")]:
        assert (
            EXAMPLE_VAULT / "Agent" / file.relative_to(STARTER)
        ).read_bytes() == file.read_bytes()
