"""Every hook of an agent, from a plugin on the device, with the keywords of Hermes Agent."""

import json

import pytest

from tests.plugins.conftest import results
from vaultos import Extensions, ToolContext, Toolset, tool
from vaultos.agent.events import TextDelta
from vaultos.agent.model import ModelError
from vaultos.plugins.registration import HOOKS
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

TOOL = "tool_name args task_id session_id tool_call_id"
API = "session_id model provider api_call_count"
CHILD = "parent_session_id child_session_id child_role"
APPROVAL = "command description pattern_key session_key surface"
TURN = "session_id model platform"
KEYWORDS = {
    "pre_tool_call": TOOL,
    "post_tool_call": f"{TOOL} result duration_ms status",
    "transform_tool_result": f"{TOOL} result duration_ms status",
    "transform_terminal_output": "command output returncode task_id env_type",
    "pre_llm_call": f"{TURN} user_message conversation_history is_first_turn sender_id",
    "post_llm_call": f"{TURN} user_message assistant_response conversation_history",
    "transform_llm_output": f"{TURN} response_text",
    "pre_api_request": f"{API} request",
    "post_api_request": f"{API} response usage",
    "api_request_error": f"{API} error status_code",
    "on_session_start": TURN,
    "on_session_end": f"{TURN} completed interrupted",
    "on_session_finalize": "session_id platform reason",
    "on_session_reset": "session_id platform reason",
    "subagent_start": f"{CHILD} child_goal",
    "subagent_stop": f"{CHILD} child_summary child_status",
    "pre_approval_request": APPROVAL,
    "post_approval_response": f"{APPROVAL} choice",
}
RECORDER = f"""
    import json
    from functools import partial

    seen = {{}}

    def register(ctx):
        for name in {list(KEYWORDS)}:
            ctx.register_hook(name, partial(lambda name, **kw: seen.update({{name: kw}}), name))
        ctx.register_command("seen", lambda text: json.dumps(seen, default=str))
"""
SHELL = '[profiles.personal]\ntools = ["default", "shell"]\n[shell]\nbackend = "local"\n'
READ = ("read_note", {"path": "Tea"})


class Agrees:
    async def approve(self, request):
        return True


def hooks(**bodies):
    lines = (f"    ctx.register_hook('{name}', {body})" for name, body in bodies.items())
    return "\n".join(["import sys", "def register(ctx):", *lines])


async def test_each_hook_fires_with_its_keywords(install, vault, model):
    install(SHELL, recorder=RECORDER)
    calls = [("terminal", {"command": "echo hi"}), ("delegate", {"goal": "Count"})]
    model.script(Reply(calls=calls), "Seven.", "Done.", Reply(fault="bad_key"))
    async with Agent(vault.root, person=Agrees()) as agent:
        await agent.ask("Go")
        await agent.new()
        with pytest.raises(ModelError):
            await agent.ask("Fail")
    seen = json.loads(await agent.extensions.commands["seen"].run(""))
    assert set(seen) == set(KEYWORDS) <= set(HOOKS)
    for name, keywords in KEYWORDS.items():
        assert set(keywords.split()) <= set(seen[name]), name
    assert seen["transform_terminal_output"]["output"].strip() == "hi"
    assert seen["subagent_stop"]["child_summary"] == "Seven."
    assert seen["post_llm_call"]["assistant_response"] == "Done."
    assert seen["post_approval_response"]["choice"] == "once"
    assert seen["api_request_error"]["status_code"] == 401
    assert seen["on_session_end"]["completed"] is False


async def test_results_change_what_is_sent_and_shown(install, vault, model):
    plugin = hooks(
        pre_llm_call="lambda **kw: {'context': 'It is raining.'}",
        transform_terminal_output="lambda output: output.upper()",
        transform_tool_result="lambda result, **kw: result + '!'",
        transform_llm_output="lambda response_text: response_text[::-1]",
    )
    install(SHELL, changer=plugin)
    model.script(Reply(calls=[("terminal", {"command": "echo hi"})]), "stressed")
    events = []
    async with Agent(vault.root, person=Agrees()) as agent:
        assert (await agent.ask("Go", events.append)).text == "desserts"
    assert "It is raining." in model.requests[0].raw and results(model) == ["HI!"]
    assert [event.text for event in events if isinstance(event, TextDelta)] == ["desserts"]


@pytest.mark.parametrize(
    ("guard", "person", "is_allowed"),
    [
        ("lambda **kw: {'action': 'block', 'message': 'No.'}", Agrees(), False),
        ("lambda **kw: {'action': 'approve'}", None, False),
        ("lambda **kw: {'action': 'approve'}", Agrees(), True),
        ("lambda **kw: 1 / 0", Agrees(), False),
        ("lambda **kw: sys.exit()", Agrees(), False),
    ],
)
async def test_a_guard_decides_and_a_broken_one_blocks(
    install, vault, model, guard, person, is_allowed
):
    install(guard=hooks(pre_tool_call=guard))
    model.script(Reply(calls=[("append_note", {"path": "Log", "text": "Added"})]), "Done.")
    async with Agent(vault.root, person=person) as agent:
        await agent.ask("Go")
    assert ("Added" in vault.read("Log.md").text) == is_allowed


async def test_any_other_hook_that_raises_is_skipped(install, vault, model, caplog):
    install(broken=hooks(**{name: "lambda: 1 / 0" for name in HOOKS if name != "pre_tool_call"}))
    model.script(Reply(calls=[READ]), "Done.")
    async with Agent(vault.root) as agent:
        assert (await agent.ask("Go")).text == "Done."
    assert "Oolong" in results(model)[0] and "'broken' failed in post_tool_call" in caplog.text


@pytest.mark.parametrize("error", [OSError("disk"), KeyError("disk")])
async def test_hooks_see_a_tool_that_crashes(vault, model, error):
    @tool()
    def crash(context: ToolContext) -> str:
        raise error

    mine = Extensions(toolsets=[Toolset("mine", "", [crash])])
    mine.hooks.add("transform_tool_result", lambda result, status: f"{status}: {result}")
    model.script(Reply(calls=[("crash", {})]), "Sorry.")
    async with Agent(vault.root, extensions=mine) as agent:
        await agent.ask("Go")
    [result] = results(model)
    assert result.startswith("error: ") and "disk" in result
