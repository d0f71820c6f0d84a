"""What a mail quotes of ours may be left out. What its sender added never is."""

import pytest

from tests.gateway.chat.test_quotations import ask_to_move, note_with
from tests.gateway.platforms.mail.letters import OWNER, STRANGER, answer, letter
from tests.polling import until

pytestmark = [pytest.mark.anyio, pytest.mark.full]


async def decline_a_move(bench, platform, provider, model, make_vault):
    """Returns the approval's mail, and the owner's answer to it."""
    await ask_to_move(bench, make_vault, model)
    await bench.hears("carcinoma")
    await platform.post(no := answer(approval := provider.to(OWNER)[-1], "no"))
    await bench.hears("Left as it is.")
    return approval, no


async def test_a_reply_to_ones_own_answer_does_not_show_the_approvals_diff(
    bench, platform, provider, model, make_vault
):
    _, no = await decline_a_move(bench, platform, provider, model, make_vault)
    model.script("Because.")
    await platform.post(answer(no, "and why that?"))
    await bench.hears("Because.")
    assert "carcinoma" not in model.requests[-1].raw


async def test_a_capture_without_its_quotation_keeps_the_rest(
    bench, platform, provider, model, make_vault
):
    approval, _ = await decline_a_move(bench, platform, provider, model, make_vault)
    mail = answer(approval, "/note keep this one\n-- \nAda\nP.S. And quinces.")
    mail.add_attachment(letter("The rent is 900", STRANGER, Subject="Rent"))
    await platform.post(mail)
    await bench.hears("Saved")
    captured = note_with(bench, "keep this one")
    assert "rent is 900" in captured and "And quinces" in captured and "carcinoma" not in captured


async def test_a_reply_to_a_receipt_keeps_the_senders_own_quotation(bench, platform, provider):
    bench.configure(mode="capture")
    await bench.start()
    await platform.post(letter("buy quinces", Subject="Shop"))
    await bench.hears("Saved in")
    await platform.post(answer(provider.to(OWNER)[-1], "She said:\n\n> Less is more."))
    await until(lambda: len(provider.to(OWNER)) == 2)
    assert "Less is more." in bench.vault_text()
