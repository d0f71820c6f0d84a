"""Starting and stopping `vaultos open`."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx2
import pytest

from vaultos.cli.app import run


def test_a_port_that_is_taken_is_named(vault, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert run(["open", "--no-browser", "--port", port, "--vault", str(vault.root)]) == 1
    assert f"port {port}" in capsys.readouterr().err


def test_stop_ends_every_cockpit_and_clears_a_pid_file_that_was_left(vault, config, capsys):
    place = ["--vault", str(vault.root)]
    command = [sys.executable, "-m", "vaultos", "open", "--no-browser", "--port", "0", *place]
    with ExitStack() as stack:
        started = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
        for process in started:
            stack.enter_context(process)
            stack.callback(process.kill)
        assert all(b"#ticket=" in process.stdout.readline() for process in started)
        (config.data_folder(vault.root) / "open-0.json").write_text("")
        assert run(["stop", *place]) == 0
        assert capsys.readouterr().out == "Stopped the cockpit.\n"
        assert [process.wait(60) for process in started] == [0, 0]
    assert not list(config.data_folder(vault.root).glob("open-*"))


@pytest.mark.skipif(sys.platform == "win32", reason="The browser here is a shell command.")
def test_the_browser_gets_an_address_of_its_own_and_the_key_is_never_printed(vault, monkeypatch):
    monkeypatch.setenv("BROWSER", "echo %s")
    command = [sys.executable, "-m", "vaultos", "open", "--port", "0", "--vault", vault.root]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **output) as process:
        try:
            addresses = [process.stdout.readline().strip() for _ in range(2)]
            for url, _, ticket in (address.partition("#ticket=") for address in addresses):
                assert url.startswith("http://127.0.0.1:")
                answer = httpx2.post(
                    f"{url}api/enter", json={"ticket": ticket}, trust_env=False, timeout=60
                )
                key = answer.json()["key"]
        finally:
            process.send_signal(signal.SIGINT)
        printed = "".join([*addresses, *process.communicate()])
    assert process.returncode == 0
    assert key not in printed and "Traceback" not in printed
