"""The routes for the sidebar and the spend view: profiles, past conversations and costs."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from itertools import islice

from vaultos.agent.messages import Usage
from vaultos.agent.transcript.store import summaries
from vaultos.errors import VaultosError
from vaultos.gateway.cockpit import changes, voice
from vaultos.gateway.cockpit.chat import ChatRoutes
from vaultos.gateway.cockpit.context import USE, Json, RequestContext
from vaultos.gateway.http.errors import HttpError
from vaultos.index.types import SearchRequest
from vaultos.memory.conversations import index_of, search_conversations
from vaultos.providers.spend import Spend
from vaultos.runtime.transcripts import open_transcripts
from vaultos.vault.journal import Journal
from vaultos.vault.settings import local_now


def overview(context: RequestContext) -> Json:
    """Describe the vault and the chosen profile.

    A profile that cannot be loaded is reported as a `problem`, so that the person can choose
    another.
    """
    if USE not in context.key.uses:
        advice = f"Add '{USE}' to its 'may' in config.toml."
        raise HttpError(403, "forbidden", f"This key is not for the cockpit. {advice}")
    if not _has_profile(context):
        # `init` may be half-way, and the page must not move to whichever profile it wrote first.
        with suppress(VaultosError):
            Journal(context.services.vault, context.config).wait_for_writer()
    names = context.key.profiles(context.services.vault)
    if names and context.text("profile") not in names:
        context = replace(context, parameters={"profile": names[0]})
    about = {
        "vault": context.services.root.name,
        "profiles": names,
        "profile": context.text("profile"),
    }
    try:
        more = {
            "description": context.profile.description,
            "waiting": len(changes.waiting(context)),
        }
        return {**about, **more, "speech": voice.problems(context.config)}
    except VaultosError as error:
        return {**about, "problem": context.config.redact(str(error))}


def _has_profile(context: RequestContext) -> bool:
    try:
        return bool(context.profile)
    except VaultosError:
        return False


def conversations(chats: ChatRoutes, context: RequestContext) -> Json:
    """List the latest conversations, or those that match the query."""
    transcripts = open_transcripts(context.services.vault, context.config, context.profile)
    limit, redact = context.integer("limit", 30, 1000), context.config.redact
    if query := context.text("query").strip():
        scope = None if context.is_owner else context.profile.scope
        request = SearchRequest(query, limit + 1, scope=scope, within=(transcripts.folder,))
        with index_of(
            transcripts.home, context.services.vault, context.config, context.services.index
        ) as index:
            matches = search_conversations(index, transcripts.home, request).found
        matches = [each for each in matches if context.may_see_conversation(each.path)]
        rows = [{"path": m.path, "name": m.name, "snippet": redact(m.snippet)} for m in matches]
    else:
        not_jobs = (each for each in summaries(transcripts) if each.door != "job")
        found = islice(
            (each for each in not_jobs if context.may_see_conversation(each.path)), limit + 1
        )
        rows = [{"path": each.path, "name": each.name} for each in found]
    statuses = chats.statuses(context)
    rows = [{**row, "status": statuses.get(row["path"], "")} for row in rows]
    return {"conversations": rows[:limit], "more": len(rows) > limit}


def spend(context: RequestContext) -> Json:
    """The usage by day, and by model for those days and for today.

    `cost_usd` is null if any reply had no price, and `known_cost_usd` is what the others cost.
    """
    records, name = Spend(context.config, context.services.root), context.profile.name
    today = local_now(context.vault).date()
    days = [today - timedelta(back) for back in reversed(range(context.integer("days", 30, 366)))]

    def by_model(days: list[date]) -> list[Json]:
        used: dict[str, Usage] = defaultdict(Usage)
        known: dict[str, float] = defaultdict(float)
        for day in days:
            for model, usage in records.by_model(day, name).items():
                used[model] += usage
                known[model] += records.known_cost(day, name, model)
        return [{"model": m, **vars(used[m]), "known_cost_usd": known[m]} for m in sorted(used)]

    def total(day: date) -> Json:
        known = records.known_cost(day, name)
        return {"day": day, **vars(records.total(day, name)), "known_cost_usd": known}

    return {
        "days": list(map(total, days)),
        "models": by_model(days),
        "today": by_model([today]),
        "budget": context.profile.daily_budget_usd,
    }
