"""Reminders: jobs whose text is sent as it is, with no model.

This module says when one needs no approval, and delivers one that reached no chat.
"""

import logging
import re

from vaultos.agent.messages import UserMessage
from vaultos.errors import VaultosError
from vaultos.jobs import desktop
from vaultos.jobs.job import Job
from vaultos.jobs.services import Services
from vaultos.profiles.profile import load_profile
from vaultos.tools.tool import ToolContext
from vaultos.vault.edits import daily
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.sync_copies import words_of
from vaultos.vault.syntax.active_content import escape_active

log = logging.getLogger(__name__)

# The word for it in some widely spoken languages. In another, the person may be asked once more.
_REMIND = re.compile(
    "remind|erinner|rappel|recu[eé]rd|record[aá](?:r|torio)|ricord|promemoria|lembr|herinner|påminn"
    "|påmind|muistut|przypom|připom|hatırlat|напом|нагад|提醒|リマインド|알림",
    re.IGNORECASE,
)


def is_asked_for(context: ToolContext, text: str = "") -> bool:
    """Whether the person evidently asked to set a reminder with this text, or to cancel one.

    A page or a note can steer the model, so the evidence must be in what the person typed.
    """
    from vaultos.tools.addresses import written_in

    messages = [e for e in context.history if isinstance(e, UserMessage) and e.text]
    if context.parent or context.profile.in_group or not (messages and messages[-1].typed):
        return False
    # The last message may only answer "When?".
    typed = "\n".join(context.typed_text[-2:])
    if not context.typed_urls.issuperset(written_in(text)):
        return False
    words = set(words_of(text))
    if words and words <= set(words_of(typed)):
        return True
    return bool(_REMIND.search(typed)) and not context.has_read_outside_text


def deliver_locally(services: Services, job: Job, text: str, key: str) -> list[str]:
    """Show a reminder on the desktop, and add it to the daily note. Return any problem.

    Once it is in the note, another call with this `key` does nothing.
    """
    vault, config = services.vault, services.config
    journal, text, key = Journal(vault, config), config.redact(text), f"reminder:{key}"
    if journal.applied(key) is not None:
        return []
    is_shown = desktop.notify("vaultos", text)
    try:
        # Another profile may read the daily note, and must learn nothing of one that is kept apart.
        scope = load_profile(vault, config, job.profile).scope
        if not scope.permits_writing(daily.daily_path(vault)):
            text = "A reminder is due. `vaultos job list` shows it."
        turn = Turn("Reminder", "job")
        journal.perform(lambda: daily.capture(vault, escape_active(text)), turn, key)
    except VaultosError as error:
        log.warning("A reminder could not be added to the daily note: %s", error)
        return [] if is_shown else [str(error)]
    return []
