"""The toolset `handover`, by which one profile passes a request to another. The door carries it."""

import asyncio

from vaultos.agent.protocols import Approval
from vaultos.config import Config
from vaultos.errors import Forbidden, NotFound, UsageError
from vaultos.tools.approval.outgoing import send_once
from vaultos.tools.tool import ToolContext, Toolset, tool
from vaultos.vault import paths

TOOLSET = "handover"

_REASON = "That profile gets this text and nothing else. It answers you, and not this agent."


@tool()
async def hand_over(context: ToolContext, profile: str, request: str, again: bool = False) -> str:
    """Pass a request to another of the person's agents, named as they name it, once they approve.
    It sees only `request`, and answers them, not you."""
    handovers, receiver, text = context.handovers, paths.fold(profile.strip()), request.strip()
    if not handovers or context.parent:
        raise Forbidden("Nothing can be handed over from here. Tell the person what to ask.")
    if not text:
        raise UsageError("The request is empty. Write all that the other agent must know.")
    if receiver == paths.fold(context.profile.name):
        raise UsageError("That is you. Do it yourself.")
    if receiver not in await asyncio.to_thread(handovers.profiles):
        raise NotFound("No profile of that name can be reached from here. Ask for its name.")

    def submit() -> str:
        handovers.submit(receiver, text)
        return f"Handed to {receiver}. It answers the person itself, and you will not see that."

    title, detail = f"Hand this to {receiver}", f"To: {receiver}\n\n{text}"
    question = Approval("send", title, _REASON, detail, receiver=receiver)
    outcome = await send_once(context, question, submit, again)
    await handovers.finish(receiver, text)
    return outcome


def toolsets(config: Config) -> list[Toolset]:
    return [Toolset(TOOLSET, "ask another profile", [hand_over], on_demand=True)]
