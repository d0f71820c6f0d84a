"""Answers that are not plain text, come late, or come from a guest."""

import time
from datetime import UTC, datetime
from threading import Event

import pytest

from tests.gateway.chat.test_profiles import CEO, DELETE_PLAN, LISTED
from tests.gateway.platforms.telegram.bot_api import OWNER, STRANGER
from tests.polling import until
from vaultos.jobs.questions import WaitingQuestions
from vaultos.jobs.runner import start_job
from vaultos.testing.model_server import Reply

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("by_keyword")]

WHICH = Reply(calls=[("clarify", {"question": "Which supplier?", "choices": ["Acme", "Hartmann"]})])


@pytest.fixture
def bench(bench, make_vault):
    make_vault({f"{CEO}/SOUL.md": "---\nread: [Business]\nwrite: [Business]\n---\nYou run it.\n"})
    make_vault({"Business/Plan.md": "Sell more.\n", f"{CEO}/Jobs/Order.md": "Order tubes."})
    bench.configure(LISTED, allow=[str(OWNER), str(STRANGER)])
    return bench


async def job_asks(bench, model, reply):
    model.script(reply)
    await bench.start()
    await (await start_job(bench.server.services, "Order", profile="ceo"))
    await bench.hears("waits for you")
    await bench.settled()
    return WaitingQuestions(bench.server.services.store)


async def test_a_question_that_is_repeated_takes_a_reply(bench, api, model):
    questions = await job_asks(bench, model, WHICH)
    api.say(voice=api.file(b"OggS"), reply_to_message=api.sent[-1]["message"])
    await bench.hears("in writing")
    await bench.settled()
    api.say("Hartmann", reply_to_message=api.sent[-1]["message"])
    await bench.hears("has your answer")
    assert questions.all()[0].reply == "Hartmann"


async def test_a_file_in_an_answer_is_saved_where_the_job_can_read_it(bench, api, model):
    questions = await job_asks(bench, model, WHICH)
    asked, file = api.sent[-1]["message"], api.file(b"tubes;4,20", file_name="Offer.csv")
    api.say("2", document=file, reply_to_message=asked)
    await bench.hears("has your answer")
    path, reply = f"{CEO}/Attachments/Offer.csv", questions.all()[0].reply
    assert bench.vault.locate(path).read_bytes() == b"tubes;4,20"
    assert reply.startswith("Hartmann") and reply.endswith(path)

    api.say(document=file, reply_to_message=asked)
    await bench.hears("The file was not saved")


async def test_the_words_of_an_answer_count_though_its_file_fails(bench, api, model):
    questions = await job_asks(bench, model, WHICH)
    file = api.file(b"x", file_name="Offer.pdf") | {"file_size": 900 * 2**20}
    api.say("Hartmann", document=file, reply_to_message=api.sent[-1]["message"])
    assert "was not saved" in (await bench.hears("has your answer"))[-1]
    assert questions.all()[0].reply.startswith("Hartmann")


async def test_only_the_owner_settles_the_proposal_for_which_a_job_waits(bench, api, model):
    [waiting] = (await job_asks(bench, model, DELETE_PLAN)).open()
    for person, said in ((STRANGER, "Only the owner"), (OWNER, "Done")):
        assert bench.vault.can_read("Business/Plan.md")
        api.say("/profile ceo", person)
        api.say(f"/proposals accept {waiting.proposal}", person)
        await bench.hears(said, str(person))
    assert not bench.vault.can_read("Business/Plan.md")


async def test_a_spoken_answer_to_a_turn_is_told_that_it_waits(bench, api, model):
    model.script(WHICH)
    await bench.start()
    api.say("Order tubes")
    await bench.hears("Which supplier?")
    api.say(voice=api.file(b"OggS"))
    await bench.hears("First answer me in writing")


async def test_the_model_is_told_when_a_delayed_message_was_sent(bench, api, model):
    model.script("I will.", "Hello.")
    sent = int(time.time()) - 23 * 3600
    api.say("Remind me tomorrow to call Ann", date=sent)
    await bench.start()
    await bench.hears("I will.")
    api.say("Hello")
    await bench.hears("Hello.")
    first, second = (request.messages[-1]["content"] for request in model.requests)
    assert f"sent on {datetime.fromtimestamp(sent, UTC):%A %Y-%m-%d %H:%M} UTC" in first
    assert "sent on" not in second


async def test_a_delayed_message_waits_for_a_turn_of_its_own(bench, api, model):
    hold = Event()
    model.script(Reply("Hello.", hold=hold), "I will.")
    await bench.start()
    api.say("Hello")
    await until(lambda: model.requests)
    api.say("Remind me tomorrow to call Ann", date=int(time.time()) - 23 * 3600)
    await until(lambda: bench.server.routers["door"].channel.inbox.count() == 2)
    hold.set()
    await bench.hears("I will.")
    assert "sent on" in model.requests[-1].raw
