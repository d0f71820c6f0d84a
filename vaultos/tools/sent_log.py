"""The device's record of what tools have sent out, such as mail, so that none is sent twice.

An attempt is on disk before anything leaves. One that a kill leaves unconfirmed may have left.
"""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

from vaultos.config.files import temporary_lock, write_durably
from vaultos.config.folders import make_private_folder
from vaultos.errors import Conflict, Unconfirmed, VaultosError
from vaultos.tools.tool import ToolContext
from vaultos.vault.settings import local_zone

_KEPT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Attempt:
    """The last attempt to send one thing. Its fields are the keys of its JSON file."""

    key: str  # the `write_key` of the call
    time: float
    confirmed: bool = False


class SentLog:
    """The attempts of one profile. Safe to use from several threads and processes."""

    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._folder = context.config.data_folder(context.vault.root) / "sent"

    def last(self, content: str) -> Attempt | None:
        return _read(self._file(content))

    def of_this_call(self) -> Attempt | None:
        attempts = filter(None, map(_read, self._folder.glob("*.json")))
        return next((a for a in attempts if a.key and a.key == self._context.write_key), None)

    def describe(self, attempt: Attempt) -> str:
        when = datetime.fromtimestamp(attempt.time, local_zone(self._context.vault))
        if attempt.confirmed:
            return f"This was already sent, on {when:%Y-%m-%d at %H:%M}."
        return f"Sending this began on {when:%Y-%m-%d at %H:%M}, and it is unknown whether it left."

    def send(self, content: str, known: Attempt | None, send: Callable[[], str]) -> str:
        """Call `send`, unless there has been another attempt since `known`.

        A VaultosError from it means that nothing left, unless it is `Unconfirmed`.
        """
        file, busy = self._file(content), Conflict("The same was sent meanwhile, so this was not.")
        with temporary_lock(make_private_folder(self._folder / "locks") / file.stem, busy):
            if _read(file) != known:
                raise busy
            self._delete_old()
            attempt = Attempt(self._context.write_key, time.time())
            _write(file, attempt)
            try:
                outcome = send()
            except Unconfirmed:
                raise
            except VaultosError:
                _write(file, known)
                raise
            with suppress(OSError):  # it has left, and an error would say that it had not
                _write(file, replace(attempt, confirmed=True))
            return outcome

    def _file(self, content: str) -> Path:
        digest = hashlib.sha256(f"{self._context.profile.name}\n{content}".encode()).hexdigest()
        return self._folder / f"{digest}.json"

    def _delete_old(self) -> None:
        for file in self._folder.glob("*.json"):
            if (attempt := _read(file)) and attempt.time < time.time() - _KEPT_SECONDS:
                file.unlink(missing_ok=True)


def _read(file: Path) -> Attempt | None:
    try:
        return Attempt(**json.loads(file.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):  # damaged, but it shows that there was an attempt
        return Attempt("", file.stat().st_mtime)


def _write(file: Path, attempt: Attempt | None) -> None:
    if attempt:
        write_durably(file, json.dumps(asdict(attempt)).encode())
    else:
        file.unlink(missing_ok=True)
