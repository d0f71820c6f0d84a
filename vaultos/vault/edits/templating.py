"""The text with which a new note starts: its period's template, Templater's, or a named one."""

from datetime import datetime
from typing import NamedTuple

from vaultos.errors import NotFound, Unreadable
from vaultos.vault import icloud, paths
from vaultos.vault.edits import checks
from vaultos.vault.obsidian import templater, templates
from vaultos.vault.obsidian.periods import Occasion
from vaultos.vault.periodic import PeriodicNotes
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_MAX_NAMED = 5
_MAX_QUOTED = 60  # characters


class Start(NamedTuple):
    """A new note's first text, and what the person should know about it."""

    text: str = ""
    warnings: tuple[str, ...] = ()
    template: str = ""  # its path, if one was used

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.template,) if self.template else ()


def default_start(
    vault: Vault, path: str, now: datetime, occasion: Occasion | None = None
) -> Start:
    """What Obsidian would put in a new note at this path."""
    if (
        not paths.is_note(path)
        or paths.is_within(path, paths.AGENT)
        or paths.sets_permissions(path)
    ):
        return Start()
    occasion = occasion or PeriodicNotes(vault).occasion_at(path)
    name = vault.obsidian.periodic(occasion.period).template if occasion else ""
    if not (name := name or templater.template_for(vault.obsidian, path)):
        return Start()
    try:
        return filled(vault, vault.read(vault.find(name)), path, now, occasion)
    except (NotFound, Unreadable):
        named = "" if vault.scope else f", {name},"
        warnings = [f"The note's template{named} cannot be read and was not used."]
    # The person would write in this note, trusting it to be as private as the others of its kind.
    if not _may_be_private(vault.scoped(None), name):
        return Start("", tuple(warnings))
    if not vault.scope:
        warnings.append(f"{path} is marked private, as the template may be.")
    return Start("---\nprivate: true\n---\n", tuple(warnings))


def filled(
    vault: Vault, template: Note, path: str, now: datetime, occasion: Occasion | None = None
) -> Start:
    """The template, filled in for the note at this path."""
    notes = PeriodicNotes(vault)
    occasion = occasion or notes.occasion_at(path)
    period = (occasion.period, notes.start(occasion)) if occasion else (None, None)
    new = templates.NewNote(path, vault.root.as_posix(), now, notes.locale, *period)
    text, left = templates.render(vault.obsidian, template, new)
    return Start(text, (_left_warning(path, left),) if left else (), template.path)


def find_template(vault: Vault, name: str) -> Note:
    """The template with this name in a templates folder, or else any note of that name."""
    folders = vault.obsidian.template_folders
    inside = (paths.clean(f"{folder}/{paths.with_md(name.strip())}") for folder in folders)
    try:
        return vault.read(next(filter(vault.can_read, inside), "") or vault.find(name))
    except NotFound as error:
        names = [paths.without_md(p[len(f) + 1 :]) for f in folders for p in vault.files(f)]
        known = f"There are: {', '.join(names[:30])}." if names else "Give the path of a note."
        raise NotFound(f"There is no template '{name}'. {known}") from error


def _left_warning(path: str, left: list[str]) -> str:
    words = list(dict.fromkeys(" ".join(command[2:-2].split()).strip("-_* ") for command in left))
    named = [each[:_MAX_QUOTED] + "…" * (len(each) > _MAX_QUOTED) for each in words[:_MAX_NAMED]]
    more = f" and {len(words) - _MAX_NAMED} more" * (len(words) > _MAX_NAMED)
    return (
        f"Left in {path} for Templater to run: {'; '.join(named)}{more}. "
        "In Obsidian, use 'Templater: Replace templates in the active file'."
    )


def _may_be_private(vault: Vault, name: str) -> bool:
    try:
        return checks.is_private(vault.read_bytes(vault.find(name)))
    except icloud.Evicted:
        return True
    except (NotFound, Unreadable):
        return False
