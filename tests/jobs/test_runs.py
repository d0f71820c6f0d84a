"""One run, through the real agent."""

import asyncio
import json
from threading import Event

import pytest

from tests.jobs.device import HOME
from tests.polling import until
from vaultos.errors import ConfigError, Forbidden, NotFound
from vaultos.jobs.runner import start_job
from vaultos.testing.model_server import Reply
from vaultos.vault.bases import evaluate_base

pytestmark = pytest.mark.anyio

HOURLY = ("schedule: hourly", "deliver: phone")
HOUR = 3600


def results(model):
    return [m["content"] for m in model.requests[-1].messages if m["role"] == "tool"]


def use(name, **arguments):
    return "use_tool", {"name": name, "arguments": arguments}


async def test_each_run_has_a_fresh_agent_with_its_skills_and_no_review(device, model, monkeypatch):
    monkeypatch.setenv("VAULTOS_REVIEW", "on")
    device.write({f"Agent/Skills/{n}/SKILL.md": f"Steps to {n}." for n in ("brew", "pour")})
    device.job(*HOURLY, "skills: [brew, pour]")
    model.script("First cup.", "Second cup.")
    await device.at(60)
    assert not model.requests
    await device.at(HOUR, HOUR + 1200)
    first, second = (request.raw for request in model.requests)
    assert "Steps to brew." in second and "Steps to pour." in second and "First cup" not in second
    assert "This run is late" in second and "This run is late" not in first
    assert device.sent() == [run.text for run in device.runs()] == ["First cup.", "Second cup."]
    entry = device.vault.read(device.runs()[0].path)
    assert device.vault.read(device.vault.find(entry.get("session"))).get("door") == "job"
    assert not [path for path in device.config.home.rglob("*review*") if path.is_file()]


async def test_with_no_phone_a_run_cannot_schedule_ask_or_fetch(device, model):
    device.lose_phone()
    device.write({f"{HOME}/SOUL.md": "---\napproval: never\n---\nYou help."})
    with device.config.path.open("a") as file:
        file.write('[profiles.personal]\napproval = "never"\n[web]\nallow_private = ["127.0.0.1"]')
    page = f"{model.url}/page"
    note = device.job("schedule: hourly", prompt=f"Read {page}")
    before = note.read_bytes()
    calls = [
        use("remind", text="Again", when="in 1m"),
        ("clarify", {"question": "Which?"}),
        ("write_note", {"path": f"{HOME}/Jobs/More", "content": "---\nschedule: hourly\n---\nGo"}),
        ("append_note", {"path": f"{HOME}/Jobs/Tea", "text": "More"}),
        use("web_fetch", url=page),
    ]
    model.script(Reply(calls=calls), "No luck.")
    await device.at(HOUR)
    remind, clarify, write, _, fetch = results(model)
    assert "no tool" in remind and "no tool" in clarify and "may not write" in write
    assert "approv" in fetch
    assert list(note.parent.iterdir()) == [note] and note.read_bytes() == before


@pytest.mark.parametrize(
    ("reply", "is_sent"),
    [
        ("[SILENT]", False),
        ("**[silent]**\n", False),
        ("All is in order.\n\n[SILENT]", False),
        ("NO_REPLY", False),
        ("Silent.", False),
        ("All is in order.\n\n`NO_REPLY`", False),
        ("SILENT auction: your bid is due today.", True),
        ("The supplier's answer:\n\nNo reply", True),
        ("I would say [SILENT], but the rent is due.", True),
    ],
)
async def test_silent_sends_nothing(device, model, reply, is_sent):
    device.job(*HOURLY)
    model.script(reply)
    await device.at(HOUR)
    assert device.story()[0][0] == "ran" and device.sent() == [reply] * is_sent


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(fault="no_credit"), "lab"),
        (Reply("[SILENT]", stop="refusal"), "declined"),
        (None, "No model is set"),
    ],
)
async def test_a_failure_is_delivered_even_with_no_target(device, model, monkeypatch, reply, words):
    device.job("schedule: 2027-01-04T07:00")
    model.script(reply) if reply else monkeypatch.delenv("VAULTOS_MODEL")
    await device.at(HOUR)
    [told], [run] = device.sent(), device.runs()
    assert run.status == "failed" and words in run.summary and run.delivered == ["phone"]
    assert told.startswith("The job 'Tea' failed.") and words in told and "Make tea." in told


