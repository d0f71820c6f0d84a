import pytest

from vaultos.runtime.agent import Agent

SOUL = "Agent/Profiles/personal/SOUL.md"
NOTES = {
    SOUL: "You are terse.\n",
    "Tea.md": "# Tea\n\n## Brew\nOolong steeps for three minutes.\n",
    "Log.md": "First line\n",
}


@pytest.fixture(autouse=True)
def keywords_only(request):
    """As in a large vault, no search waits for vectors: making them would cost most of the time."""
    if not request.node.get_closest_marker("full"):
        request.getfixturevalue("by_keyword")


@pytest.fixture
def vault(make_vault):
    return make_vault(NOTES)


@pytest.fixture
async def agent(vault, model):
    async with Agent(vault.root) as opened:
        yield opened
