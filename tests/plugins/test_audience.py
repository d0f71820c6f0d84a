"""A plugin or an MCP server that config.toml gives to one profile alone."""

import json
import sys

import pytest

from tests.plugins.conftest import results
from vaultos.errors import UsageError
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.table import commands_of
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import CommandOutput
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import UserInput
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

BOOKS = """
    class Memory:
        def prefetch(self, text, history, tokens):
            return "Remembered by the books"

    def register(ctx):
        ctx.register_tool("balance", "books", {}, lambda arguments: "42 in the books")
        ctx.register_hook("pre_llm_call", lambda: "Added by the books")
        ctx.register_command("books", lambda text: "Opened the books")
        ctx.register_memory_provider(lambda context: Memory())
"""


@pytest.fixture
def vault(vault, make_vault):
    wish = "---\ntools: [default, books, mcp__bank]\n---\nYou help.\n"
    return make_vault({f"Agent/Profiles/{name}/SOUL.md": wish for name in ("personal", "ceo")})


async def test_a_plugin_follows_its_profile_through_a_switch(vault, install, model):
    install('[plugins.books]\nprofiles = ["CEO"]', books=BOOKS)
    model.script(*[Reply(calls=[("balance", {})]), "Done"] * 2)
    agent, events = Agent(vault.root), []
    session = Session(agent, events.append, commands=commands_of(agent.extensions))

    async def say(*texts):
        for text in texts:
            await session.ask(UserInput(Prompt(text)))
        return "".join(event.text for event in events if isinstance(event, CommandOutput))

    assert "books" not in await say("/help", "how much")
    assert not any("the books" in request.raw for request in model.requests)
    assert "no tool 'balance'" in results(model)[0]
    with pytest.raises(UsageError, match="no command /books"):
        await say("/books")

    assert "Opened the books" in await say("/profile ceo", "/books", "how much")
    assert all(
        f"{what} the books" in model.requests[-1].raw
        for what in ("42 in", "Added by", "Remembered by")
    )
    await session.close()


@pytest.mark.parametrize("setting", ['profiles = ["ceo"]', 'profile = "ceo"'])
async def test_a_server_is_not_started_for_another_profile(
    vault, install, model, tmp_path, setting
):
    mark = tmp_path / "started"
    arguments = json.dumps(["-c", f"open({str(mark)!r}, 'w')"])
    install(f"[mcp.bank]\ncommand = {json.dumps(sys.executable)}\nargs = {arguments}\n{setting}")
    model.script(
        Reply(calls=[("list_tools", {"toolset": "mcp__bank"}), ("mcp__bank__pay", {})]), "No"
    )
    async with Agent(vault.root) as agent:
        await agent.ask("pay")
        assert "mcp__bank" not in model.requests[0].raw and not mark.exists()
        assert all("There is no tool" in result for result in results(model))
        await agent.new("ceo")
        assert "mcp__bank" in str((await agent.prepare_in_thread()).toolbox.specs)
