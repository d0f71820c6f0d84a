"""Classifying a provider's error response as a ModelError of some kind.

Providers share no error codes, so this has to match their wording.
"""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from vaultos.agent.model import Failure, ModelError

_LONGEST_MESSAGE = 400


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"context_length_exceeded|exceed_context_size|request_too_large|too many (input )?tokens",
    r"(prompt|input) is too long|maximum (context|prompt|model) length|reduce the length",
    r"(exceed|greater than|larger than|overflow).{0,40}context[ _](window|length|size|limit)",
    r"context (window|length|size).{0,30}(exceeded|of only)|input token count.{0,30}exceeds",
    r"prompt too long|(longer than|reached).{0,20}context length|>= n_ctx",
)
_NO_CREDIT = _any_of(
    r"insufficient[ _](quota|balance|credits|funds)|credit balance|billing_(error|hard_limit)",
    r"(more|available|any) credits|(spend|spending|API usage) limit",
)
_BAD_KEY = _any_of(
    r"authentication_error|(invalid|incorrect|valid)[ _]api[ _]key|api.key.(not |in)valid"
)
_REFUSAL = _any_of(r"content[ _](filter|policy|management)|moderation|flagged|invalid_prompt")
_RATE_LIMIT = _any_of(r"rate[ _]limit|resource_exhausted|throttl|too many requests")
_INVALID = _any_of(r"invalid_request|not_found|permission_error|validationException")
_GARBLED_CALL = _any_of(r"tool_use_failed|malformed_function_call")
_SIGNATURE = _any_of(
    r"signature|encrypted[ _]content|`(redacted_)?thinking`|thinking block|'reasoning'",
    r"reasoning_(content|details)",
)
_IMAGES = _any_of(r"\bimage|multi-?modal|\bvision|content.{0,3} must be a string")
_NO_TOOLS = _any_of(
    r"(does not|endpoints found that) support (tools|tool use|tool calling|function calling)",
    r"(tools param|tool choice) requires --|(tool|function) calling.? is not (supported|enabled)",
)
_NO_MEMORY = _any_of(r"requires more system memory|out of memory|unable to allocate")
_FLAGS = re.compile(r"requires (--[a-z-]+(?: and --[a-z-]+)*)")
# The prompt and the reply's limit together pass the window. Newer vLLMs give only "at least".
_REPLY_LIMIT = _any_of(
    r"max_(completion_)?tokens' is too large|in the completion|output tokens and"
)
_PROMPT_TOKENS = _any_of(r"(\d+) in the messages", r"(?:request has|prompt contains) (\d+) input")
_TOKENS_A_MINUTE = _any_of(r"request too large.{0,200}tokens per min.{0,20}Limit (\d+)")
_RETRY_DELAY = re.compile(r'retryDelay\\?": ?\\?"(\d{1,9}(?:\.\d+)?)s')  # Gemini's
_WINDOW = _any_of(
    r"maximum (?:context|prompt|model) length (?:is|of) (\d+)",
    r"> (\d+) maximum",
    r'"n_ctx": (\d+)',
    r"context length of (?:only )?(\d+)",
    r">= n_ctx:? \(?(\d+)",
)


class ProviderError(ModelError):
    """An error response from a provider, with what its text suggests as a remedy."""

    def __init__(self, status: int | None, body: object, headers: Mapping[str, str] = {}) -> None:
        """`status` is None for an error that came inside a stream."""
        text = body if isinstance(body, str) else json.dumps(body, default=str)
        text = text[:8000]
        kind = _kind(status or _status_within(body), text)
        said = _message(body).strip()[:8000] or "no reason given"
        wait = _retry_after(headers)
        if wait is None and (delay := _RETRY_DELAY.search(text)):
            wait = float(delay[1])
        super().__init__(kind, f"{said} (HTTP {status})" if status else said, wait)
        self.status_code = status
        self.about_reasoning = kind == "bad_request" and bool(_SIGNATURE.search(text))
        self.about_images = (kind == "bad_request" or status == 500) and bool(_IMAGES.search(text))
        self.about_tools = bool(_NO_TOOLS.search(text))
        self.about_memory = bool(_NO_MEMORY.search(text))
        self.server_flags = flags[1] if (flags := _FLAGS.search(text)) else ""
        self.about_reply_limit = kind == "overflow" and bool(_REPLY_LIMIT.search(text))
        # Each of these is 0 unless the error gives it.
        self.window = _number(_WINDOW, text) if kind == "overflow" else 0
        self.prompt_tokens = _number(_PROMPT_TOKENS, text)
        self.tokens_a_minute = _number(_TOKENS_A_MINUTE, text)  # which this request alone passes


def shorten(message: str) -> str:
    """The message as one short line of printable text."""
    line = "".join(filter(str.isprintable, " ".join(message.split())))
    return line if len(line) <= _LONGEST_MESSAGE else line[:_LONGEST_MESSAGE] + "…"


def _number(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.search(text)
    return int(found[found.lastindex or 0][:12]) if found else 0


def _kind(status: int | None, text: str) -> Failure:
    # The text outranks most statuses: no credit is a 429 at one provider and a 400 at another.
    if status == 402 or _NO_CREDIT.search(text):
        return "no_credit"
    if status == 429 or (status is None and _RATE_LIMIT.search(text)):
        return "rate_limit"
    if _TOKENS_A_MINUTE.search(text):  # Groq's 413
        return "rate_limit"
    if status == 413 or _OVERFLOW.search(text):
        return "overflow"
    if status == 401 or _BAD_KEY.search(text):
        return "bad_key"
    if _REFUSAL.search(text):
        return "refusal"
    if status == 403:
        return "bad_key"
    if _GARBLED_CALL.search(text):
        return "cut"
    if _RATE_LIMIT.search(text):
        return "rate_limit"
    if status is None:
        return "bad_request" if _INVALID.search(text) else "overloaded"
    return "overloaded" if status in (408, 409) or status >= 500 else "bad_request"


def _status_within(body: object) -> int | None:
    code = body.get("code") if isinstance(body, dict) else None
    return code if isinstance(code, int) and 400 <= code < 600 else None


def _message(body: object) -> str:
    if isinstance(body, list) and body:
        return _message(body[0])
    if isinstance(body, dict):
        inner = next((body[k] for k in ("error", "message", "detail", "msg") if body.get(k)), None)
        said = json.dumps(body, default=str) if inner is None else _message(inner)
        # OpenRouter says only "Provider returned error", and has that provider's answer here.
        metadata = body.get("metadata")
        if isinstance(metadata, dict) and (raw := metadata.get("raw")):
            with suppress(ValueError, TypeError, RecursionError):
                raw = json.loads(raw)
            return f"{said}: {_message(raw)}"
        return said
    text = str(body or "")[:8000]
    return re.sub(r"<[^<>]*>", " ", text) if text.lstrip().startswith("<") else text


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    if "retry-after" in headers:
        from email.utils import parsedate_to_datetime

        with suppress(ValueError):
            return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None
