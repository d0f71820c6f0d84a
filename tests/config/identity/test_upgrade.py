"""Data folders of format 1 are named for their vault's path, and no file lists them."""

import hashlib
import json
import os
import shutil
import signal
from contextlib import closing
from itertools import count

import pytest

from tests.config.identity.conftest import copy, copy_and_delete, far, rename
from tests.formats.sample import DEVICE
from tests.formats.test_format_1 import SAMPLE, contents
from tests.steps import at_step
from vaultos.gateway.delivery import gateways_of
from vaultos.gateway.outbox import Outbox
from vaultos.runtime.store import Store
from vaultos.vault.vault import Vault


@pytest.fixture
def vault(tmp_path, config):
    config.path.write_text(DEVICE)
    vault = Vault(shutil.copytree(SAMPLE / "vault", tmp_path / "vault"))
    shutil.copytree(SAMPLE / "device", folder := released_folder(vault, config))
    status = vault.root.stat()
    (folder / "vault-folder").write_text(f"{status.st_dev}:{status.st_ino}")
    return vault


def released_folder(vault, config):
    digest = hashlib.sha256(os.fsencode(vault.root)).hexdigest()[:10]
    return config.home / f"data/vaults/vault-{digest}"


def unsent(vault, config):
    with closing(Store(config, vault.root)) as store:
        return Outbox(store, "phone").count("waiting")


@pytest.mark.parametrize("opened", [True, False])
@pytest.mark.parametrize("go", [rename, copy_and_delete])
def test_everything_follows(vault, config, command, tmp_path, opened, go):
    if opened:
        command(vault, "tasks")
    moved = go(vault, far(tmp_path))
    command(moved, "undo")
    assert "sencha" not in moved.read("Tea.md").text.lower()
    (proposal,) = json.loads(command(moved, "proposal", "list", "--json").stdout)
    command(moved, "proposal", "accept", proposal["id"])
    assert moved.read("Plan.md").text == "A new plan.\n"
    assert unsent(moved, config) == 1


def test_a_vault_that_was_restored_in_place_goes_on(vault, config, tmp_path):
    rename(copy_and_delete(vault, tmp_path / "Backup"), vault.root)
    assert unsent(vault, config) == 1


def test_a_copy_that_is_opened_first_gets_neither_queue_nor_bot(vault, config, tmp_path):
    twin = copy(vault, tmp_path / "Copy")
    assert (unsent(twin, config), list(gateways_of(config, twin))) == (0, [])
    assert (unsent(vault, config), list(gateways_of(config, vault))) == (1, ["phone"])


def test_an_original_that_was_not_found_takes_its_queue_back(vault, config, tmp_path):
    unsent(twin := copy(vault, far(tmp_path)), config)
    assert (unsent(vault, config), unsent(twin, config)) == (1, 0)


def test_a_restore_beside_the_old_folder(vault, config, command, tmp_path):
    copy(old := rename(vault, tmp_path / "Old"), vault.root)
    command(vault, "capture", "Milk")
    assert not gateways_of(config, vault)
    shutil.rmtree(old.root)
    command(vault, "tasks")
    assert (unsent(vault, config), list(gateways_of(config, vault))) == (1, ["phone"])


def test_nor_does_a_new_vault_at_the_old_path(vault, config, tmp_path):
    moved = rename(vault, far(tmp_path))
    vault.root.mkdir()
    (vault.root / "Other.md").write_text("Another vault.\n")
    assert (unsent(vault, config), unsent(moved, config)) == (0, 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="kills a forked process")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_loses_nothing(vault, config, tmp_path):
    folder, moved = released_folder(vault, config), rename(vault, tmp_path / "Notes")
    before = contents(folder), contents(moved.root)
    for step in count(1):
        (config.home / "data/vaults.json").unlink(missing_ok=True)
        if not (child := os.fork()):
            try:
                with at_step(step, lambda: os.kill(os.getpid(), signal.SIGKILL)):
                    config.data_folder(moved.root)
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1]
        assert config.data_folder(moved.root) == folder
        assert (contents(folder), contents(moved.root)) == before
        if not was_killed:
            break
    assert step > 6
