"""Kill vaultos at random moments of edits, moves, undo, captures, jobs and indexing.

    python -m benchmarks.crashes [--kills 500] [--seed 1]

About half of the processes die at a random call to the disk, and the others after a random delay.
After half of the killed commands a line is typed into a note, and some restarts are killed too.
It exits with 1 unless:

- straight after a kill, each note is a whole version of itself;
- after the next start, the notes equal those worked out without vaultos, byte for byte, with the
  change made in full or not at all, and made if it was acknowledged;
- a capture that is delivered again is there once, and a job's slot has one entry, one message and
  at most one write;
- the index is never rebuilt as damaged, and in the end gives the same hits as a fresh one.

docs/internals/benchmarks.md has the figures.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from tests.vault.journal.kills.crashes import KINDS, crash


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=KINDS, action="append", help="a kind of work")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the vault")
    options = parser.parse_args()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        result = crash(folder, options.kills, options.seed, options.only or KINDS)
    print(json.dumps({**result, "seconds": round(time.monotonic() - started)}, indent=2))
    sys.exit(bool(result["fault"]))


if __name__ == "__main__":
    main()
