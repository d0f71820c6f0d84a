"""The cockpit's routes, other than those for conversations."""

import json
import re
from datetime import timedelta

import pytest

from tests.gateway.cockpit.conftest import TEA, calling, editing
from tests.polling import until
from vaultos.agent.messages import Usage
from vaultos.gateway.cockpit.app import Cockpit
from vaultos.providers.spend import Spend
from vaultos.vault.settings import local_now

pytestmark = pytest.mark.anyio


async def test_only_the_page_needs_no_key_and_a_ticket_works_once(api):
    del api.http.headers["authorization"]
    page = await api.http.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert page.headers["referrer-policy"] == "no-referrer"
    for address in re.findall('"(static/[^"]+)"', page.text):
        assert (await api.http.get(f"/{address}")).status_code == 200
    assert (await api.http.get("/static/a/%2e%2e/app.py")).status_code == 404
    routes = [route for route in Cockpit(None).routes() if route.path.startswith("/api/")]
    assert routes
    for route in routes:
        response = await api.http.request(min(route.methods), route.path)
        assert response.status_code == 401, route.path
    await api.post("enter", 401, ticket=api.ticket)
    await api.post("enter", 401)


async def test_another_site_is_refused_even_with_the_key(api):
    for headers in ({"origin": "https://example.org"}, {"host": "example.org"}):
        assert (await api.http.get("/api/overview", headers=headers)).status_code == 403


async def test_notes_are_read_within_the_profiles_scope(api, vault):
    (vault.root / "Diary/Scan.png").write_bytes(b"\x89PNG")
    for profile, sees_diary in (("personal", True), ("ceo", False)):
        for route, query in (("search", "oolong"), ("search", ""), ("related", "")):
            shown = json.dumps(await api.get(route, profile=profile, query=query, path="Tea"))
            assert ("Monday" in shown, "Hidden" in shown) == (sees_diary, False)
        image = await api.http.get(f"/api/image?path=Diary/Scan.png&profile={profile}")
        assert image.is_success == sees_diary
    for path in ("Diary/Monday.md", "Hidden", "../home/config.toml", "personal/USER.md"):
        await api.get("note", 404, profile="ceo", path=path)
    assert "oolong" not in json.dumps(await api.get("memory", profile="ceo"))
    assert (await api.get("jobs", profile="ceo"))["jobs"] == []
    await api.post("jobs/run", 404, profile="ceo", path="Agent/Profiles/personal/Jobs/Tidy.md")


@pytest.mark.parametrize(
    ("subpath", "words"),
    [("b", "first"), ("C#B", "second"), ("^item", "An item"), ("^text", "Some text"), ("No", None)],
)
async def test_a_preview_marks_the_heading_or_block_that_a_link_names(api, vault, subpath, words):
    text = "---\na: 1\n---\n# *B*\nfirst\n# C\n## B\nsecond\n\n- An item ^item\n\nSome text ^text\n"
    (vault.root / "Long.md").write_text(text)
    body = json.dumps((await api.get("note", path="Long", heading=subpath))["body"])
    after = re.search("first|second|An item|Some text", body.partition('"target"')[2])
    assert (after and after[0]) == words


async def test_the_revision_changes_with_the_vault_and_the_device_and_not_by_reading(
    api, vault, config, monkeypatch
):
    async def revision():
        return (await api.get("revision"))["revision"]

    async def read_everything():
        routes = [each.path.removeprefix("/api/") for each in Cockpit(None).routes()]
        for route in (each for each in routes if "/" not in each):
            await api.http.get(f"/api/{route}", params={"path": "Tea"})

    monkeypatch.setattr("vaultos.gateway.cockpit.revision._REFRESH_SECONDS", 10**12)
    await read_everything()  # which creates the device's files
    before = await revision()
    await read_everything()
    assert await revision() == before
    for change in (
        lambda: (vault.root / "Diary/Tuesday.md").write_text("Rain."),
        lambda: config.env_path.write_text("SHOP_TOKEN=0123456789abcdef"),
        lambda: Spend(config, vault.root).record(
            "personal", "m", Usage(1), local_now(vault).date()
        ),
    ):
        change()

        async def has_changed(before=before):
            return await revision() != before

        await until(has_changed)
        before = await revision()


