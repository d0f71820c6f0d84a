"""The routes of Today."""

import json

import pytest

from tests.gateway.cockpit.conftest import Api, calling
from tests.gateway.cockpit.test_gateway import OTHER, door
from tests.gateway.cockpit.today import JOBS, ask, calendar, calendars, day, replies, write
from tests.gateway.http.conftest import OTHER_KEY
from tests.polling import until
from vaultos.agent.protocols import Approval
from vaultos.calendars import cache
from vaultos.testing.model_server import Reply

__all__ = ["calendars", "door"]

pytestmark = pytest.mark.anyio

BOARD = "---\nkanban-plugin: board\n---\n## To do\n- [ ] Rest\n## For the agent\n- [ ] Buy tea\n"


async def tasks(api, **query):
    sections = (await api.get("today/agenda", **query))["sections"]
    return [entry for each in sections for entry in each["entries"] if "id" in entry]


async def tick(api, task, status=200, **more):
    return await api.post("today/tick", status, path=task["path"], id=task["id"], **more)


async def events(api, **query):
    async def read():
        found = await api.get("today/events", **query)
        return not found["pending"] and found

    return await until(read)


async def test_a_recurring_task_is_ticked_once_wherever_its_line_has_gone(api, vault):
    line = f"- [ ] Water 🔁 every day 📅 {day(vault)}\r\n"
    write(vault, "Plants.md", line)
    (task,) = await tasks(api)
    write(vault, "Plants.md", moved := f"- [ ] Feed\r\n{line}")
    turn = (await tick(api, task))["turn"]
    await tick(api, task, 409)
    assert vault.read("Plants.md").text == (
        f"- [ ] Feed\r\n- [ ] Water 🔁 every day 📅 {day(vault, 1)}\r\n"
        f"- [x] Water 🔁 every day 📅 {day(vault)} ✅ {day(vault)}\r\n"
    )
    await api.post(f"history/{turn}/undo")
    assert vault.read("Plants.md").text == moved


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("- [ ] Pay\n- [ ] Pay\n", "- [ ] Pay\n"),
        ("- [ ] Pay\n- [ ] Pay\n", "- [x] Pay\n- [ ] Pay\n"),
        ("- [ ] Pay\n", "- [ ] Pay twice\n"),
        (
            "- [ ] Pay 🔁 every day\n",
            "- [ ] Pay 🔁 every day\n- [x] Pay 🔁 every day ✅ 2026-01-01\n",
        ),
    ],
)
async def test_a_stale_page_never_ticks_another_line(api, vault, before, after):
    write(vault, path := f"{day(vault)}.md", before)
    first, *_ = await tasks(api)
    write(vault, path, after)
    assert "nothing was ticked" in await tick(api, first, 409)
    assert vault.read(path).text == after


async def test_a_tick_reaches_a_note_whose_name_starts_with_a_space(api, vault):
    for path in ("Bills.md", " Bills.md"):
        write(vault, path, f"- [ ] Pay 📅 {day(vault)}\n")
    await tick(api, next(each for each in await tasks(api) if each["path"] == " Bills.md"))
    assert [each["path"] for each in await tasks(api)] == ["Bills.md"]


async def test_a_task_with_a_secret_is_ticked_and_keeps_it(api, vault, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "s3cr3t_of_the_shop")
    write(vault, "Bills.md", f"- [ ] Revoke {secret} 📅 {day(vault)}\n")
    (task,) = await tasks(api)
    assert secret not in str([task, await tick(api, task)])
    assert vault.read("Bills.md").text.startswith(f"- [x] Revoke {secret} ")


async def test_the_agenda_has_its_totals_and_keeps_to_the_scope(api, vault):
    write(vault, "Diary/Jobs.md", "".join(f"- [ ] N{n} 📅 {day(vault, -1)}\n" for n in range(12)))
    overdue = (await api.get("today/agenda"))["sections"][0]
    assert (overdue["total"], len(overdue["entries"])) == (12, 8)
    found = await tasks(api, expanded="overdue")
    assert len(found) == 12
    assert await tasks(api, profile="ceo") == []
    await tick(api, found[0], 404, profile="ceo")

    write(vault, "Agent/Profiles/ceo/SOUL.md", "---\nwrite: [Tea]\n---\n")
    assert "may not change" in (await tasks(api, profile="ceo"))[0]["locked"]
    await tick(api, found[0], 403, profile="ceo")
    write(vault, "Diary/Jobs.md", f"- [ ] @personal Tidy up 📅 {day(vault)}\n")
    (request,) = await tasks(api)
    assert "request" in request["locked"] and "request" in await tick(api, request, 400)


