"""Checks that a model works: its key, its window and, online, one tool call."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import httpx2

from vaultos.agent.events import ignore
from vaultos.agent.messages import AssistantMessage, ToolSpec, UserMessage
from vaultos.agent.model import Charge, Model, ModelError, Request
from vaultos.findings import Finding, failure, ok, warning
from vaultos.providers import discovery
from vaultos.providers.connection import http_options, request_headers
from vaultos.providers.local import (
    is_listed,
    local_problem,
    may_ask_unbidden,
    summary,
)
from vaultos.providers.models import Backoff, RetryingModel, has_tools
from vaultos.providers.settings import ApiKey, ModelSettings

_SECONDS = 10
_TRIAL_SECONDS = 300  # a local model may have to be loaded first
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_WEATHER = ToolSpec("get_weather", "The weather in a city, now.", _CITY)
_TRIAL = Request(
    "Use your tools.", [UserMessage("What is the weather in Oslo?")], [_WEATHER], max_tokens=2000
)


def check_model(
    settings: ModelSettings, online: bool, on_charge: Callable[[Charge], None] = lambda charge: None
) -> Iterator[Finding]:
    """Check one model. Online, it is sent a request, and `on_charge` gets what may be billed."""
    if problem := local_problem(settings):
        yield failure(problem) if online else warning(problem)
        return
    is_local = may_ask_unbidden(settings)
    if online and not (is_local or settings.spec.cloud):
        listed = [_check_listed(settings, key) for key in settings.keys]
        yield from listed
        if all(finding.status == "failure" for finding in listed):
            return
    if (online or is_local) and (info := discovery.describe(settings)):
        yield _check_window(settings, info)
    if online:
        yield _check_tool_call(RetryingModel(settings, Backoff(delays=(1,))), on_charge)


def _check_window(settings: ModelSettings, info: discovery.ModelInfo) -> Finding:
    # Ollama gives any window up to the model's own limit.
    most = info.hard_limit if info.server == "ollama" or info.provisional else info.window
    if "context_window" in settings.explicit and most and most < settings.context_window:
        return warning(
            f"{settings.name} takes {most:,} tokens, and context_window is "
            f"{settings.context_window:,}.",
            f"Remove context_window from {settings.where}.",
        )
    return ok(f"{settings.name} gets {summary(settings, info)}.")


def _check_tool_call(model: Model, on_charge: Callable[[Charge], None]) -> Finding:
    async def ask() -> AssistantMessage:
        request = replace(_TRIAL, on_discarded=on_charge)
        try:
            return await asyncio.wait_for(model.reply(request, ignore), _TRIAL_SECONDS)
        finally:
            await model.close()

    try:
        reply = asyncio.run(ask())
    except ModelError as error:
        return failure(str(error))
    except TimeoutError:
        return failure(f"{model.name} gave no reply in {_TRIAL_SECONDS} s.", "Try a smaller model.")
    on_charge(Charge(reply.model, reply.usage))
    if any(call.name == _WEATHER.name for call in reply.calls):
        return ok(f"{model.name} made a tool call.")
    problem = "did not call the tool that it needed" if has_tools(model) else "cannot use tools"
    fix = "It can answer from recalled passages. To search and edit notes, choose another model."
    return warning(f"{model.name} answers, but {problem}.", fix)


def _check_listed(settings: ModelSettings, key: ApiKey) -> Finding:
    """Ask the provider for its list of models with that key, and look for this one."""
    spec, provider = settings.spec, settings.provider
    url, listing = spec.base_url, f"{spec.base_url}/models"
    if spec.api == "anthropic":
        listing = spec.root_url + "/v1/models?limit=1000"
    check_address = f"Start its server, or check base_url in {settings.where}."
    try:
        with httpx2.Client(**http_options(settings), timeout=_SECONDS) as client:
            response = client.get(listing, headers=request_headers(settings, key))
    except httpx2.HTTPError as error:
        return failure(f"{url} does not answer ({str(error) or 'timed out'}).", check_address)
    if response.status_code in (401, 403):  # its body may repeat the key
        fix = f"Put a valid key in {key.variable or 'a variable, and name that in key_env'}."
        return failure(f"{provider} refuses {key.variable or 'a request with no key'}.", fix)
    ids = [str(row.get("id")).removeprefix("models/") for row in _rows(response, "data")]
    if not ids:
        fix = f"Not every service has one. If `vaultos ask` fails, check {settings.where}."
        return warning(f"{url} gave no list of models ({response.status_code}).", fix)
    if is_listed(settings, ids):
        return ok(f"{provider} answers, and lists {settings.id}.")
    near = ", ".join(get_close_matches(settings.id, ids, 3, 0))
    pull = f"Run `ollama pull {settings.id}`. " * (provider == "ollama")
    return warning(f"{provider} does not list {settings.id}.", f"{pull}The nearest: {near}.")


def _rows(response: httpx2.Response, key: str) -> list[dict[str, Any]]:
    try:
        return [row for row in response.json()[key] if isinstance(row, dict)]
    except (ValueError, LookupError, TypeError):
        return []
