"""An editor saves the very note that vaultos is changing, at each step of the change in turn."""

import os
import threading
from contextlib import suppress
from itertools import count

import pytest

from tests.steps import READING, WRITING, at_step
from vaultos.errors import VaultosError
from vaultos.vault import edits
from vaultos.vault.edits.move import move
from vaultos.vault.journal import Journal, Turn, files, swap

# The journal's own steps touch no note.
CALLS = {name for name in WRITING | READING if not name.startswith("Connection")}
TEXT = "# Tea\n\n[[Cup]]\n\nOolong\n"
SAVED = TEXT.replace("# Tea\n", "# Tea\ntyped\n")


def in_place(file):
    file.write_text(SAVED)


def by_rename(file):
    (draft := file.with_name(".draft")).write_text(SAVED)
    os.replace(draft, file)


def append(desk):
    return lambda: edits.append(desk.vault, "Tea", "Sencha")


def mend_link(desk):
    return lambda: move(desk.vault, "Cup", "Mug")


def names(desk):
    return sorted(file.name for file in desk.vault.root.glob("*") if file.is_file())


@pytest.fixture
def each_step(make_desk, monkeypatch):
    monkeypatch.setattr(swap, "SETTLE_SECONDS", 0)

    def desks(notes):
        for step in count(1):
            yield step, (desk := make_desk(notes))
            desk.discard()

    return desks


@pytest.mark.parametrize("save", [in_place, by_rename])
@pytest.mark.parametrize("planner", [append, mend_link])
def test_the_save_is_never_lost(each_step, save, planner):
    outcomes = set()
    for step, desk in each_step({"Tea.md": TEXT, "Cup.md": "White\n"}):
        with at_step(step, lambda: save(desk.vault.root / "Tea.md"), CALLS) as steps:  # noqa: B023
            desk.journal.perform(planner(desk), Turn("edit", "command"))
        if not steps.happened:
            break
        both = SAVED + "\nSencha\n" if planner is append else SAVED.replace("Cup", "Mug")
        # A save after the write replaces it, which is the editor's doing.
        assert desk["Tea.md"] in (both, SAVED), step
        assert names(desk) == ["Cup.md" if planner is append else "Mug.md", "Tea.md"], step
        outcomes.add(desk["Tea.md"])
    assert len(outcomes) == 2


@pytest.mark.parametrize("save", [in_place, by_rename])
def test_undoing_a_creation_does_not_remove_what_is_saved_meanwhile(each_step, save):
    for step, desk in each_step({"Cup.md": ""}):
        desk.do(edits.create, "Tea", TEXT)
        saving = at_step(step, lambda: save(desk.vault.root / "Tea.md"), CALLS)  # noqa: B023
        with saving as steps, suppress(VaultosError):
            desk.journal.undo()
        if not steps.happened:
            break
        assert desk["Tea.md"] == SAVED, step
    assert step > 5


def test_a_move_does_not_land_on_a_note_that_is_made_just_then(make_desk, monkeypatch):
    desk = make_desk({"Cup.md": "White\n"})
    monkeypatch.setattr(files, "make_folder", lambda *_: in_place(desk.vault.root / "Tea.md"))
    with pytest.raises(VaultosError, match="already exists"):
        desk.do(move, "Cup", "Tea")
    assert (desk["Tea.md"], desk["Cup.md"]) == (SAVED, "White\n")


def test_a_note_that_is_emptied_for_saving_is_not_taken_for_empty(make_desk, monkeypatch):
    monkeypatch.setattr(files, "_SAVE_SECONDS", 600)
    desk, planned = make_desk({"Tea.md": TEXT}), threading.Event()

    def plan():
        made = edits.append(desk.vault, "Tea", "Sencha")
        planned.set()
        return made

    with (desk.vault.root / "Tea.md").open("w") as saving:
        journal = Journal(desk.vault, desk.config)
        writer = threading.Thread(target=journal.perform, args=(plan, Turn("edit", "command")))
        writer.start()
        planned.wait()
        writer.join(0.5)  # long enough for one that does not wait to finish
        saving.write(SAVED)
    writer.join()
    assert desk["Tea.md"] == SAVED + "\nSencha\n"


def test_a_disk_without_the_special_renames_is_written_too(make_desk, monkeypatch):
    monkeypatch.setattr(swap, "_rename", lambda *_: False)
    desk = make_desk({"Tea.md": TEXT, "Cup.md": "White\n"})
    desk.do(move, "Cup", "Mug")
    assert (desk["Tea.md"], names(desk)) == (TEXT.replace("Cup", "Mug"), ["Mug.md", "Tea.md"])
