"""Tool calls that a model writes as text: reading them, and telling them from quoted ones."""

import json
import re
from collections.abc import Iterator
from functools import cached_property

from vaultos.agent.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from vaultos.agent.model import Request
from vaultos.providers.wire import parse_arguments

# What opens a call: for Hermes, Qwen and SmolLM2; Granite; Llama; Mistral; Qwen-coder and Llama.
MARKERS = ("<tool_call>", "<|tool_call|>", "<|python_tag|>", "[TOOL_CALLS]", "<function=")

_LIST_TOOLS, _USE_TOOL = "list_tools", "use_tool"
_FENCE = r"```(?:json|xml|tool_call|tool_code)?"
_BETWEEN = re.compile(
    rf"(?>[\s;,]|</?tool_call>|<\|(?:tool_call|python_tag|eom_id|eot_id|im_end)\|>|</s>"
    rf"|\[TOOL_CALLS\]|{_FENCE})*+"
)
_MISTRAL = re.compile(r"(?<=\[TOOL_CALLS\])([\w.-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(?=\{)")
_FUNCTION = re.compile(r"<function=([\w.-]+)>\s*")
# The template puts a line break on each side of a value. Any others are the value's own.
_PARAMETER = re.compile(
    r"<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>\s*(?=<parameter=|</function>)", re.DOTALL
)
_FUNCTION_END = re.compile(r"\s*</function>")
_CALL_KEYS = ({"name", "arguments"}, {"name", "parameters"})
_BARE_OPENINGS = tuple(
    f'{fence}{bracket}"{key}"'
    for fence in ("", "```", "```json", "```xml", "```tool_call", "```tool_code")
    for bracket in ("{", "[{")
    for key in ("name", "arguments", "parameters", "function", "type", "id")
)
_ARGUMENTS_KEY = re.compile(r'"(?:arguments|parameters)"\s*:\s*')
_JSON = json.JSONDecoder(strict=False)  # small models put real line breaks in strings

_ANNOUNCES = re.compile(
    r"\b(i['’]ll|i will|i need to|i should|i['’]m going to|i am going to|let me|let['’]s)\b"
    r"|^\W*(sure|ok|okay|one moment|on it|(search|look|read|check|sav|add|writ|updat)ing)\b",
    re.IGNORECASE,
)
_ILLUSTRATES = re.compile(
    r"\b(examples?|for instance|e\.g|looks? like|like this|syntax|would|quote|repeat|verbatim"
    r"|word for word|show (you|me) (how|what)|(not|n['’]t|without) (run|call|execut)\w*)\b",
    re.IGNORECASE,
)
_ABOUT_CALLS = re.compile(r"\b(tool|function)[ _-]?calls?\b|(?<!\.)\bjson\b", re.IGNORECASE)


def may_be_bare_call(start: str) -> bool | None:
    """Whether a reply that begins so may be a call with no marker. None if it is too soon."""
    start = "".join(start[:200].split())
    if start.startswith(_BARE_OPENINGS):
        return True
    return None if any(opening.startswith(start) for opening in _BARE_OPENINGS) else False


def announces_call(before: str) -> bool:
    """Whether the words before a call say that the model now makes it, and do not present it."""
    last = before.strip().rpartition("\n\n")[2]
    return not last or bool(_ANNOUNCES.search(last) and not _ILLUSTRATES.search(before))


def parse_calls(text: str) -> list[ToolCall] | None:
    """The calls in a text, or None if it holds anything besides calls."""
    calls: list[ToolCall] = []
    at = 0
    try:
        while (at := _skip(text, at)) < len(text):
            found, at = _read_call(text, at)
            calls += found
    except (ValueError, RecursionError):
        return None
    return calls


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    return between.end() if between else at


def _read_call(text: str, at: int) -> tuple[list[ToolCall], int]:
    """The call or list of calls that starts there, and where it ends."""
    if named := _MISTRAL.match(text, at):
        value, end = _JSON.raw_decode(text, named.end())
        return [_call(named[1], value, text[named.end() : end])], end
    if named := _FUNCTION.match(text, at):
        start = end = named.end()
        value = {}
        if text.startswith("{", start):
            value, end = _JSON.raw_decode(text, start)
        while parameter := _PARAMETER.match(text, end):
            value[parameter[1]], end = parameter[2], parameter.end()
        if not (closing := _FUNCTION_END.match(text, end)):
            raise ValueError("The function's tag is not closed.")
        return [_call(named[1], value, text[start:end])], closing.end()
    value, end = _JSON.raw_decode(text, at)
    items = value if isinstance(value, list) else [value]
    return [_from_json(item, text[at:end]) for item in items], end


