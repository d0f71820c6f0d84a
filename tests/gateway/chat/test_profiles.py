"""Two profiles on one chat gateway."""

import sqlite3
from contextlib import closing
from threading import Event

import pytest

from tests.polling import until
from vaultos.config import Config
from vaultos.errors import Forbidden
from vaultos.gateway.delivery import Delivery
from vaultos.gateway.messages import Attachment, Chat
from vaultos.jobs.questions import WaitingQuestion, WaitingQuestions
from vaultos.jobs.runner import start_job
from vaultos.runtime.store import State, Store
from vaultos.testing.model_server import Reply
from vaultos.vault.edits.daily import daily_path

pytestmark = pytest.mark.anyio

CEO = "Agent/Profiles/ceo"
LISTED = 'profiles = ["CEO"]'

DELETE_PLAN = Reply(calls=[("delete_note", {"path": "Business/Plan.md"})])


def seen_by(model, profile):
    """All that was sent to one profile's model."""
    own = (r.raw for r in model.requests if ("You run it" in r.raw) == (profile == "ceo"))
    return "\n".join(own)


async def report(bench, profile, text):
    bench.server.services.delivery(profile).deliver("door:me", text, text)
    await bench.hears(text)


@pytest.fixture
def bench(bench, make_vault):
    make_vault({f"{CEO}/SOUL.md": "---\nread: [Business]\nwrite: [Business]\n---\nYou run it.\n"})
    make_vault({"Business/Plan.md": "Sell more.\n"})
    bench.configure(LISTED)
    return bench


@pytest.mark.parametrize("target", ["me", "all", "door:me", "door:owner"])
async def test_a_listed_profile_reaches_the_owner_alone(bench, memory, model, make_vault, target):
    make_vault({f"{CEO}/Jobs/Report.md": f"---\ndeliver: {target}\n---\nReport."})
    bench.configure(LISTED, allow=["owner", "guest"])
    model.script("Margins are thin.")
    await bench.start()
    await (await start_job(bench.server.services, "Report", profile="ceo"))
    await bench.hears("Margins are thin.")
    await bench.settled()
    assert [message.chat.id for message in memory.sent] == ["owner"]


async def test_a_listed_profile_reaches_everyone_only_if_that_is_the_owner(bench):
    ceo = Delivery(bench.vault, Config(), "ceo")
    ceo.check("door")
    bench.configure(LISTED, allow=["owner", "guest"])
    for target in ("door", "door:guest"):
        with pytest.raises(Forbidden):
            ceo.check(target)
    bench.configure(f'{LISTED}\nowner = "guest"', allow=["owner", "guest"])
    ceo.check("door:guest")
    bench.configure()
    assert ceo.expand("me") == []


async def test_replies_and_other_messages_keep_to_their_own_profiles(bench, memory, model):
    model.respond = lambda request: f"Answer {len(model.requests)}."
    await bench.start()
    await report(bench, "ceo", "Margins are thin.")
    await report(bench, "personal", "See the dentist.")
    asked = await memory.reply("Margins", "which margins")
    await bench.hears("Answer 1")
    await bench.say("my tooth aches")
    await bench.hears("Answer 2")
    await memory.say("owner", "gross ones", reply_to=asked.id, quoted=asked.text)
    await bench.hears("Answer 3")
    await bench.say("/profile ceo")
    await memory.reply("Answer 2", "the molar")
    await bench.hears("Answer 4")

    assert not any(word in seen_by(model, "ceo") for word in ("dentist", "tooth", "molar"))
    assert not any(word in seen_by(model, "personal") for word in ("argins", "gross"))
    assert "gross ones" in seen_by(model, "ceo") and "tooth" in model.requests[3].raw
    answers = [message.text for message in memory.sent if "Answer" in message.text]
    assert [text.startswith("**ceo:**") for text in answers] == [True, False, True, False]


async def test_a_quotation_of_unknown_origin_is_left_out(bench, memory, model):
    model.script("Which one?")
    await bench.start()
    await memory.say("owner", "why", reply_to="long ago", quoted="Margins are thin.")
    await bench.hears("Which one?")
    assert "Margins" not in model.requests[0].raw and "not shown" in model.requests[0].raw


async def test_what_restore_answers_is_quoted_to_no_profile(bench, memory, model, make_vault):
    model.script("Which one?")
    make_vault({"Agent/Settings.md": "---\ncapture_to: Dentist\n---\n"})
    await bench.start()
    await bench.say("/note book the molar")
    await bench.hears("Saved in")
    make_vault({"Dentist.md": "From the laptop\n"})
    await bench.say("/profile ceo")
    await bench.say("/restore all")
    await bench.hears("Put 1 back in `Dentist.md`")
    await memory.reply("Put 1 back", "why")
    await bench.hears("Which one?")
    assert "why" in seen_by(model, "ceo") and "Dentist" not in seen_by(model, "ceo")


