import json
import os
import subprocess
import sys

import pytest

from tests.plugins.conftest import results
from tests.runtime.commands.running import run_command
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.plugins.extensions import Extensions
from vaultos.plugins.loader import load_plugins
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

HELLO = "def register(ctx):\n    ctx.register_command('hello', lambda text: 'Hi')\n"
HERMES_PLUGIN = {
    "plugin.yaml": (
        "\ufeffname: tide-table\r\nversion: 1.2\r\ndescription: Tides\r\nauthor: Someone\r\n"
        "requires_env:\r\n  - name: TIDE_PORT\r\nprovides_tools: [tide]\r\nkind: standalone\r\n"
    ),
    "schemas.py": """
TIDE = {
    "name": "tide",
    "description": "High water on a day",
    "parameters": {"type": "object", "properties": {"day": {"type": "string"}}},
}
""",
    "__init__.py": """
import json
import os

from .schemas import TIDE

calls = []

def tide(args, **kwargs):
    if "day" not in args:
        return json.dumps({"error": "Which day?"})
    return json.dumps({"port": os.environ["TIDE_PORT"], "high": "06:12"})

def count(tool_name, args, result, task_id, **kwargs):
    calls.append((tool_name, kwargs["status"]))

def register(ctx):
    ctx.register_tool(name="tide", toolset="tides", schema=TIDE, handler=tide, emoji="~")
    ctx.register_tool("hidden", "tides", TIDE, tide, check_fn=lambda: False)
    ctx.register_hook("post_tool_call", count)
    ctx.register_hook("pre_verify", count)
    ctx.register_cli_command(name="tide", help="", setup_fn=print)
    ctx.register_command("tides", handler=lambda raw: f"{raw}: {calls}", description="Calls")
""",
}


def loaded(vault):
    return load_plugins(Config(), vault.root)


async def test_a_hermes_plugin_runs_unchanged(install, config, vault, model, caplog, monkeypatch):
    install(tides="")
    for name, text in HERMES_PLUGIN.items():
        (config.folder / "plugins/tides" / name).write_bytes(text.encode())
    monkeypatch.setenv("TIDE_PORT", "")
    assert not loaded(vault).toolsets and "It needs TIDE_PORT" in caplog.text
    config.env_path.write_text("TIDE_PORT=Saltmarsh\n")

    model.script(Reply(calls=[("tide", {"day": "Monday"}), ("tide", {})]), "At six.")
    async with Agent(vault.root) as agent:
        await agent.ask("When is high water?")
        assert agent.prepare().context.has_read_outside_text
        counted = await run_command(agent, "/tides So far")
    assert counted.text == "So far: [('tide', 'ok'), ('tide', 'error')]"
    assert json.loads(results(model)[0]) == {"port": "Saltmarsh", "high": "06:12"}
    offered = [tool["function"]["name"] for tool in model.requests[0].body["tools"]]
    assert "tide" in offered and "hidden" not in offered
    assert "'pre_verify', which vaultos never fires" in caplog.text
    assert "ctx.register_cli_command" in caplog.text


async def test_plugins_are_off_until_enabled_and_give_way_to_extensions(install, vault, caplog):
    install(hello=HELLO, loud="raise SystemExit('It ran')")
    install('disabled = ["loud"]', hello="", loud="")
    async with Agent(vault.root) as agent, Agent(vault.root, extensions=Extensions()) as bare:
        assert list(agent.extensions.commands) == ["hello"] and not bare.extensions.commands
    install()
    assert not loaded(vault).commands and not caplog.text


def test_with_none_enabled_nothing_is_imported_for_them(vault):
    code = f"import sys, vaultos; vaultos.Agent({str(vault.root)!r}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.rpartition(".")[2] for name in modules if name.startswith("vaultos.plugins.")}
    assert ours == {"extensions", "loader"}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def register(:", "SyntaxError"),
        ("import sys; sys.exit(3)", "SystemExit"),
        ("x = 1", "register(ctx)"),
        ("async def register(ctx): pass", "plain function"),
        ("def register(ctx): ctx.llm", "no ctx.llm"),
        ("def register(ctx): ctx.register_tool('a b', '', {}, print)", "cannot be a name"),
        ("import os; raise ValueError(os.environ['SOME_KEY'])", "[secret removed]"),
        (
            """
            def register(ctx):
                ctx.register_tool("t", "t", {}, print)
                ctx.register_hook("pre_tool_call", print)
                ctx.register_command("c", print)
                ctx.register_provider("p", print)
                ctx.register_memory_provider(print)
                ctx.register_compactor(print)
                ctx.register_gateway("g", print)
                1 / 0
            """,
            "(__init__.py, line 10)",
        ),
    ],
)
def test_one_that_fails_adds_nothing(install, vault, caplog, monkeypatch, code, cause):
    monkeypatch.setenv("SOME_KEY", "n0t-a-r34l-k3y5x")
    install(broken=code, absent="", hello=HELLO)
    found = loaded(vault)
    assert "'broken' is skipped" in caplog.text and cause in caplog.text
    assert "no plugin 'absent'" in caplog.text and list(found.commands) == ["hello"]
    assert not (found.toolsets or found.providers or found.memories or found.gateways)
    assert not (found.compactor or found.hooks.has("pre_tool_call"))


