import pytest

from tests.gateway.platforms.matrix.synapse import synapse
from tests.polling import until

pytestmark = [pytest.mark.anyio, pytest.mark.full]


@pytest.fixture(scope="module")
def homeserver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synapse")
    with synapse(folder, encryption_enabled_by_default_for_room_type="invite") as url:
        yield url


async def test_a_server_that_encrypts_every_room_gets_only_one_more(bench, platform):
    ada, bot = platform.ada, platform.bot
    await bench.start()
    for _ in range(3):
        ada.say(platform.room, "", "m.room.encrypted", ciphertext="AwgA")
    await until(lambda: len(ada.heard(platform.room, bot)) == 3)
    for notice in ada.heard(platform.room, bot):
        assert "encrypts every private room" in notice["body"]

    bench.server.services.delivery("personal").deliver("door", "Briefing", "1")
    await bench.settled()
    assert "encrypts every" in bench.server.routers["door"].channel.outbox.last_error()
    assert len(ada.call("GET", "sync")["rooms"]["invite"]) == 1
