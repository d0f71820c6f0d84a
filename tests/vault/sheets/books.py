"""Workbooks for tests."""

import io

import openpyxl


def workbook(sheets, merged=(), hidden=()):
    """The bytes of an .xlsx file, from each sheet's name and rows."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(stream := io.BytesIO())
    return stream.getvalue()
