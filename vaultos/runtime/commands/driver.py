"""Decides what becomes of each thing that the person types. It draws nothing."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from vaultos.agent.events import Event
from vaultos.errors import VaultosError
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.command import Call, Command, Result
from vaultos.runtime.commands.table import commands_of, is_command, run_command


class View(Protocol):
    def __call__(self, event: Event) -> None: ...

    def finish(self, answer: Answer) -> object: ...

    def end_line(self) -> None:
        """No more of this reply will come."""

    def show(self, markdown: str) -> None: ...

    def fail(self, message: str) -> None: ...


class Driver:
    def __init__(self, agent: Agent, view: View, leave: Callable[[], None]) -> None:
        self.agent, self.view = agent, view

        async def quit(call: Call) -> str:
            leave()
            return ""

        self.table = commands_of(agent)
        self.table["quit"] = Command("quit", "Leave the chat", quit, during_turn=True)
        self._typed: asyncio.Queue[str | Result] = asyncio.Queue()
        self._job: asyncio.Task[bool] | None = None
        self._beside: set[asyncio.Task[bool]] = set()  # commands that run during a turn

    @property
    def working(self) -> bool:
        return self._job is not None

    def submit(self, text: str) -> bool:
        """True if it steers the running turn."""
        if not is_command(self.agent, text, self.table):
            if self.agent.model_name and self.agent.steer(text):
                return True
        elif self.agent.busy:
            self._beside.add(task := asyncio.create_task(self.handle(text)))
            task.add_done_callback(self._beside.discard)
            return False
        elif self.working and text.strip() == "/stop":
            self.interrupt()
            return False
        self._typed.put_nowait(text)
        return False

    def submit_whole(self, message: Result) -> None:
        """A message with images or context. It is no command, and gets a turn of its own."""
        self._typed.put_nowait(message)

    def interrupt(self) -> bool:
        """False if nothing was running."""
        if self._job and not self.agent.busy:  # a slow command
            self._job.cancel()
        return self.agent.interrupt() or self.working

    async def serve(self) -> None:
        """One thing at a time, until cancelled."""
        went_well = True
        try:
            while True:
                text = await self._next(or_report=went_well)
                self._job = asyncio.create_task(self.handle(text))
                await asyncio.wait([self._job])
                job, self._job = self._job, None
                if job.cancelled():
                    self.view.show("Stopped.")
                # A report that could not be answered waits, or it would fail for ever.
                went_well = bool(text) or job.cancelled() or job.result()
        finally:
            running = [task for task in (self._job, *self._beside) if task]
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def handle(self, text: str | Result) -> bool:
        """A command, a message, or with no text a delegate's report. False if it failed."""
        agent, view = self.agent, self.view
        try:
            if isinstance(text, Result):
                result = text
            else:
                text = "/quit" if text.strip() == "/exit" else text
                result = await run_command(agent, text, view, self.table)
            if result.text:
                view.show(result.text)
            if result.send is not None:
                try:
                    answer = await agent.ask(result.send, view, result.images, result.context)
                finally:
                    view.end_line()
                view.finish(answer)
        except (VaultosError, OSError) as error:
            view.fail(str(error))
        except Exception as error:
            view.fail(f"{error!r}. This is a bug in vaultos.")
        else:
            return True
        return False

    async def _next(self, or_report: bool) -> str | Result:
        typed = asyncio.create_task(self._typed.get())
        report = asyncio.create_task(self.agent.wait_for_report())
        try:
            await asyncio.wait([typed, report], return_when=asyncio.FIRST_COMPLETED)
            if or_report and not typed.done() and self._typed.empty() and report.result():
                return ""
            return await typed
        finally:
            typed.cancel()
            report.cancel()