async def test_a_capture_keeps_an_unknown_quotation_only_for_the_default_profile(bench, memory):
    bench.configure(LISTED, mode="capture")
    quote = {"reply_to": "long ago", "quoted": "See the dentist."}
    await bench.start()
    await memory.say("owner", "soon", **quote)
    await bench.say("/profile ceo")
    first = await memory.say("owner", "pay rent", **quote)
    await memory.say("owner", "pay the rent", edit_of=first.id, **quote)
    await bench.hears("Business/Inbox")
    await bench.settled()
    inbox = bench.vault.read("Business/Inbox.md").text
    assert "pay the rent" in inbox and "dentist" not in inbox
    assert "dentist" in bench.vault.read(daily_path(bench.vault)).text


async def test_an_afterthought_to_an_answer_goes_to_the_profile_that_asked(bench, memory, model):
    model.script("Fifty it is.")
    await bench.start()
    waiting = WaitingQuestion("run", "ceo", "The card", "call", "How many?")
    WaitingQuestions(bench.server.services.store).add(waiting)
    await bench.say(f"/answer {waiting.id} forty")
    await bench.hears("has your answer")
    await memory.reply("has your answer", "make that fifty")
    await bench.hears("Fifty it is.")
    assert "make that fifty" in seen_by(model, "ceo")


async def test_the_list_of_questions_is_quoted_to_no_profile(bench, memory, model):
    model.script("Which one?")
    bench.configure('[profiles.ceo]\ndeliver = ["door"]')
    await bench.start()
    waiting = WaitingQuestion("run", "ceo", "The card", "call", "Cut the margins?")
    WaitingQuestions(bench.server.services.store).add(waiting)
    await bench.say("/answer")
    await bench.hears("Send `/answer ID`")
    await memory.reply("Send `/answer ID`", "why")
    await bench.hears("Which one?")
    assert "margins" not in model.requests[0].raw


async def test_a_reply_to_a_profile_that_is_not_listed_reaches_no_model(bench, memory, model):
    bench.configure('[profiles.ceo]\ndeliver = ["door"]')
    await bench.start()
    await report(bench, "ceo", "Margins are thin.")
    await memory.reply("Margins", "why")
    await bench.hears("set 'profiles' in [gateways.door]")
    assert not model.requests


async def test_a_thread_that_quotes_itself_is_not_shown_to_a_second_profile(bench, memory, model):
    model.script("Hello")
    await bench.start()
    memory.adapter.quotes_thread = True
    await report(bench, "ceo", "Margins are thin.")
    thread = {"chat": Chat("owner", "7"), "quoted": "Margins are thin."}
    await memory.say("owner", "/profile personal", reply_to=memory.sent[0].key, **thread)
    await bench.hears("new conversation")
    await memory.say("owner", "hello", reply_to=memory.sent[1].key, **thread)
    await bench.hears("Hello")
    assert "hello" in seen_by(model, "personal") and "Margins" not in seen_by(model, "personal")


async def test_a_bare_yes_or_stop_finds_the_profile_that_awaits_it(bench, memory, model):
    model.script(DELETE_PLAN, "It is gone", Reply("never", hold=(release := Event())))
    await bench.start()
    await report(bench, "ceo", "Margins are thin.")
    await memory.reply("Margins", "delete the plan")
    await bench.hears("May I?")
    await bench.say("yes")
    await bench.hears("It is gone")
    assert not bench.vault.can_read("Business/Plan.md")
    await memory.reply("It is gone", "think hard")
    await until(lambda: len(model.requests) == 3)
    await bench.say("/stop")
    await bench.hears("Stopped")
    release.set()
    assert not seen_by(model, "personal")


async def test_a_chat_stored_by_an_older_release_goes_on(bench, model):
    model.script("Noted", "Green")
    await bench.start()
    await bench.say("/profile ceo")
    await bench.say("the van is green")
    await bench.hears("Noted")
    await bench.settled()
    await bench.stop()
    with closing(Store(Config(), bench.vault.root)) as store:
        saved = State(store, "conversations:door:owner").get("ceo")
        State(store, "conversations:door:owner").delete("ceo")
        State(store, "chats:door").set("door:owner", saved | {"own": "personal", "profile": "ceo"})
    with closing(sqlite3.connect(store.file)) as file:
        file.executescript("DROP TABLE sent; DROP TABLE cited")
        for column in ("profile", "file"):
            file.execute(f"ALTER TABLE outbox DROP COLUMN {column}")
    await bench.start()
    await bench.say("what colour")
    await bench.hears("Green")
    assert "the van is green" in model.requests[1].raw


