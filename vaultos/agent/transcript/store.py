"""Transcript notes: creating, finding, reading and appending to them."""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import chain, count
from pathlib import Path
from typing import Literal

from vaultos.agent import history
from vaultos.agent.history import first_message
from vaultos.agent.messages import Aside, AssistantMessage, Context, Entry, Message, UserMessage
from vaultos.agent.transcript.markup import parse, render, render_aside, with_aside
from vaultos.errors import Conflict, NotFound, Unreadable, VaultosError
from vaultos.vault import note_kinds, paths
from vaultos.vault.fingerprints import MoveFinder, fingerprint
from vaultos.vault.journal.files import write_file
from vaultos.vault.paths import FileInfo
from vaultos.vault.syntax import frontmatter
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

# A branch has its own format, since an older release would miss its inherited entries.
FORMAT, BRANCH_FORMAT = 1, 2
MAX_BYTES = 200 * 2**20

_ATTEMPTS = 20
_BRANCHED_AT = re.compile(
    r"(?P<count>\d{1,9}) (?P<reply>\w+)\+(?P<after>\d{1,9}) (?P<fingerprint>\S+)"
)
_NO_PARENT = "The transcript that held this conversation's opening has been deleted."
_MAX_ANCESTORS = 50  # beyond this, a new branch copies its parent's entries

Speaker = Literal["person", "agent"]


def entries_of(note: Note, opening: Sequence[Entry] = ()) -> list[Entry]:
    if isinstance(found := note.get("format"), int) and found > BRANCH_FORMAT:
        raise Unreadable(f"{note.path} was written by a newer vaultos. Upgrade this one.")
    return parse(note.body, note.path, note.body_line, opening)


class Transcript:
    """The note that stores one conversation.

    `home` is the vault or, for a vault without Agent/, a folder on the device. A branch stores only
    its own entries, and reads the earlier ones from its parent.
    """

    def __init__(self, home: Vault, path: str, depth: int = 0) -> None:
        self.home = home
        self.path = path
        self._lock = threading.RLock()  # a command may read it while a turn appends
        self._bytes = b""
        self._entries: list[Entry] | None = None  # cached, so that a turn need not parse them again
        self._depth = depth  # how many branches away the transcript that was asked for is
        self._parent: Transcript | None = None
        self._opening: list[Entry] = []

    @property
    def text(self) -> str:
        """The note's text when last read or written, followed for a branch by its parent's."""
        return self._bytes.decode(errors="replace") + (self._parent.text if self._parent else "")

    @property
    def ancestors(self) -> list["Transcript"]:
        """The transcripts that this branch inherited from when it was last read, nearest first."""
        return [self._parent, *self._parent.ancestors] if self._parent else []

    def note(self) -> Note:
        with self._lock:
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
        with self._lock:
            note = self.note()
            opening = self._inherited(note)
            if self._entries is None or opening != self._opening:
                self._entries, self._opening = entries_of(note, opening), opening
            return list(self._entries)

    def append(self, entry: Entry, earlier: Sequence[Entry]) -> None:
        """Append an entry to the note as it is now, so that an edit made meanwhile is kept."""
        self._append(render(entry, earlier), lambda entries: [*entries, entry])

    def append_aside(self, aside: Aside) -> None:
        self._append(render_aside(aside), lambda entries: with_aside(entries, aside))

    def _append(self, text: str, extended: Callable[[list[Entry]], list[Entry]]) -> None:
        with self._lock:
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
                    self._entries = None if self._entries is None else extended(self._entries)
                    return

    def _inherited(self, note: Note) -> list[Entry]:
        """For a branch, its parent's entries up to the point where it branched."""
        at = _BRANCHED_AT.fullmatch(str(note.get("branched_at")))
        if not at:
            return []
        path = paths.with_md(str(note.get("branched_from")).strip("[]").partition("|")[0])
        if not self._parent or not self.home.can_read(self._parent.path):
            found = MoveFinder(self.home).current_paths(path, at["fingerprint"])
            found = [each for each in found if each != self.path and self._depth < _MAX_ANCESTORS]
            reply = at["reply"].encode()  # a fingerprint alone may match a similar transcript
            found = [x for x in found if x == path or reply in self.home.read_bytes(x, MAX_BYTES)]
            self._parent = Transcript(self.home, found[0], self._depth + 1) if found else None
        if not self._parent:
            # The parent is named as a missing source, so replies that drew on it are withheld.
            return [UserMessage("", (Context("notice", _NO_PARENT, sources=(path,)),))]
        entries = self._parent.read()
        # The last reply's digest marks the place, even if earlier turns were deleted by hand.
        replies = (n for n, e in enumerate(entries) if getattr(e, "digest", "") == at["reply"])
        entries = entries[: next((n + int(at["after"]) for n in replies), int(at["count"]))]
        # The parent may add commands to that last message, so the branch has copies of its own.
        last = _last_message(entries)
        return [history.without_commands(last) if last and e is last else e for e in entries]


def _last_message(entries: Sequence[Entry]) -> Message | None:
    return next((each for each in reversed(entries) if isinstance(each, Message)), None)


