import os
import socket

import pytest

from tests.gateway.contract import Bench
from tests.gateway.platforms.team import discord_api, slack_api
from tests.gateway.platforms.team.platforms import DiscordPlatform, SlackPlatform
from tests.polling import until
from vaultos.config import Config
from vaultos.gateway.serve.supervisor import serving
from vaultos.runtime.store import State


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A library that was not pointed at a stand-in fails before it connects."""

    def look_up(host, *more, look_up=socket.getaddrinfo, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), host
        return look_up(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def discord(monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN", discord_api.TOKEN)
    async with discord_api.DiscordApi() as api:
        discord_api.point_at(api.url, monkeypatch.setattr)
        yield DiscordPlatform(api)


@pytest.fixture
async def slack(monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", slack_api.TOKEN)
    monkeypatch.setenv("SLACK_APP_TOKEN", slack_api.APP_TOKEN)
    async with slack_api.SlackApi() as api:
        yield SlackPlatform(api)


@pytest.fixture(params=["discord", "slack"])
def platform(request, anyio_backend):
    return request.getfixturevalue(request.param)


@pytest.fixture
def api(platform):
    return platform.api


class TeamBench(Bench):
    async def fails_with(self, words):
        """Start `serve`, and wait for its gateway to fail. Returns what `status` would show."""
        self.server = await self._running.enter_async_context(self._serving())
        errors = State(self.server.services.store, "errors")
        text = (await until(lambda: errors.get("door")))["text"]
        assert words in text
        return text

    def _serving(self):
        return serving(self.vault, Config(), self.extensions, False)

    def captured(self):
        return "".join(file.read_text() for file in self.vault.root.glob("2*.md"))


@pytest.fixture
def bench_class():
    return TeamBench
