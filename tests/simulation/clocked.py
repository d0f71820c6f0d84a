"""The real command line, on the clock that a Simulation keeps in a file."""

import json
import os
import runpy
import time
from pathlib import Path
from threading import Thread

import time_machine

FOLDER = "TESTS_SIMULATION"  # the variable that names the folder with these two files
OFFSET, TICK = "offset", "tick"


def write_whole(file, value):
    (draft := file.with_suffix(".new")).write_text(json.dumps(value))
    draft.replace(file)


def _follow(file, traveller, offset):
    while True:
        time.sleep(0.02)
        if offset != (offset := json.loads(file.read_text())):
            traveller.move_to(time_machine.escape_hatch.time.time() + offset)


def _report_ticks(file):
    """After each tick of the scheduler, say when it began and whether any run is going."""
    from vaultos.jobs.scheduler import Scheduler

    tick = Scheduler.tick

    def reported(self, now):
        was_busy, pending = bool(self._busy), tick(self, now)
        write_whole(file, {"at": now.timestamp(), "busy": was_busy or bool(pending)})
        return pending

    Scheduler.tick = reported


if __name__ == "__main__":
    folder = Path(os.environ[FOLDER])
    offset = json.loads((folder / OFFSET).read_text())
    traveller = time_machine.travel(time.time() + offset).start()
    Thread(target=_follow, args=(folder / OFFSET, traveller, offset), daemon=True).start()
    _report_ticks(folder / TICK)
    runpy.run_module("tests.doors.hurried", run_name="__main__")
