"""Drivers for `vaultos chat` on a terminal and through a pipe, and for `vaultos ask`."""

import asyncio
import os
import re
import signal

from tests.doors.door import Door


class Terminal(Door):
    def __init__(self, *parts):
        super().__init__(*parts)
        self._ours, self._theirs = os.openpty()
        self._drawn = b""
        asyncio.get_running_loop().add_reader(self._ours, self._read)

    async def start(self):
        self._drawn = b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        self.launch("chat", *["--continue"] * bool(self.processes), **streams)
        await self.sees("personal · lab/m")

    async def say(self, text):
        self.type(f"{text}\r")

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def shown(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self._drawn.decode(errors="replace"))

    async def stop(self):
        self.type("\x03")

    async def choose(self, yes):
        await self.say("yes" if yes else "no")

    async def end(self):
        self.type("\x04")
        await self.until(self.process.has_ended)

    async def close(self):
        await super().close()
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)
        os.close(self._theirs)

    def _read(self):
        self._drawn += os.read(self._ours, 65536)


class TerminalByCommand(Terminal):
    async def stop(self):
        await self.say("/stop")


class Pipe(Door):
    says_on_stop = None

    def __init__(self, *parts):
        super().__init__(*parts)
        self._theirs, self._ours = os.pipe()

    async def start(self):
        self.launch("chat", *["--continue"] * bool(self.processes), stdin=self._theirs)

    async def say(self, text):
        os.write(self._ours, f"{text}\n".encode())

    def shown(self):
        return self.output()

    async def stop(self):
        """Ctrl+C ends the command, so it is run again."""
        await self.end()
        await self.start()

    async def end(self):
        self.process.signal(signal.SIGINT)
        await self.until(self.process.has_ended)

    async def close(self):
        await super().close()
        os.close(self._ours)
        os.close(self._theirs)


class Ask(Door):
    """Each message is a command. One that is sent while another runs begins a conversation."""

    says_on_stop = "The turn is unfinished"

    async def start(self):
        pass

    async def say(self, text):
        goes_on = self.processes and self.process.has_ended()
        self.launch("ask", *["--continue"] * bool(goes_on), text)

    def shown(self):
        """As a script reads it: when the command has ended."""
        return "".join(process.output() for process in self.processes if process.has_ended())

    async def stop(self):
        await self.end()

    async def end(self):
        self.process.signal(signal.SIGINT)
        await self.until(self.process.has_ended)
