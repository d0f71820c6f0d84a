"""`serve` in this process, against the stand-in."""

import json
import logging
from itertools import count
from threading import Event

import httpx2
import pytest

from tests.gateway.contract import DELETE_TEA
from tests.gateway.platforms.telegram.bot_api import BOT, GROUP, OWNER, STRANGER, TOKEN, Refusal
from tests.polling import until
from vaultos import speech
from vaultos.capture import lost
from vaultos.runtime.store import State
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

NOON = 1804161600  # on 2027-03-04, in UTC
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63000100000500010d0a2db40000000049454e44ae426082"
)


@pytest.fixture
async def capturing(bench):
    bench.configure("[speech]\nenabled = false", mode="capture")
    await bench.start()
    return bench


def day(bench):
    file = bench.vault.root / "2027-03-04.md"
    return file.read_text() if file.exists() else ""


async def failure(bench, words):
    errors = State(bench.server.services.store, "errors")
    await until(lambda: words in errors.get("door", {}).get("text", ""))


async def test_a_batch_with_a_repeat_is_kept_in_order_and_confirmed_after(bench, api, model):
    on_disk = {}
    api.on_send = lambda sent: on_disk.update({sent["reply_parameters"]["message_id"]: day(bench)})
    for number in range(1, 7):
        api.say(f"m{number}", date=NOON)
    api.push({"message": api.history[3]["message"]})
    bench.configure(mode="capture")
    await bench.start()
    await until(lambda: not api.pending)
    await bench.settled()

    assert day(bench) == "".join(f"- 12:00 m{number}\n" for number in range(1, 7))
    assert api.texts() == ["Saved in 2027-03-04.md."] * 6
    assert all(f"m{number}" in on_disk[number] for number in range(1, 7))
    assert not model.requests


async def test_an_edit_updates_and_a_large_file_loses_no_caption(capturing, api):
    message = api.say("the film", date=NOON, video=api.file(bytes(21 * 2**20), file_name="a.mp4"))
    await capturing.hears("over the 20 MB")
    api.edit(message, "the long film")
    await capturing.hears("Updated in")
    assert day(capturing) == "- 12:00 the long film\n  (a.mp4 could not be downloaded)\n"


async def test_slow_transcription_holds_up_nothing_but_its_own_edit(bench, api, monkeypatch):
    heard = Event()

    async def transcribe(config, name, audio):
        await until(heard.is_set)
        return "buy # eggs"

    monkeypatch.setattr(speech, "transcribe", transcribe)
    bench.configure(mode="capture")
    await bench.start()
    api.edit(api.say(date=NOON, voice=api.file(b"ogg")), "list")
    api.say("later", date=NOON)
    await bench.hears("Saved in")
    assert day(bench) == "- 12:00 ![[Voice 2027-03-04 1.ogg]]\n- 12:00 later\n"
    heard.set()
    assert "buy # eggs" in (await bench.hears("Updated in"))[1]
    assert day(bench) == (
        "- 12:00 list\n  ![[Voice 2027-03-04 1.ogg]]\n  > buy # eggs\n- 12:00 later\n"
    )


async def test_a_failing_download_is_told_and_made_good(capturing, api):
    api.faults["getFile"].extend(["drop", Refusal(502, "Bad Gateway"), "drop"])
    api.say("cat", date=NOON, photo=api.photo(b"cat"))
    told = await capturing.hears("Saved in")
    assert "Not saved yet" in told[0]
    assert day(capturing) == "- 12:00 cat\n  ![[Photo 2027-03-04 1.jpg]]\n"


async def test_a_reaction_can_confirm(bench, api):
    bench.configure('confirm = "reaction"', mode="capture")
    await bench.start()
    api.say("quiet")
    (reaction,) = await until(lambda: api.called("setMessageReaction"))
    await bench.settled()
    assert (reaction["message_id"], api.sent) == (1, [])


async def test_commands_work_in_capture_mode_and_only_ask_needs_a_model(capturing, api, model):
    model.script("Ninety degrees")
    api.say("/search oolong")
    await capturing.hears("Tea.md")
    api.say("/note /ask is a command", date=NOON)
    await capturing.hears("Saved in")
    assert not model.requests
    api.say("/ask how hot?")
    await capturing.hears("Ninety degrees")
    assert day(capturing) == "- 12:00 /ask is a command\n"


