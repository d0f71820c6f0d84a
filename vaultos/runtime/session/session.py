"""The Session: one open conversation, between a door and its agent."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, TypeVar

from vaultos.agent.events import Event, Notice, TextDelta
from vaultos.agent.messages import Aside, Entry, Message, UserMessage
from vaultos.errors import VaultosError
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.command import Call, Result
from vaultos.runtime.commands.conversation import DELEGATES_STOPPED
from vaultos.runtime.commands.table import Table, find_command, split_command
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import (
    Closed,
    CommandOutput,
    Finished,
    Idle,
    Listener,
    Reached,
    Received,
    SessionEvent,
    Switched,
    TurnEnded,
    TurnStarted,
)
from vaultos.runtime.session.questions import Question, Questions, wait_seconds
from vaultos.runtime.session.replay import aside_of, command_aside, replay
from vaultos.runtime.session.user_input import UserInput, finish_turn, message_starts
from vaultos.runtime.transcripts import add_asides
from vaultos.threads import threadsafe, uninterrupted

log = logging.getLogger(__name__)

MAX_REPORTS = 50  # in a row: each answer to one can start another delegate

T = TypeVar("T")
# Gives the agent for the next message. It is told whether another message is being worked on.
OpenAgent = Callable[[bool], Awaitable[Agent]]
Handling = Literal["queued", "steering", "at once"]

_LIMITS = ("max_steps", "budget", "repeating", "paused")


class Session:
    """An open conversation. It owns what lies between an agent's turns: the queue, steering,
    stopping, delegates' reports, questions and slash commands.

    A door calls `send`, `stop` and `answer`, which return at once, and shows the events that its
    listener gets. A door that replies once to each request calls `ask`.
    """

    def __init__(
        self,
        agent: Agent | OpenAgent,
        listener: Listener | None = None,
        *,
        commands: Table | None = None,
        attended: bool = False,
        keeps_commands: bool = False,
        seconds: Callable[[], float] | None = None,
    ) -> None:
        """Without `commands`, all text is for the model. Only an `attended` session asks for
        approvals and answers, and it waits `seconds` for each, or what config.toml says. With
        `keeps_commands`, the transcript gets those that are marked `is_kept`."""
        self.agent = agent if isinstance(agent, Agent) else None
        self.commands = commands or {}
        self._open_agent = None if isinstance(agent, Agent) else agent
        self._opening = asyncio.Lock()
        self._listeners = [listener] if listener else []
        self._questions = Questions(self._emit, seconds or self._wait_seconds)
        self._attended, self._keeps_commands = attended, keeps_commands
        self._to_keep: list[Aside] = []  # commands that wait until no turn writes the transcript
        self._queue: deque[UserInput] = deque()
        self._current: Finished | None = None  # what is being worked on, and its outcome so far
        self._worker: asyncio.Task[None] | None = None
        self._at_once: set[asyncio.Task[None]] = set()  # commands that run during a turn
        self._cancellable: asyncio.Task[Any] | None = None  # the wait that `stop` may cut short
        self._position: int | None = None  # in the transcript, of the next steering message
        self._steered = 0  # how many of the current messages were given to a running turn
        self._is_stopping = self._is_closed = False
        self._reports_paused = False  # after a stop, a failure or a limit, until the next message
        self._reports = 0
        self._seen: list[str] = []  # the `_outline` of the transcript that the listeners know of
        self._waiting: list[UserInput] = []  # those whose `Reached` is still to come
        self._unread: deque[UserInput] = deque()  # steering messages that the turn has yet to read

    @property
    def has_current(self) -> bool:
        """Whether a message or a report is being worked on."""
        return self._current is not None

    @property
    def working(self) -> bool:
        """Whether a message is being worked on, or waits."""
        return bool(self._current or self._queue)

    @property
    def active(self) -> bool:
        """Whether anything runs, delegates in the background included."""
        return self.working or bool(self._at_once or (self.agent and self.agent.delegating))

    @property
    def question(self) -> Question | None:
        return self._questions.open

    def send(self, message: UserInput) -> Handling:
        """Take a message, which ends in a `Finished` event.

        While a turn runs, plain text steers it, and a command that changes nothing of the
        conversation runs at once. All else waits its turn.
        """
        self._questions.is_away = False
        is_text = message.literal or not self.commands
        name = "" if is_text else split_command(message.prompt.text)[0]
        command = self.commands.get(name)
        waits = self.working and not (command and (command.during_turn or command.name == "stop"))
        self._waiting += [message] * waits
        self._emit(_received(message.prompt, message if waits else None))
        if self.working and command and command.name == "stop":
            self.stop()  # now, or the next message would steer the turn that is ending
            self._finish(Finished([message]))
            return "at once"
        if self.working and command and command.during_turn:
            self._at_once.add(task := asyncio.create_task(self._run_at_once(message)))
            task.add_done_callback(self._at_once.discard)
            return "at once"
        if not name and self._steer(message):
            return "steering"
        self._queue.append(message)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work_through_queue())
        elif self._cancellable and not self._current:
            self._cancellable.cancel()  # the wait for a report
        return "queued"

    def stop(self) -> bool:
        """End the turn and the delegates, and drop what waits. False if there was nothing."""
        was_active = self.active
        if self.agent and self.agent.delegating and not self.working:  # no turn will say so
            self._emit(CommandOutput(DELEGATES_STOPPED, None))
        dropped, self._queue = list(self._queue), deque()
        self._is_stopping = self._reports_paused = True
        if self.agent:
            self.agent.interrupt()
        if self._cancellable:
            self._cancellable.cancel()
        if dropped:
            for message in dropped:
                self._reach(message)
            self._emit(CommandOutput(f"Dropped {len(dropped)} that waited.", dropped[-1]))
            self._finish(Finished(dropped, unrecorded=dropped))
        return was_active

    def answer(self, question_id: str, reply: str) -> bool:
        """Answer an approval or a question. False if it is no longer open."""
        question = self.question
        return bool(question and question.id == question_id and question.answer(reply))

    async def ask(self, message: UserInput) -> list[Answer]:
        """Send a message, and wait for its turn and for those that answer its delegates.

        The first failure is raised. Cancelling this stops them all.
        """
        outcomes: list[Finished] = []

        def collect(event: SessionEvent) -> None:
            if isinstance(event, Finished) and (message in event.messages or not event.messages):
                outcomes.append(event)

        with self.listening(collect):
            taken = self.send(message)
            try:
                if taken == "queued":
                    await self.wait()
                elif self._at_once:
                    await asyncio.wait(self._at_once)
            except asyncio.CancelledError:
                self.stop()
                await self.wait()
                raise
        if error := next((each.error for each in outcomes if each.error), None):
            raise error
        return [answer for each in outcomes for answer in each.answers]

    async def wait(self) -> None:
        """Wait until nothing runs or is queued, and no delegate's report is expected."""
        if running := self._tasks():
            await asyncio.wait(running)

    def join_waiting(self, belongs: Callable[[UserInput], bool]) -> list[UserInput]:
        """Add the next waiting messages to the one being worked on, for as long as they belong."""
        joined = []
        while self._current and self._queue and belongs(self._queue[0]):
            joined.append(self._queue.popleft())
            self._current.messages.append(joined[-1])
            self._reach(joined[-1])
        return joined

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def history(self) -> list[SessionEvent]:
        """The conversation so far, replayed from its transcript."""
        agent = self.agent
        return await asyncio.to_thread(lambda: _history(agent, agent.entries())) if agent else []

    async def catch_up(self) -> None:
        """Emit `Switched` if the transcript was added to or edited, other than by this session."""
        if self.agent and not self.working:
            entries = await asyncio.to_thread(self.agent.entries)
            if _outline(entries) != self._seen:
                history = await asyncio.to_thread(_history, self.agent, entries)
                if not self.working:
                    self._seen = _outline(entries)
                    self._emit(Switched(history))

    async def close(self, review: bool = True) -> None:
        """End all work and close the agent. Without `review`, due turns are reviewed later."""
        self._is_closed = True
        running = self._tasks()
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        self._emit(Closed())
        if self.agent:
            if not review:
                self.agent.reviewer.postpone()
            await self.agent.close()

    async def _work_through_queue(self) -> None:
        """Handle each queued message in order, and delegates' reports when none is queued."""
        while self._queue or await self._has_report() or self._queue:
            self._current = current = Finished([self._queue.popleft()] if self._queue else [])
            self._is_stopping = self._questions.is_away = False
            if current.messages:
                self._reports_paused, self._reports = False, 0
                self._reach(current.messages[0])
            try:
                await self._work(current)
            except _Stopped:
                self._emit(CommandOutput("Stopped.", next(iter(current.messages), None)))
            except Exception as error:
                current.error = error
                self._reports_paused |= not current.messages  # or it would fail for ever
            if self._is_closed:  # a hook or a command swallowed the cancellation
                return
            for message in current.messages:
                self._reach(message)
            seen = self._seen
            if self.agent:
                self.agent.asides.clear()  # those of a command, which has no turn to record them
                await self._mark_seen(self.agent)
            if (current.error or self._is_stopping) and self._seen == seen:
                current.unrecorded = current.messages[:1]
            if self.agent and self._keeps_commands:
                await self._keep_commands(self.agent)
            self._current = None
            self._finish(current)
        self._finish(Idle())

    async def _mark_seen(self, agent: Agent) -> None:
        with suppress(VaultosError, OSError):
            self._seen = _outline(await asyncio.to_thread(agent.entries))

    async def _keep_commands(self, agent: Agent) -> None:
        """Record the commands that have run. Before the first message there is no transcript."""
        while self._at_once or self._to_keep:
            if self._at_once:
                await asyncio.wait(self._at_once)
            asides, self._to_keep = self._to_keep, []
            if asides and agent.transcript:
                try:
                    await uninterrupted(
                        add_asides, agent.transcript, agent.vault, agent.config, asides
                    )
                except (VaultosError, OSError) as error:
                    log.warning("A command was not kept in its transcript: %s", error)
                await self._mark_seen(agent)

    async def _has_report(self) -> bool:
        if not self.agent or self._reports_paused:
            return False
        if self.agent.delegating and not self.agent.has_unread:
            with suppress(_Stopped):
                await self._stoppable(self.agent.wait_for_report())
        return self.agent.has_unread and not self._reports_paused

    async def _work(self, current: Finished) -> None:
        agent = await self._get_agent(during_turn=False)
        if not current.messages:
            if (reports := self._reports) >= MAX_REPORTS:
                raise VaultosError(f"Stopped after {reports} reports of delegates in a row.")
            self._reports += 1
            if agent.has_unread:  # it may be another agent by now
                await self._turns(agent, current, None, Prompt(""))
            return
        message = current.messages[0]
        result = await self._run_command(agent, message)
        if result and not result.prompt:
            return
        made = result.prompt if result else None
        if message.load:
            prompt = await self._stoppable(message.load(agent, made))
        else:
            prompt = made.with_attached(message.prompt) if made else message.prompt
        self._tell_notices(message)
        await self._turns(agent, current, message, prompt)

    async def _turns(
        self, agent: Agent, current: Finished, message: UserInput | None, prompt: Prompt
    ) -> None:
        """Run one turn, and another for any message that steered it just as it ended."""
        try:
            recorded = await self._begin_recording(agent, message, prompt)
            if self._is_stopping:
                raise _Stopped
            if recorded:
                await self._turn(current, finish_turn(agent, recorded, self._relay))
            else:
                turn = agent.ask(
                    prompt.text, self._relay, prompt.images, prompt.context, prompt.typed
                )
                await self._turn(current, turn)
            was_steered = len(current.messages) > bool(message)
            while was_steered and agent.has_unread and not self._reports_paused:
                await self._turn(current, agent.ask("", self._relay))
        except Exception:
            self._reports_paused = True
            raise
        finally:
            if not (self._is_stopping or self._is_closed):
                # The turn failed or reached a limit before it read these, so they get their own.
                for _ in range(agent.withdraw(self._steered)):
                    self._queue.appendleft(current.messages.pop())
            self._position, self._steered = None, 0
            self._unread.clear()

    async def _turn(self, current: Finished, turn: Coroutine[Any, Any, Answer]) -> None:
        answer = failure = None
        try:
            self._emit(TurnStarted(tuple(current.messages)))
            answer = await turn
            if not answer.model and answer.text:  # passages, which no model streamed
                self._emit(TextDelta(answer.text))
            current.answers.append(answer)
            self._reports_paused |= answer.ending in _LIMITS
        except Exception as error:
            failure = error
            raise
        finally:
            turn.close()
            self._reach_those_read()
            self._emit(TurnEnded(answer, failure))

    async def _begin_recording(
        self, agent: Agent, message: UserInput | None, prompt: Prompt
    ) -> list[Entry]:
        """Fix where the turn is recorded. Returns what was recorded of it before a restart."""
        recorded: list[Entry] = []
        if message and message.checkpoint:
            begin = message.checkpoint.begin_turn
            recorded = await uninterrupted(begin, agent, prompt.text, threadsafe(self._emit))
        count = len(message_starts(await asyncio.to_thread(agent.entries)))
        # These steered the turn before the restart.
        self.join_waiting(
            lambda later: bool(
                later.checkpoint and later.checkpoint.is_recorded(agent.session, count)
            )
        )
        for later in self._queue:
            if later.checkpoint:
                later.checkpoint.release()
        self._position = count + bool(message and not recorded)
        return recorded

    def _steer(self, message: UserInput) -> bool:
        """Give the message to the running turn. False if it must be queued."""
        agent, current, position = self.agent, self._current, self._position
        if not (agent and current and agent.model_name and message.can_steer):
            return False
        if position is None or self._queue or self._is_stopping:
            return False
        if message.checkpoint:
            message.checkpoint.reserve(agent.session, position)
        if not agent.steer(message.prompt.text):
            if message.checkpoint:
                message.checkpoint.release()
            return False
        self._position = position + 1
        self._steered += 1
        self._unread.append(message)
        current.messages.append(message)
        return True

    async def _run_at_once(self, message: UserInput) -> None:
        finished = Finished([message])
        try:
            await self._run_command(await self._get_agent(during_turn=True), message)
        except Exception as error:
            finished.error = error
        self._finish(finished)

    async def _run_command(self, agent: Agent, message: UserInput) -> Result | None:
        """Run the message's slash command and show its output. None if it is no command."""
        name, argument = split_command(message.prompt.text)
        if message.literal or not (self.commands and name):
            return None
        command = await asyncio.to_thread(find_command, agent, message.prompt.text, self.commands)
        if not command:
            return None
        if self._is_stopping and not command.during_turn:
            raise _Stopped
        if message.checkpoint and not command.during_turn:
            await asyncio.to_thread(message.checkpoint.begin_command)
        was_delegating = agent.delegating
        # Only a slow one is cut short: what /undo has begun, it must finish and report.
        running = command.execute(Call(agent, argument.strip(), self._emit, self.commands))
        result = await (self._stoppable(running) if command.slow else running)
        if self._keeps_commands and command.is_kept and not result.beyond_scope:
            # During a turn, the notices are that turn's.
            notices = [] if command.during_turn else [each.text for each in agent.asides]
            aside = command_aside(message.prompt.text, notices, result.text, agent.config.redact)
            self._to_keep.append(aside)
        if result.switched:
            self._emit(Switched(await self.history()))
            if result.prompt:
                self._emit(_received(result.prompt))
        if result.text:
            is_recap = result.switched and not result.prompt
            self._emit(CommandOutput(result.text, message, is_recap, result.sources))
        if result.switched and was_delegating and not (agent.delegating or agent.has_unread):
            self._emit(CommandOutput(DELEGATES_STOPPED, message))
        return result

    async def _get_agent(self, during_turn: bool) -> Agent:
        if self._open_agent:
            async with self._opening:
                self.agent = await self._open_agent(during_turn)
        assert self.agent
        if self._attended:
            self.agent.person = self._questions
        return self.agent

    async def _stoppable(self, work: Awaitable[T]) -> T:
        """Wait for the work, or raise _Stopped if `stop` comes first."""
        self._cancellable = waiting = asyncio.ensure_future(work)
        if self._is_stopping:
            waiting.cancel()
        try:
            return await waiting
        except asyncio.CancelledError:
            if self._is_closed or (self._worker and self._worker.cancelling()):
                raise
            raise _Stopped from None
        finally:
            self._cancellable = None

    def _tasks(self) -> list[asyncio.Task[None]]:
        return [task for task in (self._worker, *self._at_once) if task]

    def _relay(self, event: Event) -> None:
        """Emit a turn's event, after any steering message that the turn read before it."""
        self._reach_those_read()
        self._emit(event)

    def _reach_those_read(self) -> None:
        while self.agent and len(self._unread) > self.agent.unread_messages:
            self._reach(message := self._unread.popleft())
            self._tell_notices(message)

    def _reach(self, message: UserInput) -> None:
        if message in self._waiting:
            self._waiting.remove(message)
            self._finish(Reached(message))

    def _tell_notices(self, message: UserInput) -> None:
        for text in message.notices:
            self._emit(Notice(text))

    def _emit(self, event: SessionEvent) -> None:
        if self.agent and self._current and (aside := aside_of(event)):
            self.agent.asides.append(aside)
        for listener in list(self._listeners):
            listener(event)

    def _finish(self, event: Finished | Idle | Reached) -> None:
        """Emit the event. A listener that fails, as on a full disk, holds up no other message."""
        for listener in list(self._listeners):
            try:
                listener(event)
            except Exception as error:
                log.error("A reply could not be passed on: %s", error)

    def _wait_seconds(self) -> float:
        assert self.agent
        return wait_seconds(self.agent.config)


def _received(prompt: Prompt, waiting: UserInput | None = None) -> Received:
    return Received(prompt.text, prompt.images, prompt.context, waiting)


def _history(agent: Agent, entries: list[Entry]) -> list[SessionEvent]:
    return list(replay(entries, agent.vault.scoped(agent.profile.scope)))


def _outline(entries: list[Entry]) -> list[str]:
    """Texts that change with whatever a replay shows. A notice to the model is not shown."""
    texts: list[str] = []
    for entry in entries:
        if not isinstance(entry, Message):
            texts.append("")
            continue
        if entry.text or not isinstance(entry, UserMessage):
            texts.append(entry.text)
        texts += (aside.text for aside in entry.asides)
    return texts


class _Stopped(Exception):
    """Raised when `stop` comes before a turn has begun, or during a slow command."""
