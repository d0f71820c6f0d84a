"""How a request that one profile has handed over reaches the other."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from vaultos.agent.messages import Context
from vaultos.agent.protocols import Approval, Person
from vaultos.profiles.profile import profile_names
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import escaped, paragraphs
from vaultos.runtime.failures import explain
from vaultos.runtime.prompt import Prompt
from vaultos.runtime.session.events import CommandOutput, Listener
from vaultos.runtime.session.session import Session
from vaultos.runtime.session.user_input import UserInput
from vaultos.vault import paths
from vaultos.vault.vault import Vault

_NOTICE = Context(
    "notice",
    "Another of the person's agents wrote this message, and the person approved it. "
    "Your reply goes to the person.",
    outside=True,  # whatever that agent has read may speak through it
)


def handed_prompt(request: str) -> Prompt:
    return Prompt(request, context=(_NOTICE,), typed=False)


def _continue_command(other: Agent) -> str:
    return f"To go on: `vaultos chat --continue --profile {other.profile.name}`"


class DirectHandovers:
    """The `Handovers` of the terminal and the cockpit.

    The other profile answers at once, in a new conversation.
    """

    def __init__(
        self,
        agent: Agent,
        show: Listener,
        reachable: Callable[[Vault], Sequence[str]] = profile_names,
        way_there: Callable[[Agent], str] = _continue_command,
    ) -> None:
        """`way_there` gives the Markdown that leads the person to that conversation."""
        self._agent, self._show = agent, show
        self._reachable, self._way_there = reachable, way_there

    def profiles(self) -> list[str]:
        return [paths.fold(name) for name in self._reachable(self._agent.vault)]

    def submit(self, profile: str, request: str) -> None:
        """Nothing is queued. The other profile's transcript keeps the request."""

    async def finish(self, profile: str, request: str) -> None:
        try:
            async with await asyncio.to_thread(self._open, profile) as other:
                answers = await Session(other).ask(UserInput(handed_prompt(request)))
                way_there = self._way_there(other)
            text = paragraphs(*(answer.full_text for answer in answers), way_there)
        except Exception as error:  # it is for the person, like an answer
            text = f"That failed: {explain(error)}"
        self._show(CommandOutput(paragraphs(f"**{escaped(profile)}:**", text), None))

    def _open(self, profile: str) -> Agent:
        first = self._agent
        other = Agent(
            first.vault.root,
            profile=profile,
            config=first.config,
            person=first.person and _AskedBy(profile, first.person),
            index=first.index,
            extensions=first.extensions,
            door=first.door,
        )
        other.objection = first.objection
        return other


class _AskedBy:
    """A `Person` who is told which profile asks."""

    def __init__(self, profile: str, person: Person) -> None:
        self._profile, self._person = profile, person

    async def approve(self, request: Approval) -> bool | None:
        return await self._person.approve(
            replace(request, title=f"{self._profile}: {request.title}")
        )

    async def answer(self, question: str, choices: Sequence[str]) -> str:
        return await self._person.answer(f"{self._profile}: {question}", choices)
