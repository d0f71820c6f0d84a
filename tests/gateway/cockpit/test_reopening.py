"""A conversation in the cockpit looks the same live and reopened, and follows outside changes."""

import asyncio
import json
import os
import re
import shutil
from contextlib import aclosing
from pathlib import Path
from threading import Event

import pytest

from tests.gateway.cockpit import test_gateway
from tests.gateway.cockpit.conftest import TEA, Api, calling, editing
from tests.gateway.http.conftest import OTHER_KEY
from tests.polling import until
from vaultos.runtime.agent import Agent
from vaultos.runtime.session import pool
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

door = test_gateway.door

RELEASED = Path(__file__).parents[2] / "formats/format-1/vault"


def shown(items):
    """The items in the page's order, without what only tells the page how to update them."""
    ordered = sorted(items, key=lambda item: item["place"])
    return [{k: v for k, v in item.items() if k not in ("id", "version")} for item in ordered]


def outline(items):
    texts = (item.get("text") or str(item.get("body", "")) for item in shown(items))
    return [(item["kind"], text) for item, text in zip(shown(items), texts, strict=True)]


@pytest.fixture
def reopened(api, monkeypatch):
    async def reopen(chat):
        """The conversation, in a session that knows only its transcript."""
        with monkeypatch.context() as patch:
            patch.setattr(pool, "IDLE_SECONDS", -1)
            while (again := await api.chat(session=chat.state["session"])).route == chat.route:
                await api.chat()  # which closes those that nobody watches
        await again.settled()
        return again

    return reopen


async def test_a_rich_conversation_is_reopened_as_it_was(api, model, vault, reopened):
    chat, rest = await api.chat(), Event()

    model.script(
        Reply(
            "A look.", reasoning="Hm.", calls=[("read_note", {"path": p}) for p in ("Tea", "No")]
        ),
        editing("Tea", "three", "four"),
        "Four: [[Tea#Steeping]], [[Cups]] and [[Nowhere]].",
    )
    editor = {"path": "Kettle.md", "selection": "boils"}
    await api.post(f"{chat.route}/send", text="See [[Cups]] and [[Hidden]]", editor=editor)
    await chat.settled()

    model.script(
        calling("clarify", question="Which?", choices=["Cups", "Kettle"]),
        calling("delete_note", path="Cups"),
        calling("delete_note", path="Kettle"),
        "One is gone.",
    )
    await chat.send("Delete one")
    for number, reply in enumerate(["2", "no", "yes"], 1):
        await chat.until(lambda items, n=number: len([i for i in items if "open" in i]) == n)
        await chat.send(reply)
    await chat.settled()

    steered = Reply("First half, second half.", calls=[("search", {"query": "tea"})], hang=rest)
    model.script(steered, "As steered.")
    await chat.send("Go")
    await chat.until(lambda items: items[-1]["kind"] != "person" and chat.state["working"])
    await chat.send("Steer")
    rest.set()
    await chat.settled()

    model.script(editing("Tea", "four", "five"), Reply(fault="bad_key"))
    await chat.ask("Fail")

    model.script(calling("delete_note", path="Tea"))
    await chat.send("Stop at the approval")
    await chat.question()
    await api.post(f"{chat.route}/stop")
    await chat.settled()

    model.script(editing("Tea", "five", "six"), Reply("Halfway through this.", hang=Event()))
    await chat.send("Stop in the reply on [[Nothing]]")
    await chat.until(lambda items: "Half" in str(items[-1].get("body")))
    await api.post(f"{chat.route}/stop")
    await api.post(f"history/{(await chat.settled())[-1]['turn']}/undo")

    live = shown(await chat.settled())
    assert [item["kind"] for item in live] == [
        *("person", "notice", "thought", "reply", "tool", "tool", "tool", "reply", "notice", "end"),
        *("person", "tool", "question", "tool", "approval", "tool", "approval", "reply", "end"),
        *("person", "reply", "tool", "person", "reply", "end"),
        *("person", "tool", "error", "end"),
        *("person", "tool", "approval", "notice", "end"),
        *("person", "notice", "tool", "reply", "notice", "end"),
    ]
    ends = [(item["changed"], item["state"]) for item in live if item["kind"] == "end"]
    assert ends == [*[(1, "applied")] * 2, (0, ""), (1, "applied"), (0, ""), (1, "undone")]
    assert "+Oolong steeps for four" in live[6]["diff"]
    assert "-Small cups" in live[14]["diff"] and "-The kettle" in live[16]["diff"]
    assert shown((await reopened(chat)).items) == live
    sent = str(model.requests[-1].messages)
    assert "Stopped." not in sent and "was not attached" not in sent


