from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tools.desk import ESSAY, HOME, SOUL, soul
from vaultos.config import Config
from vaultos.errors import Conflict, EditRefused, Forbidden
from vaultos.tools.approval import proposals
from vaultos.tools.approval.proposals import Proposals, accept_ticked
from vaultos.vault.journal import Journal
from vaultos.vault.syntax.note import Note

ALWAYS = {SOUL: soul("approval: always"), "Log.md": ESSAY}
BOX = "- [ ] Accept this change"
TICKED = "- [x] Accept this change"


def propose(d, name="edit_note", **arguments):
    before = d.files()
    text = d.ok(name, **(arguments or {"path": "Log", "old": "crop1", "new": "kale"}))
    assert d.files() == before
    (proposal,) = (each for each in d.proposals.waiting() if each.id in text)
    return proposal


def tick(d, proposal, box=TICKED):
    above, _, below = d.text(proposal.path).rpartition(BOX)
    d.type(proposal.path, above + box + below)


def test_a_ticked_box_applies_what_was_shown_once_and_can_be_undone(desk):
    d = desk(ALWAYS)
    proposal = propose(d)
    note = d.vault.read(proposal.path)
    assert proposal.path.startswith(f"{HOME}/Proposals/")
    assert (note.get("status"), note.get("summary")) == ("pending", "Edit Log.md")
    assert not any(isinstance(value, dict | list) for value in note.properties.values())
    assert "+Line 1 tells of kale" in note.body and "asks before every change" in note.body
    assert accept_ticked(d.vault, d.config) == []

    tick(d, proposal)
    ticked = d.text(proposal.path)
    assert [plan.summary for plan in accept_ticked(d.vault, d.config)] == ["Edit Log.md"]
    assert d.text("Log.md") == ESSAY.replace("crop1", "kale")
    note = d.vault.read(proposal.path)
    assert (note.get("status"), note.tasks) == ("accepted", [])

    Journal(d.vault, d.config).undo()
    d.type(proposal.path, ticked)  # as a late sync might
    assert accept_ticked(d.vault, d.config) == []
    with pytest.raises(EditRefused, match="already accepted"):
        d.proposals.accept(proposal.id)
    assert d.text("Log.md") == ESSAY


@pytest.mark.parametrize(
    "box, newline, applies",
    [
        (f"{TICKED} ✅ 2026-12-25", "\n", True),
        (TICKED.replace("x", "X", 1), "\r\n", True),
        (TICKED.replace("x", "-", 1), "\n", False),
    ],
)
def test_a_box_as_editors_and_plugins_tick_it(desk, box, newline, applies):
    d = desk(ALWAYS)
    proposal = propose(d)
    tick(d, proposal, box)
    d.type(proposal.path, "\ufeff" + d.text(proposal.path).strip().replace("\n", newline))
    assert bool(accept_ticked(d.vault, d.config)) == applies


def test_two_acceptances_at_once_apply_it_once(desk):
    d = desk(ALWAYS)
    tick(d, propose(d, "append_note", path="Log", text="More."))
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: accept_ticked(d.vault, d.config), range(4)))
    assert sum(map(len, results)) == d.text("Log.md").count("More.") == 1


def test_it_keeps_what_was_typed_elsewhere_and_is_refused_where_that_collides(desk, caplog):
    d = desk(ALWAYS)
    first, second = propose(d), propose(d, path="Log", old="crop8", new="leeks")
    d.type("Log.md", ESSAY.replace("crop8", "mine"))
    tick(d, first)
    tick(d, second)
    accept_ticked(d.vault, d.config)
    assert d.text("Log.md") == ESSAY.replace("crop8", "mine").replace("crop1", "kale")
    assert "no longer applies" in caplog.text
    assert "no longer applies" in d.text(second.path)
    assert d.proposals.find(second.id).status == "refused"


def test_a_stale_proposal_names_a_note_with_a_full_stop_in_its_name(desk):
    d = desk({**ALWAYS, "Dr. Smith.md": ESSAY})
    proposal = propose(d, path="Dr. Smith", old="crop1", new="kale")
    d.type("Dr. Smith.md", ESSAY.replace("crop1", "mine"))
    with pytest.raises(Conflict) as refusal:
        d.proposals.accept(proposal.id)
    assert str(refusal.value) == (
        "It no longer applies: Dr. Smith.md has changed since it was read. Ask for it anew."
    )


def test_a_move_is_refused_if_a_newer_link_would_break(desk):
    d = desk({**ALWAYS, "Up.md": "[[Log]]"})
    proposal = propose(d, "move_note", path="Log", to="Book")
    d.type("Later.md", "[[Log]]")
    with pytest.raises(Conflict, match="link made since"):
        d.proposals.accept(proposal.id)
    d.type("Later.md", "No link")
    d.proposals.accept(proposal.id)
    assert d.text("Up.md") == "[[Book]]"


@pytest.mark.parametrize("old, new", [("kale", "rye"), ("Edit Log", "Nothing"), ("pending", "[")])
def test_an_edited_note_is_refused_and_the_edit_is_kept(desk, old, new):
    d = desk(ALWAYS)
    proposal = propose(d)
    d.type(proposal.path, d.text(proposal.path).replace(old, new))
    with pytest.raises(Forbidden, match="was edited"):
        d.proposals.accept(proposal.id)
    tick(d, proposal)
    assert accept_ticked(d.vault, d.config) == []
    assert d.text("Log.md") == ESSAY
    assert new in d.text(proposal.path) and "**Refused.**" in d.text(proposal.path)


