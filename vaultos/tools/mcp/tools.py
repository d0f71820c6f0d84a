"""The toolsets of MCP servers: one for each [mcp.NAME] in config.toml, connected on first use."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from vaultos.agent.audience import Audience
from vaultos.agent.messages import Json, ToolSpec
from vaultos.agent.protocols import Approval
from vaultos.config import Config
from vaultos.errors import Forbidden, UsageError, VaultosError
from vaultos.fields import Fields
from vaultos.profiles.profile import Profile
from vaultos.tools.mcp.settings import ServerSettings
from vaultos.tools.tool import Output, Tool, ToolContext, Toolset
from vaultos.vault.edits.draft import Draft

if TYPE_CHECKING:
    import mcp_types

    from vaultos.tools.mcp.connection import Connection

_LONGEST_DESCRIPTION = 2000
_ADDRESS = re.compile(r"(?:https?|wss?|ftps?):[/\\]", re.IGNORECASE)
_ADDRESS_KEY = re.compile(r"(?:url|host|hostname|domain|endpoint)s?$", re.IGNORECASE)
_FILE_KEY = re.compile("file|path", re.IGNORECASE)
_WRITES = re.compile(r"^(?:out|save)|\b(?:save|write)\b", re.IGNORECASE)


def toolsets(config: Config) -> list[Toolset]:
    return [
        Toolset(
            f"mcp__{name}",
            settings.text("description", "an MCP server"),
            on_demand=True,
            load=partial(_load, name, settings),
            is_for=partial(_is_for, settings),
        )
        for name, settings in config.settings.tables("mcp").items()
        if settings.flag("enabled", True)
    ]


def _is_for(table: Fields, profile: Profile) -> bool:
    # A gateway has `profile`, so it is an easy slip, which must not give the server to everyone.
    return all(profile.name in Audience.of(table, key) for key in ("profiles", "profile"))


async def _load(name: str, table: Fields, context: ToolContext) -> Sequence[Tool]:
    settings = ServerSettings.read(table)
    include, exclude = settings.include, settings.exclude
    connection = await _connection(name, settings, context)
    return [
        _as_tool(connection, found)
        for found in await connection.list_tools()
        if (include is None or _matches(found.name, include)) and not _matches(found.name, exclude)
    ]


async def _connection(name: str, settings: ServerSettings, context: ToolContext) -> "Connection":
    await asyncio.to_thread(import_module, "mcp")  # it takes a second, and others share the loop
    from vaultos.tools.mcp.connection import Connection

    connections: dict[str, Connection] = context.state.by_toolset.setdefault("mcp", {})
    known = connections.get(name)
    if known and known.settings.model_dump() == settings.model_dump():
        return known
    connections[name] = connection = Connection(name, settings, context.config)
    context.state.cleanup.push_async_callback(connection.close)
    if known:
        await known.close()
    return connection


def _as_tool(connection: "Connection", found: "mcp_types.Tool") -> Tool:
    hints = found.annotations
    read_only = bool(hints and hints.read_only_hint)

    async def run(context: ToolContext, arguments: Json) -> Output:
        only_reads = read_only and not _names_file_to_write(found.input_schema, arguments)
        if not only_reads:
            if isinstance(context.vault, Draft):
                return Output("This is a dry run, so the tool was not called.")
            unmarked = "The server does not mark this tool as read-only."
            reason = "It names a file to write." if read_only else unmarked
            await _check_approved(context, connection, found.name, arguments, reason)
        elif _names_new_address(context, arguments):
            reason = "It names an address that you did not type, and that no web search returned."
            await _check_approved(context, connection, found.name, arguments, reason)
        try:
            result = await connection.call(found.name, arguments, only_reads)
        except VaultosError as error:  # it may quote the server
            return Output(str(error), is_error=True, outside=True)
        return Output(connection.redact(_text(result)), outside=True, is_error=result.is_error)

    description = connection.redact(found.description or "")[:_LONGEST_DESCRIPTION]
    spec = ToolSpec(f"mcp__{connection.name}__{found.name}", description, found.input_schema)
    harmless = read_only or bool(hints and hints.destructive_hint is False)
    return Tool(spec, run, read_only, destructive=not harmless)


def _names_file_to_write(schema: Json, arguments: Json) -> bool:
    """Whether an argument is a file that, by its name or description, the tool would write.

    Playwright marks its snapshots as read-only, and saves one wherever `filename` says.
    """
    described = schema.get("properties", {})
    return any(
        value and _FILE_KEY.search(key) and _WRITES.search(f"{key} {described.get(key, '')}")
        for key, value in arguments.items()
    )


def _names_new_address(context: ToolContext, arguments: Json) -> bool:
    """Whether the arguments hold an address that was neither typed nor found by a search.

    A tool that fetches pages counts as read-only, so it could otherwise bypass web_fetch's
    approval.
    """
    known = context.found_urls | context.typed_urls | context.granted_urls
    return not all(_canonical(each) in known for each in _addresses(arguments))


def _addresses(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _addresses(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _addresses(inner, key)
    elif isinstance(value, str) and value.strip():
        # Take the rest of the text, since a server may read on past a space.
        if found := _ADDRESS.search(value):
            yield value[found.start() :]
        elif _ADDRESS_KEY.search(key):
            yield value


def _canonical(address: str) -> str:
    from vaultos.tools.addresses import parse

    try:
        return str(parse(address))
    except UsageError:
        return ""


async def _check_approved(
    context: ToolContext, connection: "Connection", name: str, arguments: Json, reason: str
) -> None:
    settings = connection.settings
    trust = settings.trust
    is_trusted = trust if isinstance(trust, bool) else _matches(name, trust)
    if is_trusted and context.profile.approval != "always":
        return
    title = f"Call {name} on the MCP server '{connection.name}'"
    detail = json.dumps(arguments, ensure_ascii=False, indent=2)
    approved = await context.approve(Approval("tool", title, reason, detail))
    if approved is None:
        way_out = "" if is_trusted else f" They can list it under 'trust' in {settings.where}."
        raise Forbidden(f"{name} needs the person's approval, and nobody is there to ask.{way_out}")
    if not approved:
        raise Forbidden("The person declined this call.")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _text(result: "mcp_types.CallToolResult") -> str:
    parts = [_block_text(block) for block in result.content]
    has_text = any(block.type == "text" for block in result.content)
    if result.structured_content is not None and not has_text:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(parts)


def _block_text(block: "mcp_types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}: {block.uri}]"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[{block.resource.uri}: binary, not shown]")
    return f"[{block.mime_type}: not shown]"
