"""The list of checks, and running them all. To add a check, add a row."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from vaultos.doctor import calendars, device, extensions, gateways, models, notes, search
from vaultos.doctor.checks import Setup, attempt
from vaultos.findings import Finding

# The plugins come ahead of the profiles, models and gateways, to which they can add.
CHECKS: dict[str, Callable[[Setup], Iterable[Finding]]] = {
    "config": device.config_file,
    "secrets": device.secrets,
    "vault": notes.vault,
    "device": device.folders,
    "settings": notes.settings,
    "plugins": extensions.plugins,
    "profiles": notes.profiles,
    "skills": notes.skills,
    "jobs": notes.jobs,
    "sync": notes.sync,
    "links": notes.links,
    "obsidian": notes.obsidian,
    "journal": notes.journal,
    "index": search.index,
    "embeddings": search.embeddings,
    "models": models.models,
    "shell": extensions.shell,
    "mcp": extensions.mcp_servers,
    "services": extensions.services,
    "calendars": calendars.calendars,
    "mail": calendars.mail,
    "extras": extensions.extras,
    "gateways": gateways.gateways,
}
# If one of these fails, a later check that fails with the same error is shown as skipped.
_PREREQUISITES = ("config", "secrets", "vault", "settings")


def examine(vault_path: Path | None, online: bool = False) -> list[Finding]:
    """Run every check, and return the findings without secrets."""
    findings: list[Finding] = []
    causes: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="vaultos-doctor-", ignore_cleanup_errors=True) as temp:
        setup = Setup(vault_path, online, Path(temp))
        for name, check in CHECKS.items():
            for found in attempt(partial(check, setup)):
                cause = next((causes[text] for text in causes if text in found.message), "")
                if cause:
                    found = Finding("skipped", f"Not checked until '{cause}' is mended.")
                elif found.status == "failure" and name in _PREREQUISITES:
                    causes[found.message] = name
                findings.append(replace(found, check=name))
    hide = device.redactor(setup.real_config)
    return [
        replace(f, message=hide(f.message), fix=hide(f.fix)) for f in _without_repeats(findings)
    ]


def _without_repeats(findings: list[Finding]) -> Iterable[Finding]:
    """Each finding once. Every check that loads a profile logs its warnings again."""
    seen: set[tuple[str, str]] = set()
    for finding in findings:
        key = finding.message, "" if finding.status == "warning" else finding.check
        if key not in seen:
            seen.add(key)
            yield finding
