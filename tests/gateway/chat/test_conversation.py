"""Turns, commands and approvals in a chat."""

import json
from threading import Event

import pytest

from tests.documents.samples import sample
from tests.gateway.contract import DELETE_TEA
from tests.polling import until
from vaultos.errors import VaultosError
from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.chat import conversation
from vaultos.gateway.messages import Attachment, Chat
from vaultos.gateway.outbox import Outbox
from vaultos.runtime.session import pool
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def transcripts(bench):
    return [file.read_text() for file in bench.vault.root.glob("Agent/Profiles/*/Sessions/*/*.md")]


def add_profile(bench, name):
    (folder := bench.vault.root / "Agent/Profiles" / name).mkdir()
    (folder / "SOUL.md").write_text(f"You are the {name}.\n")


async def test_a_slow_turn_holds_up_no_other_topic_and_no_search(bench, memory, model):
    model.script(Reply("slow answer", hold=(release := Event())), "quick answer")
    await bench.start()
    await bench.say("slow question")
    await until(lambda: model.requests)
    await memory.say("owner", "quick question", Chat("owner", "7"))
    await bench.say("/search oolong")
    await bench.hears("quick answer")
    assert "slow answer" not in await bench.hears("Tea.md")
    release.set()
    await bench.hears("slow answer")
    assert "slow question" not in model.requests[1].raw
    assert [m.chat.topic for m in memory.sent if m.text == "quick answer"] == ["7"]


async def test_a_reply_arrives_though_config_toml_is_broken_meanwhile(bench, model, config):
    model.script(Reply("Still here", hold=(release := Event())))
    await bench.start()
    await bench.say("hello")
    await until(lambda: model.requests)
    config.path.write_text("[half typed")
    release.set()
    await bench.hears("Still here")


async def test_a_delivery_joins_only_its_own_chat_and_profile_and_once(bench, memory, model):
    add_profile(bench, "ceo")
    bench.configure('[profiles.ceo]\ndeliver = ["door"]')
    model.respond = lambda request: f"Answer {len(model.requests)}"
    await bench.start()
    services = bench.server.services
    services.delivery("ceo").deliver("door", "Margins are thin.", "1")
    for day in (1, 2, 3, 4, 4):
        services.delivery("personal").deliver("door", f"Briefing {day}.", str(day))
    await bench.hears("Briefing 4")
    await bench.restart()
    await memory.say("owner", "hello", Chat("family"), group=True)
    await bench.hears("Answer 1", "family")
    for number in (2, 3):
        await memory.say("owner", "tell me more", Chat("private room"))
        await bench.hears(f"Answer {number}", "private room")
    group, more, later = (request.raw for request in model.requests)
    assert "Briefing" not in group and "Margins" not in more
    for raw in (more, later):
        assert [raw.count(f"Briefing {day}.") for day in (1, 2, 3, 4)] == [0, 1, 1, 1]


async def test_a_message_steers_the_turn_and_both_replies_are_sent(bench, model):
    model.script(Reply("Paris", hold=(release := Event())), "Rome, then")
    await bench.start()
    await bench.say("pick a city")
    await until(lambda: model.requests)
    await bench.say("not in France")
    await until(lambda: bench.server.routers["door"].channel.inbox.count() == 2)
    release.set()
    assert await bench.hears("Rome") == ["Paris\n\nRome, then"]
    await bench.settled()
    assert len(model.requests) == 2


async def test_stop_works_at_once_and_drops_what_waits(bench, model):
    model.script(Reply("never", hold=Event()), "Back again")
    await bench.start()
    await bench.say("go")
    await until(lambda: model.requests)
    for text in ("/new", "/stop"):
        await bench.say(text)
    assert await bench.hears("Stopped.") == ["Dropped 1 that waited.", "Stopped."]
    await bench.say("hello")
    await bench.hears("Back again")
    assert len(transcripts(bench)) == 1


