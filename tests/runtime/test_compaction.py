import json
from itertools import count, pairwise

import pytest

from tests.runtime.conftest import SOUL
from vaultos.agent.events import Notice
from vaultos.agent.messages import Prefix, UserMessage
from vaultos.errors import UsageError
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

CHATTER = "Here is a fairly ordinary answer about what the note says, in a sentence or two. "


def is_summary(request):
    return "tools" not in request.body


def prefixes(agent):
    return [entry for entry in agent.entries() if isinstance(entry, Prefix)]


async def fill(agent, model, turns=3):
    model.script(*[CHATTER * 20] * turns)
    for n in range(turns):
        await agent.ask(f"Question {n}")


@pytest.mark.parametrize("turns", [20, pytest.param(200, marks=pytest.mark.full)])
async def test_a_long_conversation_stays_inside_8000_tokens(example_vault, model, config, turns):
    config.path.write_text(model.config(context_window=8000))
    model.context_limit = 8000
    notes = [note for note in example_vault.notes() if note.path.startswith(("Bus", "Pro", "Peo"))]
    numbers = count()

    def respond(request):
        if is_summary(request):
            return "So far the person asked about many notes. " * 60  # longer than was asked for
        if request.messages[-1]["role"] == "tool":
            return CHATTER * 2
        return Reply(calls=[("read_note", {"path": notes[next(numbers) % len(notes)].path})])

    model.respond = respond
    compacted_in = []
    async with Agent(example_vault.root) as agent:
        for turn in range(turns):
            events = []
            question = f"What did I write in {notes[turn % len(notes)].title}? ({turn})"
            assert (await agent.ask(question, events.append)).ending == "end"
            compacted_in += [turn for event in events if isinstance(event, Notice)]
        entries = agent.entries()
    assert max(request.tokens for request in model.requests) <= 8000
    assert compacted_in and min(b - a for a, b in pairwise([0, *compacted_in])) >= 5
    sent = [request for request in model.requests if not is_summary(request)]
    breaks = sum(a.messages != b.messages[: len(a.messages)] for a, b in pairwise(sent))
    assert breaks == len(compacted_in) and len(sent) == 2 * turns
    assert len({json.dumps(request.body["tools"]) for request in sent}) == 1
    assert sum(isinstance(entry, UserMessage) for entry in entries) == turns


async def test_old_tool_output_goes_first_and_needs_no_model(agent, model, config, vault):
    config.path.write_text(model.config(context_window=16_000))
    for n in range(20):
        vault.locate(f"Long {n}.md").write_text(f"Marker{n}x " + "filler words " * 400)
        model.script(Reply(calls=[("read_note", {"path": f"Long {n}"})]))
    model.script("Read them all.")
    await agent.ask("Go")
    last = model.requests[-1].raw
    assert "Marker0x" not in last and "Marker19x" in last and "Long 0" in last
    assert not any(map(is_summary, model.requests))
    assert "Marker0x" in vault.read(agent.session).text


async def test_the_cheaper_model_writes_the_summary(agent, model, vault):
    vault.locate(SOUL).write_text("---\nsmall_model: lab/tiny\n---\nTerse.")
    await fill(agent, model)
    model.script("The person asked three things.", "Next.")
    assert await agent.compact()
    await agent.ask("More")
    summary, after = model.requests[-2:]
    assert summary.body["model"] == "tiny" and "Question 0" in summary.raw
    assert "asked three things" in after.raw and "Question 0" not in after.raw


@pytest.mark.parametrize("failure", [Reply(fault="no_credit"), Reply("Half a", stop="length")])
async def test_a_failed_summary_drops_nothing(agent, model, failure):
    await fill(agent, model)
    events = []
    model.script(failure, "Next.")
    await agent.compact(events.append)
    await agent.ask("More")
    assert "summary failed" in events[0].text
    assert all(f"Question {n}" in model.requests[-1].raw for n in range(3))


async def test_an_overflow_that_we_did_not_foresee_is_compacted_and_retried(agent, model):
    await fill(agent, model)
    model.script(Reply(fault="overflow"), "Three questions.", "Fits now.")
    assert (await agent.ask("One more")).text == "Fits now."
    assert prefixes(agent)[-1].summary.text == "Three questions."
    assert "One more" in model.requests[-1].raw


async def test_a_restart_after_a_summary_keeps_the_summary(agent, model, vault):
    await fill(agent, model)
    model.script("Three questions.", "One.", "Two.")
    await agent.compact()
    await agent.ask("After the summary")
    vault.locate(SOUL).write_text("Chatty.")
    await agent.ask("After the edit")
    before, after = (request.messages[1:] for request in model.requests[-2:])
    assert after[: len(before)] == before and "Question 0" not in model.requests[-1].raw


async def test_more_reads_at_once_than_the_window_holds(agent, model, config, vault):
    config.path.write_text(model.config(context_window=8000))
    model.context_limit = 8000
    for n in range(20):
        vault.locate(f"Long {n}.md").write_text(f"Marker{n}x " + "filler words " * 400)
    reads = [("read_note", {"path": f"Long {n}"}) for n in range(20)]
    model.script(Reply(calls=reads), Reply(calls=reads[-1:]), "Read them.")
    assert (await agent.ask("Go")).text == "Read them."
    second, third = (request.raw for request in model.requests[1:])
    assert "Marker1x" in second and "Not run" in second and "Marker19x" not in second
    assert "Marker19x" in third


async def test_a_message_must_fit_beside_the_instructions(agent, model, config, vault):
    config.path.write_text(model.config(context_window=8000))
    vault.locate(SOUL).write_text("Be terse. " * 1000)
    with pytest.raises(UsageError, match="too long"):
        await agent.ask("word " * 3500)
    assert not model.requests and not agent.transcripts.paths()
