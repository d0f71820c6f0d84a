"""The disks of macOS and Windows open a file under a name in any letter case."""

import io
import os

import pytest

from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.move import move
from vaultos.vault.info import note_info
from vaultos.vault.journal import Journal, Turn

NOTES = {"Work/Locker.md": "Hinges\n", "Home.md": "[[Locker]]\n", "Archive/Old.md": ""}


@pytest.fixture
def vault(make_vault, monkeypatch):
    """On a stand-in for such a disk: the calls that look a name up ignore its case."""
    vault, listdir = make_vault(NOTES), os.listdir

    def stored(path):
        if isinstance(path, int) or not str(path).startswith(f"{vault.root}/"):
            return path
        folder, name = os.path.split(path)
        folder = stored(folder)
        alike = (each for each in listdir(folder) if each.lower() == name.lower())
        return os.path.join(folder, next(alike, name))

    def blind(call):
        return lambda path, *rest, **options: call(stored(path), *rest, **options)

    for module, name in ((os, "stat"), (os, "lstat"), (os, "listdir"), (io, "open")):
        monkeypatch.setattr(module, name, blind(getattr(module, name)))
    assert (vault.root / "work/LOCKER.md").is_file()
    return vault


def test_a_note_named_in_another_case_has_its_backlinks(vault):
    info = note_info(vault, "work/locker")
    assert (info.path, info.backlinks) == ("Work/Locker.md", ["Home.md"])


def test_links_follow_a_note_that_was_named_in_another_case(vault, config):
    plan = move(vault, "work/locker", "archive/Chest")
    assert plan.changes[0].describe() == "move Work/Locker.md to Archive/Chest.md"
    Journal(vault, config).apply(plan, Turn("Move", "command"))
    assert vault.read("Home.md").text == "[[Chest]]\n"


def test_a_draft_keeps_its_own_spelling(vault):
    draft = Draft(vault.root)
    draft.apply(move(draft, "work/locker", "Work/LOCKER"))
    assert draft.find("work/locker") == "Work/LOCKER.md"
