"""The two stand-ins, behind one face."""

from tests.gateway.contract import Platform
from tests.gateway.platforms.team import discord_api, slack_api


class TeamPlatform(Platform):
    def __init__(self, api):
        self.api, names = api, self.names
        self.owner, self.stranger, self.channel = names.OWNER, names.STRANGER, names.GENERAL
        self.call, self.direct = f"<@{names.BOT}>", names.private(names.OWNER)

    async def say(self, person, text):
        self.latest = await self.api.say(text, person)

    async def received(self, person):
        return self.api.texts(self.names.private(person))

    async def received_files(self):
        uploads = filter(None, (each.get("upload") for each in self.api.sent(self.direct)))
        return [(name, bytes.fromhex(data)) for name, data in uploads]

    async def choose(self, person, label):
        await self.api.press(person, label)


class DiscordPlatform(TeamPlatform):
    names, limit = discord_api, 2000
    as_bot = {"person": discord_api.OTHER_BOT}  # noqa: RUF012

    def settings(self):
        return 'kind = "discord"'

    def command(self):
        return ["-m", "tests.gateway.platforms.team.discord_api", self.api.url]

    def in_thread(self, first):
        return {"channel": discord_api.THREAD}

    async def reply(self, words, text):
        parent = [each for each in self.api.sent(self.direct) if words in each["content"]][-1]
        await self.api.say(text, type=19, referenced_message=parent)

    async def redeliver(self):
        self.api.on_ready.append(("MESSAGE_CREATE", self.latest))


class SlackPlatform(TeamPlatform):
    names, limit = slack_api, 3000
    as_bot = {"person": slack_api.OWNER, "bot_id": "B2"}  # noqa: RUF012

    def settings(self):
        return f'kind = "slack"\nbase_url = "{self.api.url}/api/"'

    def command(self):
        return ["-m", "vaultos"]

    def in_thread(self, first):
        return {"channel": self.channel, "thread_ts": first["ts"]}

    async def reply(self, words, text):
        parent = [each for each in self.api.sent(self.direct) if words in each["text"]][-1]
        await self.api.say(text, thread_ts=parent.get("thread_ts", parent["ts"]))

    async def redeliver(self):
        self.api.on_hello.append(self.latest)
