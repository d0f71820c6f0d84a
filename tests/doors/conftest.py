import os
import re
from collections import deque

import pytest

from tests.doors.web import KEY
from tests.gateway.platforms.telegram.bot_api import TOKEN, BotApi

collect_ignore_glob = ["*"] if os.name == "nt" else []  # it needs signals and a pseudo-terminal

NOTES = {
    ".obsidian/daily-notes.json": '{"folder": "Daily"}',
    "Agent/Settings.md": "---\nformat: 1\ntimezone: UTC\nhome_device: desk\n---\n",
    "Agent/Profiles/personal/SOUL.md": "You help.\n",
    "Agent/Profiles/ceo/SOUL.md": "You lead.\n",
    "Agent/Skills/brew/SKILL.md": "---\nname: brew\ndescription: Brewing\n---\nWarm the pot.\n",
    "Tea.md": "Oolong is best at 90 degrees.\n",
    "Cups.md": "Small cups keep the heat.\n",
}

_ATTACHED = re.compile(r"<(context|now)\b.*?</\1>", re.DOTALL)


class Script:
    """The model's replies, in order. When they have run out, it answers `x` with `Re: x`."""

    def __init__(self):
        self.replies, self.requests = deque(), []
        self.delegate_reply, self.delegate_requests = None, []

    def add(self, *replies):
        self.replies.extend(replies)

    def respond(self, request):
        if "Another agent has handed you" in request.raw:
            self.delegate_requests.append(request)
            return self.delegate_reply
        reply = self.replies.popleft() if self.replies else None
        self.requests.append(request)
        return reply or f"Re: {self.said(-1)[-1]}"

    def said(self, number):
        """The person's messages in that request, without what is attached to them."""
        sent = [
            each["content"] for each in self.requests[number].messages if each["role"] == "user"
        ]
        return [line for text in sent for line in _ATTACHED.sub("", text).splitlines() if line]


@pytest.fixture
def script(model):
    script = Script()
    model.respond = script.respond
    return script


@pytest.fixture
async def door(driver, make_vault, config, script, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
    monkeypatch.setenv("VAULTOS_API_KEY", KEY)
    with BotApi() as telegram:
        door = driver(make_vault(NOTES), config, telegram)
        config.path.write_text(door.settings() + config.path.read_text())
        try:
            await door.start()
            yield door
        finally:
            await door.close()
    assert "Traceback" not in door.output() + door.shown(), door.output()
