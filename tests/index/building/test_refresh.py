import errno
import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.index.helpers import found, hits, write
from vaultos.errors import Unreadable
from vaultos.index import local
from vaultos.index.build import refresh
from vaultos.index.build.store import Catalog
from vaultos.index.types import SearchRequest

FRUIT = ["plum", "pear", "quince", "medlar", "damson", "修理"]
OPEN = """
import sys
from vaultos.config import Config
from vaultos.index.local import LocalIndex
from vaultos.index.types import SearchRequest
from vaultos.vault.vault import Vault
index = LocalIndex(Vault(sys.argv[1]), Config())
"""


def start(vault, script, *arguments, **variables):
    command = [sys.executable, "-c", OPEN + script, str(vault.root), *arguments]
    return subprocess.Popen(command, env={**os.environ, **variables})


def numbered(count):
    return {f"Note {n}.md": f"plum number{n}" for n in range(count)}


def test_indexing_changes_no_byte_and_no_time(example_vault, open_index):
    def state():
        files = (file for file in example_vault.root.rglob("*") if file.is_file())
        return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}

    before, index = state(), open_index(example_vault)
    status = index.update(vectors=False)
    assert "Stop opening on Sundays" in found(index, "why did we stop opening on Sundays?")[:2]
    assert status.notes > 40 and status.last_scan and not status.skipped
    assert state() == before


