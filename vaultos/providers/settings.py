"""A model's settings, from its name, its provider's built-in spec and config.toml."""

import difflib
import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field

from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.fields import Fields
from vaultos.providers.spend import FREE, ListPrice, Price
from vaultos.schema import Table

SMALLEST_WINDOW = 1024
# Some keys are valid names too, but a long one in mixed case is a key, and must not be shown.
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z0-9_]{0,23}|[a-z_]+[0-9]{0,2}")

Api = Literal["chat", "responses", "anthropic", "ollama"]
# The programs that say what their models take. Empty is one that has yet to be recognised.
Server = Literal["", "ollama", "llamacpp", "lmstudio", "vllm", "openrouter"]


_PRICE = "dollars a million tokens, as in prices = { input = 3, output = 15 }"


class PricesTable(Table):
    """The `prices` of a provider or a model, in dollars for a million tokens."""

    input: float = Field(ge=0, description=_PRICE)
    output: float = Field(ge=0, description=_PRICE)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)

    def price(self, api: Api) -> Price:
        usual_write = self.input * 1.25 if api == "anthropic" else self.input
        return Price(
            self.input,
            self.output,
            self.input if self.cache_read is None else self.cache_read,
            usual_write if self.cache_write is None else self.cache_write,
        )


class ModelTable(Table):
    """[providers.NAME.models.ID]: what one model has in place of its provider's settings."""

    api: Literal["chat", "responses", "anthropic"] | None = None
    context_window: int | None = Field(None, ge=SMALLEST_WINDOW)
    max_tokens: int | None = Field(None, ge=1)
    effort: str = ""
    prices: PricesTable | None = None
    images: bool = True
    tools: bool = True
    timeout: float | None = Field(None, ge=0.01)


class ProviderTable(ModelTable):
    """[providers.NAME]: where the provider is, and the defaults for its models."""

    base_url: str = ""
    key_env: list[str] | None = None
    region: str = ""
    project: str = ""


@dataclass(frozen=True)
class ApiKey:
    """A key, and the variable that it came from."""

    variable: str = ""
    value: str = field(default="", repr=False)


@dataclass(frozen=True)
class ProviderSpec:
    """Where a provider is, which wire format it speaks, and how it deviates from that."""

    base_url: str = ""  # empty if each account has its own
    key_env: tuple[str, ...] = ()
    api: Api = "chat"
    context_window: int = 32_768
    suggestion: str = ""  # the model that `init` offers
    price_list_name: str = ""  # its id in genai-prices
    local: bool = False
    cloud: Literal["", "bedrock", "vertex"] = ""  # signs in with that cloud's own credentials
    server: Server | None = None  # None is never asked about its models

    # Where Chat Completions providers differ.
    limit_field: str = "max_tokens"
    cache_key_field: str = ""
    asks_for_usage: bool = True
    short_call_ids: bool = False  # nine letters or digits
    answers_tools_first: bool = False  # a user's message may not follow a tool's
    needs_reasoning: bool = False  # on every earlier call, if only an empty one
    needs_signature: bool = False  # a thought signature, on every earlier call
    marks_claude_cache: bool = False
    compresses_prompts: bool = False  # cuts out their middle, unless it is told not to

    @property
    def root_url(self) -> str:
        return self.base_url.removesuffix("/v1")


@dataclass(frozen=True)
class ModelSettings:
    """All that is needed to call one model."""

    provider: str
    id: str
    spec: ProviderSpec
    keys: tuple[ApiKey, ...]  # one empty key if the provider needs none
    context_window: int
    max_tokens: int | None
    effort: str
    price: Price | ListPrice | None
    images: bool
    tools: bool  # whether it can be offered any
    timeout: float  # seconds without an event
    region: str
    project: str
    where: str  # its table in config.toml, for messages
    explicit: frozenset[str]  # the keys that config.toml sets, which outrank what the server says
    cache_folder: Path  # for what the server says

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"


def split_name(name: str) -> tuple[str, str]:
    """The provider, in lower case, and the model's id."""
    provider, _, model_id = (part.strip() for part in name.partition("/"))
    if not provider or not model_id:
        raise ConfigError(
            f"'{name}' is not a model name. Write provider/id, "
            "such as anthropic/claude-sonnet-5-6 or ollama/qwen3."
        )
    return provider.lower(), model_id


