import pytest

from tests.gateway.contract import DELETE_TEA
from tests.gateway.platforms.team.loopback import Loopback
from tests.gateway.platforms.team.slack_api import APP_TOKEN, GENERAL, STRANGER
from tests.polling import until

pytestmark = [pytest.mark.full, pytest.mark.anyio]


@pytest.fixture
def platform(slack):
    return slack


async def test_a_message_is_on_disk_when_it_is_acknowledged(bench, api):
    await bench.start()
    inbox, stored = bench.server.routers["door"].channel.inbox, {}

    def look(payload):
        event = payload["event"]
        stored[event["text"]] = inbox.progress_of(event["channel"], event["ts"]) is not None

    api.on_acknowledged = look
    # A name that is not known yet makes the reading wait for Slack.
    api.faults["users.info"].append(1)
    await api.say("/note precious")
    await api.say("among ourselves", channel=GENERAL)
    await until(lambda: "among ourselves" in stored)
    assert stored["/note precious"] and not stored["among ourselves"]


@pytest.mark.parametrize("how", ["asked", "closed", "cut"])
async def test_a_new_connection_loses_nothing(bench, api, monkeypatch, how):
    monkeypatch.setattr("vaultos.gateway.platforms.slack.api.PING_SECONDS", 2.0)
    bench.configure(mode="capture")
    await bench.start()
    socket = api.sockets.pop()
    await api.say("in the gap")
    if how == "asked":
        await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
    elif how == "closed":
        await socket.close()
    else:
        next(each for each in api.requests if each.path == "/link").transport.abort()
    await bench.hears("Saved in")
    await api.say("after it")
    await until(lambda: "after it" in bench.captured())
    assert bench.captured().count("in the gap") == 1


async def test_a_thread_under_a_confirmation_does_not_quote_it(bench, platform, api):
    bench.configure(mode="capture")
    await bench.start()
    await api.say("buy oolong")
    await bench.hears("Saved in")
    await bench.settled()
    await api.say("and sencha", thread_ts=api.sent(platform.direct)[-1]["ts"])
    await until(lambda: "and sencha" in bench.captured())
    assert "Saved in" not in bench.captured()


async def test_a_socket_that_stays_away_shows(bench, api, monkeypatch):
    monkeypatch.setattr("vaultos.gateway.platforms.slack.api.CONNECT_SECONDS", 0.2)
    monkeypatch.setattr(api, "_socket", Loopback.handle.__get__(api))
    assert "ticket" not in await bench.fails_with("socket cannot be reached")


@pytest.mark.parametrize("fault", [1, "internal_error", "invalid_blocks"])
async def test_a_reply_comes_once_despite(bench, api, model, fault):
    model.script("Just **once**")
    api.faults["chat.postMessage"].append(fault)
    await bench.start()
    await bench.say("hello")
    expected = "Just **once**" if fault == "invalid_blocks" else "Just once"
    assert await bench.hears("once") == [expected]


async def test_a_press_takes_the_buttons_away(bench, platform, api, model):
    model.script(DELETE_TEA, "Kept")
    await bench.start()
    await bench.say("delete my tea note")
    await bench.hears("Oolong is best")
    await api.press(platform.owner, "No")
    await bench.hears("→ No")
    asked = api.sent(platform.direct)[0]
    assert [block["type"] for block in asked["blocks"]] == ["rich_text", "section"]


async def test_an_answer_opens_a_thread_that_goes_on(bench, platform, api, model):
    model.script("First answer", "Second answer")
    await bench.start()
    first = await api.say(f"{platform.call} a question", channel=GENERAL)
    await until(lambda: api.sent(GENERAL))
    await api.say(f"{platform.call} and then?", **platform.in_thread(first))
    await until(lambda: len(api.sent(GENERAL)) == 2)
    assert {each["thread_ts"] for each in api.sent(GENERAL)} == {first["ts"]}
    assert "First answer" in model.requests[1].raw


async def test_a_threads_opening_and_a_share_are_outside_text(bench, platform, api):
    bench.configure(mode="capture")
    await bench.start()
    theirs = await api.say("their *opening*", STRANGER, GENERAL)
    await api.say(f"{platform.call} keep this", **platform.in_thread(theirs))
    await api.say("", attachments=[{"is_share": True, "author_name": "Eve", "text": "shared"}])
    await until(lambda: "shared" in bench.captured() and "keep this" in bench.captured())
    assert "> their **opening**" in bench.captured()
    assert "Forwarded from Eve\n" in bench.captured() and "> shared" in bench.captured()


async def test_the_token_follows_no_redirect_to_another_host(bench, api):
    bench.configure(mode="capture")
    await bench.start()
    async with Loopback() as elsewhere:
        api.file_redirect = f"{elsewhere.url}/file"
        await api.say("the plan", files=[("Plan.pdf", "application/pdf", b"%PDF")])
        await bench.hears("own file hosts")
    assert not elsewhere.requests


async def test_a_malformed_event_is_acknowledged_and_holds_up_nothing(bench, platform, api):
    await bench.start()
    await api.tell({"type": "message", "channel": platform.direct, "user": platform.owner})
    await api.say("/note still here")
    await bench.hears("Saved in")
    await until(lambda: not api.unacknowledged)
    assert len(api.sockets) == 1


async def test_a_missing_scope_is_named(bench, api):
    api.scopes.remove("im:history")
    await bench.fails_with("scope im:history")


async def test_a_wrong_app_token_is_named(bench, monkeypatch):
    monkeypatch.setenv("SLACK_APP_TOKEN", APP_TOKEN + "WRONG")
    await bench.fails_with("refuses the app-level token")


async def test_a_pasted_table_and_an_apps_shared_words_are_kept(bench, api):
    bench.configure(mode="capture")
    await bench.start()
    rows = [[{"type": "raw_text", "text": text}] for text in ("Tea", "3 kg")]
    await api.say("stock", attachments=[{"blocks": [{"type": "table", "rows": rows}]}])
    card = {"type": "section", "block_id": "b1", "text": {"type": "mrkdwn", "text": "It failed"}}
    share = {"is_share": True, "text": "", "message_blocks": [{"message": {"blocks": [card]}}]}
    await api.say("", attachments=[share])
    await until(lambda: "> It failed" in bench.captured() and "| 3 kg |" in bench.captured())
