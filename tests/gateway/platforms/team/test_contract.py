import pytest

from tests.gateway.contract import Contract

pytestmark = pytest.mark.full


class TestContract(Contract):
    pass