def configured_providers(config: Config) -> dict[str, Fields]:
    return {name.lower(): table for name, table in config.settings.tables("providers").items()}


def read_settings(config: Config, name: str, other_providers: Iterable[str] = ()) -> ModelSettings:
    """The settings of the model provider/id. `other_providers` are only named in errors."""
    provider, model_id = split_name(name)
    tables = configured_providers(config)
    if provider not in tables and provider not in BUILTIN_PROVIDERS:
        known = sorted({*BUILTIN_PROVIDERS, *tables, *other_providers})
        near = difflib.get_close_matches(provider, known, n=1)
        hint = f"Did you mean {near[0]}/{model_id}?" if near else f"Known: {', '.join(known)}."
        raise ConfigError(
            f"No provider is called '{provider}'. {hint} "
            f"To add it, give [providers.{provider}] a base_url in {config.path}."
        )
    table = _read_table(
        tables.get(provider) or Fields({}, f"{config.path} [providers.{provider}]"), model_id
    )
    spec = _read_spec(table, BUILTIN_PROVIDERS.get(provider, ProviderSpec(server="")))
    price: Price | ListPrice | None = table.prices.price(spec.api) if table.prices else None
    # A server here that wants a key, or bears a paid provider's name, may well be a proxy for one.
    on_this_machine = is_loopback(spec.base_url) and not (spec.key_env or spec.price_list_name)
    if price is None and (spec.local or on_this_machine):
        price = FREE
    elif price is None and spec.price_list_name:
        price = ListPrice(spec.price_list_name, model_id)
    return ModelSettings(
        provider=provider,
        id=model_id,
        spec=spec,
        keys=_read_keys(config, provider, spec),
        context_window=table.context_window or spec.context_window,
        max_tokens=table.max_tokens,
        effort=table.effort.lower(),
        price=price,
        images=table.images,
        tools=table.tools,
        timeout=table.timeout or (600 if price is FREE else 300),
        region=table.region,
        project=table.project,
        where=table.where,
        explicit=frozenset(table.model_fields_set),
        cache_folder=config.cache_folder / "model-info",
    )


def read_provider(config: Config, provider: str) -> ProviderSpec:
    """Where a provider is, and which variables hold its keys, whether or not they are set."""
    where = f"{config.path} [providers.{provider}]"
    table = _read_table(configured_providers(config).get(provider) or Fields({}, where), "")
    return _read_spec(table, BUILTIN_PROVIDERS.get(provider, ProviderSpec(server="")))


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _read_table(provider: Fields, model_id: str) -> ProviderTable:
    """The provider's table, overridden by that of the model."""
    model = provider.tables("models").get(model_id) or Fields({}, provider.where)
    _refuse_misspellings(provider)
    _refuse_misspellings(model)
    for key in ("key", "api_key"):
        if provider.get(key) is not None:
            raise ConfigError(
                f"{provider.where}: a key does not belong here. Put NAME=your-key in the .env file "
                f"beside it, and replace '{key}' with key_env = \"NAME\"."
            )
    own = ModelTable.read(model)
    overrides = {key: getattr(own, key) for key in own.model_fields_set}
    return ProviderTable.read(provider).model_copy(update=overrides)


def _refuse_misspellings(table: Fields) -> None:
    known = [*ProviderTable.model_fields, "models"]
    for key in table.values:
        folded = key.lower().replace("-", "_")
        near = difflib.get_close_matches(folded, known, n=1, cutoff=0.8)
        if near and near[0] != folded:
            raise ConfigError(f"{table.where}: '{key}' is not a setting. Did you mean '{near[0]}'?")


