"""Only the person's own words vouch for an address, whoever resumes the conversation."""

import pytest

from tests.runtime.commands.running import run_command
from tests.tools.outward import Somebody
from vaultos.agent.messages import Context
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


@pytest.fixture
def address(model):
    """On loopback, so a fetch that needs no approval is refused before it connects."""
    return f"{model.url}/page"


async def begun_by_a_job(vault, model, text):
    model.script("Done.")
    async with Agent(vault.root, door="job", origin="job", typed=False) as job:
        return (await job.ask(text)).session


async def begun_by_a_delegate(vault, model, text, context=()):
    model.script(Reply(calls=[("delegate", {"goal": text})]), "Done.", "Good.")
    async with Agent(vault.root) as parent:
        own = (await parent.ask("Hand it on", context=context)).session
        return next(path for path in parent.transcripts.paths() if path != own)


async def asks_to_fetch(agent, model, address, text="Go on"):
    agent.person = Somebody(approves=False)
    model.script(Reply(calls=[("web_fetch", {"url": address})]), "Fine.")
    await agent.ask(text)
    return [request.detail for request in agent.person.asked] == [address]


@pytest.mark.parametrize("begin", [begun_by_a_job, begun_by_a_delegate])
@pytest.mark.parametrize("then", ["nothing", "branch", "retry"])
async def test_a_prompt_that_nobody_typed_stays_so(agent, vault, model, address, begin, then):
    await agent.resume(await begin(vault, model, f"Read {address}"))
    text = "Go on"
    if then == "branch":
        agent.branch()
    elif then == "retry":
        text = (await run_command(agent, "/retry")).prompt.text
    assert await asks_to_fetch(agent, model, address, text)


async def test_what_the_person_adds_on_resuming_is_typed(agent, vault, model, address):
    await agent.resume(await begun_by_a_job(vault, model, f"Read {address}"))
    assert not await asks_to_fetch(agent, model, address, f"Yes, do read {address}")
    await agent.resume(agent.session)
    assert not await asks_to_fetch(agent, model, address)


async def test_steering_that_nobody_vouches_for_is_not_typed(agent, vault, model, address):
    model.script("One.", "Two.")
    async with Agent(vault.root, typed=False) as mail:
        waiting = [f"Read {address}"]
        answer = await mail.ask("Hello", lambda event: waiting and mail.steer(waiting.pop()))
    assert address in vault.locate(answer.session).read_text(encoding="utf-8")
    await agent.resume(answer.session)
    assert await asks_to_fetch(agent, model, address)


@pytest.mark.parametrize("outside", [True, False])
async def test_a_resumed_delegate_knows_if_its_parent_read_outside_text(
    agent, vault, model, outside
):
    page = Context("quoted", "A page", outside=outside)
    await agent.resume(await begun_by_a_delegate(vault, model, "Note it", [page]))
    assert agent.prepare().context.has_read_outside_text == outside
