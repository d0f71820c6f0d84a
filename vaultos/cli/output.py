"""Printing for commands: results go to stdout, and warnings and errors to stderr.

It imports little, since the fast path of `search` uses it.
"""

import io
import json
import os
import re
import sys
from typing import Any, NamedTuple

from vaultos.errors import UsageError, VaultosError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text from a note or a model, without the control codes that a terminal would obey."""
    return _CONTROL.sub("", text)


def echo(text: str) -> None:
    """Print a result on stdout."""
    print(printable(text))


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False))


def print_table(titles: list[str], rows: list[list[str]]) -> None:
    """Print a table for a terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD)
    for title in titles:
        table.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(text)) for text in row))
    Console().print(table)


def echo_err(message: str) -> None:
    """Print a remark for the person on stderr."""
    print(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    echo_err(f"warning: {message}")


def use_utf8() -> None:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def report_failure(error: Exception) -> int:
    """Say what went wrong, and return the exit code."""
    if os.environ.get("VAULTOS_DEBUG"):
        raise error
    if isinstance(error, VaultosError | OSError):
        echo_err(f"error: {error}")
    else:
        echo_err(f"error: {error!r}. This is a bug in vaultos; VAULTOS_DEBUG=1 shows where.")
    return 2 if isinstance(error, UsageError) else 1


class StatusSection(NamedTuple):
    """One part of `vaultos status`."""

    fields: Any  # its value in the JSON object
    lines: list[str]  # the same, for people
