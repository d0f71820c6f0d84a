"""Large files never push text out of the undo history."""

import json
import os

import pytest

from vaultos.vault.journal import database


def captured(make_desk, command, tmp_path, size, count):
    desk = make_desk({"Tea.md": "Oolong\n"})
    before = desk.snapshot()
    command(desk.vault, "note", "append", "Tea", "Sencha")
    for number in range(count):
        (film := tmp_path / f"Film {number}.mp4").write_bytes(os.urandom(size))
        command(desk.vault, "capture", f"Film {number}", "--attach", str(film))
    return desk, before


@pytest.mark.parametrize("scale", [1000, pytest.param(1, marks=pytest.mark.full)])
def test_all_can_be_undone(make_desk, command, tmp_path, monkeypatch, scale):
    monkeypatch.setattr(database, "MAX_BYTES", database.MAX_BYTES // scale)
    count = 3 if scale == 1 else 8
    desk, before = captured(make_desk, command, tmp_path, 70 * 2**20 // scale, count)
    assert len(json.loads(command(desk.vault, "history", "--json").stdout)) == count + 1
    assert scale == 1 or desk.journal.file.stat().st_size < 420_000
    for _ in range(count + 1):
        command(desk.vault, "undo")
    assert desk.snapshot() == before


def test_one_that_has_changed_is_left_and_named(make_desk, command, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MAX_BYTES", 50_000)
    desk, _ = captured(make_desk, command, tmp_path, 70_000, 3)
    desk["Film 0.mp4"] = "Cut."
    result = command(desk.vault, "undo", desk.journal.history()[2].turn.id, code=1)
    assert "Film 0.mp4 was left as it is" in result.stdout + result.stderr
    assert desk["Film 0.mp4"] == "Cut."
