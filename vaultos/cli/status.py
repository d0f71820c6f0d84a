"""`vaultos status`. Each section is built in the module of the command that it concerns."""

from collections.abc import Callable

from vaultos.cli import index, job, question, serve
from vaultos.cli.options import JsonOption, VaultOption, open_vault
from vaultos.cli.output import StatusSection, echo, print_json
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
            echo(f"{'' if number else name.capitalize():{width}}{line}")


def _vault_section(vault: Vault, config: Config) -> StatusSection:
    return StatusSection(str(vault.root), [str(vault.root)])


# The parts of `status`, by their key in its JSON.
SECTIONS: dict[str, Callable[[Vault, Config], StatusSection]] = {
    "vault": _vault_section,
    "index": index.index_section,
    "service": index.service_section,
    "serve": serve.serve_section,
    "gateways": serve.gateways_section,
    "jobs": job.jobs_section,
    "questions": question.questions_section,
    "spend": serve.spend_section,
}
