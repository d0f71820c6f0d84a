"""Asking a server which models it has, and what each takes: its window, tools, images, thinking.

Everything here blocks, and raises nothing for a server that is down or answers oddly.
"""

import hashlib
import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from vaultos.agent.messages import Json
from vaultos.config.files import write_durably
from vaultos.config.folders import make_private_folder
from vaultos.providers.connection import http_options, request_headers
from vaultos.providers.settings import SMALLEST_WINDOW, ModelSettings, Server, is_loopback
from vaultos.providers.spend import FREE

USUAL_LOCAL_WINDOW = 4096  # with which Ollama and LM Studio load a model, on most computers
MAX_BYTES = 20_000_000  # of one answer

_OLLAMA_WINDOW = 16_384  # enough for the full prompt, for about 2 GB of memory with an 8B model
_LARGEST_PAID_WINDOW = 200_000  # each request is billed for the whole conversation
_SECONDS = 5
_CACHE_SECONDS = 24 * 3600
_ODD_ANSWER = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
_OWNERS: dict[str, Server] = {
    "library": "ollama",
    "llamacpp": "llamacpp",
    "vllm": "vllm",
    "organization_owner": "lmstudio",
}


@dataclass(frozen=True)
class ModelInfo:
    """What a server says of one model. None is what it does not say."""

    server: Server = ""
    window: int | None = None
    hard_limit: int | None = None  # past which the server may cut a prompt in silence
    tools: bool | None = None
    images: bool | None = None
    thinking: bool | None = None
    chats: bool = True  # False for an embedding model
    provisional: bool = False  # the window is a guess, as for a model that is not yet loaded


def describe(settings: ModelSettings) -> ModelInfo | None:
    """What the model's server says of it. A hosted service is asked once a day."""
    spec = settings.spec
    if spec.server is None:
        return None
    name = hashlib.sha256(f"{spec.base_url} {settings.id}".encode()).hexdigest()[:32]
    file = settings.cache_folder / f"{name}.json"
    with suppress(OSError, msgspec.DecodeError):
        if 0 <= time.time() - file.stat().st_mtime < _CACHE_SECONDS:
            return msgspec.json.decode(file.read_bytes(), type=ModelInfo)
    try:
        info = _READERS[spec.server](settings)
    except _ODD_ANSWER:
        return None
    is_hosted = info.server == "openrouter" or not (info.server or is_loopback(spec.base_url))
    # A person's own server may be restarted with another window at any time.
    if is_hosted and not info.provisional:
        with suppress(OSError):
            make_private_folder(file.parent)
            write_durably(file, msgspec.json.encode(info))
    return info


def apply(settings: ModelSettings, info: ModelInfo) -> ModelSettings:
    """The settings with what the server said, wherever config.toml is silent."""
    window, spec = settings.context_window, settings.spec
    if info.window and "context_window" not in settings.explicit:
        window = info.window if settings.price is FREE else min(info.window, _LARGEST_PAID_WINDOW)
    if info.server == "ollama" and spec.api == "chat":
        spec = replace(spec, api="ollama")  # only its own API takes a window
    known = {"tools": info.tools, "images": info.images}
    said: Json = {k: v for k, v in known.items() if v is not None and k not in settings.explicit}
    return replace(
        settings,
        spec=replace(spec, server=info.server),
        context_window=min(window, info.hard_limit or window),
        effort="" if info.thinking is False else settings.effort,
        **said,
    )


def list_models(settings: ModelSettings) -> list[str]:
    """The ids of the models that the provider's server lists."""
    with suppress(*_ODD_ANSWER):
        return [row["id"] for row in _listing(settings) if row["id"].isprintable()]
    return []


def _unknown(settings: ModelSettings) -> ModelInfo:
    """A provider that the owner has added. Its list of models shows which server it is."""
    rows = _listing(settings)
    server = _OWNERS.get(rows[0].get("owned_by", ""), "")
    if server in ("llamacpp", "lmstudio"):
        return _READERS[server](settings)
    info = _listed(settings, rows)
    if not info.window:
        with suppress(*_ODD_ANSWER):
            return _ollama(settings)
    if server == "ollama":  # too busy to say, or behind a proxy that passes on only /v1
        return ModelInfo(window=USUAL_LOCAL_WINDOW, provisional=True)
    return replace(info, server=server)