async def test_captures_that_sync_drops_are_offered_back(bench, api, model, monkeypatch):
    monkeypatch.setattr(lost, "LOOK_SECONDS", 0.05)
    bench.configure(mode="capture")
    await bench.start(with_tasks=True)
    api.say("ring the vet", date=NOON)
    await bench.hears("Saved in")
    (bench.vault.root / "2027-03-04.md").write_text("From the laptop\n")
    assert "ring the vet" in (await bench.hears("/restore"))[-1]
    api.say("/restore")
    assert len(await bench.hears("Put 1 back")) == 3
    assert day(bench) == "From the laptop\n\n- 12:00 ring the vet\n"
    assert not model.requests  # all the tasks of `serve` ran meanwhile


async def test_a_reply_streams_and_photos_reach_the_model(bench, api, model):
    model.script(Reply("They are **two** red squares", hang=(seen := Event())))
    for text in ("what are these?", ""):
        api.say(text, document=api.file(PNG, mime_type="image/png"), media_group_id="a")
    await bench.start()
    (draft, *_) = await until(lambda: api.called("sendMessageDraft"))
    assert draft["text"].startswith("They")
    assert api.called("sendChatAction")
    assert not api.sent
    seen.set()
    await bench.hears("red squares")
    assert api.sent[0]["text"] == "They are <b>two</b> red squares"
    assert api.sent[0]["link_preview_options"] == {"is_disabled": True}
    assert model.requests[0].raw.count("data:image/png") == 2


@pytest.mark.parametrize("refused", [False, True])
async def test_a_long_reply_is_valid_in_each_part_or_else_plain(bench, api, model, refused):
    code = "\n".join(f"x{number} = a_b < c  # 🌱" for number in range(250))
    model.script("🌱 a_b < c. " * 300 + f"\n\n```python\n{code}\n```\n\nThe end")
    api.refuses_html, api.per_second = refused, 2
    await bench.start()
    api.say("go")
    parts = await bench.hears("The end")
    assert [row for part in parts for row in part.split("\n") if row[:1] == "x"] == code.split("\n")
    assert {sent["parse_mode"] for sent in api.sent} == {None if refused else "HTML"}
    assert not api.ignored_pauses


async def test_a_429_is_waited_out(capturing, api):
    api.per_second = 1
    for text in ("a", "b", "c"):
        api.say(text)
    api.faults["sendMessage"].append(Refusal(429, "Too Many Requests", retry_after=0))
    await until(lambda: len(api.sent) == 3)
    assert [sent["reply_parameters"]["message_id"] for sent in api.sent] == [1, 2, 3]
    assert not api.ignored_pauses


async def test_buttons_go_once_they_are_used(bench, api, model):
    model.script(DELETE_TEA, "Kept")
    await bench.start()
    api.say("delete tea")
    await bench.hears("May I?")
    api.press(STRANGER, "Yes")
    api.press(OWNER, "No")
    await until(lambda: api.called("editMessageReplyMarkup"))
    assert [each.get("text") for each in api.called("answerCallbackQuery")] == [None, "No"]


async def test_a_change_to_many_notes_is_asked_in_one_message_with_its_counts(bench, api, model):
    for number in range(40):
        (bench.vault.root / f"Day {number}.md").write_text("#work " + "and more " * 50)
    model.script(Reply(calls=[("rename_tag", {"old": "work", "new": "job"})]), "Renamed")
    await bench.start()
    api.say("rename #work to #job")
    (asked,) = await until(lambda: api.sent)
    assert asked["shown"].index("40  #work → #job") < asked["shown"].index("+#job and more")
    assert "only the start of the diff" in asked["shown"]
    api.press(OWNER, "Yes")
    await bench.hears("Renamed")
    assert bench.vault.read("Day 39.md").tags == ["job"]


async def test_a_group_is_answered_in_its_topic_and_followed_to_its_new_id(bench, api, model):
    model.script("Here")
    api.migrated[-5] = GROUP
    await bench.start()
    api.say("private talk", chat=-5)
    api.say("@vault_bot quince", STRANGER, chat=-5, photo=api.photo(b"x"))
    api.say("@vault_bot hello", chat=-5, message_thread_id=8, is_topic_message=True)
    (sent,) = await until(lambda: api.sent)
    assert (sent["chat_id"], sent["message_thread_id"], sent["shown"]) == (GROUP, 8, "Here")
    assert not {"private", "quince"} & set(json.dumps(model.requests[0].messages[1:]).split())
    assert not api.called("getFile") + api.called("sendMessageDraft")


