import errno
import os
import shutil
import sys
import time

import pytest

from tests.polling import eventually
from vaultos.errors import Conflict, EditRefused
from vaultos.vault.journal import files, swap
from vaultos.vault.journal.files import write_file

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="POSIX files")


def test_creates_folders_and_leaves_no_litter(make_vault):
    vault = make_vault({})
    write_file(vault, "A/B/Note.md", b"one", None)
    write_file(vault, "A/B/Note.md", b"two", b"one")
    assert os.listdir(vault.root / "A/B") == ["Note.md"]
    assert vault.read_bytes("A/B/Note.md") == b"two"


@pytest.mark.parametrize("path", ["Cafe\u0301.md", "Café.md", "CAFÉ.md"])
def test_creating_never_overwrites_any_spelling(make_vault, path):
    vault = make_vault({"Cafe\u0301.md": "mine"})
    with pytest.raises(Conflict, match="already exists"):
        write_file(vault, path, b"new", None)
    assert [file.read_bytes() for file in vault.root.iterdir()] == [b"mine"]


@pytest.mark.parametrize("path", ["Note.md", "Gone.md"])
def test_a_file_that_is_not_as_expected_is_refused(make_vault, path):
    vault = make_vault({"Note.md": "typed since"})
    with pytest.raises(Conflict):
        write_file(vault, path, b"new", b"old")
    assert [file.read_bytes() for file in vault.root.iterdir()] == [b"typed since"]


def test_unchanged_bytes_are_not_rewritten(make_vault):
    vault = make_vault({"Note.md": "same"})
    os.utime(vault.root / "Note.md", (1e9, 1e9))
    write_file(vault, "Note.md", b"same", b"same")
    assert (vault.root / "Note.md").stat().st_mtime == 1e9


@posix_only
def test_mode_and_owner_stay(make_vault):
    file = (vault := make_vault({"Note.md": "a"})).root / "Note.md"
    file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(file, 1234, 4321)
    old = file.stat()
    write_file(vault, "Note.md", b"b", b"a")
    new = file.stat()
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)


def test_extended_attributes_stay(make_vault):
    file = (vault := make_vault({"Note.md": "a"})).root / "Note.md"
    try:
        os.setxattr(file, "user.colour", b"red")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    write_file(vault, "Note.md", b"b", b"a")
    assert os.getxattr(file, "user.colour") == b"red"


@pytest.mark.skipif(sys.platform not in ("darwin", "win32"), reason="no settable creation time")
def test_creation_time_stays(make_vault):
    def created():
        status = (vault.root / "Note.md").stat()
        return getattr(status, "st_birthtime", status.st_ctime)

    vault = make_vault({"Note.md": "a"})
    before = created()
    eventually(lambda: time.time() > before + 0.1)  # a new file would now differ
    write_file(vault, "Note.md", b"a word", b"a")
    assert created() == pytest.approx(before, abs=0.01)


def test_a_read_only_file_is_refused(make_vault):
    vault = make_vault({"Note.md": "a"})
    (vault.root / "Note.md").chmod(0o444)
    with pytest.raises(EditRefused, match="read-only"):
        write_file(vault, "Note.md", b"b", b"a")


@posix_only
def test_a_symlink_is_written_through(make_vault):
    vault = make_vault({"Real.md": "a"})
    (vault.root / "Link.md").symlink_to("Real.md")
    write_file(vault, "Link.md", b"b", b"a")
    assert (vault.root / "Link.md").is_symlink()
    assert vault.read_bytes("Real.md") == b"b"


def test_a_vanished_vault_is_not_recreated(make_vault):
    vault = make_vault({})
    shutil.rmtree(vault.root)
    with pytest.raises(EditRefused, match="mounted"):
        write_file(vault, "Daily/Today.md", b"a", None)
    assert not vault.root.exists()


@pytest.mark.parametrize(("path", "expected"), [("Note.md", b"whole"), ("New.md", None)])
def test_a_full_disk_leaves_the_note_whole(make_vault, monkeypatch, path, expected):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    vault = make_vault({"Note.md": "whole"})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(EditRefused, match="No space left"):
        write_file(vault, path, b"longer text", expected)
    assert [file.read_bytes() for file in vault.root.iterdir()] == [b"whole"]


def test_a_save_while_the_new_file_is_prepared_wins(make_vault, monkeypatch):
    vault = make_vault({"Note.md": "a"})
    monkeypatch.setattr(files, "copy_metadata", lambda old, new: old.write_bytes(b"typed"))
    with pytest.raises(Conflict):
        write_file(vault, "Note.md", b"b", b"a")
    assert [file.read_bytes() for file in vault.root.iterdir()] == [b"typed"]


@posix_only
def test_a_save_in_the_very_last_moment_is_given_back(make_vault, monkeypatch):
    def save_then_replace(source, target):
        monkeypatch.setattr(swap, "replace", replace)
        target.write_bytes(b"typed")
        replace(source, target)

    vault, replace = make_vault({"Note.md": "a"}), swap.replace
    monkeypatch.setattr(swap, "replace", save_then_replace)
    with pytest.raises(Conflict):
        write_file(vault, "Note.md", b"b", b"a")
    assert [file.read_bytes() for file in vault.root.iterdir()] == [b"typed"]


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_file_that_appears_meanwhile_is_not_overwritten(make_vault, monkeypatch, has_hard_links):
    def sync_then_link(source, target):
        if target.name == "Synced.md":
            target.write_bytes(b"from the phone")
        if not has_hard_links:
            raise OSError(errno.EPERM, "Operation not permitted")
        link(source, target)

    vault, link = make_vault({}), os.link
    monkeypatch.setattr(os, "link", sync_then_link)
    write_file(vault, "Free.md", b"new", None)
    with pytest.raises(Conflict):
        write_file(vault, "Synced.md", b"new", None)
    found = {file.name: file.read_bytes() for file in vault.root.iterdir()}
    assert found == {"Free.md": b"new", "Synced.md": b"from the phone"}
