"""Hooks: named points at which plugins observe or change a turn.

The names and their keyword arguments are those of Hermes Agent.
"""

import asyncio
import inspect
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from vaultos.agent.audience import EVERYONE, Audience

log = logging.getLogger(__name__)


class _Callback(NamedTuple):
    plugin: str
    function: Callable[..., Any]
    audience: Audience


class Hooks:
    """The callbacks that plugins have registered, by hook name."""

    def __init__(self) -> None:
        self._callbacks: dict[str, list[_Callback]] = defaultdict(list)

    def add(
        self,
        name: str,
        callback: Callable[..., Any],
        plugin: str = "",
        audience: Audience = EVERYONE,
    ) -> None:
        self._callbacks[name].append(_Callback(plugin, callback, audience))

    def for_profile(self, profile: str) -> "Hooks":
        """Those of the callbacks that this profile is given."""
        own = Hooks()
        for name, callbacks in self._callbacks.items():
            own._callbacks[name] = [each for each in callbacks if profile in each.audience]
        return own

    def has(self, name: str) -> bool:
        return bool(self._callbacks.get(name))

    async def call(self, name: str, /, **keywords: object) -> list[Any]:
        """Run a hook's callbacks, and return the results that are not None.

        A callback that raises is logged and skipped.
        """
        results = []
        for plugin, callback, _ in self._callbacks.get(name, ()):
            try:
                results.append(await invoke(callback, **keywords))
            except (Exception, SystemExit) as error:
                log.warning("The plugin '%s' failed in %s: %r", plugin, name, error)
                if name == "pre_tool_call":  # a guard that breaks must not let the call through
                    message = f"The plugin '{plugin}' failed while checking this call."
                    results.append({"action": "block", "message": message})
        return [result for result in results if result is not None]

    async def transform(self, name: str, key: str, text: str, /, **keywords: object) -> str:
        """Pass `text` to the callbacks as `key`. Returns the first replacement, or `text`."""
        results = await self.call(name, **{key: text}, **keywords)
        return next((result for result in results if isinstance(result, str)), text)


async def invoke(function: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    """Call a plugin's function, sync or async, with those keywords that it takes."""
    parameters = inspect.signature(function).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        keywords = {name: value for name, value in keywords.items() if name in parameters}
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **keywords)
    result = await asyncio.to_thread(function, *arguments, **keywords)
    return await result if inspect.isawaitable(result) else result
