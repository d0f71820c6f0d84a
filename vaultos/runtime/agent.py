"""The Agent, which runs the turns of one conversation. A Session decides when they run."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Thread
from typing import Self

from vaultos.agent.events import Emit, Notice, ignore
from vaultos.agent.messages import Aside, Context, Entry, Rewind, UserMessage
from vaultos.agent.model import Model
from vaultos.agent.protocols import Person
from vaultos.agent.transcript.store import Transcript, Transcripts
from vaultos.config import Config
from vaultos.errors import ConfigError, Conflict, UsageError
from vaultos.index.connect import open_index
from vaultos.index.types import Index
from vaultos.plugins.extensions import Extensions
from vaultos.plugins.loader import load_plugins
from vaultos.profiles.profile import (
    Profile,
    for_group,
    load_profile,
    model_override,
    without_other_jobs,
)
from vaultos.providers.models import discover, preload
from vaultos.runtime.answer import Answer
from vaultos.runtime.delegates import Delegates, Delegator
from vaultos.runtime.fitting import check_fits
from vaultos.runtime.metering import Budget
from vaultos.runtime.models import ModelCache
from vaultos.runtime.passages import SET_UP, best_passages, record_passages
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.review import Reviewer
from vaultos.runtime.run import AgentRun, Wiring
from vaultos.runtime.transcripts import (
    begin_transcript,
    branch_if_foreign,
    branch_of,
    open_transcripts,
    transcript_lock,
)
from vaultos.runtime.turn import (
    continuation,
    last_request,
    new_message,
    take_turn,
    was_untyped,
)
from vaultos.threads import drop_cancellation, threadsafe, uninterrupted
from vaultos.tools import handover
from vaultos.tools.approval.proposals import accept_ticked
from vaultos.tools.notes import send
from vaultos.tools.registry import profile_toolsets, select
from vaultos.tools.tool import AbsentOwner, FileSender, Handovers, Objection, ToolContext, ToolState
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.plan import is_visible
from vaultos.vault.journal import Origin, Turn
from vaultos.vault.recovery import check_usable, finish_interrupted
from vaultos.vault.vault import Vault


class Agent:
    """One conversation with one profile. `ask` runs a turn. Close it after use.

    Settings, SOUL.md and the transcript are read again for each turn. Methods that are not async
    may read the vault, so call them in a thread where the event loop has other work.
    """

    def __init__(
        self,
        vault: Path | str,
        *,
        profile: str | None = None,
        model: str | None = None,
        config: Config | None = None,
        person: Person | None = None,
        index: Index | None = None,
        extensions: Extensions | None = None,
        toolsets: Sequence[str] | None = None,
        door: str = "python",
        origin: Origin = "turn",
        dry_run: bool = False,
        typed: bool = True,
        target: str = "",
        group: bool = False,
    ) -> None:
        self.config = config or Config()
        self.vault = Vault(self.config.find_vault(Path(vault)))
        check_usable(self.vault, self.config)
        self.group = group  # others read its replies, so it has no memory or past conversations
        self.whole_chat = ""  # `target` without its topic, set by a door that has groups
        self.profile = self.read_profile(profile)
        self.model = model or ""  # chosen for this conversation
        self.person, self.door, self.origin, self.dry_run = person, door, origin, dry_run
        self.extensions = extensions or load_plugins(self.config, self.vault.root)
        self.typed = typed  # False if nobody vouches for its messages, as in a job or a ticked box
        self.target = target  # its chat, where reminders go; empty outside a chat
        self.owner: AbsentOwner | None = None  # of an unattended run that can pause to ask
        self.granted_urls: frozenset[str] = frozenset()  # a job's, which need no approval
        self.toolsets = toolsets  # narrows the profile's
        self.index = index or open_index(self.vault, self.config, service=False)
        self.handovers: Handovers | None = None  # set by a door that can reach other profiles
        self.file_sender: FileSender | None = None  # set by a door that has a chat to send to
        self.objection: Objection | None = None  # set by a door whose caller is not the owner
        self.keeps_passages = False  # whether a conversation with no model has a transcript
        self.asides: list[Aside] = []  # added to the transcript as the running turn goes on
        self.transcript: Transcript | None = None
        self._owns_index = index is None
        self._unsaved: list[Entry] = []  # a dry run's conversation
        self._models = ModelCache(self.extensions)
        self._tool_state = ToolState()
        self._inbox: list[UserMessage] = []
        self._delegates = Delegates(self._inbox.append)
        self.reviewer = Reviewer()
        self._turn: asyncio.Task[Answer] | None = None

    @property
    def model_name(self) -> str:
        return self.model or model_override() or self.profile.model

    @property
    def session(self) -> str:
        """The transcript's path; empty before the first turn."""
        return self.transcript.path if self.transcript else ""

    @property
    def transcripts(self) -> Transcripts:
        return open_transcripts(self.vault, self.config, self.profile)

    @property
    def busy(self) -> bool:
        return self._turn is not None

    @property
    def delegating(self) -> bool:
        return any(not task.done() for task in list(self._delegates.working))

    @property
    def has_unread(self) -> bool:
        """Whether a report, or a message that came as a turn ended, waits for `ask("")`."""
        return bool(self._inbox)

    @property
    def unread_messages(self) -> int:
        """How many of the person's messages wait for the running turn to read them."""
        return sum(bool(message.text) for message in list(self._inbox))

    def refresh(self) -> None:
        """Read the settings and the profile again, as each turn does."""
        self.config = Config(self.config.home)
        self.profile = self.read_profile(self.profile.name)
        home, path = self.transcripts.home, self.session
        if self.transcript and not self.transcript.home.can_read(path) and home.can_read(path):
            self.transcript = Transcript(home, path)  # `init` has moved it into the vault

    def read_profile(self, name: str | None) -> Profile:
        """Load a profile afresh, narrowed if this conversation is in a group."""
        profile = load_profile(self.vault, self.config, name)
        if not self.group:
            return profile
        return without_other_jobs(for_group(profile), self.vault, self.whole_chat)

    def begin(self, title: str, emit: Emit = ignore) -> None:
        """Create or choose the next turn's transcript now. `ask` does it otherwise."""
        self._branch_if_foreign(emit)
        if (self.model_name or self.keeps_passages) and not (self.transcript or self.dry_run):
            title = self.config.redact(title)
            self.transcript = begin_transcript(self.transcripts, self.vault, title, self.door, emit)

    def entries(self) -> list[Entry]:
        """All that the transcript holds."""
        if self.dry_run:
            return self._unsaved
        if self.transcript and not self.transcript.home.can_read(self.session):
            self.refresh()
        return self.transcript.read() if self.transcript else []

    async def ask(
        self,
        text: str,
        emit: Emit = ignore,
        images: Sequence[str] = (),
        context: Sequence[Context] = (),
        typed: bool = True,
    ) -> Answer:
        """Run one turn. With no text, finish one that was cut short, or answer a delegate."""
        self._check_idle()
        prompt = Prompt(text, images, context, typed)
        turn = asyncio.create_task(self._ask(prompt, emit, len(self._inbox)))
        self._turn = turn
        try:
            answer = await turn
        except asyncio.CancelledError:
            answer = Answer("", "interrupted", self.session, model=self.model_name)
        finally:
            self._turn = None
        caller = asyncio.current_task()
        if turn.cancelling() and caller and caller.cancelling():
            raise asyncio.CancelledError  # a timeout or a shutdown, which must go on upward
        return answer

    def steer(self, text: str) -> bool:
        """Give the running turn a message, which it reads at its next step. False if none runs."""
        if self._turn and not self._turn.done():
            self._inbox.append(UserMessage(text, typed=self.typed))
            return True
        return False

    def withdraw(self, most: int) -> int:
        """Take back the latest steering messages that no turn has read. Returns how many."""
        places = [at for at, message in enumerate(self._inbox) if message.text][::-1][:most]
        for at in places:
            del self._inbox[at]
        return len(places)

    def interrupt(self) -> bool:
        """Stop the running turn and every delegate. False if nothing was running."""
        stopped = [task.cancel() for task in (self._turn, *self._delegates.working) if task]
        return any(stopped)

    async def wait_for_report(self) -> bool:
        """Wait until `ask("")` has something to answer. False if nothing is on its way."""
        while self._delegates.working and not self._inbox:
            await asyncio.wait(self._delegates.working, return_when=asyncio.FIRST_COMPLETED)
        return bool(self._inbox)

    async def new(self, profile: str | None = None) -> None:
        """Leave this conversation. The next turn starts one, with another profile if named."""
        chosen = await asyncio.to_thread(self.read_profile, profile or self.profile.name)
        await self._leave("on_session_reset", "new")
        self.reviewer.begin()
        self.profile = chosen

    async def resume(self, name: str | None = None) -> None:
        """Go on with the named conversation, or with the latest from this door."""
        found = await asyncio.to_thread(
            lambda: self.transcripts.find(name) if name else self.transcripts.latest(self.door)
        )
        unsaved = await asyncio.to_thread(found.read) if self.dry_run else []
        await self._leave("on_session_finalize", "resume")
        self.reviewer.begin()
        self.transcript, self._unsaved = found, unsaved

    def reopen(self, path: str) -> bool:
        """Go on in the transcript that was made under this path. False if it has been deleted."""
        path = self.transcripts.follow(path)
        if not path or self.session != path:
            self.transcript = Transcript(self.transcripts.home, path) if path else None
        return bool(path)

    def branch(self) -> None:
        """Go on in a copy, and leave the conversation so far as it is."""
        self._check_idle()
        if not self.transcript:
            raise UsageError("There is no conversation to branch yet.")
        if not self.dry_run:  # a dry run is a copy already
            self.transcript = branch_of(self.transcript, self.transcripts, self.vault, self.door)

    def rewind(self) -> UserMessage:
        """Take back the last turn, though not its changes, and return what began it."""
        self._check_idle()
        asked = last_request(self.entries())
        self._branch_if_foreign(ignore)
        if self.transcript and not self.dry_run:
            self.transcript.append(Rewind(), self.entries())
        else:
            self._unsaved.append(Rewind())
        return asked

    async def compact(self, emit: Emit = ignore) -> bool:
        """Summarise the older messages now. False if there were none."""
        self._check_idle()
        await uninterrupted(self._branch_if_foreign, threadsafe(emit))
        with ExitStack() as stack:
            await uninterrupted(stack.enter_context, self._transcript_lock())
            run = await self.prepare_in_thread(emit)
            return await run.window.shrink(run.conversation, summarise=True)

    def prepare(self, emit: Emit = ignore, label: str = "") -> AgentRun:
        """Assemble the next turn. Nothing is written or sent until it is run."""
        config, profile, models = self.config, self.profile, self._open_models()
        vault = (Draft if self.dry_run else Vault)(self.vault.root, profile.scope)
        turn = Turn(config.redact(label)[:200], self.origin, profile.name, self.session)
        extensions = self.extensions.for_profile(profile.name)
        hooks = extensions.hooks
        context = ToolContext(
            vault, config, profile, self.index, turn, self.person, hooks, self._tool_state
        )
        context = replace(context, target=self.target, granted_urls=self.granted_urls)
        context = replace(context, owner=self.owner, handovers=self.handovers)
        context = replace(context, file_sender=self.file_sender, objection=self.objection)
        toolsets = profile_toolsets(profile, config, self.extensions.toolsets)
        if self.toolsets is not None:
            toolsets = select(toolsets, self.toolsets, config)
        if not (self.handovers and len(self.handovers.profiles()) > 1):
            toolsets = [toolset for toolset in toolsets if toolset.name != handover.TOOLSET]
        if not (self.file_sender and self.file_sender.destinations()):
            toolsets = [toolset for toolset in toolsets if toolset.name != send.TOOLSET]
        if self.group:
            toolsets = [toolset for toolset in toolsets if toolset.name != "memory"]
            extensions = replace(extensions, memories=[])
        wiring = Wiring(*models, Budget(context), extensions, toolsets)
        transcripts, transcript = (
            (None, None) if self.dry_run else (self.transcripts, self.transcript)
        )
        delegator = Delegator(self._delegates, wiring, transcripts, self.session, emit)
        return AgentRun(
            wiring, replace(context, delegates=delegator), self.entries(), transcript, emit
        )

    async def prepare_in_thread(self, emit: Emit = ignore, label: str = "") -> AgentRun:
        """`prepare`, for a caller on the event loop."""
        await self._discover_models()
        return await uninterrupted(self.prepare, emit, label)

    async def close(self) -> None:
        if self._turn:
            self._turn.cancel()
            await asyncio.wait([self._turn])
            self._turn = None
        try:
            await self._leave("on_session_finalize", "close")
            await self.reviewer.close(at_terminal=self.door == "terminal")
        finally:
            await self._models.close()
            if self._owns_index:
                self.index.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.close()

    async def _ask(self, prompt: Prompt, emit: Emit, place: int) -> Answer:
        """The turn's task. Its message takes `place` in the inbox, ahead of any that steer it."""
        text, typed = prompt.text, self.typed and prompt.typed
        scoped = await uninterrupted(self._reload, threadsafe(emit))
        if not self.model_name and text.strip():
            advice = "" if self.keeps_passages else SET_UP  # in a transcript it would go stale
            answer = await asyncio.to_thread(best_passages, scoped, self.index, text, advice)
            if self.keeps_passages:
                asked = UserMessage(text, typed=typed)
                await uninterrupted(self._keep_passages, scoped, asked, answer, threadsafe(emit))
            return replace(answer, session=self.session)
        Thread(target=preload, args=(self.config, self.model_name), daemon=True).start()
        if self.model_name:
            await self._discover_models()
        message = await uninterrupted(new_message, scoped, text, prompt.images, prompt.context)
        entries = await uninterrupted(self.entries)
        if message:
            message = replace(message, typed=typed and not was_untyped(text, entries))
            model = self._open_models()[0]
            await uninterrupted(check_fits, message, model, lambda: self.prepare().room())
        elif not place:
            self._inbox[:0] = continuation(entries)
        await uninterrupted(self.begin, text, threadsafe(emit))
        with ExitStack() as stack:
            if not self.dry_run:
                await uninterrupted(stack.enter_context, self._transcript_lock())
            run = await self.prepare_in_thread(emit, text)
            run.conversation.asides = self.asides
            self._inbox[place:place] = filter(None, [message])
            answer = await take_turn(run, message, self._inbox, self.door)
        await self.reviewer.after_turn(run)
        await drop_cancellation()
        return answer

    def _keep_passages(self, scoped: Vault, asked: UserMessage, answer: Answer, emit: Emit) -> None:
        self.begin(asked.text, emit)
        if self.transcript:
            with self._transcript_lock():
                record_passages(self.transcript, scoped, self.config, self.profile, asked, answer)

    def _reload(self, emit: Emit) -> Vault:
        """Take in what has changed since the last turn. Returns the profile's view of the vault."""
        finish_interrupted(self.vault, Config(self.config.home))
        self.refresh()
        scoped = self.vault.scoped(self.profile.scope)
        for plan in [] if self.dry_run else accept_ticked(self.vault, self.config):
            is_shown = all(is_visible(scoped, change) for change in plan.visible)
            about = f": {plan.summary}" if is_shown else ", which this profile may not see."
            emit(Notice(f"Applied the proposal that you ticked{about}"))
        return scoped

    def _open_models(self) -> tuple[Model, Model]:
        """The main model, and the one for summaries."""
        if not self.model_name:
            raise ConfigError(f"No model is set. {SET_UP}")
        choice = self.config, self.profile, self.model_name
        return self._models.main(*choice), self._models.small(*choice)

    async def _discover_models(self) -> None:
        # They are opened here, and not in a thread, since a plugin's provider may need the loop.
        for model in self._open_models():
            await discover(model)

    def _transcript_lock(self) -> AbstractContextManager[None]:
        return transcript_lock(self.vault, self.config, self.session)

    def _check_idle(self) -> None:
        if self.busy:
            raise Conflict("A turn is still running. Wait for it, or stop it.")

    def _branch_if_foreign(self, emit: Emit) -> None:
        if self.transcript and not self.dry_run:
            self.transcript = branch_if_foreign(
                self.transcript, self.transcripts, self.vault, self.door, emit
            )

    async def _leave(self, hook: str, reason: str) -> None:
        """End the conversation: stop its delegates, record their reports and tell the plugins."""
        self._check_idle()
        await self._delegates.cancel_all()
        while self._inbox and self.transcript and not self.dry_run:  # reports not yet answered
            run = await self.prepare_in_thread()
            await uninterrupted(run.conversation.add, self._inbox.pop(0))
        self._inbox.clear()
        await self._tool_state.cleanup.aclose()
        if self.session:
            about = {"session_id": self.session, "platform": self.door, "reason": reason}
            await self.extensions.hooks.for_profile(self.profile.name).call(hook, **about)
        self.transcript, self._unsaved, self._tool_state = None, [], ToolState()
