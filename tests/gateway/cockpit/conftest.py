"""The cockpit on loopback, and clients that call it as the page does."""

import asyncio
import json
from contextlib import AsyncExitStack

import httpx2
import pytest

from tests.gateway.cockpit import browser
from tests.polling import PATIENCE, until
from vaultos.config import Config
from vaultos.gateway.cockpit.local import serving_cockpit
from vaultos.gateway.http.server import listen
from vaultos.testing.model_server import Reply

cockpit, screen = browser.cockpit, browser.screen

TEA = "# Tea\n\n## Steeping\n\nOolong steeps for three minutes. See [[Kettle]].\n"
PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
VAULT = {
    "Agent/Settings.md": "---\nformat: 1\n---\n",
    "Agent/Profiles/personal/SOUL.md": "---\ndescription: A helper\n---\nYou help.\n",
    "Agent/Profiles/personal/USER.md": "- Likes oolong.\n- Lives by the sea.\n",
    "Agent/Profiles/personal/Jobs/Tidy.md": "---\nschedule: daily at 07:00\n---\nTidy up.\n",
    "Agent/Profiles/ceo/SOUL.md": "---\ndeny: [Diary]\n---\nYou run a company.\n",
    "Tea.md": TEA,
    "Kettle.md": "The kettle boils water for tea.\n",
    "Cups.md": "Small cups suit oolong that steeps for minutes.\n",
    "Diary/Monday.md": "I drank oolong with Quentin. [[Tea]]\n",
    "Hidden.md": "---\nprivate: true\n---\nOolong is under the stairs. [[Tea]]\n",
}


def calling(name, /, **arguments):
    return Reply(calls=[("use_tool", {"name": name, "arguments": arguments})])


def editing(path, old, new):
    return Reply(calls=[("edit_note", {"path": path, "old": old, "new": new})])


class Api:
    """Calls the routes as the page does."""

    def __init__(self, http, base=""):
        self.http, self.base = http, base

    async def get(self, route, status=200, **query):
        return self._read(await self.http.get(f"{self.base}/api/{route}", params=query), status)

    async def post(self, route, status=200, **body):
        return self._read(await self.http.post(f"{self.base}/api/{route}", json=body), status)

    async def chat(self, **place):
        return Chat(self, (await self.post("chats", **place))["id"])

    async def propose(self, model, call):
        """A job has nobody to ask."""
        model.script(call, "It waits.")
        await self.post("jobs/run", path="Agent/Profiles/personal/Jobs/Tidy.md")

        async def has_ended():
            return (await self.get("jobs"))["jobs"][0]["runs"][0]["status"] != "running"

        await until(has_ended)
        return (await self.get("proposals"))[-1]

    def _read(self, response, status):
        assert response.status_code == status, response.text
        return response.json() if status == 200 else response.json()["error"]["message"]


class Chat:
    """One conversation, with the items and state that its updates have brought."""

    def __init__(self, api, id):
        self.api, self.route = api, f"chats/{id}"
        self.items, self.state = [], {}

    async def until(self, check):
        """Connects anew, and watches until `check(items)` holds."""
        address, items = f"{self.api.base}/api/{self.route}", {}
        async with asyncio.timeout(PATIENCE), self.api.http.stream("GET", address) as response:
            async for line in response.aiter_lines():
                self.state = json.loads(line)
                items = {} if self.state["whole"] else items
                items |= {item["id"]: item for item in self.state["items"]}
                self.items = sorted(items.values(), key=lambda item: item["place"])
                if check(self.items):
                    return self.items
        raise AssertionError("The stream ended.")

    async def send(self, text):
        await self.api.post(f"{self.route}/send", text=text)

    async def settled(self):
        return await self.until(lambda _: not self.state["working"])

    async def ask(self, text):
        await self.send(text)
        return await self.settled()

    async def question(self):
        return (await self.until(lambda items: items and items[-1].get("open")))[-1]

    def kinds(self):
        return [item["kind"] for item in self.items]


@pytest.fixture
def vault(make_vault):
    return make_vault(VAULT)


@pytest.fixture
async def api(vault, model):
    async with AsyncExitStack() as stack:
        serving = serving_cockpit(vault, Config(), listen("127.0.0.1", 0))
        login = await stack.enter_async_context(serving)
        http = httpx2.AsyncClient(
            base_url=login.url, timeout=PATIENCE, trust_env=False, verify=False
        )
        api = Api(await stack.enter_async_context(http))
        api.ticket = login.ticket_url().partition("#ticket=")[2]
        key = (await api.post("enter", ticket=api.ticket))["key"]
        http.headers["authorization"] = f"Bearer {key}"
        yield api
