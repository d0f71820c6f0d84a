"""Finds the models that servers on this computer offer, for `init` and `doctor`."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.providers import discovery
from vaultos.providers.settings import BUILTIN_PROVIDERS, ModelSettings, is_loopback, read_settings

_MOST_MODELS = 50  # of one server


@dataclass(frozen=True)
class LocalModel:
    """A model that a server on this computer offers."""

    name: str
    summary: str  # such as "16,384 tokens, tools"
    has_tools: bool


def local_models(config: Config) -> list[LocalModel]:
    """The chat models of Ollama, LM Studio, llama.cpp and vLLM here. Those with tools are first."""
    providers = [name for name, spec in BUILTIN_PROVIDERS.items() if spec.local]
    with ThreadPoolExecutor() as threads:  # on Windows, a closed port takes two seconds
        found = [m for models in threads.map(partial(_offered, config), providers) for m in models]
    return sorted(found, key=lambda model: not model.has_tools)


def may_ask_unbidden(settings: ModelSettings) -> bool:
    """Whether this is a model server on this computer, which costs nothing and tells nobody."""
    is_off = bool(os.environ.get("VAULTOS_NO_LOCAL_MODELS")) and "base_url" not in settings.explicit
    return settings.spec.local and is_loopback(settings.spec.base_url) and not is_off


def local_problem(settings: ModelSettings) -> str:
    """Why a model on this computer cannot answer now, and the way out. Empty if none is known."""
    if not may_ask_unbidden(settings):
        return ""
    ids, provider = discovery.list_models(settings), settings.provider
    # llama.cpp answers to any name with the model that it has.
    if is_listed(settings, ids) or (provider == "llamacpp" and len(ids) == 1):
        return ""
    pull = f"`ollama pull {settings.id}`" if provider == "ollama" else ""
    if not ids:
        start = f"Start it, and run {pull}." if pull else "Start its server."
        return f"{provider} offers no model at {settings.spec.base_url}. {start}"
    way_out = f"Run {pull}, or choose" if pull else "Choose"
    return f"{provider} does not have {settings.id}. {way_out} one of: {', '.join(ids[:10])}."


def is_listed(settings: ModelSettings, ids: list[str]) -> bool:
    return not {settings.id.lower(), f"{settings.id.lower()}:latest"}.isdisjoint(
        map(str.lower, ids)
    )


def summary(settings: ModelSettings, info: discovery.ModelInfo) -> str:
    """The window that the model gets, and what its server says that it can do."""
    known = discovery.apply(settings, info)
    can = {"tools": info.tools and known.tools, "no tools": not known.tools}
    can |= {"images": info.images and known.images, "thinking": info.thinking}
    return ", ".join([f"{known.context_window:,} tokens", *(word for word in can if can[word])])


def _offered(config: Config, provider: str) -> list[LocalModel]:
    found = []
    with suppress(ConfigError):
        server = read_settings(config, f"{provider}/any")
        ids = discovery.list_models(server) if may_ask_unbidden(server) else []
        for model_id in ids[:_MOST_MODELS]:
            settings = read_settings(config, f"{provider}/{model_id}")
            info = discovery.describe(settings) or discovery.ModelInfo()
            if info.chats:
                found.append(
                    LocalModel(settings.name, summary(settings, info), info.tools is not False)
                )
    return found
