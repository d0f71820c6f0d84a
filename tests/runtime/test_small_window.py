"""Recall, a read, an edit and compaction all fit in 4,096 tokens."""

import json

import pytest

from tests.providers import pages
from vaultos.agent import tokens
from vaultos.agent.events import Notice
from vaultos.agent.messages import Context
from vaultos.errors import UsageError
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import ModelServer, Reply

pytestmark = pytest.mark.anyio

WINDOW = 4096
LONG = "".join(f"Day {n}: the tandem needed another spoke, and it rained.\n" for n in range(400))


@pytest.fixture
def small(model, config):
    """The scripted server as llama.cpp with 4,096 tokens. It refuses more."""
    model.pages, model.context_limit = pages.llamacpp(WINDOW), WINDOW
    config.path.write_text(model.config())
    return model


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def results(request):
    return [m["content"] for m in request.messages if m["role"] == "tool"]


async def test_ten_turns_recall_read_edit_and_are_compacted(small, example_vault):
    (example_vault.root / "Log.md").write_text(LONG)
    steps = []

    def respond(request):
        return steps.pop(0) if request.body.get("tools") else "They have been reading the log."

    small.respond = respond
    async with Agent(example_vault.root) as agent:
        for n in range(10):
            old, question = f"Day {n}: the", f"Why did we stop opening on Sundays? Mark day {n}."
            steps += [call("read_note", path="Log"), call("read_note", path="Log", page=2)]
            steps += [call("edit_note", path="Log", old=old, new=f"{old} old"), "Marked. " * 60]
            start = len(small.requests)
            answer = await agent.ask(question)
            assert answer.changes and not steps
            sent = [request for request in small.requests[start:] if request.body.get("tools")]
            assert all(question in request.raw for request in sent)
            assert len(results(sent[1])[-1]) > 2000
    assert 'kind=\\"recall' in small.requests[0].raw and small.requests[0].tokens < WINDOW * 0.45
    assert all(r.tokens + r.body["max_tokens"] <= WINDOW for r in small.requests)
    assert any("They have been reading" in request.raw for request in small.requests)
    assert (example_vault.root / "Log.md").read_text().count("the old tandem") == 10
    assert small.asked == ["/v1/models", "/props"]


async def test_every_tool_can_still_be_found_and_called(small, example_vault):
    async with Agent(example_vault.root) as agent:
        run = await agent.prepare_in_thread()
        listed = next(spec for spec in run.toolbox.specs if spec.name == "list_tools").description
        known = {spec.name for spec in run.toolbox.specs}
        for name in listed.partition(": ")[2].rstrip(".").split(", "):
            small.script(call("list_tools", toolset=name), "Seen.")
            await agent.ask("Which tools have you?")
            shown = results(small.requests[-1])[-1]
            assert len(shown) < WINDOW
            known |= set(shown.translate(str.maketrans('",.', "   ")).split())
            await agent.new()
        assert {tool.name for each in run.toolbox.toolsets for tool in each.tools} <= known

        small.script(call("list_tools", toolset="tasks"), "Seen.")
        await agent.ask("And that one?")
        assert (
            "due"
            in json.loads(results(small.requests[-1])[-1].splitlines()[1])["parameters"][
                "properties"
            ]
        )


async def test_a_model_without_tools_is_given_more_recall(small, make_vault):
    about = (
        "The tandem {} was repaired by {} at the back of the shop, after a long wet ride north. "
    )
    words = ["fork", "chain", "saddle", "brake", "bell", "rack", "pedal", "lamp"]
    vault = make_vault({f"{w}.md": "".join(about.format(w, w + n) for n in "abc") for w in words})
    sizes = []
    for tools in (True, False):
        small.pages = pages.llamacpp(WINDOW, tools)
        small.script("Hm.")
        async with Agent(vault.root) as agent:
            await agent.ask("Who repaired the tandem?")
        sizes.append(len(small.requests[-1].messages[-1]["content"]))
    assert "tools" not in small.requests[-1].body and sizes[1] > sizes[0] * 1.5


