from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import pytest

from tests.gateway.conftest import bench, bench_class, memory, platform  # noqa: F401
from vaultos.capture.intake import capture
from vaultos.config import Config
from vaultos.fields import Fields
from vaultos.gateway.capture_request import Capture
from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.services import Services
from vaultos.plugins.extensions import Extensions
from vaultos.runtime.store import Store

NOON = datetime(2027, 3, 4, 12, 0, tzinfo=UTC)
DAY = "2027-03-04.md"


class Phone:
    """Calls `capture` as a chat gateway does."""

    def __init__(self, services):
        self.services, self.files, self.fetched = services, {}, []
        self._ids = count(1)

    def settings(self, lines="", zone="UTC"):
        self.write("Agent/Settings.md", f"---\ntimezone: {zone}\n{lines}\n---\n")

    def write(self, path, text):
        (self.services.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.services.root / path).write_bytes(text.encode())

    def read(self, path=DAY):
        return (self.services.root / path).read_bytes().decode()

    async def send(self, text="", id=None, time=NOON, **more):
        message = Incoming(id or str(next(self._ids)), "me", Chat("me"), text, time, **more)
        about = (self.services, "phone", Fields({}, "phone"), "personal")
        return (await capture(Capture(*about, message, self._fetch))).text

    async def _fetch(self, attachment):
        self.fetched.append(attachment.ref)
        found = self.files.get(attachment.ref, attachment.data)
        if isinstance(found, Exception):
            raise found
        return found if isinstance(found, bytes) else await found


@pytest.fixture
def phone(make_vault, config):
    vault = make_vault({})
    with closing(Store(config, vault.root)) as store:
        phone = Phone(Services(vault.root, Config().home, None, Extensions(), store))
        phone.settings()
        yield phone
