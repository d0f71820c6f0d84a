"""Reads a workbook or a CSV file as lines of text, one for each row."""

from collections.abc import Iterator
from io import BytesIO
from zipfile import ZipFile

from vaultos.documents.archive import parse_xml, related_parts
from vaultos.documents.content import Section, one_line, table_row
from vaultos.vault.sheets.files import read_sheets
from vaultos.vault.sheets.grid import text_of

_WORKBOOK = "xl/workbook.xml"


def read(name: str, data: bytes) -> Iterator[Section]:
    for sheet in read_sheets(name, data):
        rows = [table_row(map(text_of, row)) for row in sheet.rows]
        heading = sheet.name + " (hidden)" * sheet.is_hidden
        yield Section("\n".join(rows), heading, is_rows=True)
    if data.startswith(b"PK") and (comments := list(_comments(ZipFile(BytesIO(data))))):
        yield Section("\n".join(comments), "Comments on cells")


def _comments(archive: ZipFile) -> Iterator[str]:
    """The notes and comments of an .xlsx file, which calamine does not read."""
    if _WORKBOOK not in archive.namelist():
        return
    parts = {part.id: part.name for part in related_parts(archive, _WORKBOOK)}
    for sheet in parse_xml(archive.read(_WORKBOOK)).iter("{*}sheet"):
        key = next(value for name, value in sheet.items() if name.endswith("}id"))
        for part in related_parts(archive, parts.get(key, "")):
            if part.kind == "comments":  # Excel keeps a copy of each thread here too
                for comment in parse_xml(archive.read(part.name)).iter("{*}comment"):
                    text = one_line("".join(each.text or "" for each in comment.iter("{*}t")))
                    yield f"{sheet.get('name')}, {comment.get('ref')}: {text}"
