"""What a plugin is given: `ctx`, its manifest, and each hook's keywords."""

import inspect
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.public.conftest import SOUL, write
from vaultos import Agent, VaultosError
from vaultos.testing.model_server import Reply

TOOL_CALL = "tool_name args task_id session_id tool_call_id"
API_CALL = "session_id model provider api_call_count"
APPROVAL = "command description pattern_key session_key surface"
CARD = "task_id board assignee run_id"
HOOKS = {
    "pre_tool_call": TOOL_CALL,
    "post_tool_call": f"{TOOL_CALL} result duration_ms status",
    "transform_tool_result": f"{TOOL_CALL} result duration_ms status",
    "transform_terminal_output": "command output returncode task_id env_type",
    "pre_llm_call": (
        "session_id user_message conversation_history is_first_turn model platform sender_id"
    ),
    "post_llm_call": (
        "session_id user_message assistant_response conversation_history model platform"
    ),
    "transform_llm_output": "response_text session_id model platform",
    "pre_api_request": f"{API_CALL} request",
    "post_api_request": f"{API_CALL} response usage",
    "api_request_error": f"{API_CALL} error status_code",
    "on_session_start": "session_id model platform",
    "on_session_end": "session_id model platform completed interrupted",
    "on_session_reset": "session_id platform reason",
    "on_session_finalize": "session_id platform reason",
    "subagent_start": "parent_session_id child_session_id child_role child_goal",
    "subagent_stop": "parent_session_id child_session_id child_role child_summary child_status",
    "pre_approval_request": APPROVAL,
    "post_approval_response": f"{APPROVAL} choice",
    "kanban_task_claimed": CARD,
    "kanban_task_completed": f"{CARD} summary",
    "kanban_task_blocked": f"{CARD} reason",
}
GATEWAY_HOOK = "event gateway session_store"
CONTEXT = {
    "add_tool": "tool toolset",
    "register_tool": "name toolset schema handler check_fn requires_env is_async description "
    "emoji override",
    "register_hook": "hook_name callback",
    "register_command": "name handler description args_hint",
    "register_provider": "name factory",
    "register_memory_provider": "factory",
    "register_compactor": "factory",
    "register_gateway": "kind factory",
}


class Person:
    async def approve(self, request):
        return True

    async def answer(self, question, choices):
        return ""


@pytest.fixture
def plugin(root, config, monkeypatch):
    """plugin(register) enables a plugin named house that has this `register`."""

    def enable(register, more=""):
        monkeypatch.setitem(sys.modules, "house_rules", SimpleNamespace(register=register))
        files = {
            "plugins/house/__init__.py": "from house_rules import register\n",
            "config.toml": f'{config.path.read_text()}[plugins]\nenabled = ["house"]\n{more}',
        }
        write(config.path.parent, files)

    return enable


def test_ctx_has_its_methods_and_the_settings(plugin, run):
    given = []
    plugin(given.append, '[plugins.house]\nmotto = "Write it down."\n')
    run("chat", stdin="/help\n")
    assert given[0].settings == {"motto": "Write it down."}
    for name, pinned in CONTEXT.items():
        taken = list(inspect.signature(getattr(given[0], name)).parameters)
        assert taken[: len(pinned.split())] == pinned.split(), name


def test_the_manifest(config, run):
    manifest = "name: house\nversion: 1.0.0\ndescription: Rules\nrequires_env: [HOUSE_WORD]\n"
    files = {"plugins/house/plugin.yaml": manifest, "plugins/house/__init__.py": ""}
    write(config.path.parent, files)
    [found] = run("plugin list --json").json
    assert (found["name"], found["version"], found["description"]) == ("house", "1.0.0", "Rules")
    assert "HOUSE_WORD" in found["problem"]


def test_a_provider_answers_and_fails_as_documented(config, root, run):
    source = """
from vaultos import TextDelta
from vaultos.agent.messages import AssistantMessage, Text
from vaultos.agent.model import Model, ModelError, Request

class Echo(Model):
    name, context_window = "echo/one", 32_000

    async def reply(self, request: Request, emit):
        if "fail" in request.messages[-1].text:
            raise ModelError("bad_key", "The echo has no key.")
        emit(TextDelta("An echo."))
        return AssistantMessage((Text("An echo."),), self.name)

    async def close(self):
        pass

def register(ctx):
    ctx.register_provider("echo", lambda id: Echo())
"""
    write(config.path.parent, {"plugins/echo/__init__.py": source})
    run("plugin enable echo")
    assert run("ask Hello --model echo/one").out.strip() == "An echo."
    assert "The echo has no key." in run("ask fail --model echo/one", code=1).err


def test_memory_and_the_compactor_are_called_as_documented(plugin, run, model):
    called = set()

    class Own:
        def prefetch(self, text, history, tokens):
            called.add("prefetch")
            return []

        def sync_turn(self, session, messages):
            called.add("sync_turn")

        def summarise(self, earlier, messages, tokens):
            called.add("summarise")
            return "They said hello."

    def register(ctx):
        ctx.register_memory_provider(lambda context: Own())
        ctx.register_compactor(lambda model: Own())

    plugin(register)
    model.respond = lambda request: "Noted. " * 100
    run("chat", stdin="Hello\nHello again\n/compact\n")
    assert called == {"prefetch", "sync_turn", "summarise"}


@pytest.mark.anyio
async def test_every_hook_fires_with_its_keywords(plugin, root, model):
    fired = {}

    def register(ctx):
        for name in HOOKS:
            ctx.register_hook(name, lambda name=name, **given: fired.update({name: given}))

    def work(card):
        call = {"name": "work_card", "arguments": {"card": card}}
        return Reply(calls=[("use_tool", call)])

    shell = '[profiles.personal]\ntools = ["default", "shell"]\n[shell]\nbackend = "local"\n'
    plugin(register, shell)
    board = "---\nkanban-plugin: board\n---\n## To do\n\n- [ ] Sweep\n- [ ] Paint\n"
    write(root, {SOUL: "---\nboard: Board\n---\nYou help.\n", "Board.md": board})
    model.script(Reply(calls=[("terminal", {"command": "echo hello"})]))
    model.script(work("Sweep"), "Swept.", "Done.", work("Paint"))
    async with Agent(root, person=Person()) as agent:
        await agent.ask("Sweep.")
        with suppress(VaultosError):  # the script has run out, so the model fails
            await agent.ask("Paint.")
        await agent.new()
        model.script("Hello.")
        await agent.ask("Hello")
    lost = {name: set(words.split()) - set(fired.get(name, ())) for name, words in HOOKS.items()}
    assert {name: words for name, words in lost.items() if words} == {}


def test_the_gateway_hook_fires_with_its_keywords(served):
    served.model.script("Those.")
    served.send("Which keywords?")
    served.reply("Those.")
    asked = str(served.model.requests[-1].messages[-1]).partition("Keywords ")[2]
    assert [word for word in GATEWAY_HOOK.split() if word not in asked] == []
