"""Delegates: child agents with a fresh context, and their parent's scope and budget."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from vaultos.agent import tokens
from vaultos.agent.events import Emit, Event, Notice, ToolFinished
from vaultos.agent.messages import Context, UserMessage
from vaultos.agent.transcript.store import Transcripts
from vaultos.errors import UsageError, VaultosError
from vaultos.memory.withholding import delegation_context
from vaultos.runtime.run import AgentRun, Wiring
from vaultos.threads import uninterrupted
from vaultos.tools.registry import select
from vaultos.tools.tool import DelegateOutput, ToolContext, ToolState
from vaultos.vault import paths
from vaultos.vault.settings import local_now

AT_ONCE = 3

# In its own transcript, so that it still holds when that is resumed without the parent.
_AFTER_OUTSIDE = Context("notice", "This task follows a reading of outside text.", outside=True)


@dataclass
class Delegates:
    """One conversation's delegates. Those in the background outlast the turn that began them."""

    report: Callable[[UserMessage], None]
    working: set[asyncio.Task[None]] = field(default_factory=set)
    # One limit for each depth, or parents that held every slot would wait for ever.
    slots: dict[int, asyncio.Semaphore] = field(
        default_factory=lambda: defaultdict(lambda: asyncio.Semaphore(AT_ONCE))
    )
    may_outlast_turn: bool = True  # if not, `background` is ignored

    async def cancel_all(self) -> None:
        for task in self.working:
            task.cancel()
        await asyncio.gather(*self.working, return_exceptions=True)


@dataclass(frozen=True)
class Delegator:
    """Runs the delegates that one turn asks for, each with a transcript of its own."""

    delegates: Delegates
    wiring: Wiring
    transcripts: Transcripts | None  # None keeps no transcript
    parent: str  # the path of that agent's transcript
    emit: Emit
    depth: int = 1

    async def delegate(
        self, context: ToolContext, goal: str, toolsets: Sequence[str] | None, background: bool
    ) -> DelegateOutput:
        if not goal.strip():
            raise UsageError("The goal is empty. Say what to do, and what to report.")
        wiring = self._child_wiring(context, toolsets)
        if not (background and self.delegates.may_outlast_turn) or self.depth > 1:
            return await self._work(wiring, context, goal)
        task = asyncio.create_task(self._report_later(wiring, context, goal))
        self.delegates.working.add(task)
        task.add_done_callback(self.delegates.working.discard)
        return DelegateOutput("Started. Its report will come in a later message.")

    def _child_wiring(self, context: ToolContext, names: Sequence[str] | None) -> Wiring:
        may_delegate = self.depth < context.profile.ceiling.integer("delegate_depth", 1)
        barred = {"clarify", "handover", *([] if may_delegate else ["delegate"])}
        offered = [toolset for toolset in self.wiring.toolsets if toolset.name not in barred]
        for name in names or ():
            if not select(offered, [name], context.config):
                known = ", ".join(toolset.name for toolset in offered)
                raise UsageError(f"A delegate cannot have '{name}'. Choose among: {known}.")
        chosen = select(offered, names, context.config) if names else offered
        return replace(self.wiring, toolsets=chosen)

    async def _report_later(self, wiring: Wiring, context: ToolContext, goal: str) -> None:
        try:
            # The person may be typing by now, so what needs approval becomes a proposal.
            output = await self._work(wiring, replace(context, person=None), goal)
        except Exception as error:
            output = DelegateOutput(f"The delegate failed: {error}")
        text = tokens.clip(output.text, context.output_tokens)
        report = Context("delegate", text, f"Task: {goal[:200]}", output.sources, output.outside)
        self.delegates.report(UserMessage("", (report,)))

    async def _work(self, wiring: Wiring, parent: ToolContext, goal: str) -> DelegateOutput:
        async with self.delegates.slots[self.depth]:
            run, path = await uninterrupted(self._prepare, wiring, parent, goal)
            context = run.context
            notices = (_AFTER_OUTSIDE,) if parent.has_read_outside_text else ()
            task = UserMessage(goal, (*notices, delegation_context(parent.history)), typed=False)
            about = {"parent_session_id": self.parent, "child_session_id": path}
            about["child_role"] = context.profile.name
            await context.hooks.call("subagent_start", child_goal=goal, **about)
            async with context.state.cleanup:
                try:
                    ending: str = await run.loop([await run.with_recall(task)])
                except VaultosError as error:
                    ending = str(error)
                except asyncio.CancelledError:
                    stopped = {"child_summary": run.text, "child_status": "interrupted"}
                    await context.hooks.call("subagent_stop", **stopped, **about)
                    raise
        status = "completed" if ending == "end" else "failed"
        await context.hooks.call(
            "subagent_stop", child_summary=run.text, child_status=status, **about
        )
        header = f"Transcript: [[{paths.without_md(path)}]]" if path else ""
        failure = "" if ending == "end" else f"It did not finish: {ending}"
        report = "\n".join(filter(None, [failure, run.text]))
        return DelegateOutput(
            "\n".join(filter(None, [header, report])),
            tuple(run.sources),
            outside=run.context.has_read_outside_text,
            is_error=ending != "end",
            report=report,
            transcript=path,
        )

    def _prepare(self, wiring: Wiring, parent: ToolContext, goal: str) -> tuple[AgentRun, str]:
        """The delegate's turn, and the path of its new transcript."""
        link = {"door": "delegate", "parent": f"[[{paths.without_md(self.parent)}]]"}
        title, now = parent.config.redact(goal), local_now(parent.vault)
        transcript = self.transcripts.create(title, now, link) if self.transcripts else None
        path = transcript.path if transcript else ""
        delegator = replace(self, wiring=wiring, parent=path, depth=self.depth + 1)
        context = replace(parent, parent=parent, state=ToolState(), delegates=delegator, call_id="")
        context = replace(context, owner=None)  # only the run's own transcript can be resumed
        return AgentRun(wiring, context, [], transcript, self._relay), path

    def _relay(self, event: Event) -> None:
        """Pass on a delegate's notices and changes, but not its text."""
        if isinstance(event, Notice) or (isinstance(event, ToolFinished) and event.diff):
            self.emit(event)
