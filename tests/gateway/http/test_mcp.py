"""MCP over HTTP."""

import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.gateway.http.conftest import OTHER_KEY

pytestmark = pytest.mark.anyio

STATELESS = "2026-07-28"


def connect(api, path="/mcp", mode="auto"):
    return Client(streamable_http_client(api.url + path, http_client=api.http), mode=mode)


@pytest.mark.parametrize("mode", ["auto", "legacy", STATELESS])
async def test_the_tools_work_under_the_profiles_scope(api, mode):
    async with connect(api, "/mcp/ceo", mode) as client:
        assert "read_note" in [tool.name for tool in (await client.list_tools()).tools]
        found = (await client.call_tool("search", {"query": "oolong"})).content[0].text
        assert "90 degrees" in found
        assert "Quentin" not in found
        assert (await client.call_tool("read_note", {"path": "Diary/Monday"})).is_error
        await client.call_tool("delete_note", {"path": "Tea.md"})
    assert api.vault.can_read("Tea.md")
    assert list(api.vault.root.glob("Agent/Profiles/ceo/Proposals/*.md"))


@pytest.mark.parametrize(
    ("mode", "paths"),
    [("auto", ["/mcp", "/mcp"]), (STATELESS, ["/mcp?client=a", "/mcp?client=b"])],
)
async def test_what_one_client_read_does_not_let_another_overwrite(api, mode, paths):
    text = "Oolong is best at 90 degrees.\nOr 85.\n"
    write = {"path": "Tea.md", "content": text, "overwrite": True}
    async with connect(api, paths[0], mode) as reader, connect(api, paths[1], mode) as other:
        await reader.call_tool("read_note", {"path": "Tea"})
        assert (await other.call_tool("write_note", write)).is_error
        assert not (await reader.call_tool("write_note", write)).is_error
    assert api.vault.read("Tea.md").text == text


async def test_stateless_clients_without_a_name_share_nothing(api):
    write = {"path": "Tea.md", "content": "Oolong is best at 90 degrees.\n!", "overwrite": True}
    async with connect(api, mode=STATELESS) as reader, connect(api, mode=STATELESS) as other:
        await reader.call_tool("read_note", {"path": "Tea"})
        assert (await other.call_tool("write_note", write)).is_error


async def test_a_key_reaches_no_other_profile(door):
    await door.start('[gateways.api.keys.work]\nkey_env = "OTHER_KEY"\nprofile = "ceo"')
    door.http = await door.client(OTHER_KEY)
    assert (await door.http.post("/mcp/personal", json={})).status_code == 404
    async with connect(door) as client:
        assert (await client.call_tool("read_note", {"path": "Diary/Monday"})).is_error


@pytest.mark.parametrize(("path", "is_stateless"), [("/mcp", False), ("/mcp?client=a", True)])
async def test_discovery_is_answered_and_leads_a_nameless_client_to_a_session(
    api, path, is_stateless
):
    async with connect(api, path, STATELESS) as client:
        found = await client.session.send_discover(STATELESS)
    assert "tools" in found["capabilities"] and "Obsidian" in found["instructions"]
    assert (STATELESS in found["supportedVersions"]) == is_stateless
    async with connect(api, path) as client:
        assert client.protocol_version in found["supportedVersions"]
