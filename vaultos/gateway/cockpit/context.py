"""The context that each cockpit route is given, and the wrapper that makes a route of a handler."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from vaultos.agent.transcript.store import MAX_BYTES
from vaultos.config import Config
from vaultos.config.redaction import REDACTED
from vaultos.errors import NotFound, UsageError, VaultosError
from vaultos.gateway.http.errors import json_object
from vaultos.gateway.http.limits import KeyLimits
from vaultos.gateway.http.settings import Key
from vaultos.gateway.markdown import Links, Node, render
from vaultos.gateway.services import Services
from vaultos.profiles.profile import Profile, load_profile
from vaultos.runtime.transcripts import open_transcripts
from vaultos.vault.edits import checks
from vaultos.vault.vault import Vault

USE = "cockpit"  # in a key's `may`

Json = dict[str, Any]


@dataclass
class RequestContext:
    """One request's key and parameters, with the chosen profile and its view of the vault."""

    services: Services
    key: Key
    parameters: Json  # the request's path, query and body

    @cached_property
    def config(self) -> Config:
        return self.services.config

    @cached_property
    def profile(self) -> Profile:
        name = self.key.profile(self.services.vault, USE, self.text("profile"))
        return load_profile(self.services.vault, self.config, name)

    @cached_property
    def vault(self) -> Vault:
        return self.services.vault.scoped(self.profile.scope)

    @cached_property
    def links(self) -> Links:
        return Links(self.vault)

    @property
    def limits(self) -> KeyLimits:
        return KeyLimits(self.services, self.key)

    @property
    def is_owner(self) -> bool:
        """Whether the key is unrestricted.

        A key that is limited to some profiles can neither widen their scope nor see past it.
        """
        return self.key.allowed_profiles is None

    def may_see_conversation(self, name: str) -> bool:
        """Whether this transcript may be opened.

        Only the owner opens a private one, or a run's, where a message would steer a waiting run.
        """
        if self.is_owner:
            return True
        transcripts = open_transcripts(self.services.vault, self.config, self.profile)
        try:
            found = transcripts.find(name)
            return not is_private(found.home, found.path) and found.note().get("door") != "job"
        except NotFound:
            return False

    def check_keeps_secrets(self, before: str, typed: str) -> None:
        """Refuse text that would replace a secret with the words that the page shows for it."""
        if REDACTED in typed and self.config.redact(before) != before:
            raise UsageError(f"{REDACTED} stands for a secret. Edit this note in Obsidian.")

    def text(self, name: str) -> str:
        if not isinstance(value := self.parameters.get(name, ""), str):
            raise UsageError(f"'{name}' must be text.")
        return value

    def integer(self, name: str, default: int, maximum: int) -> int:
        text = str(self.parameters.get(name, default))
        if not (text.isdecimal() and len(text) < 10 and int(text) <= maximum):
            raise UsageError(f"'{name}' must be a whole number, {maximum:,} at most.")
        return int(text)

    def markdown(self, text: str, source: str = "") -> list[Node]:
        return render(self.config.redact(text), self.links, source)


def is_private(vault: Vault, path: str) -> bool:
    """Whether a record is private, or has gone. It is read unscoped, as no profile can read one."""
    try:
        return checks.is_private(vault.scoped(None).read_bytes(path, MAX_BYTES))
    except VaultosError:
        return True


async def read_context(services: Services, request: Request) -> RequestContext:
    body = await json_object(request) if request.method == "POST" else {}
    return RequestContext(
        services, request.user, {**request.query_params, **body, **request.path_params}
    )


def endpoint(
    services: Services, handler: Callable[[RequestContext], Any]
) -> Callable[[Request], Awaitable[Response]]:
    """Wrap a handler that returns JSON or a Response. Unless it is async, it runs in a thread."""

    async def answer(request: Request) -> Response:
        context = await read_context(services, request)
        result = await asyncio.to_thread(handler, context)
        result = await result if isinstance(result, Awaitable) else result
        if isinstance(result, Response):
            return result
        return Response(json.dumps(result, default=str), media_type="application/json")

    return answer
