import pytest

from tests.gateway.contract import Platform
from tests.gateway.platforms.telegram.bot_api import OWNER, STRANGER, TOKEN, BotApi


class TelegramPlatform(Platform):
    owner, stranger = str(OWNER), str(STRANGER)

    def __init__(self, api):
        self.api = api

    def settings(self):
        return f'kind = "telegram"\nbase_url = "{self.api.url}"'

    async def say(self, person, text):
        self.api.say(text, int(person))

    async def reply(self, words, text):
        parent = next(each for each in reversed(self.api.sent) if words in each["shown"])
        self.api.say(text, reply_to_message=parent["message"])

    async def redeliver(self):
        self.api.pending[:] = self.api.history[-1:]

    async def received(self, person):
        return self.api.texts(int(person))

    async def received_files(self):
        return self.api.documents()

    async def choose(self, person, label):
        self.api.press(int(person), label)


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
    with BotApi() as api:
        yield api


@pytest.fixture
def platform(api):
    return TelegramPlatform(api)
