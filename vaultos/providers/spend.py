"""The prices of tokens, and the record of what each profile has spent."""

import importlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from threading import Lock

from filelock import FileLock

from vaultos.agent import tokens
from vaultos.agent.messages import Usage
from vaultos.agent.model import Charge, Request
from vaultos.config import Config
from vaultos.config.folders import make_private_folder

_TOKENS_A_SECOND = 200
_MOST_UNSEEN_TOKENS = 32_000


@dataclass
class _DayTotals:
    """The sums of a day's file, up to the `size` that has been read."""

    size: int = 0
    sums: dict[tuple[str, str, bool], Usage] = field(default_factory=dict)  # profile, model, priced
    estimates: dict[str, float] = field(default_factory=dict)  # by profile


class Spend:
    """The usage of every reply, on the device: a file for each day, and a line for each reply.

    Any number of processes may record and read at once. A day is a date, or its ISO text.
    """

    def __init__(self, config: Config, vault_root: Path) -> None:
        self._folder = config.data_folder(vault_root) / "spend"
        self._days: dict[str, _DayTotals] = {}
        self._reading = Lock()

    def record(
        self,
        profile: str,
        model: str,
        usage: Usage,
        day: date | str,
        estimate_usd: float | None = None,
    ) -> None:
        estimate = {"estimate_usd": estimate_usd} if estimate_usd else {}
        # The line break comes first, so that a line torn by a crash cannot spoil the next.
        line = "\n" + json.dumps({"profile": profile, "model": model, **vars(usage), **estimate})
        make_private_folder(self._folder)
        with FileLock(self._folder / ".lock", mode=0o600):
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with open(os.open(self._path(day), flags, 0o600), "wb") as file:
                file.write(line.encode())

    def total(self, day: date | str, profile: str | None = None) -> Usage:
        """The day's usage. Its cost is None if any reply's was unknown."""
        return sum(self.by_model(day, profile).values(), Usage())

    def known_cost(self, day: date | str, profile: str | None = None, model: str = "") -> float:
        """The cost of the replies that have a price: the least that the day, or a model, cost."""
        sums = self._sums(day, profile)
        return sum(usage.cost_usd or 0.0 for name, usage in sums if model in ("", name))

    def estimated_cost(self, day: date | str, profile: str | None = None) -> float:
        """A guess, on the high side, at the cost of all the other replies."""
        with self._reading:
            estimates = self._totals(day).estimates
            return sum((cost for who, cost in estimates.items() if profile in (None, who)), 0.0)

    def has_reached(self, budget: float | None, day: date | str, profile: str) -> bool:
        """Whether a profile's daily budget is spent. Estimated costs count too."""
        if budget is None:
            return False
        return self.known_cost(day, profile) + self.estimated_cost(day, profile) >= budget

    def by_model(self, day: date | str, profile: str | None = None) -> dict[str, Usage]:
        totals: dict[str, Usage] = {}
        for model, usage in self._sums(day, profile):
            totals[model] = totals.get(model, Usage()) + usage
        return totals

    def _path(self, day: date | str) -> Path:
        return self._folder / f"{str(day)[:10]}.jsonl"

    def _sums(self, day: date | str, profile: str | None) -> list[tuple[str, Usage]]:
        with self._reading:
            sums = list(self._totals(day).sums.items())
        return [(model, usage) for (who, model, _), usage in sums if profile in (None, who)]

    def _totals(self, day: date | str) -> _DayTotals:
        path = self._path(day)
        state = self._days.setdefault(path.name, _DayTotals())
        size = path.stat().st_size if path.exists() else 0
        if size < state.size:
            state = self._days[path.name] = _DayTotals()
        if size > state.size:
            self._read_new_lines(path, state)
        return state

    def _read_new_lines(self, path: Path, state: _DayTotals) -> None:
        with FileLock(self._folder / ".lock", mode=0o600), path.open("rb") as file:
            file.seek(state.size)
            data = file.read()
        state.size += len(data)
        for line in data.split(b"\n"):
            with suppress(ValueError, TypeError, KeyError, AttributeError):
                row = json.loads(line)
                who, model = row.pop("profile"), row.pop("model")
                estimate, usage = row.pop("estimate_usd", None), Usage(**row)
                key = (who, model, usage.cost_usd is not None)
                state.sums[key] = state.sums.get(key, Usage()) + usage
                if usage.cost_usd is None:
                    estimate = estimate or ASSUMED_PRICE.of(usage)
                    state.estimates[who] = state.estimates.get(who, 0.0) + estimate


@dataclass(frozen=True)
class Price:
    """A model's prices, in dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def of(self, usage: Usage) -> float:
        fresh = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        return (
            fresh * self.input
            + usage.output_tokens * self.output
            + usage.cache_read_tokens * self.cache_read
            + usage.cache_write_tokens * self.cache_write
        ) / 1_000_000


@dataclass(frozen=True)
class ListPrice:
    """A model's price in the installed copy of genai-prices. Nothing is fetched."""

    price_list_name: str
    model_id: str

    def load(self) -> None:
        importlib.import_module("genai_prices.data")

    def of(self, usage: Usage) -> float | None:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        try:
            found = genai_prices.calc_price(counts, self.model_id, provider_id=self.price_list_name)
        except (LookupError, ValueError):  # not listed, or counts that do not add up
            return None
        return float(found.total_price) or None  # the list has entries with no prices


FREE = Price(0, 0, 0, 0)
ASSUMED_PRICE = Price(15, 75, 15, 18.75)  # for a budget, where the price is unknown; few cost more


def unfinished_charge(
    model: str, price: Price | ListPrice | None, request: Request, seen: Usage, seconds: float
) -> Charge:
    """The charge for a reply that broke off after that long, before its provider gave the count.

    The estimate has none of the prompt cached, and a model that thought unseen all the while.
    """
    read = max(seen.input_tokens, tokens.count_request(request))
    unseen = min(int(seconds * _TOKENS_A_SECOND), request.max_tokens or _MOST_UNSEEN_TOKENS)
    most = Usage(read, max(seen.output_tokens, unseen), cache_write_tokens=read)
    estimate = price.of(most) if price else None
    estimate = ASSUMED_PRICE.of(most) if estimate is None else estimate
    return Charge(
        model, Usage(read, seen.output_tokens, cost_usd=None if estimate else 0.0), estimate
    )
