"""Checks of each profile's models and keys. Online, a provider is only asked for its models."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import Any

import httpx2

from vaultos.doctor.checks import Finding, Setup, attempt, failure, ok, warning
from vaultos.profiles.profile import Profile, model_override
from vaultos.providers.connection import tls_context
from vaultos.providers.models import open_model
from vaultos.providers.settings import (
    BUILTIN_PROVIDERS,
    ApiKey,
    ModelSettings,
    is_loopback,
    read_settings,
    split_name,
)
from vaultos.runtime.passages import SET_UP

_SECONDS = 10
_OLLAMA_DEFAULT = 4096


def models(setup: Setup) -> Iterator[Finding]:
    asked: set[tuple[str, tuple[ApiKey, ...]]] = set()
    for profile in setup.profiles:
        main = model_override() or profile.model
        if not main:
            yield warning(f"{profile.name} has no model, so it can only show passages.", SET_UP)
        for name in dict.fromkeys(filter(None, [main, *profile.fallback, profile.small_model])):
            yield from attempt(partial(_model, setup, profile, name, asked), profile.name)


def _model(
    setup: Setup, profile: Profile, name: str, asked: set[tuple[str, tuple[ApiKey, ...]]]
) -> Iterator[Finding]:
    profile.check_model(name)
    config, added = profile.with_own_keys(setup.config, [name]), setup.extensions.providers
    asyncio.run(open_model(config, name, (), added).close())
    if split_name(name)[0] in map(str.lower, added):
        yield ok(f"{name} comes from a plugin.")
        return
    settings = read_settings(config, name)
    keys = ", ".join(key.variable for key in settings.keys if key.variable)
    yield ok(f"{name} is set up, with {keys or 'no key'}.")
    if (settings.name, settings.keys) in asked:
        return
    asked.add((settings.name, settings.keys))
    if setup.online and settings.spec.cloud:
        yield Finding("skipped", f"{name} was not asked: it signs in through its cloud.")
    elif setup.online:
        for key in settings.keys:
            yield _check_listed(settings, key)
    if settings.provider == "ollama":
        yield from _ollama_window(settings, setup.online)


def _check_listed(settings: ModelSettings, key: ApiKey) -> Finding:
    """Ask the provider for its list of models with that key, and look for this one."""
    spec, provider = settings.spec, settings.provider
    url, listing = spec.base_url, f"{spec.base_url}/models"
    if spec.api == "anthropic":
        listing = url.removesuffix("/v1") + "/v1/models?limit=1000"
    check_address = f"Start its server, or check base_url in {settings.where}."
    try:
        response = _get(settings, key, listing)
    except httpx2.HTTPError as error:
        return failure(f"{url} does not answer ({str(error) or 'timed out'}).", check_address)
    if response.status_code in (401, 403):  # its body may repeat the key
        fix = f"Put a valid key in {key.variable or 'a variable, and name that in key_env'}."
        return failure(f"{provider} refuses {key.variable or 'a request with no key'}.", fix)
    ids = [str(row.get("id")).removeprefix("models/") for row in _rows(response, "data")]
    if not ids:
        fix = f"Not every service has one. If `vaultos ask` fails, check {settings.where}."
        return warning(f"{url} gave no list of models ({response.status_code}).", fix)
    if settings.id in ids or f"{settings.id}:latest" in ids:
        return ok(f"{provider} answers, and lists {settings.id}.")
    near = ", ".join(get_close_matches(settings.id, ids, 3, 0))
    pull = f"Run `ollama pull {settings.id}`. " * (provider == "ollama")
    return warning(f"{provider} does not list {settings.id}.", f"{pull}The nearest: {near}.")


def _ollama_window(settings: ModelSettings, online: bool) -> Iterator[Finding]:
    """Check Ollama's context window, as it silently drops what does not fit.

    It reports the window only of a model that is loaded.
    """
    wanted, loaded = settings.context_window, []
    if online:
        with suppress(httpx2.HTTPError):
            url = settings.spec.base_url.removesuffix("/v1") + "/api/ps"
            loaded = _rows(_get(settings, settings.keys[0], url), "models")
    own = (row for row in loaded if row.get("name") in (settings.id, f"{settings.id}:latest"))
    real = next(own, {}).get("context_length")
    fix = (
        f"Run Ollama with OLLAMA_CONTEXT_LENGTH={max(wanted, 16384)}, "
        f"and put the same context_window in {settings.where}."
    )
    if isinstance(real, int):
        message = f"Ollama gives {settings.id} {real:,} tokens, and vaultos counts on {wanted:,}."
        yield failure(message, fix) if real < wanted else ok(message)
    elif wanted == BUILTIN_PROVIDERS["ollama"].context_window:
        message = f"Ollama's default window is {_OLLAMA_DEFAULT:,} tokens on most computers"
        yield warning(f"{message}, and it drops the rest of a prompt without saying so.", fix)


def _get(settings: ModelSettings, key: ApiKey, url: str) -> httpx2.Response:
    headers = {"authorization": f"Bearer {key.value}"} if key.value else {}
    if settings.spec.api == "anthropic":
        headers = {"x-api-key": key.value, "anthropic-version": "2023-06-01"}
    # It follows no redirect, which the key would follow too.
    with httpx2.Client(verify=tls_context(), trust_env=not is_loopback(url)) as client:
        return client.get(url, headers=headers, timeout=_SECONDS)


def _rows(response: httpx2.Response, key: str) -> list[dict[str, Any]]:
    try:
        return [row for row in response.json()[key] if isinstance(row, dict)]
    except (ValueError, LookupError, TypeError):
        return []
