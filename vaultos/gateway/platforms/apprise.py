"""The Apprise gateway, which delivers to any service that the Apprise library knows."""

import asyncio
import logging
import re
from collections.abc import Iterable
from dataclasses import replace

from vaultos.errors import ConfigError, MissingExtra, VaultosError
from vaultos.gateway.adapter import LARGEST_ATTACHMENT, Adapter, Link, RetryLater, Undeliverable
from vaultos.gateway.messages import Outgoing, OutgoingFile
from vaultos.vault.syntax.active_content import sanitize

try:
    import apprise
    from apprise.attachment.memory import AttachMemory
except ImportError as error:
    raise MissingExtra("Delivery through Apprise", "apprise") from error

# The log lines of these libraries can hold any part of the secret URL.
logging.getLogger("apprise").propagate = False
logging.getLogger("urllib3").setLevel(logging.ERROR)

# This takes a while. The import runs on a thread, and the adapter's constructor on the event loop.
apprise.NotificationManager().load_modules()

PAUSE_SECONDS = 60.0  # after a 429; Apprise does not pass on how long

_TIMEOUT_SECONDS = 90
_MIN_LIMIT = 60
_MENTION = re.compile(
    r"@(?=(?:everyone|here|channel|room|all)\b)|<(?=[@!]|at>|users/)", re.IGNORECASE
)
# These services fetch a link to preview it, and Apprise cannot switch that off. So a link that is
# sent to them has its punctuation bracketed.
_PREVIEWS_LINKS = re.compile(
    "Discord|Slack|Mattermost|Rocket|Zulip|Google Chat|Teams|Guilded|Stoat|Fluxer|Matrix|Mastodon"
)
_URL_PUNCTUATION = re.compile(r":(?=\\?/\\?/)|(?<=\w)\.(?=[^\W\d]{2,24}(?::\d+)?[/?]\S)")
_STATUS = re.compile(r"(?:error|status|code)[=: ]+([45]\d\d)\b", re.IGNORECASE)


class Apprise(Adapter):
    """A send-only adapter for one Apprise URL. The URL holds credentials, so it is a secret."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        settings = link.settings
        if settings.get("url") or settings.get("urls"):
            raise ConfigError(
                f"{settings.where}: an Apprise URL is a secret. Put it in "
                f"{link.hub.config.env_path}, and name its variable in 'url_env'."
            )
        url, variable = link.secret("url_env"), settings.text("url_env")
        self._title = settings.text("title")
        self._max_messages = settings.integer("most_messages", 20, minimum=1)
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url):
            raise ConfigError(
                f"Apprise cannot use the URL in {variable}. `apprise --dry-run -vv URL` says why."
            )
        if len(self._apprise) > 1:  # a retry for one would repeat the message on the others
            raise ConfigError(f"{variable} holds several URLs. Give each a gateway of its own.")
        service = self._apprise[0]
        self._service = str(service.service_name)
        # Our parts fit, unless conversion lengthens one. Apprise must then split it, not cut it.
        service.overflow_mode = apprise.OverflowMode.SPLIT
        space = (service.body_maxlen or self.limit) - (len(self._title) + 4 if self._title else 0)
        self.limit = max(min(space, self.limit), _MIN_LIMIT)
        self.file_limit = LARGEST_ATTACHMENT if service.attachment_support else 0

    async def run(self) -> None:
        while True:
            self.link.polled()
            await asyncio.sleep(30)

    async def send(self, message: Outgoing) -> None:
        await self._send(message)

    async def send_file(self, message: Outgoing, file: OutgoingFile) -> None:
        attachment = AttachMemory(file.data, file.name, file.media_type)
        # Some services take no file without a text.
        await self._send(replace(message, text=f"{message.text} A file".lstrip()), attachment)

    async def _send(self, message: Outgoing, attachment: AttachMemory | None = None) -> None:
        # Code is made inert too, as Apprise or the service may not recognise a code block.
        text = sanitize(_MENTION.sub("\\g<0>\u200b", message.text), keeps_code=False)
        if _PREVIEWS_LINKS.search(self._service):
            text = _URL_PUNCTUATION.sub(r"[\g<0>]", text)
        if message.part > self._max_messages:
            return
        if message.part == self._max_messages:  # each message may cost money, as an SMS does
            text = f"(Cut after {self._max_messages} messages.)"
        result = await asyncio.to_thread(
            self._apprise.notify,
            text,
            self._title,
            body_format="markdown",
            attach=attachment,
            timeout=_TIMEOUT_SECONDS,
        )
        if result:
            return
        if not (status := _http_status(entry.message for entry in result.logs())):
            raise VaultosError(f"Apprise could not send to {self._service}.")
        cause = f"{self._service} answered {status}."
        if status == 429:
            raise RetryLater(cause, PAUSE_SECONDS)
        raise Undeliverable(cause) if status in (400, 413) else VaultosError(cause)


def _http_status(log_lines: Iterable[str]) -> int | None:
    """The HTTP status of a failed delivery. Apprise reports it only in the words of its log."""
    found = _STATUS.search(" ".join(log_lines))
    return int(found[1]) if found else None
