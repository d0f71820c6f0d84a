"""Another program appends to the very note that vaultos is changing, at each step in turn."""

import os
import sys
from collections import deque
from contextlib import contextmanager
from itertools import count

import pytest

from tests.steps import READING, Steps, at_step
from vaultos.vault import edits
from vaultos.vault.journal import Journal, Turn, appenders, files, swap

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file")

CALLS = {"fsync", "unlink", "BufferedWriter.write", "FileIO.write"} | READING
TEXT = "# Log\n\n## Ours\n- first\n\n## Theirs\n- first\n"
EDITS = {
    "end": lambda vault: edits.append(vault, "Log", "- ours"),
    "middle": lambda vault: edits.append(vault, "Log", "- ours", "Ours"),
    "shorter": lambda vault: edits.replace_text(vault, "Log", "# Log", "# L"),
}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(swap, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(files, "_BUSY_SECONDS", 600)


class Program:
    def __init__(self, desk, kept=None):
        self.file, self.kept, self.lines = desk.vault.root / "Log.md", kept, []

    def __call__(self):
        self.lines.append(line := f"- theirs {len(self.lines)}\n")
        if self.kept:
            self.kept.write(line.encode())
        else:
            with self.file.open("a") as stream:
                stream.write(line)

    def taken_from(self, text):
        """The rest of the text, if it has each line once and in order."""
        lines = text.splitlines(keepends=True)
        assert [line for line in lines if line.startswith("- theirs")] == self.lines
        return "".join(line for line in lines if line not in self.lines)


@contextmanager
def at_every_step(action, first):
    """For three steps in a row, so that lines reach both the old file and the new."""
    steps = [Steps(first + later, action, CALLS) for later in range(3)]
    sys.setprofile(lambda *event: [each(*event) for each in steps])
    try:
        yield steps[0]
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("edit", ["end", "middle"])
def test_no_line_is_lost_or_doubled_and_undo_keeps_them(make_desk, edit):
    for step in count(1, 2):
        desk = make_desk({"Log.md": TEXT})
        plan, program = EDITS[edit](desk.vault), Program(desk)
        with at_every_step(program, step) as steps:
            desk.apply(plan)
        if not steps.happened:
            break
        assert program.taken_from(desk["Log.md"]) == plan.changes[0].after.decode(), step
        desk.journal.undo()
        assert program.taken_from(desk["Log.md"]) == TEXT, step
        assert not list(desk.vault.root.glob(".vaultos-*"))
        desk.discard()
    assert step > 10


@pytest.mark.parametrize("edit", EDITS)
def test_a_program_that_keeps_the_note_open_goes_on_writing_to_it(make_desk, monkeypatch, edit):
    def between_lines(*names):
        program()
        replace(*names)
        program()

    desk, replace = make_desk({"Log.md": TEXT}), swap.replace
    monkeypatch.setattr(swap, "replace", between_lines)
    with (desk.vault.root / "Log.md").open("ab", buffering=0) as kept:
        plan, program = EDITS[edit](desk.vault), Program(desk, kept)
        desk.apply(plan)
        program()
        assert program.taken_from(desk["Log.md"]) == plan.changes[0].after.decode()
        desk.journal.undo()
        program()
    assert program.taken_from(desk["Log.md"]) == TEXT
    assert not list(desk.vault.root.glob(".vaultos-*"))


def test_one_that_cannot_be_followed_is_told_of(make_desk, caplog):
    desk = make_desk({"Log.md": TEXT})
    with (desk.vault.root / "Log.md").open("r+b"):
        desk.apply(EDITS["end"](desk.vault))
    assert desk["Log.md"] == TEXT + "- ours\n" and "has the old Log.md open" in caplog.text


def test_a_network_drive_is_not_taken_for_such_a_program(make_desk, monkeypatch, caplog):
    monkeypatch.setattr(appenders, "is_open_for_writing", lambda _: True)
    desk = make_desk({"Log.md": TEXT})
    desk.apply(EDITS["end"](desk.vault))
    assert desk["Log.md"] == TEXT + "- ours\n" and not caplog.text


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_made_again_if_an_older_text_is_written_over_it(make_desk, monkeypatch, edit):
    def write_back(folder):
        monkeypatch.setattr(files, "sync_folder", sync)
        desk["Log.md"] = TEXT + "- theirs\n"

    desk, sync = make_desk({"Log.md": TEXT}), files.sync_folder
    monkeypatch.setattr(files, "sync_folder", write_back)
    monkeypatch.setattr(files, "_written", deque())
    wanted = EDITS[edit](desk.vault).changes[0].after.decode()
    desk.apply(EDITS[edit](desk.vault))
    assert sorted(desk["Log.md"].splitlines()) == sorted([*wanted.splitlines(), "- theirs"])


def test_lines_are_brought_over_again_if_they_are_written_over(make_desk, monkeypatch):
    def after_a_line(*names):
        Program(desk)()
        replace(*names)

    def written_over(*arguments):
        monkeypatch.setattr(appenders, "insert", insert)
        read = desk["Log.md"]
        insert(*arguments)
        desk["Log.md"] = read + "- theirs 1\n"

    desk, replace, insert = make_desk({"Log.md": TEXT}), swap.replace, appenders.insert
    monkeypatch.setattr(swap, "replace", after_a_line)
    monkeypatch.setattr(appenders, "insert", written_over)
    desk.apply(EDITS["end"](desk.vault))
    assert desk["Log.md"] == TEXT + "- ours\n- theirs 0\n- theirs 1\n"


@pytest.mark.parametrize("edit", ["end", pytest.param("shorter", marks=pytest.mark.full)])
def test_a_kill_loses_none_of_its_lines(make_desk, edit):
    def work(desk, step):
        def between_lines(*names):
            Program(desk)()
            replace(*names)

        replace, swap.replace = swap.replace, between_lines
        with at_step(step, lambda: os._exit(9), CALLS):
            desk.journal.perform(lambda: EDITS[edit](desk.vault), Turn("edit", "command"))

    outcomes = set()
    for step in count(1, 2):
        desk = make_desk({"Log.md": TEXT})
        after = EDITS[edit](desk.vault).changes[0].after.decode()
        if not (child := os.fork()):
            try:
                work(desk, step)
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1]
        Journal(desk.vault, desk.config)
        assert desk["Log.md"] in (TEXT, after + "- theirs 0\n"), step
        outcomes.add(desk["Log.md"])
        desk.discard()
        if not was_killed:
            break
    assert len(outcomes) == 2
