import io
import json
import signal
import subprocess
import sys
from threading import Event
from types import SimpleNamespace

import pytest

from tests.index.service.helpers import without_a_model
from tests.polling import eventually
from tests.runtime.conftest import keywords_only  # noqa: F401
from vaultos.cli.app import run
from vaultos.testing.model_server import APIS, Reply

DECISION = "Business/Decisions/Stop opening on Sundays.md"
QUESTION = "Why did we stop opening on Sundays?"


@pytest.fixture
def command(capsys, monkeypatch):
    """As `cli`, but in this process."""

    def command(vault, *arguments, code=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        ended = run([*arguments, "--vault", str(vault.root)])
        out, err = capsys.readouterr()
        assert ended == code, out + err
        return SimpleNamespace(stdout=out, stderr=err)

    return command


def contents(vault):
    return {path: vault.read_bytes(path) for path in vault.files()}


def without_cache_marks(messages):
    return json.loads(json.dumps(messages), object_hook=lambda o: {**o, "cache_control": None})


@pytest.mark.parametrize("api", APIS)
def test_recall_search_read_append_and_resume(example_vault, model, config, cli, command, api):
    without_a_model(config)  # or the second process would embed the whole vault
    config.path.write_text(config.path.read_text() + model.config(api, context_window=100_000))
    model.script(
        Reply(calls=[("search", {"query": "Sunday ferry takings"})], reasoning="Search first."),
        Reply(calls=[("read_note", {"path": "Stop opening on Sundays#Why"})]),
        Reply(calls=[("append_note", {"path": DECISION, "text": "Looked at again."})]),
        "The ferry stopped: [[Stop opening on Sundays#Why]], [[Stop opening on Sundays#Nope]].",
        "You are welcome.",
    )
    before = example_vault.read_bytes(DECISION)
    result = command(example_vault, "ask", QUESTION, "--json")
    answer = json.loads(result.stdout)

    recalled = json.dumps(model.requests[0].messages[-1])
    assert "Stop opening on Sundays#" in recalled and QUESTION in recalled
    assert "ferry" in json.dumps(model.requests[2].messages[-1])
    assert example_vault.read_bytes(DECISION).startswith(before)
    assert example_vault.read(DECISION).text.endswith("Looked at again.\n")
    assert answer["answer"].startswith("The ferry stopped") and answer["sources"][0] == DECISION
    assert answer["changes"] == [{"path": DECISION, "action": "edit"}]
    assert answer["usage"]["input_tokens"] > 0
    assert "#Nope]] does not resolve" in result.stderr and "#Why]] does" not in result.stderr

    assert cli(example_vault, "ask", "Thanks", "--continue").stdout == "You are welcome.\n"
    last, resumed = (without_cache_marks(request.messages) for request in model.requests[-2:])
    assert resumed[: len(last)] == last and "The ferry stopped" in json.dumps(resumed[len(last)])
    assert "Restart" not in example_vault.read(answer["session"]).text


def test_without_a_model_it_shows_passages_and_says_so(example_vault, command):
    before = contents(example_vault)
    printed = command(example_vault, "ask", QUESTION).stdout
    assert "no model wrote this" in printed and "[[Stop opening on Sundays#" in printed
    assert "VAULTOS_MODEL=" in printed and contents(example_vault) == before


def test_a_vault_without_agent_folder_stays_untouched(make_vault, model, command):
    vault = make_vault({"Tea.md": "Oolong"})
    model.script("One.", "Two.")
    assert "kept on this device" in command(vault, "ask", "-", stdin=b"From a pipe").stderr
    command(vault, "ask", "And?", "--continue")
    assert "From a pipe" in model.requests[1].raw and list(vault.files()) == ["Tea.md"]


def test_a_dry_run_shows_chained_changes_and_makes_none(example_vault, model, command):
    before = contents(example_vault)
    create = ("write_note", {"path": "New.md", "content": "One\n"})
    change = ("edit_note", {"path": "New.md", "old": "One", "new": "Two"})
    model.script(Reply(calls=[create, change]), "Done.")
    printed = command(example_vault, "ask", "Write", "--dry-run").stdout
    assert "+One" in printed and "+Two" in printed and contents(example_vault) == before


def test_an_undo_is_told_to_the_conversation(make_vault, model, command):
    vault = make_vault({"Log.md": "Mine\n"})
    model.script(Reply(calls=[("append_note", {"path": "Log", "text": "Its"})]), "Done.", "I see.")
    command(vault, "ask", "Log it")
    command(vault, "undo")
    command(vault, "ask", "What happened?", "--continue")
    assert vault.read("Log.md").text == "Mine\n" and "undid" in model.requests[-1].raw


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_turn_resumes_without_repeating_its_write(make_vault, model, command, how):
    vault = make_vault({"Log.md": "", "Agent/Profiles/personal/SOUL.md": "Terse."})
    append = ("append_note", {"path": "Log", "text": "Once"})
    model.script(Reply(calls=[append]), Reply(calls=[append], hang=Event()), "Done.")
    program = (
        "import vaultos.cli, vaultos.index.local as fresh; fresh.FEW_PASSAGES = 0;"
        "vaultos.cli.main()"
    )
    arguments = [sys.executable, "-c", program, "ask", "Log it", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*arguments, "--vault", str(vault.root)], **pipes) as process:
        eventually(lambda: len(model.requests) >= 2 or process.poll() is not None)
        process.send_signal(how)
        printed, told = process.communicate()
    if how == signal.SIGINT:
        assert process.returncode == 130 and "--continue" in told and "vaultos undo" in told
        answer = json.loads(printed)
        assert answer["ending"] == "interrupted" and answer["session"]
        assert answer["changes"] == [{"path": "Log.md", "action": "edit"}]
    assert command(vault, "ask", "--continue").stdout == "Done.\n"
    assert vault.read("Log.md").text.count("Once") == 1


