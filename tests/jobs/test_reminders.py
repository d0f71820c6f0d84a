"""From a chat, through the tools and `serve`, and back to that chat."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.jobs.device import HOME
from tests.polling import until
from vaultos.config import Config
from vaultos.gateway.delivery import deliveries
from vaultos.gateway.messages import Chat
from vaultos.jobs import scheduler
from vaultos.jobs.listing import list_jobs
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


def call(tool, **arguments):
    return Reply(calls=[("use_tool", {"name": tool, "arguments": arguments})])


@pytest.mark.parametrize("chat", [Chat("owner"), Chat("family", "7")], ids=["private", "group"])
async def test_a_reminder_is_approved_and_comes_back_to_its_chat(bench, memory, monkeypatch, chat):
    class Later(datetime):
        """A datetime whose `now` runs ahead of the real clock."""

        ahead = timedelta()

        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + cls.ahead

    monkeypatch.setattr(scheduler, "datetime", Later)
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.05)
    bench.configure(allow=["owner", "partner"])
    bench.model.script(call("remind", text="Call Ann", when="friday"), "I will.", "Call Ann now.")
    await bench.start(with_tasks=True)
    await memory.say("owner", "Remind me on Friday to call Ann", chat, group=chat.id != "owner")
    await until(lambda: any(message.buttons for message in memory.sent))
    assert not list_jobs(bench.vault, Config(), deliveries(bench.vault, Config()))
    await memory.choose("owner", "Yes")
    await until(lambda: memory.sent[-1].text == "I will.")
    [job] = list_jobs(bench.vault, Config(), deliveries(bench.vault, Config()))
    due = datetime.fromisoformat(job["next"])
    assert f"{due:%a %H:%M}" == "Fri 09:00"

    Later.ahead = due - datetime.now(UTC)
    await until(lambda: memory.sent[-1].text == "Call Ann now.")
    assert {message.chat for message in memory.sent} == {chat}

    bench.configure(allow=["partner"])
    assert (
        "may not deliver"
        in list_jobs(bench.vault, Config(), deliveries(bench.vault, Config()))[0]["problem"]
    )


async def test_with_nobody_to_ask_a_change_to_a_job_waits(device, model):
    note = device.job("schedule: hourly")
    before = note.read_bytes()
    model.script(call("schedule_job", name="New", prompt="Go", schedule="every 2h"))
    model.script(call("pause_job", name="tea"), call("remind", text="Go", when="2001-01-01"))
    model.script(call("list_jobs"), "They wait.")
    async with Agent(device.vault.root) as agent:
        await agent.ask("Change my jobs")
    new, pause, past, listed = (
        m["content"] for m in model.requests[-1].messages if m["role"] == "tool"
    )
    assert "proposal" in new and "proposal" in pause and "has passed" in past
    assert f"{HOME}/Jobs/Tea.md: hourly (due " in listed
    assert list(note.parent.iterdir()) == [note] and note.read_bytes() == before
