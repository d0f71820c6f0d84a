"""What each parser finds. These run in the test's process."""

import re
import struct

import pytest

from tests.documents.samples import TEAM, changed, mail, pitch, sample, with_body
from tests.tools.desk import pdf
from vaultos.documents import content
from vaultos.documents.parse import parse
from vaultos.tools.web.extract import extract

LEASE = """\
Lease of the café at 4 Mill Lane

# Rent
1. The rent is £[Deleted by Odile: 1,400][Inserted by Odile: 1,550] a month. \
[Footnote: Without service charge.]

1.1 It is due on the first day. [Comment by Bram: Ask for the fifth.]

(a) By standing order.

## Deposit
| Item | Sum |
| --- | --- |
| Keys | 80 |

# Ending
2. The break clause needs six months of notice.

- See [the terms](https://example.org/terms)

Sign in the box.

# Headers and footers
Draft for Quayside Estates"""


def text_of(name, data=None):
    found = parse(name, sample(name) if data is None else data)
    assert not found.problem
    return found.shown()


def test_word_keeps_changes_comments_footnotes_numbers_tables_and_headers():
    assert text_of("Lease.docx") == LEASE


def test_word_keeps_a_deleted_row_a_move_and_an_equation():
    gone = '<w:del w:author="Al"><w:r><w:delText>Parking</w:delText></w:r></w:del>'
    row = f"<w:tr><w:trPr><w:del/></w:trPr><w:tc><w:p>{gone}</w:p></w:tc></w:tr>"
    moved = "<w:moveFrom><w:r><w:t>No pets</w:t></w:r></w:moveFrom>"
    equation = '<m:oMath xmlns:m="m"><m:r><m:t>x=2</m:t></m:r></m:oMath>'
    text = text_of("a.docx", with_body(f"<w:tbl>{row}</w:tbl><w:p>{moved}{equation}</w:p>"))
    assert "| [Deleted by Al: Parking] |" in text and "[Moved away: No pets][Equation: x=2]" in text


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        (f'<w:fldSimple w:instr="MERGEFIELD Name">{run("Ines")}</w:fldSimple>', "Ines"),
        (f'<w:dir w:val="rtl">{run("שלום")}</w:dir>', "שלום"),
        (f"<w:r><w:ruby><w:rt/><w:rubyBase>{run('東京')}</w:rubyBase></w:ruby></w:r>", "東京"),
        (f'{run(10)}<w:r><w:br w:type="page"/></w:r>{run(20)}', "10 20"),
        (f"{run(10)}<w:r><w:cr/></w:r>{run(20)}<w:r><w:ptab/></w:r>{run(30)}", "10 20 30"),
        ('<w:r><w:drawing><c:chart xmlns:c="c"/></w:drawing></w:r>', "[Chart]"),
        (
            "<w:sdt><w:sdtPr><w14:checkbox><w14:checked w14:val='1'/></w14:checkbox></w:sdtPr>"
            f"<w:sdtContent>{run('☒')}</w:sdtContent></w:sdt>",
            "[x]",
        ),
    ],
)
def test_word_loses_no_text_and_joins_no_words(xml, expected):
    text = text_of("a.docx", with_body(f"<w:p>{xml}</w:p>")).removesuffix(LEASE)
    assert " ".join(text.split()) == expected


def test_a_value_beside_a_merged_cell_stays_in_its_column():
    def row(merge, label, value):
        cells = (f"<w:tcPr>{merge}</w:tcPr><w:p>{run(label)}</w:p>", f"<w:p>{run(value)}</w:p>")
        return "<w:tr>" + "".join(f"<w:tc>{cell}</w:tc>" for cell in cells) + "</w:tr>"

    rows = row('<w:vMerge w:val="restart"/>', "North", 1) + row("<w:vMerge/>", "", 2)
    assert "\n|  | 2 |\n" in text_of("a.docx", with_body(f"<w:tbl>{rows}</w:tbl>"))


def test_word_opens_no_file_that_its_xml_names(tmp_path):
    (tmp_path / "other").write_text("gooseberry")
    entity = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{(tmp_path / "other").as_uri()}">]><w:document'
    data = changed(
        with_body("<w:p><w:r><w:t>&e;</w:t></w:r></w:p>"),
        {"word/document.xml": lambda old: old.replace(b"<w:document", entity.encode(), 1)},
    )
    assert "gooseberry" not in repr(parse("a.docx", data))


