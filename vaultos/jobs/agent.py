"""The agent that carries out one run of a job."""

from collections.abc import Sequence
from dataclasses import replace

from vaultos.agent import tokens
from vaultos.agent.events import Emit, ignore
from vaultos.agent.messages import Context
from vaultos.errors import ConfigError
from vaultos.jobs.delivery import reports_to_group
from vaultos.jobs.job import Job, jobs_folder
from vaultos.jobs.services import Services
from vaultos.memory.provenance import sources_of
from vaultos.runtime.agent import Agent
from vaultos.runtime.passages import SET_UP
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.run import AgentRun
from vaultos.skills.catalog import Catalog
from vaultos.skills.offer import INVOKED
from vaultos.tools.registry import profile_toolsets
from vaultos.tools.tool import ToolContext, Toolset
from vaultos.vault.journal import Journal

SILENT = "[SILENT]"

_BARRED_TOOLSETS = ("jobs", "clarify")
_SKILL_TOKENS = 3000
_INSTRUCTIONS = (
    "This is an unattended run of the job '{name}', and the message is its prompt. Nobody can "
    "answer a question, and you cannot schedule anything. Your last reply is passed on to the "
    f"person as it is. If there is nothing worth telling them, reply with {SILENT} alone."
)


class JobAgent(Agent):
    """An Agent for one unattended run. It has nobody to ask, and cannot reach any job's note."""

    def __init__(self, services: Services, job: Job, read_only: bool) -> None:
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
        self._job, self._read_only = job, read_only
        self._turn_ids: list[str] = []
        self._context: ToolContext | None = None

    def open_run(self, context: Sequence[Context]) -> Prompt:
        """Start the run's transcript, and return its prompt."""
        job = self._job
        if not self.model_name:
            raise ConfigError(f"No model is set. {SET_UP}")
        attached = [
            Context("notice", _INSTRUCTIONS.format(name=job.name)),
            *self._skills(),
            *context,
        ]
        self.begin(job.name)
        return Prompt(job.prompt or "Follow the skill.", context=attached)

    def has_read_outside_text(self) -> bool:
        return bool(
            self._context and replace(self._context, history=self.entries()).has_read_outside_text
        )

    def sources(self) -> list[str]:
        """Return the notes that the run has drawn on."""
        return list(dict.fromkeys(path for entry in self.entries() for path in sources_of(entry)))

    def written(self) -> list[str]:
        """Return the paths that the run changed, even if it did not finish."""
        journal = Journal(self.vault, self.config)
        return [change.path for turn in self._turn_ids for change in journal.changes_of(turn)]

    def prepare(self, emit: Emit = ignore, label: str = "") -> AgentRun:
        # Deny the jobs folder, or under `approval: never` write_note could schedule a job.
        scope = self.profile.scope
        scope = replace(scope, deny=(*scope.deny, jobs_folder(self.profile.name)))
        self.profile = replace(self.profile, scope=scope)
        offered = profile_toolsets(self.profile, self.config, self.extensions.toolsets)
        self.toolsets = [each.name for each in offered if each.name not in _BARRED_TOOLSETS]
        run = super().prepare(emit, f"Job: {self._job.name}")
        self._turn_ids.append(run.context.turn.id)
        self._context = run.context
        if not self._read_only:
            return run
        wiring = replace(run.wiring, toolsets=_read_only_tools(run.wiring.toolsets))
        return AgentRun(
            wiring, replace(run.context, delegates=None), self.entries(), self.transcript, emit
        )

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