def _ollama(settings: ModelSettings) -> ModelInfo:
    shown = _ask(settings, "/api/show", body={"model": settings.id})
    about, can = shown.get("model_info") or {}, shown["capabilities"]
    most = _window(about.get(f"{about.get('general.architecture')}.context_length"))
    loaded = None
    with suppress(*_ODD_ANSWER):
        names = (settings.id.lower(), f"{settings.id.lower()}:latest")
        running = [m for m in _ask(settings, "/api/ps")["models"] if m["name"].lower() in names]
        loaded = _window(running[0]["context_length"])
    own = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
    in_modelfile = int(own[1]) if own else None
    if shown.get("remote_host"):  # one of its cloud models, which always has its whole window
        window = min(most or _OLLAMA_WINDOW, _LARGEST_PAID_WINDOW)
    elif settings.spec.api in ("chat", "ollama"):
        window = max(_OLLAMA_WINDOW, loaded or 0, in_modelfile or 0)
    else:
        window = in_modelfile or loaded or USUAL_LOCAL_WINDOW
    tools, images, thinking = "tools" in can, "vision" in can, "thinking" in can
    return ModelInfo("ollama", window, most, tools, images, thinking, chats="completion" in can)


def _llamacpp(settings: ModelSettings) -> ModelInfo:
    props = _ask(settings, "/props", params={"model": settings.id})
    # With a chat template that has no place for tools, it drops them and their results.
    template = props.get("chat_template_caps") or {}
    return ModelInfo(
        "llamacpp",
        _window(props["default_generation_settings"]["n_ctx"]),
        tools=template.get("supports_tools") or template.get("supports_tool_calls"),
        images=(props.get("modalities") or {}).get("vision"),
    )


def _lmstudio(settings: ModelSettings) -> ModelInfo:
    for model in _ask(settings, "/api/v1/models")["models"]:
        loaded = {one["id"]: one["config"] for one in model.get("loaded_instances") or []}
        if settings.id in (model["key"], *loaded, *(model.get("variants") or ())):
            config: Json = loaded.get(settings.id) or next(iter(loaded.values()), {})
            window, can = _window(config.get("context_length")), model.get("capabilities") or {}
            return ModelInfo(
                "lmstudio",
                window or USUAL_LOCAL_WINDOW,
                window or _window(model.get("max_context_length")),
                can.get("trained_for_tool_use") or None,  # it gives the others a format of its own
                can.get("vision"),
                "reasoning" in can or None,
                chats=model.get("type") != "embedding",
                provisional=not window,
            )
    raise LookupError(settings.id)


def _by_listing(settings: ModelSettings) -> ModelInfo:
    return replace(_listed(settings, _listing(settings)), server=settings.spec.server or "")


def _listed(settings: ModelSettings, rows: list[Json]) -> ModelInfo:
    """What the list of models says. An id may have a variant after a colon, as at OpenRouter."""
    by_id = {row["id"]: row for row in rows}
    row = by_id.get(settings.id) or by_id.get(settings.id.partition(":")[0]) or {}
    row = {**by_id.get(row.get("parent"), {}), **{k: v for k, v in row.items() if v}}  # a LoRA
    takes = row.get("supported_parameters")
    inputs = (row.get("architecture") or {}).get("input_modalities")
    return ModelInfo(
        window=next(filter(None, (_window(row.get(name)) for name in _WINDOW_FIELDS)), None),
        tools="tools" in takes if takes else None,
        images="image" in inputs if inputs else None,
        thinking="reasoning" in takes or "reasoning_effort" in takes if takes else None,
    )


def _listing(settings: ModelSettings) -> list[Json]:
    return list(_get(settings, f"{settings.spec.base_url}/models")["data"] or ())


def _window(value: object) -> int | None:
    return value if isinstance(value, int) and value >= SMALLEST_WINDOW // 4 else None


def _ask(settings: ModelSettings, path: str, **options: Json) -> Any:
    """Ask one of the server's own routes, which lie beside /v1."""
    return _get(settings, settings.spec.root_url + path, **options)


def _get(
    settings: ModelSettings, url: str, params: Json | None = None, body: Json | None = None
) -> Any:
    """The JSON at that address. Raises ValueError if there is none."""
    import httpx2

    headers = request_headers(settings, settings.keys[0])
    content, deadline = bytearray(), time.monotonic() + _SECONDS
    try:
        with (
            httpx2.Client(**http_options(settings), headers=headers, timeout=_SECONDS) as client,
            client.stream("POST" if body else "GET", url, params=params, json=body) as response,
        ):
            for chunk in response.raise_for_status().iter_bytes():
                content += chunk
                if len(content) > MAX_BYTES or time.monotonic() > deadline:
                    raise ValueError(url)
        return json.loads(content)
    except httpx2.HTTPError as error:
        raise ValueError(url) from error


_READERS: dict[Server, Callable[[ModelSettings], ModelInfo]] = {
    "": _unknown,
    "ollama": _ollama,
    "llamacpp": _llamacpp,
    "lmstudio": _lmstudio,
    "vllm": _by_listing,
    "openrouter": _by_listing,
}
