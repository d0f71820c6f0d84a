"""Today, Memory, Jobs and Spend in a browser, on each screen."""

import re
from contextlib import closing
from threading import Event

import pytest

from tests.gateway.cockpit.browser import expect
from tests.gateway.cockpit.conftest import calling
from tests.gateway.cockpit.today import JOBS, TIDY, ask, calendar, calendars, day, replies, write
from vaultos.agent.messages import Usage
from vaultos.agent.protocols import Approval
from vaultos.jobs.questions import WaitingQuestions
from vaultos.providers.spend import Spend
from vaultos.runtime.store import Store
from vaultos.testing.model_server import Reply

__all__ = ["calendars"]

pytestmark = pytest.mark.full

USER = "Agent/Profiles/personal/USER.md"


def lose_the_answer(route):
    route.fetch()
    route.abort()


def test_the_day_is_captured_ticked_and_answered(cockpit, screen, vault, config, model, calendars):
    tasks = f"- [ ] Descale 🔁 every week 📅 {day(vault, -1)}\n- [ ] Buy tea 📅 {day(vault)}\n"
    write(vault, "Chores.md", tasks)
    write(vault, "Home.ics", calendar(vault, "Dentist"))
    write(vault, "Agent/Profiles/personal/SOUL.md", "---\nboard: Board\n---\nYou help.\n")
    write(vault, "Board.md", "No board yet.\n")
    write(vault, f"{JOBS}/Briefing.md", "Brief me.\n")
    ask(vault, config, "Which tea?", choices=("Green", "Black"))
    page = cockpit.start(screen, view=None)

    # Neither a slow calendar nor a broken board holds up the rest.
    for text in ("Dentist", "the calendar “work”…", "not a Kanban board", "Overdue 1"):
        cockpit.shows(text)
    calendars.may_answer.set()
    cockpit.shows("Stand-up")
    cockpit.shows("Events may be missing from the calendar “broken”")

    box, daily = page.get_by_label("Capture", exact=True), f"{day(vault)}.md"
    cockpit.type(box, "Ring Ann")
    page.route("**/api/capture*", lose_the_answer, times=1)
    cockpit.press("Capture")
    cockpit.shows("does not answer")
    cockpit.go("Spend")
    page.reload()
    cockpit.go("Today")
    expect(box).to_have_value("Ring Ann")
    cockpit.press("Capture")
    expect(box).to_have_value("")
    assert vault.read(daily).text.count("Ring Ann") == 1
    cockpit.press("Undo the capture")
    cockpit.shows("Undone.")
    assert not vault.can_read(daily)

    for name in ("Descale", "Buy tea"):
        cockpit.activate(page.get_by_role("checkbox", name=name))
        expect(page.get_by_role("checkbox", name=name)).to_be_checked()
    cockpit.shows("Due 0")
    assert f"- [ ] Descale 🔁 every week 📅 {day(vault, 6)}\n" in vault.read("Chores.md").text
    for name in ("Descale", "Buy tea"):
        cockpit.press(f"Undo: {name}")
        expect(page.get_by_role("checkbox", name=name)).not_to_be_checked()
        expect(page.get_by_role("checkbox", name=name)).to_be_focused()
    assert vault.read("Chores.md").text == tasks

    cockpit.type("Your answer", "Oolong")
    ask(vault, config, "Send a mail", approval=Approval("send", "Mail", "It leaves.", "Dear Ann"))
    cockpit.shows("Dear Ann")
    cockpit.shows("Waiting for you 2")
    cockpit.press("Answer")
    cockpit.shows("Waiting for you 1")
    cockpit.press("Allow")
    cockpit.shows("When a job or a card needs your word")
    assert replies(vault, config) == ["Oolong", "yes"]

    write(vault, "Old.md", "A line.\n" * 40 + "The last line.\n")
    model.script(calling("delete_note", path="Old"), "A calm day.")
    cockpit.press("Write one now")
    cockpit.shows("A calm day.")
    cockpit.activate(page.locator("summary", has_text="Delete Old.md"))
    cockpit.shows("The last line.")
    cockpit.press("Accept")
    cockpit.shows("Accepted")
    write(vault, "Board.md", "---\nkanban-plugin: board\n---\n## Doing\n- [ ] Count the cups\n")
    cockpit.shows("Count the cups")
    assert calendars.asked.count("/work.ics") == 1


