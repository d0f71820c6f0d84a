"""What holds for Discord and Slack alike, through their libraries."""

import asyncio
import json
import logging
import re
import sys
import time
from types import SimpleNamespace

import pytest

from tests.gateway.contract import DELETE_TEA
from tests.gateway.platforms.team.loopback import Loopback
from tests.polling import until
from vaultos.errors import VaultosError
from vaultos.gateway.chat.inbox import Inbox
from vaultos.gateway.platforms import feed

pytestmark = [pytest.mark.full, pytest.mark.anyio]

PDF = ("Plan.pdf", "application/pdf", b"%PDF-1.4 a plan")


async def test_in_a_channel_only_an_allowed_persons_call_counts(bench, platform, api, model):
    model.script("Here I am")
    await bench.start()
    here = {"channel": platform.channel}
    await api.say("quince among ourselves", **here)
    await api.say(f"{platform.call} quince", platform.stranger, **here)
    await api.say(f"{platform.call} quince", **here, **platform.as_bot)
    await api.say(f"{platform.call}: are you there, <@{platform.stranger}>?", **here)
    await until(lambda: api.texts(platform.channel))
    await bench.settled()

    assert api.texts(platform.channel) == ["Here I am"]
    assert len(model.requests) == 1
    assert "are you there, @Eve?" in model.requests[0].raw
    assert "quince" not in model.requests[0].raw + bench.vault_text()
    assert not await platform.received(platform.stranger)


async def test_a_thread_is_a_conversation_with_its_own_approvals(bench, platform, api, model):
    model.script("About bicycles", DELETE_TEA, "It is gone")
    await bench.start()
    await api.say(f"{platform.call} bicycles", channel=platform.channel)
    await until(lambda: api.texts(platform.channel))
    thread = platform.in_thread(await api.say("on tea", channel=platform.channel))
    await api.say(f"{platform.call} delete my tea note", **thread)
    await until(lambda: "Oolong is best" in "".join(api.texts(thread["channel"])))
    await api.press(platform.owner, "Yes")
    await until(lambda: "It is gone" in api.texts(thread["channel"]))

    assert not bench.vault.can_read("Tea.md")
    assert "bicycles" not in model.requests[1].raw
    assert api.sent(thread["channel"])[-1].get("thread_ts") == thread.get("thread_ts")


async def test_model_text_pings_nobody_and_gets_no_preview(bench, platform, api, model):
    model.script(f"@everyone @here <!channel> <@{platform.owner}> <@&5> https://example.com/a end")
    await bench.start()
    await api.say(f"{platform.call} shout", channel=platform.channel)
    (text,) = await until(lambda: api.texts(platform.channel))

    assert "@everyone @here <!channel>" in text.replace("\u200b", "")
    assert (api.pinged, api.previewed) == ([], [])


async def test_a_capture_keeps_its_file_and_follows_an_edit(bench, api, model):
    bench.configure(mode="capture")
    await bench.start()
    message = await api.say("buy oolong", files=[PDF])
    await bench.hears("Saved in")
    await api.edit(message, "buy sencha")
    await bench.hears("Updated in")

    assert "buy sencha" in bench.captured() and "oolong" not in bench.captured()
    assert bench.captured().count("![[Plan.pdf]]") == 1
    assert [file.read_bytes() for file in bench.vault.root.rglob("*.pdf")] == [PDF[2]]
    assert not model.requests


async def test_a_file_on_another_host_is_not_requested(bench, api):
    bench.configure(mode="capture")
    await bench.start()
    async with Loopback() as elsewhere:
        api.file_host = elsewhere.url
        await api.say("the plan", files=[PDF])
        await bench.hears("own file hosts")
    assert not elsewhere.requests
    assert "the plan" in bench.captured()


async def test_a_file_that_is_larger_than_it_said_is_refused(bench, api, monkeypatch):
    monkeypatch.setattr("vaultos.gateway.adapter.LARGEST_ATTACHMENT", 5)
    bench.configure(mode="capture")
    await bench.start()
    await api.say("the plan", files=[PDF])
    await bench.hears("Plan.pdf is over")
    assert not list(bench.vault.root.rglob("*.pdf"))


async def test_what_came_while_serve_was_down_is_taken_once_and_in_order(bench, platform, api):
    bench.configure(mode="capture")
    await api.say("from before the first start")
    said = time.time()
    await until(lambda: time.time() > said + 0.002)  # ids have the clock's milliseconds
    await bench.start()
    await api.say("early words")
    opening = await api.say("an opening", channel=platform.channel)
    await bench.hears("Saved in")
    await bench.settled()
    await bench.stop()

    await api.edit(await api.say("m0 misspelt"), "m0")
    for number in range(1, 6):
        await api.say(f"m{number}")
        for _ in range(50):  # to fill several pages
            await api.say("noise", channel=platform.direct, **platform.as_bot)
    await api.say(f"{platform.call} in a channel", channel=platform.channel)
    await api.say(f"{platform.call} in a thread", **platform.in_thread(opening))
    await api.say("not for the bot", channel=platform.channel)
    await bench.start()
    await until(lambda: all(f"in a {place}" in bench.captured() for place in ("channel", "thread")))
    await bench.settled()
    await bench.restart()
    await api.say("the last")
    await until(lambda: "the last" in bench.captured())

    text = bench.captured()
    assert re.findall(r"m\d", text) == [f"m{number}" for number in range(6)]
    assert text.count("early words") == text.count("in a thread") == 1
    assert not re.search("before the first|misspelt|noise|not for the bot", text)


