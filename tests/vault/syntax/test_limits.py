"""Limits that have no other test. benchmarks/limits.py tries them at their real size."""

import pytest

from vaultos.cli.app import run
from vaultos.vault.syntax import blocks
from vaultos.vault.syntax.note import Note


@pytest.mark.parametrize("text", ["- a\n" * 200, "|a|\n|-|\n" + "|a|\n" * 200, "> a\n\n" * 200])
def test_a_note_of_too_many_blocks_is_named_and_left_alone(make_vault, monkeypatch, capsys, text):
    monkeypatch.setattr(blocks, "MAX_BLOCKS", 100)
    vault = make_vault({"Big.md": text})
    assert run(["note", "append", "Big", "More", "--vault", str(vault.root)]) == 1
    assert "Big.md has more than 100 blocks" in capsys.readouterr().err
    assert vault.read("Big.md").text == text


@pytest.mark.parametrize("mark", ["- ", "1. ", "> ", "- > "])
def test_deep_nesting_hides_nothing_below_it(mark):
    note = Note("Deep.md", f"{mark * 500}[[Inner]]\n\n## After\n- [ ] See [[Tea]]\n")
    assert [link.target for link in note.links] == ["Inner", "Tea"]
    assert (len(note.headings), len(note.tasks)) == (1, 1)
