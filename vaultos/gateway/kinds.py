"""The gateways and background tasks that `serve` can run, each imported only when it is needed."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from vaultos.errors import ConfigError
from vaultos.plugins.extensions import Extensions

# The `kind` of a [gateways.NAME], and the factory that is given its Link: "module:attribute".
KINDS: dict[str, str] = {
    "telegram": "vaultos.gateway.platforms.telegram.adapter:Telegram",
    "mail": "vaultos.gateway.platforms.mail.adapter:Mail",
    "matrix": "vaultos.gateway.platforms.matrix.adapter:Matrix",
    "discord": "vaultos.gateway.platforms.discord.adapter:Discord",
    "slack": "vaultos.gateway.platforms.slack.adapter:Slack",
    "apprise": "vaultos.gateway.platforms.apprise:Apprise",
    "http": "vaultos.gateway.http.door:HttpGateway",
}

# Kinds that only send, to addresses in their own settings. They have no `allow`, and their messages
# go to the chat "".
SEND_ONLY = ("apprise",)

# Kinds whose people's ids ignore letter case. Their adapters give them in lower case.
CASELESS = ("mail",)

# Each is `async def task(services: Services)`. It runs until cancelled, restarted on failure.
TASKS: dict[str, str] = {
    "notes": "vaultos.gateway.notes.door:run_notes_door",
    "jobs": "vaultos.jobs.scheduler:run_scheduler",
    "captures": "vaultos.capture.lost:watch",
}

# See capture_request.py.
CAPTURE = "vaultos.capture.intake:capture"
TRANSCRIBE = "vaultos.speech:transcribe"
RESTORE = "vaultos.capture.lost:restore_offered"


def load(name: str) -> Any:
    """Import and return what "module:attribute" names."""
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


def factory_of(kind: str, extensions: Extensions, where: str) -> Callable[..., Any]:
    """Return the factory of a kind of gateway. A plugin cannot replace a built-in kind."""
    if kind in KINDS:
        extensions.gateways[kind] = load(KINDS[kind])
    if kind not in extensions.gateways:
        known = ", ".join(sorted({*KINDS, *extensions.gateways}))
        raise ConfigError(f"{where}: 'kind' must be one of {known}, not {kind!r}.")
    return extensions.gateways[kind]
