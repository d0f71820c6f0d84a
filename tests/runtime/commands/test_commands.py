import pytest

from tests.runtime.commands.running import run_command
from tests.runtime.conftest import NOTES
from vaultos.agent.events import Notice
from vaultos.agent.messages import Context
from vaultos.errors import ConfigError, UsageError
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import Result
from vaultos.runtime.commands.table import commands_of
from vaultos.runtime.prompt import Prompt
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


@pytest.fixture
def vault(make_vault):
    return make_vault({**NOTES, "Agent/Profiles/ceo/SOUL.md": "You decide.", "Inbox/A.md": ""})


@pytest.fixture
async def agent(vault, model):
    async with Agent(vault.root) as opened:
        yield opened


async def shown(agent, text):
    return (await run_command(agent, text)).text


def logs(text):
    return [Reply(calls=[("append_note", {"path": "Log", "text": text})]), "Done."]


@pytest.mark.parametrize(
    "text",
    ["Hello", "/etc/hosts is wrong", "/Inbox is full", "/Tea.md is stale", "/", "/ 2", "a /new"],
)
async def test_a_message_is_not_a_command(agent, text):
    assert await run_command(agent, text) == Result(prompt=Prompt(text))


async def test_mistakes_name_the_way_out(agent):
    with pytest.raises(UsageError, match="Did you mean /model"):
        await run_command(agent, "/modle x")
    with pytest.raises(UsageError, match="takes nothing"):
        await run_command(agent, "/new idea for a class")
    with pytest.raises(UsageError, match="no turn"):
        await run_command(agent, "/retry")
    assert "/undo" in await shown(agent, " /HELP@some_bot ")


async def test_a_door_can_remove_commands(agent):
    fewer = {name: row for name, row in commands_of(agent.extensions).items() if name != "profile"}
    assert "/profile" not in (await run_command(agent, "/help", table=fewer)).text
    with pytest.raises(UsageError):
        await run_command(agent, "/profile ceo", table=fewer)


async def test_new_resume_and_branch(agent, model):
    model.respond = lambda request: "Noted."
    await agent.ask("About apples")
    first = agent.session
    await run_command(agent, "/new")
    await agent.ask("About pears")
    assert "apples" not in model.requests[-1].raw
    listed = await shown(agent, "/resume")
    assert "apples" in listed and "pears" not in listed
    with pytest.raises(UsageError, match="1 to 1"):
        await run_command(agent, "/resume 2")
    assert "**You:** About apples" in await shown(agent, "/resume 1") and agent.session == first

    before = agent.vault.read_bytes(first)
    await run_command(agent, "/branch")
    await agent.ask("More")
    assert "apples" in model.requests[-1].raw and agent.vault.read_bytes(first) == before


async def test_retry_keeps_what_was_attached_and_says_that_changes_stand(agent, model):
    forwarded = Context("forward", "From a stranger", outside=True)
    model.script(*logs("One"), "Again.")
    await agent.ask("Log oolong", context=[forwarded])
    result = await run_command(agent, "/retry")
    assert result.prompt == Prompt("Log oolong", (), (forwarded,)) and "/undo" in result.text
    await agent.ask("Other words")
    assert "Log oolong" not in model.requests[-1].raw
    assert await run_command(agent, "/retry Third") == Result("", Prompt("Third"), switched=True)


async def test_undo_keeps_to_this_conversation_and_tells_the_model(agent, model, vault):
    model.script(*logs("Mine"))
    await agent.ask("Log it")
    async with Agent(vault.root) as other:
        assert "no change" in await shown(other, "/undo")
        model.script(Reply(calls=[("write_note", {"path": "B.md", "content": "B"})]), "Done.")
        await other.ask("Write")
    assert "Restored `Log.md`" in await shown(agent, "/undo")
    assert vault.read("Log.md").text == "First line\n" and vault.can_read("B.md")
    assert "no change" in await shown(agent, "/undo")
    model.script("I see.")
    await agent.ask("So?")
    assert "undid" in model.requests[-1].raw


async def test_undo_says_what_it_had_to_keep(agent, model, vault):
    model.script(*logs("Its words"))
    await agent.ask("Log it")
    vault.locate("Log.md").write_text("First line\n\nIts words, and mine\n")
    assert "Could not undo" in await shown(agent, "/undo")
    assert "and mine" in vault.read("Log.md").text


async def test_model_and_profile(agent, model):
    model.respond = lambda request: "Yes."
    with pytest.raises(ConfigError, match="ANTHROPIC_API_KEY"):
        await run_command(agent, "/model anthropic/claude-sonnet-5-6")
    assert "`lab/m`" in await shown(agent, "/model")
    await run_command(agent, "/model lab/other")
    await agent.ask("About quinces")
    assert model.requests[-1].body["model"] == "other"

    with pytest.raises(ConfigError, match="ceo, personal"):
        await run_command(agent, "/profile chef")
    assert agent.session and "`personal` (current)" in await shown(agent, "/profile")
    await run_command(agent, "/profile ceo")
    await agent.ask("Hello")
    assert "You decide." in model.requests[-1].raw and "quinces" not in model.requests[-1].raw


async def test_context_and_compact(agent, model):
    assert "of 100,000 tokens" in await shown(agent, "/context") and not agent.session
    assert await shown(agent, "/compact") == "Nothing was compacted."
    model.script("Long. " * 500, "Three minutes.", "They spoke of tea.")
    await agent.ask("Hello")
    await agent.ask("How long does oolong steep?")
    assert "[[Tea" in (await shown(agent, "/context")).partition("Recalled for")[2]
    events = []
    await run_command(agent, "/compact", events.append)
    assert isinstance(events[0], Notice) and "- Summary:" in await shown(agent, "/context")


@pytest.mark.parametrize(
    ("setting", "turn", "whole"),
    [
        ("prices = { input = 10, output = 100 }", "$0.0400", "$0.0600"),
        ('key_env = "LAB_KEY"', "cost unknown", "cost unknown"),
    ],
)
async def test_usage(agent, model, config, monkeypatch, setting, turn, whole):
    monkeypatch.setenv("LAB_KEY", "not-a-real-key")
    config.path.write_text(model.config(context_window=100_000) + setting)
    model.script(Reply("A", usage=(1000, 100)), Reply("B", usage=(2000, 200)))
    await agent.ask("One")
    await agent.ask("Two")
    assert (await shown(agent, "/usage")).splitlines()[:3] == [
        f"- **Last turn:** 2,000 tokens in, 200 out, {turn}",
        f"- **Conversation:** 3,000 tokens in, 300 out, {whole}",
        f"- **Today:** 3,000 tokens in, 300 out, {whole}",
    ]


async def test_a_narrow_profile_and_its_person_are_told_what_it_sees(agent, make_vault, model):
    make_vault({"Agent/Profiles/shop/SOUL.md": "---\nread: [Business]\n---\nYou sell."})
    assert "may read only `Business`, which the vault lacks" in await shown(agent, "/profile shop")
    model.script("Nothing yet.")
    await agent.ask("How are sales?")
    assert "you see only: Business." in model.requests[-1].raw
    make_vault({"Business/Sales.md": ""})
    for name in ("ceo", "shop"):
        assert "lacks" not in await shown(agent, f"/profile {name}")
