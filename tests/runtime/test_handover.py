"""One profile hands a request to another at the terminal."""

import pytest

from tests.tools.outward import Somebody
from vaultos.runtime.agent import Agent
from vaultos.runtime.handover import DirectHandovers
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

HAND = Reply(calls=[("hand_over", {"profile": "ceo", "request": "Can we spare 900?"})])


@pytest.fixture
async def ask(make_vault, model):
    souls = {f"Agent/Profiles/{name}/SOUL.md": f"You are {name}.\n" for name in ("personal", "ceo")}
    vault, person, shown = make_vault({**souls, "Plan.md": "Sell.\n"}), Somebody(), []

    async def ask():
        async with Agent(vault.root, person=person) as agent:
            agent.handovers = DirectHandovers(agent, shown.append)
            await agent.ask("Ask the ceo about money for my surgery")
        return [request.title for request in person.asked], shown[0].text

    return ask


async def test_the_answer_and_the_questions_go_to_the_person(ask, model):
    model.script(HAND, Reply(calls=[("delete_note", {"path": "Plan"})]), "Cash is short", "Done")
    asked, shown = await ask()
    assert asked[0] == "Hand this to ceo" and asked[1].startswith("ceo: ")
    assert shown.startswith("**ceo:**\n\nCash is short")
    assert "spare 900" in model.requests[1].raw and "surgery" not in model.requests[2].raw
    assert "Cash" not in model.requests[3].raw


async def test_so_does_a_failure(ask, model, make_vault):
    make_vault({"Agent/Profiles/ceo/SOUL.md": "---\ndeny: [Merger]\n---\nYou are ceo.\n"})
    model.script(HAND, "Done")
    assert "Merger" in (await ask())[1] and "Merger" not in model.requests[1].raw