def test_refresh_counts_what_really_changed(indexed):
    vault, index = indexed({"A/One.md": "plum", "A/Two.md": "pear", "picture.png": "x"})
    os.utime(vault.root / "A/One.md")
    assert index.refresh() == index.refresh(["A/One.md", "picture.png", "../x", ".git"]) == 0
    status = (vault.root / "A/Two.md").stat()
    write(vault, "A/Two.md", "sloe")
    os.utime(vault.root / "A/Two.md", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert index.refresh(["A/Two.md"]) == 1
    (vault.root / "A").rename(vault.root / "a")
    assert index.refresh(["A", "a"]) == 4
    assert [hit.path for hit in hits(index, "sloe")] == ["a/Two.md"]


def test_random_changes_end_like_a_fresh_index(indexed, open_index, tmp_path):
    vault, index = indexed({f"F{n % 2}/Old{n}.md": word for n, word in enumerate(FRUIT)})
    chance = random.Random(7)
    for step in range(30):
        notes = sorted(vault.files())
        old = chance.choice(notes) if notes else ""
        new = f"F{chance.randrange(4)}/N{step}.md"
        text = " ".join(chance.choices(FRUIT, k=3))
        action = chance.choice(["new", "new", "edit", "save", "move", "folder", "delete"])
        if action == "new" or not old:
            write(vault, new, text)
        elif action == "edit":
            write(vault, old, text)
        elif action == "save":
            write(vault, ".draft", text)
            os.replace(vault.root / ".draft", vault.root / old)
        elif action == "delete":
            (vault.root / old).unlink()
        else:
            old, new = (old, new) if action == "move" else (old.split("/")[0], f"G{step}")
            os.renames(vault.root / old, vault.root / new)
        index.refresh([path for path in (old, new) if path])
    fresh = open_index(vault, tmp_path / "other")
    assert fresh.update(vectors=False).notes == index.status().notes == len(vault.files()) > 3
    for word in FRUIT:
        assert set(found(index, word, limit=99)) == set(found(fresh, word, limit=99))


def test_unreadable_files_keep_their_entries_and_are_retried(indexed, monkeypatch):
    vault, index = indexed(numbered(10))
    for path in numbered(10):
        write(vault, path, "quince, newly written")
    read = Path.read_bytes

    def offloaded(file):
        if file.name in ("Note 0.md", "Note 1.md", "Note 2.md"):
            raise OSError(errno.EDEADLK, os.strerror(errno.EDEADLK))
        return read(file)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", offloaded)
        assert index.refresh() == 7
        status = index.update(vectors=False)
        assert (status.notes, len(status.skipped), len(status.warnings)) == (10, 3, 1)
        assert (len(found(index, "quince")), len(found(index, "plum"))) == (7, 3)
    assert index.refresh() == 3
    assert index.status().skipped == {}


def test_an_unreadable_folder_is_unknown(indexed, monkeypatch):
    _, index = indexed({"Cloud/Note.md": "plum"})
    scandir = os.scandir

    def failing(folder):
        if str(folder).endswith("Cloud"):
            raise OSError(errno.EIO, "Input/output error")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", failing)
    assert index.refresh() == index.refresh(["Cloud"]) == 0
    assert (index.status().notes, list(index.status().skipped)) == (1, ["Cloud"])


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_vanished_vault_is_not_an_empty_one(indexed, tmp_path, leaves_mount_point):
    vault, index = indexed(numbered(3))
    vault.root.rename(tmp_path / "away")
    if leaves_mount_point:
        vault.root.mkdir()
    for attempt in (
        index.refresh,
        lambda: index.refresh(["Note 1.md"]),
        lambda: found(index, "plum"),
    ):
        with pytest.raises(Unreadable, match="mounted"):
            attempt()
    assert index.status().notes == 3


def test_skipped_files_are_named_with_reasons(indexed):
    vault, index = indexed(
        {
            "Good.md": "---\n: [broken\n---\nplum",
            "Latin.md": "plum café".encode("latin-1"),
            "Huge.md": b"plum " * 2_200_000,
            "Archive/Old.md": "plum",
            ".obsidian/app.json": json.dumps({"userIgnoreFilters": ["Archive/"]}),
        }
    )
    status = index.status()
    assert found(index, "plum") == ["Good"]
    assert "UTF-8" in status.skipped["Latin.md"] and "10 MB" in status.skipped["Huge.md"]
    assert "excluded" in status.skipped["Archive/Old.md"]
    assert "Latin.md" in status.warnings[0]
    write(vault, ".obsidian/app.json", json.dumps({"userIgnoreFilters": ["/^go+d/"]}))
    assert found(index, "plum") == []
    (vault.root / "Huge.md").unlink()
    index.refresh()
    assert found(index, "plum") == ["Old"]
    assert set(index.status().skipped) == {"Latin.md", "Good.md"}


def test_keyword_search_is_light_and_ignores_the_locale(make_vault):
    vault = make_vault({"Ďalej ☀️.md": "Ďalej ☀️ sunny", "Latin.md": b"caf\xe9"})
    script = """
assert "Latin.md" in index.update(vectors=False).warnings[0]
assert index.search(SearchRequest("dalje", mode="keyword")).hits[0].title[0] == "\\u010e"
assert "keyword alone" in index.search(SearchRequest("sunny")).warnings[0]
assert not {"lancedb", "onnxruntime", "numpy", "markdown_it"} & sys.modules.keys()
"""
    assert start(vault, script, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0").wait(120) == 0


@pytest.mark.parametrize("count", [200, pytest.param(10_000, marks=pytest.mark.full)])
def test_a_killed_first_index_resumes(make_vault, open_index, count):
    vault = make_vault(numbered(count))
    script = f"""
import os, vaultos.index.build.refresh
vaultos.index.build.refresh._BATCH = {count // 4}
index.refresh(progress=lambda stage, done, total: done > total / 2 and os._exit(9))
"""
    assert start(vault, script).wait(300) == 9
    index = open_index(vault)
    assert index.refresh() == count // 2
    assert (index.status().notes, index.status().warnings) == (count, [])


def test_a_write_cut_off_between_its_halves_is_mended(indexed, monkeypatch):
    vault, index = indexed({"Kept.md": "plum"})
    write(vault, "Kept.md", "pear")
    write(vault, "Brief.md", "pear")

    def interrupted(catalog):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Catalog, "commit", interrupted)
        index.refresh()
    write(vault, "Kept.md", "plum")
    (vault.root / "Brief.md").unlink()
    index.refresh()
    assert index.update(vectors=False).warnings == []
    assert (found(index, "plum"), found(index, "pear")) == (["Kept"], [])


@pytest.mark.parametrize("keep", [0, 0.5])
@pytest.mark.parametrize(
    "pattern", ["keywords.json", "*/catalog.sqlite", "*/notes/meta.json", "*/passages/*.idx"]
)
def test_damage_is_announced_and_repaired(indexed, open_index, config, pattern, keep):
    vault, index = indexed(numbered(5))
    index.close()
    for file in config.index_folder(vault.root).glob(pattern):
        os.truncate(file, int(file.stat().st_size * keep))
    index = open_index(vault)
    results = index.search(SearchRequest("plum", mode="keyword"))
    assert len(results.hits) == 5
    assert "damaged" in results.warnings[0]
    assert index.update(vectors=False).warnings == []


def test_another_version_s_index_is_announced_and_rebuilt(indexed, open_index, monkeypatch):
    vault, _ = indexed(numbered(5))
    monkeypatch.setattr(local, "FORMAT", "next")
    status = open_index(vault).update(vectors=False)
    assert status.notes == 5 and "another version" in status.warnings[0]


def test_the_index_folder_may_be_deleted_while_in_use(indexed, config):
    vault, index = indexed(numbered(5))
    shutil.rmtree(config.index_folder(vault.root))
    assert index.refresh(["Note 1.md"])
    assert len(found(index, "plum")) == 5


def test_a_listener_that_leaves_is_not_damage(indexed):
    vault, index = indexed(numbered(2))
    write(vault, "New.md", "pear")

    def listener(*report):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        index.refresh(progress=listener)
    assert (index.refresh(), index.status().warnings) == (1, [])


def test_closing_does_not_harm_work_under_way(indexed):
    vault, index = indexed(numbered(2))
    write(vault, "New.md", "pear")
    assert index.refresh(progress=lambda *report: index.close()) == 1
    assert (found(index, "pear"), index.status().warnings) == (["New"], [])


def test_processes_share_one_index(make_vault, open_index):
    vault = make_vault(numbered(20))
    script = """
for step in range(4):
    name = f"{sys.argv[2]}{step}"
    Vault(sys.argv[1]).locate(name + ".md").write_text("pear")
    index.refresh()
    results = index.search(SearchRequest(name, mode="keyword"))
    assert results.hits[0].title == name and not results.warnings, results
"""
    processes = [start(vault, script, name) for name in "xyz"]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    assert len(found(open_index(vault), "pear", limit=99)) == 12


def test_searches_run_while_another_thread_writes(indexed, endpoint, monkeypatch):
    monkeypatch.setattr(refresh, "_BATCH", 2)
    vault, index = indexed(numbered(5), vectors=True)

    def change():
        for step in range(8):
            write(vault, f"More {step % 4}.md", f"pear {step}")
            index.refresh()
            index.embed_pending(1)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(change)
        while not writer.done():
            results = index.search(SearchRequest("plum", limit=5))
            assert {hit.path for hit in results.hits} == set(numbered(5))
            assert results.warnings == []
        writer.result()
