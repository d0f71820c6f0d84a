"""Removes old runs' entries and transcripts, but none that the person has added to or linked to."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from urllib.parse import unquote

from vaultos.agent.transcript.store import MAX_BYTES
from vaultos.errors import VaultosError
from vaultos.jobs.job import job_paths, read_job
from vaultos.jobs.runs import STAMP, Runs, is_untouched, session_digest, transcripts_of
from vaultos.vault import paths
from vaultos.vault.edits.plan import Change
from vaultos.vault.journal import writer
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

_TRANSCRIPT_NAME = re.compile(r"\d{4}-\d\d-\d\d \d{4}[\w ,'-]{0,70}")
_LONGEST_RUN = timedelta(days=1)


def prune_runs(vault: Vault, now: datetime) -> None:
    old: list[Note] = []
    for job in (read_job(vault, path) for path in job_paths(vault)):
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
        if is_linked or not _are_as_the_run_left_them(vault, entry, transcripts):
            transcripts = []
        try:
            for note in (*reversed(transcripts), entry):  # the entry last: it leads to the others
                change = Change(note.path, note.encode(), None)
                writer.write_all(vault, [change], to_trash=bool(note.body.strip()))
        except VaultosError as error:
            log.warning("An old entry stays: %s", error)
        writer.remove_empty(vault, (paths.folder_of(note.path) for note in transcripts))


def _are_as_the_run_left_them(vault: Vault, entry: Note, transcripts: Sequence[Note]) -> bool:
    if digest := entry.get("session_digest"):
        return bool(digest == session_digest(transcripts))
    # Without one, the files' times tell, unless a copy of the vault has reset them.
    try:
        ended = vault.locate(entry.path).stat().st_mtime
        began = datetime.fromisoformat(str(entry.get("time")))
        times = [vault.locate(note.path).stat().st_mtime for note in transcripts]
    except (OSError, ValueError):
        return False
    return max(times, default=ended) <= ended <= (began + _LONGEST_RUN).timestamp()


def _names_in_use(vault: Vault) -> dict[str, set[str]]:
    """Entries' stamps and transcripts' names, which every kind of link holds, and who has them."""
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