async def test_a_job_can_name_its_model_within_the_ceiling(device, model):
    with device.config.path.open("a") as file:
        file.write('[profiles.personal]\nproviders = ["lab"]\n')
    device.job(*HOURLY, "model: lab/cheap")
    device.job(*HOURLY, "model: openai/dear", name="Wine")
    model.script("Brewed.")
    await device.at(HOUR)
    assert [request.body["model"] for request in model.requests] == ["cheap"]
    assert "may not use the provider 'openai'" in device.runs("Wine")[0].summary


async def test_the_model_is_told_where_the_wiki_is(device, model):
    device.write({f"{HOME}/SOUL.md": "---\nwiki_folder: Shop/Lore\n---\nYou help."})
    device.job(*HOURLY)
    model.script("Brewed.")
    await device.at(HOUR)
    assert "The wiki's folder is Shop/Lore." in model.requests[0].raw


async def test_a_chat_follows_the_model_that_serve_was_started_with(bench, model, monkeypatch):
    model.script("One.", "Two.")
    await bench.start()
    await bench.say("hello")
    await bench.hears("One.")
    monkeypatch.setenv("VAULTOS_MODEL", "lab/newer")
    await bench.restart()
    await bench.say("again")
    await bench.hears("Two.")
    assert [request.body["model"] for request in model.requests] == ["m", "newer"]


async def test_the_time_limit_ends_a_run(device, model):
    device.job(*HOURLY, "time_limit: 0.5s")
    model.script(Reply("Too late.", hold=(hold := Event())))
    await device.at(HOUR)
    hold.set()
    assert device.story()[0][0] == "failed" and "time_limit" in device.sent()[0]


async def test_a_shutdown_during_a_run_is_told(device, model):
    device.job(*HOURLY)
    model.script(Reply("Too late.", hold=(hold := Event())))
    running = asyncio.create_task(device.at(HOUR))
    await until(lambda: model.requests)
    running.cancel()
    await asyncio.wait([running])
    hold.set()
    assert running.cancelled() and device.story()[0][0] == "failed"
    assert "vaultos stopped" in device.sent()[0]


async def test_a_reply_adds_no_task_tag_or_field_to_the_vault(device, model):
    device.job(*HOURLY)
    device.write({"Brewing.md": "Slowly.\n"})
    model.script(reply := "- [ ] Steep #tea [due:: today], as in [[Brewing]]")
    await device.at(HOUR)
    entry = device.vault.read(device.runs()[0].path)
    assert not (entry.tasks or entry.tags or "::" in entry.body) and "[[Brewing]]" in entry.body
    assert device.sent() == [device.runs()[0].text] == [reply]


