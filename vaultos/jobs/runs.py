"""The entries under Runs/, each a note that records one run of a job.

Creating a slot's entry claims that slot, on this device and wherever the vault syncs.
"""

import hashlib
import logging
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal
from urllib.parse import unquote

from vaultos.agent.transcript.markup import inert, unescape
from vaultos.agent.transcript.store import MAX_BYTES
from vaultos.errors import Conflict, VaultosError
from vaultos.fields import Fields
from vaultos.jobs.job import Job, job_paths, read_job
from vaultos.vault import paths
from vaultos.vault.edits.plan import Change
from vaultos.vault.folder import evicted_name
from vaultos.vault.journal import writer
from vaultos.vault.journal.files import write_file
from vaultos.vault.syntax import frontmatter, properties
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

Status = Literal["running", "waiting", "ran", "missed", "failed"]

NOTHING_FOUND = "Its query found nothing, so no model was called."

ALWAYS_KEPT = 20  # of a job's latest entries
STAMP = re.compile(r"\d{4}-\d\d-\d\d \d{4}[+-]\d{4}")  # an entry's name starts with it

_OWN_KEYS = {
    *("job", "status", "time", "trigger", "device", "summary", "slots", "since"),
    *("delivered", "session", "digest", "session_digest"),
}
_TRANSCRIPT_NAME = re.compile(r"\d{4}-\d\d-\d\d \d{4}[\w ,'-]{0,70}")
_MAX_RUN_TIME = timedelta(days=1)
_STAMP_FORMAT = "%Y-%m-%d %H%M%z"
_TRANSCRIPT = re.compile(r"\[\[([^\[\]|#\n]*/Sessions/[^\[\]|#\n]+)")
_NAME = re.compile(rf"({STAMP.pattern})( \w+ [0-9a-f]{{16}})?\.md")


@dataclass(frozen=True)
class Run:
    """A run, as its entry records it."""

    path: str
    status: str  # a Status, unless the note was edited
    time: str  # ISO; for a scheduled run, its slot
    trigger: str  # schedule, retry, note, card, manual, webhook or mistake
    summary: str
    text: str  # the reply
    delivered: list[str]  # the targets that it was queued for
    slots: int = 1  # one entry can stand for a row of missed slots, or of idle ones


@dataclass(frozen=True)
class RunTally:
    """How many entries a job has, and a hash that changes whenever one is added."""

    runs: int
    digest: str


