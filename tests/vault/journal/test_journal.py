import errno
import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import pytest

from vaultos.errors import ConfigError, Conflict, EditRefused, NotFound
from vaultos.vault import edits
from vaultos.vault.edits.move import move
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.journal import Journal, Turn, database, swap

TEXT = "---\na: 1\nb: 2\n---\none\ntwo\nthree\n"


def test_a_stored_plan_is_merged_with_what_was_typed_since(make_desk):
    desk = make_desk({"N.md": TEXT})
    stored = edits.replace_text(desk.vault, "N", "two", "2").to_json()
    desk["N.md"] = TEXT.replace("one", "one!") + "four\n"
    desk.apply(Plan.from_json(stored))
    assert desk["N.md"].endswith("one!\n2\nthree\nfour\n")
    desk.journal.undo()
    assert desk["N.md"].endswith("one!\ntwo\nthree\nfour\n")


@pytest.mark.parametrize(
    ("planner", "typed"),
    [
        (lambda vault: edits.replace_text(vault, "N", "two", "2"), TEXT.replace("two", "two!")),
        (lambda vault: edits.set_property(vault, "N", "c", "3"), TEXT.replace("a:", "c: 0\na:")),
        (lambda vault: edits.delete(vault, "N"), TEXT + "four\n"),
    ],
)
def test_a_plan_that_no_longer_fits_is_refused(make_desk, planner, typed):
    desk = make_desk({"N.md": TEXT})
    plan = planner(desk.vault)
    desk["N.md"] = typed
    with pytest.raises(Conflict, match="Read it again"):
        desk.apply(plan)
    assert (desk["N.md"], desk.journal.history()) == (typed, [])


@pytest.mark.parametrize(
    ("typed", "merged"),
    [
        ("# A\n# B\n- b\n# C\n", "# A\n# B\n- b\n- new\n# C\n"),
        ("# A\r\n# B\r\n- b\r\n- mine", "# A\r\n# B\r\n- b\r\n- mine\r\n- new"),
        ("# A\n# B\n- b\n- new\n- mine\n", "# A\n# B\n- b\n- new\n- mine\n"),
        ("# A\n", None),
    ],
)
def test_a_late_append_lands_once_and_under_its_heading(make_desk, typed, merged):
    desk = make_desk({"N.md": "# A\n# B\n- b\n"})
    plan = edits.append(desk.vault, "N", "- new", "B")
    desk["N.md"] = typed
    with nullcontext() if merged else pytest.raises(Conflict):
        desk.apply(plan)
    assert desk["N.md"] == (merged or typed)


def test_json_is_lossless_and_binary_files_are_named():
    changes = (Change("a.png", None, b"\xff\0"), Change("b.md", b"", b"x", "c.md", True, True))
    plan = Plan("Both", changes, ("careful",), True, ("Old",))
    assert Plan.from_json(plan.to_json()) == plan
    odd = Plan("Move \udce9", (Change("\udce9.png", bytes(range(256)), b"", "a.png", base=b"?"),))
    assert Plan.from_json(odd.to_json()) == odd
    assert plan.diff() == "Binary file: create a.png (2 bytes)\n"
    with pytest.raises(EditRefused, match="cannot be read"):
        Plan.from_json(plan.to_json()[:-9])


def test_a_key_writes_once(make_desk):
    desk = make_desk({"N.md": "- a\n"})
    assert desk.journal.applied("call-1") is None
    for _ in range(2):
        desk.apply(edits.append(desk.vault, "N", "- b"), key="call-1")
    assert desk["N.md"] == "- a\n- b\n"
    assert Journal(desk.vault, desk.config).applied("call-1") == "Append to N.md"


def test_writers_at_one_moment_lose_nothing(make_desk):
    def append(number):
        desk.journal.perform(lambda: edits.append(desk.vault, "N", "- x"), Turn("add", "turn"))

    desk = make_desk({"N.md": ""})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(12)))
    assert desk["N.md"] == "- x\n" * 12


def test_a_failure_midway_takes_back_the_rest(make_desk, monkeypatch):
    def replace_all_but_b(source, target):
        if target.name == "B.md":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    desk, replace = (
        make_desk({"Tea.md": "[[Tea]]", "A.md": "[[Tea]]", "B.md": "[[Tea]]"}),
        swap.replace,
    )
    before = desk.snapshot()
    monkeypatch.setattr(swap, "replace", replace_all_but_b)
    with pytest.raises(EditRefused, match="No space left"):
        desk.do(move, "Tea", "New/Chai")
    assert (desk.snapshot(), desk.journal.history()) == (before, [])


def test_undo_takes_back_a_whole_turn_and_can_be_undone(make_desk):
    desk, turn = make_desk({"N.md": TEXT}), Turn("tidy", "turn", "personal", "Sessions/S.md")
    before = desk.snapshot()
    desk.journal.apply(edits.create(desk.vault, "New/A", "[[N]]"), turn)
    desk.journal.apply(edits.append(desk.vault, "N", "four"), turn)
    desk.journal.apply(move(desk.vault, "N", "M"), turn)
    after = desk.snapshot()
    kinds = [change.kind for change in desk.journal.changes_of(turn.id)]
    assert kinds == ["create", "edit", "move", "edit"]
    undone = desk.journal.undo()
    assert (desk.snapshot(), undone.session, undone.kept) == (before, "Sessions/S.md", ())
    assert "move M.md to N.md" in undone.notice
    with pytest.raises(EditRefused, match="already undone"):
        desk.journal.undo(turn.id)
    desk.journal.undo(undone.id[:6])
    assert desk.snapshot() == after
    assert desk.journal.undo().turn == turn


