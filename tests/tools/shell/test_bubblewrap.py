import socket
from pathlib import Path

import pytest

from tests.tools.shell.test_backends import LINUX
from tests.tools.shell.test_workspace import FILES
from vaultos.tools.shell.backends import Bubblewrap

pytestmark = [pytest.mark.full, LINUX]


@pytest.fixture
def chat(shell, monkeypatch):
    monkeypatch.setenv("PLAINLY_NAMED", "from-the-environment")
    return shell("bubblewrap", soul="deny: [Health]", files=FILES)


def test_it_reads_the_profiles_notes_and_no_others(chat):
    result = chat.call("terminal", command="cd /vault; find . -type f | sort; cat Garden/*.md")
    assert result.text.splitlines() == [
        "./Agent/Profiles/personal/SOUL.md",
        "./Garden/Map.png",
        "./Garden/Tea.md",
        "Pick the top two leaves.",
    ]
    assert "Garden/Tea.md" in result.sources and not result.outside


def test_it_writes_only_to_scratch_which_goes_with_the_conversation(chat):
    command = "for f in /vault/Garden/Tea.md /vault/new /new new; do echo x >>$f && echo $f; done"
    assert chat.call("terminal", command=f"exec 2>/dev/null; {command}; test -w /usr").text == (
        "new\n[Exit code 1.]"
    )
    workspace = chat.context.state.by_toolset["shell"].workspace
    assert (workspace.scratch / "new").exists()
    chat.close()
    assert not workspace.root.exists()


def test_it_has_no_capability_and_sees_nothing_of_the_device(chat, config):
    for path in (config.path, chat.context.vault.root, Path.home(), "/etc/passwd", "/run"):
        assert chat.call("terminal", command=f"test ! -e '{path}'").text == "(no output)", path
    assert "PLAINLY" not in chat.call("terminal", command="cat /proc/[0-9]*/environ").text
    assert chat.call("terminal", command="grep CapEff /proc/self/status").text.endswith("0" * 16)


def test_a_vault_within_a_system_folder_is_masked(chat, monkeypatch, tmp_path):
    monkeypatch.setattr(Bubblewrap, "_SYSTEM", (*Bubblewrap._SYSTEM, str(tmp_path)))
    (tmp_path / "beside").write_text("shown")
    command = f"cd '{tmp_path}'; cat beside; find vault home -type f"
    assert chat.call("terminal", command=command).text == "shown"


def test_it_has_no_network(chat, shell):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f"echo hello >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert "refused" in chat.call("terminal", command=command).text
        assert not shell("local").call("terminal", command=command).is_error
