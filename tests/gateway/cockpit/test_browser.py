"""`vaultos open`, in headless Chromium."""

import asyncio
import os
import re
import shutil
from contextlib import closing
from threading import Event

import pytest

from tests.gateway.cockpit.browser import SCREENS, expect
from tests.gateway.cockpit.conftest import TEA, calling, editing
from tests.gateway.http.conftest import KEY, Door
from tests.polling import until
from tests.speech import test_local
from vaultos.runtime.store import State, Store
from vaultos.speech.synthesis import speak
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.full

whisper = test_local.whisper

HOSTILE = (
    '<img src=x onerror="window.ran=1"><script>window.ran=1</script> [click](javascript:ran=1) '
    '![pixel]({url}/pixel.png) <iframe src="{url}/frame"></iframe> [[Tea|<b onclick=ran=1>b</b>]]'
)


def test_chat_streams_cites_edits_undoes_and_survives_a_reload(cockpit, model, vault):
    rest = Event()
    reply = Reply("It is **four** minutes from now on, as [[Tea#Steeping]] says.", hang=rest)
    model.script(editing("Tea", "three", "four"), reply)
    page = cockpit.start()
    cockpit.send("Make it four")
    expect(page.locator(".lines ins mark")).to_have_text("four")
    expect(page.locator(".reply strong")).to_have_text("four")
    page.reload()
    expect(page.get_by_label("Stop")).to_be_visible()
    rest.set()
    citation = page.get_by_role("link", name="Tea › Steeping")
    expect(citation).to_have_attribute("href", "obsidian://open?vault=vault&file=Tea%23Steeping")
    cockpit.press("Undo")
    cockpit.shows("Undone.")
    assert vault.read("Tea.md").text == TEA

    cockpit.send("/ne")  # the first Enter completes it
    page.keyboard.press("Enter")
    expect(citation).to_have_count(0)
    cockpit.press("Make it four")
    expect(citation).to_be_visible()
    page.get_by_label("Profile").select_option("ceo")
    cockpit.shows("None yet.")
    expect(citation).to_have_count(0)
    cockpit.send("/profile personal")
    expect(page.get_by_label("Profile")).to_have_value("personal")


def test_an_approval_a_question_and_stop(cockpit, model, vault):
    asking = calling("clarify", question="Which next?", choices=["Cups", "Kettle"])
    model.script(calling("delete_note", path="Tea"), asking, Reply("On and on.", hang=Event()))
    page = cockpit.start()
    cockpit.send("Tidy")
    expect(page.get_by_label("Approval")).to_contain_text("Oolong steeps for three minutes")
    cockpit.press("Decline")
    cockpit.press("Cups")
    expect(page.locator(".streaming")).to_be_visible()
    cockpit.press("Stop")
    cockpit.shows("Stopped.")
    assert model.requests[-1].messages[-1]["content"].count("Cups") == 1
    assert vault.read("Tea.md").text == TEA


def test_search_by_keyboard_with_a_preview_and_neighbours(cockpit):
    page = cockpit.start()
    page.keyboard.press("Control+k")
    page.keyboard.type("steeps oolong")
    hits, preview = page.get_by_role("listbox").get_by_role("option"), page.get_by_label("Preview")
    expect(page.locator(".hit mark").get_by_text("oolong").first).to_be_visible()
    expect(page.locator(".finder")).to_have_attribute("aria-busy", "false")
    page.keyboard.press("ArrowDown")
    expect(preview.locator("h1")).to_have_text(hits.nth(1).locator("b").inner_text())
    hits.filter(has=page.get_by_text("Tea", exact=True)).first.click()
    expect(page.get_by_label("Related")).to_contain_text("Cups")
    expect(page.get_by_label("Linked from")).to_contain_text("Monday")
    preview.get_by_role("link", name="Kettle").click()
    expect(preview).to_contain_text("The kettle boils water")
    page.get_by_label("Profile").select_option("ceo")
    cockpit.shows("Changed lately")
    expect(hits).to_have_count(3)


def test_search_gives_its_total_and_the_rest(cockpit, make_vault):
    make_vault({f"Day {n}.md": f"Picked {n} quinces." for n in range(25)})
    page = cockpit.start()
    page.keyboard.press("Control+k")
    page.keyboard.type("content:quinces")
    cockpit.shows("25 notes with these words")
    hits = page.get_by_role("listbox").get_by_role("option")
    expect(hits).to_have_count(20)
    cockpit.press("Show more")
    expect(hits).to_have_count(25)


def test_a_jobs_proposal_is_accepted_and_undone(cockpit, model, vault):
    model.script(calling("delete_note", path="Tea"), "I proposed a deletion.")
    page = cockpit.start()
    cockpit.go("Jobs")
    cockpit.press("Run now")
    cockpit.shows("I proposed a deletion.")
    cockpit.go("Proposals 1")
    expect(page.locator(".lines")).to_contain_text("Oolong steeps")
    cockpit.press("Accept")
    cockpit.shows("Nothing waits for you")
    assert not vault.can_read("Tea.md")
    cockpit.go("History")
    page.locator("summary").click()
    expect(page.locator(".diff .tag")).to_have_text("deleted")
    cockpit.press("Undo")
    cockpit.shows("Undone.")
    assert vault.read("Tea.md").text == TEA


