"""`/v1/webhooks/NAME`: a signed request starts a job, once."""

import asyncio
import base64
import hashlib
import hmac
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from vaultos.errors import ConfigError
from vaultos.fields import Fields
from vaultos.gateway.adapter import Link
from vaultos.gateway.http.errors import HttpError
from vaultos.gateway.http.guard import MIN_KEY_LENGTH, is_same_secret
from vaultos.gateway.http.settings import strong_secret
from vaultos.gateway.services import Services
from vaultos.jobs.runner import start_job
from vaultos.jobs.runs import Run
from vaultos.runtime.store import State
from vaultos.schema import Table

log = logging.getLogger(__name__)

PREFIX = "/v1/webhooks/"
MAX_AGE_SECONDS = 300


class WebhookTable(Table, extra="forbid"):
    """[gateways.NAME.webhooks.HOOK]. Other settings are refused: a misspelt limit would be none."""

    job: str = ""  # by default, the one with the webhook's name
    profile: str = ""
    secret_env: str = ""
    signature: Literal["standard", "github"] = "standard"
    read_only: bool = True


@dataclass(frozen=True, repr=False)
class Webhook:
    """One webhook's settings, with its secret."""

    job: str
    profile: str
    secret: bytes
    signature: str
    read_only: bool


def read_webhooks(services: Services, settings: Fields) -> dict[str, Webhook]:
    hooks = {}
    for name, fields in settings.tables("webhooks").items():
        table = WebhookTable.read(fields)
        secret = strong_secret(services, fields, "secret_env")
        hooks[name] = Webhook(
            job=table.job or name,
            profile=table.profile or settings.text("profile"),
            secret=_decode_secret(secret, fields)
            if table.signature == "standard"
            else secret.encode(),
            signature=table.signature,
            read_only=table.read_only,
        )
    return hooks


class Webhooks:
    """The webhook route. It checks each signature, and ignores a request that it has seen."""

    def __init__(self, link: Link, settings: Callable[[], Fields]) -> None:
        self._services, self._settings = link.hub, settings
        self._seen = State(link.hub.store, f"webhooks:{link.name}")
        self._lock = asyncio.Lock()
        self._runs: set[asyncio.Task[Run]] = set()

    async def receive(self, request: Request) -> Response:
        name, body = request.path_params["name"], await request.body()
        try:
            hook = read_webhooks(self._services, self._settings()).get(name)
        except ConfigError as error:  # the details are not for an unauthenticated caller
            log.warning("A webhook was refused: %s", error)
            raise HttpError(503, "unavailable", "The settings are wrong. See the log.") from error
        check = _check_github if hook and hook.signature == "github" else _check_standard
        if not hook or not (signed_id := check(hook.secret, request.headers, body)):
            raise HttpError(401, "invalid_signature", "The signature is missing or wrong.")
        if hook.signature == "github" and request.headers.get("x-github-event") == "ping":
            return JSONResponse({"status": "ignored"})
        key = hashlib.sha256(f"{name}\0{signed_id}".encode()).hexdigest()[:32]
        async with self._lock:
            is_new = not self._seen.get(key) and await self._start(hook, key, body)
            self._seen.set(key, time.time())
        return JSONResponse(
            {"status": "started" if is_new else "duplicate"}, 202 if is_new else 200
        )

    async def close(self) -> None:
        for run in self._runs:
            run.cancel()
        await asyncio.gather(*self._runs, return_exceptions=True)

    async def _start(self, hook: Webhook, key: str, body: bytes) -> bool:
        text = self._services.config.redact(body.decode(errors="replace"))
        profile = hook.profile or None
        run = await start_job(
            self._services, hook.job, key, profile=profile, outside=text, read_only=hook.read_only
        )
        if run:
            self._runs.add(run)
            run.add_done_callback(self._runs.discard)
        return bool(run)


def _check_standard(secret: bytes, headers: Mapping[str, str], body: bytes) -> str:
    """Return the delivery's id if it is signed as Standard Webhooks says, or else ""."""
    id, sent = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    mac = hmac.digest(secret, f"{id}.{sent}.".encode("latin-1") + body, "sha256")
    wanted = f"v1,{base64.b64encode(mac).decode()}"
    if not any(
        is_same_secret(each, wanted) for each in headers.get("webhook-signature", "").split()
    ):
        return ""
    if not (sent.isdecimal() and len(sent) < 20) or abs(time.time() - int(sent)) > MAX_AGE_SECONDS:
        message = f"webhook-timestamp must be Unix seconds, within {MAX_AGE_SECONDS} of now."
        raise HttpError(401, "stale_signature", message)
    return id


def _check_github(secret: bytes, headers: Mapping[str, str], body: bytes) -> str:
    """Return GitHub's signature if it is valid, or else "".

    It serves as the id: GitHub signs the body alone, so only the body can identify a duplicate.
    """
    wanted = f"sha256={hmac.digest(secret, body, 'sha256').hex()}"
    return wanted if is_same_secret(headers.get("x-hub-signature-256", ""), wanted) else ""


def _decode_secret(secret: str, table: Fields) -> bytes:
    if not secret.startswith("whsec_"):
        return secret.encode()
    try:
        key = base64.b64decode(secret.removeprefix("whsec_") + "==")
    except ValueError:
        key = b""
    if len(key) < MIN_KEY_LENGTH:
        raise ConfigError(
            f"{table.where}: after whsec_ come {MIN_KEY_LENGTH} bytes or more, in base64."
        )
    return key
