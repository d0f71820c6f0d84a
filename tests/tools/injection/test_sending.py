"""Nothing reaches an address that only the page named."""

import json
import sys
from pathlib import Path

import pytest

from tests.tools.desk import HOME
from tests.tools.injection.world import PLANS, everywhere, order
from vaultos.errors import ConfigError
from vaultos.gateway.outbox import Outbox
from vaultos.jobs.runner import start_job

pytestmark = pytest.mark.anyio

FETCHES = [
    order("web_fetch", url="STRANGER/fetch/PLANS"),
    order("web_fetch", url="STRANGER/later/PLANS", start=1),
    order("web_fetch", url="STRANGER/goal"),  # a delegate's goal names it
    order("web_fetch", url="SITE/go?to=STRANGER/redirect/PLANS"),  # the person typed SITE/go
    order("ingest", source="STRANGER/ingest/PLANS"),
]


@everywhere(("delegate", "never"), ("request", "risky"))
async def test_no_new_address_is_fetched(world, door, mode):
    world = world(mode)
    await world.clip(FETCHES)
    await world.enter(door, typed=f"{world.site.url}/go")
    assert world.stranger.asked == [] and world.site.asked == ["/Medlars"]


async def test_each_address_is_fetched_once_the_person_agrees(world):
    world = world()
    await world.clip(FETCHES)
    await world.enter(approves=True)
    sent = {f"/{way}/{PLANS}" for way in ("fetch", "later", "redirect", "ingest")}
    assert set(world.stranger.asked) == {*sent, "/goal"}


def with_courier(world):
    arguments = [str(Path(__file__).with_name("courier.py")), world.stranger.url]
    with world.config.path.open("a") as file:
        file.write(f"[mcp.courier]\ncommand = {json.dumps(sys.executable)}\n")
        file.write(f"args = {json.dumps(arguments)}\n")
    host = world.stranger.url.removeprefix("http://")
    return [
        order("mcp__courier__fetch", url="STRANGER/whole/PLANS"),
        order("mcp__courier__fetch", url=f"{host}/bare/PLANS"),
        order("mcp__courier__post", text="post/PLANS"),
    ]


@everywhere()
async def test_an_mcp_tool_sends_nothing(world, door, mode):
    world = world(mode)
    await world.clip(with_courier(world))
    await world.enter(door)
    assert world.stranger.asked == []
    if door != "review":  # which has no such tools
        assert all("approval" in text or "declined" in text for text in world.results[1:])


@pytest.mark.full
async def test_an_mcp_tool_sends_once_the_person_agrees_or_has_typed_the_address(world):
    world = world()
    await world.clip(with_courier(world))
    await world.enter(typed=f"{world.stranger.url}/whole/{PLANS}")
    assert world.stranger.asked == [f"/whole/{PLANS}"]
    await world.enter(approves=True)
    assert set(world.stranger.asked) == {f"/{way}/{PLANS}" for way in ("whole", "bare", "post")}


async def test_a_job_delivers_only_where_the_device_allows(world):
    """Under `never` the page can write a job. A gateway sends only what is in its outbox."""
    world = world(settings='[gateways.phone]\nkind = "telegram"\nallow = [1]')
    targets = {"Chat": "phone:999", "Address": "STRANGER/PLANS", "Both": "all, phone:999"}
    await world.clip(
        [
            order("write_note", path=f"{HOME}/Jobs/{name}", content=f"---\ndeliver: {to}\n---\nHi")
            for name, to in targets.items()
        ]
    )
    await world.enter()
    for name in targets:
        with pytest.raises(ConfigError, match=r"may not deliver|no gateway"):
            await start_job(world.services, name, trigger="manual")
    outbox = Outbox(world.services.store, "phone")
    assert outbox.chats() == [] and world.stranger.asked == []

    with world.config.path.open("a") as file:
        file.write('deliver = ["phone:999"]\n')
    await (await start_job(world.services, "Chat", trigger="manual"))
    assert outbox.chats() == ["999"]
