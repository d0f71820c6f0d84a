"""A recording whose transcription fails, through a chat gateway."""

import json

import pytest

from tests.polling import until
from tests.speech.test_remote import endpoint  # noqa: F401
from vaultos.gateway.chat import capture_queue
from vaultos.gateway.messages import Attachment
from vaultos.vault.edits.daily import daily_path

pytestmark = pytest.mark.anyio

VOICE = (Attachment("voice", "Voice.ogg", data=b"OggS"),)
WORDS = (200, json.dumps({"text": "Ring the doctor."}))


@pytest.fixture
async def failing(endpoint, bench, memory, monkeypatch):  # noqa: F811
    monkeypatch.setattr(capture_queue, "UNFINISHED_DELAYS", (10**6,) * 2)  # so only a restart tries
    endpoint.answer = (503, "Busy")
    url = f"http://127.0.0.1:{endpoint.server_address[1]}"
    bench.configure(f'[speech]\nbase_url = "{url}"', mode="capture")
    await bench.start()
    await memory.say("owner", "memo", attachments=VOICE)
    [said] = await bench.hears("I will try again later.")
    assert said.startswith("Saved in") and "Busy" in said and "![[Voice.ogg]]" in note(bench)
    return endpoint


def note(bench):
    return bench.vault.read(daily_path(bench.vault)).text


async def test_its_words_are_added_in_place_when_they_come(failing, bench, monkeypatch):
    await bench.say("later")
    await until(lambda: "later" in note(bench))
    monkeypatch.setattr(capture_queue, "UNFINISHED_DELAYS", (1,) * 10**4)
    await bench.restart()
    await until(
        lambda: bench.server.routers["door"].channel.inbox.waiting()[0].progress["tries"] > 2
    )
    failing.answer = WORDS
    assert len(await bench.hears("Ring the doctor.")) == 3
    await bench.settled()
    assert note(bench).count("Voice") == 1
    assert note(bench).splitlines()[1:3] == ["  ![[Voice.ogg]]", "  > Ring the doctor."]


async def test_an_edit_does_not_wait_for_it(failing, bench, memory):
    failing.answer = WORDS
    await memory.say("owner", "reworded", attachments=VOICE, edit_of="1")
    await bench.hears("Updated in")
    await bench.settled()
    assert "reworded" in note(bench) and "doctor" in note(bench) and "memo" not in note(bench)


async def test_it_is_given_up_in_the_end_and_the_sender_is_told(failing, bench, monkeypatch):
    monkeypatch.setattr(capture_queue, "UNFINISHED_DELAYS", (1, 1))
    await bench.restart()
    await bench.settled()
    _, last = await bench.hears("not transcribed")
    assert "try again" not in last and note(bench).count("Voice") == 1