def test_undo_alone_walks_back_over_the_persons_own_changes(make_desk):
    desk = make_desk({})
    for origin in ("command", "job", "turn", "review", "capture"):
        desk.apply(edits.create(desk.vault, origin, "x"), origin)
    assert [desk.journal.undo().turn.origin for _ in range(2)] == ["turn", "command"]
    with pytest.raises(NotFound, match="nothing of yours"):
        desk.journal.undo()
    desk.journal.undo(next(e.turn.id for e in desk.journal.history() if e.turn.origin == "job"))
    assert list(desk.vault.files()) == ["capture.md", "review.md"]


def test_undo_can_keep_to_one_session(make_desk):
    desk = make_desk({})
    for name in "AB":
        desk.journal.apply(edits.create(desk.vault, name, ""), Turn(name, "turn", session=name))
    desk.journal.undo(session="A")
    assert list(desk.vault.files()) == ["B.md"]


def test_undo_says_where_it_cannot(make_desk):
    desk, turn = make_desk({"A.md": "a\n", "B.md": "b\n"}), Turn("three", "turn")
    for name in "AB":
        desk.journal.apply(edits.append(desk.vault, name, "agent"), turn)
    desk.journal.apply(edits.create(desk.vault, "C", "agent\n"), turn)
    desk["A.md"] = "a\n\nagent, and mine\n"
    desk["C.md"] += "mine\n"
    undone = desk.journal.undo()
    assert [change.path for change, _ in undone.kept] == ["C.md", "A.md"]
    assert [desk[n + ".md"] for n in "ABC"] == ["a\n\nagent, and mine\n", "b\n", "agent\nmine\n"]
    assert desk.journal.find(turn.id).state == "partly undone"
    desk["A.md"] = "a\n\nagent\n"
    desk.journal.undo(turn.id)
    assert desk["A.md"] == "a\n"


def test_an_undo_that_changed_nothing_says_so_and_the_next_goes_past_it(make_desk):
    desk, turn = make_desk({"A.md": "a\n", "B.md": "b\n"}), Turn("second", "turn")
    desk.journal.apply(edits.append(desk.vault, "B", "agent"), Turn("first", "turn"))
    desk.journal.apply(edits.append(desk.vault, "A", "agent"), turn)
    desk["A.md"] = "a\n\nagent, and mine\n"
    assert not desk.journal.undo().changes
    assert desk.journal.find(turn.id).state == "nothing undone"
    assert desk.journal.undo().turn.label == "first"


def test_undo_finds_a_note_that_was_moved_later(make_desk):
    desk = make_desk({"A.md": "a\n"})
    desk.do(edits.append, "A", "b")
    edit = desk.journal.history()[0].turn.id
    desk.do(move, "A", "B")
    desk.journal.undo(edit)
    assert desk["B.md"] == "a\n"


@pytest.mark.parametrize("option", ["local", "none"])
def test_delete_is_never_permanent_and_undo_brings_the_file_back(make_desk, option):
    settings = f'{{"trashOption": "{option}"}}'
    desk = make_desk({"In/N.md": "new", ".trash/N.md": "old", ".obsidian/app.json": settings})
    os.utime(desk.vault.root / "In/N.md", (1e9, 1e9))
    before = desk.snapshot()
    desk.do(edits.delete, "N")
    assert (desk[".trash/N.md"], desk[".trash/N 1.md"], desk.vault.files()) == ("old", "new", {})
    desk.journal.undo()
    assert desk.snapshot() == before
    assert (desk.vault.root / "In/N.md").stat().st_mtime == 1e9


@pytest.mark.skipif(sys.platform != "linux", reason="only here can the trash be a scratch folder")
def test_the_system_trash_is_the_default(make_desk, cli, tmp_path):
    desk = make_desk({"N.md": "text", ".obsidian/app.json": "{}"})
    (desk.vault.root / "N.md").chmod(0o600)
    (tmp_path / "share").mkdir()
    cli(desk.vault, "note", "delete", "N")
    assert (tmp_path / "share/Trash/files/N.md").read_text() == "text"
    desk.journal.undo()
    assert (desk["N.md"], (desk.vault.root / "N.md").stat().st_mode & 0o777) == ("text", 0o600)


def test_the_journal_is_bounded_and_keys_outlive_their_turns(make_desk, monkeypatch):
    monkeypatch.setattr(database, "MAX_BYTES", 200_000)
    desk = make_desk({})
    for number in range(20):
        plan = edits.create_file(desk.vault, f"{number}.bin", os.urandom(45_000))
        desk.apply(plan, key=str(number))
    labels = [entry.turn.label for entry in desk.journal.history()]
    assert labels == [f"Create {number}.bin" for number in (19, 18, 17, 16)]
    assert desk.journal.file.stat().st_size < 300_000
    assert desk.journal.applied("0") == "Create 0.bin"


def test_the_journal_is_private_versioned_and_names_its_damage(make_desk):
    desk = make_desk({})
    desk.do(edits.create, "A", "")
    assert sys.platform == "win32" or desk.journal.file.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(desk.journal.file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ConfigError, match="Upgrade vaultos"):
        desk.journal.history()
    desk.journal.file.write_bytes(b"not a database" * 99)
    with pytest.raises(ConfigError, match="damaged"):
        desk.do(edits.create, "B", "")
    assert list(desk.vault.files()) == ["A.md"]
