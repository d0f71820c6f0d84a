"""What a driver has to supply, and what the contract may ask of any door."""

import asyncio
import re
import signal

from tests.doors.hurried import SKIPPED_SECONDS
from tests.doors.process import Process
from tests.polling import until

HELP, USAGE = "Show tokens and cost", "tokens in"  # words in the replies to /help and /usage


class Door:
    """A person at one door. A driver knows the command line and the wire, and nothing within."""

    says_on_stop = "Stopped."  # None where stopping is leaving, so that nobody is there to tell

    def __init__(self, vault, config, telegram):
        self.vault, self.config, self.telegram = vault, config, telegram
        self.processes, self.tasks = [], []

    def settings(self):
        """The top of config.toml."""
        return f'device = "desk"\napproval_seconds = {SKIPPED_SECONDS}\n'

    def pauses(self):
        """The product's constants that would make this door slow to test, with smaller values."""
        return {}

    async def start(self):
        """Start the command. After an earlier one, go back to its conversation."""
        raise NotImplementedError

    async def say(self, text):
        """Send it, and wait for no reply."""
        raise NotImplementedError

    def shown(self):
        """All that the person has been shown."""
        raise NotImplementedError

    async def stop(self):
        raise NotImplementedError

    async def choose(self, yes):
        """Answer the latest request for approval, even if it is no longer open."""
        raise NotImplementedError

    async def ask_elsewhere(self, text):
        """Get the reply in another conversation: of the same process, if it can have several."""
        process = self.run("ask", text)
        await self.until(process.has_ended)
        return process.output()

    async def end(self):
        """In the ordinary way."""
        self.process.signal(signal.SIGTERM)
        await self.until(self.process.has_ended)

    async def kill(self):
        for process in self.processes:
            process.kill()

    async def close(self):
        await self.kill()
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    async def answers(self, text, words):
        """Say it, and wait until these words are shown once more."""
        before = self.count(words)
        await self.say(text)
        await self.until(lambda: self.count(words) > before)

    async def responds(self):
        """Get /help from its process. A door that has answered has read all that came before."""
        await self.answers("/help", HELP)

    async def sees(self, words):
        await self.until(lambda: self.count(words))

    def count(self, words):
        """A screen wraps lines and skips over spaces, so none count."""
        return re.sub(r"\s", "", self.shown()).count(words.replace(" ", ""))

    async def until(self, check):
        """A failure says what the person saw, and what the processes wrote."""
        try:
            return await until(check)
        except AssertionError as error:
            error.add_note(f"Shown: {self.shown()[-2000:]}\nOutput: {self.output()[-2000:]}")
            raise

    def output(self):
        return "".join(process.output() for process in self.processes)

    def launch(self, *arguments, **streams):
        """Run the door's own command."""
        self.process = self.run(*arguments, **streams)

    def run(self, *arguments, **streams):
        log = self.vault.root.parent / f"{len(self.processes)}.log"
        self.processes.append(
            Process([*arguments, "--vault", str(self.vault.root)], log, self.pauses(), **streams)
        )
        return self.processes[-1]

    def spawn(self, work):
        self.tasks.append(asyncio.create_task(work))
        return self.tasks[-1]

    async def printed(self, pattern):
        return await self.until(lambda: re.search(pattern, self.process.output()))
