"""Runs a SELECT over a table's columns in SQLite, in memory, read-only and within limits.

The limit on memory holds for the whole process, so only the worker may use this.
"""

import math
import re
import sqlite3
import time
from contextlib import closing
from itertools import chain, islice

from vaultos.errors import UsageError, VaultosError
from vaultos.vault.engine.result import did_you_mean
from vaultos.vault.sheets.arithmetic import Arithmetic
from vaultos.vault.sheets.columns import Column, Value
from vaultos.vault.sheets.rows import clipped
from vaultos.vault.sheets.statement import Statement, quoted

MAX_SECONDS = 10
MAX_MEMORY_BYTES = 512 * 1024 * 1024
MAX_VALUE_BYTES = 1024 * 1024
MAX_RESULT_CHARACTERS = 20_000_000

_STEPS_PER_CLOCK = 10_000
_VALUES_PER_INSERT = 500
_ALLOWED = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
# Text compares as in a spreadsheet, whatever its case. NUMERIC lets Year = '2026' match.
_DECLARED = {
    "text": "TEXT COLLATE NOCASE",
    "date": "TEXT",
    "number": "NUMERIC",
    "boolean": "NUMERIC",
}
_ROW_NUMBER = "_rowid_"  # a column may well be named rowid


class NotANumber(VaultosError):
    """The query computes with text."""


def select(
    statement: Statement, columns: list[Column], numbers: list[int], names: list[str], most: int
) -> tuple[list[str], list[list[Value]], int]:
    """The result's columns, its first `most` rows, and how many rows it has.

    `numbers` are the rows' numbers in their file, and `names` those of all the table's columns.
    """
    sql = statement.for_sqlite({each.name.lower(): each.type for each in columns})
    arithmetic = Arithmetic()
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            _load(database, columns, numbers)
            arithmetic.install(database)
            _restrict(database)
            cursor = database.execute(sql)
            return [each[0] for each in cursor.description], *_fetch(cursor, most)
        except MemoryError as error:
            size = MAX_MEMORY_BYTES // 2**20
            raise VaultosError(f"The SQL needs more than {size} MB. Narrow it.") from error
        except (sqlite3.Error, ValueError) as error:
            raise _explained(error, arithmetic.refused, names) from error


def _load(database: sqlite3.Connection, columns: list[Column], numbers: list[int]) -> None:
    database.execute(f"PRAGMA hard_heap_limit = {MAX_MEMORY_BYTES}")
    database.execute("PRAGMA temp_store = MEMORY")  # a large sort would otherwise go to a file
    declared = ", ".join(f"{quoted(each.name)} {_DECLARED[each.type]}" for each in columns)
    database.execute(f"CREATE TABLE t ({declared})")
    names = ", ".join([_ROW_NUMBER, *(quoted(each.name) for each in columns)])
    rows = zip(numbers, *(each.values for each in columns), strict=True)
    marks, width = f"(?{', ?' * len(columns)})", len(columns) + 1
    # Many rows to a statement load twice as fast as `executemany`.
    while values := [*chain.from_iterable(islice(rows, _VALUES_PER_INSERT // width or 1))]:
        listed = ", ".join([marks] * (len(values) // width))
        database.execute(f"INSERT INTO t ({names}) VALUES {listed}", values)
    database.commit()


def _restrict(database: sqlite3.Connection) -> None:
    deadline = time.monotonic() + MAX_SECONDS
    database.execute("PRAGMA query_only = ON")
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    database.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_PER_CLOCK)
    database.set_authorizer(_authorize)


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    is_unsafe = action == sqlite3.SQLITE_FUNCTION and second in ("load_extension", "fts3_tokenizer")
    return sqlite3.SQLITE_OK if action in _ALLOWED and not is_unsafe else sqlite3.SQLITE_DENY


def _fetch(cursor: sqlite3.Cursor, most: int) -> tuple[list[list[Value]], int]:
    rows: list[list[Value]] = []
    total = size = 0
    for row in cursor:
        total += 1
        if total <= most and size < MAX_RESULT_CHARACTERS:
            rows.append([_plain(value) for value in row])
            size += len(str(row))
    return rows, total


def _plain(value: Value | bytes) -> Value:
    """A value that JSON can hold, without the noise that 1/3*3 leaves in the last digits."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float):
        if not math.isfinite(value):
            return str(value)
        value = float(f"{value:.15g}")
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value


def _explained(error: Exception, refused: object, names: list[str]) -> VaultosError:
    message = str(error)
    if refused is not None:
        return NotANumber(f"The SQL computes with the text {clipped(str(refused))!r}.")
    if message == "interrupted":
        return VaultosError(f"The SQL takes more than {MAX_SECONDS} seconds. Narrow it.")
    if "too big" in message:
        return VaultosError(f"A value grows past {MAX_VALUE_BYTES // 2**20} MB. Narrow the SQL.")
    if "user-defined" in message:
        return UsageError("A number in the SQL is too large, or a function lacks an argument.")
    if found := re.fullmatch("no such column: (.*)", message, re.DOTALL):
        known = ", ".join(f'"{name}"' for name in names)
        return UsageError(
            f"There is no column '{found[1]}'{did_you_mean(found[1], names)}. "
            f"The columns are {known}. Text goes in 'single quotes'."
        )
    if message.startswith("no such table") or "authoriz" in message:
        return UsageError(f"The SQL can only read the table t ({message}).")
    advice = "It is SQLite's, and a column's name goes in \"double quotes\"."
    return UsageError(f"The SQL fails: {message}. {advice}")
