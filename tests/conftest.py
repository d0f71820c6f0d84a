import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from vaultos.config import Config
from vaultos.testing.model_server import ModelServer
from vaultos.vault.vault import Vault

EXAMPLE_VAULT = Path(__file__).parent.parent / "example-vault"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_device(request, tmp_path, monkeypatch):
    """A scratch device folder and no keys, so that no test can make a paid call."""
    for name in list(os.environ):
        if name.startswith("VAULTOS_") and not name.startswith("VAULTOS_LIVE_"):
            monkeypatch.delenv(name)
        is_credential = name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL")) or name.startswith(
            ("AWS_", "ANTHROPIC_", "OPENAI_", "GOOGLE_")
        )
        if is_credential and not request.node.get_closest_marker("live"):
            monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("VAULTOS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))  # the system trash
    monkeypatch.setenv("VAULTOS_NO_SERVICE", "1")
    monkeypatch.setenv("VAULTOS_REVIEW", "off")  # or it would take replies from a test's script
    monkeypatch.setattr(
        "vaultos.vault.journal.files._BUSY_SECONDS", 0
    )  # every note here is brand new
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
    """cli(vault, "search", "tea") runs the real command, and checks its exit code."""

    def run(vault, *arguments, code=0, stdin="", env=None):
        result = subprocess.run(
            [sys.executable, "-m", "vaultos", *arguments, "--vault", str(vault.root)],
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
