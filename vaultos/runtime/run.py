"""One turn's loop, with its conversation, tools, window and memories plugged in."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from vaultos.agent import history, tokens
from vaultos.agent.compaction import ContextWindow, ModelCompactor
from vaultos.agent.conversation import Conversation
from vaultos.agent.events import Emit, Notice, Recalled
from vaultos.agent.loop import Ending, Loop
from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Image,
    Message,
    Prefix,
    ToolResult,
    UserMessage,
)
from vaultos.agent.model import Model, ModelError
from vaultos.agent.protocols import Compactor, MemoryProvider
from vaultos.agent.transcript.store import Transcript
from vaultos.errors import VaultosError
from vaultos.memory import facts
from vaultos.memory.recall import VaultMemory
from vaultos.memory.withholding import HistoryFilter
from vaultos.plugins.extensions import Extensions
from vaultos.providers.models import has_tools
from vaultos.runtime.fitting import shortened
from vaultos.runtime.metering import Budget, MeteredModel
from vaultos.runtime.system_prompt import system_prompt
from vaultos.skills import tools as skill_tools
from vaultos.skills.offer import SkillOffers
from vaultos.threads import uninterrupted
from vaultos.tools.images import read_image
from vaultos.tools.tool import ToolContext, Toolset
from vaultos.tools.toolbox import Toolbox
from vaultos.vault.periodic import todays_note
from vaultos.vault.settings import local_now, time_for_model
from vaultos.wiki.tools import set_ingest_model

log = logging.getLogger(__name__)

_NOT_RUN = (
    "Not run: while it waited, a note or a memory that it drew on was hidden or deleted. Tell the "
    "person. Check what has been done before you go on."
)


@dataclass(frozen=True)
class Wiring:
    """The models, budget, plugins and toolsets that a turn shares with its delegates."""

    model: Model
    small_model: Model  # for summaries; the same model unless a cheaper one is set
    budget: Budget
    extensions: Extensions
    toolsets: Sequence[Toolset]


class AgentRun:
    """The parts of one turn, wired together: conversation, tools, window and memories.

    Making one reads the vault, so it belongs in a thread. Plugins' factories are called later, on
    the event loop.
    """

    def __init__(
        self,
        wiring: Wiring,
        context: ToolContext,
        entries: list[Entry],
        transcript: Transcript | None,
        emit: Emit,
    ) -> None:
        self.wiring, self.emit = wiring, emit
        self.was_paused = False  # see Loop
        self.context = replace(context, history=entries)
        self._withholding = HistoryFilter(context.vault, context.config, context.profile)
        self._as_recorded, sources = list(entries), self._withholding.sources
        entries[:] = self._withholding.withheld(entries)
        self._withheld_calls = {
            call.id
            for recorded, sent in zip(self._as_recorded, entries, strict=True)
            if isinstance(recorded, AssistantMessage) and sent != recorded
            for call in recorded.calls
        }
        redact, turn = context.config.redact, context.turn.id
        self.conversation = Conversation(
            entries,
            transcript,
            sources.is_visible,
            self._load_image,
            redact,
            turn,
            sources.recorded,
        )
        self.small_model = MeteredModel(wiring.small_model, wiring.budget, self.context)
        self._start = len(entries)
        self._size_for_model()

    def _size_for_model(self) -> None:
        """Make the parts that depend on the model's window."""
        size, toolsets = self.wiring.model.context_window, self.wiring.toolsets
        budget = tokens.tool_output_budget(size)
        self.context = replace(self.context, output_tokens=budget, compact=tokens.is_small(size))
        self.toolbox = Toolbox(toolsets, self.context)
        self.window = ContextWindow(size, self, self.emit, self.prefix, self.has_tools)
        self._memory = VaultMemory(self.context)
        has_skills = any(toolset.name == skill_tools.TOOLSET for toolset in toolsets)
        self._skills = SkillOffers(self.context) if has_skills else None

    @cached_property
    def memories(self) -> list[MemoryProvider]:
        added = [make(self.context) for make in self.wiring.extensions.memories]
        return [self._memory, *added, *filter(None, [self._skills])]

    @cached_property
    def _compactor(self) -> Compactor:
        return (self.wiring.extensions.compactor or ModelCompactor)(self.small_model)

    async def summarise(self, earlier: str, messages: Sequence[Message], tokens: int) -> str:
        """The window's `Compactor`: a plugin's, or else the small model."""
        return await self._compactor.summarise(earlier, messages, tokens)

    def prefix(self) -> Prefix:
        """The system prompt and tools with which a conversation would start now."""
        system = self._system(facts.read_pinned(self.context))
        return Prefix("start", self.wiring.model.name, system, self.toolbox.specs)

    def has_tools(self) -> bool:
        return has_tools(self.wiring.model)

    def room(self) -> int:
        """The tokens that a new conversation has for its messages."""
        return self.window.room(self.prefix())

    @property
    def messages(self) -> list[Message]:
        """The messages that this turn has added."""
        added = self.conversation.entries[self._start :]
        return [entry for entry in history.without_rewound(added) if not isinstance(entry, Prefix)]

    @property
    def text(self) -> str:
        """The turn's last reply that has any words."""
        replies = (m.text for m in reversed(self.messages) if isinstance(m, AssistantMessage))
        return next(filter(str.strip, replies), "")

    @property
    def sources(self) -> list[str]:
        """The notes that were recalled or read in this turn."""
        return history.sources_in(self.messages)

    async def with_recall(self, message: UserMessage) -> UserMessage:
        """The message with the time, and with what each memory has on it."""
        await uninterrupted(self._update_prefix)  # first, so that recall knows what it holds
        size, room = self.window.size, self.window.room(self.conversation.prefix or self.prefix())
        whole = await uninterrupted(skill_tools.with_invoked, self.context, message, size // 4)
        message = await self._shortened(whole, room)
        earlier = await uninterrupted(self.conversation.messages)
        text = self.context.config.redact(message.text)
        left = max(room - tokens.count(message.content), 0)
        budget = min(tokens.recall_budget(size, self.has_tools()), left)
        recalled: list[Context] = []
        for memory in reversed(self.memories):  # the built-in one takes what budget is left
            try:
                found = await memory.prefetch(text, earlier, budget)
            except Exception as error:
                log.warning("Recall failed, so this turn goes without it: %s", error)
                continue
            for item in found:
                if (cost := tokens.count(item.content)) <= budget:
                    recalled.append(item)
                    budget -= cost
        if recalled:
            self.emit(Recalled(tuple(recalled)))
        message = replace(message, context=(*message.context, *recalled))
        return await uninterrupted(self._with_time_and_marks, message)

    def with_marks(self, message: UserMessage) -> UserMessage:
        """The message with a record of what is withheld from it on. Later replies are then kept."""
        added = self.conversation.entries[self._start :]
        as_recorded = self._withholding.sources.recorded(message)
        marks = self._withholding.marks([*self._as_recorded, *added, as_recorded])
        return replace(message, context=(*message.context, *marks))

    async def loop(self, inbox: list[UserMessage]) -> Ending:
        for call in self.conversation.unanswered() if self.was_paused else ():
            if call.id in self._withheld_calls:  # it has lost its arguments
                refusal = ToolResult(call.id, call.name, _NOT_RUN, is_error=True)
                await uninterrupted(self.conversation.add, refusal)
        while True:
            try:
                return await self._loop(inbox)
            except ModelError as error:
                # A fallback has taken over, or the server has named a smaller window.
                has_shrunk = self.wiring.model.context_window < self.window.size
                if error.kind != "overflow" or not has_shrunk:
                    raise
                await uninterrupted(self._size_for_model)
                await self._refit_request()

    async def _refit_request(self) -> None:
        """Shorten the turn's message for a window that has shrunk. The transcript keeps it all."""
        entries = self.conversation.entries
        at = history.last_turn_start(entries)
        if entries[at:] and isinstance(asked := entries[at], UserMessage):
            entries[at] = await self._shortened(asked, await uninterrupted(self.room))

    async def _shortened(self, whole: UserMessage, room: int) -> UserMessage:
        if (message := await uninterrupted(shortened, whole, room)) != whole:
            self.emit(
                Notice(f"{self.wiring.model.name} has room for only part of what is attached.")
            )
        return message

    async def _loop(self, inbox: list[UserMessage]) -> Ending:
        await uninterrupted(self._update_prefix)
        budget = self.wiring.budget
        model = MeteredModel(self.wiring.model, budget, self.context)
        set_ingest_model(self.context, model)
        loop = Loop(self.conversation, model, self.toolbox, self.window, budget, self.emit, inbox)
        loop.was_paused = self.was_paused
        return await loop.run()

    async def sync_memories(self) -> None:
        syncs = (m.sync_turn(self.context.turn.session, self.messages) for m in self.memories)
        for error in filter(None, await asyncio.gather(*syncs, return_exceptions=True)):
            log.warning("A memory provider could not take this turn: %r", error)

    def _with_time_and_marks(self, message: UserMessage) -> UserMessage:
        now = time_for_model(local_now(self.context.vault))
        message = self._withholding.screened(message, self._as_recorded)
        return self.with_marks(replace(message, at=now, daily_note=todays_note(self.context.vault)))

    def _system(self, notes: facts.PinnedNotes) -> str:
        system = system_prompt(self.context.vault, self.context.profile, bool(self.context.parent))
        memory = facts.prompt_section(notes, facts.pinned_budget(self.context))
        skills = self._skills.prompt() if self._skills else ""
        return "\n\n".join(filter(None, [system, skills, memory]))

    def _update_prefix(self) -> None:
        """Record a new prefix if the model, the prompt or the tools have changed.

        The agent's own writes to pinned memory do not count, so that the provider's cache holds.
        """
        older = map(self._system, facts.pinned_before_own_writes(self.context))
        self.conversation.ensure_prefix(self.prefix(), older)

    def _load_image(self, path: str) -> Image | None:
        try:
            return read_image(self.context.vault, path)
        except VaultosError:
            return None
