"""A conversation reduced to its tool calls, for the tools that reach outside the vault."""

import asyncio
import json
from dataclasses import replace

import psutil
import pytest

from tests.polling import until
from vaultos.agent.messages import ToolCall, UserMessage
from vaultos.config import Config
from vaultos.index.local import LocalIndex
from vaultos.profiles.profile import load_profile
from vaultos.tools.registry import profile_toolsets
from vaultos.tools.tool import ToolContext
from vaultos.tools.toolbox import Toolbox
from vaultos.vault.edits.draft import Draft
from vaultos.vault.journal import Turn

SOUL = "Agent/Profiles/personal/SOUL.md"


class Somebody:
    def __init__(self, approves=True, says=""):
        self.approves, self.says, self.asked = approves, says, []

    async def approve(self, request):
        self.asked.append(request)
        return self.approves

    async def answer(self, question, choices):
        self.asked.append((question, list(choices)))
        return self.says


class Talk:
    def __init__(self, runner, context):
        self.run, self.context = runner.run, context
        self.toolbox = Toolbox(profile_toolsets(context.profile, context.config), context)

    def say(self, text):
        self.context.history.append(UserMessage(text))

    async def start(self, tool, /, **arguments):
        call = ToolCall(f"call-{len(self.context.history)}", tool, json.dumps(arguments))
        result = (await self.toolbox.run(call)).result
        self.context.history.append(result)
        return result

    def call(self, tool, /, **arguments):
        """Each in a task of its own, as in the loop."""
        return self.run(self.start(tool, **arguments))

    def close(self):
        self.run(self.context.state.cleanup.aclose())


@pytest.fixture
def talk(make_vault, config):
    """talk(config_toml, soul=properties, files={...}, person=..., ...) opens a conversation."""
    opened = []

    def open_talk(settings="", soul="", files=None, dry_run=False, **changes):
        config.path.write_text(settings, encoding="utf-8")
        device = Config()
        vault = make_vault({SOUL: f"---\n{soul}\n---\nBe brief.\n", **(files or {})})
        profile = load_profile(vault, device)
        scoped = Draft(vault.root, profile.scope) if dry_run else vault.scoped(profile.scope)
        turn = Turn("a test", "turn", profile.name)
        context = ToolContext(scoped, device, profile, LocalIndex(vault, device), turn, history=[])
        opened.append(Talk(runner, replace(context, **changes)))
        return opened[-1]

    with asyncio.Runner() as runner:
        yield open_talk
        for conversation in opened:
            conversation.close()
            conversation.context.index.close()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def cancel_when(work, condition):
    task = asyncio.create_task(work)
    await until(condition)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
