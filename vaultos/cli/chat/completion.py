"""Input history, and completion of commands and [[notes]]."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.table import Table, offered_to
from vaultos.vault import paths
from vaultos.vault.suggestions import matching
from vaultos.vault.syntax.references import cite
from vaultos.vault.syntax.resolve import Resolver

_MAX_ENTRY_LENGTH = 20_000
_MAX_COMPLETIONS = 30
_RESCAN_SECONDS = 5
_OPEN_LINK = re.compile(r"\[\[([^\[\]|\n]{0,200})\Z")
_COMMAND = re.compile(r"/([\w-]*)(?: (\S*))?")


class PrivateHistory(FileHistory):
    """The input history, in a file on the device that only its owner can read.

    Secrets are redacted before an entry is stored.
    """

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent.config.data_folder(agent.vault.root) / "chat-history")
        self._home = agent.config.home
        self._writer = ThreadPoolExecutor(1, "history")  # one thread keeps the entries in order

    def store_string(self, string: str) -> None:
        self._writer.submit(self._append, string)

    def _append(self, string: str) -> None:
        # The entry is dropped quietly if the disk is full, or config.toml is half edited.
        with suppress(OSError, UnicodeError, VaultosError):
            if len(string) <= _MAX_ENTRY_LENGTH:
                os.close(os.open(self.filename, os.O_CREAT | os.O_WRONLY, 0o600))
                super().store_string(Config(self._home).redact(string))


class ChatCompleter(Completer):
    """Completes slash commands, their arguments, and links to notes and headings."""

    def __init__(self, agent: Agent, table: Table) -> None:
        self._agent, self._table = agent, table
        self._scanned: tuple[float, list[str], Resolver] | None = None

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        before = document.text_before_cursor
        with suppress(VaultosError, OSError):
            if link := _OPEN_LINK.search(before):
                is_closed = document.text_after_cursor.startswith("]]")
                for text, about in islice(self._links(link[1]), _MAX_COMPLETIONS):
                    shown = text.removeprefix("[[").removesuffix("]]")
                    text = text.removesuffix("]]") if is_closed else text
                    yield Completion(text, -len(link[0]), shown, about)
            elif command := _COMMAND.fullmatch(before):
                yield from self._commands(command[1].lower(), command[2])

    def _commands(self, name: str, argument: str | None) -> Iterator[Completion]:
        for command in dict.fromkeys(offered_to(self._agent.profile.name, self._table).values()):
            if argument is None and command.name.startswith(name):
                yield Completion(f"/{command.name}", -len(name) - 1, None, command.description)
            elif argument is not None and command.name == name and command.choices:
                choices = command.choices(self._agent)
                yield from (Completion(c, -len(argument)) for c in choices if argument in c)

    def _links(self, typed: str) -> Iterator[tuple[str, str]]:
        """The links that match what was typed, each with its folder.

        Only the notes that match are opened, to see whether they are private.
        """
        vault = self._agent.vault.scoped(self._agent.profile.scope)
        files, resolver = self._files()
        name, has_heading, heading = typed.partition("#")
        if has_heading:
            path = vault.find(name)
            for found in vault.read(path).headings if paths.is_note(path) else ():
                if paths.fold(heading) in paths.fold(found.text):
                    yield cite(resolver, path, found.text), ""
            return
        for path in filter(vault.can_read, matching(name, files)):
            yield cite(resolver, path), paths.folder_of(path)

    def _files(self) -> tuple[list[str], Resolver]:
        """The vault's files, the latest changed first, and a resolver for links to them."""
        if not self._scanned or time.monotonic() - self._scanned[0] > _RESCAN_SECONDS:
            files = self._agent.vault.scan().files
            notes = [path for path in files if not paths.is_agent_internal(path)]
            notes.sort(key=lambda path: -files[path].mtime_ns)
            self._scanned = time.monotonic(), notes, Resolver(files)
        return self._scanned[1:]
