import asyncio
from contextlib import closing

import pytest

from tests.gateway.contract import Platform
from tests.gateway.platforms.matrix.synapse import Person, synapse
from vaultos.config import Config
from vaultos.runtime.store import State, Store


class MatrixPlatform(Platform):
    limit = 8000

    def __init__(self, url, vault_root):
        self.url, self._vault_root = url, vault_root
        self.bot, self.ada, self.sam = (Person(url, name) for name in ("agent", "ada", "sam"))
        self.owner, self.stranger = self.ada.id, self.sam.id
        self._people = {each.id: each for each in (self.ada, self.sam)}
        # Even the stranger has a room with the bot, as one does who used to be allowed.
        self.rooms = {id: each.open_room(self.bot) for id, each in self._people.items()}
        for room in self.rooms.values():
            self.bot.join(room)
        self.room, self._before = self.rooms[self.owner], None

    def settings(self):
        return f'kind = "matrix"\nhomeserver = "{self.url}"'

    async def say(self, person, text):
        with closing(Store(Config(), self._vault_root)) as store:
            self._before = State(store, "gateway:door").all()
        return await asyncio.to_thread(self._people[person].say, self.rooms[person], text)

    async def reply(self, words, text):
        heard = await asyncio.to_thread(self.ada.heard, self.room, self.bot)
        parent = [content for content in heard if words in content["body"]][-1]
        relation = {"m.in_reply_to": {"event_id": parent["id"]}}
        if "m.relates_to" not in parent:  # the first opens a thread
            relation["is_falling_back"] = True
        root = parent.get("m.relates_to", {}).get("event_id", parent["id"])
        relation |= {"rel_type": "m.thread", "event_id": root}
        await asyncio.to_thread(self.ada.say, self.room, text, **{"m.relates_to": relation})

    async def redeliver(self):
        """The sync token is put back to what it was before that message."""
        with closing(Store(Config(), self._vault_root)) as store:
            for key, value in self._before.items():
                State(store, "gateway:door").set(key, value)

    async def received_files(self):
        heard = await asyncio.to_thread(self.ada.heard, self.room, self.bot)
        return [
            (
                each["filename"],
                self.ada.http.get(f"/client/v1/media/download/{each['url'][6:]}").content,
            )
            for each in heard
            if each["msgtype"] == "m.file"
        ]

    async def received(self, person):
        heard = await asyncio.to_thread(self._people[person].heard, self.rooms[person], self.bot)
        return [content["body"] for content in heard]


@pytest.fixture(scope="session")
def homeserver(tmp_path_factory):
    with synapse(tmp_path_factory.mktemp("synapse")) as url:
        yield url


@pytest.fixture
def platform(homeserver, tmp_path, monkeypatch):
    platform = MatrixPlatform(homeserver, tmp_path / "vault")
    monkeypatch.setenv("MATRIX_ACCESS_TOKEN", platform.bot.token)
    yield platform
    for person in (platform.bot, platform.ada, platform.sam):
        person.http.close()
