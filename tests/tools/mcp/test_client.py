import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.polling import eventually
from tests.tools import outward
from tests.tools.outward import Somebody, cancel_when, is_gone
from vaultos.config.redaction import REDACTED

talk = outward.talk
SERVERS = Path(__file__).parent / "mcp_servers"


def stdio(*arguments, more="", command=sys.executable):
    return (
        f"[mcp.garden]\ncommand = {json.dumps(command)}\n"
        f"args = {json.dumps(list(map(str, arguments)))}\n{more}"
    )


def use(chat, tool, /, **arguments):
    return chat.call("use_tool", name=f"mcp__garden__{tool}", arguments=arguments)


def listed(chat):
    result = chat.call("list_tools", toolset="mcp__garden")
    assert not result.is_error, result.text
    lines = result.text.splitlines()[1:]
    return [json.loads(line)["name"].removeprefix("mcp__garden__") for line in lines]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "calls").touch()
    return tmp_path / "calls"


@pytest.fixture
def garden(talk, log):
    return lambda more="", **changes: talk(stdio(SERVERS / "garden.py", log, more=more), **changes)


def test_one_process_starts_on_first_use_serves_many_tasks_and_is_ended(garden):
    chat = garden('description = "my plants"')
    assert "mcp__garden (my plants)" in chat.toolbox.specs[-2].description
    assert not chat.context.state.by_toolset

    async def together():
        return await asyncio.gather(*(chat.start("mcp__garden__pid") for _ in range(4)))

    results = [*chat.run(together()), use(chat, "pid")]
    [pid] = {int(result.text) for result in results}
    assert all(result.outside for result in results) and not is_gone(pid)
    assert listed(chat) == ["pid", "variable", "look", "sow"]
    chat.close()
    assert is_gone(pid)


def test_a_tool_that_may_write_needs_approval(garden, log):
    person = Somebody(approves=False)
    chat = garden(person=person)
    assert "declined" in use(chat, "sow", seed="rye").text
    assert json.loads(person.asked[0].detail) == {"seed": "rye"}
    state = chat.context.state
    assert "under 'trust'" in use(garden(state=state), "sow", seed="rye").text
    dry = garden(state=state, person=Somebody(), dry_run=True)
    assert "dry run" in use(dry, "sow", seed="rye").text and use(dry, "pid").text.isdigit()
    assert log.read_text() == ""
    person.approves = True
    assert use(chat, "sow", seed="rye").text == "sown rye"


def test_a_read_only_tool_asks_before_it_saves_a_file(garden):
    chat = garden(person=(person := Somebody(approves=False)))
    assert use(chat, "variable", name="SOIL", filename="", path="soil.txt").text == "unset"
    assert "declined" in use(chat, "variable", name="SOIL", filename="soil.txt").text
    assert [request.reason for request in person.asked] == ["It names a file to write."]


def test_trust_spares_the_question_unless_the_profile_always_asks(garden):
    chat = garden('trust = ["so*"]')
    assert use(chat, "sow", seed="rye").text == "sown rye"
    for arguments, reason in (({"seed": "weed"}, "No weeds."), ({}, "seed")):
        result = use(chat, "sow", **arguments)
        assert result.is_error and result.outside and reason in result.text
    strict = garden('trust = ["so*"]', soul="approval: always", state=chat.context.state)
    assert "needs the person's approval" in use(strict, "sow", seed="rye").text


def test_lists_are_paged_and_filtered(talk):
    more = 'include = ["tool?"]\nexclude = "tool2"\ntrust = true'
    chat = talk(stdio(SERVERS / "pages.py", 11, more=more))
    assert listed(chat) == [f"tool{n}" for n in (1, 3, 4, 5, 6, 7, 8, 9)]
    assert use(chat, "tool9").text == '[image/png: not shown]\n{"called": "tool9"}'
    assert "There is no tool" in use(chat, "tool2").text


@pytest.mark.full
def test_a_list_without_end_is_refused(talk):
    assert "more than 100 pages" in use(talk(stdio(SERVERS / "pages.py", 10**9)), "tool1").text


def test_a_server_gets_the_secrets_named_for_it_and_cannot_show_them(garden, config, monkeypatch):
    config.env_path.write_text("DATABASE=postgres-password")
    monkeypatch.setenv("OTHER_KEY", "another-secret")
    chat = garden('env = { URL = "db://${DATABASE}", LEVEL = 3 }')
    values = [use(chat, "variable", name=name).text for name in ("URL", "LEVEL", "OTHER_KEY")]
    assert values == [f"db://{REDACTED}", "3", "unset"]


