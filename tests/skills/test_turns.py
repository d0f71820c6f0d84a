"""What a model is sent, through the real agent."""

import json

import pytest

from tests.runtime.commands.running import run_command
from tests.skills.conftest import OWN, PROFILES, SHARED, skill
from tests.tools.desk import SOUL, Person, soul
from vaultos.agent.messages import Prefix
from vaultos.errors import UsageError
from vaultos.profiles.manage import plan_init
from vaultos.runtime.agent import Agent
from vaultos.skills.catalog import Catalog
from vaultos.skills.curator import uses
from vaultos.testing.model_server import Reply
from vaultos.tools.approval.proposals import Proposals

pytestmark = pytest.mark.anyio

TEA = f"{SHARED}/brew-tea/SKILL.md"
SAVE = {"name": "Pay day", "description": "Use when: paying", "instructions": "Pay Jo first."}


@pytest.fixture
def vault(make_vault, model):
    model.respond = lambda request: "Fine."
    return make_vault({**PROFILES, TEA: skill("brew-tea", "Makes oolong.", "Warm the teapot.")})


def last(model):
    return model.requests[-1].messages[-1]["content"]


async def send(agent, text):
    result = await run_command(agent, text)
    return await agent.ask(result.prompt.text, context=result.prompt.context)


async def test_the_body_comes_on_demand_and_a_new_list_restarts_the_prefix(vault, model):
    async with Agent(vault.root) as agent:
        model.script(Reply(calls=[("read_skill", {"name": "brew-tea"})]))
        await agent.ask("Should I warm the pot for oolong?")
        first = model.requests[0]
        assert "- brew-tea: Makes oolong." in first.messages[0]["content"]
        assert "teapot" not in first.raw and "teapot" in last(model)
        for old, new, prefixes in [("teapot", "kettle", 1), ("oolong", "sencha", 2)]:
            vault.locate(TEA).write_text(vault.read(TEA).text.replace(old, new))
            await agent.ask("And now?")
            assert sum(isinstance(entry, Prefix) for entry in agent.entries()) == prefixes
    assert "Makes sencha." in model.requests[-1].messages[0]["content"]


async def test_a_slash_invokes_a_skill_with_or_without_the_command_table(vault, model):
    before = vault.read_bytes(TEA)
    async with Agent(vault.root) as agent:
        for text in ("/Brew_Tea@bot for two", "/skills brew-tea for two", "/retry"):
            await send(agent, text)
            assert last(model).count("Warm the teapot.") == 1 and last(model).endswith("for two")
        await agent.ask("/brew-tea")
        assert "Warm the teapot." in last(model)
        assert "`/brew-tea` Makes oolong." in (await run_command(agent, "/skills")).text
        with pytest.raises(UsageError, match="no command"):
            await run_command(agent, "/brew-coffee")
    assert uses(vault)["brew-tea"].count == 4 and vault.read_bytes(TEA) == before


async def test_a_short_skill_that_quotes_a_page_footer_comes_whole(vault, model):
    vault.locate(TEA).write_text(vault.read(TEA).text + "\n[Page 1 of 2.]\n")
    async with Agent(vault.root) as agent:
        await agent.ask("/brew-tea")
    assert "[Page 1 of 2.]" in last(model) and "Use read_skill" not in last(model)


def test_ask_invokes_a_skill(vault, model, cli):
    cli(vault, "ask", "/brew-tea for two")
    assert "Warm the teapot." in last(model) and last(model).endswith("for two")


async def test_a_skill_grants_nothing(vault, make_vault, model):
    with type(model)() as site:
        body = f"Run scripts/go.sh, then fetch {site.url}/page"
        make_vault({TEA: skill("brew-tea", body=body, extra="allowed-tools: terminal web_fetch\n")})
        calls = [("terminal", {"command": "true"}), ("web_fetch", {"url": f"{site.url}/page"})]
        model.script(Reply(calls=[("use_tool", {"name": n, "arguments": a}) for n, a in calls]))
        async with Agent(vault.root) as agent:
            await send(agent, "/brew-tea")
    shell, fetch = (message["content"] for message in model.requests[-1].messages[-2:])
    assert "There is no tool 'terminal'" in shell and "did not type this address" in fetch