async def test_an_edit_made_while_serve_was_down_is_followed(bench, api):
    bench.configure(mode="capture")
    await bench.start()
    message = await api.say("buy oolong")
    await bench.hears("Saved in")
    await bench.stop()
    await api.edit(message, "buy sencha")
    await bench.start()
    await bench.hears("Updated in")
    assert "buy sencha" in bench.captured() and "oolong" not in bench.captured()


async def test_adding_the_forgotten_name_makes_a_message_count(bench, platform, api, model):
    model.script("Now I hear you")
    await bench.start()
    await api.edit(await api.say("hello", channel=platform.channel), f"{platform.call} hello")
    assert await until(lambda: api.texts(platform.channel)) == ["Now I hear you"]


async def test_what_was_refused_does_not_come_back_after_pairing(bench, platform, api):
    bench.configure(mode="capture")
    await bench.start()
    await api.say("said as a stranger", platform.stranger)
    await bench.hears("vaultos pair approve", platform.stranger)
    people = bench.server.routers["door"].channel.people
    people.approve(people.requests()[0])
    await bench.restart()
    await api.say("said as a friend", platform.stranger)
    await bench.hears("Saved in", platform.stranger)
    await bench.settled()
    assert "as a friend" in bench.captured() and "as a stranger" not in bench.captured()


async def test_a_message_that_the_disk_refused_comes_again(bench, api, monkeypatch):
    failures, add = [VaultosError("The disk is full.")], Inbox.add

    def failing(*arguments):
        if failures:
            raise failures.pop()
        return add(*arguments)

    monkeypatch.setattr(Inbox, "add", failing)
    bench.configure(mode="capture")
    await bench.start()
    await api.say("precious")
    await bench.hears("Saved in")
    assert not failures and bench.captured().count("precious") == 1


async def test_history_is_read_after_the_device_has_slept(bench, platform, api, monkeypatch):
    bench.configure(mode="capture")
    await bench.start()
    await api.say("awake")
    await bench.hears("Saved in")
    await bench.settled()
    with monkeypatch.context() as patch:
        patch.setattr(api, "tell", lambda *_: asyncio.sleep(0))
        await api.say("sent into a stale socket")
    later = SimpleNamespace(time=lambda: time.time() + 8 * 3600, monotonic=time.monotonic)
    monkeypatch.setattr(feed, "time", later)
    await api.say("chatter", channel=platform.channel)
    await until(lambda: "stale socket" in bench.captured())

    state = bench.server.routers["door"].channel.adapter.link.state
    await until(lambda: not any(key.startswith("seen:") for key in state.all()))


async def test_a_job_reaches_a_channel_and_a_wrong_one_shows(bench, platform, api):
    bench.configure(f'[profiles.personal]\ndeliver = ["door:{platform.channel}", "door:404"]')
    await bench.start()
    for chat in ("404", platform.channel):
        bench.server.services.delivery("personal").deliver(f"door:{chat}", "The digest", "run 1")
    await bench.settled()
    assert api.texts(platform.channel) == ["The digest"]
    assert "channel" in bench.server.routers["door"].channel.outbox.last_error().lower()


async def test_a_wrong_token_is_explained_and_never_shown(bench, platform, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    for name in ("DISCORD_BOT_TOKEN", "SLACK_BOT_TOKEN"):
        monkeypatch.setenv(name, platform.names.TOKEN + "WRONG")
    assert "WRONG" not in await bench.fails_with("refuses the bot") + caplog.text


async def test_no_token_is_logged_even_when_debugging(bench, api, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "aiohttp.access")  # the stand-in's own
    caplog.handler.setLevel(logging.DEBUG)
    bench.configure(mode="capture")
    await bench.start()
    await api.say("the plan", files=[PDF])
    await bench.hears("Saved in")
    assert "connected as" in caplog.text
    assert not re.search("not-a-real|ticket=", caplog.text)


async def test_a_name_in_allow_is_refused(bench):
    bench.configure(allow=["@ada"])
    await bench.fails_with("'allow' takes")


async def test_something_else_in_place_of_a_token_is_refused(bench, api, monkeypatch):
    for name in ("DISCORD_BOT_TOKEN", "SLACK_BOT_TOKEN"):
        monkeypatch.setenv(name, "a client secret")
    assert "a client secret" not in await bench.fails_with("token")
    assert not api.requests


async def test_the_real_serve_loses_nothing_to_a_kill(bench, platform, api, model, tmp_path):
    model.script("Oolong, at 90 degrees")
    bench.configure(mode="capture")
    log = tmp_path / "stderr"

    async def serve():
        command = [*platform.command(), "serve", "--vault", str(bench.vault.root)]
        with log.open("a") as output:
            return await asyncio.create_subprocess_exec(sys.executable, *command, stderr=output)

    process = await serve()
    try:
        await until(lambda: "connected as" in log.read_text())
        for number in range(30):
            await api.say(f"m{number:02}")
        await bench.hears("Saved in")
        process.kill()
        await process.wait()
        await api.say("m30")
        await api.say("/ask which tea?")
        process = await serve()
        await bench.hears("Oolong, at 90")
        await until(lambda: "m30" in bench.captured())
    finally:
        process.terminate()
        await process.wait()

    assert process.returncode == 0
    assert re.findall(r"m\d\d", bench.captured()) == [f"m{number:02}" for number in range(31)]
    assert "which tea?" in json.dumps(model.requests[0].messages)
    assert not re.search("Traceback|Unclosed|not-a-real", log.read_text()), log.read_text()
