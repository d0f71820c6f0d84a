"""Embedding speed: the default embedder beside sentence-transformers, on the same model and cores.

    python benchmarks/embedding.py VAULT [--passages N] [--threads N]

It needs the sentence-transformers extra. The two take turns, so a busy machine slows both alike.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from vaultos.config import Config
from vaultos.index.build.documents import parse
from vaultos.index.build.passages import for_embedding
from vaultos.index.vectors.embedders import choose_embedder
from vaultos.vault.vault import Vault

PEER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS = 3

Runner = Callable[[list[list[str]]], Any]  # gives a row for each passage


def passages_of(vault: Vault, count: int) -> list[list[str]]:
    texts = [
        for_embedding(note.title, passage)
        for note in vault.notes()
        for passage in parse(note.path, note.encode()).passages
    ]
    return random.Random(0).sample(texts, min(count, len(texts)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare embedding speed.")
    parser.add_argument("vault", type=Path)
    parser.add_argument("--passages", type=int, default=256)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    texts = passages_of(Vault(arguments.vault), arguments.passages)
    with tempfile.TemporaryDirectory() as home:
        config = Config(Path(home))
        config.path.write_text(f"[embeddings]\nthreads = {arguments.threads}\n")
        ours = choose_embedder(config)
    torch.set_num_threads(arguments.threads)
    peer = SentenceTransformer(PEER_MODEL, device="cpu")

    def by_us(passages: list[list[str]]) -> np.ndarray:
        """As indexing does it, so with the vectors of the sentences."""
        return np.array([rows[0] for rows in ours.embed_passages(passages)])

    def by_peer(size: int, passages: list[list[str]]) -> Any:
        return peer.encode(["\n".join(parts) for parts in passages], batch_size=size)

    runners: dict[str, Runner] = {
        "vaultos": by_us,
        **{
            f"sentence-transformers, batches of {size}": partial(by_peer, size)
            for size in (1, 8, 32)
        },
    }
    first, second, *_ = (run(texts[:16]) for run in runners.values())
    print(f"Mean cosine between the two: {(first * second).sum(axis=1).mean():.3f}")
    for label, rates in measure(runners, texts).items():
        figures = "; ".join(
            f"{name}: {rate:.1f}" for name, rate in zip(runners, rates, strict=True)
        )
        print(f"Passages a {label}. {figures}. Ratio to the best: {rates[0] / max(rates[1:]):.2f}")


def measure(runners: dict[str, Runner], texts: list[list[str]]) -> dict[str, list[float]]:
    clocks = {"second": time.perf_counter, "CPU second": time.process_time}
    rates: dict[tuple[str, str], list[float]] = {}
    for _ in range(ROUNDS):
        for name, run in runners.items():
            started = {label: clock() for label, clock in clocks.items()}
            run(texts)
            for label, clock in clocks.items():
                rates.setdefault((label, name), []).append(len(texts) / (clock() - started[label]))
    return {label: [median(rates[label, name]) for name in runners] for label in clocks}


if __name__ == "__main__":
    main()