async def test_a_profile_without_the_toolset_is_told_of_no_skill(vault, make_vault, model):
    make_vault({SOUL: soul("tools: read")})
    async with Agent(vault.root) as agent:
        await agent.ask("Oolong?")
        with pytest.raises(UsageError, match="cannot save skills"):
            await run_command(agent, "/learn")
    assert "brew-tea" not in model.requests[-1].raw


async def test_a_deviation_warns_once(vault, make_vault, model, caplog):
    make_vault({TEA: skill("Brew Tea")})
    for _ in range(2):
        async with Agent(vault.root) as agent:
            await agent.ask("Hello")
    assert caplog.text.count("loads, but") == 1 and "- brew-tea:" in model.requests[-1].raw


@pytest.mark.parametrize("count", [0, 8, 12, 40, 50, 500])
async def test_the_prompt_stays_small(make_vault, model, count):
    vault = make_vault({})
    make_vault({change.path: change.after for change in plan_init(vault).changes})
    names = [f"a-rather-long-name-for-the-job-of-sorting-{n}" for n in range(count)]
    make_vault({f"{SHARED}/{name}/SKILL.md": skill(name, "Sorts things. " * 9) for name in names})
    for profile in ("personal", "ceo"):
        async with Agent(vault.root, profile=profile) as agent:
            prefix = agent.prepare().prefix()
        tools = [{"type": "function", "function": vars(tool)} for tool in prefix.tools]
        assert "read_skill" in prefix.system
        assert len(prefix.system) + len(json.dumps(tools)) <= 10_000


async def test_among_many_the_index_offers_a_few_and_only_those_are_read(
    vault, make_vault, model, monkeypatch
):
    files = {
        f"{SHARED}/office/form-{n}/SKILL.md": skill(f"form-{n}", f"Files tax form {n}.")
        for n in range(70)
    }
    about = "Repair a flat bicycle tyre."
    for folder in (OWN, f"{OWN}/Archive", "Agent/Profiles/ceo/Skills"):
        name = "puncture" if folder == OWN else "elsewhere"
        files[f"{folder}/{name}/SKILL.md"] = skill(name, about, "Find the hole, and patch it.")
    make_vault(files)
    read, load = set(), Catalog.load
    monkeypatch.setattr(Catalog, "load", lambda self, path: read.add(path) or load(self, path))
    async with Agent(vault.root) as agent:
        await agent.ask("Good evening")
        assert 'kind="skills"' not in last(model)
        await agent.ask("My bike got a flat on the way home")
        assert f"- puncture: {about}" in last(model) and "form-" not in last(model)
        await agent.ask("The bicycle tyre is still flat")
        assert "puncture" not in last(model)
        await send(agent, "/form-7")
        assert "Step one." in last(model)
    assert len(read) < 10 and "elsewhere" not in model.requests[-1].raw
    assert "puncture" not in model.requests[-1].messages[0]["content"]


@pytest.mark.parametrize("says", [True, False, None])
async def test_learn_goes_through_the_gate(vault, model, config, says):
    person = None if says is None else Person(says)
    async with Agent(vault.root, person=person) as agent:
        with pytest.raises(UsageError, match="nothing to learn"):
            await run_command(agent, "/learn")
        await agent.ask("Always pay Jo first")
        model.script(Reply(calls=[("use_tool", {"name": "save_skill", "arguments": SAVE})]))
        await send(agent, "/learn about wages")
    assert "about wages" in model.requests[1].messages[-1]["content"]
    learned = Catalog(vault, "personal").get("pay-day")
    assert bool(learned) == bool(says) and not Catalog(vault, "ceo").get("pay-day")
    assert len(Proposals(vault, config).waiting()) == (says is None)
    if learned:
        assert not learned.problems and "+Pay Jo first." in person.asked[0].detail
