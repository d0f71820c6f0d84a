"""The chat's corners, in headless Chromium: images, long text, and leaving in mid-turn."""

import base64

import pytest

from tests.gateway.cockpit.browser import expect
from tests.gateway.cockpit.conftest import PIXEL, calling

pytestmark = pytest.mark.full

HAND_OVER = """async (how) => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 9, height: 9 });
  canvas.getContext("2d").fillRect(0, 0, 5, 5);
  const data = new DataTransfer();
  const blob = await new Promise((resolve) => canvas.toBlob(resolve));
  data.items.add(new File([blob], `${how}.png`, { type: blob.type }));
  document.querySelector("textarea").dispatchEvent(how === "paste"
    ? new ClipboardEvent(how, { clipboardData: data })
    : new DragEvent(how, { dataTransfer: data, bubbles: true }));
}"""


LEAVE_AND_RETURN = """() => {
  Object.defineProperty(document, "hidden", { value: true, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
  delete document.hidden;
}"""


def test_images_are_chosen_pasted_dropped_removed_and_sent(cockpit, model, vault):
    large = base64.b64decode(PIXEL.partition(",")[2]) + bytes(6 * 2**20)
    files = [("large.png", "image/png", large), ("words.txt", "text/plain", b"Words")]
    model.script("Two dots.")
    page = cockpit.start()
    with page.expect_file_chooser() as chooser:
        cockpit.press("Attach an image")
    chooser.value.set_files([{"name": n, "mimeType": t, "buffer": b} for n, t, b in files])
    cockpit.shows("words.txt is not an image")
    cockpit.press("Close")
    for how in ("paste", "drop"):
        page.evaluate(HAND_OVER, how)
    expect(page.locator(".tray img")).to_have_count(3)
    cockpit.press("Remove drop.png")
    cockpit.send("/help")
    cockpit.shows("cannot go with a command")
    expect(page.locator(".tray img")).to_have_count(2)
    cockpit.send("What are these?")
    cockpit.shows("Two dots.")
    expect(page.locator(".tray img, .toast")).to_have_count(0)
    page.reload()
    expect(page.locator(".person img[src]")).to_have_count(2)
    assert sorted(file.name for file in vault.root.glob("Image*")) == ["Image.jpg", "Image.png"]
    assert str(model.requests[0].messages).count("data:image/") == 2


def test_an_approval_that_was_left_is_found_again_and_names_what_it_asks(cockpit, model, vault):
    (vault.root / "Long.md").write_text("A line.\n" * 200)
    table = "|a" * 12 + "|\n" + "|-" * 12 + "|\n" + "|a few short words in each of them" * 12
    model.script(calling("delete_note", path="Long"), table)
    page = cockpit.start()
    cockpit.send("Delete it")
    allow = page.get_by_role("button", name="Allow")
    expect(allow).to_be_in_viewport()
    expect(page.locator(".asking h2")).to_be_in_viewport()
    cockpit.press("New conversation")
    expect(allow).to_have_count(0)
    page.get_by_text("needs you").click()
    allow.click()
    expect(page.locator(".end")).to_be_visible()
    expect(page.locator(".past .tag")).to_have_count(0)
    assert page.locator("td").first.bounding_box()["width"] > 120


def test_a_tab_catches_up_when_it_is_back_and_previews_a_name_with_a_hash(cockpit, model, vault):
    (vault.root / "C# basics.md").write_text("It has delegates.\n")
    model.script("See [Sharp](C%23%20basics.md).")
    page = cockpit.start()
    cockpit.send("Which language?")
    expect(page.locator(".end")).to_be_visible()
    expect(page.get_by_role("log")).to_have_attribute("aria-busy", "false")
    with page.expect_request(lambda request: "since=" in request.url):
        page.evaluate(LEAVE_AND_RETURN)
    cockpit.send("/usage")
    expect(page.locator(".person")).to_have_text(["Which language?", "/usage"])
    page.get_by_role("link", name="Sharp").click()
    cockpit.shows("It has delegates.")


def test_a_change_to_many_notes_shows_its_counts_and_folds_its_diff(cockpit, model, vault):
    for number in range(300):
        (vault.root / f"Day {number}.md").write_text("A day of #toil.\n")
    model.script(calling("rename_tag", old="toil", new="job"), "Renamed.")
    page = cockpit.start()
    cockpit.send("Rename it")
    allow = page.get_by_role("button", name="Allow")
    expect(allow).to_be_in_viewport()
    expect(page.get_by_text("#toil → #job")).to_be_in_viewport()
    page.get_by_text("The whole diff").click()
    expect(page.locator(".asking .diff section")).to_have_count(300)
    allow.click()
    cockpit.shows("Renamed.")
    cockpit.press("Show 290 more files")
    expect(page.locator(".tool .diff section")).to_have_count(300)
    assert vault.read("Day 299.md").tags == ["job"]


def test_the_profile_switch_keeps_the_focus_and_goes_back_if_it_fails(cockpit):
    page = cockpit.start()
    switch = page.get_by_label("Profile")
    switch.press("c")
    expect(page.locator(".where")).to_have_text("ceo")
    expect(switch).to_be_focused()
    cockpit.process.terminate()
    cockpit.process.wait()
    switch.select_option("personal")
    expect(page.locator(".toast")).to_contain_text("vaultos does not answer")
    expect(switch).to_have_value("ceo")
    cockpit.shows("They could not be loaded.")
