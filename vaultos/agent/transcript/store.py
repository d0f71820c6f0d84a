"""Transcript notes: making, finding, reading and appending to them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import chain, count
from pathlib import Path

from vaultos.agent.messages import Entry
from vaultos.agent.transcript.parse import parse
from vaultos.agent.transcript.render import render
from vaultos.errors import Conflict, NotFound, Unreadable
from vaultos.vault import frontmatter, origins, paths
from vaultos.vault.files import write_file
from vaultos.vault.note import Note
from vaultos.vault.vault import FileInfo, Vault

FORMAT = 1
MAX_BYTES = 200 * 2**20

_ATTEMPTS = 20


def entries_of(note: Note) -> list[Entry]:
    if isinstance(found := note.get("format"), int) and found > FORMAT:
        raise Unreadable(f"{note.path} was written by a newer vaultos. Upgrade this one.")
    return parse(note.body, note.path, note.body_line)


class Transcript:
    """One note in `home`, which is the vault or, for a vault without Agent/, a device folder."""

    def __init__(self, home: Vault, path: str) -> None:
        self.home = home
        self.path = path
        self._bytes = b""
        self._entries: list[Entry] | None = None  # of those bytes, so that no turn parses them all

    @property
    def text(self) -> str:
        """As it was last read or written."""
        return self._bytes.decode(errors="replace")

    def note(self) -> Note:
        try:
            data = self.home.read_bytes(self.path, MAX_BYTES)
        except NotFound as error:
            raise NotFound(
                f"The transcript {self.path} has been moved or deleted. "
                "Resume it by its new name, or start a new conversation."
            ) from error
        if data != self._bytes:
            self._bytes, self._entries = data, None
        return Note.from_bytes(self.path, self._bytes)

    def read(self) -> list[Entry]:
        note = self.note()
        if self._entries is None:
            self._entries = entries_of(note)
        return list(self._entries)

    def append(self, entry: Entry, earlier: Sequence[Entry]) -> None:
        """After whatever the note holds now, so that an edit made meanwhile is kept."""
        text = render(entry, earlier)
        for attempts_left in reversed(range(_ATTEMPTS)):
            newline = "\r\n" if b"\r\n" in self._bytes[:16] else "\n"
            gap = "" if self._bytes.endswith(b"\n") else "\n"
            data = self._bytes + (gap + text).replace("\n", newline).encode()
            try:
                write_file(self.home, self.path, data, self._bytes)
            except Conflict:
                if not attempts_left:
                    raise
                self.note()
            else:
                self._bytes = data
                self._entries = None if self._entries is None else [*self._entries, entry]
                return


@dataclass(frozen=True)
class Sessions:
    """One profile's transcripts."""

    home: Vault
    profile: str
    device: str

    @property
    def folder(self) -> str:
        return f"{paths.profile_folder(self.profile)}/Sessions"

    def create(
        self,
        title: str,
        now: datetime,
        properties: Mapping[str, object],
        entries: Sequence[Entry] = (),
    ) -> Transcript:
        title = " ".join(re.sub(r"[^\w ,'-]", " ", title[:300]).split())
        if len(title) > 50:
            title = title[:51].rpartition(" ")[0] or title[:50]
        values = {
            "format": FORMAT,
            "profile": self.profile,
            "device": self.device,
            "started": f"{now:%Y-%m-%dT%H:%M:%S}",
            **properties,
        }
        body = "".join(render(entry, entries[:at]) for at, entry in enumerate(entries))
        data = (frontmatter.format_block(values) + body).encode()
        stem = f"{self.folder}/{now:%Y-%m}/{now:%Y-%m-%d %H%M} {title}".strip()
        for number in count():
            path = paths.clean(f"{stem} {number}.md" if number else f"{stem}.md")
            try:
                write_file(self.home, path, data, None)
                break
            except Conflict:
                continue
        return Transcript(self.home, path)

    def paths(self, folder: str = "") -> list[str]:
        """Wherever they have been moved. The one that was written to last comes first."""
        files, own = self.home.scan(folder).files, paths.fold(self.profile)
        notes = filter(paths.is_note, files)
        found = (path for path in notes if _profile_of(self.home.root, path, files[path]) == own)
        return sorted(found, key=lambda path: (files[path].mtime_ns, path), reverse=True)

    def latest(self, door: str) -> Transcript:
        for path in self.paths():
            transcript = Transcript(self.home, path)
            began_at = transcript.note().get("door")
            # Without one, it has lost its properties, or is some other note that was put here.
            if began_at == door or (began_at is None and transcript.read()):
                return transcript
        raise NotFound(f"The profile '{self.profile}' has no conversation to continue. Start one.")

    def find(self, name: str) -> Transcript:
        """By path, or the latest whose name holds `name`."""
        wanted = paths.fold(paths.without_md(name.strip("[] ")))
        for folder in (self.folder, ""):  # the whole vault takes longer
            known = self.paths(folder)
            exact = (p for p in known if paths.fold(p).endswith(f"{wanted}.md"))
            partial = (p for p in known if wanted in paths.fold(paths.name_of(p)))
            moved = (p for p in known if paths.fold(paths.title_of(p)) == paths.name_of(wanted))
            if path := next(chain(exact, partial, moved), None):
                return Transcript(self.home, path)
        raise NotFound(
            f"The profile '{self.profile}' has no conversation '{name}'. "
            "`vaultos session list` shows those that it has."
        )


@lru_cache(maxsize=100_000)
def _profile_of(root: Path, path: str, version: FileInfo) -> str:
    vault, head = Vault(root), b""
    with suppress(OSError), vault.locate(path).open("rb") as stream:
        head = stream.read(origins.HEAD_BYTES)
    return origins.transcript_profile(vault, path, head)