async def test_a_capture_follows_the_profile_to_where_it_can_read(bench, memory, make_vault):
    make_vault({"Agent/Settings.md": "---\ncapture_routes: [todo -> Tasks, plan -> Plan]\n---\n"})
    bench.configure(LISTED, mode="capture")
    await bench.start()
    await bench.say("buy socks #todo")
    await bench.say("/profile ceo")
    await memory.say(
        "owner", "pay rent #todo", attachments=(Attachment("file", "a.txt", data=b"1"),)
    )
    await bench.say("hire #plan")
    await bench.say("/profile personal")
    await bench.say("buy shoes #todo")
    await until(lambda: sum("Saved in" in message.text for message in memory.sent) == 4)

    texts = {name: bench.vault.read(f"{name}.md").text for name in ("Tasks", "Business/Inbox")}
    assert "socks" in texts["Tasks"] and "shoes" in texts["Tasks"] and "rent" not in texts["Tasks"]
    assert "pay rent" in texts["Business/Inbox"] and "buy" not in texts["Business/Inbox"]
    assert "hire" in bench.vault.read("Business/Plan.md").text
    assert bench.vault.can_read("Business/Attachments/a.txt")


@pytest.mark.parametrize("soul", ["---\nread: [Tea]\n---\nYou.", "---\nread: [\n---\nYou."])
async def test_a_profile_with_no_folder_keeps_captures_in_its_own(bench, make_vault, soul):
    make_vault({f"{CEO}/SOUL.md": soul})
    bench.configure('profile = "ceo"', mode="capture")
    await bench.start()
    await bench.say("pay rent")
    await bench.hears("Saved in")
    assert "pay rent" in bench.vault.read(f"{CEO}/Inbox.md").text


# Handing over

REQUEST = "/new Can we spare 900? See http://127.0.0.1:9/rates"


def hand(profile="CEO"):
    return Reply(calls=[("hand_over", {"profile": profile, "request": REQUEST})])


def play(model, personal, ceo):
    """Give each profile a script of its own, since their turns overlap."""
    model.respond = lambda request: (ceo if "You run it" in request.raw else personal).pop(0)


async def test_only_the_approved_text_crosses_and_not_as_typed(bench, memory, model):
    fetch = Reply(calls=[("web_fetch", {"url": "http://127.0.0.1:9/rates"})])
    play(model, [hand(), "Passed on", "Bye"], [fetch, "Cash is short", "Until May"])
    await bench.start()
    await bench.say("ask the ceo about money for my surgery")
    assert REQUEST in (await bench.hears("May I?"))[0]
    assert not seen_by(model, "ceo")
    await memory.choose("owner", "Yes")
    await until(lambda: sum(bool(message.buttons) for message in memory.sent) == 2)
    await memory.choose("owner", "No")  # to the address, which the owner never typed
    await bench.hears("Cash is short")
    await memory.reply("Cash is short", "for how long")
    await bench.hears("Until May")
    await bench.say("thanks")
    await bench.hears("Bye")

    assert REQUEST in seen_by(model, "ceo") and "surgery" not in seen_by(model, "ceo")
    assert "Cash" not in seen_by(model, "personal")
    assert not any(message.reply_to.startswith("handover") for message in memory.sent)


async def test_it_arrives_once_across_a_restart(bench, memory, model):
    release = Event()
    cut_off = Reply("never", hold=release)
    play(model, [hand(), cut_off, hand(), "Passed on"], [cut_off, "Cash is short"])
    await bench.start()
    await bench.say("ask the ceo")
    await bench.hears("May I?")
    await memory.choose("owner", "Yes")
    await until(lambda: len(model.requests) == 3)
    await bench.restart()
    release.set()
    await bench.hears("Passed on")
    await bench.hears("Cash is short")
    await bench.settled()

    assert len(memory.sent) == 3 and "already sent" in seen_by(model, "personal")
    last = [request for request in model.requests if "You run it" in request.raw][-1]
    assert last.raw.count("spare 900") == 1


async def test_nothing_crosses_without_a_yes_or_to_an_unlisted_profile(
    bench, memory, model, make_vault
):
    make_vault({"Agent/Profiles/lawyer/SOUL.md": "You run it too.\n"})
    play(model, [hand("lawyer"), hand(), "It stays here", "Hello"], [])
    await bench.start()
    await bench.say("ask them")
    await bench.hears("May I?")
    await memory.choose("owner", "No")
    await bench.hears("It stays here")
    assert "No profile of that name" in model.requests[1].raw and not seen_by(model, "ceo")
    bench.configure()
    await bench.say("hello")
    await bench.hears("Hello")
    assert "handover" in str(model.requests[0].body["tools"])
    assert "handover" not in str(model.requests[-1].body["tools"])
