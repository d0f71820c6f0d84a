import pytest

from vaultos.errors import EditRefused
from vaultos.vault.edits import batch, bulk
from vaultos.vault.edits.checks import NeedsApproval
from vaultos.vault.scope import Scope


def front(*lines):
    return "---\n" + "".join(f"{line}\n" for line in lines) + "---\nBody\n"


def test_a_renamed_property_keeps_its_place_value_style_and_comments(make_desk):
    files = {
        "A.md": "\ufeff"
        + front("a: 1", "# Why", "State :  'x'  # so", "z: 2").replace("\n", "\r\n"),
        "B.md": front('"state":', "- a # one", "- b"),
        "Both.md": front("state: 1", "Status:"),
        "Broken.md": front("state: ["),
        "None.md": "Body",
    }
    desk = make_desk(files)
    before = desk.snapshot()
    plan = desk.do(bulk.rename_property, list(files), "state", "status")
    assert plan.summary == "Rename the property state to status in 2 of the 5 notes found"
    assert list(dict(plan.skipped)) == ["Both.md", "Broken.md"]
    assert desk["A.md"] == files["A.md"].replace("State", "status")
    assert desk["B.md"] == files["B.md"].replace("state", "status")
    desk.journal.undo()
    assert desk.snapshot() == before


def test_set_add_and_remove(make_desk):
    files = {"A.md": front("n: 1 # so", "tags: [a]"), "B.md": "Body\n", "C.md": front("tags: a, B")}
    desk = make_desk({**files, ".obsidian/types.json": '{"types": {"n": "number"}}'})
    plan = desk.do(bulk.set_property, ["A.md", "B.md"], "n", "2")
    assert plan.warnings == ("In 1 note, this replaces another value.",)
    with pytest.raises(EditRefused, match="is a number"):
        desk.do(bulk.set_property, list(files), "n", "two")
    desk.do(bulk.add_to_property, list(files), "tags", "#b")
    assert desk["A.md"] == front("n: 2 # so", "tags: [a, b]")
    desk.do(bulk.remove_property, list(files), "N")
    assert (desk["B.md"], desk["C.md"]) == (front("tags:", "  - b"), files["C.md"])


def test_the_agents_instructions_are_not_swept_along(make_desk):
    notes = ["AGENTS.md", "Agent/Profiles/p/Jobs/A.md", "Agent/Profiles/p/SOUL.md"]
    desk = make_desk(dict.fromkeys(notes, "Text"))
    assert [c.path for c in bulk.set_property(desk.vault, notes, "a", "1").changes] == notes[1:2]
    assert list(dict(bulk.move_notes(desk.vault, notes, "Old").skipped)) == notes


def test_links_follow_a_batch_once(make_desk):
    files = {"In/A.md": "[b](./B.md) [n](../N.md)", "In/B.md": "[[In/A]]", "Old/Deep/C.md": ""}
    desk = make_desk({**files, "N.md": "[[In/A]] [[In/B|b]] [[A]]"})
    before = desk.snapshot()
    plan = desk.do(bulk.move_notes, list(files), "old/deep/")
    assert plan.summary == "Move 2 of the 3 notes found to Old/Deep, and update the links in 1 note"
    assert desk["N.md"] == "[[Old/Deep/A]] [[Old/Deep/B|b]] [[A]]"
    assert desk["Old/Deep/A.md"] == "[b](./B.md) [n](../../N.md)"
    desk.journal.undo()
    assert desk.snapshot() == before


def test_a_clash_of_names_stops_the_whole_move(make_desk):
    notes = ["1/A.md", "2/a.md", "1/B.md", "1/C.md"]
    desk = make_desk(dict.fromkeys([*notes, "Old/b.md"], ""))
    with pytest.raises(EditRefused, match=r"2/a\.md with 1/A\.md; 1/B\.md with Old/b\.md\."):
        bulk.move_notes(desk.vault, notes, "Old")


def test_a_move_out_of_a_denied_folder_needs_approval(make_desk):
    desk = make_desk({"Agent/Profiles/p/SOUL.md": front("deny: [Pay]"), "Pay/A.md": ""})
    with pytest.raises(NeedsApproval, match="out from under a deny entry"):
        desk.do(bulk.move_notes, ["Pay/A.md"], "Open")


def test_a_note_that_may_only_be_read_stays(make_desk):
    desk = make_desk({"In/A.md": "", "B.md": ""}).scoped(Scope("p", write=("In",)))
    plan = desk.do(bulk.move_notes, ["B.md", "In/A.md"], "In/Old")
    assert [change.path for change in plan.changes] == ["In/Old/A.md"]
    assert plan.skipped == (("B.md", "B.md is outside what this profile may write."),)


def test_more_than_one_undo_can_hold_is_refused(make_vault, monkeypatch):
    monkeypatch.setattr(batch, "MAX_BATCH_BYTES", 100)
    vault = make_vault({"A.md": "x" * 60, "B.md": "x" * 60})
    with pytest.raises(EditRefused, match="Change fewer at a time"):
        bulk.set_property(vault, ["A.md", "B.md"], "a", "1")
