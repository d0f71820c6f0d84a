"""When jobs run. The agent is left out here; test_runs.py has it."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.jobs.device import BERLIN, SETTINGS, Device, berlin
from vaultos.config import Config
from vaultos.jobs import claims, runner
from vaultos.jobs.claims import Outcome
from vaultos.jobs.runs import Runs

pytestmark = pytest.mark.anyio

DAILY = ("schedule: 0 7 * * *", "deliver: phone")


@pytest.fixture(autouse=True)
def worked(monkeypatch):
    names = []

    async def work(claimed, context):
        names.append(claimed.job.name)
        return Outcome("ran", text="Tea is ready.", is_news=True)

    monkeypatch.setattr(runner, "_run_agent", work)
    return names


async def test_a_restart_after_a_run_repeats_nothing(device):
    note = device.job(*DAILY)
    before = note.read_bytes(), note.stat().st_mtime_ns
    await device.at("2027-01-04 06:59:59", "2027-01-04 07:00")
    device.restart()
    await device.at("2027-01-04 07:20", "2027-01-04 23:59")
    assert device.story() == [("ran", "01-04T07:00", 1)] and device.sent() == ["Tea is ready."]
    assert (note.read_bytes(), note.stat().st_mtime_ns) == before


@pytest.mark.parametrize(
    ("policy", "after_the_gap"),
    [
        ("", [("missed", "01-06T07:00", 2), ("ran", "01-07T07:00", 1)]),
        ("catch_up: 6h", [("missed", "01-06T07:00", 2), ("ran", "01-07T07:00", 1)]),
        ("catch_up: 2h", [("missed", "01-07T07:00", 3)]),
        ("catch_up: false", [("missed", "01-07T07:00", 3)]),
    ],
)
async def test_a_short_gap_runs_late_and_a_long_one_at_most_once(device, policy, after_the_gap):
    device.job(*DAILY, policy)
    for when in ("2027-01-04 06:58", "2027-01-04 07:04", "2027-01-07 12:00", 60):
        device.restart()
        await device.at(when)
    assert device.story() == [("ran", "01-04T07:00", 1), *after_the_gap]


async def test_both_clock_changes_give_one_run(device):
    for day, expected in (("03-28", "03:00:00+02:00"), ("10-31", "02:30:00+02:00")):
        device.now = berlin(f"2027-{day} 01:00")
        note = device.job("schedule: 30 2 * * *", name=day)
        for _ in range(12):
            device.restart()
            await device.at(20 * 60)
        assert [run.time for run in device.runs(day)] == [f"2027-{day}T{expected}"]
        note.unlink()
        await device.at(60)


async def test_slots_before_a_job_was_written_or_while_it_was_paused_are_none(device):
    await device.at("2027-01-04 08:00")
    device.job(*DAILY)
    await device.at(60)
    device.job(*DAILY, "enabled: false")
    await device.at(60, "2027-01-06 08:00")
    device.job(*DAILY, "enabled: true")
    await device.at(60, "2027-01-07 07:00")
    assert device.story() == [("ran", "01-07T07:00", 1)]


@pytest.mark.parametrize("schedule", ["0 7 * * *", "2027-01-04T07:00"])
@pytest.mark.parametrize("event", ["rename", "no device data", "no runs", "clock set back"])
async def test_nothing_makes_a_slot_run_again(device, worked, schedule, event):
    note = device.job(f"schedule: {schedule}")
    await device.at("2027-01-04 07:00")
    if event == "rename":
        note.rename(note.with_name("Coffee.md"))
    elif event == "no device data":
        device.services.store.run("DELETE FROM state")
    elif event == "no runs":
        device.vault.locate(device.runs()[0].path).unlink()
    else:
        await device.at("2027-01-04 06:00")
    device.restart()
    await device.at("2027-01-04 07:00", "2027-01-04 07:05")
    assert worked == ["Tea"]


async def test_a_clock_that_was_far_ahead_does_not_silence_a_job(device):
    device.job(*DAILY)
    await device.at(60, "2099-01-01 12:00", "2027-01-04 06:30", "2027-01-04 07:00")
    assert device.story()[0] == ("ran", "01-04T07:00", 1)


@pytest.mark.parametrize(("schedule", "due"), [("0 7 * * *", 3), ("2027-01-05T07:00", 1)])
async def test_slots_that_a_wrong_clock_used_up_run_at_their_time(device, worked, schedule, due):
    device.job(f"schedule: {schedule}")
    await device.at(60, "2027-01-05 12:00", "2027-01-04 06:30")
    worked.clear()
    for day in (4, 5, 6):
        device.restart()
        await device.at(f"2027-01-0{day} 08:00", 60, f"2027-01-0{day} 13:00")
    assert len(worked) == due


@pytest.mark.parametrize("schedule", ["0 7 * * *", "2027-01-04T07:00"])
async def test_a_clock_that_was_far_behind_repeats_nothing(device, worked, schedule):
    device.job(f"schedule: {schedule}")
    await device.at(60, "2027-01-04 07:00", "2020-01-01 12:00", 60, "2027-01-04 07:05", 60)
    assert worked == ["Tea"] and device.story() == [("ran", "01-04T07:00", 1)]


async def test_a_synced_vault_fires_once_even_when_its_home_moves(device, make_vault, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/config.toml").touch()
    laptop = Device(make_vault, Config(tmp_path / "other"), "laptop")
    device.job(*DAILY)
    device.job(*DAILY, "device: Laptop", name="Own")
    for day, home in ((4, "desk"), (5, "laptop"), (6, "desk")):
        make_vault({"Agent/Settings.md": SETTINGS.format(home)})
        for each in (device, laptop):
            await each.at(f"2027-01-0{day} 06:59", f"2027-01-0{day} 07:00")
    ran_on = [device.vault.read(run.path).get("device") for run in device.runs()]
    assert ran_on == ["desk", "laptop", "desk"]
    assert (len(device.sent()), len(laptop.sent())) == (2, 4)
    laptop.close()


async def test_a_slot_is_claimed_before_it_runs_and_a_kill_is_told(device, worked):
    device.job(*DAILY)
    [start] = device.tick("2027-01-04 07:00")
    device.restart()
    assert not device.tick() and device.story() == [("running", "01-04T07:00", 1)]
    start.claim.release()  # as the death of its process would
    await device.at(60, 60)
    assert device.story() == [("failed", "01-04T07:00", 1)] and not worked
    assert device.sent() == [f"The job 'Tea' failed. {claims.STOPPED}"]


async def test_a_result_that_could_not_be_recorded_is_recorded_later(device, monkeypatch):
    device.job(*DAILY)
    with monkeypatch.context() as patch:
        patch.setattr(Runs, "finish", lambda *_: open(device.vault.root / "no/disk"))  # noqa: SIM115
        await device.at("2027-01-04 07:00")
    device.restart()
    await device.at(60)
    assert [run.text for run in device.runs()] == device.sent() == ["Tea is ready."]


async def test_a_job_does_not_run_beside_itself(device):
    device.job("schedule: every 1m")
    [start] = device.tick("2027-01-04 06:01")
    assert not device.tick(180)
    await device.scheduler.run(start)
    await device.at(1)
    assert [(status, slots) for status, _, slots in device.story()] == (
        [("ran", 1), ("missed", 2), ("ran", 1)]
    )


async def test_a_date_that_had_passed_is_told_and_not_run(device, worked):
    device.job("schedule: 2026-01-04T09:00")
    await device.at(60, 60)
    [told] = device.sent()
    assert "had passed" in told and "Make tea." in told and not worked


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("timezone: Mars", "Europe/London"),
        ("skills: [brew", "line 3"),
        ("skills: brew", "no skill 'brew'"),
        ("deliver: fax", "no gateway 'fax'"),
        ("deliver: phone:stranger", "may not deliver"),
        ("watch: Inbx", "no folder 'Inbx'"),
        ("private: true", "private"),
    ],
)
async def test_a_mistake_is_told_once_and_stops_no_other_job(device, worked, line, words):
    device.job("schedule: 0 7 * * *", line)
    device.job("schedule: 0 7 * * *", "deliver: none", name="Sound")
    await device.at(1, 15)
    assert not device.sent()  # it may be half typed
    await device.at(60)
    device.restart()
    await device.at("2027-01-04 07:00", 120)
    [told], [entry] = device.sent(), device.runs()
    assert words in told and entry.status == "failed" and words in entry.summary
    assert worked == ["Sound"]


async def test_slots_that_pass_while_settings_are_broken_are_accounted_for(device):
    device.job(*DAILY, "catch_up: false")
    await device.at(60)
    device.write({"Agent/Settings.md": "---\ntimezone: [\n---\n"})
    await device.at(60, 60, "2027-01-05 12:00")
    assert "Agent/Settings.md" in device.sent()[0]
    device.write({"Agent/Settings.md": SETTINGS.format("desk")})
    await device.at(60)
    assert device.story()[1:] == [("missed", "01-05T07:00", 2)]


async def test_a_conflict_copy_does_not_run(device, worked):
    for name in ("Tea", "Tea (Conflicted copy phone 202701040500)"):
        device.job(*DAILY, name=name)
    await device.at(60, "2027-01-04 07:00")
    assert worked == ["Tea"] and "sync conflict" in " ".join(device.sent())


def expected_slots(start, end):
    """Worked out without the scheduler's code."""
    days = [date(2027, 1, 1) + timedelta(number) for number in range(367)]

    def at(day, hour, minute):
        return datetime(day.year, day.month, day.day, hour, minute, tzinfo=BERLIN).astimezone(UTC)

    every = {
        "Night": [at(d, *((3, 0) if d == date(2027, 3, 28) else (2, 30))) for d in days],
        "Work": [at(day, 7, 30) for day in days if day.weekday() < 5],
        "Often": [at(days[0], 0, 0) + timedelta(hours=8 * n) for n in range(1100)],
        "Once": [at(date(2027, 10, 31), 2, 30)],
    }
    return {name: [slot for slot in slots if start < slot <= end] for name, slots in every.items()}


