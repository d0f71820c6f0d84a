"""Counts what a turn and its delegates use, and stops them at the profile's limits."""

import logging
from dataclasses import asdict, dataclass, field, replace

from vaultos.agent.events import Emit
from vaultos.agent.messages import AssistantMessage, Usage
from vaultos.agent.model import Charge, Model, ModelError, Request
from vaultos.agent.protocols import Limit
from vaultos.providers.spend import ASSUMED_PRICE, Spend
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
        self._has_warned = False

    async def take_step(self) -> Limit | None:
        most, name = self._profile.daily_budget_usd, self._profile.name
        if most is not None and await uninterrupted(self._spend.has_reached, most, self._day, name):
            return "budget"
        self._steps_left -= 1
        return "max_steps" if self._steps_left < 0 else None

    async def record(self, charge: Charge) -> None:
        model, usage, estimate = charge.model, charge.usage, charge.estimate_usd
        is_unpriced = usage.cost_usd is None and estimate is None
        if is_unpriced and not self._has_warned and self._profile.daily_budget_usd is not None:
            self._has_warned = True
            log.warning(
                "The price of %s is unknown, so the daily budget assumes a high one: $%g in and "
                "$%g out for a million tokens. Give its prices in config.toml.",
                model,
                ASSUMED_PRICE.input,
                ASSUMED_PRICE.output,
            )
        self.usage += usage
        await uninterrupted(
            self._spend.record, self._profile.name, model, usage, self._day, estimate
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
            reply = await self._counted_reply(request, emit)
        except ModelError as error:
            status = getattr(error.__cause__, "status_code", None)
            await hooks.call("api_request_error", error=error, status_code=status, **about)
            raise
        await hooks.call("post_api_request", response=reply, usage=asdict(reply.usage), **about)
        return reply

    async def _counted_reply(self, request: Request, emit: Emit) -> AssistantMessage:
        """The reply, whose cost includes the known cost of those that were discarded for it."""
        discarded: list[Charge] = []
        try:
            reply = await self.model.reply(replace(request, on_discarded=discarded.append), emit)
        finally:
            for charge in discarded:
                await self.budget.record(charge)
        await self.budget.record(Charge(reply.model, reply.usage))
        wasted = sum(charge.usage.cost_usd or 0 for charge in discarded)
        return replace(reply, usage=reply.usage + Usage(cost_usd=wasted))

    async def close(self) -> None:
        """The agent closes the model, which outlives the turn."""
