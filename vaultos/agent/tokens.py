"""Estimates token counts without a tokenizer. For prose, they err on the high side."""

import json

from vaultos.agent.messages import AssistantMessage, Message, ToolCall, UserMessage
from vaultos.agent.model import Request

_BYTES_PER_TOKEN = 3.6  # for ASCII; any other character counts as a token
_PER_MESSAGE = 6
_PER_IMAGE = 1500


def count(text: str) -> int:
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return int(plain / _BYTES_PER_TOKEN) + len(text) - plain + bool(text)


def clip(text: str, tokens: int) -> str:
    """About the longest beginning of `text` that fits in that many tokens."""
    text = text[: int(max(tokens, 0) * _BYTES_PER_TOKEN)]
    while text and (size := count(text)) > tokens:
        text = text[: len(text) * tokens // size]
    return text


def count_message(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        texts = (p.name + p.arguments if isinstance(p, ToolCall) else p.text for p in message.parts)
        return sum(count(text) + _PER_MESSAGE for text in texts)
    text = message.content if isinstance(message, UserMessage) else message.text
    return count(text) + _PER_MESSAGE + _PER_IMAGE * len(message.images)


def count_request(request: Request) -> int:
    tools = json.dumps([vars(tool) for tool in request.tools], ensure_ascii=False)
    return count(request.system) + count(tools) + sum(map(count_message, request.messages))


def recall_budget(window: int) -> int:
    return min(1500, window // 32)


def tool_output_budget(window: int) -> int:
    return min(12_000, window // 16)
