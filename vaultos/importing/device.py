"""What config.yaml asks of the device. It is only shown, for the person to add."""

import re
from urllib.parse import urlsplit

from vaultos.agent.messages import Json
from vaultos.config.redaction import REDACTED
from vaultos.importing.home import DEFAULT, Home, first, items, table
from vaultos.importing.target import Target
from vaultos.providers.settings import SERVICES

_SOURCE = "config.yaml"
_ALIASES = {"google": "gemini", "claude": "anthropic", "x-ai": "xai", "grok": "xai"}
_APIS = {"anthropic_messages": "anthropic", "codex_responses": "responses"}


class Device:
    """Collects the tables for config.toml. They name variables, and never hold their values."""

    def __init__(self, default: Home) -> None:
        self._default = default
        self._tables: dict[str, Json] = {"providers": {}, "profiles": {}, "mcp": {}}

    def lines(self) -> str:
        import tomlkit

        return tomlkit.dumps({name: found for name, found in self._tables.items() if found})

    def take(self, target: Target) -> str:
        """Returns the profile's model as provider/id, or nothing if it has no equal here."""
        config = target.home.config
        for name, values in _named_providers(config).items():
            self._add_provider(target, name, values)
        for name, values in table(config.get("mcp_servers")).items():
            self._add_server(target, name, table(values))
        given = config.get("model")
        older = {key: config.get(key) for key in ("provider", "base_url", "context_length")}
        model = self._model(target, older | (table(given) or {"default": given}), "custom")
        spares = [*items(config.get("fallback_providers")), *items(config.get("fallback_model"))]
        names = [self._model(target, table(s), f"spare{n}") for n, s in enumerate(spares, 1)]
        if listed := ", ".join(filter(None, names)):
            advice = f"Once they have keys, list these under `fallback` in SOUL.md: {listed}."
            target.leave_out(_SOURCE, advice)
        return model

    def _model(self, target: Target, values: Json, label: str) -> str:
        provider = first(values, "provider").lower().removeprefix("custom:")
        named = _named_providers(target.home.config).get(provider)
        id = first(values, "default", "model", "name") or first(
            named or {}, "default_model", "model"
        )
        url = first(values, "base_url", "api_base")
        if not id:
            return ""
        if provider in ("", "auto") and (
            "openrouter.ai" in url or (not url and "OPENROUTER_API_KEY" in target.home.env)
        ):
            provider = "openrouter"
        builtin = _ALIASES.get(provider, provider)
        row = SERVICES.get(builtin)
        if named and (name := self._add_provider(target, provider, named)):
            return f"{name}/{id}"
        if row and (not url or _host(url) == _host(row.base_url)):
            for variable in row.key_env[:1]:
                if target.home.env.get(variable) != self._default.env.get(variable):
                    own = self._tables["profiles"].setdefault(target.name, {})
                    own[f"{builtin}_key_env"] = _variable(target.name, variable)
            return f"{builtin}/{id if builtin == 'openrouter' else id.removeprefix(f'{builtin}/')}"
        # Any other service that Hermes knows by name has a sign-in of its own.
        is_plain = provider in ("", "auto", "custom") or row or first(values, "api_key", "key_env")
        if is_plain and (name := self._add_provider(target, label, values)):
            return f"{name}/{id}"
        reason = (
            f"The model {id} has no provider here. Unless SOUL.md names one, the vault's is used."
        )
        target.leave_out(_SOURCE, reason)
        return ""

    def _add_provider(self, target: Target, label: str, values: Json) -> str:
        url = _expanded(target.home, first(values, "base_url", "api_base", "api", "url"))
        if not url:
            return ""
        name = _key(f"{target.name}-{target.redact(label)}")
        api = _APIS.get(first(values, "api_mode", "transport"), "chat")
        found: Json = {"api": api, "base_url": target.redact(url)}
        key = re.fullmatch(r"\$\{(\w+)\}", first(values, "api_key"))
        if variable := first(values, "key_env", "api_key_env") or (key and key[1]):
            found["key_env"] = [_own(target, target.redact(variable))]
        elif first(values, "api_key"):
            found["key_env"] = [_variable(name, "KEY")]
        if first(values, "context_length").isdigit():
            found["context_window"] = int(values["context_length"])
        self._tables["providers"][name] = found
        return name

    def _add_server(self, target: Target, label: str, values: Json) -> None:
        redact = target.redact
        name = _key(redact(label if target.home.name == DEFAULT else f"{target.name}-{label}"))
        tools = table(values.get("tools"))

        def variables(key: str) -> dict[str, str]:
            found = {redact(k): redact(str(v)) for k, v in table(values.get(key)).items()}
            return {
                k: f"${{{_variable(name, k)}}}" if REDACTED in v else v for k, v in found.items()
            }

        found = {
            "command": redact(first(values, "command")),
            "args": [redact(str(argument)) for argument in items(values.get("args"))],
            "env": variables("env"),
            "url": redact(_expanded(target.home, first(values, "url"))),
            "headers": variables("headers"),
            "transport": "sse" if values.get("transport") == "sse" else "",
            "include": [redact(str(tool)) for tool in items(tools.get("include"))],
            "exclude": [redact(str(tool)) for tool in items(tools.get("exclude"))],
        }
        off = {"enabled": False} if values.get("enabled") is False else {}
        self._tables["mcp"][name] = {key: value for key, value in found.items() if value} | off
        advice = f"Add [mcp.{name}] to config.toml, then mcp__{name} to `tools` in SOUL.md."
        oauth = " It signs in with OAuth, which vaultos does not." * (values.get("auth") == "oauth")
        target.leave_out(f"{_SOURCE}: {label}", advice + oauth)


def _named_providers(config: Json) -> dict[str, Json]:
    older = {first(table(each), "name"): each for each in items(config.get("custom_providers"))}
    found = older | table(config.get("providers"))
    return {name.lower(): table(values) for name, values in found.items()}


def _expanded(home: Home, text: str) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda found: home.env.get(found[1], found[0]), text)


def _own(target: Target, variable: str) -> str:
    """Each Hermes profile has its own .env, where this device has one for all."""
    return variable if target.home.name == DEFAULT else _variable(target.name, variable)


def _variable(*words: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", "_".join(words).upper())


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
