"""Time and memory of the vault's queries at 30,000 notes, beside an earlier release. Not Windows.

    python benchmarks/queries.py [--baseline CHECKOUT] [--notes 30000] [--only ROW ...]

Each row is a whole process, on a vault that large_vault.py makes. Cold is its first run on a new
device, which fills the metadata cache; warm is the median of the next five. The cold runs and the
baseline's are slow, so two go at once. The warm ones go alone. The `move_note` tool is called
through a profile's toolbox, with no model, and with no index to update.
docs/internals/benchmarks.md has the figures.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from large_vault import MOVABLE, make_vault

CHECKOUT = Path(__file__).resolve().parent.parent
WARM_RUNS = 5
MAX_MEGABYTES = 500
SETTLE_SECONDS = 2.1  # the cache keeps nothing of a file newer than that

QUERY = "TABLE status, rating, mood WHERE rating >= 5 OR mood = 5 SORT file.mtime DESC LIMIT 50"
# It uses only names that the baseline has too.
CALL_TOOL = """
import asyncio, gc, json, sys, types
gc.set_threshold(100_000)  # as the `vaultos` command does
from vaultos import ToolContext
from vaultos.agent.messages import ToolCall
from vaultos.cli.options import open_vault
from vaultos.profiles.profile import load_profile
from vaultos.tools.registry import all_toolsets
from vaultos.tools.toolbox import Toolbox
from vaultos.vault.journal import Turn

vault, config = open_vault(None)
profile = load_profile(vault, config)
turn = Turn("benchmark", "turn", profile.name)
index = types.SimpleNamespace(refresh=lambda paths: None)
context = ToolContext(vault.scoped(profile.scope), config, profile, index, turn)
call = ToolCall("", "move_note", json.dumps({"path": sys.argv[1], "to": sys.argv[2]}))
result = asyncio.run(Toolbox(all_toolsets(config), context).run(call)).result
sys.exit(0 if vault.can_read(sys.argv[2]) else result.text)
"""


class Row(NamedTuple):
    """One measured command."""

    name: str
    target: float  # seconds, warm
    arguments: tuple[str, ...]  # Python's
    moves: int = -1  # if it moves a note: the first of two in MOVABLE, one for each checkout
    in_baseline: bool = True


ROWS = (  # the slowest first, so that the two cores finish together
    Row("lint", 10, ("-m", "vaultos", "lint")),
    Row("move_note tool", 1.5, ("-c", CALL_TOOL), moves=0),
    Row("base", 1.5, ("-m", "vaultos", "base", "Best")),
    Row("query", 1.5, ("-m", "vaultos", "query", QUERY), in_baseline=False),
    Row("note move", 1.5, ("-m", "vaultos", "note", "move"), moves=2),
    Row("note info", 0.7, ("-m", "vaultos", "note", "info", Path(MOVABLE[4]).stem)),
    Row("tasks", 0.7, ("-m", "vaultos", "tasks")),
)


class Cost(NamedTuple):
    """What one process took."""

    seconds: float
    cpu_seconds: float
    megabytes: float


class Runner:
    """Runs one row with one checkout, on a device of its own."""

    def __init__(self, row: Row, checkout: Path, work: Path) -> None:
        self.row, self.work = row, work
        self.environment = {
            **{k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"},
            "PYTHONPATH": str(checkout),
            "PYTHONPYCACHEPREFIX": str(work / "bytecode"),
            "VAULTOS_HOME": tempfile.mkdtemp(dir=work),
            "VAULTOS_VAULT": str(work / "vault"),
            "VAULTOS_NO_SERVICE": "1",
        }
        note = MOVABLE[row.moves + (checkout != CHECKOUT)]
        self.names = [note, note.replace("Harbour", "Quay")] if row.moves >= 0 else []

    def run(self) -> Cost:
        command = [sys.executable, "-P", *self.row.arguments, *self.names]
        self.names.reverse()
        with tempfile.TemporaryFile() as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                command, env=self.environment, stdout=subprocess.DEVNULL, stderr=errors
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            errors.seek(0)
            message = errors.read().decode(errors="replace")
        # `lint` exits with 1 when it finds a problem.
        if process.returncode and (self.row.name != "lint" or "error" in message.lower()):
            sys.exit(f"{self.row.name} failed: {message}")
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, peak)

    def warm(self) -> Cost:
        costs = [self.run() for _ in range(WARM_RUNS)]
        seconds, cpu_seconds, megabytes = zip(*costs, strict=True)
        return Cost(median(seconds), median(cpu_seconds), max(megabytes))


def prepare(work: Path, notes: int, rows: list[Row], baseline: Path | None) -> list[Runner]:
    """Make the vault, and return a runner for each row, and then for each that the baseline has."""
    make_vault(work / "vault", notes)
    soul = work / "vault/Agent/Profiles/personal/SOUL.md"
    soul.parent.mkdir(parents=True)
    soul.write_text("You help.\n")
    time.sleep(SETTLE_SECONDS)
    runners = [Runner(row, CHECKOUT, work) for row in rows]
    return runners + [Runner(row, baseline, work) for row in rows if baseline and row.in_baseline]


def describe(row: Row, before: Cost | None, cold: Cost, warm: Cost) -> list[str]:
    def beside_baseline(cost: Cost) -> str:
        ratio = f" ({cost.cpu_seconds / before.cpu_seconds:.3f})" if before else ""
        return f"{cost.cpu_seconds:.2f}{ratio}"

    is_met = warm.seconds <= row.target and max(cold.megabytes, warm.megabytes) < MAX_MEGABYTES
    return [
        f"`{row.name}`",
        f"{before.cpu_seconds:.1f}" if before else "",
        beside_baseline(cold),
        beside_baseline(warm),
        f"{warm.seconds:.2f}",
        f"{row.target}, {'met' if is_met else 'MISSED'}",
        " / ".join(f"{cost.megabytes:.0f}" if cost else "-" for cost in (before, cold, warm)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baseline", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--notes", type=int, default=30_000)
    parser.add_argument("--only", nargs="+", choices=[row.name for row in ROWS])
    options = parser.parse_args()
    baseline = options.baseline and options.baseline.resolve()
    if baseline and (baseline == CHECKOUT or not (baseline / "vaultos").is_dir()):
        parser.error(f"{baseline} is not another checkout of vaultos.")
    rows = [row for row in ROWS if not options.only or row.name in options.only]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        work = Path(folder)
        # A run on a tiny vault compiles every module, so that no measured run does.
        (work / "tiny").mkdir()
        (work / "bytecode").mkdir()
        (work / "tiny/bytecode").symlink_to(work / "bytecode")
        list(pool.map(Runner.run, prepare(work / "tiny", 100, rows, baseline)))
        runners = prepare(work, options.notes, rows, baseline)
        first = list(pool.map(Runner.run, runners))
        before = {runners[at].row: first[at] for at in range(len(rows), len(runners))}
        print(f"{options.notes:,} notes. In brackets: as a share of the baseline's CPU time.\n")
        print("| | Baseline, CPU s | Cold, CPU s | Warm, CPU s | Warm, s | Target, s | Peak MB |")
        print("|---" * 7 + "|")
        for row, runner, cold in zip(rows, runners, first, strict=False):
            time.sleep(SETTLE_SECONDS)
            print("|", " | ".join(describe(row, before.get(row), cold, runner.warm())), "|")


if __name__ == "__main__":
    main()
