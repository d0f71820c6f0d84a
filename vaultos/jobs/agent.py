"""The agent that carries out one run of a job or a card."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from vaultos.agent import tokens
from vaultos.agent.events import Emit, ignore
from vaultos.agent.messages import AssistantMessage, Context, ToolResult, UserMessage
from vaultos.errors import ConfigError, NotFound
from vaultos.jobs.claims import Claim
from vaultos.jobs.delivery import RunFiles, reports_to_group
from vaultos.jobs.grants import granted
from vaultos.jobs.handover import RunHandovers
from vaultos.jobs.owner import Owner, can_ask
from vaultos.memory.provenance import ABSENT, all_sources
from vaultos.runtime.agent import Agent
from vaultos.runtime.passages import SET_UP
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.run import AgentRun
from vaultos.skills.catalog import Catalog
from vaultos.skills.offer import INVOKED
from vaultos.tools.notes.board import INSTRUCTION
from vaultos.tools.registry import profile_toolsets
from vaultos.tools.tool import Toolset
from vaultos.vault.journal import Journal
from vaultos.vault.paths import jobs_folder
from vaultos.vault.settings import local_now, time_for_model

SILENT, END_JOB = "[SILENT]", "[END JOB]"

_SKILL_TOKENS = 3000
_JOB = (
    "This is an unattended run of the job '{name}', and the message is its prompt. {asking} You "
    "cannot schedule anything. Your last reply is passed on to the person as it is. If there is "
    f"nothing worth telling them, reply with {SILENT} alone."
)
_CARD = (
    "The message is a card from your board, which you work unattended. {asking} Do the work "
    "yourself, and leave the board as it is. Your last reply is saved as the card's result, and "
    f"passed on to the person. {INSTRUCTION}"
)
_CAN_ASK = (
    "If you need the person's answer, call clarify: it may take hours, and you go on from there. "
    "A tool that needs their approval asks for it by itself."
)
_CANNOT_ASK = "Nobody can answer a question."
_CAN_END = (
    " If the prompt says when this job is to stop, and that time has come, add a last line with "
    f"{END_JOB} alone, and it will not run again."
)


class JobAgent(Agent):
    """An Agent for one unattended run. It pauses to ask, and cannot reach any job's note."""

    def __init__(self, claimed: Claim) -> None:
        services, job = claimed.services, claimed.job
        super().__init__(
            services.root,
            profile=job.profile,
            model=job.model,
            config=services.config,
            index=services.index,
            extensions=services.extensions,
            door="job",
            origin="job",
            typed=False,
            group=reports_to_group(services, job),
        )
        self._job, self._card, self._progress = job, claimed.card, claimed.progress
        self.granted_urls = granted(services.vault, services.config, job)
        self.owner: Owner | None = Owner(claimed) if can_ask(claimed) else None
        self.handovers = RunHandovers(services.delivery(job.profile)) if self.owner else None
        self.file_sender = RunFiles(services, job)
        # A restart would lose such a delegate, and the run would seem to have finished.
        self._delegates.may_outlast_turn = not claimed.progress.resumes
        self._label = f"Card: {self._card.title}" if self._card else f"Job: {job.name}"
        self._turn_ids: list[str] = []
        self._run: AgentRun | None = None
        self._resumption: UserMessage | None = None  # what the model is told after a pause

    @property
    def may_end_job(self) -> bool:
        """Whether the job would run again by itself, and this run may change anything."""
        job = self._job
        recurs = job.watch or (job.schedule.rules and not job.schedule.once)
        return bool(recurs and job.enabled and not self._progress.read_only)

    def open_run(self, context: Sequence[Context]) -> Prompt:
        """Start or reopen the run's transcript, and return its prompt."""
        job = self._job
        if not self.model_name:
            raise ConfigError(f"No model is set. {SET_UP}")
        attached = [self._instructions(), *self._skills(), *context]
        if mark := self._progress.checkpoint.get("mark"):
            self._reopen_run(mark)
        self.begin(self._card.title if self._card else job.name)
        return Prompt(job.prompt or "Follow the skill.", context=attached)

    async def wait_for_delegates(self) -> None:
        """Let them finish, so that closing puts their reports in the transcript."""
        if self._delegates.working:
            await asyncio.wait(self._delegates.working)

    def has_read_outside_text(self) -> bool:
        return bool(
            self._run and replace(self._run.context, history=self.entries()).has_read_outside_text
        )

    def lacked_tools(self) -> bool:
        """Whether the model that answered could not be offered tools."""
        return bool(self._run and not self._run.has_tools())

    def sources(self) -> list[str]:
        """Return the notes that the run has drawn on."""
        return list(all_sources(self.entries()))

    def written(self) -> list[str]:
        """Return the paths that the run changed, even if it did not finish."""
        journal = Journal(self.vault, self.config)
        turns = dict.fromkeys(self._turn_ids)
        return [change.path for turn in turns for change in journal.changes_of(turn)]

    def prepare(self, emit: Emit = ignore, label: str = "") -> AgentRun:
        # Deny the jobs folder, or under `approval: never` write_note could schedule a job.
        scope = self.profile.scope
        scope = replace(scope, deny=(*scope.deny, jobs_folder(self.profile.name)))
        self.profile = replace(self.profile, scope=scope)
        offered = profile_toolsets(self.profile, self.config, self.extensions.toolsets)
        barred = {"jobs": True, "clarify": not self.owner, "board": self._card}
        self.toolsets = [each.name for each in offered if not barred.get(each.name)]
        run = super().prepare(emit, self._label)
        if self._progress.read_only:
            wiring = replace(run.wiring, toolsets=_read_only_tools(run.wiring.toolsets))
            context = replace(run.context, delegates=None)
            run = AgentRun(wiring, context, self.entries(), self.transcript, emit)
        run.was_paused = self._progress.is_paused
        self._turn_ids.append(run.context.turn.id)
        if self._resumption:
            # Without marks, what it does after a note was hidden would be withheld at each pause.
            self._inbox.append(run.with_marks(self._resumption))
        self._run, self._resumption = run, None
        return run

    def _instructions(self) -> Context:
        asking = _CAN_ASK if self.owner and not self._progress.read_only else _CANNOT_ASK
        if self._card:
            return Context(
                "notice", _CARD.format(asking=asking), sources=(self._card.board().path,)
            )
        text = _JOB.format(name=self._job.name, asking=asking)
        return Context("notice", text + _CAN_END * self.may_end_job)

    def _reopen_run(self, mark: dict[str, object]) -> None:
        """Go on in the transcript of a run that has waited, or was cut off."""
        if not self.reopen(str(mark["session"])):  # a new one would do the work again
            raise NotFound("Its transcript has been deleted, so it cannot go on.")
        mark["session"] = self.session
        replies = [entry for entry in self.entries() if isinstance(entry, AssistantMessage)]
        self._turn_ids += [reply.turn for reply in replies]
        if self._progress.result and replies:
            self._add_result(self._progress.result, replies[-1])
        if replies and replies[-1].calls:
            now = time_for_model(local_now(self.vault))
            notice = Context("notice", f"The run was paused. It is now {now}. Go on.")
            self._resumption = UserMessage("", (notice,))

    def _add_result(self, result: ToolResult, reply: AssistantMessage) -> None:
        """Answer the call that waited for a proposal, unless it has a result already."""
        entries = self.entries()
        answered = {entry.call_id for entry in entries if isinstance(entry, ToolResult)}
        for call in reply.calls:
            if self.transcript and call.id == result.call_id and call.id not in answered:
                gone = dict.fromkeys(result.removed, ABSENT)  # so they do not count as hidden
                self.transcript.append(replace(result, name=call.name, fingerprints=gone), entries)

    def _skills(self) -> list[Context]:
        catalog, attached = Catalog(self.vault.scoped(self.profile.scope), self.profile.name), []
        for skill in map(catalog.find, self._job.skills):
            text = tokens.clip(skill.instructions, _SKILL_TOKENS)
            if text != skill.instructions or catalog.support_files(skill):
                text += "\n\nread_skill has all of it, and its files."
            label = f"This job uses the skill {skill.name}. Follow it."
            attached.append(Context(INVOKED, text, label, (skill.path,)))
        return attached


def _read_only_tools(toolsets: Sequence[Toolset]) -> list[Toolset]:
    """Keep only read-only tools. An MCP server's are dropped: its claim cannot be checked."""
    narrowed = (
        replace(each, tools=[tool for tool in each.tools if tool.read_only], load=None)
        for each in toolsets
    )
    return [each for each in narrowed if each.tools]
