"""A conversation in headless Chromium, by mouse, by keyboard alone and by touch."""

import os
import shutil
from threading import Event
from urllib.parse import urlsplit

import pytest

from tests.gateway.cockpit.browser import expect
from tests.gateway.cockpit.conftest import TEA, calling, editing
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.full

# As host.js does, in Obsidian's sidebar.
OPEN_IN_EDITOR = """async (editor) => {
  const { state, tell } = await import(new URL("api.js", document.querySelector("script").src));
  tell("editor", (state.editor = editor));
}"""


def say(cockpit, text, reply):
    cockpit.send(text)
    cockpit.shows(reply)
    is_idle(cockpit)


def is_idle(cockpit):
    expect(cockpit.page.get_by_role("button", name="Stop", exact=True)).to_be_hidden()


def test_a_conversation_is_steered_undone_and_reopened(cockpit, screen, model, vault, cli):
    page = cockpit.start(screen)
    log, tags = page.get_by_role("log"), page.locator(".changed .tag")
    say(cockpit, "/model lab/other", "The model is")
    page.reload()
    expect(page.locator(".status")).to_have_text("lab/other")

    model.script(Reply("First half, second half.", hang=(rest := Event())), "Green: [[Tea]].")
    cockpit.type("Message", "Pick a tea")
    page.get_by_role("button", name="Send").dblclick(delay=150)
    cockpit.shows("First")
    cockpit.send("Make it green")
    expect(page.locator(".person").last).to_have_text("Make it green")
    rest.set()
    cockpit.shows("Green:")
    said = ["Pick a tea", "First half, second half.", "Make it green", "Green: Tea."]
    expect(page.locator(".person, .reply")).to_have_text(["/model lab/other", *said])
    assert [request.body["model"] for request in model.requests] == ["other", "other"]

    model.script(
        calling("clarify", question="Which note?"),
        calling("delete_note", path="Cups"),
        editing("Tea", "three", "four"),
        Reply(fault="bad_key"),
    )
    cockpit.send("Tidy up")
    cockpit.shows("Which note?")
    cockpit.send("The cups")
    cockpit.shows("Allow")
    cockpit.send("Yes")
    expect(log.get_by_role("alert")).to_be_visible()
    assert not vault.can_read("Cups.md")
    cockpit.press("Undo")
    expect(tags).to_have_text(["undone"])
    assert vault.read("Tea.md").text == TEA

    model.script(editing("Tea", "three", "five"), Reply("Halfway through this.", hang=Event()))
    cockpit.send("Make it five")
    cockpit.shows("Halfway")
    cockpit.press("Stop")
    cockpit.shows("Stopped.")
    expect(page.get_by_role("button", name="Undo")).to_have_count(1)
    cli(vault, "undo")
    expect(tags).to_have_text(["undone", "undone"])

    live = log.locator("> *").all_text_contents()[2:]  # that command preceded the transcript
    cockpit.type("Message", "A draft")
    cockpit.process.terminate()
    cockpit.process.wait()
    address = page.url
    page.goto(cockpit.serve(urlsplit(cockpit.url).port))
    expect(page.get_by_label("Profile", exact=True)).to_be_attached()
    page.wait_for_url(lambda url: "ticket" not in url and "#" in url)
    page.goto(address)
    page.reload()
    expect(log.locator("> *")).to_have_text(live)
    expect(page.locator(".tool .diff")).to_have_count(3)
    expect(page.get_by_label("Message")).to_have_value("A draft")

    model.script("From the terminal.", "From the page.")
    cli(vault, "ask", "--session", "Pick a tea", "And there?")
    cockpit.shows("From the terminal.")
    say(cockpit, "And here?", "From the page.")
    assert "From the terminal." in str(model.requests[-1].messages)
    assert model.requests[-1].body["model"] == "other"


