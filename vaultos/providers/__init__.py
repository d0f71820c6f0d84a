"""Calling language models: settings, wire formats, retries, fallback and cost.

`models.open_model` is the entry point. A request goes down through `FallbackModel` (the next
model), `RetryingModel` (another try, or the next key), `Endpoint` (one attempt) and `Connection`
(HTTP). `chat`, `responses`, `claude` and `ollama` are the wire formats, and `discovery` asks a
server about its models. `receiving` reads and checks a reply, and `reply_text` finds the thinking
and the calls that a model of any format writes as text.
"""
