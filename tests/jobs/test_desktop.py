"""Desktop notifications: over a session bus of the test's own, and through stand-in commands."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from vaultos.jobs.desktop import notify

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs D-Bus and #! programs")

TEXT = '-e "Tom" & <b>Ann</b>\'s $(date) `x` \\n 5 €\nnext'


@pytest.fixture
def bus(monkeypatch):
    if not shutil.which("dbus-daemon"):
        pytest.skip("needs dbus-daemon")
    from jeepney.io.blocking import open_dbus_connection

    command = ["dbus-daemon", "--session", "--nofork", "--print-address"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", daemon.stdout.readline().strip())
            with open_dbus_connection() as connection:
                yield connection
        finally:
            daemon.terminate()


@pytest.mark.parametrize("has_markup", [True, False])
def test_linux(bus, has_markup):
    from jeepney import MessageType, message_bus, new_method_return

    def answer(signature, value):
        while (call := bus.receive(timeout=30)).header.message_type != MessageType.method_call:
            pass
        bus.send(new_method_return(call, signature, (value,)))
        return call.body

    bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
    with ThreadPoolExecutor() as pool:
        is_shown = pool.submit(notify, "vaultos", TEXT)
        answer("as", ["body-markup"] * has_markup)
        title, body = answer("u", 1)[3:5]
    escaped = TEXT.replace("& <b>Ann</b>", "&amp; &lt;b&gt;Ann&lt;/b&gt;")
    assert is_shown.result() and (title, body) == ("vaultos", escaped if has_markup else TEXT)


def test_without_a_desktop_it_says_so(caplog):
    assert not notify("vaultos", TEXT) and "no session bus" in caplog.text


@pytest.mark.parametrize(("platform", "name"), [("darwin", "osascript"), ("win32", "powershell")])
def test_the_text_is_no_part_of_a_script(tmp_path, monkeypatch, platform, name):
    program, record = tmp_path / name, tmp_path / "record.json"
    program.write_text(
        f"#!{sys.executable} -S\nimport json, os, sys\n"
        f"json.dump([*sys.argv, os.environ.get('TOAST_TEXT')], open({str(record)!r}, 'w'))"
    )
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert notify("vaultos", TEXT, platform)
    assert [each for each in json.loads(record.read_text()) if each and "Tom" in each] == [TEXT]
