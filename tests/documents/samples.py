"""Invented documents.

In `files/`, LibreOffice 7.4 wrote the lease, the workbook and Locked.pdf; msoffcrypto-tool
encrypted Locked.docx; and Invoice.pdf is a page that Pillow drew, with no text layer.
"""

from email.message import EmailMessage
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from tests.calendars.files import ics

TEAM = ics("SUMMARY:Stocktaking|DTSTART:20260302T090000Z|RRULE:FREQ=WEEKLY|LOCATION:Cellar")


def sample(name):
    return (Path(__file__).parent / "files" / name).read_bytes()


def samples(*names):
    return {name: sample(name) for name in names}


def changed(data, parts):
    """An archive with these parts added or replaced. A function is given the old part."""
    old, output = ZipFile(BytesIO(data)), BytesIO()
    with ZipFile(output, "w", ZIP_DEFLATED) as new:
        for name, part in ({name: old.read(name) for name in old.namelist()} | parts).items():
            new.writestr(name, part(old.read(name)) if callable(part) else part)
    return output.getvalue()


def with_body(xml):
    """The lease, with this before its text."""
    opened = b"<w:body>" + xml.encode()
    return changed(
        sample("Lease.docx"), {"word/document.xml": lambda old: old.replace(b"<w:body>", opened)}
    )


def lease_with(text):
    return with_body(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>")


def pitch():
    from pptx import Presentation
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE
    from pptx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
    from pptx.opc.package import Part
    from pptx.opc.packuri import PackURI

    deck, box = Presentation(), (0, 0, 900_000, 900_000)
    first, second = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    first.shapes.title.text = "A second shop"
    first.notes_slide.notes_text_frame.text = "Mention the bank loan."
    comments = b'<cmLst xmlns="p"><cm><text>Too bold?</text></cm></cmLst>'
    name = PackURI("/ppt/comments/comment1.xml")
    part = Part(name, CONTENT_TYPE.PML_COMMENTS, deck.part.package, comments)
    first.part.relate_to(part, RELATIONSHIP_TYPE.COMMENTS)
    second.element.set("show", "0")
    table = second.shapes.add_table(1, 2, *box).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Fittings", "9000"
    visitors = CategoryChartData()
    visitors.categories = ["May", "June"]
    visitors.add_series("Visitors", (120, 180))
    chart = second.shapes.add_chart(XL_CHART_TYPE.LINE, *box, visitors).chart
    chart.chart_title.text_frame.text = "Growth"
    second.shapes.add_group_shape().shapes.add_textbox(*box).text = "In a group"
    deck.save(output := BytesIO())
    return output.getvalue()


def mail(**attachments):
    message = EmailMessage()
    message["From"], message["Subject"] = "Zoë Quay <zoe@example.org>", "Über the awning"
    message.set_content("View this in a browser.")
    html = '<p>The awning costs <b>£300</b>.</p><img src="https://example.org/seen.gif">'
    message.add_alternative(html, subtype="html", charset="iso-8859-1")
    for extension, data in attachments.items():
        message.add_attachment(data, "application", "octet-stream", filename=f"Offer.{extension}")
    return message.as_bytes()
