"""A real process is killed: before each system call that changes the vault, and at random."""

import itertools
import subprocess
import sys
import time

import pytest
import time_machine

from tests.vault.journal.kills.crashes import KINDS, crash
from vaultos.config.files import write_durably
from vaultos.vault.edits.move import move
from vaultos.vault.journal import Journal, files, swap
from vaultos.vault.mount import write_marker

FILES = {"In/Tea.md": "[[./Cup]]\n", "In/Cup.md": "[[Tea]]\n", "List.md": "[t](In/Tea.md)\n"}
SCRIPT = """
import os, signal, sys
from vaultos.config import Config
from vaultos.vault.journal import swap as renames
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.edits.move import move
from vaultos.vault.vault import Vault

vault, left = Vault(sys.argv[1]), int(sys.argv[2])
journal, plan = Journal(vault, Config()), move(vault, "Tea", "Ref/Chai")

def fatal(call):
    def counted(*arguments, **options):
        global left
        if (left := left - 1) < 0:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return call(*arguments, **options)
    return counted

for owner, name in [(renames, "rename_to_free_name"), (renames, "replace"), (os, "fsync")]:
    setattr(owner, name, fatal(getattr(owner, name)))
journal.apply(plan, Turn("move", "turn"), key="call-" + sys.argv[2])
"""


def survives(vault, calls):
    command = [sys.executable, "-c", SCRIPT, str(vault.root), str(calls)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert not result.stderr
    return result.returncode == 0


def half_moved(make_desk):
    desk = make_desk(FILES)
    assert not survives(desk.vault, 3)
    assert "Ref/Chai.md" in desk.vault.files() and "In/Tea" in desk["List.md"]
    return desk


@pytest.mark.full
def test_a_killed_move_is_whole_or_absent_at_the_next_opening(make_desk):
    desk = make_desk(FILES)
    before = desk.snapshot()
    desk.do(move, "Tea", "Ref/Chai")
    after = desk.snapshot()
    desk.journal.undo()
    outcomes = []
    for calls in itertools.count():
        if survives(desk.vault, calls):
            break
        journal = Journal(desk.vault, desk.config)
        outcomes.append(bool(journal.applied(f"call-{calls}")))
        assert desk.snapshot() == (after if outcomes[-1] else before)
        if outcomes[-1]:
            journal.undo()
            assert desk.snapshot() == before
    assert outcomes.count(False) >= 1
    assert outcomes.count(True) >= 6


def test_recovery_keeps_what_was_typed_after_the_crash(make_desk):
    desk = half_moved(make_desk)
    desk["List.md"] += "typed\n"
    Journal(desk.vault, desk.config)
    assert desk["List.md"] == "[t](Ref/Chai.md)\ntyped\n"


def test_a_command_that_only_reads_never_sees_half_a_move(make_desk, cli):
    desk = half_moved(make_desk)
    result = cli(desk.vault, "note", "read", "List")
    assert result.stdout == "[t](Ref/Chai.md)\n" and "interrupted" in result.stderr
    assert not write_marker(desk.vault.root, desk.config).exists()


def test_ctrl_c_does_not_leave_half_a_move(make_desk, monkeypatch):
    desk, real = make_desk(FILES), swap.replace

    def interrupted(*arguments):
        monkeypatch.setattr(swap, "replace", real)
        raise KeyboardInterrupt

    monkeypatch.setattr(swap, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        desk.do(move, "Tea", "Ref/Chai")
    assert (desk["List.md"], desk["In/Cup.md"]) == ("[t](Ref/Chai.md)\n", "[[Chai]]\n")


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_nothing_is_lost_or_torn_by_random_kills(tmp_path):
    result = crash(tmp_path, kills=8 * len(KINDS), seed=1)
    assert not result["fault"]
    assert sum(counts["mid-write"] for counts in result["counts"].values()) >= len(KINDS)


def test_what_a_kill_left_among_records_is_swept_once_it_is_old(make_vault, monkeypatch):
    folder = "Agent/Profiles/personal/Runs/Brew"
    vault = make_vault({f"{folder}/.vaultos-0a-1b.tmp": "half", f"{folder}/.mine.tmp": "kept"})
    files.write_file(vault, f"{folder}/One.md", b"one", None)
    assert len(list(vault.locate(folder).iterdir())) == 3
    monkeypatch.setattr(files, "_ABANDONED_SECONDS", -1)
    files.write_file(vault, f"{folder}/One.md", b"two", b"one")
    assert sorted(file.name for file in vault.locate(folder).iterdir()) == [".mine.tmp", "One.md"]


def test_a_clock_that_is_ahead_of_the_disk_sweeps_no_write_under_way(make_vault):
    folder = "Agent/Profiles/personal/Runs/Brew"
    vault = make_vault({f"{folder}/.vaultos-0a-1b.tmp": "half"})
    with time_machine.travel(time.time() + 24 * 3600):
        files.write_file(vault, f"{folder}/One.md", b"one", None)
        write_durably(vault.locate(f"{folder}/Two.md"), b"two")
    assert vault.locate(f"{folder}/.vaultos-0a-1b.tmp").exists()
