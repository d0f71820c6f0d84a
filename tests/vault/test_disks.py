"""The disk fills up, or leaves, in the middle of a change. mounted.py does it with real mounts."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

from tests.steps import WRITING, at_step
from tests.vault.conftest import Desk
from tests.vault.drive import Drive
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.vault import edits, mount
from vaultos.vault.edits.move import move
from vaultos.vault.journal import Journal, files
from vaultos.vault.journal.database import JournalDatabase
from vaultos.vault.vault import Vault

FILES = {"In/Tea.md": "[[./Cup]]\n", "In/Cup.md": "[[Tea]]\n", "List.md": "[t](In/Tea.md)\n"}
ON_FILES = {name for name in WRITING if not name.startswith("Connection")}
COMMANDS = [
    ("capture", "Milk"),
    ("note", "new", "Fresh", "Text"),
    ("note", "read", "List"),
    ("undo",),
    ("index", "--keyword-only"),
    ("search", "tea"),
    ("tasks",),
    ("ask", "Hello"),
    ("memory", "list"),
    ("job", "list"),
]


def before_and_after(desk):
    before = desk.snapshot()
    desk.do(move, "Tea", "Ref/Chai")
    after = desk.snapshot()
    desk.journal.undo()
    return before, after


@pytest.mark.parametrize("room", [0, 1, 2])
def test_a_move_that_fills_the_disk_ends_whole_or_absent(make_desk, monkeypatch, room):
    def fills_up(old, new):
        if next(written) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")

    desk, written = make_desk(FILES), count()
    before, after = before_and_after(desk)
    with monkeypatch.context() as full:
        full.setattr(files, "copy_metadata", fills_up)
        with pytest.raises(VaultosError, match="No space left") as refusal:
            desk.do(move, "Tea", "Ref/Chai")
        with suppress(VaultosError):  # a start while it is still full must not give the move up
            Journal(desk.vault, desk.config)
    Journal(desk.vault, desk.config)
    assert desk.snapshot() == (before if "It is as it was" in str(refusal.value) else after)


def test_a_change_that_is_made_is_not_reported_as_refused(make_desk, monkeypatch, command):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    desk = make_desk(FILES)
    with monkeypatch.context() as patch:
        patch.setattr(JournalDatabase, "commit", full)
        assert "disk is full" in command(desk.vault, "note", "append", "List", "Milk").stderr
    command(desk.vault, "undo")
    assert desk["List.md"] == FILES["List.md"]


def test_an_undo_that_a_read_only_note_stops_can_be_repeated(make_desk, command):
    desk = make_desk(FILES)
    desk.do(edits.append, "Tea", "Earlier")
    before = desk.snapshot()
    desk.do(edits.append, "List", "Milk")
    (desk.vault.root / "List.md").chmod(0o444)
    assert "read-only" in command(desk.vault, "undo", code=1).stderr
    (desk.vault.root / "List.md").chmod(0o644)
    command(desk.vault, "undo")
    assert desk.snapshot() == before


@contextmanager
def without_root():
    """Root may write to any folder."""
    own = os.geteuid()
    os.seteuid(own or 65534)
    try:
        yield
    finally:
        os.seteuid(own)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_a_read_only_folder_refuses_all_of_a_move(make_desk):
    before_and_after(first := make_desk(FILES))  # makes the late imports, too
    with tempfile.TemporaryDirectory() as folder:
        root = Path(shutil.copytree(first.vault.root, Path(folder, "vault")))
        for path in (Path(folder), root, *root.rglob("*")):
            path.chmod(0o777)
        (root / "In").chmod(0o555)
        with without_root():
            desk = Desk(Vault(root), Config(Path(folder, "home")))
            desk["List.md"] = "Mine\n"
            desk["In/Cup.md"] = "[[List]]\n"
            before = desk.snapshot()
            with pytest.raises(VaultosError, match=r"In/Cup\.md cannot be written: Permission"):
                desk.do(move, "List", "Ref/Shopping")
            assert (desk.snapshot(), desk.journal.history()) == (before, [])


@pytest.mark.parametrize("undoes", [False, True])
def test_a_move_whose_drive_leaves_ends_whole_or_absent(make_desk, undoes):
    desk = make_desk(FILES)
    (before, after), drive = before_and_after(desk), Drive(desk.vault.root)
    for step in count(1):
        if undoes and desk.snapshot() == before:
            desk.do(move, "Tea", "Ref/Chai")
        plan = None if undoes else move(desk.vault, "Tea", "Ref/Chai")
        with at_step(step, drive.unmount, ON_FILES) as steps, suppress(VaultosError):
            desk.apply(plan) if plan else desk.journal.undo()
        if not steps.happened:
            break
        with suppress(VaultosError):
            Journal(desk.vault, desk.config)
        drive.mount()
        Journal(desk.vault, desk.config)
        notes = {path: data for path, data in desk.snapshot().items() if data}
        assert notes in [{p: d for p, d in each.items() if d} for each in (before, after)], step
        if not undoes and "Ref/Chai.md" in notes:
            desk.journal.undo()
    assert step > 20


@pytest.mark.parametrize("arguments", COMMANDS, ids=" ".join)
def test_an_empty_mount_point_is_not_a_vault(make_desk, model, command, monkeypatch, arguments):
    desk = make_desk(FILES)
    desk.do(edits.append, "List", "Milk")
    with Drive(desk.vault.root).unmounted():
        monkeypatch.setattr(mount, "_last_seen", {})  # as in a new process
        assert "Is its drive mounted?" in command(desk.vault, *arguments, code=1).stderr
    assert not model.requests


def test_a_vault_that_its_owner_empties_or_makes_anew_is_one(make_desk, command):
    desk = make_desk(FILES)
    shutil.rmtree(desk.vault.root / "In")
    (desk.vault.root / "List.md").unlink()
    command(desk.vault, "note", "new", "First", "Text")
    Drive(desk.vault.root).unmount()
    command(desk.vault, "init")
    command(desk.vault, "capture", "Milk")


@pytest.mark.full
def test_with_real_mounts(tmp_path):
    unshare = ["unshare", "--mount", *["--map-root-user"] * bool(getattr(os, "getuid", int)())]
    trial = [*unshare, "mount", "-t", "tmpfs", "none", str(tmp_path)]
    if sys.platform != "linux" or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this system allows no private mounts")
    inner = ["-q", f"--basetemp={tmp_path}/inner", str(Path(__file__).with_name("mounted.py"))]
    result = subprocess.run([*unshare, sys.executable, "-m", "pytest", *inner], capture_output=True)
    assert not result.returncode, result.stdout.decode()
