"""Checks of each profile's models and keys. Online, each model is asked for one tool call."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from vaultos.doctor.checks import Setup, attempt
from vaultos.findings import Finding, ok, warning
from vaultos.profiles.profile import Profile, model_override
from vaultos.providers.check import check_model
from vaultos.providers.local import local_models
from vaultos.providers.models import open_model
from vaultos.providers.settings import ApiKey, read_settings, split_name
from vaultos.runtime.passages import SET_UP


def models(setup: Setup) -> Iterator[Finding]:
    for model in local_models(setup.config):
        yield ok(f"On this computer: {model.name} ({model.summary}).")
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
    settings = replace(read_settings(config, name), cache_folder=setup.scratch)
    keys = ", ".join(key.variable for key in settings.keys if key.variable)
    yield ok(f"{name} is set up, with {keys or 'no key'}.")
    if (settings.name, settings.keys) in asked:
        return
    asked.add((settings.name, settings.keys))
    yield from check_model(settings, setup.online)
