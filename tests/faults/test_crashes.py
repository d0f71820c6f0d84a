import sys

import pytest

from tests.faults.crashes import KINDS, crash
from vaultos.vault.journal import files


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
