"""The daily budget, where a reply's cost is not known."""

import asyncio
from threading import Event

import pytest

from tests.polling import until
from tests.runtime.conftest import SOUL
from vaultos.providers.spend import Spend
from vaultos.testing.model_server import Reply
from vaultos.vault.settings import local_now

pytestmark = pytest.mark.anyio

PRICES = "prices = { input = 1000000, output = 0 }\n"


@pytest.fixture(autouse=True)
def budget(vault):
    vault.locate(SOUL).write_text("---\ndaily_budget_usd: 5\n---\nTerse.")


async def test_a_model_of_unknown_price_is_stopped(agent, model, config, monkeypatch, caplog):
    monkeypatch.setenv("LAB_KEY", "a-key-for-the-lab")
    config.path.write_text(model.config() + 'key_env = ["LAB_KEY"]\n')
    model.respond = lambda request: Reply("Hello.", usage=(200_000, 1))
    answers = [await agent.ask("Hello") for _ in range(3)]
    assert [answer.ending for answer in answers] == ["end", "end", "budget"]
    assert answers[0].usage.cost_usd is None and "assumes a high one" in caplog.text


@pytest.mark.parametrize(("prices", "ending"), [(PRICES, "budget"), ("", "end")])
async def test_an_interrupted_reply_counts_unless_it_is_free(
    agent, model, vault, config, prices, ending
):
    config.path.write_text(model.config() + prices)
    model.script(Reply("Never sent", hold=Event()), "Hello.")
    turn = asyncio.create_task(agent.ask("A story"))
    await until(lambda: model.requests)
    assert agent.interrupt()
    assert (await turn).ending == "interrupted"
    assert (await agent.ask("Hello")).ending == ending
    assert Spend(config, vault.root).known_cost(local_now(vault).date()) == 0


async def test_discarded_replies_count_once_even_if_the_turn_fails(agent, model, vault, config):
    config.path.write_text(model.config() + PRICES)
    model.script(
        Reply(usage=(1, 1)), Reply("Hello.", usage=(1, 1)), Reply(stop="refusal", usage=(3, 1))
    )
    assert (await agent.ask("Hello")).usage.cost_usd == 2
    with pytest.raises(Exception, match="declined"):
        await agent.ask("Again")
    assert Spend(config, vault.root).known_cost(local_now(vault).date(), "personal") == 5
