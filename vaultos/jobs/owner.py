"""How a run asks its owner: it pauses, and the call that asked gets the answer when it goes on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vaultos.agent.messages import ToolResult
from vaultos.agent.protocols import Approval, Paused, Person
from vaultos.errors import VaultosError
from vaultos.jobs.claims import Claim
from vaultos.jobs.progress import Reply
from vaultos.jobs.questions import WaitingQuestion, WaitingQuestions
from vaultos.jobs.runs import Runs
from vaultos.runtime.session.questions import NO, YES
from vaultos.tools.approval.proposals import Proposals
from vaultos.vault import paths

MAX_WAITING = 3  # runs of one job; later ones ask nobody, or an hourly job would flood the phone


def can_ask(claimed: Claim) -> bool:
    """Whether the run may pause for an answer.

    A job needs a phone to ask on. A card shows on its board that it waits.
    """
    services, job = claimed.services, claimed.job
    if claimed.progress.card or claimed.progress.resumes:
        return True
    folder = Runs(services.vault, job).folder
    runs = (each.run for each in WaitingQuestions(services.store).all())
    waiting = sum(paths.folder_of(run) == folder for run in runs)
    return waiting < MAX_WAITING and bool(services.delivery(job.profile).owner_chats())


class Owner:
    """The `AbsentOwner` of one run. It notes the first question, for `pause` to store."""

    def __init__(self, claimed: Claim) -> None:
        self._claimed, self._progress = claimed, claimed.progress
        self._asked: WaitingQuestion | None = None
        self._paused_calls: set[str] = set()

    def person_for(self, call_id: str) -> Person:
        return _OwnerInCall(self, call_id)

    def wait_for_proposal(self, call_id: str, request: Approval, proposal_id: str) -> None:
        services = self._claimed.services
        proposals = Proposals(services.vault, services.config)
        changes = proposals.plan(proposals.find(proposal_id)).visible
        asked = replace(
            self.question(call_id, request.title, approval=request),
            proposal=proposal_id,
            changed=tuple(each.path for each in changes if each.kind != "delete"),
            removed=tuple(each.source for each in changes if each.kind in ("delete", "move")),
        )
        self._pause_at(asked)

    def question(
        self, call_id: str, text: str, choices: Sequence[str] = (), approval: Approval | None = None
    ) -> WaitingQuestion:
        claimed = self._claimed
        about = claimed.path, claimed.job.profile, claimed.subject, call_id
        return WaitingQuestion(*about, text, tuple(choices), approval)

    def reply_to(self, asked: WaitingQuestion) -> str | None:
        """Return the stored reply to this very question, once, or else pause.

        None means that the owner cannot be asked.
        """
        unused = [reply for reply in self._progress.replies if not reply.is_used]
        for reply in unused:
            if reply.digest == asked.digest:
                reply.is_used, reply.call_id = True, asked.call_id
                self._claimed.save(None)  # before the call acts on it
                return reply.text
        is_repeat = any(reply.call_id == asked.call_id for reply in unused)
        self._pause_at(replace(asked, is_repeat=is_repeat))
        return None

    def pause(self) -> WaitingQuestion:
        """Store and return the question at which the turn has paused."""
        progress, asked = self._progress, self._asked
        assert asked
        # A paused call starts again, and so needs again what it has been told so far.
        needed = (r for r in progress.replies if r.is_used and r.call_id in self._paused_calls)
        progress.replies = [replace(reply, is_used=False) for reply in needed]
        progress.is_paused = True
        WaitingQuestions(self._claimed.services.store).add(asked)
        return asked

    def _pause_at(self, asked: WaitingQuestion) -> None:
        if asked.question.fits_a_chat and not self._progress.is_away:
            self._asked = self._asked or asked
            self._paused_calls.add(asked.call_id)
            raise Paused


@dataclass(frozen=True)
class _OwnerInCall:
    """The owner as the `Person` of one tool call."""

    owner: Owner
    call_id: str

    async def approve(self, request: Approval) -> bool | None:
        asked = self.owner.question(self.call_id, request.title, approval=request)
        reply = self.owner.reply_to(asked)
        return None if reply is None else reply == YES

    async def answer(self, question: str, choices: Sequence[str]) -> str:
        return self.owner.reply_to(self.owner.question(self.call_id, question, choices)) or ""


def is_settled(claimed: Claim, now: float, may_expire: bool) -> bool:
    """Whether the run's question is answered or has expired, or its proposal has been decided."""
    services = claimed.services
    asked = WaitingQuestions(services.store).of_run(claimed.path)
    if not asked or asked.reply is not None or (may_expire and asked.has_expired(now)):
        return True
    if not asked.proposal:
        return False
    waiting = Proposals(services.vault, services.config).waiting()
    return all(each.id != asked.proposal for each in waiting)


def take_answer(claimed: Claim) -> None:
    """Close the run's question, and keep its outcome for the call that asked. Safe to repeat."""
    store, progress = claimed.services.store, claimed.progress
    questions = WaitingQuestions(store)
    asked = questions.of_run(claimed.path)
    if asked and asked.proposal:
        progress.result = _decide_proposal(claimed, asked)
    elif asked and asked.reply is not None:
        progress.replies.append(Reply(asked.digest, asked.reply, asked.call_id))
    elif asked:
        progress.is_away = True
    progress.waits_for = ""
    with store.transaction():
        questions.remove(claimed.path)
        claimed.save(None)


def _decide_proposal(claimed: Claim, asked: WaitingQuestion) -> ToolResult:
    """Apply the owner's reply to the proposal, unless they have decided it in another way."""
    proposals = Proposals(claimed.services.vault, claimed.services.config)
    failed = ToolResult(asked.call_id, "", "", is_error=True)
    try:
        if proposals.find(asked.proposal).status == "pending":
            if asked.reply == YES:
                proposals.accept(asked.proposal)
            elif asked.reply == NO:
                proposals.reject(asked.proposal)
        status = proposals.find(asked.proposal).status
    except VaultosError:  # its words may name a note beyond the scope
        claimed.reject_proposal(asked, "refused")
        status = "refused"
    if status == "accepted":
        text = f"Done: {asked.text}. The person approved it."
        return replace(
            failed, text=text, is_error=False, sources=asked.changed, removed=asked.removed
        )
    claimed.progress.is_away = status == "pending"
    texts = {
        "pending": "Not done yet: {}. No answer came. It waits as a proposal. Do not repeat it.",
        "rejected": "The person declined: {}. Do not try it another way.",
        "refused": "Not done: {}. A note has changed since, so read it again before you retry.",
    }
    return replace(failed, text=texts[status].format(asked.text))