class Runs:
    """One job's entries. Their names hold their times, so few are ever opened."""

    def __init__(self, vault: Vault, job: Job) -> None:
        self._vault, self._job = vault.scoped(None), job
        self.folder = f"{paths.profile_folder(job.profile)}/Runs/{job.name}"

    def path_for(self, when: datetime, trigger: str = "schedule", key: str = "") -> str:
        """Return the path of a run's entry, which is always the same for one slot or one key."""
        stamp = f"{when.astimezone(self._job.schedule.zone):{_STAMP_FORMAT}}"
        if trigger == "schedule":
            return f"{self.folder}/{stamp}.md"
        ending = f" {trigger} {hashlib.sha256(key.encode(errors='replace')).hexdigest()[:16]}.md"
        known = (name for name in self._names() if name.endswith(ending))
        return f"{self.folder}/{next(known, stamp + ending)}"

    def add(self, path: str, status: Status, values: Mapping[str, object]) -> bool:
        """Create an entry. Return False if it exists already."""
        link = f"[[{paths.without_md(self._job.path)}|{self._job.name}]]"
        block = frontmatter.format_block({"job": link, "status": status, **values})
        try:
            write_file(self._vault, path, block.encode(errors="replace"), None)
        except Conflict:
            return False
        return True

    def finish(self, path: str, status: Status, values: Mapping[str, object], text: str) -> None:
        """Write the result into an entry, keeping whatever was typed into it meanwhile.

        A second call changes nothing, unless the status was `waiting` or `running`.
        """
        if not self._vault.can_read(path):
            self.add(path, "running", {})
        note = before = self._vault.read(path)
        if note.get("status") not in ("running", "waiting"):
            return
        text = inert(text, cites=True)
        digest = {"digest": _digest(text)} if text else {}
        if transcripts := transcripts_of(self._vault, values.get("session")):
            digest["session_digest"] = session_digest(transcripts)
        for key, value in {"status": status, **values, **digest}.items():
            note = Note(path, properties.with_property(note, key, value))
        body = ("\n" if note.body.strip() else "") + f"{text}\n" if text else ""
        data = (before.bom + note.text + body).encode(errors="replace")
        write_file(self._vault, path, data, before.encode())

    def merge_idle(self, path: str) -> None:
        """Merge the previous idle slot's entry into this one, or they would flood the vault.

        A slot is idle if the job's query found nothing, or its pages showed no change.
        """
        slots = self._dated(slots_only=True)[-2:]
        if len(slots) < 2 or slots[1][1] != path:
            return
        old, new = (self._vault.read(each) for _, each in slots)
        if old.get("summary") != new.get("summary") or old.body.strip() or new.body.strip():
            return
        if set(old.properties) - {"slots", "since"} != set(new.properties):
            return  # the person added to it
        values = {"slots": _slot_count(old) + 1, "since": old.get("since") or old.get("time")}
        data = frontmatter.format_block({**new.properties, **values}).encode()
        changes = [Change(path, new.encode(), data), Change(old.path, old.encode(), None)]
        writer.write_all(self._vault, changes, to_trash=False)

    def last_slot(self, now: datetime) -> datetime | None:
        """Return the latest slot that has an entry, whichever device ran it."""
        past = (when for when, _ in self._dated(slots_only=True) if when <= now)
        return max(past, default=None)

    def has_slot_in_any_zone(self, slot: datetime) -> bool:
        """Whether a slot with this date and time of day has an entry, whatever its offset."""
        start = f"{self.folder}/{slot.astimezone(self._job.schedule.zone):%Y-%m-%d %H%M}"
        return any(path.startswith(start) for _, path in self._dated(slots_only=True))

    def older_than(self, age: timedelta, now: datetime) -> list[str]:
        """Return the entries older than `age` that may be removed.

        The latest few stay, and so does the latest slot's, which shows that the slot has been run.
        """
        last = self._dated(slots_only=True)[-1:]
        old = (each for each in self._dated()[:-ALWAYS_KEPT] if each not in last)
        return [path for when, path in old if now - when > age]

    def latest(self, count: int) -> list[Run]:
        """Return the latest runs, newest first."""
        dated = self._dated()[::-1][: count + 20] if count else []
        runs = []
        for when, path in dated:
            with suppress(VaultosError, OSError):  # names tell only the minute
                runs.append((when, self._vault.locate(path).stat().st_mtime_ns, self.read(path)))
        return [run for *_, run in sorted(runs, key=lambda each: each[:2], reverse=True)[:count]]

    def tally(self) -> RunTally:
        dated = self._dated()
        return RunTally(len(dated), _digest(" ".join(path for _, path in dated)))

    def read(self, path: str) -> Run:
        note = self._vault.read(path)
        status, time, trigger, summary = (
            str(note.get(key) or "") for key in ("status", "time", "trigger", "summary")
        )
        text, sent = unescape(note.body.strip()), Fields(note.properties, path).texts("delivered")
        return Run(path, status, time, trigger, summary, text, sent or [], _slot_count(note))

    def _dated(self, slots_only: bool = False) -> list[tuple[datetime, str]]:
        dated = []
        for found in filter(None, map(_NAME.fullmatch, self._names())):
            if not (slots_only and found[2]):
                with suppress(ValueError):
                    when = datetime.fromisoformat(found[1]).astimezone(UTC)
                    dated.append((when, f"{self.folder}/{found[0]}"))
        return sorted(dated)

    def _names(self) -> list[str]:
        try:
            names = os.listdir(self._vault.locate(self.folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return list({evicted_name(name) or name for name in names})


def cards_job(profile: str) -> Job:
    """The job under which a profile's cards are run and recorded. It has no note."""
    return Job(f"{paths.profile_folder(profile)}/Board/Board cards.md")


def is_untouched(entry: Note) -> bool:
    """Whether an entry's run is over, and it holds only what vaultos wrote."""
    is_own_body = not entry.body.strip() or entry.get("digest") == _digest(entry.body)
    is_over = entry.get("status") in ("ran", "missed", "failed")
    return is_own_body and is_over and set(entry.properties) <= _OWN_KEYS


def transcripts_of(vault: Vault, link: object) -> list[Note]:
    """Return the transcript that an entry links to, then its delegates'; [] on a read error."""
    try:
        found = [vault.read(paths.with_md(path)) for path in _TRANSCRIPT.findall(str(link))]
        for parent in found:
            for path in map(paths.with_md, sorted(set(_TRANSCRIPT.findall(parent.text)))):
                if vault.can_read(path) and all(path != note.path for note in found):
                    child = vault.read(path)
                    is_own = child.get("parent") == f"[[{paths.without_md(parent.path)}]]"
                    found += [child] * is_own
    except VaultosError:
        return []
    return found


def session_digest(transcripts: Sequence[Note]) -> str:
    return _digest("\n".join(note.text for note in transcripts))


def _digest(body: str) -> str:
    return hashlib.sha256(" ".join(body.split()).encode(errors="replace")).hexdigest()[:12]


def _slot_count(note: Note) -> int:
    return count if isinstance(count := note.get("slots"), int) else 1


def prune_runs(vault: Vault, now: datetime) -> None:
    """Remove old runs' entries and transcripts, except those that were edited or linked to."""
    old: list[Note] = []
    jobs = [read_job(vault, path) for path in job_paths(vault)]
    for job in (*jobs, *map(cards_job, vault.souls())):
        for path in [] if job.problem else Runs(vault, job).older_than(job.keep_runs, now):
            with suppress(VaultosError):
                old += filter(is_untouched, [vault.read(path)])
    named = _names_in_use(vault) if old else {}
    for entry in old:
        if any(stamp in named for stamp in STAMP.findall(paths.name_of(entry.path))):
            continue
        transcripts = transcripts_of(vault, entry.get("session"))
        own = {note.path for note in transcripts}
        is_linked = any(named.get(paths.fold(note.title), own) - own for note in transcripts)
        if is_linked or not _are_unchanged(vault, entry, transcripts):
            transcripts = []
        try:
            for note in (*reversed(transcripts), entry):  # the entry last: it leads to the others
                change = Change(note.path, note.encode(), None)
                writer.write_all(vault, [change], to_trash=bool(note.body.strip()))
        except VaultosError as error:
            log.warning("An old entry stays: %s", error)
        writer.remove_empty(vault, (paths.folder_of(note.path) for note in transcripts))


def _are_unchanged(vault: Vault, entry: Note, transcripts: Sequence[Note]) -> bool:
    """Whether a run's transcripts are still as the run left them."""
    if digest := entry.get("session_digest"):
        return bool(digest == session_digest(transcripts))
    # Without one, the files' times tell, unless a copy of the vault has reset them.
    try:
        ended = vault.locate(entry.path).stat().st_mtime
        began = datetime.fromisoformat(str(entry.get("time")))
        times = [vault.locate(note.path).stat().st_mtime for note in transcripts]
    except (OSError, ValueError):
        return False
    return max(times, default=ended) <= ended <= (began + _MAX_RUN_TIME).timestamp()


def _names_in_use(vault: Vault) -> dict[str, set[str]]:
    """Map each entry's stamp and transcript's name to the notes that mention it.

    Every kind of link holds that name, so links need not be parsed.
    """
    named = defaultdict(set)
    for path in vault.scan().files:
        if not (paths.is_note(path) or path.endswith(".canvas")):
            continue
        with suppress(VaultosError):
            if not paths.is_record(path):
                text = unquote(vault.read_bytes(path))
            elif paths.profile_part(path)[1] == "sessions":
                # A branch names its parent in its properties. What a search found does not count.
                text = unquote(vault.read_bytes(path, MAX_BYTES).partition(b"\n---")[0])
            else:
                continue
            for name in (*STAMP.findall(text), *_TRANSCRIPT_NAME.findall(paths.fold(text))):
                named[name.strip()].add(path)
    return named
