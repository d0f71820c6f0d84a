"""Errors in the words of real services, for the scripted server.

server.script(ERRORS["ollama: no tools"], "Oolong.")
"""

import json

from vaultos.testing.exchange import Fault, Json, Received, Reply

__all__ = ["ERRORS"]


def _error(status: int, message: str, /, **fields: object) -> Reply:
    return Reply(status=status, body={"error": {"message": message, **fields}})


def _plain(status: int, message: str) -> Reply:
    return Reply(status=status, body={"error": message})


def _vllm(message: str) -> Reply:
    return _error(400, message, type="BadRequestError", param=None, code=400)


def _openrouter(status: int, raw: str) -> Reply:
    metadata = {"raw": raw, "provider_name": "Lab"}
    return _error(status, "Provider returned error", code=status, metadata=metadata)


_GEMINI_QUOTA: Json = {
    "code": 429,
    "message": "You exceeded your current quota, please check your plan and billing details.",
    "status": "RESOURCE_EXHAUSTED",
    "details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "17s"}],
}

ERRORS = {
    "ollama: no tools": _plain(400, "registry.ollama.ai/library/m:latest does not support tools"),
    "ollama: overflow": _plain(400, "the input length exceeds the context length"),
    "ollama: no model": _plain(404, "model 'm' not found"),
    "ollama: no memory": _plain(
        500, "model requires more system memory (9.3 GiB) than is available (7.1 GiB)"
    ),
    "ollama: overflow, hosted": _plain(
        400, "prompt too long; exceeded max context length by 1024 tokens"
    ),
    "llamacpp: no tools": _error(
        500, "tools param requires --jinja flag", code=500, type="server_error"
    ),
    "llamacpp: overflow": _error(
        400,
        "the request exceeds the available context size, try increasing it",
        code=400,
        type="exceed_context_size_error",
        n_prompt_tokens=5000,
        n_ctx=4096,
    ),
    "lmstudio: overflow": _plain(
        400,
        "The number of tokens to keep from the initial prompt is greater than the context length "
        "(n_keep: 10247 >= n_ctx: 4096). Try to load the model with a larger context length, or "
        "provide a shorter prompt.",
    ),
    "lmstudio: overflow, 0.3": _plain(
        400,
        "Trying to keep the first 10136 tokens when context the overflows. However, the model is "
        "loaded with context length of only 4096 tokens, which is not enough.",
    ),
    "lmstudio: overflow, in the stream": Reply(
        events=[
            {"error": {"message": "Cannot truncate prompt with n_keep (11378) >= n_ctx (4096)"}}
        ]
    ),
    "vllm: no tools": _vllm(
        '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    ),
    "vllm: max_tokens": _vllm(
        "This model's maximum context length is 4096 tokens. However, you requested 4096 output "
        "tokens and your prompt contains at least 1 input tokens, for a total of at least 4097 "
        "tokens."
    ),
    "vllm: max_tokens, with the prompt's size": _vllm(
        "'max_tokens' or 'max_completion_tokens' is too large: 4096. This model's maximum context "
        "length is 4096 tokens and your request has 3500 input tokens (4096 > 4096 - 3500)."
    ),
    "vllm: overflow": _vllm(
        "This model's maximum context length is 4096 tokens. However, you requested 5060 tokens "
        "(4036 in the messages, 1024 in the completion). Please reduce the length of the messages "
        "or completion."
    ),
    "groq: tokens a minute": _error(
        413,
        "Request too large for model `m` in organization `org_1` service tier `on_demand` on "
        "tokens per minute (TPM): Limit 6000, Requested 12328, please reduce your message size and "
        "try again. Need more tokens? Upgrade to Dev Tier today at "
        "https://console.groq.com/settings/billing",
        type="tokens",
        code="rate_limit_exceeded",
    ),
    "groq: image": _error(
        400,
        "messages[1].content must be a string",
        type="invalid_request_error",
        param="messages[1].content",
    ),
    "gemini: rate limit": Reply(
        status=429,
        body=json.dumps([{"error": _GEMINI_QUOTA}]),
        headers={"Content-Type": "application/json"},
    ),
    "openrouter: no tools": _error(404, "No endpoints found that support tool use.", code=404),
    "openrouter: rate limit": _openrouter(429, "m is temporarily rate-limited upstream."),
    "openrouter: rejected": _openrouter(
        400, json.dumps({"error": {"message": "Invalid schema for function 'search'."}})
    ),
}


def error_body(api: str, message: str, kind: str = "invalid_request_error") -> Json:
    if api == "ollama":
        return {"error": message}
    if api == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "code": kind}}


def fault(kind: Fault, request: Received, limit: int | None) -> tuple[int, Json]:
    """The status and the body with which the real service reports this fault."""
    size = request.tokens
    if request.api == "anthropic":
        sizes = f": {size} tokens > {limit} maximum" if limit else ""
        status, code, message = {
            "rate_limit": (429, "rate_limit_error", "This request would exceed your rate limit."),
            "overloaded": (529, "overloaded_error", "Overloaded"),
            "bad_key": (401, "authentication_error", "invalid x-api-key"),
            "no_credit": (400, "invalid_request_error", "Your credit balance is too low."),
            "overflow": (400, "invalid_request_error", f"prompt is too long{sizes}"),
        }[kind]
    else:
        overflow = "Your input exceeds the context window of this model."
        if request.api == "ollama":
            overflow = "the input length exceeds the context length"
        elif limit and request.api == "chat":
            overflow = (
                f"This model's maximum context length is {limit} tokens. "
                f"However, your messages resulted in {size} tokens."
            )
        status, code, message = {
            "rate_limit": (429, "rate_limit_exceeded", "Rate limit reached for requests."),
            "overloaded": (503, "server_error", "The engine is currently overloaded."),
            "bad_key": (401, "invalid_api_key", f"Incorrect API key provided: {request.key}."),
            "no_credit": (429, "insufficient_quota", "You exceeded your current quota."),
            "overflow": (400, "context_length_exceeded", overflow),
        }[kind]
    return status, error_body(request.api, message, code)
