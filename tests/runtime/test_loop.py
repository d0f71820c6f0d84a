import asyncio
import json
from threading import Event

import pytest

from tests.polling import until
from tests.runtime.conftest import SOUL
from vaultos.agent.events import TextDelta, ToolFinished, ToolStarted
from vaultos.agent.messages import AssistantMessage, ToolResult, UserMessage
from vaultos.agent.model import ModelError
from vaultos.errors import Conflict, UsageError
from vaultos.plugins.extensions import Extensions
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply
from vaultos.tools.tool import Toolset, tool

pytestmark = pytest.mark.anyio

READ = ("read_note", {"path": "Tea"})


def results(agent):
    return [entry for entry in agent.entries() if isinstance(entry, ToolResult)]


async def test_reads_overlap_writes_do_not_and_results_keep_their_order(vault, model):
    both_began, order = asyncio.Barrier(2), []

    @tool(read_only=True)
    async def look(context, name: str, after: int):
        """Look."""
        await asyncio.wait_for(both_began.wait(), 30)
        await until(lambda: len(order) >= after)
        order.append(name)
        return name

    @tool()
    async def touch(context, name: str):
        """Touch."""
        order.append(name)
        return name

    looks = [("look", {"name": "slow", "after": 1}), ("look", {"name": "quick", "after": 0})]
    model.script(Reply(calls=[*looks, ("touch", {"name": "write"})]), "Done.")
    extensions = Extensions(toolsets=[Toolset("own", "", [look, touch])])
    async with Agent(vault.root, extensions=extensions) as agent:
        await agent.ask("Go")
        assert order == ["quick", "slow", "write"]
        assert [result.text for result in results(agent)] == ["slow", "quick", "write"]


async def test_bad_calls_come_back_as_errors_that_name_the_fault(agent, model):
    calls = [("read_note", "{oops"), ("read_note", {"file": "Tea"}), ("fly", {}), ("search", "[]")]
    model.script(Reply(calls=calls), Reply(calls=[READ]), "Three minutes.")
    assert (await agent.ask("How long?")).text == "Three minutes."
    *errors, mended = results(agent)
    assert all(error.is_error for error in errors) and "Oolong" in mended.text
    hints = ["not valid JSON", "path: Field required", "The tools are: search", "one JSON object"]
    assert all(hint in error.text for hint, error in zip(hints, errors, strict=True))


async def test_a_repeating_call_is_stopped(agent, model, vault):
    model.respond = lambda request: Reply(calls=[("append_note", {"path": "Log", "text": "Again"})])
    answer = await agent.ask("Log it")
    assert answer.ending == "repeating" and len(model.requests) == 4
    assert vault.read("Log.md").text.count("Again") == 2


async def test_reading_again_between_edits_is_no_repetition(agent, model):
    for n in range(4):
        model.script(Reply(calls=[READ, ("append_note", {"path": "Log", "text": f"Line {n}"})]))
    model.script("Done.")
    assert (await agent.ask("Go")).ending == "end"
    assert not any(result.is_error for result in results(agent))


async def test_the_step_limit_ends_a_turn_that_can_then_go_on(agent, model, vault):
    vault.locate(SOUL).write_text("---\nmax_steps: 2\n---\nTerse.")
    model.script(Reply(calls=[READ]), Reply(calls=[("search", {"query": "tea"})]), "At last.")
    answer = await agent.ask("Go")
    assert answer.ending == "max_steps" and "max_steps" in answer.warnings[0]
    assert (await agent.ask("")).text == "At last."
    with pytest.raises(UsageError, match="no unfinished turn"):
        await agent.ask("")


async def test_the_daily_budget_stops_further_calls(agent, model, vault, config):
    config.path.write_text(model.config() + "prices = { input = 1000000, output = 0 }\n")
    vault.locate(SOUL).write_text("---\ndaily_budget_usd: 5\n---\nTerse.")
    model.respond = lambda request: Reply("Hello.", usage=(3, 1))
    answers = [await agent.ask("Hello") for _ in range(3)]
    assert [answer.ending for answer in answers] == ["end", "end", "budget"]
    assert answers[0].usage.cost_usd == 3 and len(model.requests) == 2


async def test_a_message_sent_mid_run_steers_the_turn(agent, model):
    release = Event()
    model.script(Reply("Black tea, then.", hang=release), "Green it is.")
    turn = asyncio.create_task(agent.ask("Pick a tea"))
    await until(lambda: model.requests)
    assert agent.steer("Make it green")
    with pytest.raises(Conflict):
        await agent.ask("Another")
    release.set()
    assert (await turn).text == "Green it is."
    assert model.requests[1].messages[-1]["content"] == "Make it green"
    assert not agent.steer("Too late")


async def test_an_interrupted_turn_keeps_what_was_said_by_both(agent, model):
    events = []
    model.script(Reply("Once upon a time there was", hang=Event()), "a kettle.")
    turn = asyncio.create_task(agent.ask("A story", events.append))
    await until(lambda: any(isinstance(event, TextDelta) for event in events))
    agent.steer("With a kettle")
    assert agent.interrupt()
    answer = await turn
    assert answer.ending == "interrupted" and answer.text.startswith("Once")
    partial, steering = agent.entries()[-2:]
    assert (partial.stop, steering) == ("interrupted", UserMessage("With a kettle"))
    assert (await agent.ask("")).text == "a kettle."


async def test_a_failed_turn_keeps_the_message_for_the_next_try(agent, model):
    model.script(Reply(fault="bad_key"), "Three minutes.")
    with pytest.raises(ModelError):
        await agent.ask("How long?")
    assert (await agent.ask("")).text == "Three minutes."
    assert model.requests[0].messages == model.requests[1].messages


async def test_events_come_in_order_and_match_the_transcript(agent, model):
    events = []
    model.script(Reply("Looking.", calls=[READ]), "Three minutes.")
    await agent.ask("How long does oolong steep?", events.append)
    kinds = list(dict.fromkeys(type(event).__name__ for event in events))
    assert kinds == ["Recalled", "TextDelta", "ToolStarted", "ToolFinished"]
    started, finished = (e for e in events if isinstance(e, ToolStarted | ToolFinished))
    assert json.loads(started.call.arguments) == READ[1] and [finished.result] == results(agent)
    said = "".join(e.text for e in agent.entries() if isinstance(e, AssistantMessage))
    assert "".join(e.text for e in events if isinstance(e, TextDelta)) == said


async def test_two_agents_cannot_write_one_conversation_at_once(agent, model, vault):
    release = Event()
    model.script(Reply("One", hold=release))
    turn = asyncio.create_task(agent.ask("Go"))
    await until(lambda: model.requests)
    async with Agent(vault.root) as other:
        await other.resume()
        with pytest.raises(Conflict, match="Another turn is running"):
            await other.ask("Me too")
    release.set()
    await turn


async def test_a_message_too_long_for_the_model_is_refused_before_anything_is_kept(agent, model):
    with pytest.raises(UsageError, match="too long"):
        await agent.ask("word " * 100_000)
    assert not model.requests and not agent.transcripts.paths()


async def test_a_callers_timeout_is_not_taken_for_an_interruption(agent, model):
    model.script(Reply("Once upon a time there was", hang=Event()), "a kettle.")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            await agent.ask("Hm", lambda event: timeout.expired() or timeout.reschedule(0))
    assert agent.entries()[-1].stop == "interrupted" and not agent.busy
    assert (await agent.ask("")).text == "a kettle."
