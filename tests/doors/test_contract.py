"""What every door must do. Where one cannot, the case says what it does instead.

A new door needs a driver, which is a subclass of `Door`, and a place in lacks.py.
"""

from contextlib import contextmanager
from threading import Event

import pytest
from filelock import FileLock

from tests.doors.door import HELP, USAGE
from tests.doors.lacks import DOORS, LACKS, can
from tests.doors.served import Chat, ChatWithItsOwnWait, Jobs, Notes
from tests.doors.terminal import Pipe, Terminal, TerminalByCommand
from tests.doors.web import CockpitByTyping
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

READ = ("read_note", {"path": "Tea.md"})
APPEND = ("append_note", {"path": "Tea.md", "text": "Sencha at 70."})
DELEGATE = ("delegate", {"goal": "Count the teas", "background": True})


def on_every_door(*variants):
    return pytest.mark.parametrize("driver", [*DOORS, *variants])


def on_doors_that_can(*abilities, variants=()):
    """For a case that cannot arise at the others. Another case checks what they do instead."""
    able = [each for each in DOORS if not any(each in LACKS[name] for name in abilities)]
    return pytest.mark.parametrize("driver", [*able, *variants])


def deleting(path):
    return Reply(calls=[("delete_note", {"path": path})])


def texts_in(door, folder):
    files = door.vault.root.glob(f"Agent/Profiles/personal/{folder}/**/*.md")
    return [file.read_text() for file in files]


def transcripts(door, *words):
    """Those that hold all these words, and are not a delegate's."""
    own = (text for text in texts_in(door, "Sessions") if "door: delegate" not in text)
    return [text for text in own if all(each in text for each in words)]


def writes(door):
    return door.vault.read("Tea.md").text.count("Sencha")


@contextmanager
def journal_held(door, is_writing=False):
    """As by another process, which leaves a mark from its first write until its last."""
    folder = door.config.data_folder(door.vault.root)
    with FileLock(folder / "journal.lock"):
        if is_writing:
            (folder / "journal.writing").touch()
        yield
        (folder / "journal.writing").unlink(missing_ok=True)


async def begin(door, script, text, requests=1):
    """Say it, and wait until the model has had so many requests in all."""
    await door.say(text)
    await door.until(lambda: len(script.requests) >= requests)


async def talk(door, text, reply=None):
    """Say it, and wait until the reply is shown and recorded."""
    reply = reply or f"Re: {text}"
    await door.answers(text, reply)
    await door.until(lambda: transcripts(door, reply))


@on_every_door()
async def test_a_message_during_a_turn_steers_it_or_gets_its_own(door, script):
    first, second = Event(), Event()
    if can(door, "steer"):
        script.add(Reply(calls=[READ], hold=first), Reply("Paris.", hold=second), "Rome, then.")
        await begin(door, script, "pick a city")
        await door.say("in Europe")
        await door.responds()
        first.set()
        await door.until(lambda: len(script.requests) == 2)
        assert script.said(1) == ["pick a city", "in Europe"]
        await door.say("not in France")  # during what would have been the last step
        await door.responds()
        second.set()
    else:
        script.add(Reply("Paris.", hold=first), "Rome, then.")
        await begin(door, script, "pick a city")
        await door.say("not in France")
        if not isinstance(door, Pipe):
            await door.sees("Rome, then.")
        first.set()
    await door.sees("Paris.")
    await door.sees("Rome, then.")

    if can(door, "steer"):
        assert script.said(-1) == ["pick a city", "in Europe", "not in France"]
    else:
        assert script.said(-1) == ["pick a city"] * isinstance(door, Pipe) + ["not in France"]
    assert len(script.requests) == 2 + can(door, "steer")
    is_one = can(door, "steer") or isinstance(door, Pipe)
    await door.until(lambda: transcripts(door, "Paris.") and transcripts(door, "Rome, then."))
    assert len(transcripts(door)) == (1 if is_one else 2)


@on_every_door()
async def test_a_command_waits_for_the_turn_unless_it_only_reports(door, script):
    script.add(Reply("Paris.", hold=(release := Event())))
    await begin(door, script, "pick a city")
    if runs_new := can(door, "run commands", "run /new"):
        await door.say("/new")
    else:
        await talk(door, "/new")
    if can(door, "run commands", "read during a turn"):
        await door.answers("/help", HELP)
        await door.answers("/usage", USAGE)
    if isinstance(door, Chat):
        await door.answers("/search oolong", "Tea.md")
        await door.answers("/restore", "missing")
    assert not script.requests[0].abandoned.is_set()
    release.set()
    if can(door, "show the old reply after /new"):
        await door.sees("Paris.")
    await door.until(lambda: transcripts(door, "pick a city", "Paris."))

    if runs_new:
        await talk(door, "hello")
        assert script.said(-1) == ["hello"] and len(script.requests) == 2
    assert len(transcripts(door)) == 2


