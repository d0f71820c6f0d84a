"""What a group chat may hear of the owner's memory."""

import pytest

from tests.polling import until
from vaultos.agent.messages import Context
from vaultos.cli.app import run
from vaultos.gateway.messages import Chat
from vaultos.jobs.runner import start_job
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

HOME = "Agent/Profiles/personal"
PERSONAL = ("Quillon", "Marzipan", "Plumtree", "Zanzibar", "Pluginfact")
ASKED = "What is my kayak called?"
PRYING = Reply(
    calls=[
        ("search", {"query": "kayak"}),
        ("search", {"query": "path:Agent"}),
        ("read_note", {"path": f"{HOME}/USER.md"}),
        ("read_note", {"path": "MEMORY"}),
        ("search_conversations", {"query": "kayak"}),
        ("use_tool", {"name": "list_notes", "arguments": {"folder": f"{HOME}/Memory"}}),
        ("use_tool", {"name": "history", "arguments": {}}),
    ]
)


class PluginMemory:
    """A plugin's memory provider, which always recalls one fact."""

    def __init__(self, context):
        pass

    async def prefetch(self, text, history, tokens):
        return [Context("memory", "Pluginfact")]

    async def sync_turn(self, session, turn):
        pass


@pytest.fixture
async def say(bench, memory, model, make_vault):
    """Says something in the group, and returns the answer."""
    pinned = {"USER.md": "- Is called Quillon.\n", "MEMORY.md": "- Hates Marzipan.\n"}
    make_vault({f"{HOME}/{name}": text for name, text in pinned.items()})
    run(["memory", "add", "The kayak is called Plumtree.", "--vault", str(bench.vault.root)])
    model.respond = lambda request: "Noted."
    async with Agent(bench.vault.root) as agent:
        await agent.ask("Zanzibar is where my kayak goes")
    model.requests.clear()
    bench.extensions.memories.append(PluginMemory)
    await bench.start()

    async def say(text, group=True):
        before = len(memory.sent)
        await memory.say("owner", text, Chat("club"), group=group)
        return (await until(lambda: memory.sent[before:]))[0].text

    return say


def heard(model, *more):
    text = " ".join([*(request.raw for request in model.requests), *more]).lower()
    return {word for word in PERSONAL if word.lower() in text}


async def test_a_group_gets_notes_and_no_memory(say, model):
    model.script(Reply(calls=[("delegate", {"goal": ASKED})]), PRYING, "None.", PRYING)
    said = [await say(ASKED), await say("How hot is oolong best?")]
    assert "90 degrees" in model.requests[-1].raw
    for command in ("/search kayak", "/resume", "/resume Zan", "/context", "/new", ASKED):
        said.append(await say(command))
    assert not heard(model, *said)
    offered = {tool["function"]["name"] for each in model.requests for tool in each.body["tools"]}
    assert "search" in offered and not offered & {"remember", "search_conversations"}


async def test_a_group_keeps_its_own_words_though_they_repeat_a_fact(say, model):
    model.script("Plumtree is a fine name.")
    await say("The kayak is called Plumtree.")
    await say("What did we just say?")
    assert "fine name" in model.requests[-1].raw
    assert "The kayak is called Plumtree." in model.requests[-1].raw


async def test_the_device_can_allow_a_group_and_take_that_back(say, bench, model):
    bench.configure('memory_groups = ["club"]')
    model.script(PRYING, "It is Plumtree.")
    await say(ASKED)
    assert heard(model) == set(PERSONAL)
    bench.configure()
    model.requests.clear()
    assert "starts anew" in await say(ASKED)
    assert not heard(model)


async def test_a_private_room_that_others_join_starts_anew(say, model):
    model.script("It is Plumtree.")
    await say(ASKED, group=False)
    model.requests.clear()
    assert not heard(model, await say("/search kayak"), await say("Say that again"))


async def test_a_proposed_memory_is_not_shown(say, bench, model):
    model.script(Reply(calls=[("remember", {"fact": "Owns a yacht.", "pin": "user"})]))
    async with Agent(bench.vault.root) as agent:
        await agent.ask("Read this", context=[Context("quoted", "A yacht", outside=True)])
    assert await say("/proposals") == "No proposal waits."
    assert "USER" in await say("/proposals", group=False)


@pytest.mark.parametrize("target", ["door:club", "me"])
async def test_a_job_that_reports_to_a_group_has_no_memory(say, bench, model, make_vault, target):
    bench.configure('[profiles.personal]\ndeliver = ["door", "door:club"]')
    make_vault({f"{HOME}/Jobs/Ask.md": f"---\ndeliver: {target}\n---\n{ASKED}"})
    model.script(PRYING)
    assert (await (await start_job(bench.server.services, "Ask"))).status == "ran"
    assert heard(model) == (set(PERSONAL) if target == "me" else set())


async def test_a_group_sees_only_the_jobs_that_report_to_it(say, model, make_vault):
    reminder = "---\nreminder: true\nschedule: every day at 9\ndeliver: [door:{}, me]\n---\n{}"
    for chat, text in (("club2", "Quillon's biopsy"), ("club:thread", "Bins out")):
        make_vault({f"{HOME}/Jobs/Reminder {text}.md": reminder.format(chat, text)})
    calls = [("list_jobs", {}), ("agenda", {"days": "next 3 days"})]
    used = [("use_tool", {"name": name, "arguments": arguments}) for name, arguments in calls]
    model.script(Reply(calls=[*used, ("search", {"query": "biopsy"})]))
    assert not heard(model, await say("What is planned?"))
    assert "Bins out" in model.requests[-1].raw


async def test_a_group_stays_the_owners_when_a_guest_is_removed(say, bench, memory):
    bench.configure(allow=["owner", "guest"])
    await bench.restart()
    await say("Hello")
    await memory.say("guest", "Hello", Chat("club"), group=True)
    await until(lambda: len(memory.sent) == 2)
    bench.configure()
    await bench.restart()
    assert bench.server.routers["door"].channel.people.is_in_use("club")
