"""What frames the page: profiles, past conversations and spend."""

from datetime import timedelta
from itertools import islice

from vaultos.agent.messages import Usage
from vaultos.agent.transcript.store import summaries
from vaultos.errors import VaultosError
from vaultos.gateway.cockpit import changes, voice
from vaultos.gateway.cockpit.chat import Chats
from vaultos.gateway.cockpit.context import USE, Desk, Json
from vaultos.gateway.http.errors import Refusal
from vaultos.index.types import SearchRequest
from vaultos.memory.conversations import index_of, search_conversations
from vaultos.providers.spend import Spend
from vaultos.runtime.transcripts import open_transcripts
from vaultos.vault.settings import local_now


def overview(desk: Desk) -> Json:
    """A profile that cannot be loaded must not keep the person from choosing another."""
    if USE not in desk.key.uses:
        advice = f"Add '{USE}' to its 'may' in config.toml."
        raise Refusal(403, "forbidden", f"This key is not for the cockpit. {advice}")
    names = desk.key.profiles(desk.hub.vault)
    if names and desk.text("profile") not in names:
        desk.given["profile"] = names[0]
    about = {"vault": desk.hub.root.name, "profiles": names, "profile": desk.text("profile")}
    try:
        more = {"description": desk.profile.description, "waiting": len(changes.waiting(desk))}
        return {**about, **more, "speech": voice.problems(desk.config)}
    except VaultosError as error:
        return {**about, "problem": desk.config.redact(str(error))}


def conversations(chats: Chats, desk: Desk) -> Json:
    """The latest, or those in which the query was said."""
    transcripts = open_transcripts(desk.hub.vault, desk.config, desk.profile)
    limit, redact = desk.count("limit", 30, 1000), desk.config.redact
    if query := desk.text("query").strip():
        scope = None if desk.is_owner else desk.profile.scope
        request = SearchRequest(query, limit + 1, scope=scope, within=(transcripts.folder,))
        with index_of(transcripts.home, desk.hub.vault, desk.config, desk.hub.index) as index:
            matches = search_conversations(index, transcripts.home, request).found
        rows = [{"path": m.path, "name": m.name, "snippet": redact(m.snippet)} for m in matches]
    else:
        talks = (each for each in summaries(transcripts) if each.door != "job")
        found = islice((each for each in talks if desk.may_see_conversation(each.path)), limit + 1)
        rows = [{"path": each.path, "name": each.name} for each in found]
    doing = chats.doing(desk)
    rows = [{**row, "doing": doing.get(row["path"], "")} for row in rows]
    return {"conversations": rows[:limit], "more": len(rows) > limit}


def spend(desk: Desk) -> Json:
    records, name = Spend(desk.config, desk.hub.root), desk.profile.name
    today, days = local_now(desk.vault).date(), []
    models: dict[str, Usage] = {}
    for back in reversed(range(desk.count("days", 30, 366))):
        day = today - timedelta(back)
        used = vars(records.total(day, name))
        days.append({"day": day, **used, "known_cost_usd": records.known_cost(day, name)})
        for model, usage in records.by_model(day, name).items():
            models[model] = models.get(model, Usage()) + usage
    rows = [{"model": model, **vars(usage)} for model, usage in sorted(models.items())]
    return {"days": days, "models": rows, "budget": desk.profile.daily_budget_usd}
