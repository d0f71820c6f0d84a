"""Search, history and proposals in a browser: the address, and following changes."""

from itertools import count

import pytest

from tests.gateway.cockpit.browser import expect
from tests.gateway.cockpit.conftest import calling
from tests.polling import eventually

pytestmark = pytest.mark.full

FILLER = "".join(f"Paragraph {n} says little.\n\n" for n in range(60))
LONG = {
    "Guide.md": f"# Guide\n\n{FILLER}See [[Manual#rinsing the POT]].\n\n{FILLER}",
    "Manual.md": f"# Manual\n\n{FILLER}## Rinsing the *pot*\n\nRinse it.\n\n{FILLER}",
    "Chores.md": "- [ ] Open\n- [x] Finished\n- [/] Begun\n- [-] Dropped\n",
}
RECORD_LINKS = """addEventListener("click", (event) => {
  const link = event.target.closest("a[href^=obsidian]");
  if (link && !event.defaultPrevented) [window.opened] = [link.href, event.preventDefault()];
})"""
HURRY_IN_BACKGROUND = """() => {
  const later = setTimeout;
  window.waits = [];
  window.setTimeout = (work, ms) => waits.push(ms) && later(work, 0);
  document.hasFocus = () => false;
}"""


def open_hit(cockpit, query):
    page = cockpit.page
    cockpit.type("Search your notes", query)
    if cockpit.screen.means == "touch":
        expect(page.locator(".finder")).to_have_attribute("aria-busy", "false")
        page.get_by_role("listbox").get_by_role("option").first.tap()
    else:
        page.keyboard.press("Enter")
    expect(page.get_by_label("Preview")).to_be_focused()


def test_search_keeps_its_place_in_the_address_and_follows_changes(cockpit, screen, make_vault):
    vault = make_vault(LONG)
    page = cockpit.start(screen, view="Search")
    preview = page.get_by_label("Preview")
    open_hit(cockpit, "file:Guide")
    link = preview.get_by_role("link", name="rinsing the POT")
    cockpit.activate(link)
    heading = preview.get_by_role("heading", name="Rinsing the pot")
    expect(heading).to_be_in_viewport()
    page.reload()
    expect(heading).to_be_in_viewport()
    page.go_back()
    expect(link).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_label("Search your notes")).to_have_value("file:Guide")
    expect(page.get_by_role("option", name="Guide")).to_be_visible()

    page.evaluate(RECORD_LINKS)
    if screen.means != "touch":
        cockpit.type("Search your notes", "file:Kettle")
        page.keyboard.press("Control+Enter")
        opened = eventually(lambda: page.evaluate("window.opened"))
        assert opened == "obsidian://open?vault=vault&file=Kettle"

    open_hit(cockpit, "file:Chores")
    expect(preview.get_by_role("img")).to_have_count(4)
    boxes = [box.get_attribute("aria-label") for box in preview.get_by_role("img").all()]
    assert boxes == ["Todo", "Done", "In Progress", "Cancelled"]
    (vault.root / "Chores.md").write_text("- [ ] Typed in Obsidian\n")
    cockpit.shows("Typed in Obsidian")
    page.go_back()
    cockpit.type("Search your notes", "content:quinces")
    cockpit.shows("Nothing matches")
    (vault.root / "Orchard.md").write_text("Picked quinces.\n")
    cockpit.shows("1 note with these words")


def test_history_and_proposals_follow_changes_from_outside(cockpit, screen, model, vault, cli):
    page = cockpit.start(screen, view="History")
    cockpit.shows("No changes yet")
    cli(vault, "note", "append", "Kettle", "It whistles.", "--profile", "personal")
    cockpit.activate(page.locator(".history summary"))
    cockpit.shows("It whistles.")
    kettle = vault.root / "Kettle.md"
    kettle.write_text(mine := kettle.read_text().replace("whistles", "sings"))
    cockpit.press("Undo")
    cockpit.shows("Nothing was undone.")
    expect(page.locator(".history .beside .tag")).to_have_text("nothing undone")
    expect(page.locator(".history .lines")).to_be_visible()  # it stays unfolded
    assert kettle.read_text() == mine

    cockpit.go("Proposals")
    cockpit.shows("Nothing waits for you")
    model.script(calling("delete_note", path="Tea"), "It waits.")
    cli(vault, "job", "run", "Tidy")
    cockpit.shows("Oolong steeps")
    page.go_back()
    page.reload()
    expect(page.locator(".history .beside .tag")).to_have_text("nothing undone")
    page.go_forward()
    cockpit.press("Accept")
    cockpit.shows("Nothing waits for you")
    assert not vault.can_read("Tea.md")


def test_the_profile_is_in_the_address(cockpit):
    page = cockpit.start(view="Search")
    open_hit(cockpit, "Quentin")
    cockpit.shows("I drank oolong with Quentin")
    page.get_by_label("Profile").select_option("ceo")
    cockpit.shows("Changed lately")
    expect(page.get_by_text("Quentin")).to_have_count(0)
    page.go_back()
    expect(page.get_by_label("Profile")).to_have_value("personal")
    expect(page.get_by_label("Preview")).to_contain_text("Quentin")
    page.goto(page.url.replace("personal", "gone"))
    cockpit.shows("Changed lately")


def test_a_page_in_the_background_follows_a_stream_of_changes_ever_less_often(cockpit):
    page, revisions = cockpit.start(view="History"), count()
    page.route("**/api/revision*", lambda route: route.fulfill(json={"revision": next(revisions)}))
    page.evaluate(HURRY_IN_BACKGROUND)
    eventually(lambda: page.evaluate("waits.includes(10000)"))


def test_a_link_leads_to_the_profile_that_was_handed_a_request(cockpit, model):
    handing = calling("hand_over", profile="ceo", request="Can we spare 900?")
    model.script(handing, "Cash is short.", "I have asked.")
    page = cockpit.start()
    cockpit.send("Ask the ceo")
    cockpit.press("Allow")
    cockpit.shows("I have asked.")
    page.get_by_role("link", name="Go on with ceo").click()
    expect(page.get_by_label("Profile", exact=True)).to_have_value("ceo")
    expect(page.get_by_text("I have asked.")).to_have_count(0)
    cockpit.shows("Cash is short.")
