"""Translating Hermes's config.yaml into tables for config.toml, which the person adds by hand."""

import re
from urllib.parse import urlsplit

from vaultos.agent.messages import Json
from vaultos.config.redaction import REDACTED
from vaultos.importing.destination import Destination
from vaultos.importing.home import DEFAULT, HermesHome, as_list, as_table, first_text
from vaultos.providers.settings import BUILTIN_PROVIDERS

_SOURCE = "config.yaml"
_ALIASES = {"google": "gemini", "claude": "anthropic", "x-ai": "xai", "grok": "xai"}
_APIS = {"anthropic_messages": "anthropic", "codex_responses": "responses"}


class SuggestedConfig:
    """The tables to suggest for config.toml. They name variables, and never hold their values."""

    def __init__(self, default: HermesHome) -> None:
        self._default = default
        self._tables: dict[str, Json] = {"providers": {}, "profiles": {}, "mcp": {}}

    def to_toml(self) -> str:
        import tomlkit

        return tomlkit.dumps({name: found for name, found in self._tables.items() if found})

    def add_profile(self, destination: Destination) -> str:
        """Add a profile's providers and MCP servers.

        Returns its model as provider/id, or nothing if vaultos has no such provider.
        """
        config = destination.home.config
        for name, values in _named_providers(config).items():
            self._add_provider(destination, name, values)
        for name, values in as_table(config.get("mcp_servers")).items():
            self._add_server(destination, name, as_table(values))
        given = config.get("model")
        older = {key: config.get(key) for key in ("provider", "base_url", "context_length")}
        model = self._model(destination, older | (as_table(given) or {"default": given}), "custom")
        fallbacks = [
            *as_list(config.get("fallback_providers")),
            *as_list(config.get("fallback_model")),
        ]
        names = [
            self._model(destination, as_table(s), f"spare{n}") for n, s in enumerate(fallbacks, 1)
        ]
        if listed := ", ".join(filter(None, names)):
            advice = f"Once they have keys, list these under `fallback` in SOUL.md: {listed}."
            destination.leave_out(_SOURCE, advice)
        return model

    def _model(self, destination: Destination, values: Json, label: str) -> str:
        provider = first_text(values, "provider").lower().removeprefix("custom:")
        named = _named_providers(destination.home.config).get(provider)
        id = first_text(values, "default", "model", "name") or first_text(
            named or {}, "default_model", "model"
        )
        url = first_text(values, "base_url", "api_base")
        if not id:
            return ""
        if provider in ("", "auto") and (
            "openrouter.ai" in url or (not url and "OPENROUTER_API_KEY" in destination.home.env)
        ):
            provider = "openrouter"
        builtin = _ALIASES.get(provider, provider)
        row = BUILTIN_PROVIDERS.get(builtin)
        if named and (name := self._add_provider(destination, provider, named)):
            return f"{name}/{id}"
        if row and (not url or _host(url) == _host(row.base_url)):
            for variable in row.key_env[:1]:
                if destination.home.env.get(variable) != self._default.env.get(variable):
                    own = self._tables["profiles"].setdefault(destination.name, {})
                    own[f"{builtin}_key_env"] = _variable(destination.name, variable)
            return f"{builtin}/{id if builtin == 'openrouter' else id.removeprefix(f'{builtin}/')}"
        # Any other service that Hermes knows by name has a sign-in of its own.
        is_plain = (
            provider in ("", "auto", "custom") or row or first_text(values, "api_key", "key_env")
        )
        if is_plain and (name := self._add_provider(destination, label, values)):
            return f"{name}/{id}"
        reason = (
            f"The model {id} has no provider here. Unless SOUL.md names one, the vault's is used."
        )
        destination.leave_out(_SOURCE, reason)
        return ""

    def _add_provider(self, destination: Destination, label: str, values: Json) -> str:
        url = _expanded(destination.home, first_text(values, "base_url", "api_base", "api", "url"))
        if not url:
            return ""
        name = _key(f"{destination.name}-{destination.redact(label)}")
        api = _APIS.get(first_text(values, "api_mode", "transport"), "chat")
        found: Json = {"api": api, "base_url": destination.redact(url)}
        key = re.fullmatch(r"\$\{(\w+)\}", first_text(values, "api_key"))
        if variable := first_text(values, "key_env", "api_key_env") or (key and key[1]):
            found["key_env"] = [_own_variable(destination, destination.redact(variable))]
        elif first_text(values, "api_key"):
            found["key_env"] = [_variable(name, "KEY")]
        if first_text(values, "context_length").isdigit():
            found["context_window"] = int(values["context_length"])
        self._tables["providers"][name] = found
        return name

    def _add_server(self, destination: Destination, label: str, values: Json) -> None:
        redact = destination.redact
        name = _key(
            redact(label if destination.home.name == DEFAULT else f"{destination.name}-{label}")
        )
        tools = as_table(values.get("tools"))

        def variables(key: str) -> dict[str, str]:
            found = {redact(k): redact(str(v)) for k, v in as_table(values.get(key)).items()}
            return {
                k: f"${{{_variable(name, k)}}}" if REDACTED in v else v for k, v in found.items()
            }

        found = {
            "command": redact(first_text(values, "command")),
            "args": [redact(str(argument)) for argument in as_list(values.get("args"))],
            "env": variables("env"),
            "url": redact(_expanded(destination.home, first_text(values, "url"))),
            "headers": variables("headers"),
            "transport": "sse" if values.get("transport") == "sse" else "",
            "include": [redact(str(tool)) for tool in as_list(tools.get("include"))],
            "exclude": [redact(str(tool)) for tool in as_list(tools.get("exclude"))],
        }
        off = {"enabled": False} if values.get("enabled") is False else {}
        self._tables["mcp"][name] = {key: value for key, value in found.items() if value} | off
        advice = f"Add [mcp.{name}] to config.toml, then mcp__{name} to `tools` in SOUL.md."
        oauth = " It signs in with OAuth, which vaultos does not." * (values.get("auth") == "oauth")
        destination.leave_out(f"{_SOURCE}: {label}", advice + oauth)


def _named_providers(config: Json) -> dict[str, Json]:
    older = {
        first_text(as_table(each), "name"): each for each in as_list(config.get("custom_providers"))
    }
    found = older | as_table(config.get("providers"))
    return {name.lower(): as_table(values) for name, values in found.items()}


def _expanded(home: HermesHome, text: str) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda found: home.env.get(found[1], found[0]), text)


def _own_variable(destination: Destination, variable: str) -> str:
    """The variable's name here. Each Hermes profile has its own .env; this device has only one."""
    return variable if destination.home.name == DEFAULT else _variable(destination.name, variable)


def _variable(*words: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", "_".join(words).upper())


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