async def test_commands_are_reopened_and_reach_no_model(api, model, vault, reopened):
    chat, rest = await api.chat(), Event()
    model.script(editing("Tea", "three", "four"), Reply("Halfway through this.", hang=Event()))
    await chat.send("Make it four")
    await chat.until(lambda items: items[-1]["kind"] == "reply")
    await api.post(f"{chat.route}/stop")
    for command in ("/usage", "/undo", "/help", "/model lab/other"):
        await chat.settled()
        await chat.send(command)
    model.script("Yes.", "A summary.", Reply("Here it is.", hold=rest))
    await chat.ask("Still there?")
    await chat.ask("/compact")
    live = shown(await chat.ask("/branch"))
    assert chat.kinds().count("output") == 5 and chat.kinds()[-3] == "notice"
    chat = await reopened(chat)
    assert shown(chat.items) == live

    await chat.send("Go on")
    await until(lambda: len(model.requests) == 5)
    await chat.send("/usage")
    await chat.until(lambda items: items[-1]["kind"] == "output")
    rest.set()
    await chat.settled()
    assert (await reopened(chat)).kinds()[-4:] == ["reply", "end", "person", "output"]
    assert not any(w in r.raw for r in model.requests for w in ("/usage", "Last turn", "Undid"))


async def test_a_branch_has_only_the_commands_from_before_it(api, model, reopened):
    model.script("One.")
    chat = await api.chat()
    await chat.ask("First")
    await chat.ask("/usage")
    parent = chat.state["session"]
    await chat.ask("/branch")
    live = shown(await chat.ask("/branch"))
    await (await api.chat(session=parent)).ask("/help")
    assert shown((await reopened(chat)).items) == live


async def test_output_that_may_tell_of_hidden_things_is_not_kept(api, model, vault):
    (vault.root / "Diary/Monday.md").write_text("See [[Cups]].\n")
    model.script(calling("move_note", path="Cups", to="Mugs"), "Moved.")
    chat = await api.chat(profile="ceo")
    await chat.send("Rename Cups")
    await chat.question()
    await chat.ask("yes")
    file = vault.root / chat.state["session"]
    before = file.read_text()
    for command in ("/context", "/skills", "/resume", "/profile", "/mistyped"):
        await chat.ask(command)
    assert file.read_text() == before
    assert "Monday" in str((await chat.ask("/undo"))[-1])
    assert "Monday" not in file.read_text()

    file.write_text(before := re.sub("(?m)^device: .*", "device: another", before))
    assert (await chat.ask("/usage"))[-1]["kind"] == "output"
    assert file.read_text() == before


async def test_a_page_that_connects_again_is_sent_only_what_it_lacks(api, model):
    async def first_update(since):
        stream = api.http.stream("GET", f"/api/{chat.route}?since={since}")
        async with stream as response, aclosing(response.aiter_lines()) as lines:
            update = json.loads(await anext(lines))
        assert update["commands"]
        return update["whole"], [item["kind"] for item in update["items"]]

    model.script("One.", "Two.")
    chat = await api.chat()
    await chat.ask("First")
    version = chat.state["version"]
    assert await first_update(version) == (False, [])
    await chat.ask("Second")
    assert await first_update(version) == (False, ["person", "reply", "end"])
    await chat.ask("/new")
    assert await first_update(version) == (True, [])


