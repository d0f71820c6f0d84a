"""The cockpit's routes for conversations."""

from threading import Event

import pytest

from tests.gateway.cockpit.conftest import PIXEL, TEA, calling, editing
from vaultos.runtime.session import pool, questions
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


async def test_a_turn_shows_its_steps_and_can_be_reopened_from_its_transcript(
    api, model, monkeypatch
):
    model.script(editing("Tea", "three", "four"), "Now four: [[Tea]].")
    chat = await api.chat()
    _, tool, _, end = await chat.ask("Make it four")
    assert "+Oolong steeps for four minutes." in tool["diff"]
    assert (end["changed"], end["sources"][0]["path"]) == (1, "Tea.md")
    (listed,) = (await api.get("conversations"))["conversations"]
    assert (await api.chat(session=listed["path"])).route == chat.route
    assert (await api.get("conversations", profile="ceo"))["conversations"] == []
    await api.post("chats", 404, profile="ceo", session=listed["path"])

    monkeypatch.setattr(pool, "IDLE_SECONDS", -1)
    while (await api.chat(session=listed["path"])).route == chat.route:
        await api.chat()  # which closes those that nobody watches
    again = await (await api.chat(session=listed["path"])).settled()
    assert [item["kind"] for item in again] == ["person", "tool", "reply", "end"]
    assert (again[-1]["turn"], again[-1]["changed"]) == (end["turn"], 1)


async def test_a_page_that_comes_back_finds_the_turn_and_can_stop_it(api, model):
    model.script(Reply("First half, second half.", hang=Event()))
    chat = await api.chat()
    await chat.send("Go")
    for _ in range(2):
        await chat.until(lambda items: "First" in str(items[-1].get("body")))
        assert chat.state["working"]
    await api.post(f"{chat.route}/stop")
    assert "Stopped." in [item.get("text") for item in await chat.settled()]


@pytest.mark.parametrize("reply", ["yes", "no"])
async def test_an_approval_is_answered_once(api, model, vault, reply):
    model.script(calling("delete_note", path="Tea"), "So be it.")
    chat = await api.chat()
    await chat.send("Delete it")
    asked = await chat.question()
    assert "-Oolong steeps" in asked["diff"]
    assert (await api.get("conversations"))["conversations"][0]["status"] == "asking"
    await api.post(f"{chat.route}/reply", item=asked["id"], text=reply)
    await api.post(f"{chat.route}/reply", 409, item=asked["id"], text="yes")
    await chat.settled()
    assert vault.can_read("Tea.md") == (reply == "no")
    assert (await api.get("conversations"))["conversations"][0]["status"] == ""


async def test_an_unanswered_approval_waits_as_a_proposal(api, model, vault, monkeypatch):
    monkeypatch.setattr(questions, "WAIT_SECONDS", 0)
    model.script(calling("delete_note", path="Tea"), "It waits.")
    await (await api.chat()).ask("Delete it")
    assert len(await api.get("proposals")) == 1
    assert vault.read("Tea.md").text == TEA


async def test_a_typed_message_answers_a_question(api, model):
    model.script(calling("clarify", question="Which?", choices=["Green", "Black"]), "Good.")
    chat = await api.chat()
    await chat.send("Pick a tea")
    assert (await chat.question())["choices"] == ["Green", "Black"]
    await chat.ask("White, please")
    assert "White, please" in model.requests[-1].messages[-1]["content"]


async def test_commands_that_move_the_conversation_redraw_it(api, model):
    model.script("One.", "Two.")
    chat = await api.chat()
    await chat.ask("Count")
    items = await chat.ask("/retry")
    assert chat.kinds() == ["person", "reply", "end"]
    assert (items[0]["text"], items[-1]["text"]) == ("Count", "Two.")
    assert await chat.ask("/new") == []
    assert (await chat.ask("/resume 1"))[-1]["text"] == "Two."
    assert "Did you mean /undo?" in (await chat.ask("/undoo"))[-1]["text"]
    assert await chat.ask("/profile ceo") == []
    assert chat.state["profile"] == "ceo"


async def test_a_failure_is_shown_and_the_conversation_goes_on(api, model):
    model.script(Reply(fault="bad_key"), "Back.")
    chat = await api.chat()
    assert (await chat.ask("Hello"))[-1]["kind"] == "error"
    assert (await chat.ask("Again"))[-1]["text"] == "Back."
    assert "empty" in await api.post(f"{chat.route}/send", 400, text=" ")
    assert "must be text" in await api.post(f"{chat.route}/send", 400, text=[1])


@pytest.mark.parametrize("text", ["What is this?", ""])
async def test_an_image_is_saved_shown_to_the_model_and_kept_for_a_retry(api, model, vault, text):
    model.script("A dot.", "Still a dot.")
    chat = await api.chat()
    await api.post(f"{chat.route}/send", text=text, images=[PIXEL])
    assert (await chat.settled())[0]["images"] == ["Image.png"]
    person, *_, end = await chat.ask("/retry")
    assert (person["text"], person["images"]) == (text or "(image)", ["Image.png"])
    assert end["text"] == "Still a dot."
    assert [str(request.messages).count(PIXEL) for request in model.requests] == [1, 1]
    session = chat.state["session"]
    await chat.ask("/new")
    assert (await (await api.chat(session=session)).settled())[0]["images"] == ["Image.png"]


async def test_a_message_with_images_that_is_refused_saves_none(api, model, vault):
    chat = await api.chat()
    route = f"{chat.route}/send"
    assert "PNG" in await api.post(route, 400, images=[PIXEL, "data:image/png;base64,AAAA"])
    assert "data:" in await api.post(route, 400, images=[f"{model.url}/a.png"])
    assert "list" in await api.post(route, 400, images=PIXEL)
    assert "command" in await api.post(route, 400, text="/new", images=[PIXEL])
    model.script(Reply("On and on.", hang=Event()))
    await chat.send("Go")
    await chat.until(lambda _: chat.state["working"])
    assert "running turn" in await api.post(route, 409, images=[PIXEL])
    assert not list(vault.root.rglob("*.png"))
