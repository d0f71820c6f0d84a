"""What the person deletes or edits does not come back by any way."""

import shutil

import pytest

from tests.memory.conftest import MEMORY, USER, ask_once, memories, remembering
from vaultos.agent.messages import Prefix, UserMessage
from vaultos.memory.forgetting import WITHHELD
from vaultos.memory.ledger import Ledger, saved_row
from vaultos.memory.withholding import HistoryFilter
from vaultos.profiles.profile import load_profile
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

FACT = "The person's gym locker code is 4471."
SEARCH = Reply(calls=[("search_conversations", {"query": "locker code door gym"})])


def sent(model):
    return model.requests[-1].raw


def test_a_fact_outlives_the_device_folder_but_not_its_note(vault, model, config, cli):
    model.respond = lambda request: "Fine."
    model.script(remembering("The person is allergic to penicillin."))
    cli(vault, "ask", "I can't take penicillin, I'm allergic")
    settings = config.path.read_text()
    shutil.rmtree(config.home)
    config.home.mkdir()
    config.path.write_text(settings)
    question = "Which antibiotics should I avoid?"
    ask_once(vault, question)
    assert "penicillin" in sent(model)
    model.script(
        Reply(calls=[(t, {"query": "penicillin"}) for t in ("search", SEARCH.calls[0][0])])
    )
    ask_once(vault, question, profile="ceo")
    assert "allergic" not in sent(model)
    vault.locate(*memories(vault)).unlink()
    ask_once(vault, question)
    assert "penicillin" not in sent(model)


@pytest.fixture
async def told(by_keyword, agent, model):
    """Two conversations: one tells the fact, and one recalls it and repeats it later."""
    model.script(remembering(FACT), "Noted: 4471.", "Three minutes.")
    await agent.ask("4471 opens my door at the baths")
    await agent.ask("How long does oolong steep?")
    first = agent.session
    await agent.new()
    model.script("It is 4471. Enjoy the swim.", "Still 4471.")
    await agent.ask("What is my gym locker code?")
    assert FACT in sent(model)
    await agent.ask("Pardon?")
    return first, agent.session


@pytest.mark.parametrize("how", ["deleted", "edited"])
async def test_it_is_withheld_from_resumed_and_searched_transcripts(told, agent, model, vault, how):
    model.script(SEARCH)
    await agent.new()
    await agent.ask("Look it up")
    assert "4471" in sent(model)
    searched = agent.session
    file = vault.locate(*memories(vault))
    if how == "deleted":
        file.unlink()
    else:
        file.write_text(file.read_text().replace("is 4471", "is 9000"))
    for session, kept in zip((*told, searched), ("oolong steep", "Pardon", "Look"), strict=True):
        await agent.resume(session)
        model.script(SEARCH)
        await agent.ask("What is my gym locker code?")
        # A conversation's name is its first message, and only a link to it would show that.
        assert "4471" not in sent(model) and kept in sent(model)
        assert ("9000" in sent(model)) == (how == "edited")
        assert "4471" in vault.read(session).text


async def test_the_person_can_tell_it_anew_and_delete_it_again(told, agent, model, vault):
    for _ in range(2):
        vault.locate(*memories(vault)).unlink()
        model.script("I do not know your locker code.")
        await agent.ask("What is my gym locker code?")
        assert "4471" not in sent(model)
        restarts = sum(isinstance(entry, Prefix) for entry in agent.entries())
        await agent.ask("My gym locker code is 4471")
        model.script(remembering(FACT))
        await agent.ask("Keep that")
        assert "My gym locker code is 4471" in sent(model) and "do not know" in sent(model)
        assert sum(isinstance(entry, Prefix) for entry in agent.entries()) == restarts


async def test_a_summary_is_made_without_it(told, agent, model, vault):
    vault.locate(*memories(vault)).unlink()
    await agent.resume(told[0])
    start = len(model.requests)
    assert await agent.compact()
    assert model.requests[start:] and not any("4471" in r.raw for r in model.requests[start:])


async def test_a_superseded_fact_is_not_recalled_and_its_turn_stays(told, agent, model):
    model.script(remembering("The person's gym locker code is 9000.", replaces=FACT))
    await agent.ask("It has changed to 9000")
    await agent.resume(told[0])
    await agent.ask("Hello")
    assert "4471 opens my door" in sent(model)
    await agent.new()
    await agent.ask("What is my gym locker code?")
    assert "9000" in sent(model) and "4471" not in sent(model)


@pytest.mark.parametrize("where", ["pinned", "by hand"])
async def test_a_pinned_or_handwritten_fact_goes_too(by_keyword, agent, model, vault, where):
    path = USER if where == "pinned" else f"{MEMORY}/Gym.md"
    if where == "pinned":
        model.script(remembering(FACT, pin="user"))
        await agent.ask("Pin my code")
        await agent.new()
    else:
        vault.locate(MEMORY).mkdir()
        vault.locate(path).write_text(FACT)
    model.script("4471.")
    await agent.ask("Gym locker?")
    assert FACT in sent(model)
    vault.locate(path).unlink()
    await agent.ask("Pardon?")
    assert "4471" not in sent(model)


async def test_a_search_names_its_sources_which_can_be_hidden_later(told, agent, model, vault):
    await agent.new()
    model.script(Reply(calls=[("search_conversations", {"query": "oolong"})]))
    answer = await agent.ask("Look for oolong")
    assert told[0] in answer.sources and answer.session not in answer.sources
    file = vault.locate(told[0])
    file.write_text(file.read_text().replace("---\n", "---\nprivate: true\n", 1))
    await agent.ask("Hello")
    assert "does oolong steep" not in sent(model)


def test_common_words_alone_do_not_tell_a_deleted_fact(vault, make_vault, config):
    facts = {f"{MEMORY}/{n}.md": f"Shelf {n} holds box {n + 500}." for n in range(60)}
    make_vault(facts | {f"{MEMORY}/7.md": ""})
    profile = load_profile(vault, config, "personal")
    Ledger(vault, config, profile).add(*(saved_row(fact, path) for path, fact in facts.items()))
    forgetting, other = (
        HistoryFilter(vault, config, profile),
        [UserMessage("Shelf 8 holds box 508.")],
    )
    assert forgetting.withheld(other) == other
    assert WITHHELD in forgetting.withheld([UserMessage("Box 507 is on a shelf.")])[0].text
