"""onnxruntime makes a device id, and queues reports, unless it is told not to in time."""

import os

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from vaultos.child import run_python


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "person").mkdir()
    # onnxruntime is quiet by itself where these say that it runs in CI.
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI", "GITHUB_ACTIONS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)
    return home


def test_embedding_starts_no_telemetry(home, make_vault, cli):
    assert "none pending" in cli(make_vault({"Tea.md": "Oolong."}), "index", fresh=True).stdout
    assert not list(home.rglob(".onnxruntime"))


@pytest.mark.anyio
async def test_nor_does_a_child_process(home):
    assert "ORT_DISABLE_TELEMETRY" not in os.environ
    await run_python("It", ["-c", "import onnxruntime"], b"")
    assert not list(home.rglob(".onnxruntime"))
