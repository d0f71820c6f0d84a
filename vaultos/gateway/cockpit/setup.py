"""The routes of the set-up view: the model, and Telegram.

They store secrets and settings on the device, so only the cockpit of `vaultos open` has them. A
gateway's only names the model. No answer holds a key or a token.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from vaultos.agent.model import Charge
from vaultos.config.redaction import REDACTED
from vaultos.errors import ConfigError, Forbidden, UsageError, VaultosError
from vaultos.findings import Finding
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.gateway.cockpit.jobs import is_serving
from vaultos.gateway.platforms.telegram import connect
from vaultos.gateway.platforms.telegram.bot_settings import bots_of
from vaultos.gateway.platforms.telegram.connect import Choices, Connection, WebhookIsSet
from vaultos.profiles.profile import model_override
from vaultos.providers import discovery
from vaultos.providers.check import check_model
from vaultos.providers.choice import ModelChoice, choose_by_address, choose_by_name
from vaultos.providers.local import local_models
from vaultos.providers.settings import (
    BUILTIN_PROVIDERS,
    ApiKey,
    configured_providers,
    read_provider,
    read_settings,
)
from vaultos.providers.spend import Spend
from vaultos.runtime.failures import explain
from vaultos.runtime.setup import initialise, set_model
from vaultos.threads import uninterrupted
from vaultos.vault import paths
from vaultos.vault.journal import Turn
from vaultos.vault.settings import local_now

ELSEWHERE = (
    "Set-up stores secrets, so it cannot be changed through a gateway. To choose a model or "
    "connect Telegram, run `vaultos open` on the computer that runs vaultos."
)

_MOST_NAMED = 10

Handler = Callable[[RequestContext], Any]


class SetupRoutes:
    """The set-up routes, and the one pairing that may be waiting. Close it with the server."""

    def __init__(self, is_local: bool) -> None:
        self._is_local = is_local
        self._pairing: Json = {}  # the link while it waits, and then how it ended
        self._waiting: asyncio.Task[None] | None = None
        self._one_at_a_time = asyncio.Lock()

    def table(self) -> dict[str, Handler]:
        local_only: dict[str, Handler] = {
            "GET setup/models": offers,
            "POST setup/model": choose_model,
            "POST setup/init": add_agent_folder,
            "POST setup/telegram": self._connect,
            "POST setup/telegram/cancel": self._cancel,
        }
        table = {row: each if self._is_local else _refuse for row, each in local_only.items()}
        return {"GET setup": self._describe, **table}

    async def close(self) -> None:
        if self._waiting:
            self._waiting.cancel()
            await asyncio.wait([self._waiting])
        self._waiting, self._pairing = None, {}

    def _describe(self, context: RequestContext) -> Json:
        profile, services, config = context.profile, context.services, context.config
        if not self._is_local:
            model = config.redact(model_override() or profile.model)
            return {"elsewhere": ELSEWHERE, "model": model, "problem": _model_problem(context)}
        bots = bots_of(config, services.root)
        return {
            "has_agent_folder": profile.in_vault,
            "model": config.redact(profile.model),
            "override": config.redact(model_override()),
            "problem": _model_problem(context),
            "model_note": _model_note(context),
            "bots": [connect.describe_bot(services.store, bot) for bot in bots],
            "pairing": self._pairing,
            "serve_is_running": is_serving(context),
        }

    async def _connect(self, context: RequestContext) -> Json:
        async with self._one_at_a_time:
            await self.close()
            connection = await asyncio.to_thread(_open_connection, context)
            try:
                connected = await uninterrupted(connection.begin, context.text("token"))
            except WebhookIsSet as error:
                return {"webhook": str(error)}
            if connected:
                self._pairing = {"connected": asdict(connected)}
            else:
                link, code = connection.link, connection.code
                self._pairing = {"link": link, "code": code, "bot": connection.bot}
                self._waiting = asyncio.create_task(self._wait(context, connection))
            return self._pairing

    async def _wait(self, context: RequestContext, connection: Connection) -> None:
        """Wait for the code here and not in the page, which a phone or a reload may interrupt."""
        try:
            while not (connected := await uninterrupted(connection.poll)):
                await asyncio.sleep(connect.POLL_SECONDS)
            self._pairing = {"connected": asdict(connected)}
        except Exception as error:
            self._pairing = {"error": context.config.redact(explain(error))}
        finally:
            await uninterrupted(connection.close)

    async def _cancel(self, context: RequestContext) -> Json:
        async with self._one_at_a_time:
            await self.close()
        return {}


def offers(context: RequestContext) -> Json:
    """The models on this computer, and the providers that can be chosen with a name and a key."""
    config, providers = context.config, []
    tables = configured_providers(config)
    for name in dict.fromkeys([*BUILTIN_PROVIDERS, *tables]):
        with suppress(ConfigError):  # such as Azure, until config.toml has its address
            spec = read_provider(context.profile.with_own_keys(config, [f"{name}/"]), name)
            if name in tables or spec.suggestion:
                listed = tables[name].tables("models") if name in tables else {}
                providers.append(
                    {
                        "name": name,
                        "address": config.redact(spec.base_url),
                        "suggestion": next(iter(listed), spec.suggestion),
                        "needs_key": bool(spec.key_env),
                        "has_key": any(map(config.secret, spec.key_env)),
                    }
                )
    return {"local": [asdict(model) for model in local_models(config)], "providers": providers}


def choose_model(context: RequestContext) -> Json:
    """Check a model, unless `check` is false. Store it, and its key, only if nothing has failed."""
    vault, config, key = context.services.vault, context.config, context.text("key").strip()

    def hide(text: str) -> str:
        return config.redact(text.replace(key, REDACTED) if key else text)

    try:
        choice = _read_choice(context, key)
        findings = _check(context, choice)
    except VaultosError as error:  # not every caller's redaction knows a key that is not stored
        raise UsageError(hide(str(error))) from None
    if is_saved := all(each.status != "failure" for each in findings):
        turn = Turn("Choose a model", "command")
        if not (context.profile.in_vault and vault.can_read(paths.SETTINGS)):
            initialise(vault, config, turn)
        choice.store(config)
        set_model(vault, config, turn, choice.name, _model_note(context))
    shown = [replace(each, message=hide(each.message), fix=hide(each.fix)) for each in findings]
    return {"is_saved": is_saved, "model": choice.name, "findings": list(map(asdict, shown))}


def add_agent_folder(context: RequestContext) -> Json:
    return asdict(initialise(context.services.vault, context.config, Turn("init", "command")))


def _read_choice(context: RequestContext, key: str) -> ModelChoice:
    model, address = context.text("model").strip(), context.text("address").strip()
    config, profile = context.config, context.profile
    if not address:
        return choose_by_name(profile.with_own_keys(config, [model]), model, key)
    plugins = context.services.extensions.providers
    choice = choose_by_address(config, address, model or "any", key, plugins)
    if not model:
        ids = discovery.list_models(read_settings(choice.as_if_stored(config), choice.name))
        if len(ids) != 1:
            listed = f"It lists {', '.join(ids[:_MOST_NAMED])}." if ids else "It lists none."
            raise UsageError(f"Name a model of that server. {listed}")
        choice = choose_by_address(config, address, ids[0], key, plugins)
    if profile.own_keys(choice.name):  # then it is that key which is replaced
        return choose_by_name(profile.with_own_keys(config, [choice.name]), choice.name, key)
    return choice


def _check(context: RequestContext, choice: ModelChoice) -> list[Finding]:
    context.profile.check_model(choice.name)
    config = context.profile.with_own_keys(choice.as_if_stored(context.config), [choice.name])
    settings = read_settings(config, choice.name)
    if context.parameters.get("check") is False:
        return []
    # Advice must name the form's fields, and not a variable or a table that is yet to be stored.
    if choice.key or not settings.keys[0].value:
        settings = replace(settings, keys=(ApiKey("'API key'", choice.key),))
    if "base_url" in choice.settings:
        settings = replace(settings, where="this form")
    return list(check_model(settings, online=True, on_charge=partial(_record, context)))


def _record(context: RequestContext, charge: Charge) -> None:
    spend, day = Spend(context.config, context.services.root), local_now(context.vault).date()
    spend.record(context.profile.name, charge.model, charge.usage, day, charge.estimate_usd)


def _model_note(context: RequestContext) -> str:
    """The note that decides this profile's model."""
    profile = context.profile
    has_own = profile.in_vault and profile.soul.text("model")
    return context.services.vault.souls()[profile.name] if has_own else paths.SETTINGS


def _model_problem(context: RequestContext) -> str:
    """Why the profile's model cannot be used, as far as that shows without the network."""
    profile = context.profile
    name, plugins = model_override() or profile.model, context.services.extensions.providers
    try:
        if name and name.partition("/")[0].lower() not in map(str.lower, plugins):
            profile.check_model(name)
            read_settings(profile.with_own_keys(context.config, [name]), name)
    except ConfigError as error:
        return context.config.redact(str(error))
    return ""


def _open_connection(context: RequestContext) -> Connection:
    choices = Choices(
        gateway=context.text("gateway"),
        mode=context.text("mode"),
        profile=context.text("bot_profile"),
        delete_webhook=context.parameters.get("delete_webhook") is True,
    )
    return Connection(context.services.vault, context.config, choices)


def _refuse(context: RequestContext) -> Json:
    raise Forbidden(ELSEWHERE)
