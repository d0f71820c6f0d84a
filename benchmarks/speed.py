"""Speed and memory of the index and its service, beside qmd. Linux only: it reads /proc.

    python benchmarks/speed.py SET --qmd PATH [--work FOLDER] [--skip-large] [--vault PATH]
                               [--only first-index|service|conversations]

SET is a retrieval set of about 5,000 documents (see sets.py). Vaults, vectors and a scratch HOME
are kept in the work folder, so a second run embeds nothing. The service's memory is higher in the
run that embeds, so compare it only between runs of one kind.

The tenfold vault's notes each join halves of two documents, and its passages' vectors are noise
around the queries' vectors. A query is timed by the caller, across the socket. Idle CPU time is
that of the second half of a minute without requests. docs/internals/benchmarks.md has the figures.
"""

import argparse
import compileall
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, quantiles
from unittest.mock import patch

import conversations
import numpy as np
from sets import read_questions, write_vault

import vaultos
from vaultos.config import Config
from vaultos.index.connect import open_index
from vaultos.index.local import LocalIndex
from vaultos.index.service import control
from vaultos.index.types import SearchRequest
from vaultos.index.vectors.embedders import choose_embedder
from vaultos.vault.vault import Vault

VAULTOS = str(Path(sys.executable).with_name("vaultos"))
INDEX_RUNS, COMMAND_RUNS, SAVES, IDLE_SECONDS = 3, 20, 10, 30
CONVERSATION_QUERIES = 100
PARTS = ("first-index", "service", "conversations")

Row = tuple[
    str, str, str, bool | None
]  # the measure, the figure, the target, and whether it is met


def timed(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def first_index(root: Path) -> float:
    """From no index and no service."""
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, VAULTOS_HOME=home):
        try:
            return timed(run, VAULTOS, "index", "--keyword-only", "--vault", root)
        finally:
            control.stop(root, Config())


def first_qmd_index(qmd: str, root: Path) -> float:
    for folder in (".cache/qmd", ".config/qmd"):
        shutil.rmtree(Path.home() / folder, ignore_errors=True)
    return timed(run, qmd, "collection", "add", root, "--name", "notes")


def compare_commands(qmd: str, root: Path, queries: list[str]) -> Iterator[Row]:
    ours, theirs = [], []
    for query in queries[: COMMAND_RUNS + 1]:
        ours.append(timed(run, VAULTOS, "search", query, "-n", 10, "--json", "--vault", root))
        theirs.append(timed(run, qmd, "search", query, "-n", 10, "--json"))
    yield beside("`vaultos search`, hybrid, whole process", ours[1:], theirs[1:], 1 / 3)


def beside(measure: str, ours: list[float], theirs: list[float], most: float) -> Row:
    ratio = median(ours) / median(theirs)
    figure = f"{median(ours):.3f} s against {median(theirs):.3f} s: {ratio:.2f}"
    return measure, figure, f"{most:.2f} of qmd", ratio <= most


def service_process(root: Path) -> Path:
    return Path("/proc", str(control.running_info(root, Config())["pid"]))


