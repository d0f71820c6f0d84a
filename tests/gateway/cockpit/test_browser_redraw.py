"""What the person is using stays usable while the page redraws around it."""

from threading import Event

import pytest

from tests.gateway.cockpit.browser import SCREENS, expect
from tests.gateway.cockpit.conftest import TEA, calling, editing
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.full

# Notes each row of the conversation that is taken off the page.
WATCH_ROWS = """(log) => {
  window.removed = [];
  const note = ({ removedNodes }) => removedNodes.forEach((row) => removed.push(row.className));
  new MutationObserver((changes) => changes.forEach(note)).observe(log, { childList: true });
}"""
# Notes each link that is clicked, in place of opening Obsidian.
CATCH_LINKS = """(log) => {
  window.followed = [];
  log.addEventListener("click", (event) => {
    event.preventDefault();
    followed.push(event.target.closest("a")?.href);
  });
}"""


def hold_mouse(page, target):
    target.hover()
    page.mouse.down()


def test_a_turns_last_row_is_drawn_once(cockpit, model):
    model.script(editing("Tea", "three", "four"), "Done.", "Hello.")
    page = cockpit.start()
    page.get_by_role("log").evaluate(WATCH_ROWS)
    cockpit.send("Make it four")
    cockpit.shows("Changed 1 note")
    with page.expect_response(lambda response: "/refresh" in response.url):
        page.evaluate("dispatchEvent(new Event('focus'))")
    cockpit.send("Hello?")
    expect(page.get_by_role("button", name="Copy")).to_have_count(2)
    assert "end" not in page.evaluate("removed")


def test_undo_keeps_the_focus_while_the_conversation_changes(cockpit, model, vault, cli):
    page = cockpit.start(SCREENS["sidebar"])
    cockpit.send("/help")  # a row that the transcript lacks, so the others move when it is reread
    expect(page.locator(".output")).to_be_visible()
    model.script(editing("Tea", "three", "four"), "Done.", editing("Cups", "Small", "Big"), "Too.")
    cockpit.send("Make it four")
    cockpit.focus(page.get_by_role("button", name="Undo"))
    expect(page.get_by_role("button", name="Stop", exact=True)).to_be_hidden()

    cli(vault, "ask", "--session", "Make it four", "And the cups")
    expect(page.get_by_role("button", name="Undo")).to_have_count(2)
    expect(page.get_by_role("button", name="Undo").first).to_be_focused()
    page.keyboard.press("Enter")
    cockpit.shows("undone")
    expect(page.get_by_label("Message")).to_be_focused()
    assert vault.read("Tea.md").text == TEA
    assert vault.read("Cups.md").text.startswith("Big")


def test_the_focus_does_not_pass_from_one_approval_to_the_next(cockpit, model):
    deletions = [calling("delete_note", path=path).calls[0] for path in ("Cups", "Kettle")]
    model.script(Reply(calls=deletions), "Done.")
    page = cockpit.start(SCREENS["sidebar"])
    cockpit.send("Tidy up")
    cockpit.press("Allow")
    expect(page.get_by_label("Approval")).to_contain_text("Kettle")
    expect(page.get_by_label("Message")).to_be_focused()


def test_a_link_in_a_growing_reply_takes_a_slow_click(cockpit, model):
    model.script(Reply("[[Tea]] is what you want, I think.", hang=(rest := Event())))
    page = cockpit.start()
    page.get_by_role("log").evaluate(CATCH_LINKS)
    cockpit.send("Which?")
    expect(working := page.locator(".past .tag")).to_have_text("working")
    hold_mouse(page, page.locator(".reply").get_by_role("link", name="Tea"))
    rest.set()
    expect(working).to_have_count(0)
    page.mouse.up()
    assert page.evaluate("followed") == ["obsidian://open?vault=vault&file=Tea"]


def test_a_past_conversation_takes_a_slow_click_while_the_list_changes(cockpit, model, vault, cli):
    model.script("The first answer.", "The second answer.")
    cli(vault, "ask", "One")
    page = cockpit.start()
    hold_mouse(page, page.locator(".past [data-path]"))

    def lists_the_second(request):
        return "/conversations" in request.url and "Two" in request.response().text()

    with page.expect_request_finished(lists_the_second):
        cli(vault, "ask", "Two")
    page.mouse.up()
    cockpit.shows("The first answer.")


def test_a_view_follows_changes_when_a_tapped_control_stays_active(cockpit, vault):
    page = cockpit.start(SCREENS["phone"], view="Memory")
    cockpit.press("Correct")
    devtools = page.context.new_cdp_session(page)
    devtools.send("DOM.enable")
    devtools.send("CSS.enable")
    root = devtools.send("DOM.getDocument")["root"]["nodeId"]
    field = devtools.send("DOM.querySelector", {"nodeId": root, "selector": ".facts textarea"})
    devtools.send("CSS.forcePseudoState", {**field, "forcedPseudoClasses": ["active"]})
    assert page.evaluate("!!document.querySelector('.facts :active')")
    (vault.root / "Agent/Profiles/personal/USER.md").write_text("- Keeps oolong in a tin.\n")
    cockpit.shows("in a tin")


def test_a_neighbour_of_a_note_keeps_the_focus_when_the_note_changes(cockpit, vault):
    page = cockpit.start(view="Search")
    page.get_by_role("option", name="Kettle").first.click()
    expect(page.get_by_label("Preview")).to_be_focused()
    (chip := page.get_by_label("Linked from").get_by_role("button", name="Tea")).focus()
    (vault.root / "Kettle.md").write_text("The kettle whistles.\n")
    expect(page.get_by_label("Preview")).to_contain_text("whistles")
    expect(chip).to_be_focused()


def test_a_thought_stays_open_and_keeps_the_focus(cockpit, model, vault, cli):
    page = cockpit.start()
    cockpit.send("/help")
    expect(page.locator(".output")).to_be_visible()
    model.script(Reply("Hi.", reasoning="I ponder this at length.", hang=(rest := Event())), "Too.")
    cockpit.send("Question one")
    (summary := page.locator(".log summary")).click()
    rest.set()
    expect(page.get_by_role("button", name="Stop", exact=True)).to_be_hidden()
    cli(vault, "ask", "--session", "Question one", "And more")
    cockpit.shows("Too.")
    expect(page.get_by_text("I ponder this at length.")).to_be_visible()
    expect(summary).to_be_focused()
