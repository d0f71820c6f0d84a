"""Makes something happen at a chosen step of the work: just before or after a call to the disk."""

import sys
import threading
from contextlib import contextmanager

WRITING = {
    *("fsync", "link", "mkdir", "rename", "replace", "rmdir", "unlink"),
    *("BufferedWriter.write", "Connection.commit", "Connection.execute", "IndexWriter.commit"),
}
READING = {"BufferedReader.read", "FileIO.read", "fstat"}


class Steps:
    def __init__(self, number, action, calls):
        self.taken, self.happened = 0, False
        self._number, self._action, self._calls = number, action, calls

    def __call__(self, frame, event, function):
        if event in ("c_call", "c_return") and function.__qualname__ in self._calls:
            self.taken += 1
            if self.taken == self._number:
                self.happened = True
                self._action()


@contextmanager
def at_step(number, action, calls=WRITING):
    """Step 0 never comes, which counts them."""
    steps = Steps(number, action, calls)
    threading.setprofile(steps)
    sys.setprofile(steps)
    try:
        yield steps
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
