"""The keys, hosts, origins and limits of the `http` gateway."""

import pytest

from tests.gateway.http.conftest import KEY, OTHER_KEY
from tests.polling import until
from vaultos.errors import ConfigError
from vaultos.fields import Fields
from vaultos.gateway.adapter import Link
from vaultos.gateway.http import door as module
from vaultos.gateway.http import guard
from vaultos.gateway.http.door import HttpGateway
from vaultos.gateway.http.server import listen
from vaultos.gateway.http.settings import address

pytestmark = pytest.mark.anyio


async def status(client, path="/v1/models", **headers):
    return (await client.get(path, headers=headers)).status_code


async def test_every_route_needs_the_key(api, model):
    stranger = await api.client()
    for path in ("/v1/models", "/v1/chat/completions", "/v1/search", "/v1/capture", "/mcp", "/"):
        response = await stranger.post(f"{path}?key={KEY}", json={})
        assert (response.status_code, response.json()["error"]["code"]) == (401, "invalid_api_key")
    for wrong in (KEY[:-1], KEY + "x", KEY.upper(), "é"):
        assert await status(stranger, authorization=f"Bearer {wrong}".encode()) == 401
    assert await status(stranger, authorization=f"bearer {KEY}") == 200
    assert await status(stranger, **{"x-api-key": KEY}) == 200


async def test_host_and_origin_are_checked(door):
    await door.start('hosts = "Notes.example"\norigins = ["https://chat.example/"]')
    for host in ("localhost:1", "[::1]:8642", "notes.example"):
        assert await status(door.http, host=host) == 200
    for host in ("other.example", "localhost.other.example", "x@localhost", "192.0.2.1", "["):
        assert await status(door.http, host=host) == 403
    for origin in ("https://other.example", "null", "http://127.0.0.1:1", "http://chat.example"):
        assert await status(door.http, origin=origin) == 403
    assert await status(door.http, origin=door.url) == 200

    page = {"origin": "https://chat.example", "access-control-request-method": "POST"}
    asked = await (await door.client()).options("/v1/chat/completions", headers=page)
    assert asked.headers["access-control-allow-origin"] == "https://chat.example"


async def test_a_large_body_is_refused_whether_announced_or_not(door):
    async def chunks():
        for _ in range(17):
            yield bytes(2**16)

    await door.start("max_body_mb = 1")
    for content in (bytes(2**20 + 1), chunks()):
        response = await door.http.post("/v1/chat/completions", content=content)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


async def test_each_key_has_its_own_rate_and_strangers_use_up_none(door, monkeypatch):
    monkeypatch.setattr(guard, "monotonic", lambda: 0)
    await door.start('requests_per_minute = 2\n[gateways.api.keys.b]\nkey_env = "OTHER_KEY"')
    stranger = await door.client("wrong")
    assert [await status(stranger) for _ in range(121)][-2:] == [401, 429]
    assert [await status(door.http) for _ in range(3)] == [200, 200, 429]
    assert (await door.http.get("/v1/models")).headers["retry-after"] == "30"
    assert await status(await door.client(OTHER_KEY)) == 200
    monkeypatch.setattr(guard, "monotonic", lambda: 30)
    assert [await status(door.http) for _ in range(2)] == [200, 429]


async def test_a_key_has_only_its_profiles_and_uses_and_is_withdrawn_at_once(door):
    await door.start(
        '[gateways.api.keys.work]\nkey_env = "OTHER_KEY"\nprofiles = ["CEO"]\nmay = ["chat"]'
    )
    work = await door.client(OTHER_KEY)
    assert [each["id"] for each in (await work.get("/v1/models")).json()["data"]] == ["ceo"]
    body = {"model": "personal", "messages": [{"role": "user", "content": "hi"}]}
    assert (await work.post("/v1/chat/completions", json=body)).status_code == 404
    for path in ("/v1/search?q=tea", "/mcp"):
        assert (await work.post(path, json={})).status_code == 403
    door.configure()
    assert await status(work) == 401
    door.configure("a slip")
    assert await status(door.http) == 503


async def test_search_is_under_the_profiles_scope(api):
    async def found(**values):
        response = await api.http.get("/v1/search", params={"mode": "keyword", **values})
        return sorted(hit["path"] for hit in response.json())

    assert await found(q="oolong") == ["Diary/Monday.md", "Tea.md"]
    assert await found(q="oolong", profile="ceo") == ["Tea.md"]
    [hit] = (await api.http.post("/v1/search", json={"query": "oolong", "n": 1})).json()
    assert set(hit) == {"path", "title", "heading", "line", "score", "snippet", "url"}
    later = await api.http.get("/v1/search?q=oolong&mode=keyword&offset=1")
    assert (len(later.json()), later.headers["X-Total-Count"]) == (1, "2")
    for bad in ("", "q=a&offset=-1", "q=a&n=0", "q=a&n=101", "q=a&mode=fuzzy", "q=a&since=May"):
        assert await status(api.http, f"/v1/search?{bad}") == 400


async def test_unsafe_or_mistaken_settings_are_refused_before_listening(door, monkeypatch):
    monkeypatch.setenv("SHORT_KEY", "fifteen-letters")
    await door.start()

    def make(**values):
        return HttpGateway(Link(door.services, "api", Fields(values, "config.toml")))

    for cause, values in {
        "16 ASCII characters": {"key_env": "SHORT_KEY"},
        "Set UNSET_KEY": {"key_env": "UNSET_KEY"},
        "same key": {"key_env": "OTHER_KEY", "keys": {"b": {"key_env": "OTHER_KEY"}}},
        "'profils' is not": {"keys": {"b": {"key_env": "OTHER_KEY", "profils": ["ceo"]}}},
        "Did you mean 'profiles'": {"profils": ["ceo"]},
        "'may'": {"may": ["everything"]},
        "'origins'": {"origins": ["*"]},
    }.items():
        with pytest.raises(ConfigError, match=cause):
            make(**values)
    make(host="0.0.0.0")
    door.configure('[shell]\nbackend = "Local"')
    make(host="localhost")
    for host in ("0.0.0.0", "::", "notes.example"):
        with pytest.raises(ConfigError, match="no sandbox"):
            make(host=host)
    assert address(Fields({}, "")) == ("127.0.0.1", 8642)


async def test_turning_the_shell_on_closes_a_door_beyond_loopback(door, monkeypatch):
    monkeypatch.setattr(module, "listen", lambda host, port: listen("127.0.0.1", port))
    monkeypatch.setattr(module, "POLL_SECONDS", 0.01)
    await door.start('host = "0.0.0.0"')
    assert await status(door.http, host="192.0.2.1:8642") == 200
    assert await status(door.http, host="other.example") == 403
    door.configure('host = "0.0.0.0"\n[shell]\nbackend = "local"')
    assert "no sandbox" in await until(door.failure)


def test_a_port_that_is_taken_is_explained():
    with listen("127.0.0.1", 0) as taken, pytest.raises(ConfigError, match="Choose another"):
        listen(*taken.getsockname())
