"""Real Ollama and llama.cpp servers, with SmolLM2-135M-Instruct.

Ollama calls its makers as it starts, so each server runs where there is only loopback.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from huggingface_hub import snapshot_download

from tests.polling import eventually

HERE = Path(__file__).parent
SANDBOX = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--die-with-parent"]
# Tests run side by side, and servers that each take every core slow one another a hundredfold.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
MODELFILE = "FROM .\nPARAMETER num_thread 1\nPARAMETER temperature 0\n"


@contextmanager
def serving(command, port, log, **variables):
    if not (shutil.which(command[0]) and shutil.which("bwrap")):
        pytest.skip(f"install {command[0]} and bubblewrap")
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("wb") as output:
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        process = subprocess.Popen(
            [*SANDBOX, sys.executable, HERE / "relay.py", str(descriptor), str(port), *command],
            env={"PATH": os.environ["PATH"], **ONE_THREAD, **variables},
            pass_fds=[descriptor],
            stdout=output,
            stderr=output,
        )
    client = httpx2.Client(base_url=url, timeout=600, trust_env=False)

    def is_ready():
        with suppress(httpx2.HTTPError):
            return client.get("/v1/models").is_success

    try:
        eventually(is_ready)
        yield SimpleNamespace(url=url, client=client, log=lambda: log.read_text(errors="replace"))
    finally:
        client.close()
        process.kill()
        process.wait()


def keep_first_layer(weights):
    """Cut the model to one layer of its thirty. Its tokens and its window stay the same."""
    config = json.loads((weights / "config.json").read_text())
    (weights / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 1}))
    with (weights / "model.safetensors").open("r+b") as file:
        size = int.from_bytes(file.read(8), "little")
        tensors = json.loads(file.read(size))
        kept = {name: at for name, at in tensors.items() if not re.search(r"layers\.[1-9]", name)}
        file.seek(8)
        file.write(json.dumps(kept).encode().ljust(size))


@pytest.fixture(scope="session")
def ollama_home(tmp_path_factory):
    """A home folder with `smol`, the model as it comes, and `smol-tools`.

    That has a template with tools, and is cut short: on one core, the whole model takes over ten
    minutes to read a long conversation. Set WHOLE_MODEL=1 to wait for it.
    """
    home = tmp_path_factory.mktemp("ollama")
    weights = home / "weights"
    with serving(["ollama", "serve"], 11434, home / "log", HOME=str(home)) as server:

        def create(name, more=""):
            (weights / "Modelfile").write_text(MODELFILE + more)
            variables = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": server.url}
            subprocess.run(["ollama", "create", name], cwd=weights, env=variables, check=True)
            shown = server.client.post("/api/show", json={"model": name}).json()
            (home / f"{name}.gguf").symlink_to(re.search("^FROM (.*)", shown["modelfile"], re.M)[1])

        files = ["*.json", "merges.txt", "model.safetensors"]
        cached = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)
        shutil.copytree(cached, weights)  # Ollama refuses the cache's symlinks
        create("smol")
        if not os.environ.get("WHOLE_MODEL"):
            keep_first_layer(weights)
        create("smol-tools", f'TEMPLATE """{(HERE / "tools.gotmpl").read_text()}"""\n')
    shutil.rmtree(weights)
    yield home
    shutil.rmtree(home)


@pytest.fixture
def ollama(ollama_home, tmp_path):
    """A fresh Ollama. Its one setting makes it log each prompt as the model gets it."""
    variables = {"HOME": str(ollama_home), "OLLAMA_DEBUG": "2"}
    with serving(["ollama", "serve"], 11434, tmp_path / "ollama.log", **variables) as server:
        yield server


@pytest.fixture
def llamacpp(ollama_home, tmp_path):
    """llamacpp(name) runs llama-server with 4,096 tokens, on the GGUF file that Ollama made."""

    def start(name):
        command = ["llama-server", "--model", ollama_home / f"{name}.gguf", "--alias", name]
        command += ["--ctx-size", "4096", "--threads", "1", "--temp", "0"]
        command += ["--chat-template-file", HERE / "tools.jinja"] if name == "smol-tools" else []
        return serving(command, 8080, tmp_path / "llama.log")

    return start
