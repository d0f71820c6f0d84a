import os
import shutil
import tempfile
from pathlib import Path

import pytest

from vaultos.vault.vault import Vault


def rename(vault, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    return Vault(vault.root.rename(to))


def copy(vault, to):
    """As `cp -r` makes it, without the files' times."""
    return Vault(shutil.copytree(vault.root, to, copy_function=shutil.copy))


def copy_and_delete(vault, to):
    moved = copy(vault, to)
    shutil.rmtree(vault.root)
    return moved


def far(tmp_path):
    """Too deep to be found by looking around."""
    return tmp_path / "a/b/c/d/e/Notes"


@pytest.fixture
def other_disk(tmp_path):
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("this system has no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)
