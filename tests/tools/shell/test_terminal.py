import json
import sys

import pytest

from tests.tools.outward import Somebody
from vaultos.config.redaction import REDACTED


def test_the_shell_is_off_until_the_device_names_it(talk):
    result = talk(soul="tools: [shell]", person=Somebody()).call("terminal", command="true")
    assert "There is no tool 'terminal'" in result.text


@pytest.mark.parametrize(
    ("soul", "ceiling", "person", "runs"),
    [
        ("risky", "risky", Somebody(), True),
        ("always", "never", Somebody(approves=False), False),
        ("risky", "never", None, False),
        ("never", "risky", None, False),
        ("never", "never", None, True),
    ],
)
def test_each_command_is_approved_by_the_profiles_mode(
    shell, tmp_path, soul, ceiling, person, runs
):
    chat = shell("local", "", f'approval = "{ceiling}"', soul=f"approval: {soul}", person=person)
    command = f"touch '{tmp_path}/ran'"
    assert chat.call("terminal", command=command).is_error is not runs
    assert (tmp_path / "ran").exists() is runs
    if person:
        assert [(asked.kind, asked.detail) for asked in person.asked] == [("command", command)]


def test_local_warns_that_scope_cannot_hold(shell, caplog):
    chat = shell("local")
    assert all(chat.call("terminal", command="true").outside for _ in range(2))
    assert caplog.text.count("scope cannot hold") == 1
    assert "scope cannot hold" in chat.context.person.asked[1].reason


def test_a_dry_run_neither_asks_nor_runs(shell, tmp_path):
    chat = shell("local", dry_run=True)
    assert "dry run" in chat.call("terminal", command=f"touch '{tmp_path}/ran'").text
    assert not (tmp_path / "ran").exists() and not chat.context.person.asked


@pytest.mark.parametrize(
    "command",
    [" ", "echo a\recho b", "echo \x1b[2K", "echo \u202e", "echo a\U000e0041", "#" * 10**6],
    ids=len,
)
def test_a_command_that_cannot_be_shown_as_it_is_is_refused(shell, command):
    chat = shell("local")
    assert chat.call("terminal", command=command).is_error and not chat.context.person.asked


def test_the_hook_gets_clean_output_without_secrets(shell, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "4f9a8b7c6d")
    chat, seen = shell("local"), {}
    chat.context.hooks.add("transform_terminal_output", lambda **given: seen.update(given) or "new")
    command = r"printf '\033[31m4f9a8b7c6d\033[0m \377'; exit 2"
    assert chat.call("terminal", command=command).text == "new\n[Exit code 2.]"
    assert seen == {
        "command": command,
        "output": f"{REDACTED} \ufffd",
        "returncode": 2,
        "task_id": chat.context.turn.id,
        "env_type": "local",
    }


def test_the_device_caps_the_timeout(shell):
    result = shell("local", "max_timeout = 0.3").call("terminal", command="yes", timeout=900)
    assert result.text.endswith("[Stopped after 0.3 s.]")


def test_a_missing_sandbox_is_named_and_never_replaced(shell, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    chat = shell("bubblewrap")
    assert "Install bubblewrap" in chat.call("terminal", command="true").text
    assert not chat.context.person.asked


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_what_a_container_engine_is_asked(shell, tmp_path, monkeypatch, engine):
    """A script stands in for the engine, so this shows the request and not its effect."""
    program, calls = tmp_path / "bin" / engine, tmp_path / "calls"
    program.parent.mkdir()
    program.write_text(
        f"#!{sys.executable}\nimport json, sys, time\n"
        f"with open({str(calls)!r}, 'a') as file: print(json.dumps(sys.argv[1:]), file=file)\n"
        "if sys.argv[1] == 'run': time.sleep(60)\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    chat = shell(engine, 'image = "tools:1"')
    assert "Stopped" in chat.call("terminal", command="echo 'a b'", timeout=2).text
    run, remove = map(json.loads, calls.read_text().splitlines())
    assert {"--network=none", "--read-only", "--cap-drop=ALL", "tools:1"} < set(run)
    assert run[-1] == "echo 'a b'" and f"--name={remove[-1]}" in run and remove[0] == "rm"
    workspace = chat.context.state.by_toolset["shell"].workspace
    assert [argument for argument in run if argument.startswith("--volume")] == [
        f"--volume={workspace.view}:/vault:ro,z",
        f"--volume={workspace.scratch}:/scratch:z",
    ]
