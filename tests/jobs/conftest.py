"""Fixtures for the tests of jobs."""

import pytest

from tests.gateway.conftest import bench, bench_class, memory, platform  # noqa: F401
from tests.jobs.device import Device


@pytest.fixture
def device(make_vault, model, config):
    device = Device(make_vault, config)
    yield device
    device.close()