async def test_a_secret_in_a_note_is_not_shown(api, vault, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cr3t_of_the*shop")
    (vault.root / "Shop.md").write_text(
        "---\npin: s3cr3t_of_the*shop\n---\nTill s3cr3t_of_the*shop"
    )
    shown = json.dumps([await api.get("note", path="Shop"), await api.get("search", query="till")])
    assert "Till" in shown and "s3cr3t" not in shown


async def test_a_proposal_belongs_to_its_profile_and_can_be_accepted_and_undone(api, model, vault):
    proposal = await api.propose(model, calling("delete_note", path="Tea"))
    assert "-Oolong steeps" in proposal["diff"]
    assert await api.get("proposals", profile="ceo") == []
    await api.post(f"proposals/{proposal['id']}/accept", 404, profile="ceo")
    await api.post(f"proposals/{proposal['id']}/accept")
    assert not vault.can_read("Tea.md")
    (entry,) = (await api.get("history"))["entries"]
    await api.post(f"history/{entry['id']}/undo", 404, profile="ceo")
    assert (await api.post(f"history/{entry['id']}/undo"))["whole"]
    assert vault.read("Tea.md").text == TEA


async def test_a_proposal_does_not_overwrite_what_was_typed_since(api, model, vault):
    route = f"proposals/{(await api.propose(model, calling('delete_note', path='Tea')))['id']}"
    (vault.root / "Tea.md").write_text("New words.")
    assert "no longer applies" in await api.post(f"{route}/accept", 409)
    await api.post(f"{route}/reject")
    assert (await api.get("proposals"), vault.read("Tea.md").text) == ([], "New words.")


async def test_an_undo_is_told_to_the_model_and_a_hidden_notes_history_is_hidden(api, model, vault):
    model.script(editing("Tea", "three", "four"), "Done.", "I see.")
    chat = await api.chat()
    turn = (await chat.ask("Four"))[-1]["turn"]
    assert "four" in (await api.get(f"history/{turn}"))["diff"]
    await api.post(f"history/{turn}/undo")
    await chat.ask("And?")
    assert "undid your changes" in model.requests[-1].raw
    (vault.root / "Tea.md").write_text(f"---\nprivate: true\n---\n{TEA}")
    assert await api.get(f"history/{turn}") == {"diff": ""}
    assert "Tea" not in json.dumps(await api.get("history"))


async def test_a_fact_is_added_and_forgotten_by_its_very_words(api, vault):
    await api.post("memory/add", text="The boat is called Puffin.")
    pinned, _, added = await api.get("memory")
    assert (added["text"], added["kind"]) == ("The boat is called Puffin.", "recalled")
    await api.post("memory/forget", 404, path=pinned["path"], text="Likes")
    await api.post("memory/forget", path=pinned["path"], text=pinned["text"])
    assert vault.read(pinned["path"]).text == "- Lives by the sea.\n"


async def test_a_job_is_paused_and_resumed(api):
    for enabled, state in ((False, "paused"), (True, "active")):
        await api.post("jobs/switch", path="Agent/Profiles/personal/Jobs/Tidy.md", enabled=enabled)
        assert (await api.get("jobs"))["jobs"][0]["state"] == state


async def test_spend_is_the_profiles_own_and_an_unknown_price_is_not_zero(api, vault, config):
    spend, today = Spend(config, vault.root), local_now(vault).date()
    spend.record("personal", "a/priced", Usage(10, 1, cost_usd=0.25), today)
    spend.record("personal", "a/unpriced", Usage(20, 2, cost_usd=None), today)
    spend.record("ceo", "a/priced", Usage(40, 4, cost_usd=9), today)
    shown = await api.get("spend")
    assert [row["cost_usd"] for row in shown["models"]] == [0.25, None]
    assert sum(day["known_cost_usd"] for day in shown["days"]) == 0.25
    spend.record("personal", "a/priced", Usage(5, 1, cost_usd=None), today)
    spend.record("personal", "a/priced", Usage(5, 1, cost_usd=1), today - timedelta(1))
    shown = await api.get("spend")
    assert [row["known_cost_usd"] for row in shown["today"]] == [0.25, 0]
    assert [row["known_cost_usd"] for row in shown["models"]] == [1.25, 0]
    await api.get("spend", 400, days="-1")


async def test_a_broken_profile_says_why_and_leaves_the_others(api, vault):
    (vault.root / "Diary").rename(vault.root / "Journal")
    about = await api.get("overview", profile="ceo")
    assert "deny entry" in about["problem"] and about["profiles"] == ["personal", "ceo"]
    await api.get("note", 500, profile="ceo", path="Journal/Monday.md")
    assert (await api.get("overview", profile="gone"))["profile"] == "personal"


async def test_a_footnote_of_one_word_is_shown(api, vault):
    (vault.root / "Cited.md").write_text("So[^1], [here].\n\n[^1]: Ibid.\n\n[here]: Tea.md\n")
    text, footnote = (await api.get("note", path="Cited"))["body"]
    assert (text[3], text[5][1]["path"]) == (["sup", {}, "[1]"], "Tea.md")
    assert footnote[-1] == ": Ibid."


async def test_a_run_that_is_marked_private_is_not_shown(api, model, vault):
    await api.propose(model, calling("delete_note", path="Tea"))
    (run,) = (await api.get("jobs"))["jobs"][0]["runs"]
    file = vault.root / run["path"]
    file.write_text(file.read_text().replace("---\n", "---\nprivate: true\n", 1))
    assert (await api.get("jobs"))["jobs"][0]["runs"] == []


async def test_a_preview_shows_the_rows_of_each_query_after_it(api, vault):
    query = '```dataview\nLIST FROM "Tea"\n```\n'
    (vault.root / "Board.md").write_text(f"---\na: 1\n---\n---\n{query}\nAfter.\n")
    rule, code, rows, after = (await api.get("note", path="Board"))["body"]
    assert (rule[0], code[0], after[2]) == ("hr", "pre", "After.")
    assert rows[:3] == ["div", {"class": "computed"}, ["span", {"class": "label"}, "Computed"]]
    assert '"path": "Tea.md"' in json.dumps(rows)