def cpu_seconds(process: Path) -> float:
    user, system = (process / "stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def query_times(root: Path, queries: list[str]) -> tuple[float, float, str]:
    """Median and p95 in milliseconds, with the trip across the socket, and the two in words."""
    index = open_index(Vault(root), Config())
    pending, hits = index.update().pending, index.search(SearchRequest(queries[0])).hits
    if pending or not any(hit.similarity for hit in hits):
        raise SystemExit("The vectors are missing, so this would not be a hybrid search.")
    before = cpu_seconds(service_process(root))
    times = [1000 * timed(index.search, SearchRequest(query)) for query in queries]
    cpu = 1000 * (cpu_seconds(service_process(root)) - before) / len(queries)
    middle, p95 = median(times), quantiles(times, n=20)[-1]
    return middle, p95, f"median {middle:.1f} ms, p95 {p95:.1f} ms; mean CPU time {cpu:.1f} ms"


def save_to_found(root: Path) -> Iterator[Row]:
    index, note, draft = open_index(Vault(root), Config()), root / "Saved.md", root / "Saved.tmp"

    def save_and_find(word: str) -> None:
        draft.write_text(f"Remember to water the {word} before the frost.\n")
        draft.replace(note)
        while not any(word in hit.text for hit in index.search(SearchRequest(word)).hits):
            if time.time() - note.stat().st_mtime > 60:
                raise SystemExit("A saved note was never found.")

    try:
        times = [timed(save_and_find, f"quince{time.time_ns()}") for _ in range(SAVES)]
    finally:
        note.unlink()
    figure = f"median {median(times):.2f} s, worst {max(times):.2f} s"
    yield "From saving a note to finding it", figure, "1 s", max(times) <= 1


def footprint(root: Path, query: str) -> Iterator[Row]:
    process = service_process(root)
    time.sleep(IDLE_SECONDS)
    before = cpu_seconds(process)
    time.sleep(IDLE_SECONDS)
    used = cpu_seconds(process) - before
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    now, peak = (int(status[name].split()[0]) * 1024 / 1e6 for name in ("VmRSS", "VmHWM"))
    yield "The service's memory", f"{now:.0f} MB, peak {peak:.0f} MB", "600 MB", peak <= 600
    # The system counts in ticks of 10 ms, so one tick cannot be told from none.
    yield "Its CPU time while idle", f"{used:.2f} s in {IDLE_SECONDS} s", "none", used < 0.015
    index = open_index(Vault(root), Config())
    figure = f"{1000 * timed(index.search, SearchRequest(query)):.0f} ms"
    yield "The first query after that minute", figure, "", None


def write_tenfold(source: Path, root: Path) -> None:
    """Ten notes for each one: its first half, then the second half of another."""
    if root.exists():
        return
    chance = random.Random(0)
    notes = {file.stem: file.read_text("utf-8").split(" ") for file in sorted(source.glob("*.md"))}
    for copy in range(10):
        (root / str(copy)).mkdir(parents=True)
        others = chance.sample(list(notes.values()), len(notes))
        for (name, words), other in zip(notes.items(), others, strict=True):
            text = " ".join(words[: len(words) // 2] + other[len(other) // 2 :])
            (root / str(copy) / f"{name}-{copy}.md").write_text(text, "utf-8")


def add_synthetic_vectors(root: Path, queries: list[str]) -> None:
    """Noise around the real vectors of the queries, so that they cluster as real ones do."""
    embedder, chance = choose_embedder(Config()), np.random.default_rng(0)
    centres = embedder.embed(queries)

    def invent(parts: list[str]) -> np.ndarray:
        """A row for the passage and, if it has several sentences, one for each."""
        shape = len(parts) if len(parts) > 2 else 1, centres.shape[1]
        rows = chance.choice(centres) + chance.normal(0, 0.06, shape).astype(np.float32)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    index = LocalIndex(Vault(root), Config())
    index.refresh()
    with patch.object(type(embedder), "embed_passages", lambda _, each: list(map(invent, each))):
        while index.embed_pending(50_000):
            pass
    index.close()


def first_indexes(qmd: str, root: Path) -> tuple[list[float], list[float]]:
    runs = [(first_index(root), first_qmd_index(qmd, root)) for _ in range(INDEX_RUNS)]
    return [ours for ours, _ in runs], [theirs for _, theirs in runs]


def measure_first_index(
    qmd: str, root: Path, tenfold: Path | None, real: Path | None
) -> Iterator[Row]:
    if real:
        yield beside("First keyword index of a real vault", *first_indexes(qmd, real), 0.35)
    ours, theirs = first_indexes(qmd, root)
    yield beside("First keyword index", ours, theirs, 1 / 2)
    if tenfold:
        seconds = first_index(tenfold)
        growth = seconds / median([*ours, first_index(root)])
        yield (
            "Ten times the notes",
            f"{seconds:.1f} s: {growth:.1f} times",
            "12 times",
            growth <= 12,
        )


def measure_service(
    qmd: str, root: Path, tenfold: Path | None, queries: list[str]
) -> Iterator[Row]:
    first_qmd_index(qmd, root)
    try:
        middle, _, figure = query_times(root, queries)
        yield "One hybrid query in the service", figure, "median 25 ms", middle <= 25
        yield from compare_commands(qmd, root, queries)
        yield from save_to_found(root)
        yield from footprint(root, queries[0])
    finally:
        control.stop(root, Config())
    if tenfold:
        add_synthetic_vectors(tenfold, queries)
        try:
            _, p95, figure = query_times(tenfold, queries)
        finally:
            control.stop(tenfold, Config())
        yield "The query at ten times the notes", figure, "p95 150 ms", p95 <= 150


def measure_conversations(source: Path, root: Path, queries: list[str]) -> Iterator[Row]:
    conversations.write_transcripts(source, root)
    times = conversations.search_times(root, queries[:CONVERSATION_QUERIES])
    middle, p95 = median(times), quantiles(times, n=20)[-1]
    name = f"`search_conversations` among {conversations.TRANSCRIPTS:,} transcripts"
    yield name, f"median {middle:.3f} s, p95 {p95:.3f} s", "p95 0.3 s", p95 <= 0.3


def measure(options: argparse.Namespace, work: Path) -> Iterator[Row]:
    root, parts = work / "notes", options.only or PARTS
    write_vault(options.set, root)
    queries = [question.text for question in read_questions(options.set)]
    is_large = not options.skip_large and set(parts) != {"conversations"}
    if tenfold := work / "tenfold" if is_large else None:
        write_tenfold(root, tenfold)
    if "first-index" in parts:
        real = options.vault and options.vault.resolve()
        yield from measure_first_index(options.qmd, root, tenfold, real)
    if "service" in parts:
        yield from measure_service(options.qmd, root, tenfold, queries)
    if "conversations" in parts:
        yield from measure_conversations(options.set, work / "conversations", queries)


def use_scratch_home(home: Path) -> None:
    """Both tools find their folders as they would for a person. Only the model cache is shared."""
    from huggingface_hub.constants import HF_HUB_CACHE

    home.mkdir(parents=True, exist_ok=True)
    for name in list(os.environ):
        if name.startswith(("VAULTOS_", "XDG_", "QMD_")) or name == "PYTHONDONTWRITEBYTECODE":
            del os.environ[name]
    os.environ.update(HOME=str(home), HF_HUB_CACHE=HF_HUB_CACHE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("set", type=Path)
    parser.add_argument("--qmd", required=True, help="the qmd command")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "vaultos-speed"))
    parser.add_argument("--skip-large", action="store_true", help="leave out the tenfold vault")
    parser.add_argument("--vault", type=Path, help="a real vault to index too; it is only read")
    parser.add_argument("--only", action="append", choices=PARTS, help="measure only these rows")
    options = parser.parse_args()
    work = options.work.resolve()
    use_scratch_home(work / "home")
    compileall.compile_dir(Path(vaultos.__file__).parent, quiet=1)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start\n")
    print("| Measure | Figure | Target | |\n|---|---|---|---|")
    for *cells, is_met in measure(options, work):
        verdict = {True: "met", False: "**missed**", None: ""}[is_met]
        print("|", " | ".join([*cells, verdict]), "|", flush=True)


if __name__ == "__main__":
    main()
