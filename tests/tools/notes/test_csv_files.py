"""CSV files are written, appended to and edited as notes are."""

import pytest

from tests.tools.desk import SOUL, Person, soul

SALES = "Verkäufe\r\nKunde;Betrag\r\nMüller;1.200,10 €\r\nGröße;=B3*2\r\n"


def test_a_new_file_keeps_formulas_as_text_and_numbers_as_numbers(desk):
    tools = desk({})
    rows = 'Who,Amount\n=1+1,-5.50\n"@A1, b",-£3\n+44 20 7946 0958,-2+3\n -A1,-\n'
    tools.ok("write_note", path="Invoices.csv", content=rows)
    assert tools.text("Invoices.csv") == (
        "\ufeffWho,Amount\n'=1+1,-5.50\n\"'@A1, b\",-£3\n'+44 20 7946 0958,'-2+3\n' -A1,-\n"
    )
    tools.ok("write_note", path="a.TSV", content="a,b\n1,2\n")
    assert tools.text("a.TSV") == "a\tb\n1\t2\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_edits_keep_the_delimiter_and_the_encoding_and_can_be_undone(desk, encoding):
    tools = desk({"Sales.csv": SALES.encode(encoding), SOUL: soul("approval: always")})
    tools.change(person=(person := Person()))
    tools.ok("append_note", path="Sales.csv", text='Kunde,Betrag\nJörg,"-2,50"\n=A1,3')
    tools.ok("edit_note", path="Sales.csv", old="Größe", new="@Maß")
    expected = SALES.replace("Größe", "'@Maß") + "Jörg;-2,50\r\n'=A1;3\r\n"
    assert tools.files()["Sales.csv"] == expected.encode(encoding)
    assert "+Jörg;-2,50" in person.asked[0].detail
    turn = tools.context.turn.id
    tools.next_turn()
    tools.ok("undo", id=turn)
    assert tools.files()["Sales.csv"] == SALES.encode(encoding)


def test_a_file_that_was_read_is_rewritten_in_its_own_form(desk):
    tools = desk({"Sales.csv": SALES.encode("cp1252"), SOUL: soul("approval: never")})
    rewrite = {"path": "Sales.csv", "content": "Kunde,Betrag\nJörg,1\n", "overwrite": True}
    assert "not read all" in tools.refused("write_note", **rewrite)
    tools.ok("read_note", path="Sales.csv")
    tools.ok("append_note", path="Sales.csv", text="Anna;1")
    tools.ok("write_note", **rewrite)
    assert tools.files()["Sales.csv"] == "Kunde;Betrag\r\nJörg;1\r\n".encode("cp1252")


def test_a_row_typed_during_the_approval_is_kept(desk):
    tools = desk({"Sales.csv": SALES.encode("cp1252"), SOUL: soul("approval: always")})
    typed = SALES.replace("Müller", "Möller")
    file = tools.vault.root / "Sales.csv"
    tools.change(person=Person(meanwhile=lambda: file.write_bytes(typed.encode("cp1252"))))
    tools.ok("append_note", path="Sales.csv", text="Jörg;1")
    assert file.read_bytes() == (typed + "Jörg;1\r\n").encode("cp1252")


def test_what_would_spoil_the_table_is_refused(desk):
    tools = desk({"Sales.csv": SALES.encode("cp1252"), "a.csv": "a,b\nx,1"})
    assert "UTF-8 first" in tools.refused("append_note", path="Sales.csv", text="林;1")
    assert "has 2 cells" in tools.refused("append_note", path="a.csv", text="y,1,200")
    assert "3 cells in row 2" in tools.refused("edit_note", path="a.csv", old="1", new="1,200")
    assert "Close the quotes" in tools.refused("write_note", path="b.csv", content='a,b\n"x,1\n')
    tools.ok("append_note", path="a.csv", text="y,2")
    assert tools.text("a.csv") == "a,b\nx,1\ny,2\n"


def test_no_other_type_of_file_becomes_a_note_unnoticed(desk):
    tools = desk({"A.md": "Text"})
    assert "give Sales.xlsx.md" in tools.refused("write_note", path="Sales.xlsx", content="a")
    assert "cannot make A.md a .csv" in tools.refused("move_note", path="A", to="A.csv")
    for name in ("List.txt", "Node.js", "v1.2", "data.json.md"):
        tools.ok("write_note", path=name, content="a\n")
    tools.ok("append_note", path="List.txt", text="b")
    assert {"List.txt", "Node.js.md", "v1.2.md", "data.json.md"} <= tools.files().keys()


def test_a_value_that_would_be_misread_beside_the_others_is_refused(desk):
    text = "Day;Who;Sum\n25/01/2026;Ann;3,50\n"
    tools = desk({"a.csv": text, "b.csv": text + "26/01/2026;Bob;1.25\n"})
    point, month_first = "26/01/2026;Bob;12.50", "01/26/2026;Bob;1"
    assert "both '12.50' and '3,50'" in tools.refused("append_note", path="a.csv", text=point)
    assert "'01/26/2026'" in tools.refused("append_note", path="a.csv", text=month_first)
    assert "2 cells in row 2" in tools.refused("edit_note", path="a.csv", old="Ann;", new="")
    tools.ok("append_note", path="b.csv", text=point)  # it was mixed before
    assert "2 cells" in tools.refused("edit_note", path="b.csv", old="Ann;", new="")
