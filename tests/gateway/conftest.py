import pytest

from tests.gateway.contract import NOTES, Bench
from tests.gateway.memory import MemoryPlatform
from vaultos.gateway import failures
from vaultos.gateway.chat import activity, capture_queue, conversation, sender


@pytest.fixture
def memory():
    return MemoryPlatform()


@pytest.fixture
def platform(memory):
    """Each platform's folder has its own."""
    return memory


@pytest.fixture
def bench_class():
    return Bench


@pytest.fixture
async def bench(bench_class, platform, make_vault, model, monkeypatch):
    """`serve` on the platform, with short pauses. The test starts it."""
    monkeypatch.setattr(failures, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(sender, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(activity, "DRAFT_SECONDS", 0.01)
    monkeypatch.setattr(capture_queue, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(conversation, "ALBUM_SECONDS", 0.2)
    bench = bench_class(platform, make_vault(NOTES), model)
    yield bench
    await bench.stop()
