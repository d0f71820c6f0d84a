"""Whom a job's note names in `deliver`."""

from vaultos.fields import Fields
from vaultos.vault import paths
from vaultos.vault.syntax.note import Note

OWNER = "me"  # the owner alone, on each of the profile's gateways
EVERYWHERE = "all"  # every target that the profile has
NOWHERE = "none"

# Version 0.1 wrote `all` into its starter jobs and its reminders, which nobody had chosen. They
# are known by these words, which today's no longer have, so no note has to be rewritten.
_PRESET_WORDS = (
    "Tick `enabled` to switch this job on. It runs while `vaultos serve` does.",
    "Remind me of this now, in a sentence or two, and do nothing else:",
)
_STARTERS = ("morning briefing", "evening check-in", "weekly review")


def targets_of(note: Note, fields: Fields) -> tuple[str, ...]:
    named = fields.names("deliver")
    if named is None or (named == [EVERYWHERE] and _is_preset(note, fields)):
        return (OWNER,)
    return tuple(each for each in dict.fromkeys(named) if each.lower() not in ("local", NOWHERE))


def _is_preset(note: Note, fields: Fields) -> bool:
    # A starter job whose comment was deleted still has its name and its `catch_up`.
    is_starter = paths.fold(note.title) in _STARTERS and fields.get("catch_up") is not None
    has_words = any(words in note.body for words in _PRESET_WORDS)
    return has_words or (is_starter and "%%" not in note.body)
