"""The SDKs sign, send and decode; the JSON is shaped by our wire formats.

Requests use the clients' own `post`, since their typed methods walk the whole history each time.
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
from vaultos.agent.protocols import ModelError
from vaultos.errors import MissingExtra
from vaultos.providers.failures import ServiceError
from vaultos.providers.settings import Key, Settings, is_loopback
from vaultos.providers.wire import well_formed

_CONNECT_SECONDS = 10
_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "content-type", "content-length")

_NEEDS = {"bedrock": "botocore", "vertex": "google.auth"}

_loading = Lock()


class Connection:
    """To one service with one key. It belongs to the event loop that made it."""

    def __init__(self, settings: Settings, key: Key) -> None:
        self.loop = asyncio.get_running_loop()
        self._settings, self._key = settings, key
        self._sdk = load_sdk(settings.service.api)
        self._client: Any = None

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        """Closing the generator closes the stream, which stops the model."""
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
            raise ServiceError(status, error.body, error.response.headers) from None
        except (sdk.APIConnectionError, httpx2.RequestError) as error:
            reason = str(error.__cause__ or error)
            if isinstance(error, sdk.APITimeoutError | httpx2.TimeoutException):
                reason = "timed out"
            raise ModelError("cut" if stream else "unreachable", reason) from None
        except sdk.APIError as error:
            raise ServiceError(None, error.body or error.message) from None
        except Exception as error:
            if stream and not isinstance(error, ModelError):
                raise ModelError("cut", f"its stream could not be read ({error})") from None
            if self._settings.service.cloud and (failure := sign_in_failure(error)):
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

        service = self._settings.service
        timeout = httpx2.Timeout(self._settings.timeout, connect=_CONNECT_SECONDS)
        http = httpx2.AsyncClient(
            timeout=timeout,
            verify=tls_context(),
            follow_redirects=False,  # the key would follow too
            trust_env=not is_loopback(service.base_url),  # no proxy for a model on this machine
            event_hooks={"request": [] if service.cloud else [self._set_headers]},
        )
        options: Json = {"http_client": http, "timeout": timeout, "max_retries": 0}
        key = self._key.value or "unused"  # given none, an SDK looks for one in the environment
        if service.api != "anthropic":
            return self._sdk.AsyncOpenAI(api_key=key, base_url=service.base_url, **options)
        options["open_telemetry"] = False
        if service.cloud:
            return cloud_client(self._sdk, self._settings, self._key, options)
        url = service.base_url.removesuffix("/v1")
        return self._sdk.AsyncAnthropic(api_key=key, base_url=url, **options)

    async def _set_headers(self, request: Any) -> None:
        """Only these go out, whatever the SDK has gathered from its environment variables."""
        for name in list(request.headers):
            if name not in (*_PLAIN_HEADERS, "anthropic-version"):
                del request.headers[name]
        request.headers["user-agent"] = f"vaultos/{__version__}"
        if self._key.value and self._settings.service.api == "anthropic":
            request.headers["x-api-key"] = self._key.value
        elif self._key.value:
            request.headers["authorization"] = f"Bearer {self._key.value}"


async def _unstreamed(response: Any) -> Json | None:
    """Some servers answer in one piece. A wrong address often answers with a web page."""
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
        raise ServiceError(None, whole["error"])
    raise ModelError("bad_request", "the address did not answer as a model does; check base_url")


def require_extra(cloud: str) -> None:
    module = _NEEDS[cloud]
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise MissingExtra(f"Claude on {cloud.title()}", cloud)


def cloud_client(sdk: Any, settings: Settings, key: Key, options: dict[str, Any]) -> Any:
    """With no key, the client finds the cloud's credentials as that cloud's own tools do."""
    ambient = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    options = {
        **options,
        "base_url": settings.service.base_url or None,
        "default_headers": {line.partition(":")[0].strip(): sdk.omit for line in ambient},
    }
    if settings.service.cloud == "bedrock":
        region = settings.region or None
        return sdk.AsyncAnthropicBedrock(api_key=key.value or None, aws_region=region, **options)
    return sdk.AsyncAnthropicVertex(
        access_token=key.value or None,
        region=settings.region or "global",
        project_id=settings.project,
        **options,
    )


def sign_in_failure(error: Exception) -> ModelError | None:
    """These clients raise plain errors, or their cloud library's, when they cannot sign in."""
    library = type(error).__module__.partition(".")[0]
    if library in ("botocore", "google") or type(error) in (RuntimeError, ValueError):
        return ModelError("bad_key", str(error))
    return None


def load_sdk(api: str) -> Any:
    with _loading:
        return _imported("anthropic" if api == "anthropic" else "openai")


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
    """One for every connection, since reading the certificates blocks the event loop."""
    import httpx2

    return httpx2.create_ssl_context()


def load_transport() -> None:
    """What httpx2 would import during its first request. Not for a thread with an event loop."""
    import anyio
    import httpx2

    anyio.run(httpx2.AsyncHTTPTransport(verify=tls_context()).aclose)