async def test_a_turn_that_was_cut_off_goes_on_and_repeats_nothing(bench, model):
    write = Reply(calls=[("append_note", {"path": "Tea.md", "text": "Sencha at 70."})])
    model.script(write, Reply("never", hold=Event()), "Added both")
    await bench.start()
    await bench.say("add sencha please")
    await until(lambda: len(model.requests) == 2)
    await bench.say("and be brief")
    await until(lambda: bench.server.routers["door"].channel.inbox.count() == 2)
    await bench.restart()

    assert await bench.hears("Added both") == ["Added both"]
    await bench.settled()
    sent = json.dumps([m for m in model.requests[-1].messages if m["role"] == "user"])
    assert (sent.count("add sencha please"), sent.count("and be brief")) == (1, 1)
    assert bench.vault.read("Tea.md").text.count("Sencha") == 1
    assert len(model.requests) == 3


async def test_a_reply_that_was_recorded_but_not_queued_needs_no_model(bench, model, monkeypatch):
    model.script("The answer")
    await bench.start()
    lost = []
    monkeypatch.setattr(
        bench.server.routers["door"].channel, "mark_handled", lambda *_, **__: lost.append(1)
    )
    await bench.say("a question")
    await until(lambda: lost)
    await bench.restart()
    assert await bench.hears("The answer") == ["The answer"]
    assert len(model.requests) == 1


async def test_a_command_that_was_cut_off_is_not_run_again(bench, monkeypatch):
    await bench.start()
    lost = []
    monkeypatch.setattr(
        bench.server.routers["door"].channel, "mark_handled", lambda *_, **__: lost.append(1)
    )
    await bench.say("/undo")
    await until(lambda: lost)
    await bench.restart()
    await bench.hears("was stopped during that command")


async def test_a_failure_is_told_and_the_next_message_is_answered(bench, model):
    model.script(Reply(fault="bad_key"), "Fine now")
    await bench.start()
    await bench.say("one")
    await bench.hears("That failed")
    await bench.say("/nwe")
    await bench.hears("Did you mean /new?")
    await bench.say("two")
    await bench.hears("Fine now")


async def test_a_deleted_transcript_starts_a_new_one(bench, model):
    model.script("One", "Two")
    await bench.start()
    await bench.say("first")
    await bench.hears("One")
    next(bench.vault.root.glob("Agent/Profiles/*/Sessions/*/*.md")).unlink()
    await bench.say("second")
    assert "moved or deleted" in (await bench.hears("Two"))[-1]


async def test_a_chat_changes_profile_only_as_the_device_allows(bench, model):
    add_profile(bench, "ceo")
    model.script("As ceo", "As personal")
    await bench.start()
    await bench.say("/profile ceo")
    await bench.hears("may use only personal")
    bench.configure('profiles = ["ceo"]')
    await bench.say("/profile ceo")
    await bench.hears("new conversation")
    await bench.restart()
    await bench.say("who")
    await bench.hears("As ceo")
    bench.configure()
    await bench.say("who")
    await bench.hears("As personal")
    assert ["You are the ceo" in request.raw for request in model.requests] == [True, False]


async def test_search_keeps_to_the_scope(bench, model):
    (bench.vault.root / "Diary.md").write_text("---\nprivate: true\n---\nOolong with Sam\n")
    await bench.start()
    await bench.say("/search oolong")
    assert "Sam" not in (await bench.hears("Tea.md"))[0]
    assert not model.requests


