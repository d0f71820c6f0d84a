"""An `http` gateway on loopback, and a client for it."""

import json
import re
from contextlib import AsyncExitStack

import httpx2
import openai
import pytest

from tests.gateway.contract import NOTES
from tests.polling import PATIENCE, until
from vaultos.agent import history
from vaultos.agent.messages import UserMessage
from vaultos.agent.transcript.store import Transcript
from vaultos.config import Config
from vaultos.gateway.serve.supervisor import serving
from vaultos.runtime.store import State

KEY = "a-key-for-these-tests-only"
OTHER_KEY = "another-key-for-these-tests"
VAULT = {
    **NOTES,
    "Agent/Profiles/ceo/SOUL.md": "---\ndeny: [Diary]\n---\nYou run a company.\n",
    "Diary/Monday.md": "I drank oolong with Quentin.\n",
    "Hidden.md": "---\nprivate: true\n---\nOolong is under the stairs.\n",
}


class Door:
    """`serve` in this process, with an http gateway named `api` on a free port."""

    def __init__(self, vault):
        self.vault, self._providers = vault, Config().path.read_text()
        self._running = AsyncExitStack()

    def configure(self, more=""):
        table = '[gateways.api]\nkind = "http"\nport = 0\nkey_env = "VAULTOS_API_KEY"\n'
        Config().path.write_text(f"{self._providers}\n{table}{more}\n")

    async def launch(self, more="", with_tasks=False):
        self.configure(more)
        serve = serving(self.vault, Config(), with_tasks=with_tasks)
        self.services = (await self._running.enter_async_context(serve)).services
        State(self.services.store, "gateway:api").delete("url")

    async def start(self, more="", with_tasks=False):
        await self.launch(more, with_tasks)
        state = State(self.services.store, "gateway:api")
        await until(lambda: state.get("url") or self.failure())
        assert not self.failure()
        self.url = state.get("url")
        self.http = await self.client(KEY)
        self.openai = openai.AsyncOpenAI(
            base_url=f"{self.url}/v1", api_key=KEY, http_client=self.http, max_retries=0
        )

    async def client(self, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        client = httpx2.AsyncClient(
            base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False
        )
        return await self._running.enter_async_context(client)

    async def stop(self):
        await self._running.aclose()

    def failure(self):
        return State(self.services.store, "errors").get("api", {}).get("text", "")

    async def ask(self, *texts, model="personal", system=None, stream=False, **options):
        """The reply to these messages, which are the person's and the assistant's in turn."""
        messages = [{"role": "system", "content": system}] if system else []
        roles = ("user", "assistant")
        messages += [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]
        create = self.openai.chat.completions.create
        result = await create(model=model, messages=messages, stream=stream, **options)
        if not stream:
            return result.choices[0].message.content
        return "".join([chunk.choices[0].delta.content or "" async for chunk in result])

    def files(self, profile="personal"):
        return sorted(self.vault.root.glob(f"Agent/Profiles/{profile}/Sessions/*/*.md"))

    def transcripts(self, profile="personal"):
        """The person's messages that stand, in each."""
        paths = (file.relative_to(self.vault.root).as_posix() for file in self.files(profile))
        entries = (history.without_rewound(Transcript(self.vault, path).read()) for path in paths)
        return sorted([e.text for e in each if isinstance(e, UserMessage)] for each in entries)


def last_line(request):
    content = request.messages[-1]["content"]
    return (content if isinstance(content, str) else json.dumps(content)).rpartition("\n")[2]


def words(pattern, text):
    return set(re.findall(pattern, text))


@pytest.fixture
async def door(make_vault, model, monkeypatch):
    """Not yet started. Unless scripted, the model answers `x` with `Re: x`."""
    monkeypatch.setenv("VAULTOS_API_KEY", KEY)
    monkeypatch.setenv("OTHER_KEY", OTHER_KEY)
    model.respond = lambda request: f"Re: {last_line(request)}"
    door = Door(make_vault(VAULT))
    yield door
    await door.stop()


@pytest.fixture
async def api(door):
    await door.start()
    return door
