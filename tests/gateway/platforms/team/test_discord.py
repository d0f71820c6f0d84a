import pytest

from tests.gateway.contract import DELETE_TEA
from tests.gateway.platforms.team.discord_api import (
    BOT,
    GENERAL,
    OTHER_ROLE,
    OWN_ROLE,
    SHARED_ROLE,
    STRANGER,
    Refusal,
    user,
)
from tests.polling import until

pytestmark = [pytest.mark.full, pytest.mark.anyio]


@pytest.fixture
def platform(discord):
    return discord


@pytest.mark.parametrize("resumable", [True, False])
async def test_a_broken_connection_loses_nothing(bench, api, resumable):
    bench.configure(mode="capture")
    await bench.start()
    await api.drop(resumable=resumable)
    await api.say("in the gap")
    await bench.hears("Saved in")
    # The first reading of history can find the message before the socket is back.
    await until(lambda: (api.identified, api.resumed) == ((1, 1) if resumable else (2, 0)))
    await bench.settled()
    assert bench.captured().count("in the gap") == 1


@pytest.mark.parametrize("fault", [0.3, "lost answer", Refusal(503, 0, "Unavailable")], ids=str)
async def test_a_reply_comes_once_despite(bench, api, model, fault):
    model.script("Just once")
    api.faults.append(fault)
    await bench.start()
    await bench.say("hello")
    await bench.hears("Just once")
    await bench.settled()
    assert await bench.hears("Just once") == ["Just once"]
    assert not api.faults


async def test_a_press_is_answered_and_only_the_owners_shows(bench, platform, api, model):
    model.script(DELETE_TEA, "Kept")
    await bench.start()
    await bench.say("delete my tea note")
    await bench.hears("Oolong is best")
    await api.press(STRANGER, "Yes")
    await api.press(platform.owner, "No")
    await until(lambda: len(api.callbacks) == 2)

    assert api.callbacks[0] == {"type": 6}
    (button,) = api.callbacks[1]["data"]["components"][0]["components"]
    assert (button["label"], button["disabled"]) == ("No", True)
    assert api.typing


async def test_a_reply_calls_the_bot_and_brings_what_it_answers(bench, api, model):
    model.script("It means rain")
    api.allows_content = True
    bench.configure("message_content = true")
    await bench.start()
    theirs = await api.say("red sky in the morning", STRANGER, GENERAL)
    reply = {"type": 19, "referenced_message": theirs, "mentions": [user(BOT)]}
    asked = await api.say("what is this?", channel=GENERAL, **reply)
    (answer,) = await until(lambda: api.sent(GENERAL))
    assert answer["answers"] == asked["id"]
    assert "red sky in the morning" in model.requests[0].raw


async def test_a_reply_to_a_confirmation_does_not_quote_it(bench, api):
    bench.configure(mode="capture")
    await bench.start()
    first = await api.say("buy oolong")
    await bench.hears("Saved in")
    await bench.settled()
    confirmation = api.sent(first["channel_id"])[-1]
    await api.say("and sencha", type=19, referenced_message=confirmation)
    await until(lambda: "and sencha" in bench.captured())
    assert "Saved in" not in bench.captured()


async def test_an_intent_that_is_not_switched_on_is_explained(bench):
    bench.configure("message_content = true")
    await bench.fails_with("Switch on Message Content Intent")


async def test_a_preview_is_no_edit(bench, api):
    bench.configure(mode="capture")
    await bench.start()
    await api.tell("MESSAGE_UPDATE", await api.say("a link"))
    await api.say("the last")
    await until(lambda: "the last" in bench.captured())
    await bench.settled()
    assert len(await bench.hears("Saved in")) == 2


async def test_text_that_grows_in_conversion_still_fits(bench, model):
    model.script("````\n" + "``` x\n" * 320 + "````\n\nThe end")
    await bench.start()
    await bench.say("show me")
    parts = await bench.hears("The end")
    assert len(parts) > 1 and "".join(parts).count(" x") == 320


async def test_a_forwarded_card_keeps_its_words(bench, api):
    bench.configure(mode="capture")
    await bench.start()
    card = {"type": "rich", "title": "Build 7", "fields": [{"name": "State", "value": "failed"}]}
    await api.say("", message_snapshots=[{"message": {"content": "", "embeds": [card]}}])
    await bench.hears("Saved in")
    assert "> Build 7\n  > State\n  > failed" in bench.captured()


async def test_a_mention_of_the_bots_own_role_addresses_it(bench, api):
    api.allows_content = True
    bench.configure("message_content = true", mode="capture")
    await bench.start()
    await api.drop(resumable=False)
    await api.say(f"<@&{OWN_ROLE}> in the gap", channel=GENERAL)
    await until(lambda: "in the gap" in bench.captured())
    await api.say(f"<@&{OTHER_ROLE}> <@&{SHARED_ROLE}> not for us", channel=GENERAL)
    await api.say(f"<@&{OWN_ROLE}> buy oolong", channel=GENERAL)
    await until(lambda: "buy oolong" in bench.captured())
    assert "not for us" not in bench.captured() and OWN_ROLE not in bench.captured()


async def test_text_that_discord_withholds_from_a_role_is_not_dropped_in_silence(bench, api):
    bench.configure(mode="capture")
    await bench.start()
    await api.say(f"<@&{OWN_ROLE}> buy oolong", channel=GENERAL)
    (answer,) = await until(lambda: api.texts(GENERAL))
    assert "the bot's role instead of the bot itself" in answer


async def test_a_thread_on_a_report_belongs_to_the_profile_that_wrote(
    bench, api, model, make_vault
):
    make_vault({"Agent/Profiles/ceo/SOUL.md": "You run the firm.\n"})
    bench.configure(f'profiles = ["ceo"]\n[profiles.ceo]\ndeliver = ["door:{GENERAL}"]')
    model.script("Because of the rent")
    await bench.start()
    bench.server.services.delivery("ceo").deliver(f"door:{GENERAL}", "Margins are thin.", "1")
    (report,) = await until(lambda: api.sent(GENERAL))
    await bench.settled()
    api.threads[report["id"]] = GENERAL
    await api.say(f"<@{BOT}> why", channel=report["id"])
    await until(lambda: api.sent(report["id"]))
    assert "You run the firm" in model.requests[0].raw and "are thin" in model.requests[0].raw
