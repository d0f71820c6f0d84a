"""The service's index with real file events, in this process."""

import errno
import json
import logging
import os
import random
import shutil
import sys
import time
from contextlib import closing
from datetime import datetime

import pytest
from watchdog.events import EventsLostEvent
from watchdog.observers import Observer

from tests.index.service.helpers import found, without_a_model
from tests.polling import eventually
from vaultos.config import Config
from vaultos.errors import Unreadable
from vaultos.index.build import metadata_filler
from vaultos.index.connect import open_index
from vaultos.index.local import LocalIndex
from vaultos.index.service import watched
from vaultos.index.service.watched import BackgroundEmbedder, WatchedIndex
from vaultos.index.service.watcher import Watcher
from vaultos.index.types import SearchRequest
from vaultos.vault import paths


@pytest.fixture
def watch(config):
    opened = []

    def start(vault):
        opened.append(WatchedIndex(vault, config))
        opened[-1].update(vectors=False)
        opened[-1].refresh()  # a scan that changes nothing tells what a scan costs
        return opened[-1]

    yield start
    for index in opened:
        index.close()


@pytest.fixture
def no_vectors(monkeypatch):
    monkeypatch.setattr(BackgroundEmbedder, "wake", lambda self: None)


@pytest.fixture
def events_only(monkeypatch, no_vectors):
    """As in a large vault, where a search does not begin with a scan."""
    monkeypatch.setattr(watched, "CHEAP_SCAN_SECONDS", -1)
    monkeypatch.setattr(watched, "SCAN_SPACING", 10**9)


@pytest.fixture
def refreshes(monkeypatch):
    """The paths of each refresh, and how many files it changed."""
    seen, refresh = [], LocalIndex.refresh_notes

    def recorded(self, paths=None, progress=None):
        seen.append((paths, refresh(self, paths, progress)))
        return seen[-1][1]

    monkeypatch.setattr(LocalIndex, "refresh_notes", recorded)
    return seen


def save_atomically(file, text, draft_name="draft.tmp"):
    file.with_name(draft_name).write_text(text)
    os.replace(file.with_name(draft_name), file)


def test_a_rescan_finds_what_no_event_told(make_vault, watch, no_vectors, monkeypatch):
    monkeypatch.setattr(Watcher, "dispatch", lambda self, event: None)
    vault = make_vault({"Pear.md": "pear"})
    index = watch(vault)
    scanned = index.status().last_scan
    eventually(lambda: time.time() >= datetime.fromisoformat(scanned).timestamp() + 1)
    (vault.root / "Jam.md").write_text("quince")
    assert found(index, "quince") == ["Jam.md"]
    assert index.status().last_scan > scanned > ""


def test_a_large_vault_is_rescanned_once_its_last_scan_is_old(
    make_vault, watch, events_only, monkeypatch
):
    monkeypatch.setattr(Watcher, "dispatch", lambda self, event: None)
    vault = make_vault({"Pear.md": "pear"})
    index = watch(vault)
    (vault.root / "Jam.md").write_text("quince")
    assert found(index, "quince") == []
    monkeypatch.setattr(watched, "SCAN_SPACING", 1)
    eventually(lambda: found(index, "quince") == ["Jam.md"])


def test_one_save_is_one_reindex_and_reads_are_none(make_vault, watch, events_only, refreshes):
    vault = make_vault({"Tea.md": "green", ".obsidian/workspace.json": "{}"})
    index = watch(vault)
    refreshes.clear()
    save_atomically(vault.root / "Tea.md", "oolong", ".Tea.md.tmp")
    eventually(lambda: refreshes)
    for _ in range(5):
        (vault.root / "Tea.md").read_text()
        (vault.root / ".obsidian/workspace.json").write_text("{}")
        assert found(index, "oolong") == ["Tea.md"]
    save_atomically(vault.root / "Last.md", "events come in order", ".Last.md.tmp")
    eventually(lambda: any("Last.md" in paths for paths, _ in refreshes))
    assert refreshes == [(["Tea.md"], 1), (["Last.md"], 1)]
    eventually(lambda: not index.is_busy())


