"""The built plugin in Chromium, against the real server."""

from contextlib import closing
from threading import Event

import pytest

from tests.gateway.cockpit.browser import expect
from tests.gateway.cockpit.conftest import TEA, calling
from tests.gateway.http.conftest import KEY, Door
from tests.obsidian.conftest import KEYBOARD, MOBILE, PHONE
from tests.polling import eventually
from vaultos.runtime.store import State, Store
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.full

PASSAGE = "Oolong steeps for three minutes."
EDITOR = "async () => (await import(document.scripts[0].src + '/../api.js')).state.editor ?? {}"
STORAGE = """
  window.used = [];
  const value = { getItem: (name) => (used.push(name), "%s"), setItem: (name) => used.push(name) };
  Object.defineProperties(window, { localStorage: { value }, sessionStorage: { value } });
"""


@pytest.fixture
def gateway(obsidian, vault, config, monkeypatch):
    """The settings with which the plugin reaches a running `serve`."""
    monkeypatch.setenv("VAULTOS_API_KEY", KEY)
    Door(vault).configure("cockpit = true")
    obsidian.run("serve")
    with closing(Store(config, vault.root)) as store:
        eventually(lambda: State(store, "gateway:api").get("url"))
        obsidian.url = State(store, "gateway:api").get("url")
    return {"stored": {"address": obsidian.url, "secret": "mine"}, "secrets": {"mine": KEY}}


def knows_editor(frame, **parts):
    eventually(lambda: parts.items() <= frame.evaluate(EDITOR).items())


