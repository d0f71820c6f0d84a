"""Failures that a person or a model can act on. Each message names the cause and the way out."""

import os
import sys


class VaultosError(Exception):
    """The base of every expected failure; doors show its message and no traceback."""


class UsageError(VaultosError):
    """The request itself is wrong: the command line exits with 2."""


class ConfigError(VaultosError):
    """A setting, on the device or in a note, cannot be used."""


class NotFound(VaultosError):
    """No such note. Notes outside the scope give this too, so that their names stay hidden."""


class Unreadable(VaultosError):
    """The file exists but cannot be read as a note. It is unknown, not deleted.

    With a `path`, the message is that path and then `problem`, such as "is not UTF-8 text."
    """

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(f"{path} {problem}" if path else problem)
        self.problem, self.path = problem, path


class Forbidden(VaultosError):
    """The profile's scope does not allow this."""


class EditRefused(VaultosError):
    """The edit does not apply, and nothing was written."""


class Conflict(EditRefused):
    """The file is no longer what was read, or something else is in the way.

    `cause` is the message without its advice, for a caller that has other advice to give.
    """

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}" if advice else cause)
        self.cause = cause


class DiskFault(EditRefused):
    """The vault's disk is full, read-only or gone. The same write may work later."""


class Unconfirmed(VaultosError):
    """Something was sent to a server, which did not say whether it had taken it."""


class MissingExtra(VaultosError):
    """A feature needs an optional dependency that is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(
            f"{purpose} needs the '{extra}' extra. "
            f"In your vaultos checkout, run: {_command_to_add(extra)}"
        )


def describe(error: BaseException) -> str:
    """What to tell the person of any failure."""
    is_expected = isinstance(error, VaultosError | OSError)
    return str(error) if is_expected else f"{error!r}. This is a bug in vaultos."


def _command_to_add(extra: str) -> str:
    """The command that installs an extra. A plain `pip` would miss pipx's or uv's environment."""
    tools = {
        "pipx_metadata.json": "pipx install --force",
        "uv-receipt.toml": "uv tool install --reinstall",
    }
    for marker_file, command in tools.items():
        if os.path.exists(os.path.join(sys.prefix, marker_file)):
            return f'{command} ".[{extra}]" (add the extras that you have already, with commas)'
    return f'pip install ".[{extra}]"'
