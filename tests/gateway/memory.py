"""A chat platform in memory, added as a plugin would add one."""

import asyncio
from itertools import count

from tests.gateway.contract import Platform
from vaultos.gateway.adapter import Adapter
from vaultos.gateway.chat.split import units
from vaultos.gateway.messages import Chat, Incoming
from vaultos.plugins.extensions import Extensions


class MemoryPlatform(Platform):
    """The platform's side: it holds the messages, and fails when a test tells it to."""

    limit = 1000

    def __init__(self, has_buttons=True):
        self.has_buttons, self.is_outside = has_buttons, False
        self.updates, self.sent, self.drafts, self.fetched = [], [], [], []
        self.files = {}
        self.poll_faults, self.send_faults = [], {}  # the latter by chat; None lets one through
        self.adapter = None
        self._ids = count(1)

    def settings(self):
        return 'kind = "memory"'

    def extensions(self):
        return Extensions(gateways={"memory": lambda link: MemoryAdapter(link, self)})

    async def say(self, person, text, chat=None, **more):
        message = Incoming(str(next(self._ids)), person, chat or Chat(person), text, **more)
        self.updates.append(message)
        return message

    async def reply(self, words, text):
        parent = next(message for message in reversed(self.sent) if words in message.text)
        about = {"reply_to": parent.key, "quoted": parent.text}
        return await self.say(self.owner, text, parent.chat, **about)

    async def redeliver(self):
        self.updates.append(self.updates[-1])

    async def received(self, person):
        return [message.text for message in self.sent if message.chat.id == person]

    async def choose(self, person, label):
        if not self.has_buttons:
            return await super().choose(person, label)
        asked = next(message for message in reversed(self.sent) if message.buttons)
        data = next(button.data for button in asked.buttons if button.label == label)
        return await self.adapter.link.press(person, asked.chat, data)


class MemoryAdapter(Adapter):
    """The adapter for a MemoryPlatform."""

    limit = MemoryPlatform.limit

    def __init__(self, link, platform):
        super().__init__(link)
        self.platform, platform.adapter = platform, self
        self.has_buttons, self.is_outside = platform.has_buttons, platform.is_outside

    async def run(self):
        offset = self.link.state.get("offset", 0)
        while True:
            if self.platform.poll_faults:
                raise self.platform.poll_faults.pop(0)
            self.link.polled()
            for message in self.platform.updates[offset:]:
                await self.link.receive(message)
                self.link.state.set("offset", offset := offset + 1)
            await asyncio.sleep(0.01)

    async def send(self, message):
        assert 0 < units(message.text) <= self.limit
        faults = self.platform.send_faults.get(message.chat.id)
        if faults and (fault := faults.pop(0)):
            raise fault
        self.platform.sent.append(message)
        self.link.record_sent(message, message.key)

    async def fetch(self, attachment):
        self.platform.fetched.append(attachment.ref)
        if isinstance(found := self.platform.files[attachment.ref], Exception):
            raise found
        return found

    async def draft(self, chat, id, text):
        self.platform.drafts.append(text)
