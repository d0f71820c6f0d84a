"""Real Ollama and llama.cpp servers, with SmolLM2-135M-Instruct.

Ollama calls its makers as it starts, so each server runs where there is only loopback.
"""

import os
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


@pytest.fixture(scope="session")
def ollama_home(tmp_path_factory):
    """A home folder with the model twice: `smol` as it comes, and `smol-tools` with tools."""
    home = tmp_path_factory.mktemp("ollama")
    with serving(["ollama", "serve"], 11434, home / "log", HOME=str(home)) as server:
        files = ["*.json", "merges.txt", "model.safetensors"]
        weights = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)
        shutil.copytree(weights, home / "weights")  # Ollama refuses the cache's symlinks
        template = (HERE / "tools.gotmpl").read_text()
        for name, modelfile in {
            "smol": "FROM .\nPARAMETER num_thread 1\nPARAMETER temperature 0\n",
            "smol-tools": f'FROM smol\nTEMPLATE """{template}"""\n',
        }.items():
            (home / "weights/Modelfile").write_text(modelfile)
            variables = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": server.url}
            create = ["ollama", "create", name]
            subprocess.run(create, cwd=home / "weights", env=variables, check=True)
    shutil.rmtree(home / "weights")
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
    """llamacpp(*flags) runs llama-server with 4,096 tokens, on the GGUF file that Ollama made."""
    gguf = max((ollama_home / ".ollama/models/blobs").iterdir(), key=lambda p: p.stat().st_size)
    command = ["llama-server", "--model", gguf, "--alias", "smol", "-c", "4096", "--threads", "1"]
    return lambda *flags: serving([*command, *flags], 8080, tmp_path / "llama.log")