def _read_spec(table: ProviderTable, row: ProviderSpec) -> ProviderSpec:
    """The built-in row, overridden by the table."""
    url = (table.base_url or row.base_url).rstrip("/")
    if not url and not row.cloud:
        raise ConfigError(f'{table.where} needs a base_url, such as "https://example.com/v1".')
    if url and not is_web_address(url):
        raise ConfigError(
            f"{table.where}: 'base_url' must be an http:// or https:// address with no password "
            'or query, such as "http://127.0.0.1:8080/v1".'
        )
    key_env = table.key_env
    if key_env is None:
        # A provider's key is for that provider. Another address gets it only when asked by name.
        moved = row.base_url and urlsplit(url)[:2] != urlsplit(row.base_url)[:2]
        key_env = [] if moved else list(row.key_env)
    if not all(_VARIABLE.fullmatch(name) for name in key_env):
        raise ConfigError(
            f"{table.where}: 'key_env' takes the names of variables, such as LAB_KEY. "
            "The keys themselves go in the environment or in the .env file."
        )
    if row.cloud == "vertex" and not table.project:
        raise ConfigError(f'{table.where} needs your Google Cloud project: project = "ID".')
    api = row.api if row.cloud else table.api or row.api
    return replace(row, base_url=url, key_env=tuple(key_env), api=api)


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = url.isprintable() and not (parts.username or parts.query or " " in url)
        return (
            parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and plain
        )
    except ValueError:
        return False


def _read_keys(config: Config, provider: str, spec: ProviderSpec) -> tuple[ApiKey, ...]:
    keys = tuple(ApiKey(name, value) for name in spec.key_env if (value := config.secret(name)))
    if spec.key_env and not keys:
        raise ConfigError(
            f"The provider '{provider}' needs a key. Set {spec.key_env[0]} in the environment, "
            f"or add the line {spec.key_env[0]}=your-key to {config.env_path}."
        )
    for key in keys:
        if not all("!" <= character <= "~" for character in key.value):
            raise ConfigError(
                f"{key.variable} holds a space or a character that no key has. Copy the key again."
            )
    return keys or (ApiKey(),)


# The providers known by name. Adding one that speaks a known wire format takes only a row here.
BUILTIN_PROVIDERS = {
    "anthropic": ProviderSpec(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        api="anthropic",
        context_window=200_000,
        suggestion="claude-sonnet-5-6",
        price_list_name="anthropic",
    ),
    "openai": ProviderSpec(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        api="responses",
        context_window=128_000,
        suggestion="gpt-6.2-sol",
        price_list_name="openai",
        limit_field="max_completion_tokens",
        cache_key_field="prompt_cache_key",
    ),
    "openrouter": ProviderSpec(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        context_window=128_000,
        suggestion="openrouter/auto",
        price_list_name="openrouter",
        server="openrouter",
        marks_claude_cache=True,
        compresses_prompts=True,
    ),
    "gemini": ProviderSpec(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY",),
        context_window=200_000,
        suggestion="gemini-flash-latest",
        price_list_name="google",
        needs_signature=True,
    ),
    "groq": ProviderSpec(
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        context_window=128_000,
        suggestion="openai/gpt-oss-120b",
        price_list_name="groq",
        limit_field="max_completion_tokens",
    ),
    "deepseek": ProviderSpec(
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        context_window=128_000,
        suggestion="deepseek-v4-pro",
        price_list_name="deepseek",
        needs_reasoning=True,
    ),
    "mistral": ProviderSpec(
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        context_window=128_000,
        suggestion="mistral-large-latest",
        price_list_name="mistral",
        asks_for_usage=False,
        short_call_ids=True,
        answers_tools_first=True,
    ),
    "xai": ProviderSpec(
        "https://api.x.ai/v1",
        ("XAI_API_KEY",),
        context_window=128_000,
        suggestion="grok-4.7",
        price_list_name="x-ai",
    ),
    "azure": ProviderSpec(
        key_env=("AZURE_OPENAI_API_KEY",),
        price_list_name="azure",
        api="responses",
        context_window=128_000,
        limit_field="max_completion_tokens",
    ),
    "bedrock": ProviderSpec(
        api="anthropic", context_window=200_000, price_list_name="aws", cloud="bedrock"
    ),
    "vertex": ProviderSpec(
        api="anthropic", context_window=200_000, price_list_name="google", cloud="vertex"
    ),
    # These windows hold only if the server does not give its own. The first two may cut in silence.
    "ollama": ProviderSpec(
        "http://127.0.0.1:11434/v1", context_window=4096, local=True, server="ollama"
    ),
    "lmstudio": ProviderSpec(
        "http://127.0.0.1:1234/v1", context_window=4096, local=True, server="lmstudio"
    ),
    "llamacpp": ProviderSpec(
        "http://127.0.0.1:8080/v1", context_window=16_384, local=True, server="llamacpp"
    ),
    "vllm": ProviderSpec(
        "http://127.0.0.1:8000/v1", context_window=16_384, local=True, server="vllm"
    ),
}
