"""Runs every check. To add one, add a row."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from vaultos.doctor import device, extensions, gateways, models, notes, search
from vaultos.doctor.checks import Finding, Patient, attempt

# The plugins come ahead of the profiles, models and gateways, to which they can add.
CHECKS: dict[str, Callable[[Patient], Iterable[Finding]]] = {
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
    "extras": extensions.extras,
    "gateways": gateways.gateways,
}
# Much else fails for the same reason if one of these does.
_FOUNDATIONS = ("config", "secrets", "vault", "settings")


def examine(vault_path: Path | None, online: bool = False) -> list[Finding]:
    findings: list[Finding] = []
    causes: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="vaultos-doctor-", ignore_cleanup_errors=True) as temp:
        patient = Patient(vault_path, online, Path(temp))
        for name, check in CHECKS.items():
            for found in attempt(partial(check, patient)):
                cause = next((causes[text] for text in causes if text in found.message), "")
                if cause:
                    found = Finding("skipped", f"Not checked until '{cause}' is mended.")
                elif found.status == "failure" and name in _FOUNDATIONS:
                    causes[found.message] = name
                findings.append(replace(found, check=name))
    hide = device.redactor(patient.device)
    return [replace(f, message=hide(f.message), fix=hide(f.fix)) for f in _once(findings)]


def _once(findings: list[Finding]) -> Iterable[Finding]:
    """Each check that loads a profile logs its warnings again."""
    told: set[tuple[str, str]] = set()
    for finding in findings:
        key = finding.message, "" if finding.status == "warning" else finding.check
        if key not in told:
            told.add(key)
            yield finding
