import subprocess
import sys
from datetime import date

import pytest

from tests.polling import eventually
from vaultos.agent.messages import Usage
from vaultos.providers.spend import Spend

MONDAY, TUESDAY = date(2026, 12, 21), date(2026, 12, 22)


@pytest.fixture
def spend(config, tmp_path):
    return Spend(config, tmp_path / "vault")


def test_totals_for_a_day_profile_and_model(spend):
    assert spend.total(MONDAY) == Usage()
    spend.record("personal", "a/x", Usage(10, 1, 5, 2, 0.5), MONDAY)
    assert spend.total(MONDAY) == Usage(10, 1, 5, 2, 0.5)
    spend.record("ceo", "a/y", Usage(20, 2, cost_usd=0.25), MONDAY)
    spend.record("ceo", "a/y", Usage(40, 4, cost_usd=1), TUESDAY)
    assert spend.total(MONDAY) == Usage(30, 3, 5, 2, 0.75)
    assert spend.total(MONDAY, "ceo") == spend.by_model(MONDAY)["a/y"] == Usage(20, 2, 0, 0, 0.25)
    assert spend.total(TUESDAY) == Usage(40, 4, cost_usd=1)
    assert spend.total(TUESDAY, "personal") == Usage()


def test_an_unknown_price_does_not_hide_the_known_ones_from_the_budget(spend):
    spend.record("personal", "a/x", Usage(cost_usd=None), MONDAY)
    spend.record("personal", "a/x", Usage(cost_usd=3), MONDAY)
    assert (spend.total(MONDAY).cost_usd, spend.known_cost(MONDAY)) == (None, 3)


def test_unknown_costs_are_estimated_apart_from_the_known(spend):
    spend.record("personal", "a/x", Usage(1_000_000, cost_usd=None), MONDAY)  # as earlier versions
    spend.record("personal", "a/y", Usage(5, cost_usd=None), MONDAY, estimate_usd=2)
    spend.record("personal", "a/y", Usage(cost_usd=3), MONDAY)
    assert (spend.known_cost(MONDAY), spend.estimated_cost(MONDAY)) == (3, 17)
    assert spend.has_reached(20, MONDAY, "personal") and not spend.has_reached(20, MONDAY, "ceo")
    assert not any(spend.has_reached(budget, MONDAY, "personal") for budget in (20.01, None))


def test_a_line_torn_by_a_crash_loses_only_itself(spend, config):
    spend.record("personal", "a/x", Usage(1), MONDAY)
    with next(config.home.rglob("*.jsonl")).open("ab") as file:
        file.write(b'\n{"profile": "pers\xff')
    spend.record("personal", "a/x", Usage(2), MONDAY)
    assert spend.total(MONDAY).input_tokens == 3


def test_processes_record_at_once(spend, tmp_path):
    program = f"""
from pathlib import Path
from vaultos.agent.messages import Usage
from vaultos.config import Config
from vaultos.providers.spend import Spend
spend = Spend(Config(), Path({str(tmp_path / "vault")!r}))
for _ in range(100):
    spend.record("personal", "a/x", Usage(1), "{MONDAY}")
"""
    writers = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(3)]

    def have_ended():
        spend.total(MONDAY)  # reading part of the file must not lose the rest
        return all(writer.poll() is not None for writer in writers)

    eventually(have_ended)
    assert spend.total(MONDAY).input_tokens == 300