@dataclass(frozen=True)
class Transcripts:
    """Creates and finds one profile's transcripts."""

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
        values = {
            "format": FORMAT,
            "profile": self.profile,
            "device": self.device,
            "started": f"{now:%Y-%m-%dT%H:%M:%S}",
            **properties,
        }
        body = "".join(render(entry, entries[:at]) for at, entry in enumerate(entries))
        data = (frontmatter.format_block(values) + body).encode()
        stem = f"{self.folder}/{now:%Y-%m}/{now:%Y-%m-%d %H%M} {_as_name(title)}".strip()
        for number in count():
            path = paths.clean(f"{stem} {number}.md" if number else f"{stem}.md")
            try:
                write_file(self.home, path, data, None)
                break
            except Conflict:
                continue
        return Transcript(self.home, path)

    def branch(self, parent: Transcript, now: datetime, door: str) -> Transcript:
        """Create a transcript that continues `parent` as it is now, and stores only what is new."""
        entries = parent.read()
        title = first_message(entries)
        values: dict[str, object] = {"door": door}
        values["branched_from"] = f"[[{paths.without_md(parent.path)}]]"
        values |= {"private": True} if parent.note().private else {}
        replies = [
            (at, e.digest) for at, e in enumerate(entries) if isinstance(e, AssistantMessage)
        ]
        if not (replies and replies[-1][1]) or len(parent.ancestors) >= _MAX_ANCESTORS:
            return self.create(title, now, values, entries)
        (at, digest), size = replies[-1], len(entries)
        values["branched_at"] = f"{size} {digest}+{size - at} {fingerprint(self.home, parent.path)}"
        branch = self.create(title, now, {"format": BRANCH_FORMAT, **values})
        if last := _last_message(entries):
            for aside in (each for each in last.asides if each.is_command):
                branch.append_aside(aside)
        return branch

    def paths(self, folder: str = "") -> list[str]:
        """The profile's transcripts, wherever they were moved, latest written first."""
        files, own = self.home.scan(folder).files, paths.fold(self.profile)
        notes = filter(paths.is_note, files)
        found = (path for path in notes if _profile_of(self.home.root, path, files[path]) == own)
        return sorted(found, key=lambda path: (files[path].mtime_ns, path), reverse=True)

    def follow(self, path: str) -> str:
        """The current path of the transcript that was created at `path`. Empty if it is gone."""
        if not path or self.home.can_read(path):
            return path
        name = paths.title_of(path)
        started = f"{name[:10]}T{name[11:13]}:{name[13:15]}"
        for other in self.paths():
            if paths.title_of(other) == name:
                return other
            if started.encode() in _head(self.home, other):
                with suppress(VaultosError):
                    title = first_message(Transcript(self.home, other).read())
                    own = f"{name[:15]} {_as_name(title)}"
                    # If it still has its own name, it is another that began alike in that minute.
                    if name.startswith(own) and not paths.title_of(other).startswith(own):
                        return other
        return ""

    def latest(self, door: str) -> Transcript:
        for path in self.paths():
            transcript = Transcript(self.home, path)
            began_at = transcript.note().get("door")
            # A note with no `door` has lost its properties, or is not a transcript at all.
            if began_at == door or (began_at is None and transcript.read()):
                return transcript
        raise NotFound(f"The profile '{self.profile}' has no conversation to continue. Start one.")

    def find(self, name: str) -> Transcript:
        """The transcript with this path, or else the latest whose name contains `name`."""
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
    return note_kinds.transcript_profile(Vault(root), path, _head(Vault(root), path))


def _head(vault: Vault, path: str) -> bytes:
    with suppress(OSError), vault.locate(path).open("rb") as stream:
        return stream.read(note_kinds.HEAD_BYTES)
    return b""


def _as_name(title: str) -> str:
    title = " ".join(re.sub(r"[^\w ,'-]", " ", title[:300]).split())
    return title if len(title) <= 50 else title[:51].rpartition(" ")[0] or title[:50]


@dataclass(frozen=True)
class Utterance:
    """The text of one message of the person or the agent."""

    speaker: Speaker
    text: str
    at: str  # when its turn began, in local time; empty if unknown


@dataclass(frozen=True)
class TranscriptSummary:
    """A transcript's row in a list of conversations."""

    path: str
    name: str
    profile: str
    started: str  # ISO, in local time
    door: str
    turns: int


def utterances(entries: Sequence[Entry]) -> list[Utterance]:
    """What the person and the agent said, without the turns that were taken back."""
    lines, at = [], ""
    for entry in history.without_rewound(entries):
        if isinstance(entry, UserMessage) and entry.text.strip():
            at = entry.at or at
            lines.append(Utterance("person", entry.text, at))
        elif isinstance(entry, AssistantMessage) and entry.text.strip():
            lines.append(Utterance("agent", entry.text, at))
    return lines


def summarise(profile: str, note: Note, entries: Sequence[Entry]) -> TranscriptSummary:
    turns = sum(line.speaker == "person" for line in utterances(entries))
    started, door = (str(note.get(key) or "") for key in ("started", "door"))
    return TranscriptSummary(
        note.path, paths.title_of(note.path), profile, started.replace(" ", "T"), door, turns
    )


def summaries(transcripts: Transcripts, delegates: bool = False) -> Iterator[TranscriptSummary]:
    """A summary of each of the profile's transcripts, latest written first."""
    for path in transcripts.paths():
        transcript = Transcript(transcripts.home, path)
        try:
            note = transcript.note()
            if delegates or note.get("door") != "delegate":
                yield summarise(transcripts.profile, note, transcript.read())
        except VaultosError as error:
            log.warning("%s", error)
