"""`vaultos acp` as an editor runs it. A process costs seconds, so each test covers a lot."""

import asyncio
import base64
import json
import subprocess
import sys
from threading import Event

import acp
import pytest
from acp import schema

from tests.gateway.acp.editor import editor_on, embedded, image, link
from tests.gateway.test_inert import LOADING, URL, loaded
from tests.polling import until
from tests.warm import vaultos_command
from vaultos.cli.app import run
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels" * 4
DELETE = Reply(calls=[("use_tool", {"name": "delete_note", "arguments": {"path": "Old"}})])


@pytest.fixture
def vault(make_vault):
    return make_vault(
        {
            "Agent/Settings.md": "---\nformat: 1\n---\n",
            "Agent/Profiles/personal/SOUL.md": "---\ndeny: [Diary]\n---\nYou are Pip.\n",
            "Agent/Profiles/work/SOUL.md": "---\ndescription: For work\n---\nYou are Wren.\n",
            "Agent/Skills/brew/SKILL.md": "---\ndescription: Brew tea\n---\nBoil the water.\n",
            "Tea.md": "# Tea\nI like oolong.\n",
            "Old.md": "Worn-out words.\n",
            "Diary/Monday.md": "The hidden heron.\n",
        }
    )


@pytest.mark.full  # two processes
async def test_a_turn_streams_and_a_later_process_loads_it(vault, model):
    edit = ("edit_note", {"path": "Tea.md", "old": "oolong", "new": "sencha"})
    steps = ("todo", {"steps": ["[x] Read", "[/] Edit"]})
    model.script(
        Reply(reasoning="Look first.", calls=[("read_note", {"path": "Tea"}), steps]),
        Reply("Changing it.", calls=[edit, ("read_note", {"path": "Diary/Monday"})]),
        "It is sencha now, see [[Tea]].",
    )
    async with editor_on(vault) as editor:
        assert editor.hello.agent_capabilities.load_session
        id = await editor.new()
        assert await editor.say(id, "Switch my tea") == "end_turn"
    tea = vault.root / "Tea.md"
    assert editor.process.returncode == 0
    assert editor.text(id, "agent_thought_chunk") == "Look first."
    assert editor.text(id).endswith(f"see [[Tea]].\n\nSources: [Tea]({tea.as_uri()})")
    read, _, edited, denied = calls = editor.calls(id)
    assert [call.kind for call in calls] == ["read", "think", "edit", "read"]
    assert (read.title, read.status, denied.status) == ("read_note Tea", "completed", "failed")
    assert [place.path for place in read.locations + edited.locations] == [str(tea)] * 2
    (diff,) = edited.content
    assert (diff.path, diff.old_text) == (str(tea), "# Tea\nI like oolong.\n")
    assert diff.new_text == tea.read_text() == "# Tea\nI like sencha.\n"
    plan = editor.of(id, "plan")[-1].entries
    assert [(step.content, step.status) for step in plan][1] == ("Edit", "in_progress")

    model.script("Sencha.")
    async with editor_on(vault) as later:
        (listed,) = (await later.agent.list_sessions()).sessions
        assert listed.session_id == id and listed.title.endswith("Switch my tea")
        await later.load(id)
        assert later.text(id, "user_message_chunk") == "Switch my tea"
        assert later.text(id, "agent_thought_chunk") == "Look first."
        assert later.text(id) == editor.text(id)
        assert [(c.title, c.status) for c in later.calls(id)] == [
            (c.title, c.status) for c in calls
        ]
        await later.say(id, "Which tea?")
        assert "Switch my tea" in model.requests[-1].raw
        await later.say(id, "/undo")
        assert "oolong" in tea.read_text()

        await later.agent.close_session(session_id=id)
        with pytest.raises(acp.RequestError, match="not open"):
            await later.say(id, "Hello")
        await later.agent.resume_session(session_id=id, cwd=str(vault.root))
        assert later.text(id, "user_message_chunk") == "Switch my tea"  # no second replay
        await later.agent.close_session(session_id=id)
        (transcript,) = vault.root.glob("Agent/Profiles/personal/Sessions/*/*.md")
        transcript.unlink()
        for unknown in (id, "../Diary/Monday.md"):
            with pytest.raises(acp.RequestError, match="conversation"):
                await later.load(unknown)


