"""Count the lines that are lost or doubled when another program appends to a note as we edit it.

    python -m benchmarks.appenders [--edits 200] [--rate 200]

It exits with 1 if a program that only appends loses a line, or one of ours is lost or doubled.
"""

import argparse
import json
import logging
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import count, pairwise
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from pathlib import Path

from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.vault import edits
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.vault import Vault

WAYS = ("opens for each line", "keeps it open", "rewrites it whole")
EDITS_A_NOTE = 10  # or the note grows until parsing it is all that is measured
START = "# Log\n\n## Ours\n- first\n\n## Theirs\n- first\n"


class Warnings(logging.Handler):
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1


def other_program(file: Path, way: str, rate: int, stop: Event, total: "Synchronized[int]") -> None:
    kept = file.open("ab", buffering=0) if way == "keeps it open" else None
    for number in count():
        line = b"- theirs %d\n" % number
        if kept:
            kept.write(line)
        elif way == "opens for each line":
            with file.open("ab") as stream:
                stream.write(line)
        else:
            draft = file.with_name(".draft")
            draft.write_bytes(file.read_bytes() + line)
            os.replace(draft, file)
        total.value = number + 1
        if stop.is_set():
            return
        time.sleep(1 / rate)


def measure(scratch: Path, way: str, rate: int) -> dict[str, int]:
    """Our edits go by turns to the note's end and to its middle, and every fifth is undone."""
    (root := scratch / "vault").mkdir()
    (file := root / "Log.md").write_text(START)
    vault = Vault(root)
    journal, warnings = Journal(vault, Config(scratch / "home")), Warnings()
    logging.getLogger("vaultos").addHandler(warnings)
    stop, total = multiprocessing.Event(), multiprocessing.Value("q", 0)
    other = multiprocessing.Process(target=other_program, args=(file, way, rate, stop, total))
    other.start()
    wanted: Counter[str] = Counter()
    refused = 0
    try:
        while not total.value:
            time.sleep(0.01)
        for number in range(EDITS_A_NOTE):
            line, heading = f"- ours {number}", "Ours" * (number % 2)
            planner = partial(edits.append, vault, "Log.md", line, heading)
            try:
                journal.perform(planner, Turn(line, "command"))
                wanted[line] = 1
                if number % 5 == 4 and not journal.undo().kept:
                    wanted[line] = 0
            except VaultosError:
                refused += 1
    finally:
        stop.set()
        other.join()
        logging.getLogger("vaultos").removeHandler(warnings)
    lines = file.read_text().splitlines()
    theirs = [int(line.split()[2]) for line in lines if line.startswith("- theirs ")]
    ours = Counter(line for line in lines if line.startswith("- ours "))
    return {
        "its lines": total.value,
        "its lost": total.value - len(set(theirs)),
        "its doubled": len(theirs) - len(set(theirs)),
        "its out of order": sum(a > b for a, b in pairwise(theirs)),
        "ours lost": (wanted - ours).total(),
        "ours doubled": (ours - wanted).total(),
        "refused": refused,
        "warnings": warnings.count,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=200)
    parser.add_argument("--rate", type=int, default=200, help="the other's lines a second, at most")
    options, faults = parser.parse_args(), 0
    for way in WAYS:
        found: Counter[str] = Counter()
        for _ in range(options.edits // EDITS_A_NOTE):
            with tempfile.TemporaryDirectory() as scratch:
                found.update(measure(Path(scratch), way, options.rate))
        print(json.dumps({"the other program": way, **found}), flush=True)
        if way != "rewrites it whole":
            faults += sum(n for name, n in found.items() if name.endswith(("lost", "doubled")))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
