"""Drivers for the doors of `vaultos serve`: a chat, requests in notes, and jobs."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from tests.doors.door import HELP, Door
from tests.doors.hurried import SKIPPED_SECONDS
from tests.gateway.platforms.telegram.bot_api import OWNER

FRIEND = 333


class Served(Door):
    """`serve` with a Telegram gateway, whose second person has the other conversation."""

    def settings(self):
        return (
            f'{super().settings()}[gateways.phone]\nkind = "telegram"\nmode = "chat"\n'
            f'base_url = "{self.telegram.url}"\nallow = ["{OWNER}", "{FRIEND}"]\n'
            'profiles = ["ceo"]\n'
        )

    async def start(self):
        self.launch("serve")

    def shown(self):
        return "\n".join(self.telegram.texts(OWNER))

    async def ask_elsewhere(self, text):
        before = len(self.telegram.texts(FRIEND))
        self.telegram.say(text, FRIEND)
        return "\n".join(await self.until(lambda: self.telegram.texts(FRIEND)[before:]))


class Chat(Served):
    async def say(self, text):
        self.telegram.say(text)

    async def stop(self):
        await self.say("/stop")

    async def choose(self, yes):
        self.telegram.press(OWNER, "Yes" if yes else "No")


class ChatWithItsOwnWait(Chat):
    def settings(self):
        general = super().settings().replace(f"= {SKIPPED_SECONDS}\n", "= 86400\n")
        return f"{general}approval_seconds = {SKIPPED_SECONDS}\n"


class Unattended(Served):
    """Each message is a note of its own."""

    def __init__(self, *parts):
        super().__init__(*parts)
        self.notes = []

    async def responds(self):
        assert HELP in await self.ask_elsewhere("/help")

    def add_note(self, folder, text):
        self.notes.append(self.vault.root / folder / f"Number {len(self.notes)}.md")
        self.save(self.notes[-1], text)

    def save(self, note, text):
        """Whole, so that `serve` never reads half of it."""
        note.parent.mkdir(parents=True, exist_ok=True)
        (draft := self.vault.root.parent / "draft").write_text(text)
        draft.replace(note)


class Notes(Unattended):
    says_on_stop = None

    def pauses(self):
        return {"vaultos.gateway.notes.door.DEBOUNCE_SECONDS": 0.02}

    async def start(self):
        await super().start()
        await self.until(self._listens)

    async def say(self, text):
        self.add_note("Daily", f"- [x] @personal {text}\n")

    def shown(self):
        return "".join(note.read_text().partition("\n")[2] for note in self.notes)

    async def stop(self):
        self.save(self.notes[0], self.notes[0].read_text().replace("[x]", "[ ]"))

    def _listens(self):
        """A box that was ticked before `serve` first looked is never answered."""
        store = self.config.data_folder(self.vault.root) / "gateways.sqlite"
        if "Serving" not in self.output():
            return False
        with closing(sqlite3.connect(store)) as database:
            return database.execute("SELECT 1 FROM state WHERE owner = 'task:notes'").fetchall()


class Jobs(Unattended):
    """A message is a job that is due now, and reports to the owner's chat."""

    says_on_stop = "time_limit"

    def pauses(self):
        return {
            "vaultos.jobs.scheduler.POLL_SECONDS": 0.1,
            "vaultos.gateway.chat.outbox_worker.POLL_SECONDS": 0.1,
        }

    async def say(self, text):
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M}Z"
        properties = f"schedule: {now}\ntime_limit: {SKIPPED_SECONDS}s\ndeliver: phone:{OWNER}\n"
        self.add_note("Agent/Profiles/personal/Jobs", f"---\n{properties}---\n{text}\n")

    async def choose(self, yes):
        self.telegram.press(OWNER, "Yes" if yes else "No")

    async def stop(self):
        self.process.skip_ahead()
