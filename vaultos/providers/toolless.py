"""Requests for a model that cannot be offered tools. It answers from what recall attaches."""

from dataclasses import replace

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Message,
    Text,
    ToolResult,
    UserMessage,
)
from vaultos.agent.model import Request

_NO_TOOLS = (
    "You have no tools here, whatever is said above: you cannot search, open, save or change "
    "anything. Answer from the <context> blocks and the conversation. If they fall short, or you "
    "are asked for a change, say that you cannot do it. Never claim to have saved or changed "
    "anything."
)


def without_tools(request: Request) -> Request:
    """The request with no tools, and with earlier calls and their results as plain text."""
    system = f"{request.system}\n\n{_NO_TOOLS}".lstrip() if request.tools else request.system
    return replace(request, system=system, tools=(), messages=list(map(_plain, request.messages)))


def no_tools_notice(model: str, server_flags: str) -> str:
    way_out = (
        f"start its server with {server_flags}" if server_flags else "choose a model with tools"
    )
    return (
        f"{model} cannot use tools, so it answers from the passages recalled for each message. "
        f"It cannot search, open or change notes, or remember anything. For that, {way_out}."
    )


def _plain(message: Message) -> Message:
    if isinstance(message, ToolResult):
        result = Context("result", message.text, f"From {message.name}:")
        return UserMessage("", (result,), message.images)
    if isinstance(message, AssistantMessage) and message.calls:
        used = [f"(Earlier, with tools: {call.name} {call.arguments})" for call in message.calls]
        return AssistantMessage((Text("\n".join([message.text, *used]).strip()),))
    return message
