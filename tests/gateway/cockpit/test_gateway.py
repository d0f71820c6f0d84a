"""The cockpit as an `http` gateway serves it."""

import pytest

from tests.gateway.cockpit.conftest import Api, calling
from tests.gateway.http.conftest import KEY, OTHER_KEY, Door

pytestmark = pytest.mark.anyio

OTHER = 'cockpit = true\n[gateways.api.keys.other]\nkey_env = "OTHER_KEY"\n'


@pytest.fixture
async def door(vault, model, monkeypatch):
    monkeypatch.setenv("VAULTOS_API_KEY", KEY)
    monkeypatch.setenv("OTHER_KEY", OTHER_KEY)
    yield (door := Door(vault))
    await door.stop()


async def test_it_is_not_served_unless_asked_for(door):
    await door.start()
    await Api(door.http, "/cockpit").get("overview", 404)
    assert (await (await door.client()).get("/cockpit/")).status_code == 401


async def test_a_key_for_something_else_gets_the_page_and_no_more(door):
    await door.start(OTHER + 'may = ["chat", "search"]')
    page = await (await door.client()).get("/cockpit", follow_redirects=True)
    assert "main.js" in page.text
    other, own = Api(await door.client(OTHER_KEY), "/cockpit"), Api(door.http, "/cockpit")
    for route in ("overview", "search", "proposals", "history", "jobs", "memory", "spend"):
        await other.get(route, 403)
        await own.get(route)
    for part in ("", "/events", "/agenda", "/waiting", "/briefing", "/cards"):
        await other.get(f"today{part}", 403)
    for route in ("capture", "today/tick", "today/answer", "memory/correct"):
        await other.post(route, 403)
    for route in ("run", "allow", "times", "save"):
        await other.post(f"jobs/{route}", 403)
    for route in ("chats", "say", "hear"):
        await other.post(route, 403)
    await other.post(f"{(await own.chat()).route}/send", 404, text="Hello")


async def test_a_key_that_is_held_to_a_profile_cannot_leave_or_widen_it(door, model, vault):
    await door.start(OTHER + 'profile = "ceo"')
    held, own = Api(await door.client(OTHER_KEY), "/cockpit"), Api(door.http, "/cockpit")
    assert (await held.get("overview", profile="personal"))["profiles"] == ["ceo"]
    await held.get("memory", 404, profile="personal")
    chat = await held.chat()
    assert (await chat.ask("/profile personal"))[-1]["kind"] == "error"

    model.script(calling("move_note", path="Tea", to="Chai"), "It waits.")  # Diary links to it
    await chat.ask("Rename it")
    (proposal,) = await held.get("proposals")
    assert "Quentin" not in str([proposal, chat.items])
    await held.post(f"proposals/{proposal['id']}/accept", 403)
    assert "Quentin" in (await own.get("proposals", profile="ceo"))[0]["diff"]
    await own.post(f"proposals/{proposal['id']}/accept", profile="ceo")
    (entry,) = (await held.get("history"))["entries"]
    await held.post(f"history/{entry['id']}/undo", 403)
    assert "no command /undo" in (await chat.ask("/undo"))[-1]["text"]
    assert vault.can_read("Chai.md")


async def test_a_private_transcript_is_for_the_owner_alone(door, model, vault):
    await door.start(OTHER + 'profile = "ceo"')
    held, own = Api(await door.client(OTHER_KEY), "/cockpit"), Api(door.http, "/cockpit")
    model.script("Noted.")
    await (await own.chat(profile="ceo")).ask("Selling up")
    (listed,) = (await held.get("conversations"))["conversations"]
    file, opened = vault.root / listed["path"], await held.chat(session=listed["path"])
    file.write_text(file.read_text().replace("---\n", "---\nprivate: true\n", 1))
    await held.post(f"{opened.route}/refresh", 404)
    await held.post(f"{opened.route}/send", 404, text="Say that again")
    await held.get(opened.route, 404)
    assert (await held.get("conversations"))["conversations"] == []
    await held.post("chats", 404, session=listed["path"])
    assert "Selling" not in str(await (await held.chat()).ask("/resume 1"))
    assert (await own.get("conversations", profile="ceo"))["conversations"] == [listed]