def test_a_click_outlasts_a_change_that_comes_while_it_is_pressed(cockpit, vault):
    write(vault, "Chores.md", f"- [ ] Buy tea 📅 {day(vault)}\n")
    page = cockpit.start(view=None)
    box = page.get_by_role("checkbox", name="Buy tea")
    box.hover()
    page.mouse.down()
    with page.expect_response(lambda it: "today/agenda" in it.url and "Rinse" in it.text()):
        write(vault, "More.md", f"- [ ] Rinse 📅 {day(vault)}\n")
    page.evaluate("() => new Promise((done) => requestIdleCallback(done))")
    page.mouse.up()
    expect(box).to_be_checked()
    cockpit.shows("Rinse")


def test_a_double_click_ticks_a_task_once(cockpit, vault):
    write(vault, "Chores.md", f"- [ ] Descale 📅 {day(vault)}\n- [ ] Buy tea 📅 {day(vault)}\n")
    page = cockpit.start(view=None)
    (box := page.get_by_role("checkbox", name="Descale")).click()
    cockpit.shows("Due 1")
    box.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("checkbox", name="Buy tea").click()
    cockpit.shows("Due 0")
    assert not any("/undo" in url for url in cockpit.requests)


def test_an_answer_to_a_question_that_has_closed_is_not_lost(cockpit, vault, config):
    asked = ask(vault, config, "Which tea?")
    page = cockpit.start(view=None)
    cockpit.type("Your answer", "The smoky one")
    with closing(Store(config, vault.root)) as store:
        WaitingQuestions(store).answer(asked.id, "Green")
    cockpit.shows("“Which tea?” no longer waits")
    cockpit.shows("The smoky one")
    cockpit.press("Discard")
    expect(page.get_by_text("The smoky one")).to_have_count(0)


def test_the_job_form_returns_the_focus_after_a_redraw(cockpit, vault):
    page = cockpit.start(view="Jobs")
    cockpit.activate(button := page.get_by_label("Tidy").get_by_role("button", name="Edit"))
    write(vault, f"{JOBS}/Water.md", "Water them.\n")
    cockpit.shows("2 jobs")
    page.keyboard.press("Escape")
    expect(button).to_be_focused()


def test_today_turns_with_the_vaults_day_and_says_what_it_lacks(cockpit, vault, monkeypatch):
    monkeypatch.delenv("VAULTOS_MODEL")
    write(vault, "Agent/Settings.md", "---\nformat: 1\ntimezone: Etc/GMT+12\n---\n")
    write(vault, "Chores.md", f"- [ ] Buy tea 📅 {day(vault, 1)}\n")
    page = cockpit.start(view=None)
    for text in (f"{day(vault):%A}", "Nothing is due", "Events appear here", "Make one in Jobs"):
        cockpit.shows(text)
    setup = page.get_by_role("link", name="Choose a model")
    expect(setup).to_have_attribute("href", re.compile("^#setup"))
    write(vault, "Agent/Settings.md", "---\nformat: 1\ntimezone: Etc/GMT-12\n---\n")
    cockpit.shows(f"{day(vault):%A}")
    cockpit.shows("Buy tea")

    page.route("**/api/today/agenda*", lambda route: route.abort())  # so that the page is stale
    write(vault, "Chores.md", changed := f"- [ ] Sell tea 📅 {day(vault)}\n")
    cockpit.activate(box := page.get_by_role("checkbox", name="Buy tea"))
    cockpit.shows("nothing was ticked")
    expect(box).not_to_be_checked()
    assert vault.read("Chores.md").text == changed


