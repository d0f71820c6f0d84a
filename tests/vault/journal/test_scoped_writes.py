import sys

import pytest

from vaultos.errors import EditRefused, Forbidden, NotFound, VaultosError
from vaultos.vault import edits
from vaultos.vault.edits.checks import NeedsApproval
from vaultos.vault.edits.daily import capture
from vaultos.vault.edits.move import move
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.journal import Turn
from vaultos.vault.scope import Scope

SOUL = "Agent/Profiles/ceo/SOUL.md"
FILES = {
    "Work/Plan.md": "plan\n",
    "Work/Secret.md": "---\nprivate: true\n---\n[[Plan]]\n",
    "Journal/Diary.md": "[[Plan]]\n",
    "Shared/Wiki.md": "[[Plan]]\n",
    SOUL: "---\ndeny: [Journal]\n---\n",
}
SCOPE = Scope("ceo", write=("Work",), deny=("Journal",))


@pytest.fixture
def desk(make_desk):
    return make_desk(FILES).scoped(SCOPE)


def refusal(planner, vault, name, *arguments):
    with pytest.raises(VaultosError) as caught:
        planner(vault, name, *arguments)
    return type(caught.value), str(caught.value).replace(name, "NAME")


@pytest.mark.parametrize("hidden", ["Work/Secret.md", "Journal/Diary.md"])
@pytest.mark.parametrize(
    "call",
    [(edits.append, "x"), (edits.remove_property, "private"), (edits.delete,), (move, "Work/X")],
)
def test_a_hidden_note_looks_like_a_missing_one(desk, hidden, call):
    planner, *arguments = call
    missing = refusal(planner, desk.vault, "Work/Missing.md", *arguments)
    assert refusal(planner, desk.vault, hidden, *arguments) == missing
    assert missing[0] is NotFound


def test_creating_does_not_say_that_a_hidden_note_exists(desk):
    names = ("Work/Secret.md", "Journal/Diary.md", "Journal/Missing.md")
    assert len({refusal(edits.create, desk.vault, name, "x") for name in names}) == 1


@pytest.mark.parametrize(
    "path", ["Shared/Wiki.md", "Work/Secret.md", "Agent/Profiles/ceo/Runs/R.md", "Work/../N.md"]
)
def test_the_journal_enforces_the_scope_on_any_plan(desk, path):
    before = desk.snapshot()
    with pytest.raises(VaultosError):
        desk.apply(Plan("x", (Change(path, before.get(path), b"x"),)), approved=True)
    assert desk.snapshot() == before


def test_creating_needs_write_scope_and_editing_needs_read_scope_too(make_desk):
    desk = make_desk(FILES).scoped(Scope("ceo", read=("Work",), write=("Drop",)))
    desk.do(edits.create, "Drop/Box", "x")
    with pytest.raises(NotFound):
        edits.append(desk.vault, "Drop/Box", "y")
    with pytest.raises(Forbidden):
        edits.append(desk.vault, "Plan", "y")


def test_a_note_made_private_since_is_not_edited(desk):
    plan = edits.append(desk.vault, "Plan", "more")
    desk["Work/Plan.md"] = "---\nprivate: true\n---\nplan\n"
    with pytest.raises(EditRefused):
        desk.apply(plan)


@pytest.mark.skipif(sys.platform == "win32", reason="symlinks")
def test_a_symlink_is_no_way_around(desk):
    (desk.vault.root / "Work/Out").symlink_to("../Shared")
    (desk.vault.root / "Work/Me.md").symlink_to(f"../{SOUL}")
    with pytest.raises(Forbidden):
        edits.create(desk.vault, "Work/Out/New", "x")
    with pytest.raises(NeedsApproval):
        desk.do(edits.append, "Work/Me", "x")


def test_links_beyond_the_scope_follow_only_with_approval_and_are_never_named(desk):
    plan, turn = move(desk.vault, "Plan", "Work/Aim"), Turn("rename", "turn", "ceo")
    with pytest.raises(NeedsApproval) as caught:
        desk.journal.apply(plan, turn)
    assert plan.beyond_scope
    assert "Work/Plan.md" in desk.snapshot()
    desk.journal.apply(plan, turn, approved=True)
    assert all("[[Aim]]" in desk[path] for path in FILES if "[[Plan]]" in FILES[path])
    told = [caught.value, plan.summary, plan.diff(), plan.warnings]
    told += [desk.journal.changes_of(turn.id), desk.journal.history(), desk.journal.undo().notice]
    assert not any(name in str(told) for name in ("Secret", "Diary"))
    assert "Diary" in plan.diff(everything=True)


