"""What becomes of a run's reply: in the chat, under Runs/, and when a fact in it is forgotten."""

import asyncio
import json
import os
import re
from datetime import datetime, timedelta

import pytest

from tests.jobs.device import HOME
from vaultos.agent.transcript.store import Transcript, Transcripts
from vaultos.cli.app import run
from vaultos.jobs.job import read_job
from vaultos.jobs.runner import start_job
from vaultos.jobs.runs import ALWAYS_KEPT, Runs, prune_runs
from vaultos.runtime.transcripts import branch_of
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


async def brief(bench, make_vault, reply, outside=""):
    make_vault({f"{HOME}/Jobs/Briefing.md": "---\ndeliver: all\n---\nBrief me."})
    bench.model.script(reply, "Here is more.")
    await bench.start()
    done = await (await start_job(bench.server.services, "Briefing", outside=outside))
    await bench.hears(reply)
    await bench.say("tell me more")
    await bench.hears("Here is more.")
    return done


@pytest.mark.parametrize("outside", ["", "A stranger's words"])
async def test_a_briefing_can_be_asked_about(bench, make_vault, model, outside):
    await brief(bench, make_vault, "The rent is due.", outside)
    asked = model.requests[-1].messages[-1]["content"]
    assert "The rent is due." in asked and "the job 'Briefing'" in asked
    [(_, conversation)] = bench.server.routers["door"].pool.items()
    context = [
        i for entry in conversation.session.agent.entries() for i in getattr(entry, "context", ())
    ]
    assert [item.outside for item in context if item.kind == "delivered"] == [bool(outside)]


async def test_forgetting_reaches_what_a_job_said(bench, make_vault, model, capsys):
    where = ["--json", "--vault", str(bench.vault.root)]
    assert run(["memory", "add", "The kayak is called Plum.", *where]) == 0
    done = await brief(bench, make_vault, "Rain is due. The kayak is called Plum.")
    capsys.readouterr()
    assert run(["memory", "forget", "kayak", *where]) == 0
    told = json.loads(capsys.readouterr().out)
    assert told["runs"] == [done.path] and len(told["transcripts"]) == 2
    model.script("No idea.")
    await bench.say("and now?")
    await bench.hears("No idea.")
    assert "tell me more" in model.requests[-1].raw and "Plum" not in model.requests[-1].raw


def test_old_entries_go_unless_the_person_has_used_them(device):
    def entries(name, *lines):
        device.job("schedule: daily", *lines, name=name)
        runs = Runs(device.vault, read_job(device.vault, f"{HOME}/Jobs/{name}.md"))
        made = [runs.path_for(device.now + timedelta(day)) for day in range(ALWAYS_KEPT + 7)]
        for path in made:
            runs.finish(path, "ran", {"summary": "Tea"}, "# Tea\n\n100%% ready.")
        return made

    def left(made):
        return [at for at, path in enumerate(made[:7]) if device.vault.can_read(path)]

    def change(path, old, new):
        device.write({path: device.vault.read(path).text.replace(old, new)})

    tea, kept = entries("Tea"), entries("Kept", "keep_runs: Forever")
    short, broken = entries("Short", "keep_runs: 30d"), entries("Broken", "keep_runs: 5m")
    prune_runs(device.vault, device.now + timedelta(days=32, hours=1))
    assert (left(tea), left(short)) == ([*range(7)], [3, 4, 5, 6])

    change(tea[0], "ready.", "ready. My own thought.")
    change(tea[1], "status:", "starred: true\nstatus:")
    change(tea[2], "status: ran", "status: running")
    change(tea[3], "\n", "\r\n")
    device.write({"Diary.md": f"[[{tea[4][:-3]}]] [a]({tea[5].replace(' ', '%20')})"})
    prune_runs(device.vault, device.now + timedelta(days=999))
    assert left(tea) == [0, 1, 2, 4, 5] and left(kept) == left(broken) == [*range(7)]
    assert all(map(device.vault.can_read, tea[7:]))


async def test_old_transcripts_go_unless_the_person_has_used_them(device, model, monkeypatch):
    def change(path, edit):
        device.write({path: edit(device.vault.read(path).text)})

    def as_the_last_release_left_it(at, transcript_seconds):
        change(entries[at], lambda text: re.sub("session_digest: .*\n", "", text))
        ended = datetime.fromisoformat(device.runs()[at].time).timestamp() + 10
        os.utime(device.vault.locate(entries[at]), (ended, ended))
        os.utime(device.vault.locate(made[at]), (ended + transcript_seconds,) * 2)

    monkeypatch.setattr("vaultos.jobs.runs.ALWAYS_KEPT", 1)
    device.write({".obsidian/app.json": '{"trashOption": "local"}'})
    device.job("schedule: hourly", "keep_runs: 2d")
    delegating = Reply(calls=[("delegate", {"goal": "Boil water"})])
    model.script(delegating, "Boiled.", *["[SILENT]"] * 9, "Green.")
    await device.at(1, *[3600] * 9)
    entries = [each.path for each in device.runs()]
    made = [device.vault.read(path).get("session")[2:-2] + ".md" for path in entries]
    [delegate] = set(device.vault.files(f"{HOME}/Sessions")) - set(made)
    prune_runs(device.vault, device.now + timedelta(days=1))
    assert len(made) == 9 and all(map(device.vault.can_read, made))

    where = ["--vault", str(device.vault.root)]
    assert await asyncio.to_thread(run, ["ask", "Which?", "--session", made[1], *where]) == 0
    change(made[2], lambda text: text.replace("Make tea.", "Make tea. (It did not.)"))
    device.write({"Diary.md": f"See [[{device.vault.read(made[3]).title}|that run]]."})
    transcripts = Transcripts(device.vault, "personal", "phone")
    branch = branch_of(Transcript(device.vault, made[4]), transcripts, device.vault, "cli")
    change(made[5], lambda text: text.replace("\n", "\r\n"))
    as_the_last_release_left_it(6, -1)
    as_the_last_release_left_it(7, 60)
    prune_runs(device.vault, device.now + timedelta(days=3))
    left = set(device.vault.files(f"{HOME}/Sessions"))
    assert left == {*(made[at] for at in (1, 2, 3, 4, 7, 8)), branch.path}
    trashed = {file.name for file in (device.vault.root / ".trash").iterdir()}
    assert {path.rpartition("/")[2] for path in (made[0], made[5], made[6], delegate)} <= trashed
