from contextlib import ExitStack

import pytest

from tests.tools.injection.world import World


@pytest.fixture
def world(make_vault, model, config, monkeypatch, by_keyword):
    """world(mode, files=..., properties=..., settings=..., ceiling=...), once in a test."""
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as stack:
        yield lambda *mode, **options: World(
            stack, make_vault, model, monkeypatch, *mode, **options
        )
