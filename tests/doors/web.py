"""Drivers for the doors that speak HTTP: Chat Completions, and the cockpit's API."""

import asyncio
import json

import httpx2

from tests.doors.door import Door
from tests.polling import PATIENCE

KEY = "a-key-for-these-tests-only"


class Web(Door):
    def __init__(self, *parts):
        super().__init__(*parts)
        self.http = httpx2.AsyncClient(timeout=PATIENCE, trust_env=False, verify=False)

    def connect(self, url, key):
        self.http.base_url, self.http.headers["authorization"] = url, f"Bearer {key}"

    async def post(self, route, **body):
        response = await self.http.post(route, json=body)
        assert response.is_success, response.text
        return response.json()

    async def close(self):
        await super().close()
        await self.http.aclose()


class Completions(Web):
    """A client that sends the exchanges that have ended along with each message."""

    says_on_stop = None

    def __init__(self, *parts):
        super().__init__(*parts)
        self._history = []

    def settings(self):
        table = '[gateways.api]\nkind = "http"\nport = 0\nkey_env = "VAULTOS_API_KEY"\n'
        return super().settings() + table

    async def start(self):
        self.launch("serve")
        self.connect((await self.printed(r"listening on (\S+)\n"))[1], KEY)

    async def say(self, text):
        self.spawn(self._exchange(self._history, text))

    def shown(self):
        return "\n".join(each["content"] for each in self._history[1::2])

    async def stop(self):
        self.tasks[0].cancel()  # which closes the first request's connection

    async def kill(self):
        await super().kill()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    async def ask_elsewhere(self, text):
        return await self._exchange([], text)

    async def _exchange(self, history, text):
        asked, reply = {"role": "user", "content": text}, ""
        body = {"model": "personal", "messages": [*history, asked], "stream": True}
        try:
            async with self.http.stream("POST", "/v1/chat/completions", json=body) as response:
                async for line in response.aiter_lines():
                    if line.startswith("data: {"):
                        choices = json.loads(line.removeprefix("data: ")).get("choices", [])
                        reply += "".join(each["delta"].get("content", "") for each in choices)
        finally:
            history += [asked, {"role": "assistant", "content": reply}]
        return reply


class Cockpit(Web):
    """Calls the routes as the page does."""

    def __init__(self, *parts):
        super().__init__(*parts)
        self._items = {}

    async def start(self):
        self.launch("open", "--port", "0", "--no-browser")
        url, ticket = (await self.printed(r"(http\S+)/#ticket=(\S+)\n")).groups()
        self.connect(url, "none")
        self.connect(url, (await self.post("/api/enter", ticket=ticket))["key"])
        earlier = (await self.http.get("/api/conversations")).json()["conversations"]
        self._items = {}
        self._chat = await self._open(self._items, earlier[0]["path"] if earlier else "")

    async def say(self, text):
        await self.post(f"{self._chat}/send", text=text)

    def shown(self):
        return _text_of(self._items)

    async def stop(self):
        await self.post(f"{self._chat}/stop")

    async def choose(self, yes):
        asked = [item for item in self._items.values() if item["kind"] == "approval"][-1]
        answer = {"item": asked["id"], "text": "yes" if yes else "no"}
        response = await self.http.post(f"{self._chat}/reply", json=answer)
        assert response.status_code == (200 if asked["open"] else 409), response.text

    async def ask_elsewhere(self, text):
        chat = await self._open(items := {})
        await self.post(f"{chat}/send", text=text)
        await self.until(lambda: any(item["kind"] == "end" for item in items.values()))
        return _text_of(items)

    async def _open(self, items, session=""):
        chat = f"/api/chats/{(await self.post('/api/chats', session=session))['id']}"
        self.spawn(self._watch(chat, items))
        return chat

    async def _watch(self, chat, items):
        redraws = 0
        async with self.http.stream("GET", chat) as response:
            async for line in response.aiter_lines():
                update = json.loads(line)
                redraws += update["whole"]
                items |= {(redraws, item["id"]): item for item in update["items"]}


class CockpitByTyping(Cockpit):
    async def choose(self, yes):
        await self.say("yes" if yes else "no")


def _text_of(items):
    return json.dumps([item for item in items.values() if item["kind"] != "person"])
