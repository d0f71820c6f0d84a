"""Spoken replies to voice messages."""

import io
from http.server import ThreadingHTTPServer

import pytest

from tests.loopback import QuietHandler, answering
from tests.polling import until
from vaultos.gateway.chat.voice import spoken

pytestmark = pytest.mark.anyio


class Endpoint(QuietHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        is_speech = self.path.endswith("/speech")
        self.send_response(self.server.status if is_speech else 200)
        self.send_header("Content-Type", "audio/mpeg" if is_speech else "application/json")
        self.end_headers()
        self.wfile.write(b"ID3sound" if is_speech else b'{"text": "How hot?"}')


@pytest.fixture
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server, answering(server):
        server.status = 200
        server.setting = f'base_url = "http://127.0.0.1:{server.server_address[1]}"'
        yield server


def test_markup_addresses_and_citations_are_not_read():
    text = "# Tea\n**Hot** ([[Tea#Heat]]), as [[Ines]] [says](https://a.org). [[Tea]]\n```\nx\n```"
    assert spoken(text, 100) == "Tea. Hot, as Ines says."
    assert spoken("One two. " * 20, 40) == "One two. The rest is in the text."


async def test_only_speech_is_answered_aloud_and_always_in_text(bench, api, model, endpoint):
    tables = f"[speech]\n{endpoint.setting}\n[speech.output]\n{endpoint.setting}"
    bench.configure(f"voice_replies = true\n{tables}")
    model.script("Hello", "Very hot", "Still hot")
    await bench.start()
    await bench.say("hello")
    await bench.hears("Hello")
    api.say(voice=api.file(b"OggS"))
    assert await bench.hears("(voice)") == ["Hello", "Very hot", "(voice)"]
    endpoint.status = 500
    api.say(voice=api.file(b"OggS again"))
    assert (await bench.hears("could not say that aloud"))[-2] == "Still hot"


@pytest.mark.full
async def test_piper_speaks_in_opus(bench, api, model, endpoint):
    import av

    bench.configure(f"voice_replies = true\n[speech]\n{endpoint.setting}")
    model.script("Oolong is **best** at ninety degrees.")
    await bench.start()
    api.say(voice=api.file(b"OggS"))
    await until(lambda: len(api.sent) == 2, 120)
    with av.open(io.BytesIO(api.sent[1]["voice"][1])) as sound:
        assert sound.streams.audio[0].codec.canonical_name == "opus"
        assert 1 < sound.duration / av.time_base < 6
