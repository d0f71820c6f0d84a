"""The real Apprise, sending to a receiver on loopback."""

import asyncio
import base64
import io
import logging
import re
import sys

import pytest

from tests.gateway.contract import Platform
from tests.gateway.platforms.team.loopback import Loopback
from tests.gateway.test_inert import LOADING, URL, loaded
from tests.polling import until
from vaultos.config import Config
from vaultos.gateway.delivery import Delivery

pytestmark = [pytest.mark.full, pytest.mark.anyio]


class Receiver(Loopback):
    def __init__(self):
        self.bodies, self.statuses = [], []

    async def handle(self, request):
        if self.statuses:
            return self.json({"error": f"{request.path} is wrong"}, self.statuses.pop(0))
        self.bodies.append(await request.json())
        return self.json({})

    def texts(self):
        return [body["message"] for body in self.bodies]


class ApprisePlatform(Platform):
    def __init__(self, api):
        self.api = api

    def settings(self):
        return 'kind = "apprise"\nurl_env = "PUSH_URL"'


@pytest.fixture
async def platform(monkeypatch):
    async with Receiver() as api:
        monkeypatch.setenv("PUSH_URL", f"json{api.url[4:]}/private-topic")
        yield ApprisePlatform(api)


@pytest.fixture
def log(caplog):
    """What reaches the root logger, as `serve` writes it. caplog would listen below that too."""
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "aiohttp.access")  # the receiver's own
    logging.getLogger().addHandler(handler := logging.StreamHandler(io.StringIO()))
    yield handler.stream.getvalue
    logging.getLogger().removeHandler(handler)


def deliver(bench, text, key="run 1"):
    Delivery(bench.vault, Config(), "personal").deliver("door", text, key)


async def test_a_delivery_waits_for_serve_and_comes_once(bench, api, monkeypatch):
    monkeypatch.setenv("PUSH_URL", f"ntfy{api.url[4:]}/private-topic?mode=private&image=no")
    bench.configure('title = "Vault"', allow=[])
    for _ in range(2):
        deliver(bench, "Good morning")
    await bench.start()
    await bench.settled()
    (body,) = api.bodies
    assert (body["topic"], body["title"]) == ("private-topic", "Vault")
    assert body["message"] == "Good morning"


async def test_a_file_is_attached(bench, api):
    Delivery(bench.vault, Config(), "personal").deliver_file(
        "door", "A.pdf", "A.pdf", b"\0\xff", "1"
    )
    await bench.start()
    await bench.settled()
    [file] = api.bodies[0]["attachments"]
    assert (file["filename"], base64.b64decode(file["base64"])) == ("A.pdf", b"\0\xff")


async def test_a_long_one_comes_whole_up_to_a_limit(bench, api):
    bench.configure("most_messages = 3")
    words = [f"w{number:04}" for number in range(4000)]
    deliver(bench, " ".join(words[:1500]))
    await bench.start()
    await bench.settled()
    assert " ".join(api.texts()).split() == words[:1500]

    api.bodies.clear()
    deliver(bench, " ".join(words), "run 2")
    await bench.settled()
    assert api.texts()[3:] == ["(Cut after 3 messages.)"]


async def test_text_pings_nobody_and_holds_no_address(bench, api):
    deliver(
        bench, f"@everyone <!channel> <@12> ada@allotment.example {Config().secret('PUSH_URL')}"
    )
    await bench.start()
    await bench.settled()
    (text,) = api.texts()
    assert not re.search("@everyone|<!|<@|private-topic", text)
    assert text.replace("\u200b", "").startswith("@everyone <!channel> <@12>")
    assert "ada@allotment.example" in text


async def test_failures_are_tried_again_and_show_no_address(bench, api, monkeypatch, log):
    monkeypatch.setattr("vaultos.gateway.platforms.apprise.PAUSE_SECONDS", 0.1)
    api.statuses += [500, 429, 401]
    deliver(bench, "Good morning")
    await bench.start()
    await bench.settled()
    assert api.texts() == ["Good morning"]
    assert re.findall(r"JSON answered (\d+)", log()) == ["500", "429", "401"]
    assert "private-topic" not in log()


async def test_a_refused_message_holds_up_no_other(bench, api):
    api.statuses.append(413)
    deliver(bench, "Too much")
    deliver(bench, "The next", "run 2")
    await bench.start()
    await bench.settled()
    assert api.texts() == ["The next", "A message to you could not be sent: JSON answered 413."]


@pytest.mark.parametrize(
    ("address", "more", "words"),
    [
        ("nonsense://private-topic", "", "cannot use the URL in PUSH_URL"),
        ("json{0}/private-topic json{0}/other", "", "several URLs"),
        ("json{0}/a", 'url = "private-topic"', "is a secret"),
        ("", "", "Set PUSH_URL"),
    ],
)
async def test_a_wrong_setting_is_explained(bench, api, monkeypatch, log, address, more, words):
    monkeypatch.setenv("PUSH_URL", address.format(api.url[4:]))
    bench.configure(more)
    assert "private-topic" not in await bench.fails_with(words) + log()


async def test_the_real_serve_delivers(bench, api):
    deliver(bench, "Good morning")
    command = [sys.executable, "-m", "vaultos", "serve", "--vault", str(bench.vault.root)]
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    try:
        assert await until(api.texts) == ["Good morning"]
    finally:
        process.terminate()
        _, log = await process.communicate()
    assert process.returncode == 0 and b"Traceback" not in log


async def test_nothing_loads_or_is_previewed(bench, api, monkeypatch):
    monkeypatch.setenv("PUSH_URL", f"json{api.url[4:]}/private-topic?format=html")
    deliver(bench, f"{LOADING}\n```\n\n<img src={URL}>\n\n```")
    await bench.start()
    await bench.settled()
    assert "secret" in api.texts()[0] and not loaded(api.texts()[0])
    monkeypatch.setenv("PUSH_URL", f"mmost{api.url[4:]}/token")
    await bench.restart()
    deliver(bench, f"See {URL} or far.test/a, and Tea.md", "run 2")
    await bench.settled()
    expected = "See https[:]//far[.]test/?q=secret or far[.]test/a, and Tea.md"
    assert api.bodies[1]["text"].replace("\\", "") == expected
