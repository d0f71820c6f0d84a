"""Estimates token counts without a tokenizer. For prose, they err on the high side."""

import json

from vaultos.agent.messages import AssistantMessage, Message, ToolCall, UserMessage
from vaultos.agent.model import Request

_BYTES_PER_TOKEN = 3.6  # for ASCII; any other character counts as a token
_PER_MESSAGE = 6
_PER_IMAGE = 1500
_SMALL_WINDOW = 8192
_GAP = "\n[The middle is left out, for lack of room.]\n"


def count(text: str) -> int:
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return int(plain / _BYTES_PER_TOKEN) + len(text) - plain + bool(text)


def clip(text: str, tokens: int) -> str:
    """About the longest beginning of `text` that fits in that many tokens."""
    text = text[: int(max(tokens, 0) * _BYTES_PER_TOKEN)]
    while text and (size := count(text)) > tokens:
        text = text[: len(text) * tokens // size]
    return text


def clip_middle(text: str, tokens: int) -> str:
    """The text, or its beginning and end with a mark between. A request may stand at either."""
    if count(text) <= tokens:
        return text
    half = (tokens - count(_GAP)) // 2
    return clip(text, half) + _GAP + clip(text[::-1], half)[::-1]


def count_message(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        texts = (p.name + p.arguments if isinstance(p, ToolCall) else p.text for p in message.parts)
        return sum(count(text) + _PER_MESSAGE for text in texts)
    text = message.content if isinstance(message, UserMessage) else message.text
    return count(text) + _PER_MESSAGE + _PER_IMAGE * len(message.images)


def count_request(request: Request) -> int:
    tools = json.dumps([vars(tool) for tool in request.tools], ensure_ascii=False)
    return count(request.system) + count(tools) + sum(map(count_message, request.messages))


def count_digits(request: Request) -> int:
    """The digits in a request's messages. Many models take a token for each."""
    texts = (m.content if isinstance(m, UserMessage) else m.text for m in request.messages)
    return sum(text.count(digit) for text in texts for digit in "0123456789")


def is_small(window: int) -> bool:
    """Whether a window is too small for the full prompt and tool list."""
    return window <= _SMALL_WINDOW


# A small window gives each a larger share, since a few lines would be of no use.


def recall_budget(window: int, has_tools: bool = True) -> int:
    """Without tools, recall is all that a model sees of the notes."""
    usual = max(window // 32, min(window // 10, 500))
    return min(1500, usual if has_tools else window // 4)


def tool_output_budget(window: int) -> int:
    return min(12_000, max(window // 16, min(window // 6, 1000)))