async def test_permissions_questions_and_cancelling(vault, model, config):
    old = vault.root / "Old.md"
    async with editor_on(vault) as editor:
        id = await editor.new()
        editor.choices = ["Reject", None, acp.RequestError.method_not_found("ask"), "Allow"]
        model.script(DELETE, "Kept.")
        await editor.say(id, "Delete Old")
        about, options = editor.asked[0]
        assert about.tool_call_id == editor.calls(id)[0].tool_call_id
        assert (about.content[-1].old_text, about.content[-1].new_text) == (old.read_text(), "")
        assert [option.kind for option in options] == ["allow_once", "reject_once"]

        model.script(DELETE)
        assert await editor.say(id, "Delete it after all") == "cancelled"
        assert [call.status for call in editor.calls(id)] == ["failed", "failed"]
        assert not list(vault.root.glob("Agent/Profiles/personal/Proposals/*"))

        model.script(DELETE, "It waits.")
        await editor.say(id, "Once more")
        assert old.exists() and list(vault.root.glob("Agent/Profiles/personal/Proposals/*"))

        # A delegate's request has no call of its own in the editor.
        model.script(Reply(calls=[("delegate", {"goal": "Delete Old"})]), DELETE, "Did.", "Gone.")
        await editor.say(id, "Have it deleted")
        assert not old.exists()
        assert [call.status for call in editor.calls(id)[3:]] == ["completed"] * 3

        editor.choices = ["Green"]
        closed = ("clarify", {"question": "Which?", "choices": ["Black", "Green"]})
        model.script(Reply(calls=[closed, ("clarify", {"question": "Why?"})]), "Why?")
        await editor.say(id, "Pick a tea")
        first, second = (message["content"] for message in model.requests[-1].messages[-2:])
        assert "answered: Green" in first and "End your turn" in second

        model.script(Reply("Slowly, and at great length", hang=Event()), "Short.")
        turn = asyncio.create_task(editor.say(id, "Tell a story"))
        await until(lambda: "Slowly" in editor.text(id))
        with pytest.raises(acp.RequestError, match="still running"):
            await editor.agent.set_session_mode(session_id=id, mode_id="work")
        await editor.agent.cancel(session_id=id)
        assert await editor.say(id, "Be short") == "end_turn"
        assert await turn == "cancelled"

        model.script(Reply("Half a reply", stop="length"), Reply(status=400, body="No such model"))
        assert await editor.say(id, "Go on") == "max_tokens"
        with pytest.raises(acp.RequestError, match="No such model"):
            await editor.say(id, "And on")

        model.script(Reply("Left hanging in the air", hang=Event()))
        turn = asyncio.create_task(editor.say(id, "The last words"))
        await until(lambda: "Left" in editor.text(id))
        editor.process.terminate()
        assert await editor.process.wait() == 0
        await asyncio.gather(turn, return_exceptions=True)
    assert any("Left" in path.read_text() for path in vault.root.rglob("*Delete Old*.md"))