def _from_json(item: object, source: str) -> ToolCall:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    if not isinstance(item, dict) or item.keys() - {"type", "id"} not in _CALL_KEYS:
        raise ValueError("It is some other JSON.")
    arguments = item.get("arguments", item.get("parameters")) or {}
    if isinstance(arguments, str):
        return _call(item.get("name"), _JSON.decode(arguments), arguments)
    starts = (key.end() for key in _ARGUMENTS_KEY.finditer(source))
    decoded = ((start, *_JSON.raw_decode(source, start)) for start in starts)
    written = next((source[start:end] for start, value, end in decoded if value == arguments), "")
    return _call(item.get("name"), arguments, written)


def _call(name: object, arguments: object, written: str) -> ToolCall:
    """The arguments stay as they were written if that is valid JSON, so that 1.10 is not 1.1."""
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise ValueError("It has no name, or no object of arguments.")
    is_valid = parse_arguments(written) == arguments
    return ToolCall("", name, written if is_valid else json.dumps(arguments, ensure_ascii=False))


class Shown:
    """What a request shows its model: tools that it may call, and text that it may quote."""

    def __init__(self, request: Request) -> None:
        self._request = request

    def offered(self, call: ToolCall) -> ToolCall | None:
        """The call in the form in which its tool is offered, or None if it is not."""
        tools = {tool.name: tool.description for tool in self._request.tools}
        if call.name in tools:
            return call
        if _USE_TOOL not in tools:
            return None
        name = re.escape(call.name)
        results = (m for m in self._request.messages if isinstance(m, ToolResult))
        listed = (result.text for result in results if result.name == _LIST_TOOLS)
        if re.search(rf"(?<![\w-]){name}\(", tools[_USE_TOOL]) or any(
            re.search(rf'^\{{"name":"{name}"', text, re.MULTILINE) for text in listed
        ):
            wrapped = f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}'
            return ToolCall("", _USE_TOOL, wrapped)
        return None

    def holds(self, text: str) -> bool:
        """Whether these words are in the conversation, however they are spaced or marked up."""
        letters = _letters(text)
        return any(letters in source for source in self._as_letters)

    def may_be_quoted(self, call: ToolCall, written: str) -> bool:
        """Whether a call may be a copy of one that the model has read, or an example on request.

        A copy is seldom exact, so any written call of the same tool counts, whatever its arguments.
        """
        name = call.name
        if name == _USE_TOOL:
            name = str((parse_arguments(call.arguments) or {}).get("name", ""))
        call_of_it = re.compile(
            rf"""(name\\*["'>]|function=|TOOL_CALLS\])[\W\d]{{0,40}}{re.escape(name)}(?![\w-])"""
            r'(?!","description":)'  # as list_tools describes it
        )
        messages = self._request.messages
        asked = next((m.text for m in reversed(messages) if isinstance(m, UserMessage)), "")
        last = messages[-1] if messages else None
        return (
            any(call_of_it.search(_unescaped(text)) for text in self._read())
            or self.holds(written)
            or bool(_ABOUT_CALLS.search(asked) and _ILLUSTRATES.search(asked))
            or bool(isinstance(last, UserMessage | ToolResult) and last.images)  # we cannot read it
        )

    def _read(self) -> Iterator[str]:
        """The texts that others wrote."""
        yield self._request.system
        for message in self._request.messages:
            if not isinstance(message, AssistantMessage):
                yield message.content if isinstance(message, UserMessage) else message.text

    @cached_property
    def _as_letters(self) -> list[str]:
        own = (m.text for m in self._request.messages if isinstance(m, AssistantMessage))
        return [_letters(text) for text in (*self._read(), *own)]


def _letters(text: str) -> str:
    """The text without spaces, digits and quote marks, which a note's layout adds and takes."""
    return re.sub(r"""[\s\d>"'\\]+""", "", text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\+u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
