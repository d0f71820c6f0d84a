"""`Extensions`: what plugins, or a program that embeds the agent, add to it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from vaultos.agent.audience import EVERYONE, Audience
from vaultos.agent.hooks import Hooks
from vaultos.agent.model import Model
from vaultos.agent.protocols import Compactor, MemoryProvider
from vaultos.tools.tool import ToolContext, Toolset


@dataclass(frozen=True)
class PluginCommand:
    """A slash command that a plugin adds."""

    plugin: str
    run: Callable[[str], Awaitable[str]]  # from what follows the name to Markdown
    description: str = ""
    argument: str = ""
    audience: Audience = EVERYONE


@dataclass
class Extensions:
    """The hooks, tools, providers, commands and gateways that are added to the built-in ones."""

    hooks: Hooks = field(default_factory=Hooks)
    toolsets: list[Toolset] = field(default_factory=list)
    providers: dict[str, Callable[[str], Model]] = field(default_factory=dict)  # given a model id
    # Made for each turn, so that they follow the profile and its scope.
    memories: list[Callable[[ToolContext], MemoryProvider]] = field(default_factory=list)
    compactor: Callable[[Model], Compactor] | None = None
    compactor_audience: Audience = EVERYONE
    commands: dict[str, PluginCommand] = field(default_factory=dict)
    gateways: dict[str, Callable[..., Any]] = field(default_factory=dict)  # factories, by kind

    def for_profile(self, profile: str) -> "Extensions":
        """Without the hooks and the compactor of plugins that this profile is not given.

        Toolsets, commands and memories check that for themselves.
        """
        compactor = self.compactor if profile in self.compactor_audience else None
        return replace(self, hooks=self.hooks.for_profile(profile), compactor=compactor)
