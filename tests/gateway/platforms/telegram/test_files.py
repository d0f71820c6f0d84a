"""`send_file`: who gets a file, what is in it, and what happens when it cannot go."""

import os

import pytest

from tests.gateway.contract import send
from tests.gateway.platforms.telegram.bot_api import GROUP, OWNER, STRANGER, TOKEN, Refusal
from tests.polling import until
from vaultos.gateway.platforms.telegram.adapter import Telegram
from vaultos.gateway.serve.housekeeping import prune_queues
from vaultos.jobs.runner import start_job

pytestmark = pytest.mark.anyio

TEA = ("Tea.md", b"Oolong is best at 90 degrees.\n")
SCAN = b"%PDF" + bytes(range(256))


def results(model):
    return [each["content"] for each in model.requests[-1].messages if each["role"] == "tool"]


def copies(bench):
    return list(bench.server.services.store.file.parent.glob("outbox/*"))


async def test_files_notes_and_sections_arrive_without_secrets(bench, api, model, make_vault):
    notes = {"Keys.md": f"# A\nUse {TOKEN}\n# B\nNone\n", "Diary.md": "---\nprivate: true\n---\nx"}
    make_vault({**notes, "Büro/Plän 1.pdf": SCAN, "Wide.csv": TOKEN.encode("utf-16"), "Nil.md": ""})
    model.script(send("Plän 1.pdf", "Keys#A", "Diary", "Wide.csv", "Nil", "Keys#C"), "There")
    await bench.start()
    await bench.say("Send them")
    assert "was taken out of the copy" in (await bench.hears("There"))[-1]
    scan, (name, section) = api.documents()
    assert scan == ("Plän 1.pdf", SCAN) and name == "Keys (part).md"
    assert section.startswith(b"# A\nUse ") and b"AAE" not in section and b"# B" not in section
    causes = ("There is no note", "holds a password", "is empty", "has no 'C'")
    assert all(cause in told for cause, told in zip(causes, results(model)[2:], strict=True))
    assert "send_file(path)" in model.requests[0].raw and copies(bench) == []


async def test_what_was_read_is_sent_once_after_a_restart(bench, api, model, make_vault):
    api.faults["sendDocument"].extend(["drop", Refusal(429, "Wait", retry_after=600)])
    model.script(send("Tea"), "There")
    await bench.start()
    await bench.say("Send it")
    await until(lambda: len(api.called("sendDocument")) == len(model.requests) == 2)
    [copy] = copies(bench)
    (stray := copy.with_name("stray")).touch()
    for file in (copy, stray):
        os.utime(file, (0, 0))
    prune_queues(bench.server.services.store)
    assert copies(bench) == [copy]
    await until(lambda: not bench.server.routers["door"].channel.inbox.count())
    await bench.stop()
    make_vault({"Tea.md": "Changed"})
    await bench.start()
    await bench.hears("There")
    assert api.documents() == [TEA]


async def test_a_file_that_cannot_go_is_explained(bench, api, model, make_vault, monkeypatch):
    monkeypatch.setattr(Telegram, "file_limit", 2**20)
    make_vault({"Film.mp4": bytes(2**21)})
    api.faults["sendDocument"].append(Refusal(413, "Request Entity Too Large"))
    model.script(send("Film.mp4", "Tea"), "There")
    await bench.start()
    await bench.say("Send them")
    await bench.hears("The file Tea.md could not be sent: Telegram refuses it as too large.")
    assert "It has 2.0 MB, and 'door' takes at most 1 MB" in results(model)[0]


@pytest.mark.parametrize("choice", ["Yes", "No"])
async def test_a_group_gets_a_file_only_after_a_yes(bench, api, model, choice):
    model.script(send("Tea"), "There")
    await bench.start()
    api.say("@Vault_bot send it", chat=GROUP)
    await bench.hears("File: Tea.md", GROUP)
    assert api.documents(GROUP) == []
    api.press(OWNER, choice)
    await bench.hears("There", GROUP)
    assert api.documents(GROUP) == [TEA] * (choice == "Yes")


async def test_a_job_sends_to_its_targets_and_asks_about_a_guest(bench, api, model, make_vault):
    for name, target in (("Mine", "me"), ("Ours", "all"), ("Quiet", "none")):
        make_vault({f"Agent/Profiles/personal/Jobs/{name}.md": f"---\ndeliver: {target}\n---\nGo"})
    bench.configure(allow=[str(OWNER), str(STRANGER)])
    await bench.start()
    model.script(send("Tea"), "There", "Nothing", send("Tea"))
    for name in ("Mine", "Quiet", "Ours"):
        await (await start_job(bench.server.services, name))
    await bench.hears(f"To: door:{STRANGER}")
    assert (api.documents(), api.documents(STRANGER)) == ([TEA], [])
    assert "send_file" not in model.requests[2].raw