async def test_the_answer_to_a_steer_is_below_it(api, model, reopened):
    chat, rest = await api.chat(), Event()
    model.script(Reply("First half, second half.", hang=rest), "Green it is.")
    await chat.send("Go")
    await chat.until(lambda items: items[-1]["kind"] == "reply")
    await chat.send("Make it green")
    rest.set()
    person, first, steer, second, _ = outline(await chat.settled())
    assert "second half" in first[1] and "Green" not in first[1] and "Green" in second[1]
    assert (person, steer) == (("person", "Go"), ("person", "Make it green"))
    assert shown((await reopened(chat)).items) == shown(chat.items)


async def test_a_delegates_changes_are_shown_under_its_call(api, model, reopened):
    model.script(calling("delegate", goal="Edit"), editing("Tea", "three", "four"), "Did.", "Done.")
    chat = await api.chat()
    assert "+Oolong steeps for four" in (await chat.ask("Have it done"))[1]["diff"]
    assert shown((await reopened(chat)).items) == shown(chat.items)


async def test_an_undo_from_anywhere_reaches_a_page_that_is_open(api, model, vault, cli):
    model.script(editing("Tea", "three", "four"), "Four.")
    chat = await api.chat()
    await chat.ask("Make it four")
    await chat.ask("/context")
    is_watching = asyncio.Event()

    def is_undone(items):
        is_watching.set()
        return items[3]["state"] == "undone"

    watching = asyncio.create_task(chat.until(is_undone))
    await is_watching.wait()
    await asyncio.to_thread(cli, vault, "undo")
    await api.post(f"{chat.route}/refresh")
    assert (await watching)[-1]["kind"] == "output"  # which a replay would have dropped
    assert vault.read("Tea.md").text == TEA


async def test_a_message_follows_the_turns_that_another_door_added(api, model, vault):
    model.script("One.", Reply("Two.", hold=(rest := Event())), "Three.")
    chat = await api.chat()
    await chat.ask("First")
    async with Agent(vault.root) as other:
        await other.resume(chat.state["session"])
        turn = asyncio.create_task(other.ask("Second"))
        await until(lambda: len(model.requests) == 2)
        assert "Another turn" in await api.post(f"{chat.route}/send", 409, text="Too soon")
        rest.set()
        await turn
    asked = [text for kind, text in outline(await chat.ask("Third")) if kind == "person"]
    assert asked == ["First", "Second", "Third"]
    assert "Two." in str(model.requests[-1].messages)


async def test_the_chosen_model_lasts_as_long_as_the_conversation(api, model, reopened):
    model.script("One.", "Two.")
    chat = await api.chat()
    await chat.send("/model lab/other")
    await chat.ask("First")
    await (await reopened(chat)).ask("Second")
    assert [request.body["model"] for request in model.requests] == ["other", "other"]


async def test_a_conversation_with_no_model_is_kept_and_goes_on_with_one(
    api, model, vault, reopened
):
    name = os.environ.pop("VAULTOS_MODEL")
    chat = await api.chat(profile="personal")
    assert "Quentin" in str(await chat.ask("Who drank oolong with Quentin?"))
    assert chat.state["model"] == ""
    again = await reopened(chat)
    assert shown(again.items) == shown(chat.items)

    (vault.root / "Agent/Settings.md").write_text(f"---\nformat: 1\nmodel: {name}\n---\n")
    await again.until(lambda _: again.state["model"] == name)
    (vault.root / "Diary/Monday.md").write_text("---\nprivate: true\n---\nI drank oolong.\n")
    model.script("I cannot say.")
    assert (await again.ask("Go on"))[-1]["text"] == "I cannot say."
    sent = str(model.requests[-1].messages)
    assert "Who drank" in sent and "I drank" not in sent
    assert len((await api.get("conversations"))["conversations"]) == 1


@pytest.mark.parametrize("is_deleted", [True, False])
async def test_a_passage_is_withheld_once_its_pinned_fact_is_deleted(api, model, vault, is_deleted):
    name = os.environ.pop("VAULTOS_MODEL")
    chat = await api.chat(profile="personal")
    assert "Lives by the sea" in str(await chat.ask("Who lives near a sea?"))
    if is_deleted:
        (vault.root / "Agent/Profiles/personal/USER.md").write_text("- Likes oolong.\n")
    os.environ["VAULTOS_MODEL"] = name
    model.script("I cannot say.")
    await chat.ask("Go on")
    sent = model.requests[-1].raw
    assert ("by the sea" in sent, "passages match" in sent) == (not is_deleted, not is_deleted)


