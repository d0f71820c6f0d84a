"""The mail gateway against Dovecot and aiosmtpd."""

import logging
import threading
import time
from email.utils import formatdate

import pytest

from tests.gateway.contract import DELETE_TEA
from tests.gateway.platforms.mail.letters import AGENT, AUTHSERV, OWNER, STRANGER, answer, letter
from tests.polling import until
from vaultos.config import Config
from vaultos.gateway.chat import channel
from vaultos.gateway.platforms.mail import adapter, parsing, transport, trust
from vaultos.gateway.serve.supervisor import serving
from vaultos.runtime.store import State

pytestmark = [pytest.mark.anyio, pytest.mark.full]

DAY = 24 * 3600
SECRET = "agent+k7m2qx9pw4tz8r@home.test"


async def test_each_thread_is_a_conversation_with_reply_headers(bench, platform, provider, model):
    model.script("**Green**, I think", "About the roof", "Still green")
    await bench.start()
    long_id = f"<{'CAF' * 30}@mail.example.test>"
    await platform.post(letter("my bicycle", Subject="Vélo", Message_ID=long_id, Cc=STRANGER))
    await bench.hears("Green")
    await platform.post(letter("my roof", Subject="Roof", Reply_To=STRANGER))
    await bench.hears("About the roof")
    reply = answer(provider.to(OWNER)[0], "and now?")
    del reply["References"]
    await platform.post(reply)
    await bench.hears("Still green")

    first, _, third = provider.to(OWNER)
    assert [recipients for recipients, _ in provider.sent] == [[OWNER]] * 3
    assert (first["Subject"], third["Subject"]) == ("Re: Vélo", "Re: Vélo")
    assert dict(first.raw_items())["In-Reply-To"].strip() == long_id
    assert third["References"].split() == [first["Message-ID"], reply["Message-ID"]]
    assert first["Auto-Submitted"] == "auto-replied"
    assert "<strong>Green</strong>" in first.get_body(("html",)).get_content()
    assert "bicycle" not in model.requests[1].raw
    assert "my bicycle" in model.requests[2].raw and "roof" not in model.requests[2].raw
    assert provider.flags() == [set()] * 3


async def test_forged_and_automatic_mail_gets_no_answer(bench, platform, provider, model):
    model.script("Hello to you", "Only you")
    await bench.start()
    await bench.say("hello")
    await bench.hears("Hello to you")
    claim = f"{AUTHSERV}; dmarc=pass header.from=example.test"
    await platform.post(letter("quince", Authentication_Results=claim), really_from=STRANGER)
    await platform.post(letter("quince", Auto_Submitted="auto-replied"))
    await platform.post(letter("quince", To=STRANGER))
    await platform.post(provider.to(OWNER)[0])
    await bench.say("who is there")

    await bench.hears("Only you")
    await bench.settled()
    assert len(provider.sent) == len(model.requests) == 2
    assert "quince" not in bench.vault_text()


async def test_a_secret_address_admits_and_stays_secret(
    bench, platform, provider, model, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG, "vaultos")
    monkeypatch.setenv("MAIL_ADDRESS", SECRET)
    platform.values |= {"authserv_id": "", "secret_env": "MAIL_ADDRESS"}
    bench.configure()
    model.script("Welcome", "Again")
    await bench.start()
    await platform.post(letter("quince"))
    await platform.post(letter("quince", STRANGER, To=SECRET))
    await platform.post(letter(f"I wrote to {SECRET.upper()}", To=SECRET))
    await bench.hears("Welcome")
    await bench.say("and a plain reply")
    await bench.hears("Again")

    seen = (bench.vault_text() + model.requests[-1].raw + caplog.text).lower()
    assert "quince" not in seen and "k7m2qx9" not in seen


async def test_a_capture_keeps_files_and_quotes_what_was_forwarded(bench, platform, model):
    bench.configure(mode="capture")
    await bench.start()
    mail = letter(
        "For the shop #lease\n\n---------- Forwarded message ---------\nFrom: Sam\n\nPay #now",
        Subject="Fwd: Rent",
    )
    mail.add_attachment(b"%PDF-1.4\xff", "application", "pdf", filename="Müller.pdf")
    await platform.post(mail)
    await bench.hears("Saved in")

    assert next(bench.vault.root.rglob("Müller.pdf")).read_bytes() == b"%PDF-1.4\xff"
    text = bench.vault_text()
    assert "For the shop #lease" in text and "> Pay \\#now" in text and "![[Müller.pdf]]" in text
    assert not model.requests


async def test_without_confirmations_only_a_failure_is_told(bench, platform, provider, monkeypatch):
    monkeypatch.setattr(adapter, "MAX_MAIL_BYTES", 2000)
    monkeypatch.setattr(channel, "LARGEST_ATTACHMENT", 1500)
    bench.configure("confirm = false", mode="capture")
    await bench.start()
    await platform.post(letter("buy quinces"))
    large = letter("the film of the party")
    large.add_attachment(bytes(3000), "video", "mp4", filename="Party.mp4")
    await platform.post(large)

    assert len(await bench.hears("Not saved")) == 1
    await bench.settled()
    assert "buy quinces" in bench.vault_text() and len(provider.sent) == 1
    assert "the film of the party" in bench.vault_text()


