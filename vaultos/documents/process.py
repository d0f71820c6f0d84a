"""The child process in which documents are parsed, so that none can hang or crash vaultos.

One child serves many files, since importing a parser takes longer than most files do.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from vaultos.child import NO_WINDOW
from vaultos.config import NO_TELEMETRY
from vaultos.documents.content import Content, ParserUnavailable

# For one file, or for one page by OCR. The seconds are the processor's, so that a busy or sleeping
# computer does not make a sound file fail.
MAX_SECONDS = 60.0
MAX_MEMORY = 2 * 2**30

_COMMAND = (sys.executable, "-P", "-m", __name__)
_GIVE_UP_SECONDS = 1800  # by the clock. It ends a child that hangs without using the processor.
_CHECK_SECONDS = 0.05
_EXIT_SECONDS = 10
_NICENESS = 10
_ANSWER = b"vaultos answer\n"  # precedes each, as a site's start-up script may print too


class ParserProcess:
    """A child that starts with the first file, and again after one has ended it. For one thread."""

    def __init__(self, in_background: bool = False) -> None:
        self._in_background = in_background
        self._child: subprocess.Popen[bytes] | None = None
        self._talker = ThreadPoolExecutor(1)

    def parse(self, name: str, data: bytes, page: int = 0) -> Content:
        """Parse a file or, given a page, read that by OCR."""
        try:
            child = self._child = self._child or self._start()
            watched = psutil.Process(child.pid)
            since = _seconds_used(watched)
        except (OSError, psutil.Error) as error:
            self._stop()
            raise ParserUnavailable(f"The document reader cannot start: {error}") from error
        answer = self._talker.submit(_ask, child, (name, data, page))
        if excess := _watch(watched, since, answer):
            self._stop()
            return Content(
                problem=f"takes more than {excess} to read. It is damaged, or too large."
            )
        if answer.exception():
            with suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_SECONDS)
            status = self._stop()
            if status in (0, 1, -signal.SIGTERM):  # it failed to start, or was told to stop
                raise ParserUnavailable(f"The document reader ended while it read {name}.")
            return Content(
                problem="crashes the reader. Open it in its own program, and save it again."
            )
        if isinstance(result := answer.result(), Content):
            return result
        raise ParserUnavailable(f"{name} cannot be read until vaultos is reinstalled: {result}.")

    def close(self) -> None:
        self._stop()
        self._talker.shutdown()

    def _start(self) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(
            (*_COMMAND, str(os.getpid())),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | NO_TELEMETRY,
            cwd=Path(sys.executable).anchor,  # not a vault, whose files could pass for modules
            start_new_session=True,  # or Ctrl+C would look like a crash
            creationflags=NO_WINDOW,
        )
        if self._in_background:
            with suppress(psutil.Error):
                level = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", _NICENESS)
                psutil.Process(child.pid).nice(level)
        return child

    def _stop(self) -> int:
        """End the child, and return its exit status."""
        child, self._child = self._child, None
        if not child:
            return 0
        with suppress(psutil.Error):
            for each in _family(psutil.Process(child.pid)) if child.poll() is None else ():
                each.kill()
        with suppress(OSError), child:  # which closes the pipes, and waits
            pass
        return child.wait()


def _ask(child: subprocess.Popen[bytes], request: tuple[str, bytes, int]) -> Content | str:
    assert child.stdin and child.stdout
    pickle.dump(request, child.stdin)
    child.stdin.flush()
    for line in child.stdout:
        if line.endswith(_ANSWER):
            break
    answer: Content | str = pickle.load(child.stdout)
    return answer


def _watch(child: Any, since: float, answer: Future[Content | str]) -> str:
    """Wait for the answer. If the child passes a limit first, return that limit."""
    while not wait([answer], _CHECK_SECONDS).done:
        with suppress(psutil.Error):
            if _seconds_used(child) - since > MAX_SECONDS:
                return f"{MAX_SECONDS:g} seconds"
            if sum(each.memory_info().rss for each in _family(child)) > MAX_MEMORY:
                return f"{MAX_MEMORY // 2**20:,} MB of memory"
    return ""


def _seconds_used(child: Any) -> float:
    return float(sum(sum(each.cpu_times()[:2]) for each in _family(child)))


def _family(child: Any) -> list[Any]:
    """The child's processes. On Windows, a virtual environment's Python starts the real one."""
    return [*child.children(), child] if os.name == "nt" else [child]


def _end_with(parent: int) -> None:
    """End this process once its parent is gone, since nobody then holds it to its limits."""
    with suppress(psutil.Error):
        watched = psutil.Process(parent)
        while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
            time.sleep(10 * _CHECK_SECONDS)
    os._exit(1)


def main() -> None:
    """The child's entry point. It ends when its input does."""
    from vaultos.documents.parse import parse, parse_scan

    threading.Thread(target=_end_with, args=(int(sys.argv[1]),), daemon=True).start()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library may print
    while True:
        name, data, page = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(_GIVE_UP_SECONDS, exit=True)
        answer: Content | str
        try:
            answer = parse_scan(name, data, page) if page else parse(name, data)
        except ImportError as error:
            answer = str(error)
        faulthandler.cancel_dump_traceback_later()
        answers.write(_ANSWER + pickle.dumps(answer))
        answers.flush()


if __name__ == "__main__":
    with suppress(EOFError):
        main()