@pytest.mark.parametrize(
    ("first", "days"),
    [("03-24", 8), ("10-27", 8), pytest.param("01-01", 365, marks=pytest.mark.full, id="a year")],
)
async def test_every_slot_is_accounted_for_and_none_runs_twice(device, worked, first, days):
    dice = random.Random(first)
    device.now = start = berlin(f"2027-{first} 00:01")
    end = start + timedelta(days)
    device.job("schedule: 30 2 * * *", "deliver: phone", name="Night")
    device.job("schedule: weekdays at 07:30", "deliver: phone", "catch_up: 3h", name="Work")
    device.job("schedule: every 8h", "deliver: phone", "catch_up: false", name="Often")
    device.job("schedule: 2027-10-31T02:30", "deliver: phone", name="Once")
    expected = expected_slots(start, end)
    moments = sorted({slot for slots in expected.values() for slot in slots} | {end})
    while device.now < end:
        event = dice.choices(
            ["on time", "between", "restart", "killed", "asleep", "off", "set back"],
            [30, 8, 6, 3, 3, 1, 2],
        )[0]
        to_next = (next(m for m in moments if m > device.now) - device.now).total_seconds()
        seconds = {
            "between": dice.uniform(1, 7200),
            "restart": dice.uniform(1, 1800),
            "asleep": dice.uniform(3600, 14 * 3600),
            "off": dice.uniform(1, 3) * 86400,
            "set back": -dice.uniform(1, 300),
        }.get(event, to_next)
        if event in ("restart", "off"):
            device.restart()
        for each in device.tick(min(seconds, (end - device.now).total_seconds())):
            each.claim.release() if event == "killed" else await device.scheduler.run(each)
        if event == "killed":
            device.restart()
    await device.at(0)

    statuses = Counter()
    for name, slots in expected.items():
        accounted = []
        for run in device.runs(name):
            last = datetime.fromisoformat(run.time)
            since = datetime.fromisoformat(device.vault.read(run.path).get("since") or run.time)
            covered = [slot for slot in slots if since <= slot <= last]
            assert len(covered) == run.slots
            accounted += covered
            statuses[run.status] += run.slots
        assert accounted == slots
        assert worked.count(name) == sum(run.status == "ran" for run in device.runs(name))
    assert set(statuses) == {"ran", "missed", "failed"}
    assert len(device.sent()) == statuses["ran"] + statuses["failed"]
    assert len(list(device.config.home.rglob("job-locks/*"))) <= 5  # none is left for each run
