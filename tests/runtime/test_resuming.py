"""Going on from a transcript that a crash, a person or a sync service has been at."""

import asyncio
import json
from threading import Event

import pytest

from tests.polling import until
from vaultos.agent.messages import ToolResult
from vaultos.errors import NotFound
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

APPEND = ("append_note", {"path": "Log", "text": "Once"})


@pytest.fixture
async def file(agent, model, vault):
    """The transcript of a turn that wrote."""
    model.script(Reply(calls=[APPEND]), "Done.")
    model.respond = lambda request: "Fine."
    return vault.locate((await agent.ask("Log it")).session)


def last_result(agent):
    return [entry for entry in agent.entries() if isinstance(entry, ToolResult)][-1]


@pytest.mark.parametrize("then", ["nothing", "renamed", "branched", "device renamed"])
async def test_a_write_without_its_record_is_known_to_be_done(agent, file, config, model, then):
    file.write_bytes(file.read_bytes().partition(b"> [!success]")[0])
    if then == "renamed":
        file.rename(file.with_name("Renamed.md"))
    elif then == "device renamed":
        config.path.write_text('device = "laptop"\n' + model.config())
    await agent.resume()
    if then == "branched":
        agent.branch()
    await agent.ask("")
    assert last_result(agent).text == "Done: Append to Log.md. Do not repeat it."


async def test_without_the_journal_the_model_is_told_to_check(agent, file, config, vault):
    file.write_bytes(file.read_bytes().partition(b"> [!success]")[0])
    (config.data_folder(vault.root) / "journal.sqlite").unlink()
    await agent.ask("")
    assert "Check before you repeat it" in last_result(agent).text


async def test_what_an_interrupted_delegate_wrote_is_shown(agent, model):
    stops = []
    agent.extensions.hooks.add("subagent_stop", lambda child_status: stops.append(child_status))
    handing_over = Reply(calls=[("delegate", {"goal": "Log it"})])
    model.script(handing_over, Reply(calls=[APPEND]), Reply("Never", hold=Event()), "Done.")
    turn = asyncio.create_task(agent.ask("Go"))
    await until(lambda: len(model.requests) == 3)
    agent.interrupt()
    await turn
    await agent.ask("")
    told = last_result(agent)
    assert "Do not redo it" in told.text and "+Once" in told.text and told.sources == ("Log.md",)
    assert stops == ["interrupted"]


async def test_the_same_words_in_another_conversation_write_again(agent, model, vault):
    call = {"id": "call_0", "function": {"name": "append_note", "arguments": json.dumps(APPEND[1])}}
    choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    for _ in range(2):
        model.script(Reply(events=[{"choices": [choice]}]), "Done.")
        await agent.ask("Go")
        await agent.new()
    assert vault.read("Log.md").text.count("Once") == 2


async def test_a_turn_that_sync_merged_in_twice_is_sent_once(agent, file, model):
    text = file.read_text()
    file.write_text(text + text[text.index("\n## You") :])
    await agent.ask("Next")
    before, after = (request.messages for request in model.requests[-2:])
    assert after[:-2] == before and after[-2]["content"] == "Done."


async def test_saying_the_same_twice_is_no_merge(agent, file, model):
    for _ in range(3):
        await agent.ask("Hm")
    assert sum(m["content"].endswith("Hm") for m in model.requests[-1].messages) == 3


async def test_a_transcript_renamed_while_open_names_the_way_out(agent, file):
    file.rename(file.with_name("Renamed.md"))
    with pytest.raises(NotFound, match="Resume it by its new name"):
        await agent.ask("Next")
    await agent.resume("renamed")
    assert (await agent.ask("Next")).text == "Fine."


async def test_branching_a_dry_run_writes_nothing(file, vault):
    async with Agent(vault.root, dry_run=True) as trial:
        await trial.resume()
        trial.branch()
        await trial.ask("More")
    assert list(file.parent.iterdir()) == [file]
