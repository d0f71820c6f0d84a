"""A model's name, its service's row and config.toml, read into all that is needed to call it."""

import difflib
import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args
from urllib.parse import urlsplit

from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.fields import Fields
from vaultos.providers.spend import FREE, ListPrice, Price

_SMALLEST_WINDOW = 1024
# Some keys are valid names too, but a long one in mixed case is a key, and must not be shown.
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z0-9_]{0,23}|[a-z_]+[0-9]{0,2}")
_KEYS = (
    *("api", "base_url", "key_env", "region", "project", "models"),
    *("context_window", "max_tokens", "effort", "prices", "images", "timeout"),
)

Api = Literal["chat", "responses", "anthropic"]


@dataclass(frozen=True)
class Key:
    variable: str = ""
    value: str = field(default="", repr=False)


# The services known by name. One that speaks a known format is a row here, and no more.


@dataclass(frozen=True)
class Service:
    base_url: str = ""  # empty if each account has its own
    key_env: tuple[str, ...] = ()
    api: Api = "chat"
    context_window: int = 32_768
    suggestion: str = ""  # the model that `init` offers
    seller: str = ""  # its name in the price list
    local: bool = False
    cloud: Literal["", "bedrock", "vertex"] = ""  # signs in with that cloud's own credentials

    # Where Chat Completions services differ.
    limit_field: str = "max_tokens"
    cache_key_field: str = ""
    asks_for_usage: bool = True
    short_call_ids: bool = False  # nine letters or digits
    answers_tools_first: bool = False  # a user's message may not follow a tool's
    needs_reasoning: bool = False  # on every earlier call, if only an empty one
    needs_signature: bool = False  # likewise
    marks_claude_cache: bool = False


@dataclass(frozen=True)
class Settings:
    provider: str
    id: str
    service: Service
    keys: tuple[Key, ...]  # one empty key if the service needs none
    context_window: int
    max_tokens: int | None
    effort: str
    price: Price | ListPrice | None
    images: bool
    timeout: float  # seconds of silence
    region: str
    project: str
    where: str  # the table to edit

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"


def split_name(name: str) -> tuple[str, str]:
    provider, _, model_id = (part.strip() for part in name.partition("/"))
    if not provider or not model_id:
        raise ConfigError(
            f"'{name}' is not a model name. Write provider/id, "
            "such as anthropic/claude-sonnet-5-6 or ollama/qwen3."
        )
    return provider.lower(), model_id


def configured_providers(config: Config) -> dict[str, Fields]:
    return {name.lower(): table for name, table in config.settings.tables("providers").items()}


def read_settings(config: Config, name: str, other_providers: Iterable[str] = ()) -> Settings:
    provider, model_id = split_name(name)
    tables = configured_providers(config)
    if provider not in tables and provider not in SERVICES:
        known = sorted({*SERVICES, *tables, *other_providers})
        near = difflib.get_close_matches(provider, known, n=1)
        hint = f"Did you mean {near[0]}/{model_id}?" if near else f"Known: {', '.join(known)}."
        raise ConfigError(
            f"No provider is called '{provider}'. {hint} "
            f"To add it, give [providers.{provider}] a base_url in {config.path}."
        )
    table = tables.get(provider) or Fields({}, f"{config.path} [providers.{provider}]")
    own = table.tables("models").get(model_id) or Fields({}, table.where)

    def having(key: str) -> Fields:
        return table if own.get(key) is None else own

    _refuse_misspellings(table)
    _refuse_misspellings(own)
    row = SERVICES.get(provider, Service())
    service = _read_service(table, row)
    if not service.cloud:
        service = replace(service, api=having("api").choice("api", get_args(Api), service.api))
    if service.cloud == "vertex" and not table.text("project"):
        raise ConfigError(f'{table.where} needs your Google Cloud project: project = "ID".')
    price: Price | ListPrice | None = _read_price(having("prices"), service.api)
    # A server here that wants a key, or bears a paid service's name, may well be a proxy for one.
    on_this_machine = is_loopback(service.base_url) and not (service.key_env or service.seller)
    if price is None and (service.local or on_this_machine):
        price = FREE
    elif price is None and service.seller:
        price = ListPrice(service.seller, model_id)
    return Settings(
        provider=provider,
        id=model_id,
        service=service,
        keys=_read_keys(config, provider, service),
        context_window=having("context_window").integer(
            "context_window", service.context_window, _SMALLEST_WINDOW
        ),
        max_tokens=having("max_tokens").integer("max_tokens", 0, 1) or None,
        effort=having("effort").text("effort").lower(),
        price=price,
        images=having("images").flag("images", True),
        timeout=having("timeout").number("timeout", 0.01) or (600 if price is FREE else 300),
        region=table.text("region"),
        project=table.text("project"),
        where=table.where,
    )


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _refuse_misspellings(table: Fields) -> None:
    for key in table.values:
        folded = key.lower().replace("-", "_")
        near = difflib.get_close_matches(folded, _KEYS, n=1, cutoff=0.8)
        if near and near[0] != folded:
            raise ConfigError(f"{table.where}: '{key}' is not a setting. Did you mean '{near[0]}'?")


