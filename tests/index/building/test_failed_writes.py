"""A write that fails is no reason to give the index up. faults/mounted.py fills real disks."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.index.helpers import found, write
from vaultos.errors import VaultosError
from vaultos.index.build.keywords import Table
from vaultos.index.build.store import IndexDamaged, storage_errors

NOTES = {"Plum.md": "plum", "Pear.md": "pear"}
# What tantivy 0.27 raises, in some runs, when its disk is full.
WORKER_FAILED = (
    "An error occurred in a thread: 'Worker thread failed.. "
    "A worker thread encountered an error (io::Error most likely) or panicked.'"
)


def test_a_failed_writer_thread_is_not_damage(indexed, config, monkeypatch):
    def fail(table, keep):
        raise ValueError(WORKER_FAILED)

    vault, index = indexed(NOTES)
    before = list(config.index_folder(vault.root).glob("keywords-*"))
    write(vault, "Quince.md", "quince")
    with monkeypatch.context() as patch:
        patch.setattr(Table, "finish", fail)
        with pytest.raises(VaultosError, match="Perhaps its disk is full"):
            index.refresh()
    assert list(config.index_folder(vault.root).glob("keywords-*")) == before


def test_the_files_of_a_failed_commit_do_not_block_the_next(tmp_path):
    table = Table(tmp_path / "table", {"text": "stems"}, create=True)
    for id in range(3):
        table.add(id, 0, {"text": ["plum"]})
    table.finish(keep=True)
    committed = (tmp_path / "table/meta.json").read_bytes()
    table.remove(1)
    table.finish(keep=True)
    (tmp_path / "table/meta.json").write_bytes(committed)  # a commit's last step is this file

    table = Table(tmp_path / "table", {}, create=False)
    table.remove(1)
    table.finish(keep=True)
    table.reload()
    assert table.ids(table.match("text", ("plum",))) == {0, 2}


def test_nothing_is_rebuilt_until_there_is_room(indexed, open_index, config, monkeypatch):
    vault, index = indexed(NOTES)
    index.close()
    [folder] = config.index_folder(vault.root).glob("keywords-*")
    os.truncate(folder / "notes/meta.json", 0)
    no_room = shutil.disk_usage(folder)._replace(free=4096)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: no_room)
        with pytest.raises(VaultosError, match="its disk is full"):
            open_index(vault).refresh()
    assert list(folder.parent.glob("keywords-*")) == [folder]
    assert found(open_index(vault), "plum") == ["Plum"]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "Auf dem Gerät ist kein Speicherplatz"), "its disk is full"),
        (OSError(errno.EACCES, "Zugriff verweigert"), "cannot be used"),
        (OSError(errno.EPERM, "Operation not permitted"), "cannot be used"),
    ],
)
def test_a_refusal_of_the_system_is_not_damage_in_any_language(error, message):
    with pytest.raises(VaultosError, match=message), storage_errors():
        raise error


@pytest.mark.skipif(os.name == "nt", reason="Windows has other numbers")
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("LanceError(IO): Plus de place (os error 28), lib.rs:1"), "its disk is full"),
        (
            ValueError("IoError { io_error: Os { code: 24, kind: Other } }"),
            "cannot be used",
        ),
    ],
)
def test_a_rust_library_is_understood_by_its_error_number(error, message):
    with pytest.raises(VaultosError, match=message), storage_errors():
        raise error


def test_a_busy_writer_is_not_damage(tmp_path):
    first = Table(tmp_path / "table", {"text": "stems"}, create=True)
    first.remove(1)
    with pytest.raises(VaultosError, match="cannot be used"), storage_errors():
        Table(tmp_path / "table", {}, create=False).remove(1)
    first.finish(keep=False)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("max_page_count = 1", "its disk is full"), ("query_only = 1", "cannot be used")],
)
def test_sqlite_is_understood_by_its_result_code(tmp_path, setting, message):
    with closing(sqlite3.connect(tmp_path / "catalog")) as database:
        database.execute(f"PRAGMA {setting}")
        with pytest.raises(VaultosError, match=message), storage_errors():
            database.execute("CREATE TABLE files (id)")


def test_damage_is_seen_whatever_words_its_path_holds(tmp_path):
    with pytest.raises(IndexDamaged), storage_errors():
        (tmp_path / "read-only notes" / "keys").read_bytes()
