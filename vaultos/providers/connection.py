"""The HTTP connection to a provider: through the OpenAI or Anthropic SDK, or plain for Ollama.

The SDK only signs, sends and decodes. Our wire formats build the JSON, and it goes through the
client's plain `post`, since the typed methods walk the whole history each time.
"""

import asyncio
import gc
import importlib
import json
import logging
import os
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import Any

from vaultos import __version__
from vaultos.agent.messages import Json
from vaultos.agent.model import ModelError
from vaultos.encoding import well_formed
from vaultos.errors import MissingExtra
from vaultos.providers.failures import ProviderError
from vaultos.providers.settings import ApiKey, ModelSettings, is_loopback
from vaultos.providers.wire import parse_arguments

_CONNECT_SECONDS = 10
_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "content-type", "content-length")

_CLOUD_MODULES = {"bedrock": "botocore", "vertex": "google.auth"}

_loading = Lock()


class Connection:
    """A client for one provider and one key. It belongs to the event loop that made it."""

    def __init__(self, settings: ModelSettings, key: ApiKey) -> None:
        self.loop = asyncio.get_running_loop()
        self._settings, self._key = settings, key
        self._sdk = load_sdk(settings.spec.api)
        self._client: Any = None

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        """Send a request, and yield the reply's events. Closing the generator stops the model."""
        import httpx2

        sdk, stream = self._sdk, None
        try:
            stream = await self._post(path, body)
            async with stream:
                if whole := await _unstreamed(stream.response):
                    yield whole
                    return
                async for event in stream:
                    yield event
        except sdk.APIStatusError as error:
            status = None if stream else error.status_code
            raise ProviderError(status, error.body, error.response.headers) from None
        except (sdk.APIConnectionError, httpx2.RequestError) as error:
            reason = str(error.__cause__ or error)
            if isinstance(error, sdk.APITimeoutError | httpx2.TimeoutException):
                reason = "timed out"
            raise ModelError("cut" if stream else "unreachable", reason) from None
        except sdk.APIError as error:
            raise ProviderError(None, error.body or error.message) from None
        except Exception as error:
            if stream and not isinstance(error, ModelError):
                raise ModelError("cut", f"its stream could not be read ({error})") from None
            if self._settings.spec.cloud and (failure := sign_in_failure(error)):
                raise failure from None
            raise

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _post(self, path: str, body: Json) -> Any:
        self._client = self._client or self._open()
        options = {"cast_to": object, "stream": True, "stream_cls": self._sdk.AsyncStream[object]}
        try:
            return await self._client.post(path, body=body, **options)
        except UnicodeEncodeError:
            body = json.loads(well_formed(json.dumps(body, ensure_ascii=False)))
            return await self._client.post(path, body=body, **options)

    def _open(self) -> Any:
        import httpx2

        spec = self._settings.spec
        timeout = httpx2.Timeout(self._settings.timeout, connect=_CONNECT_SECONDS)
        http = httpx2.AsyncClient(
            **http_options(self._settings),
            timeout=timeout,
            event_hooks={"request": [] if spec.cloud else [self._set_headers]},
        )
        options: Json = {"http_client": http, "timeout": timeout, "max_retries": 0}
        key = self._key.value or "unused"  # given none, an SDK looks for one in the environment
        if spec.api != "anthropic":
            return self._sdk.AsyncOpenAI(api_key=key, base_url=spec.base_url, **options)
        options["open_telemetry"] = False
        if spec.cloud:
            return cloud_client(self._sdk, self._settings, self._key, options)
        return self._sdk.AsyncAnthropic(api_key=key, base_url=spec.root_url, **options)

    async def _set_headers(self, request: Any) -> None:
        """Set the headers, dropping any that the SDK took from its environment variables."""
        for name in list(request.headers):
            if name not in _PLAIN_HEADERS:
                del request.headers[name]
        request.headers.update(request_headers(self._settings, self._key))


class OllamaConnection:
    """A `Connection` to Ollama's own API, which streams lines of JSON."""

    def __init__(self, settings: ModelSettings, key: ApiKey) -> None:
        import httpx2

        self.loop = asyncio.get_running_loop()
        self._client = httpx2.AsyncClient(
            **http_options(settings),
            base_url=settings.spec.root_url,
            headers={**request_headers(settings, key), "content-type": "application/json"},
            timeout=httpx2.Timeout(settings.timeout, connect=_CONNECT_SECONDS),
        )

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        import httpx2

        content, response = well_formed(json.dumps(body, ensure_ascii=False)), None
        try:
            async with self._client.stream("POST", path, content=content) as response:
                if not response.is_success:
                    said: object = (await response.aread()).decode(errors="replace")
                    with suppress(ValueError):
                        said = response.json()
                    raise ProviderError(response.status_code, said, response.headers)
                # Not `aiter_lines`, which also ends a line at characters that a reply may hold.
                rest = b""
                async for chunk in response.aiter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in filter(bytes.strip, lines):
                        yield _event(line)
                if rest.strip():
                    yield _event(rest)
        except httpx2.RequestError as error:
            reason = "timed out" if isinstance(error, httpx2.TimeoutException) else str(error)
            raise ModelError("cut" if response else "unreachable", reason) from None

    async def close(self) -> None:
        await self._client.aclose()


