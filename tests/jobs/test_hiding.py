"""What a job or a reply drew on is withheld from a chat when its source is hidden."""

import pytest

from tests.jobs.device import HOME
from tests.jobs.test_afterwards import brief
from vaultos.jobs.runner import start_job
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

READ = Reply(calls=[("read_note", {"path": "Results"})])
HIDDEN = {"Results.md": "---\nprivate: true\n---\nA carcinoma."}


async def test_a_briefing_goes_with_its_note(bench, make_vault, model):
    make_vault({"Results.md": "A carcinoma."})
    model.script(READ)
    await brief(bench, make_vault, "Ring about the tumour.")
    assert "tumour" in model.requests[-1].raw
    make_vault(HIDDEN)
    model.script("Nothing else.")
    await bench.say("anything else?")
    await bench.hears("Nothing else.")
    assert "tumour" not in model.requests[-1].raw and "tell me more" in model.requests[-1].raw


async def ask(bench, model, send):
    """Send a message, and return the request that it led to."""
    model.script(answer := f"Answer {len(model.requests)}.")
    await send
    await bench.hears(answer)
    return model.requests[-1].raw


async def answer_from_results(bench, make_vault, model):
    make_vault({"Results.md": "A carcinoma."})
    model.script(READ, "Ring about the tumour.")
    await bench.start()
    await bench.say("what next")
    await bench.hears("tumour")


async def deliver(bench, make_vault, model, *replies):
    make_vault({f"{HOME}/Jobs/Briefing.md": "---\ndeliver: all\n---\nBrief me."})
    model.script(*replies)
    await bench.start()
    await (await start_job(bench.server.services, "Briefing"))
    await bench.hears(replies[-1])


async def test_a_briefing_goes_with_a_fact_that_is_forgotten_first(bench, make_vault, model):
    make_vault({f"{HOME}/USER.md": "- Has a carcinoma.\n"})
    await deliver(bench, make_vault, model, "Ring about the tumour.")
    make_vault({f"{HOME}/USER.md": ""})
    assert "tumour" not in await ask(bench, model, bench.say("hello"))


@pytest.mark.parametrize("is_hidden_first", [True, False])
async def test_a_quoted_briefing_goes_too(bench, memory, make_vault, model, is_hidden_first):
    make_vault({"Results.md": "A carcinoma."})
    await deliver(bench, make_vault, model, READ, "Ring about the tumour.")
    if not is_hidden_first:
        assert "tumour" in await ask(bench, model, memory.reply("tumour", "why"))
    make_vault(HIDDEN)
    assert "tumour" not in await ask(bench, model, memory.reply("tumour", "when"))


async def test_a_quoted_reply_goes_with_its_note(bench, memory, make_vault, model):
    await answer_from_results(bench, make_vault, model)
    assert (await ask(bench, model, memory.reply("tumour", "why"))).count("tumour") == 2
    make_vault(HIDDEN)
    assert "tumour" not in await ask(bench, model, bench.say("hello"))
    assert "tumour" not in await ask(bench, model, memory.reply("tumour", "when"))
    other = memory.say("owner", "and this", reply_to="1", quoted="Lunch is at noon.")
    assert "Lunch" in await ask(bench, model, other)


async def test_a_briefing_stays_when_its_note_has_only_moved(bench, make_vault, model):
    make_vault({"Results.md": "A carcinoma."})
    await deliver(bench, make_vault, model, READ, "Ring about the tumour.")
    bench.vault.locate("Results.md").rename(bench.vault.locate("Filed.md"))
    assert "tumour" in await ask(bench, model, bench.say("hello"))


@pytest.mark.parametrize("is_hidden_first", [True, False])
async def test_a_quoted_reply_from_an_earlier_conversation_goes_too(
    bench, memory, make_vault, model, is_hidden_first
):
    make_vault({"Results.md": "A carcinoma."})
    model.script("Lunch is at noon.", READ, "Ring about the tumour.")
    await bench.start()
    await bench.say("hello")
    await bench.hears("Lunch")
    await bench.say("what next")
    await bench.hears("tumour")
    await bench.say("/new")
    await bench.settled()
    if not is_hidden_first:
        assert (await ask(bench, model, memory.reply("tumour", "why"))).count("tumour") == 1
    make_vault(HIDDEN)
    assert "tumour" not in await ask(bench, model, memory.reply("tumour", "when"))
    assert "Lunch" in await ask(bench, model, memory.reply("Lunch", "where"))


async def test_a_quoted_reply_is_judged_by_its_own_turn(bench, memory, make_vault, model):
    await answer_from_results(bench, make_vault, model)
    make_vault(HIDDEN)
    model.script("Lunch is at noon.")
    await bench.say("hello")
    await bench.hears("Lunch")
    await bench.say("/new")
    await bench.settled()
    assert "tumour" not in await ask(bench, model, memory.reply("tumour", "when"))
    assert "Lunch" in await ask(bench, model, memory.reply("Lunch", "where"))


async def test_a_quoted_reply_stays_when_its_note_has_only_moved(bench, memory, make_vault, model):
    await answer_from_results(bench, make_vault, model)
    await bench.say("/new")
    await bench.settled()
    bench.vault.locate("Results.md").rename(bench.vault.locate("Filed.md"))
    assert "tumour" in await ask(bench, model, memory.reply("tumour", "why"))
