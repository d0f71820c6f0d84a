"""A personal agent that lives in an Obsidian vault.

docs/reference/python.md describes these names.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` would slow every command
if TYPE_CHECKING:
    from vaultos.agent.events import (
        Notice,
        ReasoningDelta,
        Recalled,
        Retrying,
        TextDelta,
        ToolFinished,
        ToolStarted,
    )
    from vaultos.agent.protocols import Approval
    from vaultos.config import Config
    from vaultos.errors import VaultosError
    from vaultos.notes import Notes
    from vaultos.plugins.extensions import Extensions
    from vaultos.runtime.agent import Agent
    from vaultos.runtime.answer import Answer
    from vaultos.tools.tool import Output, ToolContext, Toolset, tool

__all__ = [
    "Agent",
    "Answer",
    "Approval",
    "Config",
    "Extensions",
    "Notes",
    "Notice",
    "Output",
    "ReasoningDelta",
    "Recalled",
    "Retrying",
    "TextDelta",
    "ToolContext",
    "ToolFinished",
    "ToolStarted",
    "Toolset",
    "VaultosError",
    "tool",
]

# Lightest first: a name costs only the imports up to its own module.
_MODULES = (
    "errors",
    "config",
    "agent.events",
    "agent.protocols",
    "notes",
    "tools.tool",
    "plugins.extensions",
    "runtime.answer",
    "runtime.agent",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for path in _MODULES if name in __all__ else ():
            if hasattr(module := import_module(f"vaultos.{path}"), name):
                return getattr(module, name)
        raise AttributeError(f"module 'vaultos' has no attribute '{name}'")
