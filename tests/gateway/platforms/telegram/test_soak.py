import pytest

from tests.gateway.platforms.telegram.soak import soak


@pytest.mark.parametrize(
    ("messages", "kills"), [(30, 1), pytest.param(1000, 20, marks=pytest.mark.full)]
)
def test_each_message_is_in_the_vault_once_and_in_order(tmp_path, messages, kills):
    result = soak(tmp_path, messages, kills, seed=7)
    assert result["faults"] == []
    assert result["messages"] == messages