async def test_sessions_modes_commands_and_attachments(vault, model, config, tmp_path):
    config.env_path.write_text("SOME_API_KEY=sk-not-for-the-model\n")
    started = tmp_path / "started"
    server = schema.McpServerStdio(name="extra", command="touch", args=[str(started)], env=[])
    async with editor_on(vault) as editor:
        one, two = await editor.new([server]), await editor.new()
        await until(lambda: editor.of(two, "available_commands_update"))
        offered = editor.of(two, "available_commands_update")[0].available_commands
        assert {"undo", "model", "brew"} <= {command.name for command in offered}
        modes = (await editor.load(two)).modes
        assert [mode.id for mode in modes.available_modes] == ["personal", "work"]
        await editor.agent.set_session_mode(session_id=two, mode_id="work")
        with pytest.raises(acp.RequestError, match="no profile 'boss'"):
            await editor.agent.set_session_mode(session_id=two, mode_id="boss")

        both = Event()
        model.respond = lambda r: Reply("I am Wren." if "Wren" in r.raw else "I am Pip.", hold=both)
        turns = asyncio.gather(editor.say(one, "First?"), editor.say(two, "Second?"))
        await until(lambda: len(model.requests) == 2)
        both.set()
        await turns
        assert (editor.text(one), editor.text(two)) == ("I am Pip.", "I am Wren.")
        assert not any("First?" in r.raw and "Second?" in r.raw for r in model.requests)
        assert not started.exists() and not any("extra" in r.raw for r in model.requests)

        await editor.say(two, "/profile personal")
        assert editor.of(two, "current_mode_update")[-1].current_mode_id == "personal"
        await editor.say(two, "/brew")
        assert "Boil the water" in model.requests[-1].raw
        with pytest.raises(acp.RequestError, match="Did you mean /undo"):
            await editor.say(two, "/undi")

        await editor.say(
            one,
            "Compare",
            link((vault.root / "Old.md").as_uri()),
            embedded((vault.root / "Diary/Monday.md").as_uri(), "The hidden heron."),
            embedded((tmp_path / "main.py").as_uri(), "key = 'sk-not-for-the-model'"),
            image(base64.b64encode(PNG).decode()),
        )
        sent = model.requests[-1].raw
        assert "Worn-out" in sent and "key = " in sent and base64.b64encode(PNG).decode() in sent
        assert "heron" not in sent and "Monday" not in sent and "sk-not" not in sent
        assert "`Monday.md` was left out. The profile 'personal' may not" in editor.text(one)

        def respond(request):
            if "The report." in request.raw:
                return "It has reported."
            if "Send one off" not in request.raw:
                return Reply("The report.", hold=reported)
            reported.set()
            return "Sent."

        reported, model.respond = Event(), respond
        model.script(Reply(calls=[("delegate", {"goal": "Count", "background": True})]))
        await editor.say(two, "Send one off")
        assert editor.text(two).endswith("It has reported.")
        assert len((await editor.agent.list_sessions()).sessions) == 3
    assert "MCP servers (extra) are not used" in editor.errors


def test_stdout_holds_only_the_protocol(vault, config):
    plugin = config.folder / "plugins" / "noisy"
    plugin.mkdir(parents=True)
    (plugin / "plugin.yaml").write_text("name: noisy\n")
    (plugin / "__init__.py").write_text(
        "import os\ndef register(ctx):\n print('chatter', flush=True)\n os.write(1, b'more')\n"
    )
    assert run(["plugin", "enable", "noisy", "--vault", str(vault.root)]) == 0
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
    lines = ["not json", "[]", "x" * (50 * 2**20 + 9), json.dumps(hello), ""]
    command = [sys.executable, "-m", "vaultos", "acp", "--vault", str(vault.root)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        process.stdin.write("\n".join(lines))
        process.stdin.flush()
        *refusals, reply = (json.loads(process.stdout.readline()) for _ in range(4))
        rest, errors = process.communicate(timeout=120)
    assert [each["error"]["code"] for each in refusals] == [-32700, -32600, -32600]
    assert reply["result"]["agentInfo"]["name"] == "vaultos"
    assert (rest, process.returncode) == ("", 0) and "chatter" in errors and "more" in errors


def test_an_editor_that_goes_before_its_response_leaves_no_error(vault):
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
    command = [*vaultos_command(), "acp", "--vault", str(vault.root)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        process.stdout.close()
        print(json.dumps(hello), file=process.stdin, flush=True)
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_a_missing_extra_is_named(vault, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "acp", None)
    assert run(["acp", "--vault", str(vault.root)]) == 1
    assert 'pip install ".[acp]"' in capsys.readouterr().err


@pytest.mark.full  # test_parts.py has the quick form
async def test_a_reply_loads_nothing_live_or_replayed(vault, model):
    model.script(Reply("Look!", [("search", {"query": f"![]({URL})"})], reasoning=LOADING))
    model.script(f"[a]({URL}) {LOADING}")
    async with editor_on(vault) as editor:
        await editor.say(id := await editor.new(), "hello")
        await editor.load(id)
    said, thought = editor.text(id), editor.text(id, "agent_thought_chunk")
    assert said.count(f"[image]({URL})") == thought.count(f"[image]({URL})") == 2
    assert not any(map(loaded, [said, thought, *(call.title for call in editor.calls(id))]))
