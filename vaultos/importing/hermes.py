"""`import hermes`: each profile of a Hermes Agent home becomes a profile of the vault."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from vaultos.config import Config
from vaultos.errors import Unreadable, UsageError, VaultosError
from vaultos.importing.destination import IMPORT_LOG, Destination, Report
from vaultos.importing.home import DEFAULT, HermesHome, find_homes
from vaultos.importing.notes import (
    ORIGIN_PROPERTY,
    import_jobs,
    import_memories,
    import_skills,
    import_soul,
)
from vaultos.importing.redaction import Redactor
from vaultos.importing.sessions import import_sessions
from vaultos.importing.settings import SuggestedConfig
from vaultos.profiles.manage import check_name, plan_init
from vaultos.profiles.profile import has_agent_folder, profile_names
from vaultos.vault import paths
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.vault import Vault

_NEVER_IMPORTED = {
    ".env": "Secrets stay out of a vault. Copy those that you need to the .env beside config.toml.",
    "auth.json": "Sign-ins stay out of a vault, and vaultos uses API keys.",
    "plugins": "Plugins are code, which lives on the device. Copy and enable each by hand.",
    "hooks": "Hooks are code. A plugin can register them.",
    "scripts": "Scripts are code, which a note cannot run.",
    "cron/output": "The output of past runs is not imported.",
    "skills/.archive": "Archived skills are not imported.",
    "pairing": "Chat apps are set up and paired anew.",
}


def import_hermes(
    vault: Vault, config: Config, folder: Path, name: str = "hermes", dry_run: bool = False
) -> Report:
    """Import every profile of that home. `name` is for its default profile."""
    check_name(name)
    homes = find_homes(folder)
    if vault.root == homes[0].folder:
        raise UsageError("The Hermes home is the vault itself. Name your vault with --vault.")
    # A profile's conversations may quote the keys of the home that holds it.
    above = (
        [HermesHome(homes[0].folder.parents[1])]
        if homes[0].folder.parent.name == "profiles"
        else []
    )
    redact = Redactor([*homes, *above], config)
    for home in homes:
        home.text("SOUL.md")  # it is imported only once, so stop now if it cannot be read
    report, suggested, turn = Report(), SuggestedConfig(homes[0]), Turn("import hermes", "command")

    def write(summary: str, changes: list[Change]) -> None:
        if changes and not dry_run:
            Journal(vault, config).apply(Plan(summary, tuple(changes)), turn)
            report.id = turn.id

    if not has_agent_folder(vault) and not dry_run:  # its own turn, so undo keeps Agent/
        Journal(vault, config).apply(plan_init(vault), Turn("init", "command"))
    for home in homes:
        origin = f"{name}/{home.name}"
        report.profiles[home.name] = _choose_name(vault, origin, report)
        destination = Destination(vault, report.profiles[home.name], home, redact, report)
        import_soul(destination, origin, suggested.add_profile(destination))
        _attempt(destination, "memories", import_memories)
        _attempt(destination, "skills", import_skills)
        _attempt(destination, "cron/jobs.json", import_jobs)
        write(f"Import the profile {destination.name}", destination.take_changes())
        _attempt(
            destination, "state.db", partial(import_sessions, device=config.device, dry_run=dry_run)
        )
        write(f"Record the conversations of {destination.name}", destination.take_changes())
        for path, reason in _NEVER_IMPORTED.items():
            if (found := home.folder / path).is_file() or any(found.glob("*")):
                destination.leave_out(path, reason)
    report.config = suggested.to_toml()
    return report


def _attempt(destination: Destination, source: str, step: Callable[[Destination], None]) -> None:
    """Run one step, and report its failure, so that one damaged file does not stop the rest."""
    try:
        step(destination)
    except (VaultosError, OSError) as error:
        destination.leave_out(source, str(error))


def _choose_name(vault: Vault, origin: str, report: Report) -> str:
    """The profile that an earlier import made, else an unused name. Profiles are never merged."""
    # A copy made by `profile new --from` has the origin too, but not the import log.
    copies = {
        n for n in vault.souls() if not vault.can_read(f"{paths.profile_folder(n)}/{IMPORT_LOG}")
    }
    for known, soul in sorted(vault.souls().items(), key=lambda pair: pair[0] in copies):
        with suppress(Unreadable):
            # By its line, so that a SOUL.md that the person has broken is still known.
            mark = rf"""^{ORIGIN_PROPERTY}: *["']?{re.escape(origin)}["']?\s*$"""
            if re.search(mark, vault.read(soul).text, re.MULTILINE):
                return known
    home, _, own = origin.partition("/")
    wanted = home if own == DEFAULT else re.sub(r"[^\w-]+", "-", own)[:64].strip("-_")
    taken = set(map(paths.fold, (*profile_names(vault), *report.profiles.values())))
    other = wanted if own == DEFAULT else f"{home[:24]}-{wanted[:32]}"
    for number in count():
        name = (wanted, other)[number] if number < 2 else f"{other[:58]}-{number}"
        with suppress(VaultosError):
            check_name(name)
            # An undone import leaves its transcripts, and may have its folder again.
            files = vault.scan(paths.profile_folder(name)).files
            if paths.fold(name) not in taken and all(map(paths.is_record, files)):
                break
    return name
