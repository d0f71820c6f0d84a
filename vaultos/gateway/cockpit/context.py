"""What every route starts from: the caller's key, the chosen profile and its view of the vault."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from vaultos.config import Config
from vaultos.errors import NotFound, UsageError
from vaultos.gateway.cockpit.markdown import Links, Node, render
from vaultos.gateway.http.errors import json_object
from vaultos.gateway.http.settings import Key
from vaultos.gateway.hub import Hub
from vaultos.profiles.profile import Profile, load_profile
from vaultos.runtime.transcripts import open_transcripts
from vaultos.vault.vault import Vault

USE = "cockpit"  # in a key's `may`

Json = dict[str, Any]


@dataclass
class Desk:
    hub: Hub
    key: Key
    given: Json  # the request's path, query and body

    @cached_property
    def config(self) -> Config:
        return self.hub.config

    @cached_property
    def profile(self) -> Profile:
        name = self.key.profile(self.hub.vault, USE, self.text("profile"))
        return load_profile(self.hub.vault, self.config, name)

    @cached_property
    def vault(self) -> Vault:
        return self.hub.vault.scoped(self.profile.scope)

    @cached_property
    def links(self) -> Links:
        return Links(self.vault)

    @property
    def is_owner(self) -> bool:
        """A key that is held to some profiles can neither widen their scope nor look past it."""
        return self.key.listed is None

    def may_see_conversation(self, name: str) -> bool:
        """A transcript that is marked private is for the owner alone."""
        transcripts = open_transcripts(self.hub.vault, self.config, self.profile)
        try:
            return self.is_owner or not transcripts.find(name).note().private
        except NotFound:
            return False

    def text(self, name: str) -> str:
        if not isinstance(value := self.given.get(name, ""), str):
            raise UsageError(f"'{name}' must be text.")
        return value

    def count(self, name: str, default: int, most: int) -> int:
        text = str(self.given.get(name, default))
        if not (text.isdecimal() and len(text) < 10 and int(text) <= most):
            raise UsageError(f"'{name}' must be a whole number, {most:,} at most.")
        return int(text)

    def markdown(self, text: str, source: str = "") -> list[Node]:
        return render(self.config.redact(text), self.links, source)


async def desk_of(hub: Hub, request: Request) -> Desk:
    body = await json_object(request) if request.method == "POST" else {}
    return Desk(hub, request.user, {**request.query_params, **body, **request.path_params})


def endpoint(hub: Hub, work: Callable[[Desk], Any]) -> Callable[[Request], Awaitable[Response]]:
    """`work` returns JSON values or a Response. Unless it is async, it runs in a thread."""

    async def answer(request: Request) -> Response:
        desk = await desk_of(hub, request)
        result = await asyncio.to_thread(work, desk)
        result = await result if isinstance(result, Awaitable) else result
        if isinstance(result, Response):
            return result
        return Response(json.dumps(result, default=str), media_type="application/json")

    return answer