async def test_a_reply_stays_text_in_its_entry(device, model, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-not-for-notes")
    device.job(*HOURLY)
    model.script("---\nstatus: missed\n---\n- [x] @personal go\nsk-not-for-notes")
    await device.at(HOUR)
    [run] = device.runs()
    note = device.vault.read(run.path)
    assert run.status == "ran" and "@personal" not in note.body
    assert "sk-not" not in note.text + device.sent()[0]


@pytest.mark.parametrize(
    "query",
    [
        "tag:urgent",
        "'list file.path from #urgent'",
        "due:today",
        "due before tomorrow",
        '"[[Urgent.base]]"',
    ],
)
async def test_a_query_that_finds_nothing_calls_no_model(device, model, query):
    found = "#urgent\n- [ ] Pay the rent 📅 2001-01-01\n"
    base = 'filters: file.hasTag("urgent")\nviews:\n  - type: table\n    name: All\n'
    device.write({"Urgent.base": base, "Diary.md": f"---\nprivate: true\n---\n{found}"})
    device.job(*HOURLY, f"query: {query}")
    await device.at(HOUR, HOUR, HOUR)
    assert not model.requests and not device.sent()
    assert device.story() == [("ran", "01-04T09:00", 3)]
    device.write({"Bills.md": found})
    model.script("Pay it.")
    await device.at(HOUR)
    assert device.sent() == ["Pay it."] and "Bills.md" in model.requests[0].raw


async def test_a_new_note_in_a_watched_folder_starts_one_run(device, model):
    device.write({"Inbox/Old.md": "Old news"})
    device.job("watch: inbox/", "deliver: phone")
    await device.at(60)
    device.write({"Inbox/Untitled.md": "", "Inbox/Mine.md": "---\nprivate: true\n---\n"})
    await device.at(60, 60)
    for text in ("Buy", "Buy oo", "Buy oolong"):  # as it is typed
        device.write({"Inbox/Untitled.md": text})
        await device.at(20)
    assert not model.requests
    own = ("write_note", {"path": "Inbox/Summary", "content": "Shopping"})
    model.script(Reply(calls=[own]), "Filed.")
    await device.at(60, 60, 60)
    assert "Buy oolong" in model.requests[0].raw and "Mine" not in model.requests[0].raw

    device.vault.locate("Inbox/Untitled.md").rename(device.vault.root / "Inbox/Shopping.md")
    device.write({"Inbox/Old.md": "Edited", "Inbox/Deep/Later.md": "While it was off"})
    device.restart()
    model.script("Filed too.")
    await device.at(60, 60, 60, 60)
    assert device.sent() == ["Filed.", "Filed too."]
    assert model.requests[-1].raw.count("This new note started the run") == 1


@pytest.mark.parametrize("folders", ["AB", "ABC"])
async def test_jobs_that_write_into_each_others_folders_come_to_an_end(device, model, folders):
    for folder in folders:
        device.write({f"{folder}/Old.md": "Old"})
        device.job(f"watch: {folder}", name=folder)
    await device.at(60)
    for round in (1, 2):  # the person's next note starts them all again
        device.write({f"A/Mine {round}.md": "Mine"})
        for folder in f"{folders[1:]}A":
            write = ("write_note", {"path": f"{folder}/Made {round}", "content": "Passed on"})
            model.script(Reply(calls=[write]), "Done.")
        await device.at(*[60] * 10)
        for folder in folders:
            assert [run.status for run in device.runs(folder)] == ["ran"] * round


async def test_a_key_starts_one_run_with_outside_text_and_tools_that_only_read(device, model):
    device.write({"Tea.md": "Oolong"})
    device.job("deliver: phone")
    calls = [("read_note", {"path": "Tea.md"}), ("write_note", {"path": "New", "content": "x"})]
    model.script(Reply(calls=[*calls, ("delegate", {"goal": "Write"})]), "Seen.")
    starts = (
        start_job(device.services, "tea", "7", outside="It rains", read_only=True) for _ in "abc"
    )
    [task] = filter(None, await asyncio.gather(*starts))
    assert (await task).status == "ran" and not await start_job(device.services, "Tea", "7")
    read, write, delegate = results(model)
    assert "Oolong" in read and "no tool" in write and "no tool" in delegate
    assert 'kind=\\"webhook\\"' in model.requests[0].raw and "It rains" in model.requests[0].raw
    assert "append_note" not in json.dumps(model.requests[0].body["tools"])
    assert device.sent() == ["Seen."]


async def test_only_a_sound_job_that_is_on_can_be_started(device):
    device.job("enabled: false", name="Paused")
    device.job("schedule: often", name="Broken")
    for name, error in (("Paused", Forbidden), ("Broken", ConfigError), ("../SOUL", NotFound)):
        with pytest.raises(error):
            await start_job(device.services, name, "key")


async def test_the_home_note_shows_jobs_and_runs(device, model, example_vault):
    device.write({"Agent/Home.md": example_vault.read_bytes("Agent/Home.md")})
    device.write({f"{HOME}/Runs/Memory/Other.md": "A record that is no job's."})
    device.job(*HOURLY, "enabled: true")
    model.script("Ready.")
    await device.at(HOUR)
    [job], [run] = (evaluate_base(device.vault, "Agent/Home.md", v).rows for v in ("Jobs", "Runs"))
    assert (job.values["schedule"], job.values["enabled"]) == ("hourly", True)
    assert (run.values["status"], run.values["summary"]) == ("ran", "Ready.")
    assert "Jobs/Tea" in run.values["job"]