def test_saving_the_same_text_again_changes_nothing(make_vault, watch, events_only, refreshes):
    vault = make_vault({"Tea.md": "green"})
    watch(vault)
    refreshes.clear()
    save_atomically(vault.root / "Tea.md", "green")
    eventually(lambda: refreshes)
    assert not any(changed for _, changed in refreshes)


def test_a_search_does_not_wait_for_events_to_settle(make_vault, watch, events_only, monkeypatch):
    monkeypatch.setattr(watched, "SETTLE_SECONDS", 3600)
    vault = make_vault({"Tea.md": "green"})
    index = watch(vault)
    (vault.root / "New.md").write_text("quince")
    eventually(lambda: found(index, "quince") == ["New.md"])


def test_lost_events_bring_a_rescan(make_vault, watch, events_only, monkeypatch):
    vault = make_vault({"Tea.md": "green"})
    dispatch = Watcher.dispatch
    monkeypatch.setattr(Watcher, "dispatch", lambda self, event: None)
    index = watch(vault)
    (vault.root / "Jam.md").write_text("quince")
    dispatch(index.watcher, EventsLostEvent(str(vault.root)))
    assert found(index, "quince") == ["Jam.md"]


def test_at_the_watch_limit_each_search_scans(make_vault, watch, events_only, monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(Observer, "schedule", refuse)
    vault = make_vault({"Tea.md": "green"})
    index = watch(vault)
    (vault.root / "Jam.md").write_text("quince")
    assert found(index, "quince") == ["Jam.md"]
    assert ("max_user_watches" in index.status().warnings[0]) == (sys.platform == "linux")
    assert caplog.text.count("cannot be watched") == 1


def test_running_out_of_watches_later_is_noticed(make_vault, watch, events_only):
    index = watch(make_vault({"Tea.md": "green"}))
    watchdog = logging.getLogger("watchdog.observers.inotify")
    watchdog.warning("Path %r is not under watched root %r", "x", "y")
    assert not index.watcher.problem
    watchdog.warning("Unable to watch %r: %s", "x", OSError(errno.EMFILE, "instance limit"))
    assert "(instance limit), so each search scans" in index.status().warnings[0]


def test_a_watch_that_fails_for_another_cause_is_not_blamed_on_a_limit(make_vault, watch):
    index = watch(make_vault({"Tea.md": "green"}))
    refusal = OSError(errno.EACCES, "Permission denied")
    logging.getLogger("watchdog.observers.inotify").error("Unable to rebuild", exc_info=refusal)
    assert "Permission denied" in index.watcher.problem
    assert "sysctl" not in index.watcher.problem


def test_obsidians_excluded_files_take_effect(make_vault, watch, events_only):
    vault = make_vault({"Old/Tea.md": "green", ".obsidian/app.json": "{}"})
    index = watch(vault)
    (vault.root / ".obsidian/app.json").write_text(json.dumps({"userIgnoreFilters": ["Old/"]}))
    eventually(lambda: "Old/Tea.md" in index.status().skipped)
    assert found(index, "green") == []


def test_a_vault_that_is_put_back_is_watched_again(make_vault, watch, events_only, tmp_path):
    vault = make_vault({"Tea.md": "green"})
    index = watch(vault)
    vault.root.rename(tmp_path / "away")
    with pytest.raises(Unreadable, match="not there"):
        index.refresh()
    shutil.copytree(tmp_path / "away", vault.root)
    assert found(index, "green") == ["Tea.md"]
    (vault.root / "Jam.md").write_text("quince")
    eventually(lambda: found(index, "quince") == ["Jam.md"])


def test_an_unused_index_is_closed_and_opens_again(make_vault, watch, events_only, monkeypatch):
    closings, close = [], LocalIndex.close
    monkeypatch.setattr(LocalIndex, "close", lambda self: closings.append(close(self)))
    monkeypatch.setattr(watched, "MIN_IDLE_SECONDS", 0.02)
    monkeypatch.setattr(watched, "SCAN_SPACING", 1)
    vault = make_vault({"Tea.md": "green"})
    index = watch(vault)
    for word in ("quince", "medlar"):
        eventually(lambda: closings)
        closings.clear()
        (vault.root / "Jam.md").write_text(word)
        assert eventually(lambda word=word: found(index, word)) == ["Jam.md"]


def test_vectors_fill_in_without_being_asked_for(make_vault, watch):
    vault = make_vault({"Bike.md": "The bicycle has a flat tyre.", "Soup.md": "Simmer the leeks."})
    index = watch(vault)
    eventually(lambda: not index.status().pending, seconds=200)
    (vault.root / "Cat.md").write_text("The kitten sleeps on the sofa.")
    eventually(lambda: (state := index.status()).notes == 3 and not state.pending)
    assert index.search(SearchRequest("feline", mode="semantic")).hits[0].path == "Cat.md"


WORDS = ("quince", "medlar", "damson", "sloe", "rowan", "修理", "smörgås", "walnut")
NAMES = ("a", "b", "Ďalej", "笔记", "two words", "☀️")


def change_at_random(chance, root, outside):
    notes = sorted(root.rglob("*.md"))
    folders = sorted(path for path in root.rglob("*") if path.is_dir())
    text = " ".join(chance.choices(WORDS, k=chance.randint(0, 6)))
    name = f"{chance.choice(NAMES)}{chance.randint(0, 3)}"
    place = chance.choice([root, *folders])
    action = chance.choice(["create"] * 2 + ["edit", "save", "rename", "delete", "move", "away"])
    if action == "create" or not notes or not folders:
        place = place / name if chance.random() < 0.4 else place
        place.mkdir(exist_ok=True)
        (place / f"{name}.md").write_text(text, encoding="utf-8")
    elif action == "edit":
        with chance.choice(notes).open("a", encoding="utf-8") as note:
            note.write(f"\n{text}")
    elif action == "save":
        save_atomically(chance.choice(notes), text)
    elif action == "rename":
        chance.choice(notes).replace(place / f"{name}.md")
    elif action == "delete":
        chance.choice(notes).unlink()
    elif action == "away" and not outside.exists():
        chance.choice(folders).rename(outside)
    else:
        folder = outside if action == "away" else chance.choice(folders)
        if not (place / name).exists() and not place.is_relative_to(folder):
            folder.rename(place / name)


def everything(index):
    hits = {word: sorted(found(index, word)) for word in WORDS}
    return index.status().notes, sorted(found(index, "path:.md")), hits


@pytest.mark.filterwarnings("ignore:Callback with id")  # watchdog, losing track of a folder
@pytest.mark.parametrize(
    "seed", [2, 3, *(pytest.param(n, marks=pytest.mark.full) for n in range(4, 14))]
)
def test_random_changes_end_as_a_fresh_index(seed, make_vault, watch, events_only, tmp_path):
    chance = random.Random(seed)
    vault = make_vault({"Start.md": "quince"})
    index = watch(vault)
    for _ in range(150):
        change_at_random(chance, vault.root, tmp_path / "outside")
        if chance.random() < 0.1:
            index.watcher.changed.wait(0.01)  # a search amid the events
            found(index, "quince")

    other = Config(tmp_path / "other-home")
    without_a_model(other)
    with closing(open_index(vault, other, service=False)) as fresh:
        fresh.refresh()
        expected = everything(fresh)
    assert len(expected[1]) == expected[0] == len(list(vault.root.rglob("*.md"))) > 3
    # Counting first: a search would mend the stale hits that it meets.
    eventually(lambda: index.status().notes == expected[0] and everything(index) == expected, 20)

    for note in vault.root.rglob("*.md"):  # every folder is still watched, under its present name
        note.write_text("fig")
    eventually(lambda: sorted(found(index, "fig")) == expected[1], 20)


@pytest.mark.full
def test_a_large_first_scan_fills_the_metadata_cache(
    make_vault, watch, no_vectors, config, monkeypatch
):
    monkeypatch.setattr(metadata_filler, "MIN_NOTES", 1)
    vault = make_vault({"Tea.md": "- [ ] Buy oolong"})
    time.sleep(paths.SETTLE_NS / 1e9)
    watch(vault)
    folder = config.index_folder(vault.root) / "metadata"
    eventually(lambda: any(b"oolong" in file.read_bytes() for file in folder.glob("[0-9]*")))
