"""What the device keeps about an unfinished run, beside its transcript, so that it can go on."""

from dataclasses import dataclass, field
from typing import Any, Literal

from vaultos.agent.messages import ToolResult


@dataclass
class Reply:
    """The owner's reply to one question. It serves one call."""

    digest: str  # of the question
    text: str
    call_id: str  # of the call that asked, or has used it
    is_used: bool = False


@dataclass
class GivenCard:
    """The card that a run works."""

    id: str
    lines: tuple[str, ...]  # as they were when it was given


@dataclass
class Progress:
    """How far a run has come. The field names are stored."""

    card: GivenCard | None = None
    read_only: bool = False
    prompt_digest: str = ""  # by which its job is found after a rename
    was_enabled: bool = False  # if so, pausing the job stops this run
    resumes: bool = False  # after a stop, as does a card's run and any that has waited
    pages: dict[str, str] = field(default_factory=dict)  # the versions of pages that it was shown
    checkpoint: dict[str, Any] = field(default_factory=dict)

    waits_for: Literal["", "answer", "budget"] = ""
    budget_waits: int = 0
    is_paused: bool = False  # the transcript's unanswered calls have had no effect
    is_away: bool = False  # a question went unanswered, so no other is asked
    replies: list[Reply] = field(default_factory=list)
    result: ToolResult | None = None  # of the call that waited for a proposal
