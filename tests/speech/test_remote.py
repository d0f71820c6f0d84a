import json
from email import message_from_bytes
from http.server import ThreadingHTTPServer
from threading import Event

import pytest

from tests.loopback import QuietHandler, answering
from vaultos import speech
from vaultos.config import Config
from vaultos.errors import MissingExtra, VaultosError
from vaultos.speech import transcribe

pytestmark = pytest.mark.anyio

KEY = "speech-key-0123456789"


class Handler(QuietHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = message_from_bytes(
            f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body
        )
        self.server.form = {
            part.get_filename() or part.get_param("name", header="Content-Disposition"): (
                part.get_payload(decode=True)
            )
            for part in form.get_payload()
        }
        self.server.asked = (self.path, self.headers["Authorization"])
        status, text = self.server.answer
        if not status:
            self.server.over.wait()
            return
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def endpoint(config, monkeypatch):
    monkeypatch.setenv("SPEECH", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.over, server.answer = Event(), (200, json.dumps({"text": " Grüß\n dich "}))
        url = f"http://127.0.0.1:{server.server_address[1]}/v1/"
        config.path.write_text(f'[speech]\nbase_url = "{url}"\nkey_env = "SPEECH"\n')
        with answering(server):
            yield server
            server.over.set()


def configured(config, line):
    config.path.write_text(f"{config.path.read_text()}{line}\n")
    return Config()


@pytest.mark.parametrize("extension", ["ogg", "mp3", "wav", "m4a", "mp4", "webm", "flac"])
async def test_the_endpoint_gets_the_recording_under_its_format(endpoint, config, extension):
    config = configured(config, 'language = "DE"')
    assert await transcribe(config, f"Private name.{extension}", b"\0sound") == "Grüß dich"
    assert endpoint.asked == ("/v1/audio/transcriptions", f"Bearer {KEY}")
    file = f"voice.{extension}"
    assert endpoint.form == {"model": b"whisper-1", "language": b"de", file: b"\0sound"}


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((401, f"Wrong key {KEY}"), r"\(401\): Wrong key"),
        ((200, "<html>"), "no transcript"),
        ((200, "[]"), "no transcript"),
        ((0, ""), "raise 'timeout'"),
    ],
)
async def test_a_failure_is_explained_without_the_key(endpoint, config, answer, said):
    endpoint.answer = answer
    config = configured(config, "" if answer[0] else "timeout = 0.2")
    with pytest.raises(VaultosError, match=said) as raised:
        await transcribe(config, "a.ogg", b"sound")
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "size", "said"),
    [
        ("enabled = false", 1, "turned off"),
        ("", 0, "empty"),
        ("", speech.MAX_AUDIO_BYTES + 1, "larger than 25 MB"),
        ('base_url = "localhost"', 1, "http://"),
        ('base_url = "http://127.0.0.1:1"\nkey_env = "UNSET"', 1, "'key_env' must name"),
    ],
)
async def test_what_cannot_work_is_refused_at_once(config, settings, size, said):
    config.path.write_text(f"[speech]\n{settings}\n")
    with pytest.raises(VaultosError, match=said):
        await transcribe(config, "a.ogg", bytes(size))


async def test_the_missing_extra_is_named(config, monkeypatch):
    monkeypatch.setattr(speech, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match=r"\[voice\]"):
        await transcribe(config, "a.ogg", b"sound")
