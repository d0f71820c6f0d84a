import io
import json
import wave
from http.server import ThreadingHTTPServer

import pytest

from tests.loopback import QuietHandler, answering
from tests.speech import test_local
from vaultos.config import Config
from vaultos.errors import MissingExtra, UsageError, VaultosError
from vaultos.speech import synthesis, transcribe
from vaultos.speech.synthesis import speak

pytestmark = pytest.mark.anyio

whisper = test_local.whisper

KEY = "speech-key-0123456789"


class Handler(QuietHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked = (self.path, self.headers["Authorization"], body)
        status, kind, data = self.server.answer
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(data)


@pytest.fixture
def endpoint(config, monkeypatch):
    monkeypatch.setenv("SPEECH", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer = (200, "audio/mpeg", b"ID3sound")
        url = f"http://127.0.0.1:{server.server_address[1]}/v1/"
        settings(config, f'base_url = "{url}"\nkey_env = "SPEECH"\nvoice = "sage"')
        with answering(server):
            yield server


def settings(config, lines):
    config.path.write_text(f"[speech.output]\n{lines}\n")
    return Config()


def seconds(audio):
    with wave.open(io.BytesIO(audio.data)) as file:
        return file.getnframes() / file.getframerate()


async def test_an_endpoint_is_sent_the_words_without_secrets(endpoint):
    assert (await speak(Config(), f"Grüß\n dich {KEY}")).data == b"ID3sound"
    path, authorization, body = endpoint.asked
    assert (path, authorization) == ("/v1/audio/speech", f"Bearer {KEY}")
    assert (body["input"], body["voice"]) == ("Grüß dich [secret removed]", "sage")


@pytest.mark.parametrize(
    "answer",
    [(401, "application/json", KEY.encode()), (200, "text/html", b"Log in"), (200, "audio/x", b"")],
)
async def test_what_is_no_audio_is_a_clear_failure(endpoint, answer):
    endpoint.answer = answer
    with pytest.raises(VaultosError, match="gave no audio") as raised:
        await speak(Config(), "Hello")
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("text", ["", " … ", "a" * 4001])
async def test_nothing_and_too_much_are_refused(endpoint, text):
    with pytest.raises(UsageError, match="4,000 characters"):
        await speak(Config(), text)


async def test_a_missing_extra_and_the_switch_are_named(config, monkeypatch):
    monkeypatch.setattr(synthesis, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match=r"\[piper\]"):
        await speak(config, "Hello")
    with pytest.raises(VaultosError, match="turned off"):
        await speak(settings(config, "enabled = false"), "Hello")


@pytest.mark.full
async def test_whisper_understands_what_piper_says(config, whisper):
    words = "Remember to call the doctor tomorrow morning."
    usual = await speak(config, words)
    assert seconds(await speak(settings(config, "speed = 0.5"), words)) > 1.3 * seconds(usual)
    config.path.write_text(f"[speech]\nmodel = '{whisper}'\n")
    heard = (await transcribe(Config(), "a.wav", usual.data)).lower()
    assert "doctor" in heard and "tomorrow" in heard


@pytest.mark.full
@pytest.mark.parametrize("voice", ["alloy", "missing.onnx"])
async def test_a_voice_that_is_not_there_is_named(config, voice):
    with pytest.raises(VaultosError, match="'voice'"):
        await speak(settings(config, f"voice = '{voice}'"), "Hello")
