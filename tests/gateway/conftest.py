"""Fixtures that run `serve` with one chat gateway."""

import pytest

from tests.gateway.contract import NOTES, Bench
from tests.gateway.memory import MemoryPlatform
from vaultos.gateway import backoff
from vaultos.gateway.chat import capture_queue, conversation, outbox_worker, turn_progress


@pytest.fixture
def memory():
    return MemoryPlatform()


@pytest.fixture
def platform(memory):
    """The in-memory platform. Each real platform's tests override this fixture."""
    return memory


@pytest.fixture
def bench_class():
    return Bench


@pytest.fixture
async def bench(bench_class, platform, make_vault, model, monkeypatch):
    """`serve` on the platform, with short pauses. The test starts it."""
    monkeypatch.setattr(backoff, "FIRST_DELAY", 0.01)
    monkeypatch.setattr(outbox_worker, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(turn_progress, "DRAFT_SECONDS", 0.01)
    monkeypatch.setattr(capture_queue, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(conversation, "ALBUM_SECONDS", 0.2)
    bench = bench_class(platform, make_vault(NOTES), model)
    yield bench
    await bench.stop()
