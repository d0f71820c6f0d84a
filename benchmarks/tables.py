"""Time and memory of `vaultos table` on 100,000 rows, beside pandas and DuckDB. Not Windows.

    python benchmarks/tables.py [--rows 100000] [--peers PYTHON]

PYTHON is an interpreter that has pandas and duckdb. Each figure is the median of five whole
processes, taken in turns, and each answer is checked against the exact sum.
docs/internals/benchmarks.md has the figures.
"""

import argparse
import csv
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from pathlib import Path
from statistics import median

import openpyxl

CHECKOUT = Path(__file__).resolve().parent.parent
RUNS = 5
TARGET_SECONDS = 2
HEADER = ["Invoice", "Date", "Customer", "Region", "Quantity", "Price", "Amount"]
SUM = "SELECT sum(Amount) FROM t"
PANDAS = "import pandas; print(pandas.read_csv('clean.csv').Amount.sum())"
DUCKDB = (
    "import duckdb; print(duckdb.sql('SELECT sum(Amount) FROM \"clean.csv\"').fetchall()[0][0])"
)


def make_files(folder: Path, count: int) -> Decimal:
    """Write the same sales three ways, and return their sum."""
    pick = random.Random(1).randint
    rows = []
    for number in range(count):
        quantity, price = pick(1, 40), Decimal(pick(1, 99_999)).scaleb(-2)
        day, customer = f"2026-{pick(1, 12):02}-{pick(1, 28):02}", f"Café {pick(1, 900)}"
        rows.append([f"{number:06}", day, customer, "NESW"[pick(0, 3)], quantity, price])
        rows[-1].append(quantity * price)
    total = sum(row[-1] for row in rows)
    with (folder / "clean.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([HEADER, *rows])
    with (folder / "saved.csv").open("w", encoding="cp1252", newline="") as stream:
        lines = [[*row[:5], *map(in_euros, row[5:])] for row in rows]
        foot = ["Summe", *[""] * 5, in_euros(total)]
        csv.writer(stream, delimiter=";").writerows([["Verkäufe"], [], HEADER, *lines, foot])
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [HEADER, *rows]:
        sheet.append(row)
    book.save(folder / "book.xlsx")
    return total


def in_euros(amount: Decimal) -> str:
    return f"{amount:,} €".translate(str.maketrans(",.", ".,"))


def run(command: list[str], work: Path) -> tuple[float, float, float, Decimal]:
    """Seconds, CPU seconds, the largest process's megabytes, and the last number printed."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | {
        "PYTHONPATH": str(CHECKOUT),
        "PYTHONPYCACHEPREFIX": str(work / "bytecode"),
        "VAULTOS_HOME": str(work / "home"),
        "VAULTOS_VAULT": str(work / "vault"),
    }
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=work / "vault", env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        printed = output.read()
    if process.returncode:
        sys.exit(printed)
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    answer = re.findall(r"^(?:\| )?([0-9.]+)(?: \|)?$", printed, re.MULTILINE)[-1]
    return seconds, usage.ru_utime + usage.ru_stime, peak, Decimal(answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--peers", help="a Python that has pandas and duckdb")
    options = parser.parse_args()
    table = [sys.executable, "-P", "-m", "vaultos", "table", "--sql", SUM]
    commands = {
        "vaultos, clean CSV": [*table, "clean.csv"],
        "vaultos, CSV with a title, a total and `1.234,50 €`": [*table, "saved.csv"],
        "vaultos, `.xlsx`": [*table, "book.xlsx"],
    }
    if options.peers:
        commands["pandas, clean CSV"] = [options.peers, "-c", PANDAS]
        commands["DuckDB, clean CSV"] = [options.peers, "-c", DUCKDB]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "vault/.obsidian").mkdir(parents=True)
        # In a child, since a process starts with the peak memory of its parent.
        with ProcessPoolExecutor(1) as pool:
            total = pool.submit(make_files, work / "vault", options.rows).result()
        # The first round compiles the modules.
        rounds = [[run(each, work) for each in commands.values()] for _ in range(RUNS + 1)][1:]
    print(f"{options.rows:,} rows. The target for a CSV file is {TARGET_SECONDS} s.\n")
    print("| | s | CPU s | Peak MB | Error of the sum |\n" + "|---" * 5 + "|")
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, cpu_seconds, megabytes, answer = map(median, zip(*runs, strict=True))
        error = f"{abs(answer - total):.0e}" if answer != total else "none"
        print(f"| {name} | {seconds:.2f} | {cpu_seconds:.2f} | {megabytes:.0f} | {error} |")


if __name__ == "__main__":
    main()
