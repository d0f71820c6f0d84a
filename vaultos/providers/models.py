"""Opening a model by name, such as anthropic/claude-sonnet-5-6, with retries and fallback.

When a reply fails, the same key is tried again after a wait, then the next key, then the next
model.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from vaultos.agent import tokens
from vaultos.agent.events import Emit, Retrying
from vaultos.agent.messages import AssistantMessage, Context, UserMessage
from vaultos.agent.model import Failure, Model, ModelError, Request
from vaultos.config import Config
from vaultos.config.redaction import REDACTED
from vaultos.errors import ConfigError
from vaultos.providers.connection import load_sdk, load_transport, require_extra
from vaultos.providers.endpoint import Endpoint
from vaultos.providers.failures import ProviderError, shorten
from vaultos.providers.settings import (
    BUILTIN_PROVIDERS,
    ApiKey,
    ModelSettings,
    configured_providers,
    is_loopback,
    read_settings,
    split_name,
)

Factory = Callable[[str], Model]

_TRANSIENT: set[Failure] = {"rate_limit", "overloaded", "unreachable", "cut", "empty"}
_KEY_FAILURES: set[Failure] = {"rate_limit", "bad_key", "no_credit"}
_REQUEST_FAILURES: set[Failure] = {"refusal", "bad_request", "length"}

_NO_SUCH_TOOL = Context(
    "notice", "No such tool exists. Call a listed one, or answer in plain words."
)

# What happened, and the way out.
_MESSAGES: dict[Failure, tuple[str, str]] = {
    "rate_limit": ("is rate limited", "Try again later, or set a fallback model."),
    "overloaded": ("is overloaded or failing", "Try again later, or set a fallback model."),
    "unreachable": ("cannot be reached", "Check the network, and that {address} is running."),
    "bad_key": ("did not accept the credentials", "Check {key}."),
    "no_credit": ("has no credit left", "Add credit to the account, or choose another model."),
    "overflow": ("has no room for the conversation", "Check context_window in {where}."),
    "refusal": ("declined to answer", "Reword the request, or choose another model."),
    "cut": ("broke off its reply", "Try again."),
    "endless": ("did not end its reply", "Choose another model, or check {where}."),
    "empty": ("sent an empty reply", "Try again, or choose another model."),
    "length": (
        "used up its room for a reply before it answered",
        "Raise max_tokens or context_window, or lower effort, in {where}.",
    ),
    "bad_request": ("rejected the request", "Check the model's name, and {where}."),
}


@dataclass(frozen=True)
class Backoff:
    """How long to wait between tries."""

    delays: tuple[float, ...] = (0.5, 2, 5)  # seconds before each further try
    longest: float = 30  # the cap on a provider's Retry-After
    cooldown: float = 120  # seconds for which a failed model is tried after its fallbacks
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep

    def delay(self, tries: int, retry_after: float | None) -> float:
        if retry_after is not None:
            return min(retry_after, self.longest)
        return self.delays[tries] * random.uniform(0.75, 1)


def open_model(
    config: Config,
    name: str,
    fallback: Iterable[str] = (),
    extra_providers: Mapping[str, Factory] | None = None,
    backoff: Backoff | None = None,
) -> Model:
    """The named model with its fallbacks. Names and keys are checked now; SDKs are loaded later."""
    backoff = backoff or Backoff()
    factories = {provider.lower(): make for provider, make in (extra_providers or {}).items()}
    models: list[Model] = []
    for provider, model_id in dict.fromkeys(map(split_name, (name, *fallback))):
        if provider in factories:
            models.append(factories[provider](model_id))
        else:
            settings = read_settings(config, f"{provider}/{model_id}", factories)
            if settings.spec.cloud:
                require_extra(settings.spec.cloud)
            models.append(RetryingModel(settings, backoff))
    return FallbackModel(models, backoff) if len(models) > 1 else models[0]


def preload(config: Config, name: str) -> None:
    """Imports what the first reply will need. Run it on a thread while waiting for other work."""
    with suppress(Exception):  # opening the model, or its first reply, reports it
        spec = read_settings(config, name).spec
        load_sdk("ollama" if spec.server == "ollama" else spec.api)
        load_transport()


async def discover(model: Model) -> None:
    """Have a model ask its server what it takes, so that its `context_window` is the real one."""
    if isinstance(model, FallbackModel):
        await discover(model.in_order()[0])
    elif isinstance(model, RetryingModel):
        await model.discover()


def has_tools(model: Model) -> bool:
    if isinstance(model, FallbackModel):
        return has_tools(model.in_order()[0])
    return not isinstance(model, RetryingModel) or model.settings.tools


def suggest_models(config: Config) -> list[str]:
    """Models that this device has the key for, found without the network."""
    names = [
        f"{provider}/{model_id}"
        for provider, table in configured_providers(config).items()
        for model_id in table.tables("models")
    ]
    names += [
        f"{name}/{row.suggestion}" for name, row in BUILTIN_PROVIDERS.items() if row.suggestion
    ]
    usable = []
    for name in dict.fromkeys(names):
        with suppress(ConfigError):
            usable.append(read_settings(config, name).name)
    return usable


class RetryingModel:
    """One model with retries over its keys. A key is used until it fails, to keep caches warm."""

    def __init__(self, settings: ModelSettings, backoff: Backoff) -> None:
        self.name = settings.name
        self._endpoint = Endpoint(settings)
        self._backoff = backoff
        self._keys = list(settings.keys)

    @property
    def settings(self) -> ModelSettings:
        """The settings as they now stand, with all that the server has said."""
        return self._endpoint.settings

    @property
    def context_window(self) -> int:
        return self.settings.context_window

    async def discover(self) -> None:
        await self._endpoint.discover()

    async def reply(self, request: Request, emit: Emit) -> AssistantMessage:
        keys, tries = list(self._keys), 0
        while True:
            key = keys[0]
            try:
                return await self._endpoint.attempt(request, key, emit)
            except ModelError as error:
                kind, retry_after, problem = error.kind, error.retry_after, self._problem(error)
                status = error.status_code if isinstance(error, ProviderError) else None
                advice = self._advice(error, key)
            if kind in _TRANSIENT and tries < self._most_retries(kind, retry_after):
                delay = self._backoff.delay(tries, retry_after)
                emit(Retrying(f"{problem} Trying again in {delay:.1f} s."))
                await self._backoff.sleep(delay)
                tries += 1
                request = self._after_empty_reply(request) if kind == "empty" else request
            elif kind in _KEY_FAILURES and len(keys) > 1:
                keys, tries = keys[1:], 0
                self._keys.sort(key=lambda other: other == key)
                emit(Retrying(f"{problem} Changing from {key.variable} to {keys[0].variable}."))
            else:
                # Hooks read the status from the cause. The original one may quote the key.
                cause = ProviderError(status, problem) if status else None
                raise ModelError(kind, f"{problem} {advice}", retry_after) from cause

    async def close(self) -> None:
        await self._endpoint.close()

    def _after_empty_reply(self, request: Request) -> Request:
        """The request with a hint, as Ollama drops a call of a tool that does not exist."""
        said = [message for message in request.messages if isinstance(message, UserMessage)]
        is_hinted = any(_NO_SUCH_TOOL in message.context for message in said)
        if self.settings.spec.api != "ollama" or not request.tools or is_hinted:
            return request
        # A small model answers whatever it read last, so the question comes again.
        asked = next((message.text for message in reversed(said) if message.text), "")
        hint = UserMessage(tokens.clip(asked, 100), (_NO_SUCH_TOOL,))
        return replace(request, messages=[*request.messages, hint])

    def _most_retries(self, kind: Failure, retry_after: float | None) -> int:
        """Only one for a local server that is not running, or a Retry-After far past the cap."""
        stopped = kind == "unreachable" and is_loopback(self.settings.spec.base_url)
        hopeless = stopped or (retry_after or 0) > 2 * self._backoff.longest
        return len(self._backoff.delays[:1] if hopeless else self._backoff.delays)

    def _problem(self, error: ModelError) -> str:
        said = str(error)
        for key in self._keys:
            said = said.replace(key.value, REDACTED) if key.value else said
        detail = f": {shorten(said).rstrip('.')}" if said else ""
        return f"{self.name} {_MESSAGES[error.kind][0]}{detail}."

    def _advice(self, error: ModelError, key: ApiKey) -> str:
        settings = self.settings
        is_missing = isinstance(error, ProviderError) and error.status_code == 404
        if is_missing and settings.spec.server == "ollama":
            return f"Get it with `ollama pull {settings.id}`. `vaultos doctor` lists yours."
        if isinstance(error, ProviderError) and (most := error.tokens_a_minute):
            return f"To keep within that plan, set context_window = {most} in {settings.where}."
        cloud = settings.spec.cloud and f"your cloud sign-in, and the region in {settings.where}"
        return _MESSAGES[error.kind][1].format(
            address=settings.spec.base_url or settings.provider,
            key=key.variable or cloud or f"that key_env names a key in {settings.where}",
            where=settings.where,
        )


class FallbackModel:
    """Several models, tried in order until one answers. Each reply names the one that wrote it."""

    def __init__(self, models: Sequence[Model], backoff: Backoff) -> None:
        self.name = models[0].name
        self._models = models
        self._cooldown = backoff.cooldown
        self._cooling_until: dict[str, float] = {}

    @property
    def context_window(self) -> int:
        return self.in_order()[0].context_window

    async def reply(self, request: Request, emit: Emit) -> AssistantMessage:
        models = self.in_order()
        errors: list[ModelError] = []
        for model in models:
            if errors:
                emit(Retrying(f"{errors[-1]} Falling back to {model.name}."))
            try:
                return await model.reply(request, emit)
            except ModelError as error:
                if error.kind == "overflow":
                    raise
                if error.kind not in _REQUEST_FAILURES:
                    self._cooling_until[model.name] = time.monotonic() + self._cooldown
                errors.append(error)
        first, message = errors[0], "\n".join(map(str, errors))
        raise ModelError(first.kind, message, first.retry_after) from first.__cause__

    async def close(self) -> None:
        for model in self._models:
            await model.close()

    def in_order(self) -> list[Model]:
        now = time.monotonic()
        return sorted(self._models, key=lambda model: self._cooling_until.get(model.name, 0) > now)