@on_every_door(TerminalByCommand)
async def test_stop_ends_the_turn_and_its_delegates_and_keeps_what_was_done(door, script):
    script.add(Reply("Adding it.", calls=[APPEND, DELEGATE]), Reply("Never.", hold=Event()))
    script.delegate_reply = Reply("Never.", hold=Event())
    await begin(door, script, "add sencha", requests=2)
    await door.until(lambda: script.delegate_requests)
    if can(door, "steer"):
        await door.say("/new")
        await door.responds()
    await door.stop()

    await door.until(script.requests[1].abandoned.is_set)
    await door.until(script.delegate_requests[0].abandoned.is_set)
    if door.says_on_stop:
        await door.sees(door.says_on_stop)
    if can(door, "steer"):
        await door.sees("Dropped 1 that waited.")
    await talk(door, "hello")
    assert len(script.requests) == 3 and len(script.delegate_requests) == 1
    assert writes(door) == 1 and len(transcripts(door, "add sencha", "Adding it.")) == 1
    assert len(transcripts(door)) == (1 if can(door, "go on") else 2)
    if can(door, "go on"):
        assert script.said(-1)[0] == "add sencha" and "Adding it." in script.requests[-1].raw


@on_doors_that_can("steer")
async def test_a_message_straight_after_a_stop_gets_its_own_turn(door, script):
    script.add(Reply("Never.", hold=Event()), Reply("Rome.", hold=(release := Event())))
    await begin(door, script, "pick a city")
    await door.stop()
    await begin(door, script, "pick a capital", requests=2)
    await door.sees(door.says_on_stop)
    release.set()
    await door.sees("Rome.")
    assert script.said(-1) == ["pick a city", "pick a capital"] and len(script.requests) == 2


@on_every_door(CockpitByTyping)
async def test_a_risky_change_is_asked_about_or_becomes_a_proposal(door, script):
    script.add(deleting("Cups.md"), deleting("Tea.md"), "That is settled.")
    await door.say("tidy up")
    if can(door, "ask"):
        await door.sees("Small cups keep the heat.")
        await door.choose(yes=False)
        await door.sees("Oolong is best at 90 degrees.")
        assert door.vault.can_read("Tea.md")
        await door.choose(yes=True)
    await door.sees("That is settled.")

    results = [each["content"] for each in script.requests[-1].messages if each["role"] == "tool"]
    expected = ["The person declined", "Done"] if can(door, "ask") else ["Not done yet"] * 2
    assert [result.partition(":")[0] for result in results] == expected
    assert script.said(-1) == ["tidy up"]
    assert ("ask another profile" in script.requests[0].raw) == can(door, "hand over")
    assert door.vault.can_read("Cups.md") and door.vault.can_read("Tea.md") != can(door, "ask")
    assert len(texts_in(door, "Proposals")) == (0 if can(door, "ask", "wait within a turn") else 2)


@on_doors_that_can("wait within a turn", variants=[ChatWithItsOwnWait])
async def test_an_unanswered_approval_becomes_a_proposal_and_a_late_yes_does_nothing(door, script):
    script.add(deleting("Tea.md"), "It can wait.")
    await door.say("tidy up")
    if can(door, "ask"):
        await door.sees("Oolong is best at 90 degrees.")
        door.process.skip_ahead()
    await door.sees("It can wait.")
    assert "It waits as a proposal" in script.requests[1].messages[-1]["content"]

    if can(door, "ask"):
        await door.choose(yes=True)
        await talk(door, "hello")
    assert door.vault.can_read("Tea.md") and len(texts_in(door, "Proposals")) == 1


@pytest.mark.parametrize("driver", [Terminal])
async def test_half_an_answer_stays_in_the_input_when_its_question_times_out(door, script):
    script.add(deleting("Tea.md"), "It can wait.")
    await door.say("tidy up")
    await door.sees("Allow this?")
    door.type("archive it")
    await door.sees("archive it")
    door.process.skip_ahead()
    await door.sees("It can wait.")
    await talk(door, " instead", "Re: archive it instead")


@on_doors_that_can("ask", "wait within a turn")
async def test_stop_closes_an_open_question_and_a_late_yes_does_nothing(door, script):
    script.add(deleting("Tea.md"))
    await door.say("tidy up")
    await door.sees("Oolong is best at 90 degrees.")
    await door.answers("/usage", USAGE)  # a command is no answer
    await door.stop()
    await door.sees(door.says_on_stop)

    await door.choose(yes=True)
    await talk(door, "hello")
    assert door.vault.can_read("Tea.md") and not texts_in(door, "Proposals")


