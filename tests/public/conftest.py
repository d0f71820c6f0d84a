"""Ways in that a user has too. The pins here may be added to, and none may be taken away."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from threading import Thread
from typing import ClassVar
from uuid import uuid4

import httpx2
import pytest

from tests.polling import eventually
from tests.warm import vaultos_command
from vaultos.testing.model_server import ModelServer

SOUL = "Agent/Profiles/personal/SOUL.md"
SETTINGS = "Agent/Settings.md"
NOTES = {
    SETTINGS: "---\nformat: 1\n---\n",
    SOUL: "You help.\n",
    "Tea.md": "---\nrating: 4\n---\n# Brewing\nOolong steeps for two minutes.\n- [ ] Buy figs\n",
}
KEY = "a-key-for-these-tests-alone"


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
        os.utime(folder / path, (time.time() - 60,) * 2)  # or an edit waits for its writer


def missing(pinned, value):
    """Those of the pinned fields that the JSON lacks. `a.b` is `b` in the object or list `a`."""

    def has(value, names):
        if isinstance(value, list) and names:
            return any(has(item, names) for item in value)
        if not names:
            return True
        return isinstance(value, dict) and names[0] in value and has(value[names[0]], names[1:])

    return [field for field in pinned.split() if not has(value, field.split("."))]


def is_installed(kind):
    """A kind of gateway that needs an extra is checked where that is installed."""
    extras = {
        "apprise": "apprise",
        "discord": "discord",
        "mail": "imapclient",
        "slack": "slack_sdk",
    }
    return kind not in extras or bool(find_spec(extras[kind]))


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def root(tmp_path, monkeypatch, model, by_keyword):
    """A small vault, which commands find by VAULTOS_VAULT."""
    write(tmp_path / "vault", NOTES)
    monkeypatch.setenv("VAULTOS_VAULT", str(tmp_path / "vault"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "vault"


@pytest.fixture(scope="session")
def main():
    return entry_points(group="console_scripts")["vaultos"].load()


@pytest.fixture
def run(root, main, monkeypatch):
    """run("search tea") is the command, in this process. With `code=None`, it may fail."""

    def stream(text=""):
        return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", write_through=True)

    def run(line, stdin="", code=0):
        monkeypatch.setattr(sys, "argv", ["vaultos", *shlex.split(line)])
        monkeypatch.setattr(sys, "stdin", stream(stdin))
        ended = 0
        with redirect_stdout(stream()) as out, redirect_stderr(stream()) as err:
            try:
                main()
            except SystemExit as stop:
                ended = stop.code or 0
        result = Result(ended, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
        assert code in (None, result.code), result
        return result

    return run


class Site(BaseHTTPRequestHandler):
    """Stands in for a web page, a search service, a speech endpoint, an embedder and Telegram."""

    embedded: ClassVar[list[str]] = []

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = {"text": "Hello", "results": [], "ok": True, "result": {"id": 1, "username": "b"}}
        if self.path == "/embeddings":
            self.embedded.extend(texts := json.loads(sent)["input"])
            answer = {"data": [{"index": n, "embedding": [1, 0]} for n in range(len(texts))]}
        kind, body = "application/json", json.dumps(answer).encode()
        if self.path == "/page":
            kind, body = "text/plain", b"Sencha is a green tea."
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *details):
        pass


@pytest.fixture(scope="session")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


# The gateway of docs/reference/plugins.md. A file's name gives the sender and the chat.
FOLDERS = """
import asyncio
from pathlib import Path

from vaultos.gateway.adapter import Adapter
from vaultos.gateway.messages import Chat, Incoming


class Folders(Adapter):
    def __init__(self, link):
        super().__init__(link)
        self.folder = Path(link.settings.text("folder"))
        assert link.hub.vault.root.is_dir()

    async def run(self):
        while True:
            for file in sorted(self.folder.glob("in/*.txt")):
                sender, chat, _ = file.stem.split()
                text, group = file.read_text(), chat != sender
                await self.link.receive(Incoming(file.name, sender, Chat(chat), text, group=group))
                file.unlink()
            self.link.polled()
            await asyncio.sleep(0.05)

    async def send(self, message):
        (self.folder / f"{message.key}.md").write_text(message.text)


