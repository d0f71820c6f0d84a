"""The device's name, and the files that it keeps."""

import os
import shutil
import time

import pytest

from vaultos.config import Config
from vaultos.errors import Conflict
from vaultos.runtime.transcripts import transcript_lock


@pytest.fixture
def host(monkeypatch):
    return lambda name: monkeypatch.setattr("socket.gethostname", lambda: name)


def test_it_keeps_its_name_when_the_host_name_changes(make_vault, command, config, host):
    host("Adas-MacBook.local")
    command(make_vault({"Tea.md": "Oolong\n"}), "tasks")
    host("dhcp-17.cafe.example")
    assert Config().device == "Adas-MacBook"
    config.path.write_text('device = "desk"')
    assert Config().device == "desk"


def test_a_copy_of_its_folders_does_not_carry_the_name(config, host, tmp_path):
    host("desk")
    assert config.device == "desk"
    other = Config(shutil.copytree(config.home, tmp_path / "other"))
    host("laptop")
    assert other.device == "laptop"
    shutil.copytree(other.home, config.home, dirs_exist_ok=True)  # sync brings it back
    assert (config.device, other.device) == ("desk", "laptop")


def test_a_conversations_lock_leaves_no_file_and_clears_old_ones(make_vault, config):
    vault = make_vault({})
    with transcript_lock(vault, config, "Long.md"):
        (held,) = config.home.glob("cache/vaults/locks/*")
        (left := held.with_name("left")).touch()
        for file in (held, left):
            os.utime(file, (time.time() - 7200,) * 2)
        with transcript_lock(vault, config, "Short.md"):
            assert not left.exists()
        with pytest.raises(Conflict), transcript_lock(vault, config, "Long.md"):
            pass
    assert not list(held.parent.iterdir())