async def test_a_fallback_with_a_small_window_finishes_the_turn(model, config, example_vault):
    soul = example_vault.root / "Agent/Profiles/personal/SOUL.md"
    soul.write_text("---\nfallback: [home/m]\n---\n" + "Be brief, and kind. " * 400)
    model.respond = lambda request: Reply(fault="no_credit")
    with ModelServer() as home:
        home.pages = pages.lmstudio(WINDOW)
        home.script("Because of the rent.")
        config.path.write_text(model.config() + home.config(name="home"))
        async with Agent(example_vault.root) as agent:
            assert (await agent.ask("Hello?")).text == "Because of the rent."
        assert len(home.requests) == 1 and home.requests[0].tokens < WINDOW


async def test_instructions_that_leave_no_room_are_named(small, vault):
    (vault.root / "Agent/Profiles/personal/SOUL.md").write_text("Be brief, and kind. " * 700)
    async with Agent(vault.root) as agent:
        with pytest.raises(UsageError, match=r"4,096.*Shorten SOUL.md"):
            await agent.ask("Hello?")
    assert not small.requests


@pytest.mark.parametrize(
    ("mistake", "way_out"),
    [
        (call("read_skill", name="Tea"), "For a note, use read_note"),
        (call("edit_note", path="Tea", text="Sencha"), "Call it again with: path, old, new"),
        (call("list_tools", toolset="read;write"), "Give just one of: read, write"),
    ],
)
async def test_a_small_models_usual_mistakes_get_the_way_out(small, vault, mistake, way_out):
    small.script(mistake, "Sorry.")
    async with Agent(vault.root) as agent:
        await agent.ask("Change my note on tea")
    assert way_out in results(small.requests[-1])[-1]


def works_long(small, vault, summary="They read."):
    """Has the model read eight pages, through several summaries."""
    (vault.root / "Log.md").write_text(LONG)
    steps = [*(call("read_note", path="Log", page=n) for n in range(1, 9)), "Done."]
    small.respond = lambda request: steps.pop(0) if request.body.get("tools") else summary


async def test_a_long_turn_keeps_its_request_its_notices_and_its_skill(small, agent, vault):
    skill = vault.root / "Agent/Skills/tally/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: tally\ndescription: Counts.\n---\n" + "Count with care. " * 150)
    works_long(small, vault)
    notice = Context("notice", "Leave the board alone.", sources=("Tea.md",))
    answer = await agent.ask(f"/tally {LONG[:3000]} Now count the spokes.", context=[notice])
    sent = [request.raw for request in small.requests if request.body.get("tools")]
    assert answer.text == "Done." and len(small.requests) - len(sent) > 1
    for words in ("count the spokes", "invoked the skill tally", "Leave the board alone"):
        assert all(words in raw for raw in sent)


async def test_a_summary_in_another_script_is_not_cut_shorter(small, agent, vault):
    works_long(small, vault, "Они читали журнал мастерской. " * 12 + "Конец.")
    await agent.ask("Read the log.")
    assert "Конец." in small.requests[-1].messages[1]["content"]


async def test_long_attachments_are_shortened_and_say_so(small, agent):
    attached = [Context("skill", LONG, sources=("Tea.md",)), Context("page", LONG, outside=True)]
    with pytest.raises(UsageError, match="too long"):  # the person can send less
        await agent.ask("What changed?", context=attached)
    small.script("A spoke.")
    events = []
    await agent.ask("What changed?", events.append, context=attached, typed=False)
    assert small.requests[0].raw.count("The rest is left out") == 2
    assert any(isinstance(event, Notice) and "only part" in event.text for event in events)


@pytest.mark.parametrize("tools", [True, False])
async def test_the_longest_message_leaves_room_for_a_reply(small, example_vault, tools):
    small.pages = pages.llamacpp(WINDOW, tools)
    small.script("Read.")
    async with Agent(example_vault.root) as agent:
        room = (await agent.prepare_in_thread()).room()
        await agent.ask(tokens.clip("Why did we stop opening on Sundays? " * 400, room))
    assert small.requests[0].body["max_tokens"] > 350 and (room > 2600) != tools
