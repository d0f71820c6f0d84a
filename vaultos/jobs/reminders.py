"""When a reminder, a job whose text is sent as it is, needs no approval."""

import re

from vaultos.agent.messages import UserMessage
from vaultos.tools.tool import ToolContext
from vaultos.vault.sync_copies import words_of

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
