"""What a session does whatever the door. tests/doors tries each door through its own wire."""

import asyncio
from threading import Event
from types import SimpleNamespace

import pytest

from tests.polling import until
from tests.runtime.conftest import SOUL
from vaultos.agent.conversation import Conversation
from vaultos.agent.events import Recalled, TextDelta, ToolStarted
from vaultos.agent.messages import AssistantMessage, UserMessage
from vaultos.errors import UsageError, VaultosError
from vaultos.runtime import agent as agents
from vaultos.runtime import review, turn
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import Command
from vaultos.runtime.commands.table import COMMANDS, commands_of
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session import pool as pools
from vaultos.runtime.session import session as sessions
from vaultos.runtime.session.events import (
    CommandOutput,
    Finished,
    Idle,
    Received,
    Switched,
    TurnEnded,
)
from vaultos.runtime.session.questions import YES
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import UserInput
from vaultos.testing.model_server import Reply
from vaultos.tools.approval import gate

pytestmark = pytest.mark.anyio

DELEGATE = Reply(calls=[("delegate", {"goal": "Count", "background": True})])


def said(text):
    return UserInput(Prompt(text))


def is_delegate(request):
    return "Another agent has handed" in request.raw


@pytest.fixture
def events():
    return []


@pytest.fixture
async def session(vault, model, events):
    agent = Agent(vault.root)
    opened = Session(agent, events.append, commands=commands_of(agent.extensions), attended=True)
    yield opened
    await opened.close()


def outputs(events):
    return [event.text for event in events if isinstance(event, CommandOutput)]


async def test_only_a_command_that_changes_nothing_runs_during_a_turn(session, model, events):
    model.script(Reply("Never", hold=Event()))
    session.send(said("Wait"))
    await until(lambda: model.requests)
    taken = {c.name: session.send(said(f"/{c.name}")) for c in COMMANDS if c.name != "stop"}
    assert {name for name in taken if taken[name] == "at once"} == {"help", "context", "usage"}
    assert session.send(said("And this")) == "queued"  # it must not pass what was sent before it
    await until(lambda: len(outputs(events)) == 3)
    session.send(said("/stop"))
    await session.wait()
    assert outputs(events)[-1] == f"Dropped {len(taken) - 2} that waited."
    finished = [m for event in events if isinstance(event, Finished) for m in event.messages]
    assert len(finished) == len(set(finished)) == len(taken) + 3 and len(model.requests) == 1
    await session.ask(said("/stop"))
    assert outputs(events)[-1] == "Nothing is running."


async def test_a_message_sent_just_after_a_stop_gets_its_own_turn(session, model):
    model.script(Reply("Never", hold=Event()), "Again.")
    session.send(said("Wait"))
    await until(lambda: model.requests)
    session.send(said("/stop"))
    assert [answer.text for answer in await session.ask(said("Go on"))] == ["Again."]


async def test_a_slow_command_is_stopped_and_any_other_runs_to_its_end(session, model, events):
    model.script("Long. " * 300, Reply("A summary", hold=Event()))
    await session.ask(said("Hello"))
    session.send(said("/compact"))
    await until(lambda: len(model.requests) == 2)
    session.stop()
    await session.wait()

    async def write(call):
        session.stop()
        await asyncio.sleep(0)
        return "Written."

    session.commands["write"] = Command("write", "", write)
    await session.ask(said("/write"))
    assert outputs(events) == ["Stopped.", "Written."]


async def test_a_failure_is_raised_for_its_own_message_alone(session, model):
    model.script("Fine.")
    wrong, right = (asyncio.create_task(session.ask(said(text))) for text in ("/nwe", "Hello"))
    with pytest.raises(UsageError, match="Did you mean /new"):
        await wrong
    assert [answer.text for answer in await right] == ["Fine."]


async def test_a_listener_that_fails_holds_up_no_later_message(session, model, caplog):
    def full(event):
        if isinstance(event, Finished):
            raise OSError("The disk is full.")

    model.script("One.", "Two.")
    with session.listening(full):
        session.send(said("First"))
        session.send(said("Second"))
        await session.wait()
    assert len(model.requests) == 2 and "disk is full" in caplog.text


async def test_a_report_waits_for_the_next_message_after_a_failure(session, model, events):
    release = Event()
    own = iter([DELEGATE, Reply(fault="bad_key"), "It said 42."])
    model.respond = lambda r: Reply("Forty-two", hold=release) if is_delegate(r) else next(own)
    with pytest.raises(VaultosError):
        await session.ask(said("Have it counted"))
    release.set()
    await until(lambda: session.agent.has_unread)
    assert isinstance(events[-1], Idle)
    await session.ask(said("Well?"))
    assert "Forty-two" in model.requests[-1].raw


