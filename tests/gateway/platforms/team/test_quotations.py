"""A thread on a message of ours quotes it by the same rules as a reply."""

import pytest

from tests.gateway.chat.test_quotations import PRIVATE, ask_to_move
from tests.gateway.platforms.team.platforms import SlackPlatform
from tests.polling import until

pytestmark = [pytest.mark.full, pytest.mark.anyio]


@pytest.mark.parametrize("platform", ["slack"], indirect=True)
async def test_a_thread_on_an_approval_does_not_show_its_diff(bench, platform, model, make_vault):
    await ask_to_move(bench, make_vault, model)
    await bench.hears("carcinoma")
    await platform.choose(platform.owner, "No")
    await bench.hears("Left as it is.")
    model.script("Because.")
    await platform.reply("carcinoma", "why that?")
    await bench.hears("Because.")
    assert "carcinoma" not in model.requests[-1].raw


@pytest.mark.parametrize("is_hidden", [True, False])
async def test_a_thread_on_a_result_quotes_it_unless_it_is_hidden(
    bench, platform, api, model, make_vault, is_hidden
):
    make_vault({"Results.md": "A carcinoma."})
    model.script("Because.")
    is_slack = isinstance(platform, SlackPlatform)
    target = "door:me" if is_slack else f"door:{platform.channel}"
    bench.configure(f'[profiles.personal]\ndeliver = ["{target}"]')
    await bench.start()
    delivery = bench.server.services.delivery("personal")
    delivery.deliver(target, "A carcinoma.", "1", sources=["Results.md"])
    [result] = await until(lambda: api.sent(platform.direct if is_slack else platform.channel))
    await bench.settled()
    make_vault({"Results.md": PRIVATE * is_hidden + "A carcinoma."})
    if is_slack:
        await platform.reply("carcinoma", "why")
    else:
        api.threads[result["id"]] = platform.channel
        await api.say(f"{platform.call} why", channel=result["id"])
    await until(lambda: model.requests)
    quoted = model.requests[-1].messages[-1]["content"].partition('kind="quoted"')[2]
    assert quoted and ("carcinoma" in quoted) != is_hidden
    assert ("carcinoma" in model.requests[-1].raw) != is_hidden
