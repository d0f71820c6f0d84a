import pytest

from vaultos.errors import Conflict, NotFound
from vaultos.vault import edits
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.move import move
from vaultos.vault.scope import Scope


def test_edits_chain_in_memory_and_combine_into_one_plan(make_desk):
    desk = make_desk({"Tea.md": "tea\n", "Old.md": "old", "a.png": b"\0"})
    before, draft = desk.snapshot(), Draft(desk.vault.root)
    draft.apply(edits.create(draft, "New/List", "[[Tea]]\n"))
    draft.apply(edits.append(draft, "list", "![[a.png]]"))
    draft.apply(move(draft, "Tea", "Chai"))
    draft.apply(edits.append(draft, "Chai", "spiced"))
    draft.apply(move(draft, "a.png", "New"))
    draft.apply(edits.delete(draft, "Old"))
    draft.apply(edits.create(draft, "Tea", "another"))
    with pytest.raises(Conflict):
        edits.create(draft, "new/list", "")
    with pytest.raises(NotFound):
        draft.read("Old.md")
    drafted = {path: draft.read_bytes(path) for path in draft.files()}
    assert drafted == {
        "Chai.md": b"tea\n\nspiced\n",
        "New/List.md": b"[[Chai]]\n\n![[a.png]]\n",
        "New/a.png": b"\0",
        "Tea.md": b"another",
    }
    assert desk.snapshot() == before
    desk.apply(draft.plan())
    assert {path: desk.vault.read_bytes(path) for path in desk.vault.files()} == drafted
    assert not desk.journal.undo().kept
    assert desk.snapshot() == before | {".trash": None}


def test_a_draft_keeps_to_its_scope(make_desk):
    desk = make_desk({"N.md": "", "Journal/D.md": "[[N]]"})
    draft = Draft(desk.vault.root, Scope("p", deny=("Journal",)))
    draft.apply(move(draft, "N", "M"))
    assert list(draft.files()) == ["M.md"]
    assert draft.scoped(None).read("Journal/D.md").text == "[[M]]"
    assert "Journal" not in draft.plan().diff()
    draft.apply(edits.set_property(draft, "M", "private", True))
    assert not draft.files()
