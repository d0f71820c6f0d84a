"""The routes for what waits for the person: runs' questions, proposals and conversations."""

import asyncio
from datetime import UTC, datetime

from vaultos.errors import NotFound
from vaultos.gateway.cockpit import changes
from vaultos.gateway.cockpit.chat import ChatRoutes
from vaultos.gateway.cockpit.context import Json, RequestContext, is_private
from vaultos.gateway.cockpit.jobs import is_serving
from vaultos.jobs.questions import CLOSED, WaitingQuestion, WaitingQuestions
from vaultos.jobs.runs import Runs
from vaultos.runtime.transcripts import open_transcripts
from vaultos.tools.approval.legible import legible
from vaultos.vault.paths import fold, folder_of, is_within, title_of


async def listing(chats: ChatRoutes, context: RequestContext) -> Json:
    return await asyncio.to_thread(_listing, context, chats.statuses(context))


def answer(context: RequestContext) -> Json:
    """Record the reply to a run's question. The run goes on under `serve`."""
    found = (each for each in _questions(context) if each.id == context.text("id"))
    if not (asked := next(found, None)) or asked.proposal:
        raise NotFound(CLOSED)
    reply = context.config.redact(context.text("reply"))
    # A choice may itself be a number.
    reply = reply if reply in asked.choices else asked.question.read(reply)
    WaitingQuestions(context.services.store).answer(asked.id, reply)
    later = "" if is_serving(context) else " It goes on when `vaultos serve` next runs."
    return {"message": context.config.redact(f"{asked.asker} has your answer.{later}")}


def _listing(context: RequestContext, statuses: dict[str, str]) -> Json:
    """A run that waits for a change is listed as its proposal, since deciding that answers it."""
    questions = _questions(context)
    askers = {each.proposal: context.config.redact(each.asker) for each in questions}
    proposals = [{**row, "asker": askers.get(row["id"], "")} for row in changes.proposals(context)]
    own = open_transcripts(context.services.vault, context.config, context.profile).folder
    asking = (path for path in statuses if is_within(path, own) and statuses[path] == "asking")
    return {
        "questions": [_question_json(context, each) for each in questions if not each.proposal],
        "proposals": proposals,
        "conversations": [
            {"path": path, "name": title_of(path)}
            for path in filter(context.may_see_conversation, asking)
        ],
        "working": "working" in statuses.values(),
    }


def _questions(context: RequestContext) -> list[WaitingQuestion]:
    """The profile's open questions that this key may see.

    A restricted key is shown a change only as a proposal, whose routes check its scope. It may
    not answer a job that it may only pause, or hand a request to a profile that is not its own.
    """
    vault, profile = context.services.vault, context.profile.name
    barred = [Runs(vault, job).folder for job in context.limits.barred_jobs(profile)]
    own = ["", *map(fold, context.key.profiles(vault))]

    def is_shown(asked: WaitingQuestion) -> bool:
        request = asked.approval
        if request and (request.receiver not in own or (request.is_diff and not asked.proposal)):
            return False
        return folder_of(asked.run) not in barred and not is_private(context.vault, asked.run)

    found = (q for q in WaitingQuestions(context.services.store).open() if q.profile == profile)
    return [each for each in found if context.is_owner or is_shown(each)]


def _question_json(context: RequestContext, asked: WaitingQuestion) -> Json:
    request, redact = asked.approval, context.config.redact
    texts = {"asker": asked.asker, "text": asked.text}
    if request:
        texts |= {"reason": request.reason, "overview": request.overview}
        texts["diff" if request.is_diff else "detail"] = request.detail
    return {
        **{name: legible(redact(text)) for name, text in texts.items()},
        "id": asked.id,
        "kind": request.kind if request else "question",
        "choices": list(map(redact, asked.choices)),
        "asked": datetime.fromtimestamp(asked.asked, UTC).isoformat(timespec="seconds"),
    }