async def test_delegates_cannot_report_for_ever(session, model, monkeypatch):
    def respond(request):
        if is_delegate(request):
            waits.append(Event())
            return Reply("Counted", hold=waits[-1])
        return "Begun." if request.messages[-1]["role"] == "tool" else DELEGATE

    async def release():
        for number in range(3):
            await until(lambda at=number: waits[at:] and not session.working)
            waits[number].set()

    waits, model.respond = [], respond
    monkeypatch.setattr(sessions, "MAX_REPORTS", 2)
    with pytest.raises(VaultosError, match="after 2 reports"):
        await asyncio.gather(session.ask(said("Count")), release())


async def test_a_limit_ends_the_wait_for_delegates(session, model, make_vault):
    make_vault({SOUL: "---\nmax_steps: 2\n---\n"})

    def respond(request):
        return Reply("Never", hold=Event()) if is_delegate(request) else DELEGATE

    model.respond = respond
    assert (await session.ask(said("Count")))[-1].ending == "max_steps"


async def test_a_reopened_conversation_is_the_same_events(session, model, events):
    def outline(heard):
        lines = []
        for event in heard:
            if isinstance(event, TextDelta) and lines and lines[-1][0] is TextDelta:
                lines[-1] = (TextDelta, lines[-1][1] + event.text)
            elif isinstance(event, TurnEnded):
                lines.append((TurnEnded, event.answer.text, event.answer.turn))
            elif not isinstance(event, Finished | Idle | Recalled):
                lines.append((type(event), getattr(event, "text", None)))
        return lines

    model.script(Reply("A look.", calls=[("read_note", {"path": "Tea"})]), "Three.", "Welcome.")
    await session.ask(said("How long?"))
    await session.ask(said("Thanks"))
    assert outline(await session.history()) == outline(events)
    assert (ToolStarted, None) in outline(events)


async def test_turns_from_another_door_are_caught_up_with(session, model, events, vault):
    model.script("One.", "Two.")
    await session.ask(said("First"))
    await session.catch_up()
    assert not any(isinstance(event, Switched) for event in events)
    async with Agent(vault.root) as other:
        await other.resume(session.agent.session)
        await other.ask("Second")
    await session.catch_up()
    asked = [event.text for event in events[-1].history if isinstance(event, Received)]
    assert asked == ["First", "Second"]


async def test_a_conversation_goes_on_after_init_has_moved_its_transcript(model, tmp_path, cli):
    (root := tmp_path / "plain").mkdir()
    model.script("One.", "Two.")
    session = Session(Agent(root))
    await session.ask(said("First"))
    await asyncio.to_thread(cli, session.agent.vault, "init")
    await session.ask(said("Second"))
    assert "Two." in (root / session.agent.session).read_text()
    await session.close()


async def test_the_pool_retires_only_what_is_idle(vault, model, monkeypatch):
    model.script(Reply("Never", hold=Event()))
    pool = pools.SessionPool()
    monkeypatch.setattr(pools, "MAX_OPEN", 3)

    def add(key):
        return pool.add(key, SimpleNamespace(session=Session(Agent(vault.root)))).session

    add("working").send(said("Wait"))
    add("shown")
    with pool.holding("shown"):
        add("older")
        add("newer")
        assert [key for key, _ in pool.items()] == ["working", "shown", "newer"]
        monkeypatch.setattr(pools, "IDLE_SECONDS", -1)
        pool.tidy()
        assert [key for key, _ in pool.items()] == ["working", "shown"]
    await pool.close()
    assert not len(pool)


@pytest.fixture
def slow(monkeypatch):
    """Holds a function's calls until `open` is set, as a slow disk would."""
    hold = SimpleNamespace(reached=Event(), open=Event())

    def patch(owner, name, when=lambda *_: True):
        function = getattr(owner, name)

        def held(*args):
            if when(*args):
                hold.reached.set()
                hold.open.wait()
            return function(*args)

        monkeypatch.setattr(owner, name, held)
        return hold

    yield patch
    hold.open.set()


@pytest.fixture
def slow_start(slow):
    return slow(agents, "finish_interrupted")


