"""Web search through the service that [web.search] names."""

import asyncio
import html
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from vaultos.config import Config
from vaultos.errors import ConfigError, UsageError, VaultosError
from vaultos.tools import addresses
from vaultos.tools.web.fetch import USER_AGENT, network_timeout, read_body
from vaultos.tools.web.settings import SearchSettings, WebSettings

MAX_QUERY_LENGTH = 400  # Brave's limit

_MAX_RETRIES = 5  # a model's searches run side by side, and a plan may allow one a second
_LONGEST_PAUSE_SECONDS = 5
_EMPHASIS = re.compile(r"</?(?:strong|b|em)>")


@dataclass(frozen=True)
class Result:
    """One hit of a web search."""

    url: str
    title: str
    snippet: str


@dataclass(frozen=True)
class Answer:
    """The hits of a web search, and the engines behind SearXNG that failed, each with why."""

    results: list[Result]
    failed: list[str]


@dataclass(frozen=True)
class _Service:
    """How to query one search service, and where its answer has the results."""

    request: Callable[[str, str, str, int], httpx2.Request]  # of base_url, key, query and count
    results: Callable[[Any], Any] = lambda answer: answer["results"]
    base_url: str = ""
    key_env: str = ""


def _searxng(base_url: str, key: str, query: str, count: int) -> httpx2.Request:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    params = {"q": query, "format": "json"}
    return httpx2.Request("GET", f"{base_url}/search", params=params, headers=headers)


def _brave(base_url: str, key: str, query: str, count: int) -> httpx2.Request:
    params = {"q": query, "count": str(count)}
    headers = {"X-Subscription-Token": key}
    return httpx2.Request("GET", f"{base_url}/res/v1/web/search", params=params, headers=headers)


def _tavily(base_url: str, key: str, query: str, count: int) -> httpx2.Request:
    body = {"query": query, "max_results": count}
    headers = {"Authorization": f"Bearer {key}"}
    return httpx2.Request("POST", f"{base_url}/search", json=body, headers=headers)


_SERVICES = {
    "searxng": _Service(_searxng),
    "brave": _Service(
        _brave,
        lambda answer: (answer.get("web") or {}).get("results", []),
        "https://api.search.brave.com",
        "BRAVE_API_KEY",
    ),
    "tavily": _Service(_tavily, base_url="https://api.tavily.com", key_env="TAVILY_API_KEY"),
}


async def search(config: Config, query: str, count: int) -> Answer:
    web = WebSettings.read(config.settings.table("web"))
    settings = SearchSettings.read(web.source.table("search"))
    query = " ".join(query.split())
    if not 0 < len(query) <= MAX_QUERY_LENGTH:
        raise UsageError(f"Give a query of at most {MAX_QUERY_LENGTH} characters.")
    name = settings.service
    service = _SERVICES[name]
    base_url = (settings.base_url or service.base_url).rstrip("/").removesuffix("/search")
    if not base_url.startswith(("http://", "https://")):
        settings.refuse("base_url", "the service's address, starting with http:// or https://")
    key = _key(config, settings, settings.key_env or service.key_env)
    async with (
        network_timeout(web, f"The search service {name}"),
        httpx2.AsyncClient(timeout=None) as http,
    ):
        request = service.request(base_url, key, query, count)
        request.headers.update({"Accept": "application/json", "User-Agent": USER_AGENT})
        # No redirect is followed and no error's body is shown: either could give the key away.
        response = await _send(http, request)
        if not response.is_success:
            status = response.status_code
            raise VaultosError(f"{name} answered {status}. {_advice(name, status, settings)}")
        body = await read_body(response, web)
    try:
        answer = json.loads(body)
        failed = [f"{engine} ({why})" for engine, why, *_ in answer.get("unresponsive_engines", ())]
        return Answer(_results(service.results(answer))[:count], failed)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise VaultosError(
            f"{name} did not answer with search results. Check 'base_url' in {settings.where}."
        ) from error


async def _send(http: httpx2.AsyncClient, request: httpx2.Request) -> httpx2.Response:
    """Send the request, and again after each short pause that a rate limit asks for."""
    for _ in range(_MAX_RETRIES):
        response = await http.send(request, stream=True)
        pause = _pause(response.headers) if response.status_code == 429 else None
        if pause is None or pause > _LONGEST_PAUSE_SECONDS:
            return response
        await response.aclose()
        await asyncio.sleep(max(pause, 1))
    return await http.send(request, stream=True)


def _pause(headers: httpx2.Headers) -> int | None:
    """The seconds until a rate limit lets a request through, if the headers say."""
    if (seconds := headers.get("Retry-After", "")).isdecimal():
        return int(seconds)
    # Brave lists a number for each period: the second, then the month. A limit of 0 is none.
    limits, remaining, resets = (
        [int(number) for number in re.findall(r"\d{1,10}", headers.get(f"X-RateLimit-{name}", ""))]
        for name in ("Limit", "Remaining", "Reset")
    )
    periods = zip(limits, remaining, resets, strict=False)
    used_up = [reset for limit, left, reset in periods if limit and not left]
    return max(used_up or resets[:1], default=None)


def _key(config: Config, settings: SearchSettings, variable: str) -> str:
    if not variable:
        return ""
    if not variable.isidentifier():
        raise ConfigError(f"{settings.where}: 'key_env' must name a variable, not hold the key.")
    key = config.secret(variable)
    if not (key and key.isascii() and key.isprintable()):
        raise ConfigError(f"Web search needs a key. Set {variable} in {config.env_path}.")
    return key


def _advice(name: str, status: int, settings: SearchSettings) -> str:
    if name == "searxng" and status == 403:
        return "Add json to search.formats in its settings.yml."
    if status in (401, 403):
        return "It refused the key."
    if status in (402, 429, 432, 433):
        return "Its rate limit or the plan's quota is used up."
    return "Try later." if status >= 500 else f"Check the query, the key and {settings.where}."


def _results(items: list[dict[str, Any]]) -> list[Result]:
    found: dict[str, Result] = {}
    for item in items:
        with suppress(UsageError):
            url = str(addresses.parse(str(item.get("url") or "")))
            snippet = item.get("content") or item.get("description")
            found.setdefault(url, Result(url, _plain(item.get("title")), _plain(snippet)))
    return list(found.values())


def _plain(text: object) -> str:
    return " ".join(html.unescape(_EMPHASIS.sub("", str(text or ""))).split())