def dispatch(**keywords):
    if keywords["event"].text == "Which keywords?":
        return {"action": "rewrite", "text": "Keywords " + " ".join(keywords)}


def register(ctx):
    ctx.register_gateway("folders", Folders)
    ctx.register_hook("pre_gateway_dispatch", dispatch)
"""
SERVED = """
model = "lab/m"
device = "laptop"
plugins.enabled = ["folders"]
web.allow_private = ["127.0.0.1"]
embeddings = {{ kind = "openai", model = "none", base_url = "{site}", local = true }}

[gateways.api]
kind = "http"
port = 0
cockpit = true
webhooks.build = {{ job = "Triage", secret_env = "VAULTOS_API_KEY" }}
webhooks.push = {{ job = "Review", secret_env = "VAULTOS_API_KEY", signature = "github" }}

[gateways.desk]
kind = "folders"
folder = '{folder}/desk'
allow = ["me"]
memory_groups = ["family"]
approval_seconds = 0.1

[gateways.shut]
kind = "folders"
folder = '{folder}/shut'
allow = ["me"]
mode = "capture"
pairing = false

[gateways.phone]
kind = "telegram"
base_url = "{site}"
delete_webhook = "wrong"
"""


@dataclass
class Served:
    folder: Path
    model: ModelServer
    http: httpx2.Client

    @property
    def root(self):
        return self.folder / "vault"

    @property
    def config(self):
        return self.folder / "home/config.toml"

    def send(self, text, gateway="desk", sender="me", chat=""):
        """Returns once the gateway has taken the message."""
        file = self.folder / gateway / "in" / f"{sender} {chat or sender} {uuid4().hex}.txt"
        file.with_suffix(".part").write_text(text)
        file.with_suffix(".part").rename(file)
        eventually(lambda: not file.exists())

    def reply(self, words, gateway="desk"):
        """Waits for a message that holds these words."""
        folder = self.folder / gateway
        return eventually(
            lambda: [t for f in folder.glob("*.md") if words in (t := f.read_text())]
        )[0]


@pytest.fixture(scope="session")
def serve_process(tmp_path_factory, site):
    folder = tmp_path_factory.mktemp("served")
    own = {
        "Agent/Profiles/personal/USER.md": "- Keeps a heron.\n",
        "Agent/Profiles/personal/Jobs/Triage.md": "Look.\n",
        "Agent/Profiles/personal/Jobs/Review.md": "Look.\n",
        SOUL: "---\nlisten: [Desk]\n---\nYou help.\n",
    }
    write(folder / "vault", NOTES | own)
    write(folder, {"desk/in/.keep": "", "shut/in/.keep": ""})
    env = {name: value for name, value in os.environ.items() if not name.startswith("VAULTOS_")}
    env |= {"VAULTOS_HOME": str(folder / "home"), "XDG_DATA_HOME": str(folder / "share")}
    env |= {"VAULTOS_NO_SERVICE": "1", "VAULTOS_REVIEW": "off", "HF_HUB_OFFLINE": "1"}
    with ModelServer() as model, (folder / "log").open("w") as log:
        model.respond = lambda request: "Noted."
        home = {
            "config.toml": SERVED.format(folder=folder, site=site) + model.config("chat", "lab"),
            ".env": f"VAULTOS_API_KEY={KEY}\nTELEGRAM_BOT_TOKEN=1:{KEY}\n",
            "plugins/folders/__init__.py": FOLDERS,
        }
        write(folder / "home", home)
        command = [*vaultos_command(), "serve", "--vault", "vault"]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)

        def address():
            words = (folder / "log").read_text()
            assert process.poll() is None, words
            return re.findall(r"http://127\.0\.0\.1:\d+", words.replace(site, ""))

        try:
            headers = {"Authorization": f"Bearer {KEY}"}
            url = eventually(address)[0]
            with httpx2.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as http:
                yield Served(folder, model, http)
        finally:
            process.terminate()
            process.wait(60)


@pytest.fixture
def served(serve_process):
    """The one `vaultos serve` of these tests. Its settings are put back after each."""
    files = [serve_process.config, serve_process.root / SETTINGS]
    before = {file: file.read_text() for file in files}
    yield serve_process
    for file, text in before.items():
        if file.read_text() != text:
            file.write_text(text)
