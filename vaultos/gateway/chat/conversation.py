"""One chat or topic: its agent, and its messages in order."""

import asyncio
import logging
import secrets
import time
from collections import deque
from dataclasses import replace
from functools import partial

from vaultos.gateway.chat import commands, turns
from vaultos.gateway.chat.activity import Activity
from vaultos.gateway.chat.agent import Seat
from vaultos.gateway.chat.inbox import Item
from vaultos.gateway.chat.prompts import is_plain, prompt_of
from vaultos.gateway.chat.questions import Questions
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.chat.turns import Prompt
from vaultos.gateway.delivery import Target
from vaultos.gateway.messages import Chat
from vaultos.gateway.outbox import Delivered
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.commands.table import is_command, run_command
from vaultos.runtime.failures import explain

log = logging.getLogger(__name__)

ALBUM_SECONDS = 1.5  # for the rest of an album, or of what is forwarded with a comment

_DURING_TURN = ("help", "context", "usage", "start")


class Conversation:
    def __init__(self, line: Line, chat: Chat) -> None:
        self._line, self._chat = line, chat
        self.questions = Questions(line, chat)
        self.seat = Seat(line, Target(line.name, chat), self.questions)
        self._queue: deque[Item] = deque()
        self._current: list[Item] = []  # those that the running turn answers
        self._next_place: int | None = None  # in the transcript, of a message that steers
        self._stopped = self._has_report = False
        self._worker: asyncio.Task[None] | None = None
        self._listener: asyncio.Task[None] | None = None
        self._used = time.monotonic()

    def idle_seconds(self) -> float:
        is_busy = any(task and not task.done() for task in (self._worker, self._listener))
        return 0 if is_busy else time.monotonic() - self._used

    def add(self, item: Item) -> None:
        name, agent = self._command_in(item), self.seat.agent
        self.seat.is_group = item.message.group
        if name == "stop":
            self._stop(item)
        elif name == "search" or (name in _DURING_TURN and agent and agent.busy):
            self._line.spawn(self._at_once(item))
        elif name or not self._steer(item):
            self._queue.append(item)
            self._wake()

    def _command_in(self, item: Item) -> str:
        return "" if item.message.forwarded else commands.parse(item.message.text)[0]

    def _wake(self) -> None:
        if not self._worker or self._worker.done():
            self._worker = self._line.spawn(self._work())

    def _stop(self, item: Item) -> None:
        dropped, agent = list(self._queue), self.seat.agent
        self._queue.clear()
        self._stopped = True
        was_running = bool(agent and agent.interrupt())
        lines = [f"Dropped {len(dropped)} that waited."] if dropped else []
        if not self._current and not (agent and agent.busy):  # a turn says so itself
            lines.insert(0, "Stopped." if was_running or dropped else "Nothing is running.")
        self._line.finish([*dropped, item], " ".join(lines))

    def _steer(self, item: Item) -> bool:
        agent = self.seat.agent
        if self._queue or self._stopped or self._next_place is None:
            return False
        if not agent or not agent.session or not is_plain(self._line, item.message):
            return False
        item.progress["mark"] = {"session": agent.session, "after": self._next_place}
        self._line.inbox.save(item)
        if not agent.steer(item.message.text):
            del item.progress["mark"]
            return False
        self._next_place += 1
        self._current.append(item)
        self.questions.away = False
        if self.questions.waiting:
            self._line.tell(item, "I will read that next. First answer me, or /stop.", "wait")
        return True

    async def _at_once(self, item: Item) -> None:
        try:
            agent = self.seat.agent
            if not agent or agent.group != self.seat.lacks_memory:
                agent = await self.seat.take()
            table = commands.table_of(self._line, agent)
            text = (await run_command(agent, item.message.text, table=table)).text
        except Exception as error:
            text = explain(error)
        self._line.finish([item], text)

    async def _work(self) -> None:
        while self._queue or self._has_report:
            self._current = [self._queue.popleft()] if self._queue else []
            self._stopped = self.questions.away = False
            self.questions.reply_to = "".join(item.message.id for item in self._current)
            activity = Activity(self._line, self._chat, self.questions)
            try:
                text = await self._respond(activity)
            except Exception as error:
                text = f"That failed: {explain(error)}"
                log.warning("%s: %s", self._line.name, text)
            text = paragraphs(*self.seat.take_notices(), *activity.notices, text)
            with self._line.hub.store.transaction():
                self.seat.save()
                if self._current:
                    self._line.finish(self._current, text)
                else:
                    self._line.post(self._chat, text, secrets.token_hex(8))
            self._current, self._used = [], time.monotonic()
        if self._listener:
            self._listener.cancel()
        self._listener = self._line.spawn(self._listen())

    async def _listen(self) -> None:
        """For the report of a delegate that works in the background."""
        if await self.seat.wait_for_report():
            self._has_report = True
            self._wake()

    async def _respond(self, activity: Activity) -> str:
        self._has_report = False
        agent = await self.seat.take()
        if not self._current:
            return await self._turn(agent, None, activity) if agent.has_unread else ""
        item = self._current[0]
        if "prompt" not in item.progress:
            said = await self._prepare(agent, item, activity)
            if "prompt" not in item.progress:
                return said
            self._line.tell(item, said, "command")
        if self._stopped:
            return "Stopped."
        return await self._turn(agent, item, activity)

    async def _prepare(self, agent: Agent, item: Item, activity: Activity) -> str:
        """Run a command, and return what it says. What is for the model goes into `progress`."""
        line, text, said = self._line, item.message.text, ""
        table = commands.table_of(line, agent)
        if self._command_in(item) and is_command(agent, text, table):
            if item.progress.get("began"):  # a second /undo would take back a second turn
                return "vaultos was stopped during that command. Check, then send it again."
            item.progress["began"] = True
            line.inbox.save(item)
            result = await run_command(agent, text, activity.hear, table)
            said = result.text
            if result.send is None:
                return said
            prompt = Prompt(result.send, result.images, result.context)
            if item.message.attachments or item.message.quoted:  # as with a skill and a photo
                await self._gather(item)
                more = await prompt_of(line, agent.profile, self._current)
                images, context = [*prompt.images, *more.images], [*prompt.context, *more.context]
                prompt = Prompt(result.send, images, context)
        else:
            await self._gather(item)
            prompt = await prompt_of(line, agent.profile, self._current)
        with line.hub.store.transaction():
            sent = Delivered(line.hub.store, line.name, agent.profile.name).take(item.message)
            item.progress["prompt"] = replace(prompt, context=[*sent, *prompt.context]).to_json()
            item.progress["with"] = [each.seq for each in self._current]
            line.inbox.save(item)
        return said

    async def _gather(self, item: Item) -> None:
        """An album is one message, and so are several that were forwarded at once."""
        first = item.message
        if first.album or first.forwarded:
            await asyncio.sleep(ALBUM_SECONDS)
        while self._queue and "mark" not in self._queue[0].progress:
            later = self._queue[0].message
            is_album = first.album and later.album == first.album
            if not is_album and not (first.forwarded and later.forwarded):
                break
            self._current.append(self._queue.popleft())

    async def _turn(self, agent: Agent, item: Item | None, activity: Activity) -> str:
        showing = self._line.spawn(activity.show())
        try:
            if item:
                self._rejoin(agent, item)
            self._next_place = turns.messages_in(agent)
            if item:
                prompt, save = Prompt.from_json(item.progress["prompt"]), partial(self._save, item)
                texts = [await turns.ask_once(agent, prompt, item.progress, save, activity.hear)]
            else:
                texts = [await turns.ask(agent, Prompt(""), activity.hear)]
            # A message can come just as the turn ends.
            while agent.has_unread and len(self._current) > bool(item) and not self._stopped:
                texts.append(await turns.ask(agent, Prompt(""), activity.hear))
            return paragraphs(*texts)
        finally:
            self._next_place = None
            showing.cancel()

    def _save(self, item: Item) -> None:
        with self._line.hub.store.transaction():
            self._line.inbox.save(item)
            self.seat.save()
        recorded = turns.messages_in(self.seat.agent) if self.seat.agent else 0
        self._next_place = max(recorded, item.progress["mark"]["after"] + 1)

    def _rejoin(self, agent: Agent, item: Item) -> None:
        """After a restart, take up again the messages that this turn had taken."""
        while self._queue and (
            self._queue[0].seq in item.progress["with"]
            or turns.is_recorded(agent, self._queue[0].progress.get("mark"))
        ):
            self._current.append(self._queue.popleft())
        for later in self._queue:  # their places will now be taken by others
            if later.progress.pop("mark", None):
                self._line.inbox.save(later)