async def test_a_slow_calendar_holds_up_no_other_and_is_fetched_once(
    api, vault, calendars, monkeypatch
):
    write(vault, "Diary/Own.ics", calendar(vault, "Dentist"))

    async def read_own():
        found = await api.get("today/events")
        return found["total"] and found

    assert (await until(read_own))["pending"] == ["work", "broken"]
    calendars.may_answer.set()
    found = await events(api)
    assert [each["title"] for each in found["items"]] == ["Dentist", "Stand-up"]
    assert [each["calendar"] for each in found["problems"]] == ["broken"]
    write(vault, "Diary/Own.ics", calendar(vault, "Optician"))
    assert (await events(api))["items"][0]["title"] == "Optician"
    assert calendars.asked.count("/work.ics") == 1
    assert "Optician" not in json.dumps(await events(api, profile="ceo"))

    calendars.asked.clear()
    await api.get("today/events", refresh="1")
    await events(api)
    assert calendars.asked.count("/work.ics") == 1
    monkeypatch.setattr(cache, "FRESH_SECONDS", -1)
    await api.get("today/events")
    await until(lambda: calendars.asked.count("/work.ics") == 2)


async def test_a_card_asks_and_goes_on_with_the_answers_given_here(door, model, vault):
    write(vault, "Agent/Profiles/personal/SOUL.md", "---\nboard: Board\n---\nYou help.\n")
    write(vault, "Board.md", BOARD + "\t→ given to the agent\n")
    which = ("clarify", {"question": "How many?", "choices": ["2", "1"]})
    model.script(Reply(calls=[which]), calling("delete_note", path="Cups"), "Bought.")
    await door.start("cockpit = true", with_tasks=True)
    api = Api(door.http, "/cockpit")

    async def first(kind):
        async def read():
            return (await api.get("today/waiting"))[kind]

        return (await until(read))[0]

    asked = await first("questions")
    assert (asked["asker"], asked["text"]) == ("The card 'Buy tea'", "How many?")
    assert [each["lane"] for each in (await api.get("today/cards"))["cards"]] == ["Doing"]
    await api.post("today/answer", 404, id=asked["id"], reply="1", profile="ceo")
    await api.post("today/answer", id=asked["id"], reply="1")
    await api.post("today/answer", 404, id=asked["id"], reply="2")
    proposal = await first("proposals")
    assert model.requests[1].body["messages"][-2]["content"].endswith("1")
    assert "-Small cups" in proposal["diff"]
    await api.post(f"proposals/{proposal['id']}/accept")
    await until(lambda: "## Done" in vault.read("Board.md").text)
    assert "The person approved it" in model.requests[2].raw
    waiting = await api.get("today/waiting")
    assert waiting["questions"] == waiting["proposals"] == []


async def test_a_restricted_key_answers_only_what_it_may_see(door, vault, config):
    await door.start(OTHER + 'profile = "ceo"')
    held, own = Api(await door.client(OTHER_KEY), "/cockpit"), Api(door.http, "/cockpit")
    mail = Approval("send", "Send a mail", "It leaves.", "To: ann\n" + "Dear Ann\n" * 900)
    seen = ask(vault, config, "Send a mail", "ceo", approval=mail)
    private = ask(vault, config, "Sell up?", "ceo")
    write(vault, private.run, "---\nprivate: true\n---\n")
    change = ask(vault, config, "Edit", "ceo", approval=Approval("permissions", "Edit", "", "+a"))
    others = ask(vault, config, "Which tea?")
    (shown,) = (await held.get("today/waiting"))["questions"]
    assert shown["detail"] == mail.detail
    for asked in (private, change, others):
        await held.post("today/answer", 404, id=asked.id, reply="yes")
    assert "yes or no" in await held.post("today/answer", 400, id=seen.id, reply="perhaps")
    await held.post("today/answer", id=seen.id, reply="no")
    assert replies(vault, config) == ["no", None, None, None]
    assert len((await own.get("today/waiting", profile="ceo"))["questions"]) == 2


async def test_a_conversation_that_asks_is_listed_for_its_profile(api, model):
    model.script(calling("delete_note", path="Tea"))
    await (chat := await api.chat()).send("Delete the tea")
    await chat.question()
    (listed,) = (await api.get("today/waiting"))["conversations"]
    assert listed["path"] == chat.state["session"]
    assert (await api.get("today/waiting", profile="ceo"))["conversations"] == []


async def test_the_latest_briefing_outlasts_a_failure_but_not_being_hidden(api, model, vault):
    assert await api.get("today/briefing") == {"job": None, "briefing": None}
    write(vault, path := f"{JOBS}/My briefing.md", "Brief me.\n")
    model.script("A calm day.", Reply(status=400, body="No."))

    async def run(status):
        async def read():
            found = await api.get("today/briefing")
            return found["job"]["status"] == status and found

        async def start():
            return (await api.post("jobs/run", path=path))["started"]

        await until(start)
        return await until(read)

    await run("ran")
    assert "A calm day." in str((await run("failed"))["briefing"])
    for file in (vault.root / "Agent/Profiles/personal/Runs/My briefing").iterdir():
        file.write_text(file.read_text().replace("---\n", "---\nprivate: true\n", 1))
    assert (await api.get("today/briefing"))["briefing"] is None
