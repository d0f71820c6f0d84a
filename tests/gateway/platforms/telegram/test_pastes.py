"""A long paste, which Telegram's apps send in parts."""

import time

import pytest

from tests.gateway.platforms.telegram.bot_api import GROUP, entity
from tests.polling import until
from vaultos.gateway.chat import pastes
from vaultos.jobs.questions import WaitingQuestion, WaitingQuestions

pytestmark = pytest.mark.anyio

# One is cut within a word, and one at the end of a line.
PARTS = [
    "first " * 682 + "supe",
    "rb " + "second " * 580 + "line",
    "/etc/hosts is the end of it all",
]
WHOLE = f"{PARTS[0]}{PARTS[1]}\n{PARTS[2]}"


@pytest.fixture(autouse=True)
def endless_wait(monkeypatch):
    """So whatever is answered was not waited for."""
    monkeypatch.setattr(pastes, "WAIT_SECONDS", 600)


def paste(api, parts, **more):
    now = int(time.time())
    return [api.say(part, date=now, **more) for part in parts]


def asked(model):
    return [request.messages[-1]["content"] for request in model.requests]


async def test_the_parts_are_one_message_across_a_restart(bench, api, model):
    model.script("I read it all", "Hello")
    await bench.start()
    sent = paste(api, PARTS[:2])
    store = bench.server.services.store
    await until(lambda: len(store.run("SELECT 1 FROM inbox")) == 2)
    await bench.stop()
    api.pending[:] = api.history[:]  # as if they had not been acknowledged
    api.say(PARTS[2], date=sent[0]["date"])
    await bench.start()
    await bench.hears("I read it all")
    await bench.say("hello")
    assert await bench.hears("Hello") == ["I read it all", "Hello"]
    assert WHOLE in asked(model)[0] and asked(model)[0].count("second") == 580


async def test_the_parts_are_one_capture_which_no_edit_can_cut_short(bench, api):
    await bench.start()
    first, *_ = paste(api, [f"/note {PARTS[0][6:]}", *PARTS[1:]])
    await bench.hears("Saved in")
    api.edit(first, "/note first")
    assert len(await bench.hears("change it in the note")) == 2
    (note,) = (file.read_text() for file in bench.vault.root.glob("2*.md"))
    assert ("\n" + note).count("\n- ") == 1 and "superb" in note and "is the end" in note


async def test_in_a_group_only_the_first_part_needs_the_mention(bench, api, model):
    model.script("I read it all")
    await bench.start()
    paste(api, [f"@Vault_bot {PARTS[1]}", "the end"], chat=GROUP)
    await bench.hears("I read it all", GROUP)
    assert "line\nthe end" in asked(model)[0]


@pytest.mark.parametrize("start", ["Offer", "@Vault_bot Offer"])
async def test_a_full_part_is_known_whatever_its_markup(bench, api, model, start):
    model.script("I read it all")
    first = f"{start} {'word ' * 900}"[:4089] + " EUR 12"
    more = {"date": int(time.time()), "chat": GROUP if "@" in start else None}
    await bench.start()
    api.say(first, entities=[entity(first, "Offer", "bold")], **more)
    api.say("500 net", **more)
    await bench.hears("I read it all", more["chat"])
    assert "EUR 12500 net" in asked(model)[0]


async def test_two_messages_that_would_fit_in_one_stay_two(bench, api):
    bench.configure(mode="capture")
    paste(api, ["word " * 440 + "end", "Buy milk"])
    await bench.start()
    await until(lambda: sum("Saved in" in text for text in api.texts()) == 2)


async def test_a_later_message_or_a_command_is_no_part(bench, api, model):
    bench.configure(mode="capture")
    api.say(PARTS[1], date=int(time.time()) - 60)
    paste(api, [PARTS[0], "/help"])
    await bench.start()
    await bench.hears("/search")
    await until(lambda: sum("Saved in" in text for text in api.texts()) == 2)


async def test_a_long_message_with_no_sequel_is_answered(bench, api, model, monkeypatch):
    monkeypatch.setattr(pastes, "WAIT_SECONDS", 0.05)
    model.script("I read it all")
    await bench.start()
    await bench.say(PARTS[0])
    await bench.hears("I read it all")


async def test_the_parts_are_one_answer_to_a_job(bench, api):
    await bench.start()
    questions = WaitingQuestions(bench.server.services.store)
    questions.add(waiting := WaitingQuestion("run", "personal", "The job", "call", "Which text?"))
    paste(api, [f"/answer {waiting.id} {PARTS[1]}", PARTS[2]])
    assert await bench.hears("The job") == ["The job has your answer."]
    assert questions.all()[0].reply == f"{PARTS[1]}\n{PARTS[2]}"
