"""One conversation. It goes on whether or not a page is watching, so a phone may fall asleep."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from vaultos.agent.events import Event
from vaultos.agent.messages import AssistantMessage, Context
from vaultos.agent.protocols import Approval
from vaultos.errors import Conflict, UsageError
from vaultos.gateway.chat.questions import WAIT_SECONDS
from vaultos.gateway.cockpit.timeline import Item, Timeline
from vaultos.gateway.http.settings import Key
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.command import Call, Command, Result
from vaultos.runtime.commands.driver import Driver
from vaultos.runtime.commands.table import is_command
from vaultos.tools.approval.legible import legible

_MOVING = ("new", "resume", "branch", "profile", "retry")  # they change which turns stand


class Room:
    """The agent's `Person`, and its driver's `View`."""

    def __init__(self, agent: Agent, key: Key) -> None:
        self.agent, self.key, agent.person = agent, key, self
        self.timeline = Timeline()
        self.watchers, self.left_at = 0, time.monotonic()
        self.is_closed = False
        self._driver = Driver(agent, self, lambda: None)
        self.commands = table = self._driver.table
        table.update({name: self._reloading(table[name]) for name in _MOVING})
        del table["quit"]
        if key.listed is not None:  # these have the owner's reach; the page's own ways are checked
            del table["profile"], table["resume"], table["undo"]
        self._open: dict[int, asyncio.Future[str]] = {}  # by the id of the question's item
        self._is_away = False  # a question timed out, so the turn does not wait for another
        self._known = 0  # entries of the transcript
        self._task = asyncio.create_task(self._driver.serve())
        self.catch_up()

    @property
    def working(self) -> bool:
        return self._driver.working or self.agent.delegating

    @property
    def doing(self) -> str:
        return "asking" if self._open else "working" * self.working

    def catch_up(self) -> None:
        """With what another door, or a hand, has added to the transcript."""
        if not self.working and len(self.agent.entries()) != self._known:
            self._load()

    def send(self, text: str) -> None:
        if not text.strip():
            raise UsageError("The message is empty.")
        self._is_away = False
        asked = [id for id in self._open if self.timeline.items[id]["kind"] == "question"]
        is_message = not is_command(self.agent, text, self.commands)
        if asked and is_message:
            self.reply(asked[0], text)
            return
        self.timeline.add("person", text=text)
        self._driver.submit(text)

    def check_takes_images(self, text: str) -> None:
        """Before they are saved, so that a refusal leaves nothing in the vault."""
        if not self.agent.model_name:
            raise UsageError("An image needs a model, and none is set. Run `vaultos init`.")
        if self._driver.working:
            raise Conflict("An image cannot join a running turn. Wait for it, or stop it.")
        if is_command(self.agent, text, self.commands):
            raise UsageError("An image cannot go with a command. Remove one or the other.")

    def send_images(self, text: str, images: Sequence[str]) -> None:
        self._is_away = False
        text = text.strip() or "(image)"  # words begin a turn, and name a transcript
        saved = tuple(Context("attachment", f"Saved as {path}", outside=True) for path in images)
        self.timeline.add("person", text=text, images=list(images))
        self._driver.submit_whole(Result(send=text, images=tuple(images), context=saved))

    def stop(self) -> None:
        self._driver.interrupt()

    def reply(self, id: int, text: str) -> None:
        if id not in self._open or self._open[id].done():
            raise Conflict("That question is no longer open.")
        self._open[id].set_result(text)

    async def close(self) -> None:
        self.is_closed = True
        self.timeline.touch()
        self._task.cancel()
        await asyncio.wait([self._task])
        await self.agent.close()

    async def approve(self, request: Approval) -> bool | None:
        is_diff = request.kind in ("change", "permissions")
        if is_diff and self.key.listed is not None:
            return None  # its diff may reach past the scope; as a proposal, that is checked
        shown = {"text": request.title, "reason": request.reason}
        shown["diff" if is_diff else "detail"] = request.detail
        texts = {name: legible(text) for name, text in shown.items()}
        reply = await self._ask("approval", {**texts, "permissions": request.kind == "permissions"})
        return None if reply is None else reply == "yes"

    async def answer(self, question: str, choices: Sequence[str]) -> str:
        return await self._ask("question", {"text": question, "choices": list(choices)}) or ""

    def __call__(self, event: Event) -> None:
        self.timeline.hear(event)

    def end_line(self) -> None:
        self.timeline.end_turn()

    def finish(self, answer: Answer) -> None:
        entries = self.agent.entries()
        self._known = len(entries)
        if not answer.model and answer.text:
            self.timeline.add("reply", text=answer.text)
        for warning in answer.warnings:
            self.timeline.add("notice", text=warning)
        turns = [entry.turn for entry in entries if isinstance(entry, AssistantMessage)]
        turn = turns[-1] if turns and answer.changes else ""
        self.timeline.add("end", text=answer.text, sources=answer.sources, turn=turn)

    def show(self, markdown: str) -> None:
        self.timeline.add("output", text=markdown)

    def fail(self, message: str) -> None:
        self.timeline.add("error", text=message)

    async def _ask(self, kind: str, values: Item) -> str | None:
        if self._is_away:
            return None
        item = self.timeline.add(kind, open=True, **values)
        self._open[item["id"]], reply = asyncio.Future(), None
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                reply = await self._open[item["id"]]
        except TimeoutError:
            self._is_away = True
        finally:
            del self._open[item["id"]]
            self.timeline.change(item, open=False, answer=reply or "")
        return reply

    def _load(self) -> None:
        self.timeline.load(entries := self.agent.entries())
        self._known = len(entries)

    def _reloading(self, command: Command) -> Command:
        async def run(call: Call) -> Result | str:
            before = self.agent.session, self.agent.profile.name
            result = await command.run(call)
            again = result.send if isinstance(result, Result) else None
            has_moved = before != (self.agent.session, self.agent.profile.name)
            if not (again or has_moved or command.name == "new"):
                return result
            self._load()
            if again and isinstance(result, Result):
                self.timeline.add("person", text=again, images=list(result.images))
            return result if again or command.name == "branch" else ""

        return replace(command, run=run)
