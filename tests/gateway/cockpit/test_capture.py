"""The cockpit's capture route."""

import asyncio

import pytest

pytestmark = pytest.mark.anyio


async def test_a_repeat_is_saved_once_and_other_text_under_its_id_is_not_lost(api, vault):
    sent = (api.post("capture", text="Ring the dentist", id="a") for _ in range(3))
    first, *repeats = await asyncio.gather(*sent)
    assert repeats == [first, first] and first["message"] == f"Saved in `{first['path']}`."
    await api.post("capture", text="Oil the chain", id="a")
    text = vault.read(first["path"]).text
    assert (text.count("Ring the dentist"), text.count("Oil the chain")) == (1, 1)
    assert "nothing to capture" in await api.post("capture", 400, text=" ", id="b")


async def test_it_follows_the_rules_keeps_to_the_scope_and_can_be_undone(api, vault):
    rules = "---\nformat: 1\ncapture_routes: [mood -> Diary/Monday]\n---\n"
    (vault.root / "Agent/Settings.md").write_text(rules)
    before = vault.read("Diary/Monday.md").text
    saved = await api.post("capture", text="Calm #mood", id="a")
    assert saved["path"] == "Diary/Monday.md" and "Calm" in vault.read(saved["path"]).text
    assert (await api.post(f"history/{saved['turn']}/undo"))["whole"]
    other = await api.post("capture", text="Calm #mood", id="a", profile="ceo")
    assert "Calm" in vault.read(other["path"]).text
    assert vault.read("Diary/Monday.md").text == before