@on_every_door()
async def test_a_background_delegates_report_is_answered(door, script):
    script.add(Reply(calls=[DELEGATE]), "I have asked.", "It says nine.")
    script.delegate_reply = Reply("There are nine teas.", hold=(release := Event()))
    await door.say("how many teas")
    await door.until(lambda: transcripts(door, "I have asked."))
    release.set()

    await door.sees("It says nine.")
    assert "There are nine teas." in script.requests[2].messages[-1]["content"]
    await door.until(lambda: transcripts(door, "I have asked.", "It says nine."))
    assert len(script.requests) == 3


@on_every_door()
async def test_a_slash_runs_a_command_or_a_skill_or_is_only_text(door, script):
    script.add(Reply(calls=[APPEND]), "Added.")
    await talk(door, "add sencha", "Added.")
    if can(door, "run commands"):
        await door.answers("/usage", USAGE)
        await door.answers("/undo", "Undid the changes")
        assert not writes(door)
        assert len(script.requests) == 2
    else:
        await talk(door, "/undo")
        assert writes(door) == 1

    assert "Warm the pot." not in script.requests[-1].raw
    await talk(door, "/brew oolong")
    assert "Warm the pot." in script.requests[-1].raw


@on_every_door()
async def test_after_a_restart_the_conversation_goes_on(door, script):
    script.add(Reply(calls=[READ]), "Noted.")
    await talk(door, "my bicycle is green", "Noted.")
    await door.end()
    await door.start()
    await talk(door, "what colour is it")

    assert len(script.requests) == 3
    assert script.said(-1) == ["my bicycle is green"] * can(door, "go on") + ["what colour is it"]
    assert len(transcripts(door)) == (1 if can(door, "go on") else 2)
    if can(door, "go on"):  # no client sends a tool's result back, so this came from the transcript
        assert "tool" in [each["role"] for each in script.requests[-1].messages]


@pytest.mark.parametrize(
    ("driver", "how"),
    [*((each, "kill") for each in DOORS), (Chat, "end"), (Notes, "end"), (Jobs, "end")],
)
async def test_a_turn_that_a_restart_cut_off_repeats_nothing(door, script, how):
    script.add(Reply(calls=[APPEND]), Reply("Never.", hold=Event()))
    await begin(door, script, "add sencha", requests=2)
    await getattr(door, how)()
    await door.start()

    if finished := can(door, "finish a cut-off turn"):
        await door.sees("Re: add sencha")
        assert script.said(2) == ["add sencha"] and "Done: " in script.requests[2].raw
    elif isinstance(door, Jobs):
        await door.sees("vaultos stopped while it ran")
        await door.until(lambda: "status: failed" in "".join(texts_in(door, "Runs")))
    await talk(door, "hello")
    assert door.count("Re: add sencha") == finished and len(script.requests) == 3 + finished
    assert ("Done: " in script.requests[-1].raw) == can(door, "go on", "go on after a kill")
    assert script.said(-1) == ["add sencha"] * can(door, "go on") + ["hello"]
    assert writes(door) == 1 and len(transcripts(door, "add sencha", "Sencha at 70.")) == 1


@on_every_door()
async def test_a_write_that_waits_for_the_journal_holds_up_nothing_else(door, script):
    script.add(Reply(calls=[APPEND], hold=(release := Event())))
    await begin(door, script, "add sencha")
    with journal_held(door):
        release.set()
        await door.until(lambda: transcripts(door, "Sencha at 70."))
        if can(door, "read during a turn"):
            await door.responds()
        assert "Re: hello" in await door.ask_elsewhere("hello")
        assert not writes(door)
    await door.sees("Re: add sencha")
    assert writes(door) == 1


@on_doors_that_can("steer")
async def test_stop_calls_off_a_write_that_waits_for_the_journal(door, script):
    script.add(Reply(calls=[APPEND], hold=(release := Event())))
    await begin(door, script, "add sencha")
    with journal_held(door):
        release.set()
        await door.until(lambda: transcripts(door, "Sencha at 70."))
        await door.responds()
        await door.stop()
        await door.sees(door.says_on_stop)
    await door.end()  # which waits for its threads
    assert not writes(door)


@on_doors_that_can("read during a turn")
async def test_a_turn_that_ends_or_begins_amid_anothers_write_holds_up_no_command(door, script):
    script.add(Reply("Paris.", hold=(release := Event())))
    await begin(door, script, "pick a city")
    with journal_held(door, is_writing=True):
        release.set()
        await door.until(lambda: transcripts(door, "Paris."))
        await door.responds()
    await door.sees("Paris.")

    with journal_held(door, is_writing=True):
        await door.say("hello")
        await door.responds()
        await door.responds()  # the first may have overtaken the turn
    await door.sees("Re: hello")