def test_a_workbook_keeps_sheets_row_numbers_results_and_comments():
    assert text_of("Sales.xlsx") == (
        "# March\n1: Sales in March\n3: Day | Tea | Sum\n4: 2026-03-02 | Sencha | 12.5\n"
        "5: 2026-03-03 | Lapsang | 30\n6: Total |  | 42.5\n\n"
        "# Suppliers\n1: Name | Town\n2: Harrowgate Imports | Hull\n\n"
        "# Old (hidden)\n1: Rooibos\n\n# Comments on cells\nMarch, C5: Paid in cash"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_csv_is_read_as_people_save_it(encoding):
    data = "Name;Stadt\r\n\r\nJürgen Müller;Köln\r\n".encode(encoding)
    assert text_of("a.CSV", data) == "1: Name | Stadt\n3: Jürgen Müller | Köln"


def test_slides_keep_notes_comments_tables_charts_and_groups():
    assert text_of("Pitch.pptx", pitch()) == (
        "# Slide 1\nA second shop\n[Speaker notes: Mention the bank loan.]\n"
        "[Comment: Too bold?]\n\n# Slide 2\n[This slide is hidden.]\nFittings | 9000\n"
        "[Chart: Growth]\nVisitors | May 120 | June 180\nIn a group"
    )


def test_a_book_is_read_in_order():
    text = text_of("Lease.epub")
    assert text.startswith("# Part 1\nLease of the café at 4 Mill Lane\n\n# Part 2\nRent\n")
    assert text.index("| Keys | 80 |") < text.index("The break clause")


def test_a_mail_keeps_its_headers_and_its_attachments():
    text = text_of("a.eml", mail(docx=sample("Lease.docx"), pdf=sample("Locked.pdf"), zip=b"x"))
    assert text.startswith(
        "From: Zoë Quay <zoe@example.org>\nSubject: Über the awning\n\n"
        "The awning costs £300.\n\n[Picture]\n\n# Attachment Offer.docx\n"
    )
    assert LEASE in text and "Offer.pdf\n[It is protected by a password." in text
    assert "Offer.zip\n[Not read." in text


def test_a_mail_keeps_attached_text_and_attachments_without_a_name():
    parts = (
        "text/html\n\n<center>10</center><center>20</center>",
        "text/plain; name=Terms.txt\n\nThirty days",
        "application/pdf\n\nbroken",
    )
    body = "".join(f"--B\nContent-Type: {part}\n" for part in parts)
    head = "Subject: a\nContent-Type: multipart/mixed; boundary=B\n\n"
    text = text_of("a.eml", f"{head}{body}--B--\n".encode())
    assert "10\n\n20\n\n# Attachment Terms.txt\nThirty days\n\n# Attachment Unnamed.pdf\n" in text


def test_a_calendar_is_read():
    assert "Stocktaking" in (text := text_of("Team.ics", TEAM)) and "Cellar" in text


def test_a_pdf_keeps_comments_and_form_fields_and_lists_its_scans():
    notes = b"/Annots[<</Subtype/Text/T(Bram)/Contents(Too high)>><</Subtype/Widget/T(Sum)/V(80)>>]"
    data = pdf("Rent").replace(b"/MediaBox", notes + b"/MediaBox")
    assert text_of("a.pdf", data) == "#page=1\nRent\n[Comment by Bram: Too high]\n[Field Sum: 80]"
    assert parse("a.pdf", sample("Invoice.pdf")).scans == [1]
    assert parse("a.pdf", pdf("Rent", "")).scans == []


def test_a_download_is_read_by_the_same_parsers():
    word = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
    assert extract(sample("Lease.docx"), "https://example.org/a", word)["markdown"] == LEASE


def bomb():
    """An archive whose directory says that one part unpacks to 2 GB."""
    data = bytearray(sample("Lease.docx"))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 2**31)
    return bytes(data)


def sparse():
    far = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    sheet = {"xl/worksheets/sheet1.xml": lambda old: old.replace(b"</sheetData>", far)}
    return changed(sample("Sales.xlsx"), sheet)


def locked_book():
    listing = '<e><CipherReference URI="OEBPS/sections/section0001.xhtml"/></e>'
    return changed(sample("Lease.epub"), {"META-INF/encryption.xml": listing})


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("a.docx", sample("Locked.docx"), "password"),
        ("a.xlsx", sample("Locked.docx"), "password"),
        ("a.pdf", sample("Locked.pdf"), "password"),
        ("a.epub", locked_book(), "DRM"),
        ("a.eml", b"From: a\nContent-Type: multipart/encrypted\n\n", "encrypted"),
        ("a.docx", sample("Lease.docx")[:4000], "damaged"),
        ("a.pptx", sample("Lease.docx"), "is no .pptx file"),
        ("a.epub", b"words", "damaged"),
        ("a.eml", b"\0\1\2", "not a mail"),
        ("a.ics", TEAM[:-30], "cut short"),
        ("a.docx", bomb(), "unpacks to more than"),
        ("a.xlsx", sparse(), "clear the cells far from its table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(name, data, problem):
    found = parse(name, data)
    assert re.search(problem, found.problem) and not found.sections


def test_too_much_text_is_refused(monkeypatch):
    monkeypatch.setattr(content, "MAX_TEXT", 100)
    assert "Split it up" in parse("a.docx", sample("Lease.docx")).problem