async def test_old_mail_is_left_and_a_renumbered_folder_repeats_nothing(bench, platform, provider):
    for days in (400, 0.5):
        then = time.time() - days * DAY
        provider.file(letter("ancient", Date=formatdate(then)), OWNER, then)
    bench.configure(mode="capture")
    await platform.post(letter("just before the start"))
    await bench.start()
    await bench.hears("Saved in")
    await bench.settled()
    await bench.stop()
    await platform.post(letter("while it was off"))
    provider.file(letter("ancient, but moved", Date=formatdate(time.time() - 90 * DAY)), OWNER)
    provider.renumber()
    await bench.start()
    await platform.post(letter("afterwards"))
    await until(lambda: "afterwards" in bench.vault_text())
    await bench.settled()

    text = bench.vault_text()
    assert [text.count(x) for x in ("just before", "while it was off", "ancient")] == [1, 1, 0]
    assert len(provider.sent) == 3


async def test_idle_brings_mail_without_polling_over_starttls(bench, platform, provider, model):
    platform.values |= {
        "imap_port": provider.imap.plain_port,
        "imap_security": "starttls",
        "smtp_port": provider.starttls_port,
        "smtp_security": "starttls",
        "poll_seconds": 600,
    }
    bench.configure()
    model.script("At once")
    await bench.start()
    await bench.say("hello")

    async def answered():
        # News that comes just as IDLE begins is seen only with the next.
        await platform.say(STRANGER, "more news")
        return await platform.received(OWNER)

    assert await until(answered) == ["At once\n"]


async def test_a_delivery_outlasts_a_refusal_and_can_be_answered(bench, provider, model):
    model.script("The dentist")
    provider.refusals = ["451 Try later"]
    await bench.start()
    bench.server.services.delivery("personal").deliver(f"door:{OWNER}", "# Monday\n\nAt nine", "1")
    await bench.hears("At nine")
    await bench.say("what is it?")
    await bench.hears("The dentist")

    briefing, reply = provider.to(OWNER)
    assert (briefing["Subject"], briefing["In-Reply-To"]) == ("Monday", None)
    assert (briefing["From"], reply["Subject"]) == (f"vaultos <{AGENT}>", "Re: Monday")
    assert "At nine" in model.requests[0].raw


async def test_a_final_refusal_is_not_tried_again(bench, provider):
    provider.refusals = ["552 Too large"]
    await bench.start()
    bench.server.services.delivery("personal").deliver("door", "Good morning", "1")
    assert len(await bench.hears("552: Too large")) == 1


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"ca_file": ""}, "certificate verify failed"),
        ({"password_env": "WRONG"}, "Check the password"),
        ({"folder": "Missing"}, "It has: INBOX"),
    ],
)
async def test_a_connection_that_fails_says_why(bench, platform, monkeypatch, wrong, words):
    monkeypatch.setenv("WRONG", "not-the-pässword")
    platform.values |= wrong
    bench.configure()
    async with serving(bench.vault, Config(), bench.extensions, False) as server:
        error = await until(lambda: State(server.services.store, "errors").get("door"))
    assert words in error["text"]


async def test_a_slow_yes_does_not_approve_the_next_question(bench, platform, provider, model):
    model.script(DELETE_TEA, "Kept", DELETE_TEA, "Gone")
    await bench.start()
    await bench.say("delete tea")
    await bench.hears("May I?")
    await bench.say("no")
    await bench.hears("Kept")
    await bench.say("delete it after all")
    await until(lambda: len(provider.to(OWNER)) == 3)
    await platform.post(answer(provider.to(OWNER)[0], "yes"))
    await bench.hears("did not count")
    assert bench.vault.can_read("Tea.md")
    await bench.say("yes")
    await bench.hears("Gone")
    assert not bench.vault.can_read("Tea.md")


async def test_a_responder_without_headers_is_left_unanswered(bench, platform, provider, caplog):
    bench.configure(mode="capture")
    await bench.start()
    await bench.say("I am away")
    for count in range(1, adapter.MAX_ECHOES + 1):
        await until(lambda count=count: len(provider.to(OWNER)) == count)
        await bench.say(f"I am away, notice {count}")
    await until(lambda: "seems automatic" in caplog.text)
    await bench.settled()
    sent = await platform.received(OWNER)
    assert len(sent) == adapter.MAX_ECHOES and adapter.LOOP_WARNING in sent[-1]
    assert f"notice {adapter.MAX_ECHOES}" in bench.vault_text()
    await bench.say("It is me again")
    await until(lambda: len(provider.to(OWNER)) > adapter.MAX_ECHOES)


async def test_a_mail_that_is_kept_whole_loses_the_secret_address(bench, platform, monkeypatch):
    monkeypatch.setenv("MAIL_SECRET_ADDRESS", SECRET)
    monkeypatch.setattr(parsing, "MAX_ATTACHMENTS", -1)
    bench.configure('secret_env = "MAIL_SECRET_ADDRESS"', mode="capture")
    await bench.start()
    await platform.post(letter("quince jam", To=SECRET))
    await bench.hears("Saved")
    (kept,) = bench.vault.root.rglob("*.eml")
    assert "quince jam" in kept.read_text() and "k7m2qx9pw4tz8r" not in bench.vault_text()


async def test_mail_is_parsed_and_composed_off_the_event_loop(bench, platform, model, monkeypatch):
    threads = {}

    def watch(module, name):
        function = getattr(module, name)

        def watched(*arguments):
            threads[name] = threading.current_thread()
            return function(*arguments)

        monkeypatch.setattr(module, name, watched)

    watch(trust, "verified_sender")
    watch(parsing, "parse_body")
    watch(transport, "compose")
    model.script("Green")
    await bench.start()
    await platform.post(letter("my bicycle"))
    await bench.hears("Green")
    assert len(threads) == 3 and threading.current_thread() not in threads.values()
