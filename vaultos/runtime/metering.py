"""Counts what a turn and its delegates use, and stops them at the profile's limits."""

import logging
from dataclasses import asdict, dataclass, field

from vaultos.agent.events import Emit
from vaultos.agent.messages import AssistantMessage, Usage
from vaultos.agent.model import Model, ModelError, Request
from vaultos.agent.protocols import Limit
from vaultos.providers.spend import Spend
from vaultos.threads import uninterrupted
from vaultos.tools.tool import ToolContext
from vaultos.vault.settings import local_now

log = logging.getLogger(__name__)


class Budget:
    """The steps and money that one turn and its delegates have left, and what they have used."""

    def __init__(self, context: ToolContext) -> None:
        self.usage = Usage()
        self._profile = context.profile
        self._steps_left = context.profile.max_steps
        self._spend = Spend(context.config, context.vault.root)
        self._day = local_now(context.vault).date()

    async def take_step(self) -> Limit | None:
        most, name = self._profile.daily_budget_usd, self._profile.name
        if (
            most is not None
            and await uninterrupted(self._spend.known_cost, self._day, name) >= most
        ):
            return "budget"
        self._steps_left -= 1
        return "max_steps" if self._steps_left < 0 else None

    async def record(self, reply: AssistantMessage) -> None:
        is_first_unknown = reply.usage.cost_usd is None and self.usage.cost_usd is not None
        if is_first_unknown and self._profile.daily_budget_usd is not None:
            log.warning(
                "The price of %s is unknown, so the daily budget cannot count it. "
                "Give its prices in config.toml.",
                reply.model,
            )
        self.usage += reply.usage
        await uninterrupted(
            self._spend.record, self._profile.name, reply.model, reply.usage, self._day
        )


@dataclass
class MeteredModel:
    """A model whose every call is counted and shown to the hooks."""

    model: Model
    budget: Budget
    context: ToolContext
    _calls: int = field(default=0, init=False)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def context_window(self) -> int:
        return self.model.context_window

    async def reply(self, request: Request, emit: Emit) -> AssistantMessage:
        self._calls += 1
        hooks = self.context.hooks
        provider, _, model = self.name.partition("/")
        about = {
            "session_id": self.context.turn.session,
            "model": model,
            "provider": provider,
            "api_call_count": self._calls,
        }
        await hooks.call("pre_api_request", request=request, **about)
        try:
            reply = await self.model.reply(request, emit)
        except ModelError as error:
            status = getattr(error.__cause__, "status_code", None)
            await hooks.call("api_request_error", error=error, status_code=status, **about)
            raise
        await self.budget.record(reply)
        await hooks.call("post_api_request", response=reply, usage=asdict(reply.usage), **about)
        return reply

    async def close(self) -> None:
        """The agent closes the model, which outlives the turn."""
