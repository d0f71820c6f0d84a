"""Two profiles on one chat gateway."""

import pytest

from vaultos.config import Config
from vaultos.errors import Forbidden
from vaultos.gateway.delivery import Delivery
from vaultos.jobs.runner import start_job

pytestmark = pytest.mark.anyio

CEO = "Agent/Profiles/ceo"
LISTED = 'profiles = ["CEO"]'


@pytest.fixture
def bench(bench, make_vault):
    make_vault({f"{CEO}/SOUL.md": "---\nread: [Business]\nwrite: [Business]\n---\nYou run it.\n"})
    bench.configure(LISTED)
    return bench


@pytest.mark.parametrize("target", ["me", "all", "door:me", "door:owner"])
async def test_a_listed_profile_reaches_the_owner_alone(bench, memory, model, make_vault, target):
    make_vault({f"{CEO}/Jobs/Report.md": f"---\ndeliver: {target}\n---\nReport."})
    bench.configure(LISTED, allow=["owner", "guest"])
    model.script("Margins are thin.")
    await bench.start()
    await (await start_job(bench.server.services, "Report", profile="ceo"))
    await bench.hears("Margins are thin.")
    await bench.settled()
    assert [message.chat.id for message in memory.sent] == ["owner"]


async def test_a_listed_profile_reaches_everyone_only_if_that_is_the_owner(bench):
    ceo = Delivery(bench.vault, Config(), "ceo")
    ceo.check("door")
    bench.configure(LISTED, allow=["owner", "guest"])
    for target in ("door", "door:guest"):
        with pytest.raises(Forbidden):
            ceo.check(target)
    bench.configure(f'{LISTED}\nowner = "guest"', allow=["owner", "guest"])
    ceo.check("door:guest")
    bench.configure()
    assert ceo.expand("me") == []
