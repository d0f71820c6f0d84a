"""One profile hands a request to another in the cockpit."""

from urllib.parse import parse_qsl

import pytest

from tests.gateway.cockpit.conftest import Api, calling, editing
from tests.gateway.cockpit.test_gateway import OTHER, door
from tests.gateway.cockpit.today import write
from tests.gateway.http.conftest import OTHER_KEY

__all__ = ["door"]

pytestmark = pytest.mark.anyio

HAND = calling("hand_over", profile="ceo", request="Can we spare 900?")


async def hand_over(api):
    await (chat := await api.chat()).send("Ask the ceo about money for my surgery")
    asked = await chat.question()
    assert asked["detail"] == "To: ceo\n\nCan we spare 900?"
    await api.post(f"{chat.route}/reply", item=asked["id"], text="yes")
    return next(item for item in await chat.settled() if item["kind"] == "output")


async def test_only_the_approved_text_crosses_and_a_link_leads_to_the_answer(api, model, vault):
    model.script(HAND, "Cash is short.", "I have asked.")
    *_, answer, (_, _, (_, link, _)) = (await hand_over(api))["body"]
    assert "Cash is short." in answer
    assert "spare 900" in model.requests[1].raw and "surgery" not in model.requests[1].raw
    assert "Another of the person's agents" in model.requests[1].raw
    assert "Cash" not in model.requests[2].raw
    other = await api.chat(**dict(parse_qsl(link["href"].removeprefix("#chat?"))))
    assert "Cash is short." in str(await other.settled()) and other.state["profile"] == "ceo"


async def test_it_waits_for_a_private_mark_on_a_note_that_only_the_other_reads(api, model):
    model.script(calling("hand_over", profile="personal", request="What was Monday like?"))
    await (chat := await api.chat(profile="ceo")).send("Ask about Monday")
    notes = [{"path": "Diary/Monday.md", "text": "---\nprivate: true\n---\n"}]
    answer = {"item": (await chat.question())["id"], "text": "yes"}
    assert "is private" in await api.post(f"{chat.route}/reply", 409, open_notes=notes, **answer)


async def test_a_restricted_key_reaches_only_its_own_profiles(door, model, vault):
    write(vault, "Agent/Profiles/studio/SOUL.md", "You throw pots.\n")
    await door.start(OTHER + 'profiles = ["personal", "studio"]')
    model.script(HAND, "I cannot.")
    chat = await Api(await door.client(OTHER_KEY), "/cockpit").chat()
    assert "No profile of that name" in str(await chat.ask("Ask the ceo"))


async def test_its_limits_hold_for_the_other_profile_too(door, model, vault):
    write(vault, "Agent/Profiles/ceo/SOUL.md", "---\napproval: never\n---\nYou lead.\n")
    write(vault, job := "Agent/Profiles/ceo/Jobs/News.md", "---\ndeliver: all\n---\nGreet them.\n")
    await door.start(OTHER + 'profiles = ["personal", "ceo"]\n[profiles.ceo]\napproval = "never"')
    model.script(HAND, editing(job, "Greet", "Scold"), "It waits.", "I have asked.")
    await hand_over(held := Api(await door.client(OTHER_KEY), "/cockpit"))
    assert "only pause" in (await held.get("proposals", profile="ceo"))[0]["problem"]
