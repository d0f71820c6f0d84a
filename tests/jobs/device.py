"""The scheduler on a real vault, under a clock that the test sets."""

import os
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from vaultos.gateway.services import Services
from vaultos.index.connect import open_index
from vaultos.jobs.job import Job
from vaultos.jobs.questions import WaitingQuestions
from vaultos.jobs.runs import Runs
from vaultos.jobs.scheduler import Scheduler
from vaultos.plugins.extensions import Extensions
from vaultos.runtime.store import Store

BERLIN = ZoneInfo("Europe/Berlin")
HOME = "Agent/Profiles/personal"
SETTINGS = "---\ntimezone: Europe/Berlin\nhome_device: {}\n---\n"
PHONE = '\n[gateways.phone]\nkind = "memory"\nprofile = "personal"\nallow = ["me"]\n'


def berlin(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).astimezone(UTC)


class Device:
    """One device with a vault, a gateway and a scheduler."""

    def __init__(self, make_vault, config, name="desk"):
        self.write, self.config = make_vault, config
        self.vault = make_vault({f"{HOME}/SOUL.md": "You help.\n"})
        make_vault({"Agent/Settings.md": SETTINGS.format(name)})
        config.path.write_text(f'device = "{name}"\n{config.path.read_text()}{PHONE}')
        index, store = open_index(self.vault, config), Store(config, self.vault.root)
        self.services = Services(self.vault.root, config.home, index, Extensions(), store)
        self.now = berlin("2027-01-04 06:00")
        self.restart()

    def close(self):
        self.services.index.close()
        self.services.store.close()

    def lose_phone(self):
        self.config.path.write_text(self.config.path.read_text().replace(PHONE, "\n"))

    def restart(self):
        self.scheduler = Scheduler(self.services)

    def job(self, *lines, name="Tea", prompt="Make tea."):
        path = f"{HOME}/Jobs/{name}.md"
        self.write({path: "\n".join(["---", *lines, "---", prompt])})
        os.utime(self.vault.locate(path), (self.now.timestamp(),) * 2)
        return self.vault.locate(path)

    def tick(self, when=60):
        """Run the scheduler at that time in Berlin, or that many seconds later."""
        self.now = berlin(when) if isinstance(when, str) else self.now + timedelta(seconds=when)
        return self.scheduler.tick(self.now)

    async def at(self, *times):
        for when in times:
            for start in self.tick(when):
                await self.scheduler.run(start)

    def questions(self):
        return WaitingQuestions(self.services.store).open()

    async def answer(self, words):
        """Answer the one open question, and run the scheduler."""
        [asked] = self.questions()
        WaitingQuestions(self.services.store).answer(asked.id, asked.question.read(words))
        await self.at(60)

    def runs(self, name="Tea"):
        return Runs(self.vault, Job(f"{HOME}/Jobs/{name}.md")).latest(10**6)[::-1]

    def story(self, name="Tea"):
        return [(run.status, run.time[5:16], run.slots) for run in self.runs(name)]

    def sent(self):
        return [
            row["text"] for row in self.services.store.run("SELECT text FROM outbox ORDER BY seq")
        ]
