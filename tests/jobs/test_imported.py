"""Jobs that were imported from another agent."""

import json

from vaultos.gateway.delivery import deliveries
from vaultos.importing.hermes import import_hermes
from vaultos.jobs.job import find_job
from vaultos.jobs.listing import list_jobs


def test_imported_jobs_are_sound_and_paused(make_vault, config, tmp_path):
    schedules = {
        "Cron": {"kind": "cron", "expr": "*/5 7 * * 1-5"},
        "Interval": {"kind": "interval", "minutes": 2880},
        "Once": {"kind": "once", "run_at": "2031-02-03T14:00:09.5+01:00"},
        "Never": {"kind": "cron", "expr": "0 7 30 2 *"},
    }
    jobs = [
        {"name": n, "prompt": "Go", "schedule": s, "deliver": "all"} for n, s in schedules.items()
    ]
    (tmp_path / "hermes/cron").mkdir(parents=True)
    (tmp_path / "hermes/SOUL.md").write_text("You help.")
    (tmp_path / "hermes/cron/jobs.json").write_text(json.dumps(jobs))
    vault = make_vault({})
    report = import_hermes(vault, config, tmp_path / "hermes")
    rows = list_jobs(vault, config, deliveries(vault, config))
    assert {(row["state"], row["problem"]) for row in rows} == {("paused", None)}
    assert {row["name"] for row in rows} & set(schedules) == {"Cron", "Interval", "Once"}
    assert any("Never" in each.source and "cron" in each.reason for each in report.left_out)


def test_percent_signs_hide_no_part_of_an_imported_prompt(make_vault, config, tmp_path):
    schedule = {"kind": "interval", "minutes": 90}
    job = {"name": "Rates", "prompt": "From 5%% warn me, and at 9%% shout.", "schedule": schedule}
    (tmp_path / "hermes/cron").mkdir(parents=True)
    (tmp_path / "hermes/cron/jobs.json").write_text(json.dumps([job]))
    import_hermes(vault := make_vault({}), config, tmp_path / "hermes")
    found = find_job(vault, "Rates")
    assert "warn me" in found.prompt and found.schedule.text == "every 90m"
