"""A link's bar in a table is escaped, whatever writes it."""

import pytest

from vaultos.cli.app import run
from vaultos.vault.lint import lint
from vaultos.vault.syntax.tables import escape_link_bars

HEAD = "## Stock\n| What | Left |\n|---|---|\n"
OLD = HEAD + "| [[Jam|jar]] | 1 |\n"
ROW, MENDED = "| [[Tea|cup]] | 3 |\n", "| [[Tea\\|cup]] | 3 |\n"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("append_note", {"text": ROW}),
        ("append_note", {"text": ROW, "heading": "Stock"}),
        ("edit_note", {"old": "1 |\n", "new": "1 |\n" + ROW}),
        ("write_note", {"content": OLD + ROW, "overwrite": True}),
        ("replace_section", {"heading": "Stock", "text": OLD + ROW}),
    ],
)
def test_a_tool_escapes_the_row_that_it_adds_and_no_other(desk, tool, arguments):
    d = desk({"Shelf.md": OLD})
    d.ok("read_note", path="Shelf")
    d.ok(tool, path="Shelf", **arguments)
    assert d.vault.read("Shelf.md").text == OLD + MENDED


@pytest.mark.parametrize(
    "command",
    [["note", "new", "New", HEAD + ROW], ["capture", "Stock\n\n" + HEAD.partition("\n")[2] + ROW]],
)
def test_so_does_a_command(make_vault, command):
    vault = make_vault({})
    assert run([*command, "--vault", str(vault.root)]) == 0
    [note] = vault.notes()
    assert MENDED.strip() in note.text


@pytest.mark.parametrize(
    "text",
    [
        "| [[Tea@cup]] | b |\n|---|---|\n| ![[a.png@90]] [[A#B@c@d]] | [x @ y](Jam.md) |",
        "> [!note]\r\n> a | b\r\n> :-|-:\r\n> [[Tea@cup]] | 3\r\n\r\n[[Tea|cup]]\r\n",
        "- Stock\n\n  | a |\n  |---|\n  | [[Tea\\|cup]] `[[Tea|cup]]` [[Jam@jar]] |\n- [[Tea|cup]]",
        f"---\nup: '[[Tea|cup]]'\n---\n```\n{HEAD}{ROW}```\n| [ ] | [x] (y) |\n|-|-|\n",
    ],
)
def test_only_links_in_tables_are_escaped(text):
    assert escape_link_bars(text.replace("@", "|")) == text.replace("@", "\\|")


def test_lint_reports_the_old_ones(make_vault):
    [found] = lint(make_vault({"Shelf.md": OLD + MENDED + "\n[[Jam|jar]]"}), ["split-link"])
    assert (found.line, found.suggestion) == (4, "[[Jam\\|jar]]")
