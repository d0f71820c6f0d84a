"""From a file's bytes to its sheets."""

from vaultos.vault.paths import is_delimited
from vaultos.vault.sheets.delimited import read_delimited
from vaultos.vault.sheets.grid import Sheet
from vaultos.vault.sheets.workbook import Workbook, is_workbook


def is_spreadsheet(path: str) -> bool:
    return is_delimited(path) or is_workbook(path)


def read_sheets(path: str, data: bytes) -> list[Sheet]:
    """Every sheet of a workbook, or the one of a CSV file. Raises `Unreadable`."""
    if is_delimited(path):
        return [read_delimited(path, data)]
    workbook = Workbook(path, data)
    return [workbook.sheet(name) for name in workbook.names]