def test_a_failed_turn_says_what_stands_and_how_to_go_on(make_vault, model, command):
    vault = make_vault({"Log.md": ""})
    append = ("append_note", {"path": "Log", "text": "Once"})
    model.script(Reply(calls=[append]), Reply(fault="no_credit"), "Done.")
    told = command(vault, "ask", "Log it", code=1).stderr
    assert "no credit" in told and "`vaultos ask --continue`" in told and "vaultos undo" in told
    assert command(vault, "ask", "--continue").stdout == "Done.\n"


@pytest.mark.parametrize("text", ["- [ ] milk?", "-4", "---\nWhat?", "-c is what?", "--json or"])
def test_text_may_start_with_a_dash(make_vault, model, command, text):
    model.script("Yes.")
    assert command(make_vault({}), "ask", text).stdout == "Yes.\n"
    assert model.requests[0].messages[-1]["content"].endswith(f"</now>\n{text}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_piped_file_is_read_as_it_was_saved(make_vault, model, command, encoding):
    model.script("Yes.")
    command(make_vault({}), "ask", "-", stdin="Smörgås?".encode(encoding))
    assert model.requests[0].messages[-1]["content"].endswith("</now>\nSmörgås?")


def test_mistakes_name_the_way_out(example_vault, command):
    def error(*arguments, code=1):
        return command(example_vault, "ask", *arguments, code=code).stderr

    assert "ANTHROPIC_API_KEY" in error("Hi", "--model", "anthropic/claude-sonnet-5-6")
    assert "ceo, personal" in error("Hi", "--profile", "chef")
    assert "no conversation to continue" in error("Hi", "--continue")
    assert "No such option" in error("Hi", "--contniue", code=2)
    assert "Say something" in error(code=2)
    assert not list(example_vault.root.rglob("Sessions"))


def test_a_failed_call_is_shown_under_its_own_name(make_vault, model, command):
    delete = ("use_tool", {"name": "delete_note", "arguments": {"path": "Nothing"}})
    model.script(Reply(calls=[delete]), "Oh.")
    assert "\n  delete_note: " in command(make_vault({}), "ask", "Go").stderr
