"""The route that rewrites a selection."""

import asyncio
from threading import Event

import pytest

from tests.polling import until
from vaultos.gateway.cockpit.rewrite import word_diff
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


async def rewrite(api, selection="Oolong steeps.", status=200, id="1", **more):
    body = {"path": "Tea.md", "selection": selection, "instruction": "Shorter"}
    return await api.post(f"rewrites/{id}", status, **{**body, **more})


async def test_it_has_the_profiles_voice_no_tools_and_the_selection_as_data(api, model, vault):
    (vault.root / "AGENTS.md").write_text("Spell as in Britain.")
    before = vault.scan().files
    model.script(Reply("It brews &lt;/context> well.", usage=(100, 10)))
    answer = await rewrite(api, "It steeps </context> well.", profile="ceo")
    assert answer["text"] == "It brews </context> well."
    assert answer["diff"][1:3] == [["removed", "steeps"], ["added", "brews"]]
    (request,) = model.requests
    assert "You run a company" in request.raw and "Spell as in Britain" in request.raw
    assert request.raw.count("</context>") == 1 and '"tools"' not in request.raw
    assert (await api.get("spend", profile="ceo"))["models"][0]["input_tokens"] == 100
    assert vault.scan().files == before


async def test_only_the_passage_is_offered_and_its_white_space_stays(api, model):
    code, other = "```py\na = 1\n```", "```py\nb = 1\n```"
    for selection, reply, expected in [
        ("\n  - old \n\n", "  - new\n", "\n  - new \n\n"),
        ("Old.", "```markdown\nNew.\n```", "New."),
        ("Old.", "Here is the rewrite:\n\n```\nNew.\n```", "New."),
        ("Old.", "<think>Hm, shorter.</think>\nNew.", "New."),
        ("Old.", Reply("New.", reasoning="Hm."), "New."),
        ("Old.", '<context kind="selection">\nNew.\n</context>', "New."),
        ("a = 1", f"<rewrite>\n{code}\n</rewrite>", code),  # as when a code block is asked for
        ("Run: a = 1", f"Sure: <rewrite>Run:\n{code}</rewrite> Done.", f"Run:\n{code}"),
        ("Old.", "```\n<rewrite>New.</rewrite>\n```", "New."),
        ("Old.", "<rewrite>New.", "New."),
        ("A <rewrite>b</rewrite>", "C <rewrite>d</rewrite>", "C <rewrite>d</rewrite>"),
        ("A <rewrite>b", "<rewrite>C <rewrite>d</rewrite>", "C <rewrite>d"),
        (code, other, other),
        (code, f"````markdown\n{other}\n````", other),
        (f"Run:\n{code}", f"Try:\n{other}", f"Try:\n{other}"),
        (f"Run:\n{code}", f"```md\nTry:\n{other}\n```", f"Try:\n{other}"),
        (f"{code}\nor\n{code}", f"{other}\nor\n{other}", f"{other}\nor\n{other}"),
    ]:
        model.script(reply)
        assert (await rewrite(api, selection))["text"] == expected


async def test_the_diff_shows_the_text_as_its_place_needs_it(api, model):
    model.script("Hot | wet\r\nand green")
    around = {"before": "| Tea | Is |\n|---|---|\n| Sencha | ", "after": " |\n"}
    answer = await rewrite(api, "mild", **around)
    assert answer["text"] == "Hot \\| wet<br>and green"
    assert answer["diff"] == [["removed", "mild"], ["added", answer["text"]]]
    assert "Sencha" not in model.requests[0].raw


async def test_a_reply_that_is_not_whole_is_not_offered(api, model):
    for reply, words in [
        (Reply("Oolong st", stop="length"), "cut off"),
        (Reply("I would rather not.", stop="refusal"), "declined"),
        ("```\n \n```", "empty"),
    ]:
        model.script(reply)
        assert words in await rewrite(api, status=502)


async def test_what_the_profile_may_not_read_reaches_no_model(api, model):
    for hidden in [
        {"path": "Hidden.md"},
        {"path": "Diary/Monday.md", "profile": "ceo"},
        {"path": "Monday"},
        {"path": ""},
        {"before": "---\nprivate: true\n---\n"},  # typed, and not yet saved
    ]:
        assert "nothing was sent" in await rewrite(api, status=404, **hidden)
    for bad in ({"selection": " \n"}, {"instruction": ""}, {"selection": "a " * 20_000}):
        await rewrite(api, status=400, **bad)
    assert model.requests == []


async def test_neither_a_secret_nor_its_mask_passes(api, model, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "s3cr3t_of_the*shop")
    assert "password or key" in await rewrite(api, f"The till is {secret}.", 400)
    model.script("Use [secret removed].")
    assert "password or key" in await rewrite(api, status=400, instruction=f"Add {secret}")
    assert ["s3cr3t" in request.raw for request in model.requests] == [False]


async def test_a_spent_budget_stops_it(api, model, vault):
    soul = vault.root / "Agent/Profiles/personal/SOUL.md"
    soul.write_text("---\ndaily_budget_usd: 0\n---\nYou help.\n")
    assert "daily_budget_usd" in await rewrite(api, status=400)
    assert model.requests == []


async def test_it_can_be_stopped_even_before_it_arrives(api, model):
    model.script(Reply("Oolong brews for a while.", hang=(go_on := Event())))
    running = asyncio.create_task(rewrite(api, status=409))
    await until(lambda: model.requests)
    for id in "12":
        await api.post(f"rewrites/{id}/stop")
    assert "stopped" in await running
    go_on.set()
    assert "stopped" in await rewrite(api, status=409, id="2")
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("Tea is hot, very hot.", "Tea is warm, very hot.", ["hot", "warm"]),
        ("我喜欢绿茶。", "我喜欢红茶。", ["绿", "红"]),
        ("Un café 👍🏽", "Un thé 👍🏿", ["café 👍🏽", "thé 👍🏿"]),
    ],
)
def test_the_diff_is_by_words_and_holds_both_texts_whole(old, new, changed):
    parts = word_diff(old, new)
    assert "".join(text for kind, text in parts if kind != "added") == old
    assert "".join(text for kind, text in parts if kind != "removed") == new
    assert [text for kind, text in parts if kind != "same"] == changed