def test_it_goes_from_no_model_to_a_model_and_back_through_its_history(
    cockpit, screen, model, vault, cli
):
    name = os.environ.pop("VAULTOS_MODEL")
    shutil.rmtree(vault.root / "Agent")
    page = cockpit.start(screen)
    cockpit.shows("No model is set.")
    assert page.get_by_role("link", name="Choose a model").get_attribute("href")[:6] == "#setup"
    say(cockpit, "How long does oolong steep?", "Oolong steeps for three minutes")
    cockpit.press("New conversation")
    cockpit.shows("No model is set.")
    cli(vault, "init", "--model", name)
    expect(page.locator(".status")).to_have_text(name)
    expect(page.get_by_text("No model is set")).to_have_count(0)
    model.script("Hello there.", "Three, as it says.")
    say(cockpit, "Hello", "Hello there.")
    expect(page.locator(".past [data-path]")).to_have_count(2)

    cockpit.type("Message", "So how long?")
    page.go_back()
    cockpit.shows("Oolong steeps for three minutes")
    page.go_forward()
    cockpit.shows("Hello there.")
    page.go_back()
    page.reload()
    cockpit.shows("Oolong steeps for three minutes")
    expect(page.get_by_label("Message")).to_have_value("So how long?")
    cockpit.press("Send")
    cockpit.shows("Three, as it says.")
    assert "How long does oolong steep?" in str(model.requests[-1].messages)
    say(cockpit, "/new", "Good")
    page.go_back()
    cockpit.shows("Three, as it says.")


def test_the_open_note_a_selection_and_mentions_go_with_a_message(cockpit, screen, model, vault):
    (vault.root / "Samovar.md").write_text("---\naliases: [Big urn]\n---\nIt is brass.\n")
    model.script("One.", "Two.", "Three.")
    page = cockpit.start(screen)
    box, chips = page.get_by_label("Message"), page.locator(".attached .chip")
    page.evaluate(OPEN_IN_EDITOR, {"path": "Tea.md", "selection": "Unsaved <b>words</b>"})
    expect(chips).to_have_text(["Tea", "Unsaved <b>words</b>"])
    cockpit.type("Message", "Compare @big u")
    option = page.get_by_role("option", name="Big urn")
    option.tap() if screen.means == "touch" else page.keyboard.press("Enter")
    expect(box).to_have_value("Compare [[Samovar]] ")
    page.keyboard.type("and [[cu")
    expect(page.get_by_role("listbox", name="Notes").get_by_role("option")).to_have_text(["Cups"])
    page.keyboard.press("Tab")
    cockpit.press("Send")
    cockpit.shows("One.")
    sent = model.requests[0].messages[-1]["content"]
    assert all(text in sent for text in ("Tea.md open", "<b>words", "is brass", "to Cups.md"))
    expect(chips).to_have_text(["Tea"])

    page.evaluate(OPEN_IN_EDITOR, {"path": "Kettle.md", "selection": ""})
    cockpit.press("Remove the open note")
    say(cockpit, "Write to me@cups", "Two.")
    assert "Kettle.md open" not in str(model.requests[-1].messages)
    page.evaluate(OPEN_IN_EDITOR, {"path": "Hidden.md", "selection": "under the stairs"})
    say(cockpit, "And this?", "Three.")
    cockpit.shows("The open note and the selection were left out.")
    assert "stairs" not in str(model.requests[-1].messages)
    page.reload()
    expect(page.locator(".person .chip")).to_have_text(["Tea", "Samovar", "Cups"])
    expect(page.locator(".person blockquote")).to_have_text("Unsaved <b>words</b>")


def test_a_message_that_no_turn_took_returns_to_the_box_once(cockpit, screen, model):
    model.script(Reply("Halfway through this.", hang=Event()))
    page = cockpit.start(screen)
    cockpit.send("Go")
    cockpit.shows("Halfway")
    cockpit.send("Then [[Cups]] too")
    expect(page.locator(".person")).to_have_count(2)
    cockpit.press("Stop")
    expect(page.get_by_label("Message")).to_have_value("Then [[Cups]] too")
    page.reload()
    cockpit.shows("back in the box")
    expect(page.get_by_label("Message")).to_have_value("Then [[Cups]] too")
