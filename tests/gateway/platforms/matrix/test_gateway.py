"""The Matrix gateway against Synapse."""

import re

import pytest

from tests.gateway.contract import DELETE_TEA
from tests.polling import until
from vaultos.config import Config
from vaultos.gateway.messages import Chat, Outgoing
from vaultos.gateway.serve.supervisor import serving
from vaultos.runtime.store import State

pytestmark = [pytest.mark.anyio, pytest.mark.full]

ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


def related(**relation):
    return {"m.relates_to": relation}


def edit(of, text):
    new = {"m.new_content": {"msgtype": "m.text", "body": text}}
    return related(rel_type="m.replace", event_id=of) | new


async def heard(platform, room, count):
    """Wait for that many messages of the bot."""

    def check():
        found = platform.ada.heard(room, platform.bot)
        return len(found) >= count and found

    return await until(check)


async def test_history_is_left_but_nothing_is_missed_while_serve_is_off(bench, platform):
    bench.configure(mode="capture")
    await bench.say("ancient")
    await bench.start()
    await bench.stop()
    for number in range(60):  # more than one sync holds
        await bench.say(f"w{number}w")
    await bench.start()
    await until(lambda: "w59w" in bench.vault_text())

    assert re.findall(r"w(\d+)w", bench.vault_text()) == [str(n) for n in range(60)]
    assert "ancient" not in bench.vault_text()


async def test_a_token_that_the_server_does_not_know_is_given_up(bench, platform):
    await bench.start()
    state, key = bench.server.routers["door"].channel.adapter.link.state, f"sync:{platform.bot.id}"
    state.set(key, state.get(key) | {"since": "of another server"})
    await bench.restart()
    await bench.say("/note hello")
    assert await bench.hears("Saved in")


async def test_only_an_allowed_person_can_invite(bench, platform, model):
    ada, sam, bot = platform.ada, platform.sam, platform.bot
    model.script("Glad to be here")
    theirs, ours = sam.open_room(bot), ada.open_room()
    ada.say(ours, "ancient")
    ada.call("POST", "rooms", ours, "invite", user_id=bot.id)
    ada.say(ours, "are you there")
    await bench.start()

    assert (await heard(platform, ours, 1))[0]["body"] == "Glad to be here"
    assert sam.membership(theirs, bot) == "leave"
    assert "are you there" in model.requests[0].raw and "ancient" not in model.requests[0].raw


async def test_a_group_is_answered_only_when_addressed(bench, platform, model):
    ada, sam, bot = platform.ada, platform.sam, platform.bot
    model.script("First", "Second")
    await bench.start()
    room = ada.open_room(bot, sam)
    sam.join(room)
    ada.say(room, "quince, Sam?")
    sam.say(room, f"{bot.id} quince", **{"m.mentions": {"user_ids": [bot.id]}})
    claim = sam.say(room, "the moon is cheese")
    asked = ada.say(
        room, f"{bot.id}: is that so?", **related(**{"m.in_reply_to": {"event_id": claim}})
    )
    [first] = await heard(platform, room, 1)
    ada.say(room, "thanks", **related(**{"m.in_reply_to": {"event_id": first["id"]}}))
    await heard(platform, room, 2)

    assert first["m.relates_to"] == {"m.in_reply_to": {"event_id": asked}}
    assert len(model.requests) == 2 and "quince" not in model.requests[1].raw
    assert re.search(r'kind=\\"quoted\\">[^<]*the moon is cheese', model.requests[0].raw)


async def test_a_thread_is_a_conversation_of_its_own(bench, platform, model):
    model.script("Noted", "**Bold** <b> @room")
    await bench.start()
    await bench.say("my bicycle is green")
    [root] = await heard(platform, platform.room, 1)
    platform.ada.say(platform.room, "aside", **related(rel_type="m.thread", event_id=root["id"]))
    _, reply = await heard(platform, platform.room, 2)

    assert reply["m.relates_to"].items() >= {"rel_type": "m.thread", "event_id": root["id"]}.items()
    assert reply["formatted_body"] == "<p><strong>Bold</strong> &lt;b&gt; @room</p>"
    assert reply["m.url_previews"] == reply["com.beeper.linkpreviews"] == []
    assert reply["m.mentions"] == {} and "bicycle" not in model.requests[1].raw


