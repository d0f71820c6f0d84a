"""After each of many random edits, every query answers the same with the cache as without it."""

import os
import random
from collections import defaultdict
from types import SimpleNamespace

import pytest

from vaultos.errors import VaultosError
from vaultos.vault import dataview, folder, hiding, mount, paths, tasks
from vaultos.vault import vault as vault_module
from vaultos.vault.bases import evaluate_base
from vaultos.vault.edits.move import move
from vaultos.vault.info import note_info
from vaultos.vault.lint import lint
from vaultos.vault.metadata import cache, shards
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

NOTES = [f"{place}{name}.md" for place in ("", "Diary/") for name in ("Ash", "Elm", "Oak")]
BASE = "views:\n  - type: table\n    order: [file.path, n, file.tags, file.links, file.backlinks]\n"
SCOPES = (None, Scope("personal", deny=("Diary",)))
SECOND = 10**9

QUERIES = {
    "files": lambda vault: list(vault.files()),
    "info": lambda vault: note_info(vault, "Ash"),
    "tasks": lambda vault: tasks.find_tasks(vault, status="all"),
    "base": lambda vault: evaluate_base(vault, "All"),
    "dataview": lambda vault: str(
        dataview.run_query(vault, "TABLE n, mood, file.aliases, file.lists.text, file.inlinks")
    ),
    "lint": lint,
    "move": lambda vault: move(vault, "Elm", "Moved"),
}


class Disk:
    """A vault on a disk whose clock has coarse ticks, and stands still unless it is moved on."""

    def __init__(self, vault, cache_folder, seed):
        self.root, self.cache_folder, self.random = vault.root, cache_folder, random.Random(seed)
        self.now = 1_800_000_000 * SECOND
        self.changed = {}  # the ctime of each inode
        self.real_info = paths.file_info
        for path in NOTES:
            self.write(self.root / path)

    def file_info(self, status, is_link):
        changed_ns = self.changed.get(status.st_ino, 1)
        return self.real_info(status, is_link)._replace(changed_ns=changed_ns)

    def text(self):
        """Every text is as long as every other."""
        pick, digit = self.random.choice, lambda: self.random.randrange(10)
        links = [pick(("Ash", "Elm", "Oak", "Yew")) for _ in range(2)]
        private = pick(("no ", "no ", "yes"))
        return (
            f"---\nn: {digit()}\naliases: [a{digit()}]\nprivate: {private}\n---\n"
            f"# H{digit() % 2}\nmood:: {digit()}\n\n#t{digit()} [[{links[0]}#H{digit() % 2}]]\n\n"
            f"- [{pick(' x')}] Do {digit()} [[{links[1]}]] ![[{digit() % 3}.png]]\n\n"
            + " ".join(f"{word}{n}" for word in pick("pq") for n in range(60))
        )

    def touch(self, file, mtime=None):
        os.utime(file, ns=(0, mtime or self.now))
        self.changed[file.stat().st_ino] = self.now

    def write(self, file):
        file.unlink(missing_ok=True)
        file.write_text(self.text())
        self.touch(file)

    def edit_keeping_mtime(self, file):
        mtime = file.stat().st_mtime_ns
        file.write_text(self.text())
        self.touch(file, mtime)

    def replace_keeping_mtime(self, file):
        (draft := self.root / ".draft").write_text(self.text())
        self.touch(draft, file.stat().st_mtime_ns)
        draft.replace(file)

    def change_privacy(self, file):
        mtime, text = file.stat().st_mtime_ns, file.read_bytes()
        old, new = (b": yes", b": no ") if b": yes" in text else (b": no ", b": yes")
        file.write_bytes(text.replace(old, new))
        self.touch(file, mtime)

    def spoil(self, file):
        file.write_bytes(self.random.choice((b"\xff", b"---\na: b: c\n---\n[[Ash]]")))
        self.touch(file)

    def rename(self, file):
        """As on the systems where a rename changes no time."""
        if not file.is_symlink():
            file.replace(self.root / self.random.choice(NOTES))

    def delete(self, file):
        file.unlink()

    def link(self, file):
        if (other := self.root / self.random.choice(NOTES)) != file and not other.is_symlink():
            file.unlink()
            file.symlink_to(other)

    def damage_cache(self, _):
        for file in self.random.sample(kept := sorted(self.cache_folder.glob("*")), len(kept) // 2):
            data, other = bytearray(file.read_bytes() or b"?"), self.random.choice(kept)
            data[at := self.random.randrange(len(data))] ^= 1
            file.write_bytes(self.random.choice((data, data[:at], other.read_bytes())))

    def step(self):
        """Make a few edits, of which the first may share a tick with the queries before it."""
        edits = [self.edit_keeping_mtime, self.change_privacy] * 3 + [self.replace_keeping_mtime]
        edits += [self.write, self.spoil, self.rename, self.delete, self.link, self.damage_cache]
        for _ in range(self.random.randint(1, 3)):
            file = self.root / self.random.choice(NOTES)
            (self.random.choice(edits) if file.exists() else self.write)(file)
        self.now += self.random.choice((0, 3 * SECOND))


def answers(root):
    found = {}
    for scope in SCOPES:
        for name, query in QUERIES.items():
            try:
                found[name, bool(scope)] = repr(query(Vault(root, scope)))
            except VaultosError as error:
                found[name, bool(scope)] = repr(error)
    return found


@pytest.fixture
def differences(make_vault, config, monkeypatch):
    """differences(seed, steps) gives the answers that first differ from fresh ones, or none."""

    def run(seed, steps):
        vault = make_vault({"All.base": BASE, "Diary/.keep": "", "0.png": "", "1.png": ""})
        disk = Disk(vault, config.index_folder(vault.root) / cache.FOLDER, seed)
        clock = SimpleNamespace(time_ns=lambda: disk.now, monotonic=lambda: disk.now / SECOND)
        for module in (paths, folder, hiding):
            monkeypatch.setattr(module, "file_info", disk.file_info)
        for module in (cache, hiding):
            monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr(shards, "COUNT", 3)
        monkeypatch.setattr(cache, "FEW_NOTES", 2)
        monkeypatch.setattr(hiding, "_FEW_REFERRERS", 0)
        monkeypatch.setattr(vault_module, "_FEW_FILES", 0)
        mount.track_folder(vault.root, config)
        for _ in range(steps):
            disk.step()
            cached = answers(vault.root)
            with monkeypatch.context() as fresh:
                fresh.setattr(mount, "_devices", {})
                fresh.setattr(hiding, "_by_vault", defaultdict(hiding.AttachmentIndex))
                right = answers(vault.root)
            if wrong := [key for key in right if cached[key] != right[key]]:
                return {key: (cached[key], right[key]) for key in wrong}
        assert any(disk.cache_folder.iterdir())
        return {}

    return run


def test_cached_answers_equal_fresh_ones(differences):
    assert differences(seed=0, steps=15) == {}


@pytest.mark.full
@pytest.mark.parametrize("seed", range(1, 3))
def test_cached_answers_equal_fresh_ones_for_longer(differences, seed):
    assert differences(seed, steps=60) == {}


def test_it_catches_a_cache_that_trusts_size_and_mtime(differences, monkeypatch):
    real = Disk.file_info
    monkeypatch.setattr(Disk, "file_info", lambda *given: real(*given)._replace(changed_ns=1))
    assert differences(seed=0, steps=15)


@pytest.mark.full
def test_it_catches_a_cache_that_keeps_a_file_just_written(differences, monkeypatch):
    monkeypatch.setattr(paths, "SETTLE_NS", -1)
    assert differences(seed=0, steps=15)
