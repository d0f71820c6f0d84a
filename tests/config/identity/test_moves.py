"""A vault keeps what the device holds for it wherever it goes, and no other vault gets that."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.config.identity.conftest import copy, copy_and_delete, far, rename
from tests.index.service.helpers import without_a_model
from tests.steps import at_step
from tests.vault.drive import Drive
from vaultos.cli.app import run
from vaultos.doctor.checks import Setup
from vaultos.doctor.device import folders
from vaultos.index.service import control
from vaultos.vault.edits.move import move
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.vault import Vault

NOTES = {
    "Tea.md": "Oolong in a [[Cup]].\n",
    "Things/Cup.md": "White.\n",
    "Plan.md": "Buy [[Tea]].\n",
}
each_move = pytest.mark.parametrize("go", [rename, copy_and_delete])


@pytest.fixture
def vault(make_vault, command):
    vault = make_vault(NOTES)
    command(vault, "note", "append", "Tea", "Sencha")
    return vault


@pytest.fixture
def history(command):
    return lambda vault: len(json.loads(command(vault, "history", "--json").stdout))


def files(vault):
    found = (file for file in vault.root.rglob("*") if file.is_file())
    return {vault.path_of(file): file.read_text() for file in found}


def unrelated(root):
    root.mkdir()
    (root / "Tea.md").write_text("Coffee, in truth.\n")
    return Vault(root)


@each_move
@pytest.mark.parametrize("where", [lambda tmp: tmp / "Notes", far])
def test_undo_follows_and_the_vault_is_not_written_to(vault, command, tmp_path, go, where):
    command(moved := go(vault, where(tmp_path)), "undo")
    assert files(moved) == NOTES


def test_it_follows_to_another_file_system_and_back(vault, history, other_disk):
    assert history(there := Vault(shutil.move(vault.root, other_disk / "Notes"))) == 1
    assert history(Vault(shutil.move(there.root, vault.root))) == 1


def test_it_is_known_after_edits_and_tidying(vault, history, tmp_path):
    moved = copy_and_delete(vault, tmp_path / "Notes")
    (moved.root / "Things").rename(moved.root / "Stuff")
    (moved.root / "Plan.md").write_text("No plan.\n")
    with (moved.root / "Tea.md").open("a") as note:
        note.write("Assam\n")
    assert history(moved) == 1


def test_it_follows_notes_that_are_dragged_to_a_new_folder(vault, history, tmp_path):
    (new := tmp_path / "Notes").mkdir()
    for each in list(vault.root.iterdir()):
        each.rename(new / each.name)
    assert history(Vault(new)) == 1
    assert history(vault) == 0


def test_a_vault_with_nothing_but_what_init_made_is_known(make_vault, command, history, tmp_path):
    command(vault := make_vault({}), "init")
    moved = Vault(shutil.copytree(vault.root, tmp_path / "Notes"))
    shutil.rmtree(vault.root)
    assert history(moved) == 1
    shutil.rmtree(moved.root)
    moved.root.mkdir()
    command(moved, "init")
    assert history(moved) == 1


@each_move
def test_transcripts_on_the_device_and_spend_follow(vault, model, command, tmp_path, go):
    model.script("Three minutes.", "Yes.")
    command(vault, "ask", "How long?")
    moved = go(vault, tmp_path / "Notes")
    assert json.loads(command(moved, "status", "--json").stdout)["spend"]["input_tokens"]
    command(moved, "ask", "Sure?", "--session", "How long")
    assert "Three minutes." in model.requests[-1].raw


@each_move
def test_a_half_done_move_is_finished_in_the_new_place(vault, config, command, tmp_path, go):
    class Killed(BaseException):
        pass

    def kill():
        raise Killed

    with at_step(2, kill, {"link", "rename", "replace", "fsync"}), pytest.raises(Killed):
        Journal(vault, config).apply(move(vault, "Tea", "Chai"), Turn("Move", "command"))
    assert {"Chai.md", "Plan.md"} <= set(files(vault)) and "Chai" not in files(vault)["Plan.md"]
    moved = go(vault, tmp_path / "Notes")
    assert "Buy [[Chai]]" in command(moved, "note", "read", "Plan").stdout


@each_move
def test_the_index_follows_while_its_service_runs(vault, config, cli, monkeypatch, tmp_path, go):
    monkeypatch.delenv("VAULTOS_NO_SERVICE")
    without_a_model(config)
    try:
        cli(vault, "search", "oolong")
        built = list(config.index_folder(vault.root).glob("keywords-*"))
        vault = go(vault, tmp_path / "Notes")
        (vault.root / "New.md").write_text("More oolong.\n")
        found = cli(vault, "search", "oolong").stdout
        assert "Tea.md" in found and "New.md" in found
        assert list(config.index_folder(vault.root).glob("keywords-*")) == built
    finally:
        control.stop(vault.root, config)


@pytest.mark.parametrize("copy_first", [True, False])
@pytest.mark.parametrize("original", ["stays", "is renamed", "is unmounted", "gives up its path"])
def test_a_copy_gets_its_own(vault, command, history, tmp_path, original, copy_first):
    twin, drive = copy(vault, tmp_path / "Copy"), Drive(vault.root)
    if original == "is unmounted":
        drive.unmount()
        assert history(twin) == 0
        drive.mount()
    elif original != "stays":
        old, vault = vault.root, rename(vault, tmp_path / "Old/Notes")
        twin = rename(twin, old) if original == "gives up its path" else twin
    for each in [twin, vault, twin] if copy_first else [vault, twin, vault]:
        assert history(each) == (each is vault)
    command(twin, "note", "append", "Plan", "One")
    command(twin, "note", "append", "Plan", "Two")
    shutil.rmtree(vault.root)
    assert history(twin) == (3 if original == "gives up its path" else 2)  # that is a restore


def test_an_original_that_could_not_be_found_takes_its_history_back(vault, history, tmp_path):
    twin, vault = copy(vault, tmp_path / "Copy"), rename(vault, far(tmp_path))
    history(twin)
    assert (history(vault), history(twin), history(vault)) == (1, 0, 1)


def test_a_copy_that_is_looked_at_before_the_original_is_deleted(vault, command, history, tmp_path):
    twin = copy(vault, tmp_path / "Copy")
    assert f"is a copy of the vault that was last at {vault.root}" in command(twin, "tasks").stderr
    shutil.rmtree(vault.root)
    assert history(twin) == 1


@each_move
@pytest.mark.parametrize("new_first", [True, False])
def test_a_new_vault_at_the_old_path_inherits_nothing(vault, history, tmp_path, go, new_first):
    moved, new = go(vault, far(tmp_path)), unrelated(vault.root)
    for each in [new, moved, new] if new_first else [moved, new, moved]:
        assert history(each) == (each is moved)


def test_nor_does_one_with_a_deleted_vaults_inode(vault, history):
    shutil.rmtree(vault.root)
    assert history(unrelated(vault.root)) == 0


def test_nor_one_that_init_begins_there(vault, command, history, tmp_path):
    moved = rename(vault, tmp_path / "Notes")
    vault.root.mkdir()
    command(vault, "init")
    assert "Sencha" not in command(vault, "history").stdout and history(vault) == 1
    command(moved, "undo")
    assert files(moved) == NOTES


def test_a_vault_that_is_restored_in_place_goes_on_though_seen_midway(vault, history, tmp_path):
    backup = copy_and_delete(vault, tmp_path / "Backup")
    assert history(unrelated(vault.root)) == 0
    shutil.copytree(backup.root, vault.root, dirs_exist_ok=True)
    assert history(vault) == 1


@pytest.mark.parametrize("opened", [True, False])
def test_the_old_path_in_the_settings_names_the_new(
    vault, config, history, capsys, tmp_path, opened
):
    config.path.write_text(f"vault = '{vault.root}'")
    moved = rename(vault, far(tmp_path) if opened else tmp_path / "Notes")
    assert not opened or history(moved)
    assert run(["undo"]) == 1
    assert f"has moved to {moved.root}. Set `vault` in {config.path}" in capsys.readouterr().err
    assert history(moved) == 1


def test_the_list_of_vaults_can_be_lost(vault, config, history, tmp_path):
    history(moved := rename(vault, tmp_path / "Notes"))
    (config.home / "data/vaults.json").write_text('{"form')
    assert history(moved) == 1


def test_a_later_list_is_refused(vault, config, command):
    (config.home / "data/vaults.json").write_text('{"format": 2}')
    assert "Upgrade vaultos" in command(vault, "undo", code=1).stderr


@each_move
def test_the_folder_that_an_open_obsidian_makes_again_is_no_vault(
    vault, config, history, capsys, tmp_path, go
):
    config.path.write_text(f"vault = '{vault.root}'")
    moved = go(vault, tmp_path / "Notes")
    (vault.root / ".obsidian").mkdir(parents=True)
    assert history(moved) == 1
    assert run(["capture", "Milk"]) == 1
    assert f"has moved to {moved.root}" in capsys.readouterr().err and not files(vault)


def test_it_follows_when_only_empty_folders_stay(vault, history, tmp_path):
    moved = copy(vault, tmp_path / "Notes")
    for path in NOTES:
        (vault.root / path).unlink()
    assert history(moved) == 1


def test_a_vault_and_its_copy_each_keep_their_own(vault, command, history, tmp_path):
    twin = copy(vault, tmp_path / "Copy")
    for name in ("One", "Two"):
        command(twin, "note", "new", name, name)
    vault, twin = copy_and_delete(vault, tmp_path / "A"), copy_and_delete(twin, tmp_path / "B")
    assert (history(vault), history(twin)) == (1, 2)
    shutil.rmtree(twin.root)
    assert history(copy(vault, tmp_path / "C")) == 0


@pytest.mark.parametrize("work_is", ["deleted", "far away", "replaced"])
@pytest.mark.parametrize("undone", [False, True])
def test_a_vault_from_the_same_starter_inherits_nothing(
    make_vault, command, history, tmp_path, work_is, undone
):
    starter = make_vault(NOTES)
    command(work := copy(starter, tmp_path / "Work"), "capture", "secret salary")
    command(work, "note", "append", "Tea", "Sencha")
    if undone:
        command(work, "undo")
    rename(work, far(tmp_path)) if work_is == "far away" else shutil.rmtree(work.root)
    home = copy(starter, work.root if work_is == "replaced" else tmp_path / "Home")
    assert (history(home), history(home)) == (0, 0)
    assert "salary" not in command(home, "capture", "--lost").stdout


def test_nor_its_conversations(make_vault, model, config, command, tmp_path):
    starter = make_vault(NOTES)
    model.script("A secret.")
    command(work := copy(starter, tmp_path / "Work"), "ask", "My salary?")
    shutil.rmtree(work.root)
    assert "salary" not in command(copy(starter, tmp_path / "Home"), "session", "list").stdout


def test_a_backup_that_cannot_be_proven_is_adopted(make_vault, config, command, history, tmp_path):
    backup = copy(vault := make_vault(NOTES), tmp_path / "Backup")
    command(vault, "note", "append", "Tea", "Sencha")
    name = config.data_folder(vault.root).name
    assert "still there" in command(backup, "adopt", name, code=1).stderr
    assert "no data folder" in command(backup, "adopt", "..", code=2).stderr
    shutil.rmtree(vault.root)
    command(backup, "note", "append", "Plan", "One")
    assert history(backup) == 1
    assert f"vaultos adopt {name}" in advice(backup)
    command(backup, "adopt", name)
    assert history(backup) == 2 and "adopt" not in advice(backup)
    command(backup, "undo")
    assert files(backup) == NOTES


def advice(vault):
    found = folders(Setup(vault.root, False, Path(tempfile.mkdtemp(dir=vault.root.parent))))
    return " ".join(finding.fix for finding in found)


@pytest.mark.parametrize("old_is_used", [False, True])
def test_a_restore_beside_the_old_folder(vault, command, history, tmp_path, old_is_used):
    old = rename(vault, tmp_path / "Old")
    copy(old, vault.root)
    assert f"last at {old.root}," in command(vault, "note", "append", "Plan", "One").stderr
    if old_is_used:
        command(old, "note", "append", "Plan", "A secret")
    shutil.rmtree(old.root)
    assert history(vault) == (1 if old_is_used else 2)
    command(vault, "undo")
    assert files(vault)["Plan.md"] == NOTES["Plan.md"]
