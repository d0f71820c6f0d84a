"""`serve` as a real process, and the commands around it."""

import configparser
import json
import logging
import os
import plistlib
import shlex
import signal
import subprocess
import sys
import time

import pytest

from tests.polling import eventually
from vaultos.cli.app import run
from vaultos.errors import UsageError
from vaultos.gateway.serve.process import ServeProcess, unit_for

NOTES = {
    "Agent/Settings.md": "---\nformat: 1\n---\n",
    "Agent/Profiles/personal/SOUL.md": "---\nlisten: [Desk]\n---\nYou help.\n",
    "Desk/Today.md": "- [ ] @personal How hot is oolong?\n",
}


@pytest.fixture
def start():
    processes = []

    def start(vault):
        command = [sys.executable, "-m", "vaultos", "serve", "--vault", str(vault.root)]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        assert any("Serving" in line for line in processes[-1].stderr)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_one_serve_answers_a_note_shows_in_status_and_stops(
    make_vault, config, model, start, capsys
):
    vault = make_vault(NOTES)
    here = ["--vault", str(vault.root)]
    config.path.write_text(config.path.read_text() + '\n[gateways.lost]\nkind = "pigeon"\n')

    def status():
        capsys.readouterr()
        assert run(["status", "--json", *here]) == 0
        return json.loads(capsys.readouterr().out)

    process = start(vault)
    assert run(["serve", *here]) == 1
    assert f"already runs for this vault (process {process.pid})" in capsys.readouterr().err
    assert "'kind' must be one of" in eventually(lambda: status()["gateways"][0]["error"])
    assert status()["serve"]["pid"] == process.pid

    model.respond = lambda request: "Ninety degrees."
    note, ticks = vault.root / "Desk/Today.md", []

    def is_answered():  # a tick from before it first listened does not count, so ask anew
        if "Ninety degrees." in note.read_text():
            return True
        if not model.requests and (not ticks or time.monotonic() - ticks[-1] > 5):
            ticks.append(time.monotonic())
            with note.open("a") as file:
                file.write(f"- [x] @personal Question {len(ticks)}?\n")
        return False

    eventually(is_answered)
    assert status()["spend"]["input_tokens"] > 0
    assert run(["stop", *here]) == 0
    assert process.wait(60) == 0
    assert not status()["serve"]["running"]


def test_a_killed_serve_blocks_nothing(make_vault, config, start):
    vault = make_vault(NOTES)
    first = start(vault)
    first.kill()
    first.wait()
    second = start(vault)
    second.send_signal(signal.SIGINT)
    assert second.wait(60) == 0
    assert "Traceback" not in second.stderr.read()


@pytest.mark.skipif(sys.platform != "linux", reason="writes a systemd unit")
def test_a_unit_is_written_without_secrets_and_removed(tmp_path, monkeypatch, capsys):
    root = tmp_path / 'My "100%" $vault'
    root.mkdir()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "hush-hush-hush")
    assert run(["service", "install", "--vault", str(root)]) == 0
    (path,) = (tmp_path / "settings/systemd/user").iterdir()
    assert f"enable --now {path.name}" in capsys.readouterr().out
    assert "hush" not in path.read_text()
    unit = configparser.ConfigParser(strict=False)  # which reads %% as systemd does
    unit.read(path)
    words = shlex.split(unit["Service"]["ExecStart"].replace("$$", "$"))
    assert words[-3:] == ["serve", "--vault", str(root)]

    path.write_text("edited by hand")
    assert run(["service", "install", "--vault", str(root)]) == 0
    assert path.with_name(f"{path.name}.old").read_text() == "edited by hand"
    assert run(["service", "uninstall", "--vault", str(root)]) == 0
    assert not path.exists()


def test_launchds_file_gets_no_copy_of_the_log(make_vault, config):
    process, before = ServeProcess(config, make_vault({}).root), os.dup(2)
    with process.errors.open("wb") as file:
        os.dup2(file.fileno(), 2)
    try:
        with process.logging():
            assert [each.baseFilename for each in logging.getLogger().handlers] == [
                str(process.log)
            ]
    finally:
        os.dup2(before, 2)
        os.close(before)


def test_macos_gets_a_plist_and_windows_a_hint(make_vault, config):
    root = make_vault({}).root
    values = plistlib.loads(unit_for(config, root, "darwin").text.encode())
    assert values["ProgramArguments"][-3:] == ["serve", "--vault", str(root)]
    assert values["EnvironmentVariables"]["VAULTOS_HOME"] == str(config.home)
    assert values["MaterializeDatalessFiles"] is True
    assert values["StandardErrorPath"] == str(config.data_folder(root) / "serve.err")
    with pytest.raises(UsageError, match="Task Scheduler"):
        unit_for(config, root, "win32")
