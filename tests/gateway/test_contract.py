"""The adapter contract, run on the in-memory platform."""

import pytest

from tests.gateway.contract import Contract
from tests.gateway.memory import MemoryPlatform


class TestWithButtons(Contract):
    @pytest.fixture
    def platform(self):
        return MemoryPlatform()