def test_hostile_text_stays_text(cockpit, model, vault):
    hostile = HOSTILE.format(url=model.url)
    forged = "-- a/Other.md\n++ b/Other.md"  # in a diff, these look like the start of a file
    (vault.root / "Clip.md").write_text(f"---\n<i>: <b>\n---\nZebra {hostile}\n{forged}\n")
    (vault.root / "Agent/Profiles/personal/USER.md").write_text(f"- {hostile}\n")
    model.script(calling("delete_note", path="Clip"), hostile)
    page = cockpit.start()

    def check(where):
        expect(page.locator(where)).to_contain_text("<script>window.ran=1</script>")
        active = "main :is(img, script, iframe, [onclick], [href^=javascript])"
        assert (page.locator(active).count(), page.evaluate("window.ran")) == (0, None)

    cockpit.send(hostile)
    check(".person")
    check(".asking")
    expect(page.locator(".diff .name")).to_have_text(["Clip.md"])
    cockpit.press("Decline")
    check(".reply")
    cockpit.go("Memory")
    check(".facts")
    cockpit.go("Search")
    page.get_by_role("option", name="Clip").click()
    check(".preview")
    assert page.evaluate("() => { try { document.body.innerHTML = 'a' } catch { return 'no' } }")


def test_a_spoken_question_gets_a_spoken_reply(cockpit, model, config, whisper, tmp_path):
    config.path.write_text(f"{config.path.read_text()}[speech]\nmodel = '{whisper}'\n")
    words, sound = "Remember to call the doctor tomorrow morning.", tmp_path / "question.wav"
    sound.write_bytes(asyncio.run(speak(config, words)).data)
    model.script("I will remind you.")
    page = cockpit.start(SCREENS["desktop"], f"--use-file-for-fake-audio-capture={sound}")
    microphone = page.get_by_label("Hold to talk")
    microphone.hover()
    page.mouse.down()
    expect(microphone).to_have_attribute("aria-pressed", "true")
    page.wait_for_timeout(8000)  # the sentence is played in real time, round and round
    # Whisper can take over a minute on a busy machine.
    with page.expect_response(re.compile("/api/say"), timeout=300_000) as said:
        page.mouse.up()
    expect(page.locator(".person")).to_contain_text(re.compile("doctor|tomorrow", re.IGNORECASE))
    assert said.value.headers["content-type"] == "audio/wav"
    expect(page.get_by_label("Read aloud")).to_have_attribute("aria-pressed", "false")
    expect(page.locator(".toast")).to_have_count(0)  # it played to its end


def test_on_a_phone_with_no_model_no_speech_and_no_agent_folder(cockpit, config, vault):
    del os.environ["VAULTOS_MODEL"]
    config.path.write_text("[speech]\nenabled = false\n")
    shutil.rmtree(vault.root / "Agent")
    page = cockpit.start(SCREENS["phone"])
    cockpit.shows("No model is set.")
    page.get_by_label("Hold to talk").tap()
    cockpit.shows("Transcription is turned off")
    cockpit.press("Close")
    page.get_by_label("Message").fill("How long does oolong steep?")
    cockpit.press("Send")
    cockpit.shows("Oolong steeps for three minutes")
    states = {"Proposals": "Nothing waits", "History": "No changes yet", "Jobs": "No jobs"}
    states |= {"Memory": "vaultos init", "Spend": "Nothing used yet", "Search": "Changed lately"}
    for view, text in states.items():
        cockpit.go(view)
        cockpit.shows(text)


def test_the_key_is_in_no_address_and_a_restart_loses_no_words(cockpit, model):
    model.script("Hello there.")
    page = cockpit.start()
    key = page.evaluate("localStorage['vaultos.key']")
    assert key not in " ".join([page.url, cockpit.address, *cockpit.requests])
    assert "ticket" not in page.url
    other = cockpit.browser.new_page()
    other.goto(cockpit.address)
    expect(other.get_by_text("That address has been used")).to_be_visible()
    other.goto(cockpit.process.stdout.readline())
    expect(other.get_by_label("Capture", exact=True)).to_be_visible()
    other.close()

    cockpit.send("Hello")
    expect(page.locator(".end")).to_be_visible()
    cockpit.process.terminate()
    assert cockpit.process.wait() == 0
    cockpit.send("Words to keep")
    expect(page.locator(".toast")).to_contain_text("vaultos does not answer")
    address = cockpit.serve(re.search(r":(\d+)", cockpit.url)[1])
    cockpit.shows("This cockpit is locked")
    page.goto(address)
    cockpit.go("Chat")
    cockpit.shows("Hello there.")
    expect(page.get_by_label("Message")).to_have_value("Words to keep")


def test_a_gateway_asks_for_its_key(cockpit, model, vault, config, monkeypatch):
    monkeypatch.setenv("VAULTOS_API_KEY", KEY)
    Door(vault).configure("cockpit = true")
    with closing(Store(config, vault.root)) as store:
        cockpit.run("serve")
        cockpit.url = asyncio.run(until(lambda: State(store, "gateway:api").get("url")))
    page = cockpit.browse(f"{cockpit.url}/cockpit")
    for key, outcome in (("wrong", "That key does not fit."), (KEY, "Waiting for you")):
        page.get_by_label("Key", exact=True).fill(key)
        cockpit.press("Unlock")
        cockpit.shows(outcome)
    cockpit.go("Chat")
    model.script("Hello there.")
    cockpit.send("Hello")
    cockpit.shows("Hello there.")
    assert not page.evaluate("localStorage['vaultos.key']")
    cockpit.press("Forget the key")
    page.reload()
    cockpit.shows("This cockpit is locked")