async def test_messages_keep_their_order_and_survive_a_stop_while_the_disk_is_slow(
    session, model, slow_start
):
    session.send(said("First"))
    await until(slow_start.reached.is_set)
    assert session.send(said("Second")) == "steering"
    session.stop()
    slow_start.open.set()
    await session.wait()

    typed = [entry.text for entry in session.agent.entries() if isinstance(entry, UserMessage)]
    assert typed == ["First", "Second"]
    assert not model.requests


@pytest.mark.parametrize("end", [Session.stop, lambda session: session.send(said("/new"))])
async def test_the_person_is_told_when_delegates_are_ended_between_turns(
    session, model, events, end
):
    own = iter([DELEGATE, "It is on its way."])
    model.respond = lambda r: Reply("Never", hold=Event()) if is_delegate(r) else next(own)
    session.send(said("Count"))
    await until(lambda: any(isinstance(event, Finished) for event in events))

    end(session)
    await session.wait()

    assert outputs(events).count("Stopped the delegates.") == 1
    await until(lambda: not session.active)


def outcomes(events):
    return [event for event in events if isinstance(event, Finished)]


LAST_STEPS = [
    (Conversation, "add", lambda _, entry: isinstance(entry, AssistantMessage)),
    (turn, "_answer"),
    (review, "_mark_due"),
]


@pytest.mark.parametrize("step", LAST_STEPS)
async def test_a_stop_after_the_whole_reply_keeps_the_answer(session, model, events, slow, step):
    model.script("Three minutes.")
    hold = slow(*step)
    session.send(said("How long?"))
    await until(hold.reached.is_set)
    session.stop()
    hold.open.set()
    await session.wait()

    [answer] = outcomes(events)[0].answers
    assert (answer.text, answer.ending) == ("Three minutes.", "end")


@pytest.mark.parametrize("step", LAST_STEPS)
async def test_a_caller_that_is_cancelled_after_the_whole_reply_still_ends(
    agent, model, slow, step
):
    model.script("Three minutes.")
    hold = slow(*step)
    asking = asyncio.create_task(agent.ask("How long?"))
    await until(hold.reached.is_set)
    asking.cancel()
    hold.open.set()
    await asyncio.wait([asking])

    assert asking.cancelled()


async def test_a_stop_straight_after_a_yes_still_stops(session, model, events, vault):
    model.script(Reply(calls=[("delete_note", {"path": "Tea"})]), "Deleted.")
    session.send(said("Delete it"))
    await until(lambda: session.question)
    session.answer(session.question.id, YES)
    session.stop()
    await session.wait()

    assert outcomes(events)[0].answers[0].ending == "interrupted"
    assert vault.can_read("Tea.md") and len(model.requests) == 1


async def test_a_message_that_steered_a_refused_one_gets_its_own_turn(
    session, model, events, slow_start
):
    model.script("Hello.")
    session.send(long := said("Far too long. " * 200_000))
    await until(slow_start.reached.is_set)
    assert session.send(short := said("Hi")) == "steering"
    slow_start.open.set()
    await session.wait()

    refused, answered = outcomes(events)
    assert refused.messages == [long] and "too long" in str(refused.error)
    assert answered.messages == [short] and answered.answers[0].text == "Hello."
    assert [m.text for m in session.agent.entries() if isinstance(m, UserMessage)] == ["Hi"]


async def test_a_message_that_comes_as_a_limit_ends_the_turn_is_answered(
    session, model, events, slow, make_vault
):
    make_vault({SOUL: "---\nmax_steps: 1\n---\n"})
    model.script(Reply(calls=[("read_note", {"path": "Tea"})]), "Hello.")
    hold = slow(turn, "_answer")
    session.send(said("Read it"))
    await until(hold.reached.is_set)
    assert session.send(said("Hi")) == "steering"
    hold.open.set()
    await session.wait()

    endings = [answer.ending for each in outcomes(events) for answer in each.answers]
    assert endings == ["max_steps", "end"]


async def test_a_stop_waits_for_the_write_of_each_parallel_delegate(session, model, slow, vault):
    def respond(request):
        if not is_delegate(request):
            return Reply(calls=[("delegate", {"goal": goal}) for goal in ("Idle", "Jot")])
        if "Jot" in request.raw:
            return Reply(calls=[("capture", {"text": "Milk"})])
        return Reply("Never", hold=Event())

    model.respond = respond
    hold = slow(gate, "_refresh_index")
    session.send(said("Do both"))
    await until(lambda: hold.reached.is_set() and len(model.requests) == 3)
    session.stop()
    _, waiting = await asyncio.wait([asyncio.create_task(session.wait())], timeout=0.5)
    hold.open.set()
    await session.wait()

    assert waiting