async def test_a_blocked_bot_gives_up_and_says_why(capturing, api):
    api.blocked.add(OWNER)
    api.say("kept", date=NOON)
    await until(lambda: "blocked" in capturing.server.routers["door"].channel.outbox.last_error())
    assert "kept" in day(capturing)


async def test_a_reply_quotes_our_message_unless_that_confirmed_a_capture(capturing, api, model):
    api.say("first", date=NOON)
    await capturing.hears("Saved in")
    await capturing.settled()
    confirmation = api.sent[-1]["message"]
    api.say("second", date=NOON, reply_to_message=confirmation)
    model.script("Saved in 1912 by a trawler.")
    api.say("/ask and the crew?")
    await capturing.hears("trawler")
    await capturing.settled()
    [answer] = (each["message"] for each in api.sent if "trawler" in each["shown"])
    api.say("third", date=NOON, reply_to_message=answer)
    await until(lambda: "third" in day(capturing))
    assert day(capturing).count("Saved in") == 1 and "> Saved in 1912" in day(capturing)


async def test_a_reply_in_another_chat_does_not_quote_our_message(capturing, api, model):
    ours = {"origin": {"type": "user", "sender_user": BOT, "date": NOON}}
    reply = {"date": NOON, "external_reply": ours, "quote": {"text": "A carcinoma."}}
    model.script("No reason")
    api.say("/ask why that?", **reply)
    await capturing.hears("No reason")
    api.say("decide later", **reply)
    await capturing.hears("Saved in")
    assert "carcinoma" not in model.requests[0].raw and "carcinoma" not in day(capturing)


async def test_ids_that_start_lower_and_a_new_bot_lose_nothing(capturing, api):
    api.say("first", date=NOON)
    await capturing.hears("Saved in")
    await until(lambda: not api.pending)
    await capturing.stop()
    api.update_ids, api.bot = count(3), BOT | {"id": 7002}
    api.message_ids.clear()
    api.push({"message": {"from": {}, "text": "malformed"}})
    api.say("from beyond the calendar", date=10**30)
    api.say("second", date=NOON)
    await capturing.start()
    await until(lambda: day(capturing) == "- 12:00 first\n- 12:00 second\n")


async def test_nothing_is_acknowledged_that_could_not_be_stored(capturing, api, monkeypatch):
    def full(*arguments):
        raise OSError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(capturing.server.routers["door"].channel.inbox, "add", full)
        api.say("patient", date=NOON)
        await failure(capturing, "disk is full")
        assert api.pending
    await capturing.hears("Saved in")


async def test_a_webhook_is_only_removed_on_request(capturing, api):
    api.webhook = "https://example.org/hook"
    api.say("hello")
    await failure(capturing, "delete_webhook = true")
    capturing.configure("delete_webhook = true", mode="capture")
    await until(lambda: not api.webhook)


async def test_a_second_poller_is_named(capturing, api):
    await until(lambda: len(api.called("getUpdates")) > 1)
    async with httpx2.AsyncClient() as client:
        await client.post(f"{api.url}/bot{TOKEN}/getUpdates")
    await failure(capturing, "Another program polls")


async def test_the_token_is_in_no_log_error_or_note(capturing, api, caplog, monkeypatch):
    for name in (None, "httpx2"):
        caplog.set_level(logging.DEBUG, name)
    api.faults["getFile"].append(Refusal(400, f"Bad Request: no /bot{TOKEN}/getFile"))
    api.say(f"my token is {TOKEN}", photo=api.photo(b"x"))
    await capturing.hears("Cannot download")
    api.faults["getUpdates"].append("drop")
    api.say("wake")
    await failure(capturing, "cannot be reached")
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN.replace(":", " "))
    api.token = "revoked"
    api.say("wake")
    await failure(capturing, "Copy it again")
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
    await failure(capturing, "refuses the bot's token")

    assert "HTTP Request" in caplog.text
    assert "stand_in_secret" not in caplog.text + capturing.vault_text() + str(api.sent)
