"""What making a sample and opening it have in common."""

from contextlib import closing, contextmanager

from vaultos.capture.intake import capture
from vaultos.fields import Fields
from vaultos.gateway.capture_request import Capture
from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.services import Services
from vaultos.index.connect import open_index
from vaultos.jobs.scheduler import Scheduler
from vaultos.plugins.extensions import Extensions
from vaultos.runtime.store import Store

# No gateway is started, so what is sent to the phone stays in the outbox.
DEVICE = 'device = "desk"\n[gateways.phone]\nkind = "telegram"\nprofile = "personal"\nallow = [1]\n'


@contextmanager
def services_of(vault, config):
    with closing(open_index(vault, config)) as index, closing(Store(config, vault.root)) as store:
        yield Services(vault.root, config.home, index, Extensions(), store)


async def run_jobs(services, now):
    scheduler = Scheduler(services)
    for start in scheduler.tick(now):
        await scheduler.run(start)


async def receive(services, text):
    """The text is its id too, so the same text is the same message again."""
    message = Incoming(text, "1", Chat("1"), text)
    request = Capture(services, "phone", Fields({}, "phone"), "personal", message, None)
    return (await capture(request)).text