async def test_the_released_formats_transcripts_open(api, vault):
    sessions = "Agent/Profiles/personal/Sessions"
    shutil.copytree(RELEASED / sessions, vault.root / sessions)
    listed = (await api.get("conversations"))["conversations"]
    assert listed
    for each in listed:
        chat = await api.chat(session=each["path"])
        await chat.settled()
        assert (chat.kinds()[0], chat.kinds()[-1]) == ("person", "end")
        assert chat.kinds().count("person") == chat.kinds().count("end")


async def test_what_scope_now_hides_is_not_shown_to_a_restricted_key(door, model, vault):
    await door.start(test_gateway.OTHER + 'profile = "ceo"')
    held, own = Api(await door.client(OTHER_KEY), "/cockpit"), Api(door.http, "/cockpit")
    model.script(
        editing("Cups", "Small", "Tiny"),
        editing("Cups", "suit green tea", "x"),
        calling("delete_note", path="Cups"),
        "Done.",
    )
    chat = await own.chat(profile="ceo")
    editor = {"path": "Cups.md", "selection": "suit oolong"}
    await own.post(f"{chat.route}/send", text="Edit it", editor=editor)
    await chat.question()
    await chat.ask("no")
    other = await held.chat(session=chat.state["session"])
    assert "+Tiny cups suit oolong" in str(await other.settled())
    (vault.root / "Agent/Profiles/ceo/SOUL.md").write_text("---\ndeny: [Cups]\n---\n")
    items = await other.settled()
    assert "oolong" not in str(items)
    assert "Cups.md" not in str([items[0]["notes"], items[-1]["sources"]])


@pytest.mark.parametrize(("profile", "is_named"), [("personal", True), ("ceo", False)])
async def test_a_ticked_proposal_is_named_only_within_scope(api, model, vault, profile, is_named):
    await api.propose(model, calling("delete_note", path="Diary/Monday"))
    (note,) = vault.root.glob("Agent/Profiles/personal/Proposals/*.md")
    note.write_text(note.read_text().replace("- [ ]", "- [x]"))
    model.script("Hello.")
    chat = await api.chat(profile=profile)
    notice = (await chat.ask("Hi"))[1]["text"]
    assert notice.startswith("Applied the proposal") and ("Monday" in notice) == is_named
    assert ("Monday" in vault.read(chat.state["session"]).text) == is_named


async def test_a_transcript_does_not_record_the_folder_that_it_was_once_in(api, model, vault):
    shutil.rmtree(vault.root / "Agent")
    model.script("Hello.")
    chat = await api.chat()
    assert "kept on this device" in (await chat.ask("Hi"))[1]["text"]
    await api.post("setup/init")
    assert "kept on this device" not in vault.read(chat.state["session"]).text


async def test_what_no_transcript_got_is_given_back(api, model):
    def unsent(items):
        return [item["unsent"] for item in items if "unsent" in item]

    model.script(Reply(fault="bad_key"), Reply("Halfway through this.", hang=Event()))
    chat = await api.chat()
    await chat.ask("Recorded, though it fails")
    await chat.send("Recorded, though it is stopped")
    await chat.until(lambda items: items[-1]["kind"] == "reply")
    await chat.send("Waits with [[Cups]]")
    await api.post(f"{chat.route}/stop")
    await chat.settled()
    await chat.ask("/model nowhere/")
    await chat.ask(too_long := "word " * 150_000)
    assert unsent(chat.items) == ["Waits with [[Cups]]", too_long]


async def test_an_open_conversation_follows_a_hand_edit(api, model, vault):
    model.script("The code is 7731.")
    chat = await api.chat()
    await chat.ask("Which code?")
    file = vault.root / chat.state["session"]
    file.write_text(file.read_text().replace("is 7731", "is gone"))
    assert (await chat.settled())[-1]["text"] == "The code is gone."