async def test_escaping_hides_no_secret(bench, model, make_vault, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", "Xk9q2Lm|7Zr4w")
    make_vault({"Keys.csv": "site,key\nshop,Xk9q2Lm|7Zr4w\n"})
    make_vault({"Keys.md": "The hub: ghp_aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6\n"})
    model.script(Reply(calls=[("table", {"path": "Keys.csv"})]), "One row.")
    await bench.start()
    await bench.say("/search hub")
    assert "aB3d" not in (await bench.hears("The hub"))[0]
    await bench.say("how many rows")
    await bench.hears("One row.")
    assert "| shop | [secret removed] |" in model.requests[-1].raw


async def test_an_unanswered_approval_becomes_a_proposal(bench, memory, model):
    bench.configure("approval_seconds = 0.5")
    model.script(DELETE_TEA, "It waits")
    await bench.start()
    await bench.say("delete tea")
    await bench.hears("It waits")
    assert await memory.choose("owner", "Yes") == "That question is no longer open."
    assert bench.vault.can_read("Tea.md")
    (note,) = bench.vault.root.glob("Agent/Profiles/personal/Proposals/*.md")
    await bench.say(f"/proposals {note.stem[-8:]}")
    await bench.hears("/proposals reject")
    await bench.say(f"/proposals accept {note.stem[-8:]}")
    await bench.hears("Done:")
    assert not bench.vault.can_read("Tea.md")


async def test_without_buttons_only_a_yes_in_the_asking_chat_approves(bench, memory, model):
    memory.has_buttons = False
    bench.configure(allow=["owner", "partner"])
    model.script(DELETE_TEA, "Yes to what?", "Gone")
    await bench.start()
    await bench.say("delete tea")
    await bench.hears("Reply yes or no")
    await memory.say("partner", "yes")
    await bench.hears("Yes to what?", "partner")
    await memory.say("owner", "yes", forwarded="Sam")
    await until(lambda: bench.server.routers["door"].channel.inbox.count() == 2)
    assert bench.vault.can_read("Tea.md")
    await bench.say("Yes!")
    await bench.hears("Gone")
    assert not bench.vault.can_read("Tea.md")


async def test_a_button_counts_only_in_its_own_chat(bench, memory, model):
    model.script(DELETE_TEA)
    await bench.start()
    await bench.say("delete tea")
    await bench.hears("May I?")
    yes = memory.sent[-1].buttons[0].data
    assert "no longer open" in await memory.adapter.link.press("owner", Chat("group"), yes)


@pytest.mark.parametrize("how", ["forwarded", "mail"])
async def test_outside_text_is_neither_typed_nor_a_command(bench, memory, model, how):
    memory.is_outside = how == "mail"
    address = f"{model.url}/page"
    model.script(Reply(calls=[("web_fetch", {"url": address})]))
    await bench.start()
    more = {} if memory.is_outside else {"forwarded": "Sam"}
    await memory.say("owner", f"{'/new ' * bool(more)}see {address}", **more)
    await until(lambda: model.requests)
    [(_, chat)] = bench.server.routers["door"].pool.items()
    context = chat.session.agent.prepare().context
    assert context.has_read_outside_text and context.target == "door:owner"
    assert address not in "".join(context.typed_text)
    assert f'<context kind=\\"{how}\\">' in model.requests[0].raw


async def test_an_album_is_saved_and_shown_though_one_part_fails(bench, memory, model):
    memory.files = {"a": PNG, "b": Undeliverable("b.png is gone.")}
    model.script("A fine picture")
    await bench.start()
    for ref, text in (("a", "what is this"), ("b", "")):
        await memory.say(
            "owner", text, album="1", attachments=(Attachment("image", f"{ref}.png", ref),)
        )
    assert await bench.hears("A fine picture") == ["b.png is gone.", "A fine picture"]
    assert bench.vault.read_bytes("a.png") == PNG
    assert model.requests[0].raw.count("data:image/png") == 1


async def test_a_document_that_is_sent_can_be_read(bench, memory, model):
    model.script(Reply(calls=[("read_note", {"path": "Lease.docx"})]), "Six months")
    await bench.start()
    lease = Attachment("file", "Lease.docx", data=sample("Lease.docx"))
    await memory.say("owner", "How long is the notice?", attachments=(lease,))
    await bench.hears("Six months")
    assert "Saved as Lease.docx" in model.requests[0].raw
    assert "six months of notice" in model.requests[1].raw


async def test_a_delegates_report_is_delivered(bench, model):
    release = Event()

    def respond(request):
        last = json.dumps(request.messages[-1])
        if "Forty-two" in last:
            return "The report says 42"
        if request.messages[-1]["role"] == "tool":
            return "I am on it"
        if "start now" in last:
            return Reply(calls=[("delegate", {"goal": "count", "background": True})])
        return Reply("Forty-two", hold=release)

    model.respond = respond
    await bench.start()
    await bench.say("start now")
    await bench.hears("I am on it")
    release.set()
    await bench.hears("The report says 42")

    release.clear()
    await bench.say("start now")
    await until(lambda: sum(m.text == "I am on it" for m in bench.platform.sent) == 2)
    await bench.restart()
    await bench.hears("stopped while it worked for you")


async def test_no_secret_is_sent_nor_the_start_of_one_drafted(bench, memory, model, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", secret := "zq7-" + "x" * 60)
    model.script(Reply(f"It is {secret} indeed", hang=(release := Event())))
    await bench.start()
    await bench.say("tell")
    await until(lambda: memory.drafts)
    release.set()
    texts = await bench.hears("indeed")
    assert "zq7" not in "".join(texts + memory.drafts)


async def test_a_finished_conversation_is_reviewed_once(bench, model, monkeypatch):
    monkeypatch.delenv("VAULTOS_REVIEW")
    model.script("Noted", "Nothing to keep")
    await bench.start()
    await bench.say("I live in Leeds")
    await bench.hears("Noted")
    await bench.settled()
    (chats := bench.server.routers["door"].pool).tidy()
    assert len(chats) == 1
    monkeypatch.setattr(pool, "IDLE_SECONDS", -1)
    for _ in range(2):
        chats.tidy()
    await chats.close(review=True)
    assert len(model.requests) == 2
    assert "Review these turns" in model.requests[1].raw


async def test_a_skill_runs_where_messages_are_captured(bench, memory, model, make_vault):
    skill = "---\ndescription: Brew tea\n---\nBoil the water.\n"
    make_vault({"Agent/Profiles/ceo/SOUL.md": "---\nmodel: lab/m\n---\nYou lead.\n"})
    make_vault(
        {"Agent/Skills/brew/SKILL.md": skill, "Agent/Profiles/ceo/Skills/pour/SKILL.md": skill}
    )
    bench.configure('profiles = ["ceo"]', mode="capture")
    model.respond = lambda request: "Poured." if "/pour" in request.raw else "Brewed."
    await bench.start()
    photo = Attachment("image", "Leaves.png", data=PNG)
    await memory.say("owner", "/brew these", attachments=(photo,))
    await bench.hears("Brewed.")
    assert "Boil the water." in model.requests[0].raw and "image/png" in model.requests[0].raw
    for text, answer in [("/pour it", "Saved in"), ("/profile ceo", "ceo"), ("/pour", "Poured.")]:
        await bench.say(text)
        await bench.hears(answer)


async def test_a_reply_that_finds_the_disk_full_is_sent_once_there_is_room(
    bench, memory, model, monkeypatch, caplog
):
    def full(*_, **__):
        raise VaultosError("Its disk is full.")

    model.script("First answer", "Second answer", "Third answer")
    monkeypatch.setattr(conversation, "RETRY_SECONDS", 0.05)
    await bench.start()
    with monkeypatch.context() as disk:
        disk.setattr(Outbox, "add", full)
        await bench.say("one")
        await until(lambda: "disk is full" in caplog.text)
    await bench.say("two")
    await bench.hears("Second answer")
    await bench.hears("First answer")
    await bench.restart()
    await bench.say("three")
    await bench.hears("Third answer")
    assert sorted(m.text for m in memory.sent) == ["First answer", "Second answer", "Third answer"]