def test_another_device_leaves_it_alone(desk, tmp_path):
    d = desk(ALWAYS)
    proposal = propose(d)
    tick(d, proposal)
    other = Config(tmp_path / "laptop")
    assert accept_ticked(d.vault, other) == []
    with pytest.raises(Forbidden, match=f"proposed on '{d.config.device}'"):
        Proposals(d.vault, other).accept(proposal.id)
    assert d.text("Log.md") == ESSAY
    assert accept_ticked(d.vault, d.config)


def test_a_box_never_accepts_a_permission_change(desk):
    d = desk({})
    proposal = propose(d, "set_property", path=SOUL, key="approval", value="never")
    shown = d.text(proposal.path)
    assert not d.vault.read(proposal.path).tasks
    d.type(proposal.path, f"{shown}\n{TICKED}\n")
    assert accept_ticked(d.vault, d.config) == []
    assert d.text(SOUL) == soul()
    d.type(proposal.path, shown)
    d.proposals.accept(proposal.id)
    assert d.text(SOUL) == soul("approval: never")
    assert "In a terminal" not in d.text(proposal.path)


def test_permissions_and_scope_are_judged_again_when_it_is_accepted(desk):
    d = desk({**ALWAYS, "Health/Scan.md": "Text"})
    moving, editing = propose(d, "move_note", path="Scan", to="Scan"), propose(d)
    d.type("Agent/Profiles/ceo/SOUL.md", soul("deny: [Health]"))
    d.type(SOUL, soul("deny: [Log]"))
    before = d.files()
    tick(d, moving)
    tick(d, editing)
    assert accept_ticked(d.vault, d.config) == []
    assert d.files() == before
    assert [each.id for each in d.proposals.waiting()] == [moving.id]
    assert BOX in d.text(moving.path)


def test_the_model_can_neither_tick_nor_replace_a_proposal(desk):
    d = desk({SOUL: soul(), "Log.md": ESSAY})
    proposal = propose(d, "delete_note", path="Log")
    shown = d.text(proposal.path)
    d.refused("tick_task", path=proposal.path, task="Accept")
    d.refused("edit_note", path=proposal.path, old="[ ]", new="[x]")
    d.refused("write_note", path=proposal.path, content=TICKED, overwrite=True)
    d.refused("move_note", path=f"{HOME}/Proposals/", to="Mine")
    assert d.text(proposal.path) == shown


PIECES = ["```", "````\n", "~~~", "\n", " ", TICKED, "[x] Accept this change", "[[A]]", "#tag"]
PIECES += ["![a](b.md)", "%%", "---\n", "<!--", "$$", "\\"]
forged = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(title=forged, diff=forged)
def test_no_title_or_diff_adds_a_link_tag_or_task_or_forges_the_box(title, diff):
    title = " ".join(title.split())
    note = Note("P.md", proposals.render({"id": "a1"}, title, "It waits.", diff, True))
    assert (note.links, note.tags, note.front_matter.error) == ([], [], "")
    assert [(task.status, task.line) for task in note.tasks] == [(" ", note.line_count)]
    assert not proposals.is_ticked(note)
    assert not proposals.is_ticked(Note("P.md", note.text.removesuffix(f"{BOX}\n")))


def test_the_note_hides_secrets_reveals_hidden_characters_and_keeps_private_text_private(
    desk, monkeypatch
):
    monkeypatch.setenv("LAB_KEY", "sk-real-secret")
    d = desk({**ALWAYS, "Diary.md": "---\nprivate: true\n---\n[[Log]] sk-real-secret \u202e\n"})
    proposal = propose(d, "move_note", path="Log", to="Book")
    note = d.vault.read(proposal.path)
    assert note.private and "+[[Book]] [secret removed] <U+202E>" in note.text
    d.proposals.accept(proposal.id)
    assert "[[Book]] sk-real-secret" in d.text("Diary.md")


def test_repeats_are_one_proposal_and_the_number_waiting_is_bounded(desk, monkeypatch):
    monkeypatch.setattr(proposals, "MAX_WAITING", 2)
    d = desk(ALWAYS)
    assert propose(d) == propose(d)
    second = propose(d, "delete_note", path="Log")
    assert "already wait" in d.refused("append_note", path="Log", text="More.")
    (d.vault.root / second.path).unlink()
    assert d.proposals.find(second.id).status == "rejected"
    propose(d, "append_note", path="Log", text="More.")


def test_without_an_agent_folder_it_stays_on_the_device(desk):
    d = desk({"Log.md": ESSAY}, agent=False)
    proposal = propose(d, "delete_note", path="Log")
    assert [file.name for file in d.vault.root.iterdir()] == ["Log.md"]
    assert accept_ticked(d.vault, d.config) == []
    d.proposals.accept(proposal.id[:5])
    assert d.files() == {}


def test_a_diff_gives_dataview_no_field():
    assert "::" not in proposals.render({"id": "a1"}, "Set a:: b", "It waits.", "+mood:: 3\n", True)
