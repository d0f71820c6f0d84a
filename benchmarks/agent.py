"""The agent's own overhead beside Hermes Agent, against a model that answers at once.

    python benchmarks/agent.py --hermes PATH [--vault FOLDER] [--runs N]

Hermes calls outside hosts by default, so run this where only loopback is reachable, once the
embedding model has been downloaded. docs/internals/benchmarks.md has the command and the method.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import vaultos
from vaultos.testing.model_server import ModelServer, Received, Reply

VAULTOS = str(Path(sys.executable).with_name("vaultos"))
QUESTION = "Why did we stop opening on Sundays?"
STEPS = 10
MEASURES = {
    "system prompt and tool schemas, characters": None,
    "start to first request, ms": 0.5,
    "between tool steps, ms": 0.1,
}


def measure(
    command: list[str], tool: str, files: list[str], env: dict[str, str], server: ModelServer
) -> list[float]:
    """One turn that reads each file in a step of its own."""
    steps: list[Received] = []

    def respond(request: Received) -> Reply | str:
        if not request.body.get("tools"):  # a title or the like, beside the turn
            return "Done."
        steps.append(request)
        return (
            Reply(calls=[(tool, {"path": files[len(steps) - 1]})])
            if len(steps) <= STEPS
            else "Done."
        )

    server.respond = respond
    started = time.time()
    subprocess.run(command, env=env, cwd=env["HOME"], check=True, capture_output=True)
    if len(steps) != STEPS + 1:
        sys.exit(f"{command[0]} made {len(steps)} requests, not {STEPS + 1}.")
    size = len(steps[0].messages[0]["content"]) + len(json.dumps(steps[0].body["tools"]))
    gaps = [later.at - earlier.at for earlier, later in pairwise(steps)]
    return [size, (steps[0].at - started) * 1000, median(gaps) * 1000]


def set_up(home: Path, server: ModelServer) -> dict[str, str]:
    from huggingface_hub.constants import HF_HUB_CACHE

    for name in ("vaultos", "hermes"):
        (home / name).mkdir(parents=True)
    (home / "vaultos/config.toml").write_text(server.config(context_window=128_000))
    model = {"provider": "custom", "base_url": f"{server.url}/v1", "default": "m"}
    (home / "hermes/config.yaml").write_text(
        json.dumps({"model": {**model, "context_length": 128_000}})
    )
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "HF_HUB_CACHE": HF_HUB_CACHE,
        "HERMES_HOME": str(home / "hermes"),
        "VAULTOS_HOME": str(home / "vaultos"),
        "VAULTOS_MODEL": "lab/m",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hermes", required=True, help="the hermes command")
    parser.add_argument(
        "--vault", type=Path, default=Path(__file__).parent.parent / "example-vault"
    )
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    compileall.compile_dir(Path(vaultos.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        root = Path(shutil.copytree(options.vault, Path(scratch, "vault")))
        env = set_up(Path(scratch, "home"), server) | {"VAULTOS_VAULT": str(root)}
        notes = [note for note in sorted(root.rglob("*.md")) if "Agent" not in note.parts]
        files = [str(note) for note in notes if "private" not in note.read_text()][:STEPS]
        ours, theirs = [], []
        try:
            subprocess.run([VAULTOS, "index"], env=env, check=True, capture_output=True)
            for _ in range(options.runs + 1):  # the first of each only warms the caches
                ours.append(measure([VAULTOS, "ask", QUESTION], "read_note", files, env, server))
                theirs.append(
                    measure([options.hermes, "-z", QUESTION], "read_file", files, env, server)
                )
        finally:
            subprocess.run([VAULTOS, "stop"], env=env, capture_output=True)
    print("| Measure | vaultos | Hermes | Ratio | Target |\n|---|---|---|---|---|")
    for at, (name, target) in enumerate(MEASURES.items()):
        mine, peer = (median(run[at] for run in runs[1:]) for runs in (ours, theirs))
        print(f"| {name} | {mine:,.0f} | {peer:,.0f} | {mine / peer:.2f} | {target or '10,000'} |")


if __name__ == "__main__":
    main()
