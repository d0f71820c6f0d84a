import asyncio
from threading import Event

import pytest

from tests.polling import until
from tests.runtime.conftest import SOUL
from vaultos.agent.messages import ToolResult
from vaultos.testing.model_server import Reply
from vaultos.vault.journal import Journal

pytestmark = pytest.mark.anyio


def delegate(goal, **more):
    return ("delegate", {"goal": goal, **more})


def is_child(request):
    return "Another agent has handed you" in request.messages[0]["content"]


def tool_names(request):
    return {tool["function"]["name"] for tool in request.body["tools"]}


async def test_a_child_starts_fresh_and_only_its_report_returns(agent, model, vault, config):
    steps = [("read_note", {"path": "Tea"}), ("append_note", {"path": "Log", "text": "By a child"})]
    model.script(Reply(calls=[delegate("Do the job")]), Reply(calls=steps), "Job done.", "Good.")
    answer = await agent.ask("A private remark")
    _, child, _, parent = model.requests
    assert "private remark" not in child.raw and "delegate" not in tool_names(child)
    assert "Job done." in parent.raw and "By a child" not in parent.raw
    [report] = [entry for entry in agent.entries() if isinstance(entry, ToolResult)]
    transcript = vault.read(vault.find(report.text.splitlines()[0].removeprefix("Transcript: ")))
    assert vault.find(transcript.get("parent")) == answer.session and "Tea.md" in report.sources
    assert [change.path for change in answer.changes] == ["Log.md"]
    Journal(vault, config).undo()
    assert vault.read("Log.md").text == "First line\n"
    await agent.resume()
    assert agent.session == answer.session


async def test_a_child_never_has_more_than_its_parent(agent, model, vault):
    vault.locate(SOUL).write_text("---\ntools: [read, delegate]\ndeny: Tea\n---\nTerse.")
    model.script(
        Reply(calls=[delegate("Write", toolsets=["write"])]),
        Reply(calls=[delegate("Read about oolong")]),
        Reply(calls=[("read_note", {"path": "Tea"})]),
        "Nothing.",
        "Done.",
    )
    await agent.ask("Go")
    assert "cannot have 'write'" in model.requests[1].raw
    assert tool_names(model.requests[2]) == {"search", "read_note"}
    assert not any("three minutes" in request.raw for request in model.requests)


async def test_children_draw_on_the_parents_steps(agent, model, vault):
    vault.locate(SOUL).write_text("---\nmax_steps: 3\n---\nTerse.")
    model.script(Reply(calls=[delegate("Search for ever")]))
    model.respond = lambda request: Reply(calls=[("search", {"query": str(len(model.requests))})])
    answer = await agent.ask("Go")
    assert answer.ending == "max_steps" and len(model.requests) == 3


async def test_three_run_at_once(agent, model, vault):
    release = Event()
    model.script(Reply(calls=[delegate(f"Task {n}") for n in range(5)]))
    model.respond = lambda request: Reply("Report", hold=release) if is_child(request) else "Done."
    turn = asyncio.create_task(agent.ask("Go"))
    await until(lambda: len(model.requests) == 4)
    # A delegate makes its transcript as it starts, and before any of them can have asked.
    started = [note for note in vault.root.rglob("*.md") if "door: delegate" in note.read_text()]
    assert len(started) == 3 and len(model.requests) == 4
    release.set()
    assert (await turn).text == "Done." and sum(map(is_child, model.requests)) == 5


async def test_the_device_can_allow_more_depth(agent, model, config):
    config.path.write_text(model.config() + "[profiles.personal]\ndelegate_depth = 2\n")
    model.script(Reply(calls=[delegate("One")]), Reply(calls=[delegate("Two")]), "2", "1", "0")
    await agent.ask("Go")
    assert ["delegate" in tool_names(r) for r in model.requests[:3]] == [True, True, False]


async def test_a_background_child_reports_after_the_turn(agent, model):
    release = Event()
    model.script(Reply(calls=[delegate("Slow task", background=True)]))

    def respond(request):
        if is_child(request):
            return Reply("The slow result", hold=release)
        return "It reported." if "The slow result" in request.raw else "Started it."

    model.respond = respond
    assert (await agent.ask("Go")).text == "Started it."
    release.set()
    assert await agent.wait_for_report()
    assert (await agent.ask("")).text == "It reported."
    assert not await agent.wait_for_report()
