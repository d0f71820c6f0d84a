"""An answer counts only for the question that it was meant for."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.gateway.contract import DELETE_TEA
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


def ago(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)


@pytest.fixture
async def asked(bench, memory, model):
    memory.has_buttons = False
    model.script(DELETE_TEA, "Settled")
    await bench.start()
    await bench.say("delete tea")
    await bench.hears("Reply yes or no")
    return memory.sent[-1]


@pytest.mark.parametrize("late", [{"time": ago(60)}, {"reply_to_key": "0" * 16}])
async def test_a_yes_to_something_earlier_is_asked_again(bench, memory, model, asked, late):
    await memory.say("owner", "yes", **late)
    again = (await bench.hears("did not count"))[-1]
    assert again.endswith(asked.text)
    assert bench.vault.can_read("Tea.md") and len(model.requests) == 1
    await memory.say("owner", "yes", reply_to_key=memory.sent[-1].key)
    await bench.hears("Settled")
    assert not bench.vault.can_read("Tea.md")


async def test_a_reply_to_the_question_counts_whatever_the_clock_says(bench, memory, asked):
    await memory.say("owner", "yes", time=ago(3600), reply_to_key=asked.key[:16])
    await bench.hears("Settled")
    assert not bench.vault.can_read("Tea.md")


async def test_earlier_words_are_read_as_a_message_and_not_as_the_answer(bench, memory, model):
    model.script(Reply(calls=[("clarify", {"question": "Which tea?"})]), "Settled")
    await bench.start()
    await bench.say("order tea")
    await bench.hears("Which tea?")
    await memory.say("owner", "and some figs", time=ago(60))
    await bench.hears("First answer me")
    await bench.say("sencha")
    await bench.hears("Settled")
    (answer,) = (each for each in model.requests[-1].messages if each["role"] == "tool")
    assert "sencha" in answer["content"] and "and some figs" in model.requests[-1].raw