def http_options(settings: ModelSettings) -> Json:
    """The options of every HTTP client that talks to this provider."""
    return {
        "verify": tls_context(),
        "follow_redirects": False,  # the key would follow too
        "trust_env": not is_loopback(settings.spec.base_url),  # no proxy for this machine
    }


def request_headers(settings: ModelSettings, key: ApiKey) -> dict[str, str]:
    headers = {"user-agent": f"vaultos/{__version__}"}
    if settings.spec.api == "anthropic":
        headers["anthropic-version"] = "2023-06-01"
        return headers | ({"x-api-key": key.value} if key.value else {})
    return headers | ({"authorization": f"Bearer {key.value}"} if key.value else {})


def _event(line: bytes) -> Json:
    event = parse_arguments(line.decode(errors="replace"))
    if event is None:
        raise ModelError("cut", "its stream could not be read")
    if event.get("error"):
        raise ProviderError(None, event)
    return event


async def _unstreamed(response: Any) -> Json | None:
    """The whole reply, if the server did not stream it. Raises if it is an error or a web page."""
    if not response.headers.get("content-type", "").startswith(("application/json", "text/html")):
        return None
    content = await response.aread()
    if content.lstrip().startswith((b"data:", b"event:")):
        return None
    whole = None
    with suppress(ValueError):
        whole = json.loads(content)
    if isinstance(whole, dict) and whole.get("choices"):
        return whole
    if isinstance(whole, dict) and whole.get("error"):
        raise ProviderError(None, whole["error"])
    raise ModelError("bad_request", "the address did not answer as a model does; check base_url")


def require_extra(cloud: str) -> None:
    """Raise MissingExtra unless that cloud's library is installed."""
    module = _CLOUD_MODULES[cloud]
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise MissingExtra(f"Claude on {cloud.title()}", cloud)


def cloud_client(sdk: Any, settings: ModelSettings, key: ApiKey, options: dict[str, Any]) -> Any:
    """A client for Bedrock or Vertex. Without a key, it uses the cloud's usual credentials."""
    ambient = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    options = {
        **options,
        "base_url": settings.spec.base_url or None,
        "default_headers": {line.partition(":")[0].strip(): sdk.omit for line in ambient},
    }
    if settings.spec.cloud == "bedrock":
        region = settings.region or None
        return sdk.AsyncAnthropicBedrock(api_key=key.value or None, aws_region=region, **options)
    return sdk.AsyncAnthropicVertex(
        access_token=key.value or None,
        region=settings.region or "global",
        project_id=settings.project,
        **options,
    )


def sign_in_failure(error: Exception) -> ModelError | None:
    """The error as a `bad_key`, if it is of a kind that a cloud's client raises at sign-in."""
    library = type(error).__module__.partition(".")[0]
    if library in ("botocore", "google") or type(error) in (RuntimeError, ValueError):
        return ModelError("bad_key", str(error))
    return None


def load_sdk(api: str) -> Any:
    """Import the SDK for that wire format. It takes long, so call it on a thread."""
    with _loading:
        return _imported({"anthropic": "anthropic", "ollama": "httpx2"}.get(api, "openai"))


@cache
def _imported(name: str) -> Any:
    collecting = gc.isenabled()
    gc.disable()  # an import makes many objects and no garbage
    try:
        sdk = importlib.import_module(name)
    finally:
        if collecting:
            gc.enable()
    # Below WARNING these log addresses and whole requests, which hold the person's notes.
    for logger in (name, "httpx2", "httpcore2"):
        logging.getLogger(logger).setLevel(logging.WARNING)
    return sdk


@cache
def tls_context() -> ssl.SSLContext:
    """The TLS context that all connections share, since loading certificates is slow."""
    import httpx2

    return httpx2.create_ssl_context()


def load_transport() -> None:
    """Import what httpx2 would during its first request. Call it on a thread with no event loop."""
    import anyio
    import httpx2

    anyio.run(httpx2.AsyncHTTPTransport(verify=tls_context()).aclose)
