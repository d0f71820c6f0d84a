"""The child process that turns iCalendar files into occurrences. See `ical` for why it is one.

It reads a pickled `Request` on stdin, and writes a pickled `Calendar` for each file on stdout.
"""

import pickle
import sys
from dataclasses import replace
from datetime import date, datetime, timezone, tzinfo
from pathlib import Path

from vaultos.errors import Unreadable
from vaultos.vault.settings import local_zone
from vaultos.vault.syntax import ical
from vaultos.vault.vault import Vault

Request = tuple[Path, date, date, list[bytes]]  # the vault's root, two days, and the files


def expand(data: bytes, first: date, last: date, zone: tzinfo) -> ical.Calendar:
    try:
        found = ical.occurrences(data, first, last, zone)
    except Unreadable as error:
        return ical.Calendar(problems=[f"Not read: the file {error}"])
    found.events = [replace(e, start=_fixed(e.start), end=_fixed(e.end)) for e in found.events]
    return found


def _fixed(moment: date) -> date:
    """With an offset in place of its zone, as the device's own zone may not be picklable."""
    if isinstance(moment, datetime) and (offset := moment.utcoffset()) is not None:
        return moment.replace(tzinfo=timezone(offset))
    return moment


def main() -> None:
    root, first, last, files = pickle.load(sys.stdin.buffer)
    zone = local_zone(Vault(root))
    pickle.dump([expand(data, first, last, zone) for data in files], sys.stdout.buffer)


if __name__ == "__main__":
    main()