def test_memory_is_found_added_to_and_corrected(cockpit, screen, vault):
    page = cockpit.start(screen, view="Memory")
    facts = page.locator(".facts li")
    cockpit.type("Find a fact", "oolong")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    cockpit.shows("1 of 2")
    page.reload()
    expect(facts).to_have_count(1)
    assert not any("memory/add" in url for url in cockpit.requests)

    cockpit.press("Correct")
    cockpit.type("Correction", "Likes sencha.")
    write(vault, USER, before := "- Likes oolong.\n- Keeps oolong in a tin.\n")
    cockpit.shows("in a tin")
    expect(page.get_by_label("Correction")).to_be_focused()
    cockpit.press("Save")
    cockpit.shows("Superseded")
    assert vault.read(USER).text == before.replace("Likes oolong", "Likes sencha")
    cockpit.press("Undo")
    cockpit.shows("Undone.")
    expect(facts.last).to_contain_text("in a tin")
    assert vault.read(USER).text == before

    cockpit.press("Correct")
    cockpit.type("Correction", "Keeps oolong in a jar.")
    write(vault, USER, "- Likes oolong.\n")
    cockpit.shows("has changed since")
    expect(page.get_by_label("Correction")).to_have_value("Keeps oolong in a jar.")
    cockpit.press("Cancel")

    cockpit.type("A new fact", "Grows oolong.")
    cockpit.press("Remember")
    page.keyboard.press("Enter")
    expect(page.get_by_label("A new fact")).to_have_value("")
    expect(facts).to_have_count(2)


def test_a_job_is_run_once_made_and_edited_and_its_cost_shown(
    cockpit, screen, vault, config, model
):
    model.script(Reply("Tidied.", hold=(hold := Event())))
    page = cockpit.start(screen, view="Jobs")
    for _ in range(3):
        button = page.get_by_role("button", name=re.compile("^Run"))
        expect(button).to_be_enabled()
        cockpit.activate(button)
    cockpit.shows("started already")
    hold.set()
    cockpit.shows("Tidied.")
    assert len(vault.files("Agent/Profiles/personal/Runs/Tidy")) == len(model.requests) == 1

    cockpit.press("Edit")
    cockpit.type("What to do", "Sweep.")
    write(vault, TIDY, "---\nschedule: hourly\nmine: 1\n---\nDust.\n")
    cockpit.press("Save")
    cockpit.shows("has changed since you began")
    cockpit.press("Load its changes, and keep mine")
    expect(page.get_by_role("dialog").locator("pre")).to_have_text("Dust.")
    cockpit.press("Save")
    cockpit.shows("Saved.")
    assert vault.read(TIDY).text == "---\nschedule: hourly\nmine: 1\n---\nSweep.\n"

    cockpit.press("New job")
    cockpit.type("Name", "Water")
    cockpit.type("What to do", "Water the plants.")
    cockpit.type("Schedule", "soonish")
    cockpit.shows("is no date or time")
    page.keyboard.press("Escape")
    cockpit.press("New job")
    cockpit.type("Schedule", "fridays at 16")
    cockpit.shows(re.compile(r"Next, in .+:(Fri, .*?4:00\sPM){3}"))
    cockpit.press("Save")
    expect(page.get_by_role("article", name="Water")).to_be_focused()
    page.reload()
    cockpit.shows("Water the plants.")
    assert "job=Agent" in page.url

    cockpit.go("Spend")
    cockpit.shows("Today by model")
    spend = Spend(config, vault.root)
    for cost, when in ((0.25, day(vault)), (None, day(vault)), (1, day(vault, -1))):
        spend.record("personal", "a/priced", Usage(10, 1, cost_usd=cost), when)
    for title, cost in (("Today by model", "$0.25+"), ("30 days by model", "$1.25+")):
        expect(page.get_by_label(title).get_by_role("row", name="a/priced")).to_contain_text(cost)
    for place in (".figures", "figcaption"):
        expect(page.locator(place)).to_contain_text("$0.25+")
    cockpit.shows("no known price")
