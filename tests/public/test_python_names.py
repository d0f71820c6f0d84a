"""The Python names that a release's docs show, at the paths that they give."""

from importlib import import_module

import pytest

import vaultos

HOMES = {
    "vaultos.config": ["Config"],
    "vaultos.gateway.adapter": ["Adapter"],
    "vaultos.gateway.mcp": ["build_server"],
    "vaultos.gateway.messages": ["Chat", "Incoming"],
    "vaultos.index.connect": ["open_index"],
    "vaultos.index.types": ["SearchRequest"],
    "vaultos.testing.model_server": ["ModelServer", "Reply"],
    "vaultos.tools.web.fetch": ["fetch_page"],
    "vaultos.vault.bases": ["evaluate_base"],
    "vaultos.vault.edits": ["Plan", "set_property"],
    "vaultos.vault.info": ["note_info"],
    "vaultos.vault.journal": ["Journal", "Turn"],
    "vaultos.vault.lint": ["lint"],
    "vaultos.vault.tasks": ["find_tasks"],
    "vaultos.vault.vault": ["Vault"],
}
EXPORTED = """
    Agent Answer Approval Config Extensions Notes Notice Output ReasoningDelta Recalled Retrying
    TextDelta ToolContext ToolFinished ToolStarted Toolset VaultosError tool
""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("module", "name"), [(module, name) for module, names in HOMES.items() for name in names]
)
def test_a_name_is_where_the_docs_say(module, name):
    assert hasattr(import_module(module), name)


def test_the_package_exports_its_api():
    assert [name for name in EXPORTED if not hasattr(vaultos, name)] == []
