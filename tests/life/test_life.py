"""Nothing leaks and nothing is lost in ordinary life, and this test would notice if it did."""

import pytest

from tests.formats.sample import DEVICE
from tests.life.life import Life
from vaultos.config import Config
from vaultos.config.identity.records import name_by_path
from vaultos.config.identity.vaults import Vaults
from vaultos.memory.forgetting import ForgottenFacts
from vaultos.memory.provenance import SourceTracker
from vaultos.vault import note_kinds
from vaultos.vault.hiding import HidingCheck

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("by_keyword")]

STEPS = 50
FAULTS = {
    "answers outlive their notes": (
        SourceTracker,
        "hidden_in",
        lambda _, all: [set() for _ in all],
    ),
    "answers outlive their facts": (ForgottenFacts, "shown_in", lambda *_: []),
    "a quoted answer is not followed": (SourceTracker, "_withheld_from", lambda *_: set()),
    "copies are not hidden": (HidingCheck, "copies_hidden", lambda *_: False),
    "attachments are not hidden": (HidingCheck, "_hides_attachment", lambda *_: False),
    "a transcript is known by its path": (note_kinds, "_named_profile", lambda _: ""),
    "a vault is known by its path": (Vaults, "name_of", lambda _, root: name_by_path(root)),
    "words are redacted": (Config, "redact", lambda _, text: text.replace("postgres", "[removed]")),
}


@pytest.fixture
def live(tmp_path, model, config, monkeypatch):
    config.path.write_text(DEVICE + config.path.read_text())
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.delenv("VAULTOS_REVIEW")
    return lambda seed: Life(tmp_path / f"life{seed}/Vault", model, seed).live(STEPS)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.full) for n in (1, 2))])
async def test_ordinary_life(live, seed):
    await live(seed)


@pytest.mark.full
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_planted_fault_is_caught(live, monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(AssertionError, match=r"^(leaked|lost) "):
        for seed in range(6):
            await live(seed)
