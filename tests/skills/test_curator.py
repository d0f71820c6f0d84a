import json
import os
import time

import pytest

from tests.skills.conftest import OWN, PROFILES, SHARED, skill, snapshot
from tests.tools.desk import HOME
from vaultos.runtime.agent import Agent
from vaultos.skills.catalog import Catalog
from vaultos.skills.curator import MAX_PROPOSALS, curate, curate_if_due
from vaultos.testing.model_server import Reply
from vaultos.tools.approval.proposals import Proposals

STEPS = "Boil fresh water, warm the pot, add two spoons of leaves, wait three minutes and pour."


@pytest.fixture
def aged(make_vault):
    def make(extras, folder=SHARED, **others):
        files = {f"{folder}/{n}/SKILL.md": skill(n, n, n, extra) for n, extra in extras.items()}
        vault = make_vault({**PROFILES, **files, **others})
        for path in files:
            os.utime(vault.locate(path), (time.time() - 100 * 86400,) * 2)
        return vault

    return make


@pytest.mark.anyio
async def test_only_what_nobody_needs_is_proposed_for_the_archive(aged, model, config, run):
    others = {
        f"{HOME}/Jobs/Yearly.md": "---\nskills: [yearly]\n---\n",
        f"{SHARED}/fresh/SKILL.md": skill("fresh"),
        f"{SHARED}/idle/scripts/go.sh": "true",
    }
    vault = aged({"idle": "", "used": "", "yearly": "", "kept": "pinned: true\n"}, **others)
    model.script(Reply(calls=[("read_skill", {"name": "used"})]), "Done.")
    async with Agent(vault.root) as agent:
        await agent.ask("Go")
    rows = json.loads(run(vault, "skill", "list", "--json").out)
    assert [(row["name"], row["uses"]) for row in rows if row["last_used"]] == [("used", 1)]
    before = snapshot(vault)
    [proposal] = json.loads(run(vault, "skill", "curate", "--json").out)
    assert proposal["summary"] == f"Archive the skill {SHARED}/idle"
    assert before.items() <= snapshot(vault).items() and not curate(vault, config)
    run(vault, "proposal", "accept", proposal["id"])
    assert "idle" not in Catalog(vault).by_name and not curate(vault, config)
    for file in ("SKILL.md", "scripts/go.sh"):
        assert vault.read_bytes(f"{SHARED}/Archive/idle/{file}") == before[f"{SHARED}/idle/{file}"]


def test_a_merge_loses_no_line_and_never_crosses_profiles(make_vault, config):
    lesser = skill("chai", body=f"{STEPS}\n\n- Add milk.\n  - Cold")
    vault = make_vault(
        {
            **PROFILES,
            f"{OWN}/tea/SKILL.md": skill("tea", body=f"{STEPS}\n\nThen wait and pour the pot."),
            f"{OWN}/chai/SKILL.md": lesser,
            f"{SHARED}/brew/SKILL.md": skill("brew", body=STEPS),
        }
    )
    [proposal] = curate(vault, config)
    Proposals(vault, config).accept(proposal.id)
    merged = vault.read(f"{OWN}/tea/SKILL.md").text
    assert merged.count(STEPS) == 1 and merged.endswith("chai\n\n- Add milk.\n  - Cold\n")
    assert vault.read(f"{OWN}/Archive/chai/SKILL.md").text == lesser


def test_it_does_not_nag(aged, config):
    vault = aged({f"idle{n}": "" for n in range(MAX_PROPOSALS + 1)})
    first = curate_if_due(vault, config)
    assert len(first) == MAX_PROPOSALS and not curate(vault, config)
    for proposal in first:
        Proposals(vault, config).reject(proposal.id)
    assert not curate_if_due(vault, config)
    assert len(curate(vault, config)) == 1
