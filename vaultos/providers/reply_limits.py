"""The `max_tokens` of a request, which shares the model's window with the prompt."""

from dataclasses import replace

from vaultos.agent import tokens
from vaultos.agent.messages import Usage
from vaultos.agent.model import Request
from vaultos.providers.failures import ProviderError
from vaultos.providers.settings import ModelSettings
from vaultos.providers.spend import FREE
from vaultos.providers.wire import RawReply

_LONGEST_REPLY = 32_000
_LONGEST_RETRIED_REPLY = 64_000
_LARGE_WINDOW = 32_000


def reply_limit(settings: ModelSettings, request: Request) -> int | None:
    """The `max_tokens` to send: none to a large model, and what fits in a small window."""
    window = settings.context_window
    limit = min(filter(None, (request.max_tokens, settings.max_tokens)), default=None)
    if limit is None and window >= _LARGE_WINDOW and settings.spec.api != "anthropic":
        return None
    room = max(window - tokens.count_request(request), window // 16)
    return min(limit or min(window // 4, _LONGEST_REPLY), room)


def shorter_limit(settings: ModelSettings, request: Request, error: ProviderError) -> int | None:
    """A `max_tokens` to try, if the prompt fits the window and only the two together do not."""
    refused = reply_limit(settings, request)
    if not (refused and error.about_reply_limit and error.window):
        return None
    limit = error.window - (error.prompt_tokens or tokens.count_request(request))
    limit = limit if limit < refused else refused // 2
    return limit if limit > error.window // 16 else None


def longer_limit(settings: ModelSettings, request: Request, raw: RawReply) -> int | None:
    """A `max_tokens` to try, if ours ended the reply before it had any words."""
    if raw.ending != "length" or raw.texts or not (used := reply_limit(settings, request)):
        return None
    limit = reply_limit(settings, replace(request, max_tokens=_LONGEST_RETRIED_REPLY))
    return limit if limit and limit > used else None


def was_crowded_out(settings: ModelSettings, raw: RawReply) -> bool:
    """Whether a local model's reply was cut short as the prompt nearly filled its window."""
    if settings.price is not FREE or raw.ending != "length":
        return False
    window, usage = settings.context_window, raw.usage or Usage()
    is_full = usage.input_tokens + usage.output_tokens >= window - window // 64
    return is_full and usage.input_tokens > window * 7 // 8