def _read_service(table: Fields, row: Service) -> Service:
    for key in ("key", "api_key"):
        if table.get(key) is not None:
            raise ConfigError(
                f"{table.where}: a key does not belong here. Put NAME=your-key in the .env file "
                f"beside it, and replace '{key}' with key_env = \"NAME\"."
            )
    url = table.text("base_url", row.base_url).rstrip("/")
    if not url and not row.cloud:
        raise ConfigError(f'{table.where} needs a base_url, such as "https://example.com/v1".')
    if url and not _is_web_address(url):
        raise ConfigError(
            f"{table.where}: 'base_url' must be an http:// or https:// address with no password "
            'or query, such as "http://127.0.0.1:8080/v1".'
        )
    key_env = table.texts("key_env")
    if key_env is None:
        # A service's key is for that service. Another address gets it only when asked by name.
        moved = row.base_url and urlsplit(url)[:2] != urlsplit(row.base_url)[:2]
        key_env = [] if moved else list(row.key_env)
    if not all(_VARIABLE.fullmatch(name) for name in key_env):
        raise ConfigError(
            f"{table.where}: 'key_env' takes the names of variables, such as LAB_KEY. "
            "The keys themselves go in the environment or in the .env file."
        )
    return replace(row, base_url=url, key_env=tuple(key_env))


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = url.isprintable() and not (parts.username or parts.query or " " in url)
        return (
            parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and plain
        )
    except ValueError:
        return False


def _read_keys(config: Config, provider: str, service: Service) -> tuple[Key, ...]:
    keys = tuple(Key(name, value) for name in service.key_env if (value := config.secret(name)))
    if service.key_env and not keys:
        raise ConfigError(
            f"The provider '{provider}' needs a key. Set {service.key_env[0]} in the environment, "
            f"or add the line {service.key_env[0]}=your-key to {config.env_path}."
        )
    for key in keys:
        if not all("!" <= character <= "~" for character in key.value):
            raise ConfigError(
                f"{key.variable} holds a space or a character that no key has. Copy the key again."
            )
    return keys or (Key(),)


def _read_price(table: Fields, api: Api) -> Price | None:
    if table.get("prices") is None:
        return None
    prices = table.table("prices")
    fresh, output = prices.number("input"), prices.number("output")
    if fresh is None or output is None:
        table.refuse("prices", "dollars a million tokens, as in { input = 3, output = 15 }")
    read, write = prices.number("cache_read"), prices.number("cache_write")
    if write is None:
        write = fresh * 1.25 if api == "anthropic" else fresh
    return Price(fresh, output, fresh if read is None else read, write)


SERVICES = {
    "anthropic": Service(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        api="anthropic",
        context_window=200_000,
        suggestion="claude-sonnet-5-6",
        seller="anthropic",
    ),
    "openai": Service(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        api="responses",
        context_window=128_000,
        suggestion="gpt-6.2-sol",
        seller="openai",
        limit_field="max_completion_tokens",
        cache_key_field="prompt_cache_key",
    ),
    "openrouter": Service(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        context_window=128_000,
        suggestion="openrouter/auto",
        seller="openrouter",
        marks_claude_cache=True,
    ),
    "gemini": Service(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY",),
        context_window=200_000,
        suggestion="gemini-flash-latest",
        seller="google",
        needs_signature=True,
    ),
    "groq": Service(
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        context_window=128_000,
        suggestion="openai/gpt-oss-120b",
        seller="groq",
        limit_field="max_completion_tokens",
    ),
    "deepseek": Service(
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        context_window=128_000,
        suggestion="deepseek-v4-pro",
        seller="deepseek",
        needs_reasoning=True,
    ),
    "mistral": Service(
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        context_window=128_000,
        suggestion="mistral-large-latest",
        seller="mistral",
        asks_for_usage=False,
        short_call_ids=True,
        answers_tools_first=True,
    ),
    "xai": Service(
        "https://api.x.ai/v1",
        ("XAI_API_KEY",),
        context_window=128_000,
        suggestion="grok-4.7",
        seller="x-ai",
    ),
    "azure": Service(
        key_env=("AZURE_OPENAI_API_KEY",),
        seller="azure",
        api="responses",
        context_window=128_000,
        limit_field="max_completion_tokens",
    ),
    "bedrock": Service(api="anthropic", context_window=200_000, seller="aws", cloud="bedrock"),
    "vertex": Service(api="anthropic", context_window=200_000, seller="google", cloud="vertex"),
    # These two may drop the start of a long prompt in silence. The next two say when it overflows.
    "ollama": Service("http://127.0.0.1:11434/v1", context_window=8192, local=True),
    "lmstudio": Service("http://127.0.0.1:1234/v1", context_window=8192, local=True),
    "llamacpp": Service("http://127.0.0.1:8080/v1", context_window=16_384, local=True),
    "vllm": Service("http://127.0.0.1:8000/v1", context_window=16_384, local=True),
}
