"""What a door sends to a session, and the checkpoint that lets it survive a restart."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vaultos.agent.events import Emit
from vaultos.agent.messages import AssistantMessage, Entry, Prefix, UserMessage
from vaultos.errors import VaultosError
from vaultos.runtime.agent import Agent
from vaultos.runtime.answer import Answer, whole_replies
from vaultos.runtime.prompt import Prompt
from vaultos.threads import uninterrupted

MAX_STARTS = 5


@dataclass(eq=False)
class UserInput:
    """A message or a slash command, as a door sends it. Two with the same words are distinct."""

    prompt: Prompt
    literal: bool = False  # never a command, as is right for text that the person did not type
    may_steer: bool = True  # False if it needs a turn of its own
    # Makes the prompt when its turn comes, as by downloading attachments. It is given the prompt
    # that the message's command made, if it is one.
    load: Callable[[Agent, Prompt | None], Awaitable[Prompt]] | None = None
    checkpoint: "Checkpoint | None" = None
    notices: Sequence[str] = ()  # told when its turn comes, such as what could not be attached

    @property
    def can_steer(self) -> bool:
        prompt = self.prompt
        is_plain = bool(prompt.text.strip()) and not (prompt.images or prompt.context)
        return self.may_steer and is_plain


@dataclass
class Checkpoint:
    """How far a message has come, for a door that sends it again after a restart.

    The message's place in its transcript is saved before it is written there. So it is recorded
    once, however often it is sent, and its turn goes on from where it was cut off.
    """

    progress: dict[str, Any]
    save: Callable[[], None]  # puts `progress` on disk

    def begin_command(self) -> None:
        """Refuse a second run: a second /undo would take back a second turn."""
        if self.progress.get("began"):
            raise VaultosError(
                "vaultos was stopped during that command. Check, then send it again."
            )
        self.progress["began"] = True
        self.save()

    def begin_turn(self, agent: Agent, title: str, emit: Emit) -> list[Entry]:
        """Put the agent in the message's transcript. Returns what it has from the message on."""
        self.progress["starts"] = self.progress.get("starts", 0) + 1
        if self.progress["starts"] > MAX_STARTS:
            raise VaultosError(
                f"vaultos was stopped {MAX_STARTS} times while answering. Ask again."
            )
        if place := self.progress.get("mark"):
            agent.reopen(place["session"])
            starts = message_starts(entries := agent.entries())
            if self.is_recorded(agent.session, len(starts)):
                self.save()
                return entries[starts[place["after"]] :]
        agent.begin(title, emit)
        self.reserve(agent.session, len(message_starts(agent.entries())))
        return []

    def reserve(self, transcript: str, after: int) -> None:
        """Save that the message will follow that many of the person's in the transcript."""
        self.progress["mark"] = {"session": transcript, "after": after}
        self.save()

    def release(self) -> None:
        """Give up a place that the message never took, since another will now take it."""
        if self.progress.pop("mark", None):
            self.save()

    def is_recorded(self, transcript: str, count: int) -> bool:
        """Whether it is among the `count` messages that the person has in this transcript."""
        place = self.progress.get("mark")
        return bool(place and place["session"] == transcript and place["after"] < count)


def message_starts(entries: Sequence[Entry]) -> list[int]:
    """Where the person's messages are. Notices and delegates' reports have no text."""
    return [at for at, e in enumerate(entries) if isinstance(e, UserMessage) and e.text]


async def finish_turn(agent: Agent, recorded: Sequence[Entry], emit: Emit) -> Answer:
    """The answer of a turn that a restart cut off. The model is asked only if it had not ended."""
    hooks = agent.extensions.hooks.for_profile(agent.profile.name)
    # Such a hook has seen none of the earlier replies.
    earlier = () if hooks.has("transform_llm_output") else whole_replies(recorded)
    last = [entry for entry in recorded if not isinstance(entry, Prefix)][-1]
    if not isinstance(last, AssistantMessage) or last.calls or last.stop == "interrupted":
        answer = await agent.ask("", emit)
        return replace(answer, earlier=(*earlier, *answer.earlier))
    about = {"session_id": agent.session, "model": agent.model_name, "platform": agent.door}
    text = await hooks.transform("transform_llm_output", "response_text", last.text, **about)
    before = earlier[:-1] if last.text.strip() else earlier
    answer = Answer(text, last.stop, agent.session, model=agent.model_name, earlier=before)
    return answer.with_origin(await uninterrupted(agent.entries))
