"""Delivery to any service that Apprise knows. It only sends, and its address is a secret."""

import asyncio
import logging
import re

from vaultos.errors import ConfigError, MissingExtra, VaultosError
from vaultos.gateway.adapter import Adapter, Link, RetryLater, Undeliverable
from vaultos.gateway.messages import Outgoing
from vaultos.vault.syntax.active_content import inert

try:
    import apprise
except ImportError as error:
    raise MissingExtra("Delivery through Apprise", "apprise") from error

# Their messages can hold any part of an address.
logging.getLogger("apprise").propagate = False
logging.getLogger("urllib3").setLevel(logging.ERROR)

PAUSE_SECONDS = 60.0  # after a 429; Apprise does not pass on how long

_SECONDS = 90
_SHORTEST_LIMIT = 60
_PING = re.compile(r"@(?=(?:everyone|here|channel|room|all)\b)|<(?=[@!]|at>|users/)", re.IGNORECASE)
# These fetch an address to preview it, and Apprise has no switch for that. So it is broken up.
_PREVIEWING = re.compile(
    "Discord|Slack|Mattermost|Rocket|Zulip|Google Chat|Teams|Guilded|Stoat|Fluxer|Matrix|Mastodon"
)
_ADDRESS = re.compile(r":(?=\\?/\\?/)|(?<=\w)\.(?=[^\W\d]{2,24}(?::\d+)?[/?]\S)")
_STATUS = re.compile(r"(?:error|status|code)[=: ]+([45]\d\d)\b", re.IGNORECASE)


class Apprise(Adapter):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        settings = link.settings
        if settings.get("url") or settings.get("urls"):
            raise ConfigError(
                f"{settings.where}: an Apprise URL is a secret. Put it in "
                f"{link.hub.config.env_path}, and name its variable in 'url_env'."
            )
        address, variable = link.secret("url_env"), settings.text("url_env")
        self._title = settings.text("title")
        self._most = settings.integer("most_messages", 20, minimum=1)
        self._apprise = apprise.Apprise()
        if not self._apprise.add(address):
            raise ConfigError(
                f"Apprise cannot use the URL in {variable}. `apprise --dry-run -vv URL` says why."
            )
        if len(self._apprise) > 1:  # trying one again would repeat the message on the others
            raise ConfigError(f"{variable} holds several URLs. Give each a gateway of its own.")
        service = self._apprise[0]
        self._service = str(service.service_name)
        # Our parts fit, unless conversion lengthens one. Apprise then splits it, and cuts nothing.
        service.overflow_mode = apprise.OverflowMode.SPLIT
        room = (service.body_maxlen or self.limit) - (len(self._title) + 4 if self._title else 0)
        self.limit = max(min(room, self.limit), _SHORTEST_LIMIT)

    async def run(self) -> None:
        while True:
            self.link.polled()
            await asyncio.sleep(30)

    async def send(self, message: Outgoing) -> None:
        # Apprise's own converter, or the service's, may not take a code block for one.
        text = inert(_PING.sub("\\g<0>\u200b", message.text), keeps_code=False)
        if _PREVIEWING.search(self._service):
            text = _ADDRESS.sub(r"[\g<0>]", text)
        if message.part > self._most:
            return
        if message.part == self._most:  # each may cost money, as an SMS does
            text = f"(Cut after {self._most} messages.)"
        result = await asyncio.to_thread(
            self._apprise.notify, text, self._title, body_format="markdown", timeout=_SECONDS
        )
        if result:
            return
        found = _STATUS.search(" ".join(entry.message for entry in result.logs()))
        if not found:
            raise VaultosError(f"Apprise could not send to {self._service}.")
        said = f"{self._service} answered {found[1]}."
        if found[1] == "429":
            raise RetryLater(said, PAUSE_SECONDS)
        raise Undeliverable(said) if found[1] in ("400", "413") else VaultosError(said)
