"""Fuzz the parsers in tests/fuzz/targets.py, and look for input on which they are slow.

    pip install atheris
    python -m benchmarks.fuzz coverage [--seconds 60] [TARGET...]
    python -m benchmarks.fuzz repeats [TARGET...]

`coverage` lets atheris put texts together, for that much CPU time a target. `repeats` repeats each
piece, alone and in seeded pairs, and reports those whose time grows faster than their length.
Either exits with 1 if it finds anything.
"""

import argparse
import logging
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from random import Random

SIZES = (8000, 32_000, 128_000)  # characters
PAIRS = 150
ONCE_SLOW = (("---\n", "\n"), ("<", " "), ("", "![["))
GROWTH = 8  # for four times the length; linear is 4, and quadratic 16
NOTICEABLE, PATIENCE = 0.05, 10  # seconds of CPU


def interrupt(*details: object) -> None:
    raise KeyboardInterrupt  # no parser catches this


def timed(run: Callable[[str], object], text: str) -> float:
    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    start = time.process_time()
    try:
        with suppress(KeyboardInterrupt):
            run(text)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.process_time() - start


def coverage(name: str, seconds: float) -> None:
    """Ends the process, as libFuzzer cannot be stopped and started again."""
    import atheris

    with atheris.instrument_imports(include=["vaultos"], enable_loader_override=False):
        from tests.fuzz.targets import TARGETS

    target, runs, faults = TARGETS[name], count(1), set()
    end = time.process_time() + seconds

    def attempt(data: bytes) -> None:
        text, fault = target.text_of(data), ""
        try:
            fault = "slow" if timed(target.run, text) > 1 else ""
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
        if fault and fault not in faults:
            faults.add(fault)
            print(f"  {fault}: {text!r}", flush=True)
        if (done := next(runs)) and time.process_time() > end:
            print(f"{name}: {done:,} texts, {len(faults)} faults", flush=True)
            from tests.fuzz.targets import scratch

            scratch().cleanup()
            os._exit(bool(faults))

    atheris.Setup([name, "-max_len=60", "-len_control=20", "-verbosity=0", "-seed=1"], attempt)
    atheris.Fuzz()


def shapes(pieces: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """An opening, and what is repeated after it."""
    random = Random(1)
    yield from (("", piece) for piece in dict.fromkeys(pieces))
    yield from ONCE_SLOW
    for _ in range(PAIRS):
        yield random.choice(pieces), random.choice(" \na1")
        yield "", random.choice(pieces) + random.choice(pieces)


def growth(run: Callable[[str], object], opening: str, unit: str) -> str:
    """Empty unless the time grows too fast at each step. One jump is a change of method."""
    times: list[float] = []
    for size in SIZES:
        times.append(timed(run, f"{opening}{unit * (size // len(unit))}a"))
        if times[-1] >= PATIENCE:
            break
        if times[1:] and times[-1] < max(NOTICEABLE, times[-2] * GROWTH):
            return ""
    return ", then ".join(f"{seconds:.2f} s" for seconds in times)


def repeats(name: str) -> bool:
    from tests.fuzz.targets import TARGETS

    target, tried, faults = TARGETS[name], 0, 0
    for opening, unit in shapes(target.pieces):
        tried += 1
        try:
            fault = growth(target.run, opening, unit)
        except Exception as error:
            fault = repr(error)[:80]
        if fault:
            faults += 1
            print(f"  {opening!r} + {unit!r} repeated: {fault}", flush=True)
    print(f"{name}: {tried} shapes, {faults} faults", flush=True)
    return bool(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", choices=("coverage", "repeats"))
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    if options.mode == "coverage" and len(options.targets) == 1:
        coverage(options.targets[0], options.seconds)
    from tests.fuzz.targets import TARGETS

    names = options.targets or list(TARGETS)
    if options.mode == "repeats":
        return any([repeats(name) for name in names])  # noqa: C419
    command = [sys.executable, "-m", "benchmarks.fuzz", "coverage", f"--seconds={options.seconds}"]
    return max(bool(subprocess.run([*command, name]).returncode) for name in names)


if __name__ == "__main__":
    sys.exit(main())
