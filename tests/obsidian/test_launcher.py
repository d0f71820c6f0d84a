"""The built plugin finds, starts and restarts vaultos, through Node's real child processes."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from tests.obsidian.conftest import MOCK, PLUGIN
from tests.polling import eventually
from vaultos.cli.app import run
from vaultos.cli.serve import cockpit_pid_files, stop_cockpits

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(sys.platform == "win32", reason="The programs here are shell scripts."),
]

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


class Desktop:
    """Node with the plugin loaded, and no more of a PATH than a desktop gives."""

    def __init__(self, vault, home, stack):
        self.vault, self.home, self.stack = vault, home, stack

    def start(self, path="/nowhere", **settings):
        command = [shutil.which("node"), MOCK / "desktop.cjs", PLUGIN / "main.js", self.vault.root]
        env = os.environ | {"PATH": path, "HOME": str(self.home)}
        self.node = subprocess.Popen(
            [*command, json.dumps(settings)], env=env, cwd=self.vault.root, **PIPES
        )
        self.stack.enter_context(self.node)
        self.stack.callback(self.node.kill)
        return self.next()

    def next(self):
        return json.loads(self.node.stdout.readline())

    def call(self, method):
        print(method, file=self.node.stdin, flush=True)

    def child(self):
        (child,) = psutil.Process(self.node.pid).children()
        return child


def script(file, body=f'exec "{sys.executable}" -m vaultos "$@"'):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return str(file)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def desktop(vault, config, tmp_path):
    with ExitStack() as stack:
        stack.callback(stop_cockpits, vault, config)
        yield Desktop(vault, tmp_path / "user", stack)


@pytest.fixture(autouse=True)
def user_folder(tmp_path):
    (tmp_path / "user").mkdir()


def test_it_starts_what_installed_it_restarts_it_and_takes_it_along(desktop, vault, config):
    assert run(["obsidian", "install", "--vault", str(vault.root)]) == 0
    first, child = desktop.start(), desktop.child()
    (file,) = cockpit_pid_files(vault, config)
    assert file.stat().st_mode & 0o077 == 0
    in_vault = [each.read_bytes() for each in vault.root.rglob("*") if each.is_file()]
    assert first["key"] not in str([child.cmdline(), child.environ(), in_vault])

    child.kill()
    second = desktop.next()
    assert second["url"] == first["url"] and second["key"] != first["key"]

    assert stop_cockpits(vault, config)
    assert desktop.next() == {"error": "vaultos was stopped."}
    desktop.call("retry")
    assert desktop.next()["url"] == first["url"]

    child = desktop.child()
    desktop.node.kill()  # as in a crash
    eventually(lambda: has_ended(child))
    assert cockpit_pid_files(vault, config) == []


def test_it_finds_the_folders_that_only_the_shell_names(desktop, vault, tmp_path, monkeypatch):
    monkeypatch.delenv("VAULTOS_HOME")
    monkeypatch.setenv("HOME", str(desktop.home))
    names = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
    for name in names:
        monkeypatch.setenv(name, str(tmp_path / name))
    assert run(["obsidian", "install", "--vault", str(vault.root)]) == 0
    for name in names:
        monkeypatch.delenv(name)
    assert "url" in desktop.start()
    child = desktop.child()
    assert [child.environ()[name] for name in names] == [str(tmp_path / name) for name in names]
    desktop.call("onunload")
    eventually(lambda: has_ended(child))


def test_it_uses_a_cockpit_that_runs_and_takes_over_when_that_ends(desktop, vault):
    script(desktop.home / ".local/bin/vaultos")
    command = [sys.executable, "-m", "vaultos", "open", "--no-browser", "--port", "0"]
    opened = subprocess.Popen([*command, "--vault", vault.root], **PIPES)
    desktop.stack.enter_context(opened)
    desktop.stack.callback(opened.terminate)
    url = opened.stdout.readline().partition("/#")[0]
    first = desktop.start()
    assert first["url"] == url

    opened.terminate()
    second, child = desktop.next(), desktop.child()
    assert second["url"] == url and second["key"] != first["key"]
    desktop.call("onunload")
    eventually(lambda: has_ended(child))


def test_a_program_that_is_missing_or_fails_is_explained(desktop, vault, tmp_path):
    planted = script(vault.root / "vaultos", f"touch {tmp_path}/ran")
    data = vault.root / ".obsidian/plugins/vaultos/data.json"
    data.parent.mkdir(parents=True)
    data.write_text(json.dumps({"program": planted}))
    if not shutil.which("vaultos", path="/usr/local/bin:/opt/homebrew/bin:/opt/local/bin"):
        assert "pipx install" in desktop.start(path=".:")["error"]
    assert "full path" in desktop.start(program="vaultos")["error"]
    assert not (tmp_path / "ran").exists()

    script(desktop.home / "my tools/broken", "echo 'No such command.' >&2; exit 2")
    failure = desktop.start(program="~/my tools/broken")["error"]
    assert failure == "vaultos did not start. No such command."
    (desktop.home / "my tools/broken").chmod(0o644)
    assert "could not be run" in desktop.start(program="~/my tools/broken")["error"]