def test_after_a_crash_a_read_is_repeated_and_a_write_is_not(garden, log):
    chat = garden("trust = true")
    assert use(chat, "look").text == "seen"
    result = use(chat, "sow", seed="crash")
    assert result.is_error and "may have had its effect" in result.text
    pid = int(use(chat, "pid").text)
    psutil.Process(pid).kill()
    eventually(lambda: is_gone(pid))
    assert use(chat, "sow", seed="rye").text == "sown rye"
    assert log.read_text().split() == ["look", "look", "crash", "rye"]


@pytest.mark.full
def test_a_timeout_or_a_cancelled_call_leaves_the_connection_usable(garden, log):
    chat = garden("trust = true\ntimeout = 1.5")
    pid = use(chat, "pid").text
    assert "within 1.5 s. It may have had" in use(chat, "sow", seed="oak", seconds=60).text
    slow = chat.start("mcp__garden__sow", seed="yew", seconds=60)
    chat.run(cancel_when(slow, lambda: "yew" in log.read_text()))
    assert use(chat, "pid").text == pid and log.read_text().split() == ["oak", "yew"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (stdio(command="no-such-program"), "no-such-program"),
        (stdio("-c", "raise SystemExit('No licence')"), "No licence"),
        (stdio("-c", "import sys; sys.stdin.read()", more="connect_timeout = 0.3"), "within 0.3 s"),
        (stdio(more='env = { A = "${NOT_SET}" }'), "needs NOT_SET"),
        (stdio(more='url = "http://127.0.0.1/"'), "either 'command' or 'url'"),
        (stdio(more="enabled = false"), "There is no toolset"),
    ],
    ids=range(6),
)
def test_a_server_that_cannot_start_says_why(talk, settings, reason):
    result = talk(settings).call("list_tools", toolset="mcp__garden")
    assert result.is_error and reason in result.text


def test_cancelling_while_a_server_starts_ends_it(talk, log):
    code = f"import os, time; open({str(log)!r}, 'w').write(str(os.getpid())); time.sleep(60)"
    chat = talk(stdio("-c", code))
    chat.run(cancel_when(chat.start("list_tools", toolset="mcp__garden"), log.read_text))
    assert is_gone(int(log.read_text()))


@contextmanager
def serving(log, transport, port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server = subprocess.Popen([sys.executable, SERVERS / "garden.py", log, transport, str(port)])
    try:
        eventually(is_listening)
        yield
    finally:
        server.kill()
        server.wait()


@pytest.mark.parametrize("transport", ["http", pytest.param("sse", marks=pytest.mark.full)])
def test_over_http_with_a_secret_header_and_across_a_restart(talk, log, monkeypatch, transport):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("GATE", "garden-gate")
    url = f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
    settings = f'[mcp.garden]\nurl = "{url}"\ntransport = "{transport}"\ntrust = true\n'
    with serving(log, transport, port):
        assert "401" in use(talk(settings), "pid").text
        chat = talk(settings + 'headers = { Authorization = "Bearer ${GATE}" }')
        assert use(chat, "sow", seed="rye").text == "sown rye"
    with serving(log, transport, port):
        assert use(chat, "sow", seed="oat").text == "sown oat"
        assert "may have had its effect" in use(chat, "sow", seed="crash").text
    assert log.read_text().split() == ["rye", "oat", "crash"]


@pytest.mark.full
def test_the_reference_server(talk):
    program = shutil.which("mcp-server-everything")
    assert program, "Install the reference server: see .ci/run"
    chat = talk(stdio("stdio", command=program, more='exclude = ["gzip-*"]'))
    assert {"echo", "get-sum"} < set(listed(chat))
    assert use(chat, "echo", message="茶").text == "Echo: 茶"
    assert "is 5" in use(chat, "get-sum", a=2, b=3).text
    assert use(chat, "get-sum", a="two").is_error
    assert "[image/png: not shown]" in use(chat, "get-tiny-image").text
    assert "demo://" in use(chat, "get-resource-links", count=1).text
    assert "plaintext resource" in use(chat, "get-resource-reference").text
    assert os.environ["VAULTOS_HOME"] not in use(chat, "get-env").text
    assert "needs the person's approval" in use(chat, "toggle-simulated-logging").text
