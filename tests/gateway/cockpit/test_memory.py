"""The routes that add and correct facts."""

import asyncio

import pytest

from tests.gateway.cockpit.today import write
from vaultos.memory.ledger import Ledger, rows
from vaultos.profiles.profile import load_profile

pytestmark = pytest.mark.anyio


async def known(api):
    return sorted((fact["kind"], fact["text"]) for fact in await api.get("memory"))


async def correct(api, old, new, status=200, **more):
    (fact,) = (each for each in await api.get("memory") if each["text"] == old)
    body = {"path": fact["path"], "text": old, "correction": new, **more}
    return await api.post("memory/correct", status, **body)


async def test_a_fact_sent_three_times_is_saved_once(api):
    sent = (api.post("memory/add", text="The boat is called Puffin.") for _ in range(3))
    assert sum(bool(each["id"]) for each in await asyncio.gather(*sent)) == 1
    assert (await known(api)).count(("recalled", "The boat is called Puffin.")) == 1


@pytest.mark.parametrize(("kind", "old"), [("pinned", "Likes oolong."), ("recalled", "Has a cat.")])
async def test_a_correction_supersedes_and_can_be_undone(api, vault, config, model, kind, old):
    await api.post("memory/add", text="Has a cat.")
    before = await known(api)
    turn = (await correct(api, old, "Likes sencha."))["id"]
    changed = set(await known(api)) ^ set(before)
    assert changed == {(kind, old), ("superseded", old), (kind, "Likes sencha.")}
    (past,) = (fact for fact in await api.get("memory") if fact["kind"] == "superseded")
    assert vault.read(past["path"]).get("superseded_by")
    ledger = Ledger(vault, config, load_profile(vault, config, "personal"))
    assert len(list(rows(ledger.version(), "saved"))) == 3
    await correct(api, old, "Likes mint.", 409)
    model.script("Sencha.")
    await (await api.chat()).ask("Is sencha a tea that I like?")
    assert "Likes sencha." in model.requests[0].raw and old not in model.requests[0].raw
    assert (await api.post(f"history/{turn}/undo"))["whole"]
    assert await known(api) == before
    model.script("Yes.")
    await (await api.chat()).ask("Do I like oolong? Do I have a cat?")
    assert old in model.requests[1].raw and "sencha." not in model.requests[1].raw


async def test_a_stale_correction_changes_nothing_and_one_of_case_is_kept(api, vault):
    path = "Agent/Profiles/personal/USER.md"
    await correct(api, "Likes oolong.", "Likes Oolong!")
    await api.post("memory/correct", 404, path=path, text="Likes oolong.", correction="Likes mint.")
    await correct(api, "Likes Oolong!", "Likes mint.", 404, profile="ceo")
    assert "empty" in await correct(api, "Likes Oolong!", " ", 400)
    assert vault.read(path).text == "- Likes Oolong!\n- Lives by the sea.\n"


async def test_a_correction_neither_flattens_an_unchanged_fact_nor_destroys_a_secret(
    api, vault, monkeypatch
):
    monkeypatch.setenv("SHOP_TOKEN", "s3cr3t_of_the_shop")
    text = "- Children:\r\n  - Ann\r\n- Pays with s3cr3t_of_the_shop\r\n"
    write(vault, path := "Agent/Profiles/personal/USER.md", text)
    (_, children), (_, pays) = await known(api)
    assert not (await correct(api, children, f"{children}\n"))["id"]
    assert "secret" in await correct(api, pays, f"{pays} now", 400)
    assert vault.read(path).text == text
