import getpass
import json
import os
import shutil
import socket
import subprocess

import pytest

from tests.polling import eventually
from tests.tools import outward
from tests.tools.outward import Somebody

talk = outward.talk
collect_ignore_glob = ["test_*"] if os.name == "nt" else []


def needs(program):
    found = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")
    assert found, f"Install {program}: see .ci/run"
    return found


@pytest.fixture
def shell(talk):
    """shell(backend, more_settings, ...) opens a conversation with a person who approves."""

    def open_shell(backend, settings="", ceiling="", **changes):
        toml = (
            f'[profiles.personal]\ntools = ["shell"]\n{ceiling}\n[shell]\nbackend = "{backend}"\n'
        )
        return talk(toml + settings, **{"person": Somebody(), **changes})

    return open_shell


@pytest.fixture
def sshd(tmp_path):
    """A real sshd on loopback with keys of its own. Gives the [shell] settings that reach it."""
    folder = tmp_path / "ssh keys"
    folder.mkdir()
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f'ListenAddress 127.0.0.1:{port}\nHostKey "{folder}/host"\nPidFile none\n'
        f'AuthorizedKeysFile "{folder}/user.pub"\nStrictModes no\nPasswordAuthentication no\n'
        f'AcceptEnv *\nSetEnv "HOME={folder}"\n'
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # its service would make this
    log = folder / "log"
    log.touch()
    server = subprocess.Popen([needs("sshd"), "-D", "-f", folder / "sshd_config", "-E", log])
    try:
        eventually(lambda: "listening" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        settings = {
            "host": f"{getpass.getuser()}@127.0.0.1",
            "port": port,
            "identity_file": str(folder / "user"),
            "known_hosts": str(folder / "known_hosts"),
            "folder": str(folder),
            "options": ["-F", "none", "-oIdentityAgent=none"],
        }
        yield "\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items())
    finally:
        server.terminate()
        server.wait()
