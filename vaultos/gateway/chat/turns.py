"""A turn that survives a kill: its message is recorded once, and the turn goes on from there."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from vaultos.agent.events import Emit, ignore
from vaultos.agent.messages import AssistantMessage, Context, Entry, Prefix, UserMessage
from vaultos.agent.transcript.store import Transcript
from vaultos.errors import VaultosError
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer
from vaultos.runtime.commands.command import paragraphs

MOST_STARTS = 5

# A mark says where a message belongs: {"session": the transcript, "after": how many come before}.
Mark = dict[str, Any]


@dataclass(frozen=True)
class Prompt:
    text: str
    images: Sequence[str] = ()
    context: Sequence[Context] = ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(values: dict[str, Any]) -> "Prompt":
        context = [Context(**{**c, "sources": tuple(c["sources"])}) for c in values["context"]]
        return Prompt(values["text"], values["images"], context)


def reopen(agent: Agent, session: str) -> bool:
    """Go on in this transcript, wherever it is now, unless it has been deleted."""
    session = agent.sessions.follow(session)
    if not session or agent.session != session:
        agent.transcript = Transcript(agent.sessions.home, session) if session else None
    return bool(session)


def messages_in(agent: Agent) -> int:
    return len(_starts(agent.entries()))


def is_recorded(agent: Agent, mark: Mark | None) -> bool:
    return bool(mark and mark["session"] == agent.session and mark["after"] < messages_in(agent))


async def ask_once(
    agent: Agent,
    prompt: Prompt,
    progress: dict[str, Any],
    save: Callable[[], None],
    emit: Emit = ignore,
) -> str:
    """The reply, with its warnings. `save` must put `progress` on disk, for the next call."""
    progress["starts"] = progress.get("starts", 0) + 1
    if progress["starts"] > MOST_STARTS:
        raise VaultosError(f"vaultos was stopped {MOST_STARTS} times while answering. Ask again.")
    if mark := progress.get("mark"):
        reopen(agent, mark["session"])
    if not is_recorded(agent, mark):
        agent.begin(prompt.text, emit)
        progress["mark"] = {"session": agent.session, "after": messages_in(agent)}
        save()
        return await ask(agent, prompt, emit)
    save()
    entries = agent.entries()
    start = _starts(entries)[progress["mark"]["after"]]
    last = [entry for entry in entries if not isinstance(entry, Prefix)][-1]
    if not isinstance(last, AssistantMessage) or last.stop in ("calls", "interrupted"):
        return await ask(agent, Prompt(""), emit, start)
    about = {"session_id": agent.session, "model": agent.model_name, "platform": agent.door}
    hooks = agent.extensions.hooks
    text = await hooks.transform("transform_llm_output", "response_text", last.text, **about)
    return _reply(agent, Answer(text, last.stop), start)


async def ask(agent: Agent, prompt: Prompt, emit: Emit, start: int | None = None) -> str:
    start = len(agent.entries()) if start is None else start
    answer = await agent.ask(prompt.text, emit, prompt.images, prompt.context)
    return _reply(agent, answer, start)


def _reply(agent: Agent, answer: Answer, start: int) -> str:
    """A turn that was steered or cut off has several replies, and the person gets them all."""
    replies = [e for e in agent.entries()[start:] if isinstance(e, AssistantMessage)]
    said = [reply for reply in replies if reply.text.strip()]
    earlier = [reply.text for reply in said[:-1] if not reply.calls]
    if agent.extensions.hooks.has("transform_llm_output"):
        earlier = []  # the hook has seen only the last one
    return (
        paragraphs(*earlier, answer.text.strip(), *answer.warnings) or "The model gave no answer."
    )


def _starts(entries: Sequence[Entry]) -> list[int]:
    """Where the person's messages are. Notices and delegates' reports have no text."""
    return [at for at, e in enumerate(entries) if isinstance(e, UserMessage) and e.text]
