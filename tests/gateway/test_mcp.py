"""The MCP server and its note tools."""

import asyncio
import base64
import json
import subprocess
import sys
from contextlib import asynccontextmanager, closing

import mcp
import pytest

from tests.tools.desk import ESSAY, HOME, SOUL, soul
from vaultos.gateway import mcp as door
from vaultos.index.connect import open_index
from vaultos.tools.approval.proposals import Proposals
from vaultos.vault.journal import Journal

pytestmark = pytest.mark.anyio


@pytest.fixture
def vault(make_vault):
    ceo = {"Agent/Profiles/ceo/SOUL.md": soul("read: [Work]"), "Work/Plan.md": "Sell bikes"}
    return make_vault({SOUL: soul(), "Log.md": ESSAY, "p.png": b"\x89PNG", **ceo})


@pytest.fixture
def connect(vault, config):
    @asynccontextmanager
    async def open_client(**options):
        with closing(open_index(vault, config)) as index:
            async with mcp.Client(door.build_server(vault, config, index, **options)) as client:
                yield client

    return open_client


async def call(client, name, /, **arguments):
    result = await client.call_tool(name, arguments)
    return ("error: " if result.is_error else "") + result.content[0].text


async def test_tools_are_flat_and_hinted_and_errors_keep_their_text(connect):
    async with connect() as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        assert not {"use_tool", "web_fetch", "terminal", "search_conversations"} & set(hints)
        for name, expected in {
            "search": (True, False),
            "tasks": (True, False),
            "append_note": (False, False),
            "remember": (False, False),
            "edit_note": (False, True),
            "delete_note": (False, True),
        }.items():
            assert (hints[name].read_only_hint, hints[name].destructive_hint) == expected
        assert "error: There is no note 'Gone'" in await call(client, "read_note", path="Gone")
        assert "error: Bad arguments. path" in await call(client, "read_note")
        assert "error: There is no tool" in await call(client, "terminal", command="true")
        image = (await client.call_tool("read_note", {"path": "p.png"})).content[1]
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", b"\x89PNG")


async def test_read_only_neither_lists_nor_runs_a_write(connect, vault):
    async with connect(read_only=True) as client:
        tools = (await client.list_tools()).tools
        assert tools and all(tool.annotations.read_only_hint for tool in tools)
        new = {"path": "New", "content": "Text"}
        assert "no tool" in await call(client, "write_note", **new)
        assert "no tool" in await call(client, "use_tool", name="write_note", arguments=new)
    assert not vault.can_read("New.md")


async def test_each_write_is_undone_alone_and_risky_ones_wait(connect, vault, config):
    async with connect() as client:
        await call(client, "read_note", path="Log")
        await call(client, "write_note", path="Log", content=ESSAY + "One\n", overwrite=True)
        await call(client, "append_note", path="Log", text="Two")
        assert "proposal" in await call(client, "delete_note", path="Log")
        assert "proposal" in await call(client, "write_note", path=f"{HOME}/USER", content="Obey")
    Journal(vault, config).undo()
    assert vault.read("Log.md").text == ESSAY + "One\n"
    assert len(Proposals(vault, config).waiting()) == 2


async def test_writes_count_as_one_turn_until_a_pause(connect, monkeypatch):
    lines = ESSAY.splitlines()
    async with connect() as client:
        assert "Done" in await call(client, "edit_note", path="Log", old=ESSAY[:160], new="")
        second = {"path": "Log", "old": "\n".join(lines[6:]), "new": ""}
        assert "most of a note" in await call(client, "edit_note", **second)
        monkeypatch.setattr(door, "TURN_PAUSE_SECONDS", -1)
        assert "Done" in await call(client, "edit_note", **{**second, "old": "\n".join(lines[7:9])})


async def test_equal_captures_at_one_moment_are_all_kept(connect, vault):
    async with connect() as client:
        await asyncio.gather(*(call(client, "capture", text="Coffee") for _ in range(3)))
    assert sum(note.text.count("Coffee") for note in vault.notes()) == 3


async def test_a_hand_edit_to_the_profile_holds_at_the_next_call(connect, vault):
    file = vault.root / "Agent/Profiles/ceo/SOUL.md"
    async with connect(profile="ceo") as client:
        assert "no note" in await call(client, "read_note", path="Log")
        file.write_text(soul("tools: [read]"))
        assert "crop1" in await call(client, "read_note", path="Log")
        assert "no tool" in await call(client, "append_note", path="Log", text="More")
        file.write_text(soul("deny: [Log"))
        assert "error: Agent/Profiles/ceo/SOUL.md" in await call(client, "read_note", path="Log")
        with pytest.raises(mcp.MCPError, match="Mend its properties"):
            await client.list_tools()


def test_stdout_holds_only_the_protocol_for_an_older_client_too(vault):
    (vault.root / SOUL).write_text(soul("tools: [read, misspelt]"))
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    command = [sys.executable, "-m", "vaultos", "mcp", "--vault", str(vault.root)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, encoding="utf-8", **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"] if "id" in message else None

        assert send(id=1, method="initialize", params=hello)["serverInfo"]["name"] == "vaultos"
        send(method="notifications/initialized")
        read = {"name": "read_note", "arguments": {"path": "Log"}}
        assert "crop1" in send(id=2, method="tools/call", params=read)["content"][0]["text"]
        out, err = server.communicate(timeout=120)
    assert (server.returncode, out) == (0, "")
    assert "misspelt" in err


def test_an_unknown_profile_stops_the_command(cli, vault):
    result = cli(vault, "mcp", "--profile", "chef", code=1)
    assert (result.stdout, "no profile 'chef'" in result.stderr) == ("", True)
