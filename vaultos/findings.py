"""`Finding`: what a check reports, to `doctor` or to the cockpit's set-up."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "warning", "failure", "skipped"]


@dataclass(frozen=True)
class Finding:
    """One line of the report."""

    status: Status
    message: str
    fix: str = ""  # empty if the message itself says how to mend it
    check: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def warning(message: str, fix: str = "") -> Finding:
    return Finding("warning", message, fix)


def failure(message: str, fix: str = "") -> Finding:
    return Finding("failure", message, fix)