def test_a_conflict_beyond_the_scope_is_not_named(desk):
    plan = move(desk.vault, "Plan", "Work/Aim")
    desk["Journal/Diary.md"] = "my [[Plan]]\n"
    with pytest.raises(EditRefused) as caught:
        desk.apply(plan, approved=True)
    assert "Diary" not in str(caught.value)


def test_lengthening_a_link_does_not_reveal_where_a_hidden_note_is(make_desk):
    desk = make_desk(FILES | {"Work/A.md": "[[Diary]]", "Work/B.md": ""}).scoped(SCOPE)
    plan = move(desk.vault, "B", "Work/Diary")
    assert plan.beyond_scope
    assert "Journal" not in plan.diff()
    assert not edits.create(desk.vault, "Work/Diary", "").beyond_scope


def test_a_new_note_cannot_capture_a_deny_entry(make_desk):
    desk = make_desk(FILES | {SOUL: '---\ndeny: ["[[Diary]]"]\n---\n'})
    with pytest.raises(NeedsApproval):
        desk.scoped(Scope("ceo", deny=("Journal/Diary.md",))).do(edits.create, "Diary", "")


@pytest.mark.parametrize("path", ["Journal/Diary.md", "Journal", "Agent/Profiles/ceo/MEMORY.md"])
def test_moving_out_of_hiding_needs_approval_even_from_the_person(make_desk, path):
    desk = make_desk(FILES | {"Agent/Profiles/ceo/MEMORY.md": ""})
    plan = move(desk.vault, path, "Shared/")
    with pytest.raises(NeedsApproval, match=r"deny entry of the profile 'ceo'|profile's folder"):
        desk.apply(plan)
    assert desk.apply(plan, approved=True).changes


def test_moving_within_a_denied_folder_needs_none(make_desk):
    assert not move(make_desk(FILES).vault, "Diary", "Journal/Old/").beyond_scope


def test_requests_are_defused_in_what_an_agent_writes(desk):
    desk["Work/Plan.md"] = "- [x] @ceo mine\n- [ ] @ceo later\n```\n- [x] @ceo quoted\n```\n"
    desk.do(edits.append, "Plan", "- [x] @CEO send it\n- [ ] @personal go\n- [x] @alice rang")
    desk.do(edits.replace_text, "Plan", "```\n- [x] @ceo quoted\n```", "- [x] @ceo quoted")
    with pytest.raises(EditRefused, match="Only the person"):
        edits.tick_task(desk.vault, "Plan", "later")
    desk.do(edits.replace_text, "Plan", "[ ] @ceo later", "[x] @ceo later")
    assert [task.text for task in desk.vault.read("Work/Plan.md").tasks] == [
        *("@ceo mine", r"\@ceo later", r"\@ceo quoted"),
        *(r"\@CEO send it", r"\@personal go", "@alice rang"),
    ]


@pytest.mark.parametrize(("origin", "text"), [("command", "@ceo go"), ("capture", r"\@ceo go")])
def test_without_a_scope_only_the_persons_command_writes_a_request(make_desk, origin, text):
    desk = make_desk(FILES)
    desk.apply(edits.create(desk.vault, "New", "- [x] @ceo go\n"), origin)
    assert desk["New.md"] == f"- [x] {text}\n"
    path = desk.apply(capture(desk.vault, "- [x] @ceo go"), origin).changes[-1].path
    assert desk[path] == "- [x] \\@ceo go\n"  # a capture may be piped in from anywhere


def test_only_the_persons_command_removes_private(make_desk):
    desk = make_desk(FILES)
    plan = edits.remove_property(desk.vault, "Secret", "private")
    with pytest.raises(Forbidden):
        desk.apply(plan, "job")
    desk.apply(plan)
    assert desk["Work/Secret.md"] == "[[Plan]]\n"