def test_the_chat_on_a_desktop(obsidian, model):
    line, page = obsidian.launch(), obsidian.open()
    chat, message = obsidian.chat, obsidian.chat.get_by_label("Message", exact=True)
    obsidian.select(PASSAGE)
    obsidian.command("Open chat")
    obsidian.announce(line)
    expect(message).to_be_focused()
    frame = page.frames[1]

    def has_editor(path, selection):
        knows_editor(frame, path=path, selection=selection)

    # The sidebar is the active leaf now.
    has_editor("Tea.md", PASSAGE)
    model.script(
        "See [[Tea#Steeping]], [Sharp](C%23%20basics.md#Events), [Odd](A%5Eb%7Cc.md), "
        "[[Kettle#^boil]] and [a shop](https://shop.example/tea)."
    )
    page.keyboard.type("How long?\n")
    page.evaluate("() => { window.realOpen = open; open = (url) => (window.outside = url) }")
    for name, link in [
        ("Steeping", "Tea.md#Steeping"),
        ("Sharp", "C# basics.md#Events"),
        ("Odd", "A^b|c.md"),
        ("Kettle", "Kettle.md#^boil"),
    ]:
        obsidian.activate(chat.locator(".prose").get_by_role("link", name=name))
        obsidian.has_opened(link)
    obsidian.activate(chat.get_by_role("link", name="a shop"))
    page.wait_for_function("window.outside === 'https://shop.example/tea'")
    assert 'kind=\\"selection' in model.requests[0].raw
    has_editor("Kettle.md", "")

    page.context.grant_permissions(["clipboard-read", "clipboard-write", "microphone"])
    obsidian.activate(chat.get_by_role("button", name="Copy").last)
    expect(chat.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("See [[Tea")
    assert frame.evaluate(
        "async () => (await navigator.mediaDevices.getUserMedia({audio: true})).active"
    )

    expect(chat.locator("body")).to_have_css("background-color", "rgb(246, 246, 246)")
    page.evaluate("setTheme('dark')")
    expect(chat.locator("body")).to_have_css("background-color", "rgb(38, 38, 38)")
    expect(chat.locator("body")).to_have_css("color", "rgb(218, 218, 218)")

    page.evaluate("note.read()")
    page.locator(".reading").dblclick(position={"x": 45, "y": 8})
    has_editor("Kettle.md", "kettle")
    message.fill("Half a thought")
    has_editor("Kettle.md", "kettle")

    # The server dies, and comes back with another key.
    obsidian.process.kill()
    obsidian.process.wait()
    page.evaluate("children[0].emit('exit', null)")
    obsidian.shows("Connecting to vaultos")
    obsidian.announce(obsidian.launch(obsidian.url.rpartition(":")[2]), 2)
    expect(page.locator(".vaultos-status")).to_be_empty()
    expect(message).to_have_value("Half a thought")
    model.script("And the other half.")
    message.press("Enter")
    expect(chat.get_by_text("And the other half.")).to_be_visible()
    assert obsidian.key not in str([page.evaluate("app.stored"), obsidian.requests])

    message.fill("Not yet sent")
    with page.expect_popup() as opened:
        page.evaluate("() => { open = realOpen; app.workspace.popOut('vaultos-chat') }")
    popped = opened.value.frame_locator("iframe")
    expect(popped.get_by_text("And the other half.")).to_be_visible()
    expect(popped.get_by_label("Message", exact=True)).to_have_value("Not yet sent")
    popped.locator(".prose").get_by_role("link", name="Steeping").click(modifiers=["Control"])
    obsidian.has_opened("Tea.md#Steeping", "tab")


def test_a_phone_follows_the_link_to_the_profile_that_was_handed_a_request(
    obsidian, gateway, model
):
    model.script(calling("hand_over", profile="ceo", request="Spare 900?"), "No.", "I have asked.")
    page, chat = obsidian.open(PHONE, **gateway), obsidian.chat
    obsidian.command("Open chat")
    chat.get_by_label("Message", exact=True).fill("Ask the ceo")
    for name in ("Send", "Allow"):
        chat.get_by_role("button", name=name, exact=True).tap()
    expect(chat.get_by_text("I have asked.")).to_be_visible()
    steps = page.evaluate("history.length")
    chat.get_by_role("link", name="Go on with ceo").tap()
    expect(chat.get_by_label("Profile", exact=True)).to_have_value("ceo")
    expect(chat.locator(".person")).to_have_text(["Spare 900?"])
    assert page.evaluate("history.length") == steps


def test_a_draft_outlasts_the_app_and_hidden_text_reaches_no_model(obsidian, gateway, model):
    page, message = obsidian.open(**gateway), obsidian.chat.get_by_label("Message", exact=True)
    obsidian.command("Open chat")
    message.fill("Half a thought")
    page.wait_for_function("JSON.stringify(app.stored).includes('Half a thought')")
    stored = {key.removeprefix("vaultos-"): v for key, v in page.evaluate("app.stored").items()}
    page.reload()
    obsidian.boot(stored=stored, secrets=gateway["secrets"])
    obsidian.command("Open chat")
    expect(message).to_have_value("Half a thought")

    obsidian.mark_private()
    obsidian.select(PASSAGE)
    knows_editor(page.frames[1], selection=PASSAGE)
    message.fill("How long does oolong steep? See [[Tea]].")
    with page.expect_request(lambda request: "open_notes" in (request.post_data or "")) as sent:
        message.press("Enter")
    assert "Kettle" not in str(sent.value.post_data_json["open_notes"])
    expect(obsidian.chat.get_by_text("is private in your editor")).to_be_visible()
    page.evaluate("() => { window.writeFile = () => Promise.reject(new Error('Disk full.')) }")
    message.press("Enter")
    expect(obsidian.chat.get_by_text("could not save Tea, so nothing was sent")).to_be_visible()
    assert model.requests == []

    # As on a computer, where Obsidian and vaultos have the same files.
    page.expose_function("toDisk", lambda path, text: (obsidian.vault.root / path).write_text(text))
    page.evaluate("() => { window.writeFile = toDisk }")
    model.script("I see nothing.")
    message.press("Enter")
    expect(obsidian.chat.get_by_text("and the selection were left out")).to_be_visible()
    expect(obsidian.chat.get_by_text("I see nothing.")).to_be_visible()
    assert "Tea.md open" not in model.requests[0].raw and PASSAGE not in model.requests[0].raw

    # The pane moves on before the instruction is sent.
    obsidian.select(PASSAGE)
    obsidian.command("Rewrite the selection")
    obsidian.open_note("Cups.md")
    page.get_by_label("Instruction").fill("Plainer")
    page.keyboard.press("Enter")
    obsidian.alerts("no longer shows Tea")

    # Reading mode shows other notes inside this one.
    page.evaluate("""() => {
      note.read();
      note.previewMode.containerEl.createDiv({ cls: "internal-embed", text: "under the stairs" });
    }""")
    for selector in (".reading", ".internal-embed"):
        page.locator(".reading").dblclick(position={"x": 15, "y": 8})
        knows_editor(page.frames[1], selection="Small")
        page.locator(selector).evaluate("(it) => getSelection().selectAllChildren(it)")
        knows_editor(page.frames[1], path="Cups.md", selection="")


def test_a_frame_has_no_key_but_its_hosts_and_steals_no_focus(obsidian):
    line, page = obsidian.launch(), obsidian.open()
    # As in a browser that shares the cockpit's storage, and so its key, with frames of it.
    page.add_init_script(STORAGE % obsidian.key)
    obsidian.select(PASSAGE)
    restore = """async ({workspace} = app) =>
      workspace.revealLeaf(await workspace.ensureSideLeaf("vaultos-chat"))"""
    page.evaluate(f"() => ({restore})()")
    obsidian.announce(line)
    expect(obsidian.chat.get_by_role("heading", name="Good")).to_be_visible()
    expect(page.locator(".cm-content")).to_be_focused()

    assert page.frames[1].evaluate("used") == []

    # Another local server frames the page.
    embed = """(url) => new Promise((resolve) => {
      const frame = document.body.createEl("iframe", { attr: { src: url } });
      const { port1, port2 } = new MessageChannel();
      const greet = () => frame.contentWindow.postMessage({ type: "vaultos" }, "*", [port2]);
      frame.onload = () => resolve(greet());
      port1.postMessage({ type: "key", key: "a guess" });
    })"""
    page.reload()
    page.evaluate(embed, obsidian.url)
    expect(obsidian.chat.get_by_text("The key is missing or wrong")).to_be_visible()
    page.goto("http://other.test")
    page.evaluate(embed, obsidian.url)
    eventually(lambda: page.evaluate("1") and "frame-ancestors" in str(obsidian.errors))


@pytest.mark.parametrize("screen", [KEYBOARD, PHONE], ids=["keyboard", "phone"])
def test_a_rewrite(obsidian, gateway, model, screen):
    page = obsidian.open(screen, **gateway)
    card = page.get_by_role("dialog", name="Rewrite the selection")

    def ask(text, reply):
        asked = len(model.requests)
        model.script(reply)
        obsidian.select(text)
        assert obsidian.command("Rewrite the selection")
        page.keyboard.insert_text("Plainer")
        obsidian.press("Rewrite") if screen is PHONE else page.keyboard.press("Enter")
        eventually(lambda: page.evaluate("1") and len(model.requests) > asked)

    def type_at(text, key, typed):
        obsidian.select(text)
        page.keyboard.press(key)
        page.keyboard.type(typed)

    def back_to_card():
        expect(card.get_by_role("button", name="Accept")).to_be_visible()
        assert obsidian.command("Rewrite the selection")
        expect(card.get_by_role("button", name="Accept")).to_be_focused()

    assert not obsidian.command("Rewrite the selection")
    ask(PASSAGE, Reply("Oolong brews for <b>three</b> minutes.", hold=(go_on := Event())))
    type_at(PASSAGE, "ArrowLeft", "Before. ")
    type_at(PASSAGE, "ArrowRight", " After.")
    go_on.set()
    expect(card.locator("del")).to_have_text(["steeps"])
    expect(card.locator("ins")).to_have_text(["brews", "<b>", "</b>"])
    expect(page.locator(".cm-content")).to_be_focused()
    typed = TEA.replace(PASSAGE, f"Before. {PASSAGE} After.")
    back_to_card()
    obsidian.press("Accept")
    expect(card).to_be_hidden()
    assert obsidian.text() == typed.replace("steeps for three", "brews for <b>three</b>")
    page.keyboard.press("ControlOrMeta+z")
    assert obsidian.text() == typed

    ask(PASSAGE, "Rejected.")
    expect(card.get_by_role("button", name="Accept")).to_be_focused()
    obsidian.press("Reject") if screen is PHONE else page.keyboard.press("Escape")
    expect(page.locator(".cm-content")).to_be_focused()
    ask(PASSAGE, Reply("Too late.", hold=(go_on := Event())))
    with page.expect_response(lambda response: response.status == 409):
        obsidian.press("Stop")
    go_on.set()
    obsidian.press("Cancel")
    assert obsidian.text() == typed

    ask(PASSAGE, "Oolong brews.")
    type_at("three", "ArrowRight", " or four")
    back_to_card()
    obsidian.press("Accept")
    obsidian.alerts("The selected text has changed")
    assert obsidian.text() == typed.replace("three", "three or four")
    obsidian.open_note("Cups.md")
    obsidian.press("Accept")
    obsidian.alerts("no longer shows Tea")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    obsidian.press("Copy")
    obsidian.shows("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == "Oolong brews."
    assert obsidian.text().startswith("Small cups")
    obsidian.press("Reject")

    # The passage is the note's and not a cell's. Then the note is loaded afresh.
    page.evaluate("note.addCell('A cell')")
    obsidian.open_note("Tea.md")
    ask(PASSAGE, "Oolong brews.")
    assert PASSAGE in model.requests[-1].raw
    obsidian.open_note("Tea.md")
    obsidian.press("Accept")
    obsidian.alerts("The selected text has changed")
    assert obsidian.text() == TEA
    obsidian.press("Reject")

    ask("Steeping", "How to\nsteep")
    expect(card.locator("ins")).to_have_text(["How to steep"])
    obsidian.press("Accept")
    assert obsidian.text() == TEA.replace("Steeping", "How to steep")

    obsidian.select(PASSAGE)
    page.evaluate("""() => {
      const { selection } = note.cm.state;
      note.cm.dispatch({ selection: selection.addRange(selection.constructor.range(0, 2)) });
    }""")
    obsidian.command("Rewrite the selection")
    obsidian.shows("Select one passage")

    obsidian.mark_private()
    obsidian.select(PASSAGE)
    obsidian.command("Rewrite the selection")
    page.keyboard.type("Plainer\n")
    obsidian.alerts("nothing was sent")
    obsidian.press("Cancel")
    page.evaluate("note.read()")
    assert not obsidian.command("Rewrite the selection")
    assert obsidian.vault.read("Tea.md").text == TEA


@pytest.mark.parametrize("screen", [KEYBOARD, PHONE], ids=["keyboard", "phone"])
def test_search_related_notes_capture_and_the_chat(obsidian, gateway, model, vault, screen):
    page = obsidian.open(screen, **gateway)
    obsidian.command("Search by meaning")
    page.keyboard.insert_text("delegates")
    expect(page.get_by_role("option").first).to_contain_text("delegates")
    page.keyboard.press("Enter")
    obsidian.has_opened("C# basics.md")
    obsidian.command("Search by meaning")
    page.keyboard.insert_text("boils water")
    expect(page.get_by_role("option").first).to_contain_text("boils water")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("small cups\n")  # before its hits are shown
    obsidian.has_opened("Cups.md")

    obsidian.command("Show related notes")
    pane = page.locator(".vaultos-related")
    expect(pane).to_contain_text("Like Cups")
    expect(pane).not_to_contain_text("Hidden")
    obsidian.activate(pane.get_by_role("link", name="Tea"))
    obsidian.has_opened("Tea.md")
    expect(pane).to_contain_text("Like Tea")
    obsidian.open_note("Hidden.md")
    expect(pane).to_contain_text("This note is private")

    # The server saves it, but the answer is lost.
    page.route("**/api/capture*", lambda route: (route.fetch(), route.abort()), times=1)
    obsidian.command("Capture")
    page.keyboard.insert_text("Order more oolong")
    obsidian.press("Save")
    obsidian.alerts("Your text is kept")
    page.keyboard.press("Escape")
    obsidian.command("Capture")
    expect(page.get_by_label("Text to capture")).to_have_value("Order more oolong")
    obsidian.press("Save") if screen is PHONE else page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert "".join(f.read_text() for f in vault.root.rglob("*.md")).count("Order more") == 1

    obsidian.open_note("Tea.md")
    obsidian.command("Open chat")
    chat = obsidian.chat
    expect(chat.get_by_label("Message", exact=True)).to_be_focused()
    model.script("See [[Kettle]].")
    page.keyboard.insert_text("What boils?")
    obsidian.activate(chat.get_by_role("button", name="Send", exact=True))
    obsidian.activate(chat.locator(".prose").get_by_role("link", name="Kettle"))
    obsidian.has_opened("Kettle.md")
    expect(page.locator("iframe")).to_be_visible(visible=screen is KEYBOARD)

    # The commands act as the profile that the chat has.
    obsidian.command("Open chat")
    obsidian.activate(chat.get_by_role("button", name="Menu"))
    chat.get_by_label("Profile", exact=True).select_option("ceo")
    obsidian.open_note("Diary/Monday.md")
    expect(pane).to_contain_text("outside the scope of ceo")


def test_each_failure_to_connect_says_what_to_do(obsidian, gateway):
    secrets = {**gateway["secrets"], "wrong": "not-the-key-of-this-gateway"}
    page = obsidian.open(PHONE, {**MOBILE, "isIosApp": True}, secrets=secrets)
    obsidian.command("Open chat")
    obsidian.alerts("Give the address and key")

    page.evaluate("app.settingTab.show()")
    for address, secret, words in [
        ("ftp://laptop", "mine", "must be like"),
        ("http://other.test", "mine", "cannot show a page from a plain http address"),
        (obsidian.url, "", "Choose the gateway's key"),
        (obsidian.url, "wrong", "That key does not fit"),
        (f"{obsidian.url}/notes", "mine", "There is no cockpit at"),
        (f"{obsidian.url}/cockpit/", "mine", "Connected to"),
    ]:
        obsidian.type("Gateway address", address)
        obsidian.type("Gateway key", secret)
        obsidian.press("Connect")
        expect(page.get_by_role("dialog").get_by_role("status")).to_contain_text(words)
    page.keyboard.press("Escape")
    expect(obsidian.chat.get_by_role("heading", name="Good")).to_be_visible()
    assert KEY not in page.evaluate("JSON.stringify(app.stored)")

    page.reload()
    obsidian.boot(**gateway, name="Work", notes={"Tea.md": "Another vault's."})
    obsidian.command("Open chat")
    obsidian.alerts("serves another vault")
    assert page.locator("iframe").count() == 0

    page.reload()
    obsidian.boot(**gateway, name="Known by another name here")
    obsidian.command("Open chat")
    expect(obsidian.chat.get_by_role("heading", name="Good")).to_be_visible()
    obsidian.process.terminate()
    obsidian.process.wait()
    page.evaluate("app.settingTab.show()")
    obsidian.press("Connect")
    obsidian.alerts(f"vaultos does not answer at {obsidian.url}")
