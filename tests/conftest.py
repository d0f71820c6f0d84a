import gc
import io
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
from huggingface_hub.constants import HF_HUB_CACHE
from hypothesis import HealthCheck, settings

from tests.event_loop import free_event_loop  # noqa: F401
from tests.warm import vaultos_command
from tests.warm_server import warm_server
from vaultos.cli import app
from vaultos.config import Config
from vaultos.index.vectors import embedders
from vaultos.testing.model_server import ModelServer
from vaultos.vault.vault import Vault

EXAMPLE_VAULT = Path(__file__).parent.parent / "example-vault"
RAM_DISK = "/dev/shm"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A run in the background starts with Ctrl+C ignored, and its processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """What makes the workers, and the processes that they start, quicker."""
    sys.dont_write_bytecode = False
    if hasattr(config, "workerinput"):
        return
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # glibc would hand back, and fault in again, the megabytes that each index writer takes.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    if sys.platform == "linux":
        if has_ram_disk():  # where flushing a file costs nothing
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", RAM_DISK)
        stack = ExitStack()
        stack.enter_context(warm_server())
        config.add_cleanup(stack.close)


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests also wait for time-outs and other processes."""
    return (os.cpu_count() or 1) + 1


def has_ram_disk():
    """A container's is often too small, or runs no programs."""
    if not os.access(RAM_DISK, os.W_OK):
        return False
    disk = os.statvfs(RAM_DISK)
    return disk.f_bavail * disk.f_frsize > 2**31 and not disk.f_flag & os.ST_NOEXEC


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make a million lasting objects, which every full collection would walk."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.fixture
def tmp_path(request, tmp_path):
    """pytest's own, which may be in memory, unless the test is marked `full`."""
    if not request.node.get_closest_marker("full"):
        yield tmp_path
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # One level down, since a vault that has gone is looked for in the folders around it.
        (inner := Path(folder).resolve() / "test").mkdir()
        yield inner


@pytest.fixture(scope="session", autouse=True)
def shared_embedder():
    """The real model, downloaded once, loaded once, and run once for each text."""
    load, loaded = embedders.OnnxEmbedder._load, {}

    def load_once(self):
        files = tuple(map(self._file, embedders.ONNX_FILES))
        if files not in loaded:
            loaded[files] = load(self)
        return loaded[files]

    with tempfile.TemporaryDirectory() as home, suppress(embedders.EmbedderError):
        for name in embedders.ONNX_FILES:
            embedders.OnnxEmbedder(Config(Path(home)))._file(name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedders.OnnxEmbedder, "_load", load_once)
        patch.setattr(embedders, "_run", lru_cache(4096)(embedders._run))
        yield


@pytest.fixture(scope="session")
def lone_certificate(tmp_path_factory):
    file = tmp_path_factory.mktemp("tls") / "authority.pem"
    trustme.CA().cert_pem.write_to_path(file)
    return file


@pytest.fixture(autouse=True)
def isolated_device(request, tmp_path, monkeypatch, lone_certificate):
    """A scratch device folder and no keys, so that no test can make a paid call."""
    for name in list(os.environ):
        if name.startswith("VAULTOS_") and not name.startswith("VAULTOS_LIVE_"):
            monkeypatch.delenv(name)
        is_credential = name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL")) or name.startswith(
            ("AWS_", "ANTHROPIC_", "OPENAI_", "GOOGLE_")
        )
        if is_credential and not request.node.get_closest_marker("live"):
            monkeypatch.delenv(name, raising=False)
    if not any(map(request.node.get_closest_marker, ("live", "full"))):
        # Each HTTP client would read the system's certificates, and none is needed on loopback.
        monkeypatch.setenv("SSL_CERT_FILE", str(lone_certificate))
        # The system trash is in XDG_DATA_HOME only for files on the same disk as HOME.
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)
    monkeypatch.setenv("VAULTOS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))  # the system trash
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)  # the desktop's notifications
    monkeypatch.setenv("VAULTOS_NO_SERVICE", "1")
    monkeypatch.setenv("VAULTOS_NO_LOCAL_MODELS", "1")  # the developer's own are left alone
    monkeypatch.setenv("VAULTOS_NO_OCR", "1")  # as if its extra were not installed
    monkeypatch.setenv("VAULTOS_REVIEW", "off")  # or it would take replies from a test's script
    for pause in ("_BUSY_SECONDS", "_SAVE_SECONDS"):  # every note here is brand new
        monkeypatch.setattr(f"vaultos.vault.journal.files.{pause}", 0)
    monkeypatch.setattr(logging.getLogger("vaultos"), "handlers", [])  # `run` sets its own


@pytest.fixture
def config(tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    return Config()


@pytest.fixture
def model(config, monkeypatch):
    """A scripted model server, set as every agent's model over Chat Completions."""
    with ModelServer() as server:
        config.path.write_text(server.config("chat", context_window=100_000))
        monkeypatch.setenv("VAULTOS_MODEL", "lab/m")
        yield server
        assert not [request.rejected for request in server.requests if request.rejected]


@pytest.fixture
def by_keyword(monkeypatch):
    """No vectors are made, as in a large vault that was only just opened. It is also quick."""
    monkeypatch.setattr("vaultos.index.local.FEW_PASSAGES", 0)


@pytest.fixture
def anyio_backend():
    """With `pytestmark = pytest.mark.anyio`, a module's async tests run on asyncio."""
    return "asyncio"


@pytest.fixture
def make_vault(tmp_path):
    """make_vault({"Note.md": "text or bytes"}) writes those files and returns the Vault."""

    def make(files):
        root = tmp_path / "vault"
        root.mkdir(exist_ok=True)
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return Vault(root)

    return make


@pytest.fixture
def example_vault(tmp_path):
    return Vault(shutil.copytree(EXAMPLE_VAULT, tmp_path / "example-vault"))


@pytest.fixture
def cli(tmp_path):
    """cli(vault, "search", "tea") runs the real command, and checks its exit code.

    It is a fork of a warm process (see warm.py). With `fresh` or `env`, it is a new interpreter.
    """

    def run(vault, *arguments, code=0, stdin="", env=None, fresh=False):
        command = [sys.executable, "-m", "vaultos"] if fresh or env else vaultos_command()
        result = subprocess.run(
            [*command, *arguments, "--vault", str(vault.root)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            timeout=300,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == code, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def command(capsys, monkeypatch):
    """Like `cli`, but in this process."""

    def call(vault, *arguments, code=0, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        result = app.run([*arguments, "--vault", str(vault.root)])
        stdout, stderr = capsys.readouterr()
        assert result == code, stdout + stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return call
