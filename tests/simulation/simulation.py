"""The real `serve` in a process of its own, with Telegram's stand-in, a scripted model, and a clock
that the test moves. The test's own process is on that clock too.
"""

import json
import os
import signal
import subprocess
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import time_machine

from tests.doors.hurried import PAUSES
from tests.gateway.platforms.telegram.bot_api import OWNER
from tests.polling import eventually
from tests.simulation import clocked
from tests.warm import vaultos_command
from vaultos.config import Config
from vaultos.gateway.serve.process import ServeProcess
from vaultos.runtime.store import Store
from vaultos.testing.model_server import Reply
from vaultos.vault.settings import local_zone

_PAUSES = {
    "vaultos.jobs.scheduler.POLL_SECONDS": 0.15,
    "vaultos.jobs.runner.CARD_POLL_SECONDS": 0.05,
    "vaultos.gateway.chat.outbox_worker.POLL_SECONDS": 0.05,
}


def call(name, /, **arguments):
    """A reply that calls one tool, whether it is on demand or not."""
    return Reply(calls=[("use_tool", {"name": name, "arguments": arguments})])


def _is_review(request):
    """A review quotes earlier messages, and must not be taken for one of them."""
    return request.messages[0]["content"].startswith("You review what a person")


class Simulation:
    """One device, whose gateway `phone` belongs to `personal` and also lists `ceo`."""

    def __init__(self, vault, model, telegram, folder, start):
        self.vault, self.model, self.telegram, self._folder = vault, model, telegram, folder
        self.scripts, self._child = {}, None
        folder.mkdir()
        model.respond = self._respond
        self.configure(
            f'[gateways.phone]\nkind = "telegram"\nmode = "chat"\nbase_url = "{telegram.url}"\n'
            f'allow = ["{OWNER}"]\nprofile = "personal"\nprofiles = ["ceo"]\n'
        )
        self._travel = time_machine.travel(time.time())
        self._traveller = self._travel.start()
        self._move_to(self._timestamp(start))

    def close(self):
        if self._child:
            self._child.terminate()
            self._child.wait()
        self._travel.stop()

    def configure(self, text):
        """Add to the end of config.toml."""
        with Config().path.open("a") as file:
            file.write(f"\n{text}\n")

    def write(self, path, text):
        """Save a note as Obsidian would, now."""
        (draft := self._folder / "draft").write_text(text)
        os.utime(draft, (time.time(),) * 2)
        (file := self.vault.locate(path)).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(file)

    def read(self, path):
        return self.vault.locate(path).read_text()

    # The process

    def start(self):
        """Start `serve`, and wait for its scheduler's first tick."""
        began = time.time()
        with (self._folder / "serve.out").open("a") as log:
            self._child = subprocess.Popen(
                [*vaultos_command(clocked.__name__), "serve", "--vault", str(self.vault.root)],
                cwd=Path(__file__).parents[2],
                env={**os.environ, clocked.FOLDER: str(self._folder), PAUSES: json.dumps(_PAUSES)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.until(lambda: self._last_tick()["at"] > began)

    def stop(self, how=signal.SIGTERM):
        pid = json.loads((Config().data_folder(self.vault.root) / "serve.json").read_text())["pid"]
        os.kill(pid, how)
        self._child.wait()
        self._child = None

    def kill(self):
        self.stop(signal.SIGKILL)

    def log(self):
        return ServeProcess(Config(), self.vault.root).log.read_text()

    def until(self, check):
        """Like `eventually`, but it fails at once if `serve` has died."""

        def checked():
            assert self._child.poll() is None, (self._folder / "serve.out").read_text()
            return check()

        return eventually(checked)

    def is_idle(self):
        return not (self._last_tick()["busy"] or self.telegram.pending or self._has_messages())

    def settle(self):
        """Wait until all that is due has run or paused, and every message is handled and sent."""
        quiet_since = None

        def is_settled():
            nonlocal quiet_since
            tick = self._last_tick()
            if tick["busy"] or not self.is_idle():
                quiet_since = None
                return False
            quiet_since = quiet_since or time.time()
            return tick["at"] > quiet_since

        self.until(is_settled)

    # The clock

    def at(self, when, settle=True):
        """Move the clock to a time in the vault's zone, or on by that many seconds."""
        self._move_to(self._timestamp(when) if isinstance(when, str) else time.time() + when)
        if self._child and settle:
            self.settle()

    # The model

    def script(self, words, *replies):
        """Give the replies to the latest message that holds these words, in their order.

        The place in the script is read from each request, so it holds through a kill. A reply may
        be a function of the request.
        """
        self.scripts[words] = replies

    def requests(self, words):
        """The requests that the script with these words has answered."""
        return [each for each in self.model.requests if self._place(each)[0] == words]

    # The phone

    def hears(self, words):
        """Wait for a message to the owner with these words, and return the latest such."""
        return self.until(lambda: self.heard(words))[-1]

    def heard(self, words):
        sent = (each for each in list(self.telegram.sent) if each["chat_id"] == OWNER)
        return [each for each in sent if words in each["shown"]]

    def say(self, text, reply_to=None, sender=OWNER):
        """Send a message. `reply_to` is one that `hears` has returned."""
        parent = {"reply_to_message": reply_to["message"]} if reply_to else {}
        self.telegram.say(text, sender, **parent)

    def press(self, sent, label, sender=OWNER):
        keys = [key for row in sent["reply_markup"]["inline_keyboard"] for key in row]
        data = next(key["callback_data"] for key in keys if key["text"] == label)
        query = {"id": "9", "from": {"id": sender}, "message": sent["message"], "data": data}
        self.telegram.push({"callback_query": query})

    def _respond(self, request):
        if _is_review(request):
            return "Nothing to keep."
        words, step = self._place(request)
        if step >= len(replies := self.scripts.get(words, ())):
            return f"UNSCRIPTED step {step} of {words!r}"
        return replies[step](request) if callable(replies[step]) else replies[step]

    def _place(self, request):
        step = 0
        for message in () if _is_review(request) else reversed(request.messages):
            step += message["role"] == "assistant"
            # What is attached to a message comes before its own words.
            own = str(message.get("content")).rpartition("</context>")[2]
            for words in list(self.scripts) if message["role"] == "user" else ():
                if words in own:
                    return words, step
        return None, 0

    def _timestamp(self, text):
        return datetime.fromisoformat(text).replace(tzinfo=local_zone(self.vault)).timestamp()

    def _move_to(self, timestamp):
        self._traveller.move_to(timestamp)
        offset = time.time() - time_machine.escape_hatch.time.time()
        clocked.write_whole(self._folder / clocked.OFFSET, offset)

    def _last_tick(self):
        file = self._folder / clocked.TICK
        return json.loads(file.read_text()) if file.exists() else {"at": 0, "busy": True}

    def _has_messages(self):
        with closing(Store(Config(), self.vault.root)) as store:
            return store.run(
                "SELECT 1 FROM inbox WHERE body IS NOT NULL "
                "UNION ALL SELECT 1 FROM outbox WHERE state = 'waiting'"
            )
