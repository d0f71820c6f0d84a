"""Opening a cited note with its button."""

import pytest

from tests.gateway.platforms.telegram.bot_api import GROUP, OWNER, STRANGER
from tests.polling import until

pytestmark = pytest.mark.anyio

SOUL = "Agent/Profiles/ceo/SOUL.md"


def labels(api):
    return [key["text"] for row in api.sent[-1]["reply_markup"]["inline_keyboard"] for key in row]


async def answer_to(api, sender, label):
    before = len(api.called("answerCallbackQuery"))
    api.press(sender, label)
    return (await until(lambda: api.called("answerCallbackQuery")[before:]))[0].get("text")


async def test_a_tap_shows_the_note_as_its_profile_may_see_it_now(bench, api, make_vault):
    make_vault({SOUL: "---\nread: [Firm]\n---\n", "Firm/Long.md": "Word. " * 2000})
    make_vault({"Firm/Plan.md": "# Aims\nSell more.\n# Costs\nRent.\n"})
    bench.configure('profiles = ["ceo"]')
    await bench.start()
    report = "See [[Plan#Aims]], [[Long]], [[Long|it]], [[Tea]] and [[Nothing]]."
    bench.server.services.delivery("ceo").deliver("door:me", report, "1")
    await bench.hears("See")
    await bench.settled()
    assert labels(api) == ["📄 Plan › Aims", "📄 Long"]

    await bench.restart()
    assert await answer_to(api, STRANGER, "📄 Long") is None
    api.press(OWNER, "📄 Long")
    api.press(OWNER, "📄 Plan › Aims")
    assert "Rent" not in (await bench.hears("Sell more."))[-1]
    assert [name for name, _ in api.documents()] == ["Long.md"]

    make_vault({SOUL: "---\nread: [Firm]\ndeny: [Firm/Long]\n---\n"})
    assert "is gone" in await answer_to(api, OWNER, "📄 Long")
    bench.configure()
    assert "is gone" in await answer_to(api, OWNER, "📄 Plan › Aims")
    assert len(api.sent) == 3 and not api.called("editMessageReplyMarkup")


async def test_a_tap_in_a_group_is_answered_in_private(bench, api, model):
    model.script("Hot, says [[Tea]].")
    await bench.start()
    api.say("@Vault_bot how hot?", chat=GROUP)
    await bench.hears("Hot", GROUP)
    assert "private chat" in await answer_to(api, OWNER, "📄 Tea")
    assert await bench.hears("Oolong") == ["Tea\n\nOolong is best at 90 degrees."]
    assert len(api.texts(GROUP)) == 1


async def test_a_note_that_was_opened_and_quoted_can_be_hidden(bench, api, model, make_vault):
    model.script("See [[Tea]].", "First.", "Second.", "Third.")
    await bench.start()
    await bench.say("hello")
    await bench.hears("See")
    api.press(OWNER, "📄 Tea")
    await bench.hears("Oolong")
    await bench.platform.reply("Oolong", "why")
    await bench.hears("First.")
    make_vault({"Tea.md": "---\nprivate: true\n---\nOolong is best at 90 degrees.\n"})
    await bench.say("go on")
    await bench.hears("Second.")
    await bench.platform.reply("Oolong", "how")
    await bench.hears("Third.")
    assert ["Oolong" in each.raw for each in model.requests] == [False, True, False, False]