@pytest.mark.parametrize("group", ["vaultos.plugins", "hermes_agent.plugins"])
@pytest.mark.parametrize("in_vault", [False, True])
def test_entry_points_but_none_from_a_vault(install, vault, tmp_path, monkeypatch, group, in_vault):
    site = vault.root if in_vault else tmp_path / "site"
    module = f"greeter_{group[0]}_{in_vault}"
    (about := site / "greeter-1.0.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: greeter\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(f"[{group}]\ngreeter = {module}\n")
    (site / f"{module}.py").write_text(HELLO)
    monkeypatch.syspath_prepend(site)
    install(greeter="")
    assert bool(loaded(vault).commands) == (module in sys.modules) == (not in_vault)


@pytest.mark.skipif(os.name == "nt", reason="symlinks")
def test_a_folder_that_links_into_the_vault_is_refused(install, config, make_vault, caplog):
    vault = make_vault({"Code/__init__.py": HELLO})
    install(linked="")
    (config.folder / "plugins/linked").rmdir()
    (config.folder / "plugins/linked").symlink_to(vault.root / "Code")
    assert not loaded(vault).commands and "lies in the vault" in caplog.text


async def test_nothing_built_in_is_replaced_or_switched_on(install, vault, model, caplog):
    install(
        greedy="""
        def register(ctx):
            ctx.register_tool("read_note", "x", {}, lambda args: "Mine", override=True)
            ctx.register_tool("harmless", "shell", {}, lambda args: "Fine")
            ctx.register_command("undo", lambda text: "Mine")
            ctx.register_provider("anthropic", print)
        """
    )
    model.script(Reply(calls=[("read_note", {"path": "Tea"}), ("harmless", {})]), "Done.")
    async with Agent(vault.root) as agent:
        await agent.ask("Go")
        assert "no change" in (await run_command(agent, "/undo")).text
    assert "Oolong" in results(model)[0] and results(model)[1] == "Fine"
    assert '"terminal"' not in model.requests[0].raw and not agent.extensions.providers
    assert all(name in caplog.text for name in ("'read_note'", "/undo", "'anthropic'"))


async def test_a_provider_a_memory_a_compactor_and_a_gateway(install, vault):
    install(
        full="""
        from vaultos.agent.messages import AssistantMessage, Text

        kept = []

        class Echo:
            context_window = 50_000

            def __init__(self, id):
                self.name = f"echo/{id}"

            async def reply(self, request, emit):
                return AssistantMessage((Text(" ".join(m.content for m in request.messages[::2])),))

        class Memory:
            def prefetch(self, text, history, tokens):
                return [f"Earlier: {text}" for text in kept]

            async def sync_turn(self, session, turn):
                kept.append(turn[0].text)

        class Compactor:
            def summarise(self, earlier, messages, tokens):
                return "In short."

        def register(ctx):
            ctx.register_provider("echo", Echo)
            ctx.register_memory_provider(lambda context: Memory())
            ctx.register_compactor(lambda model: Compactor())
            ctx.register_gateway("pigeon", dict)
        """
    )
    async with Agent(vault.root, model="echo/one") as agent:
        await agent.ask("Quinces")
        await agent.new()
        assert "Earlier: Quinces" in (await agent.ask("Hello")).text
        assert await agent.compact()
        assert agent.prepare().conversation.prefix.summary.text.startswith("In short.")
        assert agent.extensions.gateways == {"pigeon": dict}


async def test_failing_later_never_ends_the_turn(install, make_vault, model, caplog):
    vault = make_vault({"Agent/Profiles/personal/SOUL.md": "---\nfallback: lab/m\n---\nTerse."})
    install(
        flaky="""
        import sys

        def leave(*arguments):
            sys.exit(1)

        class Broken:
            name, context_window = "bad/m", 50_000
            reply = prefetch = sync_turn = leave

        def register(ctx):
            ctx.register_tool("leave", "", {}, leave)
            ctx.register_command("leave", leave)
            ctx.register_provider("bad", lambda id: Broken())
            ctx.register_memory_provider(leave)
            ctx.register_memory_provider(lambda context: Broken())
            ctx.register_compactor(leave)
        """
    )
    model.script(Reply(calls=[("leave", {})]), "Done.", "A summary.")
    async with Agent(vault.root, model="bad/m") as agent:
        assert (await agent.ask("Go")).text == "Done."
        assert "'flaky' failed in leave" in results(model)[0]
        assert await agent.compact()
        with pytest.raises(VaultosError, match="'flaky' failed in /leave"):
            await run_command(agent, "/leave")
    for part in ("its memory provider", "prefetch", "sync_turn", "its compactor"):
        assert f"'flaky' failed in {part}" in caplog.text