async def test_an_edit_updates_a_capture_and_files_are_kept(bench, platform):
    ada, room = platform.ada, platform.room
    bench.configure(mode="capture")
    await bench.start()
    first = await platform.say(ada.id, "buy quinces")
    await bench.hears("Saved in")
    ada.say(room, "* buy pears", **edit(first, "buy pears"))
    await bench.hears("Updated in")
    ada.say(room, "lost.png", msgtype="m.image", url="mxc://home.test/missing")
    ada.say(
        room, "the roof", msgtype="m.image", filename="Roof.png", url=ada.upload(b"\x89PNG\xff")
    )
    await until(lambda: "![[Roof.png]]" in bench.vault_text())
    await bench.hears("Not saved")

    text = bench.vault_text()
    assert "buy pears" in text and "quinces" not in text and "the roof" in text
    assert next(bench.vault.root.rglob("Roof.png")).read_bytes() == b"\x89PNG\xff"


async def test_an_encrypted_room_is_told_where_to_write(bench, platform, model):
    ada, bot = platform.ada, platform.bot
    await bench.start()
    room = ada.open_room(bot, initial_state=[ENCRYPTION])
    ada.say(room, "", "m.room.encrypted", algorithm="m.megolm.v1.aes-sha2", ciphertext="AwgA")
    [notice] = await heard(platform, room, 1)
    assert "is encrypted" in notice["body"] and platform.room in notice["body"]

    bench.configure(f'[profiles.personal]\ndeliver = ["door:{room}"]')
    bench.server.services.delivery("personal").deliver(f"door:{room}", "Private matters", "1")
    await bench.settled()
    assert "is encrypted" in bench.server.routers["door"].channel.outbox.last_error()
    assert len(ada.heard(room, bot)) == 1 and not model.requests


async def test_a_delivery_leaves_a_room_that_is_no_longer_private(bench, platform):
    ada, bot = platform.ada, platform.bot
    await bench.start()
    await bench.say("/note hello")
    await bench.hears("Saved in")
    ada.call("POST", "rooms", platform.room, "invite", user_id=platform.sam.id)
    for key in "12":
        bench.server.services.delivery("personal").deliver("door", f"Briefing {key}", key)
    await bench.settled()

    [room] = ada.call("GET", "sync")["rooms"]["invite"]
    ada.join(room)
    assert [each["body"] for each in ada.heard(room, bot)] == ["Briefing 1", "Briefing 2"]
    assert len(ada.heard(platform.room, bot)) == 1


async def test_a_part_that_is_sent_again_shows_once(bench, platform):
    await bench.start()
    platform.ada.call("PUT", "directory", "room", "#tea:home.test", room_id=platform.room)
    text = "&" * 4000 + "\n" + "\x01<" * 1990  # too large with its HTML
    for chat in (platform.room, "#tea:home.test"):
        await bench.server.routers["door"].channel.adapter.send(
            Outgoing(Chat(chat), text, "0" * 32)
        )
    assert await platform.received(platform.owner) == [text]


@pytest.mark.parametrize(("own", "words"), [(False, "Log in again"), (True, "account of its own")])
async def test_a_wrong_token_is_explained(bench, platform, monkeypatch, own, words):
    monkeypatch.setenv("MATRIX_ACCESS_TOKEN", platform.ada.token if own else "syt_wrong")
    async with serving(bench.vault, Config(), bench.extensions, False) as server:
        error = await until(lambda: State(server.services.store, "errors").get("door"))
    assert words in error["text"]


async def test_a_yes_in_reply_to_another_message_approves_nothing(bench, platform, model):
    model.script("Shall I go on?", DELETE_TEA, "Gone")
    await bench.start()
    await bench.say("hello")
    await bench.hears("Shall I go on?")
    earlier = (await heard(platform, platform.room, 1))[-1]["id"]
    await bench.say("delete tea")
    await bench.hears("May I?")
    platform.ada.say(platform.room, "yes", **related(**{"m.in_reply_to": {"event_id": earlier}}))
    await bench.hears("did not count")
    assert bench.vault.can_read("Tea.md")
    asked = {"m.in_reply_to": {"event_id": (await heard(platform, platform.room, 1))[-1]["id"]}}
    platform.ada.say(platform.room, "yes", **related(**asked))
    await bench.hears("Gone")
    assert not bench.vault.can_read("Tea.md")
