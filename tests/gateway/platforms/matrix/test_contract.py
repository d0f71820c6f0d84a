import pytest

from tests.gateway.contract import Contract


@pytest.mark.full
class TestContract(Contract):
    pass
