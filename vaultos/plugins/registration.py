"""`PluginContext`: the `ctx` of a plugin's `register`. Its names follow Hermes Agent's."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from vaultos.agent.audience import EVERYONE, Audience
from vaultos.agent.hooks import invoke
from vaultos.agent.messages import Json, ToolSpec
from vaultos.agent.model import Model
from vaultos.agent.protocols import Compactor, MemoryProvider
from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.plugins.discovery import Plugin, variable_names
from vaultos.plugins.extensions import Extensions, PluginCommand
from vaultos.plugins.guards import Guard, GuardedCompactor, GuardedMemory, GuardedModel
from vaultos.providers.settings import BUILTIN_PROVIDERS
from vaultos.tools.descriptions import LIST_TOOLS, USE_TOOL
from vaultos.tools.registry import all_toolsets, select
from vaultos.tools.tool import Output, Tool, ToolContext, Toolset

log = logging.getLogger(__name__)

HOOKS = (
    *("pre_tool_call", "post_tool_call", "transform_tool_result", "transform_terminal_output"),
    *("pre_llm_call", "post_llm_call", "transform_llm_output"),
    *("pre_api_request", "post_api_request", "api_request_error"),
    *("on_session_start", "on_session_end", "on_session_finalize", "on_session_reset"),
    *("subagent_start", "subagent_stop", "pre_approval_request", "post_approval_response"),
    *("kanban_task_claimed", "kanban_task_completed", "kanban_task_blocked"),
    "pre_gateway_dispatch",
)

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")  # what every provider takes for a tool

Function = Callable[..., Any]


class PluginContext:
    """What a plugin registers its tools, hooks, commands and providers with.

    Nothing takes effect until `commit`, so a plugin that fails halfway adds nothing.
    """

    def __init__(self, plugin: Plugin, config: Config, extensions: Extensions) -> None:
        self.manifest = plugin
        tables = config.settings.table("plugins")
        self.settings = dict(tables.table(plugin.name).values)
        self._audience = Audience.of(tables.table(plugin.name))
        if self._audience == EVERYONE and plugin.manifest_name:  # `enabled` takes either name
            self._audience = Audience.of(tables.table(plugin.manifest_name))
        self._config, self._extensions = config, extensions
        self._guard = Guard(plugin.name, config)
        self._core = all_toolsets(config)
        self._tools: dict[str, list[Tool]] = {}
        self._pending: list[Callable[[], None]] = []

    def register_tool(
        self,
        name: str,
        toolset: str,
        schema: Json,
        handler: Function,
        check_fn: Callable[[], object] | None = None,
        requires_env: object = None,
        is_async: bool = False,
        description: str = "",
        emoji: str = "",
        override: bool = False,
    ) -> None:
        """Add a tool in Hermes's form. `handler(args, **keywords)` returns text, usually JSON."""
        required = variable_names(requires_env)
        if missing := [variable for variable in required if not self._config.secret(variable)]:
            self._warn(f"needs {', '.join(missing)} for its tool '{name}', which is left out")
            return
        export_secrets(self._config, required)
        if check_fn and not check_fn():
            return
        schema = json.loads(json.dumps(schema.get("function", schema)))  # as a transcript keeps it
        parameters = schema.get("parameters") or (schema if "properties" in schema else {})
        parameters = {"type": "object", "properties": {}, **parameters}
        spec = ToolSpec(name, str(schema.get("description") or description), parameters)
        self.add_tool(Tool(spec, partial(_run_handler, _checked_function(handler))), toolset)

    def add_tool(self, tool: Tool, toolset: str = "") -> None:
        """Add a tool made with `@tool()`, which is given the vault under the profile's scope."""
        name = _checked_name(tool.name)
        known = [t for toolset in (*self._core, *self._extensions.toolsets) for t in toolset.tools]
        known += [t for tools in self._tools.values() for t in tools]
        if name in (LIST_TOOLS, USE_TOOL, *(t.name for t in known)) or name.startswith("mcp__"):
            self._warn(f"cannot replace the tool '{name}'. Its own is left out: rename it")
            return

        async def run(context: ToolContext, arguments: Json) -> Output:
            with self._guard.raising(name):
                return await tool.run(context, arguments)

        toolset = str(toolset or self.manifest.name)
        # Under a core toolset's name, allowing this one would allow that one too.
        while select(self._core, [toolset], self._config):
            toolset = f"plugin_{toolset}"
        self._tools.setdefault(toolset, []).append(replace(tool, run=run))

    def register_hook(self, hook_name: str, callback: Function) -> None:
        if hook_name not in HOOKS:
            self._warn(f"waits for the hook '{hook_name}', which vaultos never fires")
        add, callback = self._extensions.hooks.add, _checked_function(callback)
        self._pending.append(partial(add, hook_name, callback, self.manifest.name, self._audience))

    def register_command(
        self, name: str, handler: Function, description: str = "", args_hint: str = ""
    ) -> None:
        """Add a slash command. `handler(text)` returns Markdown, or None."""
        name, handler = (
            _checked_name(name.strip().removeprefix("/").lower()),
            _checked_function(handler),
        )

        async def run(text: str) -> str:
            with self._guard.raising(f"/{name}"):
                return str(await invoke(handler, text) or "")

        about = (str(description), str(args_hint or ""), self._audience)
        command = PluginCommand(self.manifest.name, run, *about)
        self._add_unique(self._extensions.commands, "command", name, command)

    def register_provider(self, name: str, factory: Callable[[str], Model]) -> None:
        """Add a provider. `factory(id)` makes the model `name/id`."""
        name, make = (
            _checked_name(name.lower()),
            partial(GuardedModel, self._guard, _checked_function(factory)),
        )
        if name in BUILTIN_PROVIDERS:
            self._warn(f"cannot replace the provider '{name}'. Its own is left out: rename it")
        else:
            self._add_unique(self._extensions.providers, "provider", name, make)

    def register_memory_provider(self, factory: Callable[[ToolContext], MemoryProvider]) -> None:
        """Add a source of memories. `factory(context)` is called for each turn."""
        _checked_function(factory)

        def if_given(context: ToolContext) -> MemoryProvider | None:
            return factory(context) if context.profile.name in self._audience else None

        make = partial(GuardedMemory, self._guard, if_given)
        self._pending.append(partial(self._extensions.memories.append, make))

    def register_compactor(self, factory: Callable[[Model], Compactor]) -> None:
        if self._extensions.compactor:
            self._warn("has a compactor, which is left out, because an earlier plugin has one")
            return
        make = partial(GuardedCompactor, self._guard, _checked_function(factory))
        self._pending.append(partial(setattr, self._extensions, "compactor", make))
        self._pending.append(
            partial(setattr, self._extensions, "compactor_audience", self._audience)
        )

    def register_gateway(self, kind: str, factory: Function) -> None:
        self._add_unique(
            self._extensions.gateways,
            "gateway",
            _checked_name(kind.lower()),
            _checked_function(factory),
        )

    def commit(self) -> None:
        about = self.manifest.description
        self._extensions.toolsets += [
            Toolset(name, about, tools, is_for=lambda profile: profile.name in self._audience)
            for name, tools in self._tools.items()
        ]
        for step in self._pending:
            step()
        self._tools, self._pending = {}, []

    def __getattr__(self, name: str) -> Function:
        """Ignore, with a warning, the `register_*` methods that only Hermes has."""
        if not name.startswith("register_"):
            raise AttributeError(f"vaultos gives plugins no ctx.{name}")
        return lambda *args, **keywords: self._warn(f"calls ctx.{name}, which vaultos ignores")

    def _add_unique(self, table: dict[str, Any], kind: str, name: str, value: object) -> None:
        if name in table:
            self._warn(f"cannot replace the {kind} '{name}', which an earlier plugin added")
        else:
            self._pending.append(partial(table.__setitem__, name, value))

    def _warn(self, problem: str) -> None:
        log.warning("The plugin '%s' %s.", self.manifest.name, problem)


def export_secrets(config: Config, names: Iterable[str]) -> None:
    """Copy these variables from .env into os.environ, where plugins look for them."""
    os.environ.update({name: config.secret(name) for name in names})


async def _run_handler(handler: Function, context: ToolContext, arguments: Json) -> Output:
    keywords = {"task_id": context.turn.id, "session_id": context.turn.session}
    result = await invoke(handler, arguments, context=context, **keywords)
    if isinstance(result, Output):
        return result
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    try:
        is_error = bool(json.loads(text).get("error"))
    except (ValueError, AttributeError, RecursionError):
        is_error = False
    return Output(text, outside=True, is_error=is_error)


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ConfigError(f"'{name}' cannot be a name. Use up to 64 letters, digits, _ and -.")
    return name


def _checked_function(value: Function) -> Function:
    if not callable(value):
        raise ConfigError(f"It registered a {type(value).__name__} where a function is needed.")
    return value
