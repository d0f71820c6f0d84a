"""`vaultos status`. Each command describes its own part."""

from collections.abc import Callable

from vaultos.cli import index, job, serve
from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import Section, print_json, say
from vaultos.config import Config
from vaultos.vault.vault import Vault


def status(as_json: JsonOption = False, vault_path: VaultOption = None) -> None:
    """Show what is indexed, pending and skipped, and what runs in the background."""
    vault, config = open_vault(vault_path)
    sections = {name: describe(vault, config) for name, describe in SECTIONS.items()}
    if as_json:
        print_json({name: section.fields for name, section in sections.items()})
        return
    width = max(map(len, sections)) + 2
    for name, section in sections.items():
        for number, line in enumerate(section.lines):
            say(f"{'' if number else name.capitalize():{width}}{line}")


def _vault_section(vault: Vault, config: Config) -> Section:
    return Section(str(vault.root), [str(vault.root)])


# The parts of `status`, by their key in its JSON.
SECTIONS: dict[str, Callable[[Vault, Config], Section]] = {
    "vault": _vault_section,
    "index": index.index_section,
    "service": index.service_section,
    "serve": serve.serve_section,
    "gateways": serve.gateways_section,
    "jobs": job.jobs_section,
    "spend": serve.spend_section,
}
