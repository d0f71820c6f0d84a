"""Wrappers around a plugin's code, which keep its failures from ending the agent's turn."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vaultos.agent.compaction import ModelCompactor
from vaultos.agent.events import Emit
from vaultos.agent.hooks import invoke
from vaultos.agent.messages import AssistantMessage, Context, Message, Usage
from vaultos.agent.model import Model, ModelError, Request
from vaultos.agent.protocols import Compactor
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.providers.spend import unfinished_charge
from vaultos.tools.tool import ToolContext

log = logging.getLogger(__name__)


class PluginFailed(VaultosError):
    """A plugin's code raised an unexpected exception."""


def describe_with_line(error: BaseException) -> str:
    """The error's message, with the file and line that raised it, since no traceback is shown."""
    if isinstance(error, VaultosError):
        return str(error)
    frames = [] if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


@dataclass(frozen=True)
class Guard:
    """Context managers in which to call one plugin's code."""

    plugin: str
    config: Config

    @contextmanager
    def raising(self, part: str) -> Iterator[None]:
        """Turns any failure into a VaultosError that names the plugin."""
        try:
            yield
        except VaultosError:
            raise
        except (Exception, SystemExit) as error:
            cause = self.config.redact(describe_with_line(error))
            raise PluginFailed(f"The plugin '{self.plugin}' failed in {part}: {cause}") from error

    @contextmanager
    def skipping(self, part: str) -> Iterator[None]:
        """Logs any failure as a warning, and goes on."""
        try:
            with self.raising(part):
                yield
        except VaultosError as error:
            log.warning("%s", error)


class GuardedMemory:
    """A plugin's memory provider. Its `prefetch` may give plain text; `sync_turn` is optional."""

    def __init__(self, guard: Guard, make: Callable[..., Any], context: ToolContext) -> None:
        self._guard = guard
        self._memory: Any = None
        with guard.skipping("its memory provider"):
            self._memory = make(context)

    async def prefetch(self, text: str, history: Sequence[Message], tokens: int) -> list[Context]:
        if self._memory is not None:
            with self._guard.skipping("prefetch"):
                found = await invoke(self._memory.prefetch, text, history, tokens) or ()
                items = [found] if isinstance(found, str) else found
                return [i if isinstance(i, Context) else Context("memory", str(i)) for i in items]
        return []

    async def sync_turn(self, session: str, turn: Sequence[Message]) -> None:
        if hasattr(self._memory, "sync_turn"):
            with self._guard.skipping("sync_turn"):
                await invoke(self._memory.sync_turn, session, turn)


@dataclass(frozen=True)
class GuardedCompactor:
    """A plugin's compactor. If it fails, the built-in one summarises."""

    guard: Guard
    make: Callable[[Model], Compactor]
    model: Model

    async def summarise(self, earlier: str, messages: Sequence[Message], tokens: int) -> str:
        with self.guard.skipping("its compactor"):
            summary = await invoke(self.make(self.model).summarise, earlier, messages, tokens)
            return str(summary.strip())
        return await ModelCompactor(self.model).summarise(earlier, messages, tokens)


class GuardedModel:
    """A plugin's model. Its failures become a ModelError, so that the fallback model takes over."""

    def __init__(self, guard: Guard, make: Callable[[str], Model], model_id: str) -> None:
        self._guard = guard
        with guard.raising("its provider"):
            self._model = make(model_id)
            self.name, self.context_window = self._model.name, int(self._model.context_window)

    async def reply(self, request: Request, emit: Emit) -> AssistantMessage:
        began = time.monotonic()
        try:
            with self._guard.raising(self.name):
                reply: object = await self._model.reply(request, emit)
                if not isinstance(reply, AssistantMessage):
                    raise TypeError("reply must return an AssistantMessage")
                return reply
        except PluginFailed as error:
            raise ModelError("unreachable", str(error)) from error
        except asyncio.CancelledError:
            seconds = time.monotonic() - began
            request.on_discarded(unfinished_charge(self.name, None, request, Usage(), seconds))
            raise

    async def close(self) -> None:
        with self._guard.skipping("close"), suppress(AttributeError):
            await self._model.close()
