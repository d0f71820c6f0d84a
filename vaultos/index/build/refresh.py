"""Updates the index from the vault's files. An unreadable file counts as unknown, not deleted."""

import math
import os
import time
from array import array
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from itertools import chain, filterfalse

from vaultos.documents.reader import DocumentReader, digest
from vaultos.errors import NotFound, Unreadable
from vaultos.index.build import documents
from vaultos.index.build.documents import Boilerplate, Document
from vaultos.index.build.machine_data import TOOL_FOLDER, tool_folder
from vaultos.index.build.store import CatalogEntry, Store, id_of
from vaultos.index.build.worker import MAX_WORKER_NOTE_BYTES, ParsedFile, ParseWorker, parsed_file
from vaultos.index.types import Progress
from vaultos.vault import paths
from vaultos.vault.document_kinds import is_document, kind_of
from vaultos.vault.folder import Listing
from vaultos.vault.mount import check_present
from vaultos.vault.note_kinds import transcript_profile
from vaultos.vault.paths import FileInfo
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault

EXCLUDED = "It is among Obsidian's excluded files."
NO_TEXT = "It is a picture without text."
WAITING = "It has not been read yet."
WAITING_FOR_OCR = "Its scanned pages or its picture have not been read yet."
# The catalog stores these reasons, so rewording one needs a new `store.FORMAT`.
DELIBERATE_SKIPS = (EXCLUDED, TOOL_FOLDER, NO_TEXT, WAITING, WAITING_FOR_OCR)

# Files in one commit. An interruption loses one commit's work, but many commits would make a large
# vault merge segments again and again.
_BATCH = 2500
_MAX_BATCHES = 5
_DOCUMENT_BATCH = 25
_RECENT_NS = 2_000_000_000  # a file this new can change again without its mtime changing


class Refresh:
    """One pass that updates the index for some files and folders, or for the whole vault.

    Run it with the index's write lock held. It parses no document: one that the reader has not
    kept is recorded as waiting, for a `Backlog`.
    """

    def __init__(
        self, vault: Vault, store: Store, reader: DocumentReader, targets: list[str] | None
    ) -> None:
        self.reader = reader
        self.vault, self.store, self.catalog = vault, store, store.catalog
        self.unfinished = set(store.unfinished())
        self.targets = None
        if targets is not None and self.catalog.state("last_scan"):
            self.targets = _clean([*targets, *self.unfinished])
        self.snapshot = store.snapshot()
        self.entries = self.snapshot.entries
        self.skipped = self.catalog.skipped()
        self.daily_format = vault.obsidian.periodic_hint("day").format.rpartition("/")[2]
        self.boilerplate = Boilerplate(vault)
        self.tool_folders: set[str] = set()
        self.started = time.time_ns()
        self.changed = 0
        self.newly_skipped: dict[str, str] = {}

    def run(self, progress: Progress | None = None) -> None:
        files, unknown = self._list()
        reasons = {path: f"{path} cannot be read: {why}." for path, why in unknown.items()}
        reasons |= {path: EXCLUDED for path in files if is_excluded(self.vault, path)}
        reasons |= dict.fromkeys(self.tool_folders, TOOL_FOLDER)
        files = {path: info for path, info in files.items() if path not in reasons}
        known = {entry.path for entry in self.entries.values()} | self.unfinished
        gone = [p for p in known - files.keys() if self._is_asked(p) and not _is_below(p, unknown)]
        if left := [entry for path in gone if (entry := self.entries.get(id_of(path)))]:
            self.store.removed_names = {entry.digest: entry.embedded_as for entry in left}
        by_path = {entry.path: entry for entry in self.entries.values()}
        due = [path for path, info in files.items() if self._is_due(path, info, by_path.get(path))]
        # New documents are not even opened here: thousands of photos would hold up the notes.
        new = {p for p in due if is_document(p) and p not in known and p not in self.skipped}
        for path in new:
            self._skip_until_changed(path, _waiting_reason(path), files[path])
        due = [path for path in due if path not in new]
        batches = list(_batches(gone + sorted(due, key=lambda path: -files[path].mtime_ns)))
        self._write(batches, files, progress)
        for path, reason in reasons.items():
            self._skip(path, reason)
        for path in self.skipped.keys() - files.keys() - reasons.keys():
            if self._is_asked(path):
                self.catalog.unskip(path)
        if self.targets is None:
            now = datetime.now().astimezone().isoformat(timespec="seconds")
            self.catalog.set_state("last_scan", now)
        self.catalog.commit()

    def _write(
        self, batches: list[list[str]], files: dict[str, FileInfo], progress: Progress | None
    ) -> None:
        work = list(chain.from_iterable(batches))
        new = [path for path in work if path in files and self._is_new_note(path, files[path])]
        done = 0
        with closing(ParseWorker(self.vault, self.daily_format, new)) as worker:
            for batch in batches:
                with self.store.writing(batch):
                    for path in batch:
                        done += 1
                        if path in files:
                            self._read(path, files[path], worker.take(path))
                        else:
                            self._remove(path)
                        if progress and (done % 50 == 0 or done == len(work)):
                            progress("Reading notes", done, len(work))

    def _list(self) -> tuple[dict[str, FileInfo], dict[str, str]]:
        """The searchable files among the targets, and what cannot be read, with the reason."""
        found = Listing({}, {}, [])
        for target in [""] if self.targets is None else self.targets:
            try:
                file = self.vault.locate(target)
                if file.exists() and not self._enters(target):
                    continue
                # A disk that ignores case also opens a file under a name that it no longer has.
                if target and self.vault.path_of(file) != target:
                    continue
                status = file.stat()
                if file.is_file():
                    if not self._is_misspelled(target):
                        found.files[target] = FileInfo(status.st_size, status.st_mtime_ns, 0)
                elif not self._is_misspelled(target):
                    listing = self.vault.scan(target, self._enters)
                    found.files.update(listing.files)
                    found.unreadable.update(listing.unreadable)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                found.unreadable[target] = str(error.strerror)
        check_present(self.vault.root)
        return documents.searchable(found.files), found.unreadable

    def _enters(self, path: str) -> bool:
        if folder := tool_folder(path):
            self.tool_folders.add(folder)
        return not folder

    def _is_misspelled(self, target: str) -> bool:
        """Whether the file's real name differs from `target` in letter case.

        On a disk that ignores case, the old name of a renamed file still opens it.
        """
        file = self.vault.locate(target)
        other_case = file.with_name(file.name.swapcase()) if target else file
        if other_case == file or not os.path.lexists(other_case):
            return False
        return target not in (self.vault.path_of(sibling) for sibling in file.parent.iterdir())

    def _is_asked(self, path: str) -> bool:
        return self.targets is None or _is_below(path, self.targets)

    def _is_due(self, path: str, info: FileInfo, entry: CatalogEntry | None) -> bool:
        if path in self.unfinished or (self.targets and path in self.targets):
            return True
        if path in self.skipped:
            return self.skipped[path][1:] != (info.size, info.mtime_ns)
        return not entry or (entry.size, entry.mtime) != (info.size, info.mtime_ns)

    def _is_new_note(self, path: str, info: FileInfo) -> bool:
        """Whether the worker may parse it.

        Not a transcript: the worker cannot warn of a damaged one.
        """
        is_note = not is_document(path) and not documents.is_transcript(path)
        return is_note and info.size <= MAX_WORKER_NOTE_BYTES and id_of(path) not in self.entries

    def _read(self, path: str, info: FileInfo, parsed: ParsedFile | None) -> None:
        id = id_of(path)
        old = self.entries.get(id)
        size, unread = self._trusted_size(info), ""
        try:
            if is_document(path):
                parsed, unread = self._parse_document(path, info, old)
            else:
                parsed = parsed or self._parse(path, info, old)
        except NotFound:
            return self._remove(path)
        except Unreadable as error:
            check_present(self.vault.root)
            if isinstance(error.__cause__, OSError) and path not in self.unfinished:
                return self._skip(path, str(error))
            # Its content is known, and is no longer what the index holds.
            self._remove(path)
            will_retry = isinstance(error.__cause__, OSError)
            return self._skip(path, str(error), -1 if will_retry else size, info.mtime_ns)
        if unread:
            self._skip_until_changed(path, unread, info)
        elif path in self.skipped:
            self.catalog.unskip(path)
        if parsed:
            key, is_blank, document, rows = parsed
            former_name = "" if is_blank or old else self._former_name(key)
            name = "" if is_fact(path) else former_name or document.name
            keys = array("q", document.keys(name)).tobytes()
            state = (size, info.mtime_ns, key, name, document.date, document.private, keys)
            if old or path in self.unfinished:
                self.store.keywords.remove(id)
            self.store.keywords.add(id, rows)
            self.catalog.put(CatalogEntry(id, path, *state, self._profile(document)), document)
            self.changed += not old or (old.digest, old.packed_keys) != (key, keys)
        elif unread:
            self._remove(path)
        elif old and (old.size, old.mtime) != (size, info.mtime_ns):
            self.catalog.put(old._replace(size=size, mtime=info.mtime_ns))
        return None

    def _profile(self, document: Document) -> str:
        if not document.is_transcript:
            return ""
        return transcript_profile(self.vault, document.path, document.head)

    def _parse(self, path: str, info: FileInfo, old: CatalogEntry | None) -> ParsedFile | None:
        """Read and parse the file. Returns None if the index already holds this content."""
        data = self._bytes(path, info)
        if old and old.digest == digest(data) and path not in self.unfinished:
            return None
        return parsed_file(data, documents.parse(path, data, self.daily_format, self.boilerplate))

    def _parse_document(
        self, path: str, info: FileInfo, old: CatalogEntry | None
    ) -> tuple[ParsedFile | None, str]:
        """As `_parse`, from what the reader has kept. Also returns why any of it is left out."""
        data = self._bytes(path, info)
        key = digest(data)
        if old and old.digest == key and path not in self.skipped and path not in self.unfinished:
            return None, ""
        if not (content := self.reader.kept(path, key)):
            return None, _waiting_reason(path)
        unread = WAITING_FOR_OCR if content.scans else ""
        if kind_of(path) == "picture" and not content.sections:
            return None, unread or NO_TEXT
        document = documents.from_content(path, data, content, self.daily_format)
        return parsed_file(data, document), unread

    def _trusted_size(self, info: FileInfo) -> int:
        return -1 if abs(self.started - info.mtime_ns) < _RECENT_NS else info.size

    def _bytes(self, path: str, info: FileInfo) -> bytes:
        """Read the file directly.

        The scan has made `Vault`'s checks, which cost more than the read.
        """
        if info.size <= MAX_NOTE_BYTES:
            with suppress(OSError, UnicodeError):
                return (self.vault.root / path).read_bytes()
        return documents.read_file(self.vault, path)

    def _former_name(self, digest: int) -> str:
        """The name under which this content was embedded before a rename; else empty.

        Keeping that name keeps its vectors, whichever end of the move is seen first.
        """
        twin = self.snapshot.by_digest.get(digest)
        if twin and not self.vault.can_read(twin.path):
            return twin.embedded_as
        return self.store.removed_names.get(digest, "")

    def _remove(self, path: str) -> None:
        id = id_of(path)
        if id in self.entries or path in self.unfinished:
            self.store.keywords.remove(id)
            self.catalog.remove(id)
            self.changed += id in self.entries

    def _skip_until_changed(self, path: str, reason: str, info: FileInfo) -> None:
        self._skip(path, reason, self._trusted_size(info), info.mtime_ns)

    def _skip(self, path: str, reason: str, size: int = -1, mtime: int = 0) -> None:
        before = self.skipped.get(path, ("", -1, 0))
        if before != (reason, size, mtime):
            self.catalog.skip(path, reason, size, mtime)
        if reason not in (before[0], *DELIBERATE_SKIPS):
            self.newly_skipped[path] = reason


def _waiting_reason(path: str) -> str:
    return WAITING_FOR_OCR if kind_of(path) == "picture" else WAITING


def is_excluded(vault: Vault, path: str) -> bool:
    """Whether Obsidian's "Excluded files" keeps it out of the index.

    That setting is about the person's own searches, so it never covers the agent's memory.
    """
    return vault.obsidian.is_excluded(path) and not paths.is_within(path, paths.AGENT)


def is_fact(path: str) -> bool:
    """Whether it is a memory note. Its name repeats its words, so the name is not embedded."""
    return paths.profile_part(path)[1] in ("memory", "memory.md", "user.md")


def describe_skipped(reasons: dict[str, str]) -> list[str]:
    """At most one warning, which names the files that were skipped for a fault."""
    problems = [reason for reason in reasons.values() if reason not in DELIBERATE_SKIPS]
    more = f" And {len(problems) - 5} more: see `vaultos status`." if len(problems) > 5 else ""
    return [f"Skipped: {' '.join(problems[:5])}{more}"] if problems else []


def _batches(work: list[str]) -> Iterator[list[str]]:
    """Split the work into commits. Documents are large, so they come after the notes."""
    large = list(filter(is_document, work))
    notes = list(filterfalse(is_document, work))
    count = min(max(len(notes) // _BATCH, 1), _MAX_BATCHES)
    for files, size in ((notes, math.ceil(len(notes) / count) or 1), (large, _DOCUMENT_BATCH)):
        for start in range(0, len(files), size):
            # SQLite inserts fastest in key order
            yield sorted(files[start : start + size], key=id_of)


def _clean(targets: list[str]) -> set[str]:
    cleaned = set()
    for target in targets:
        try:
            cleaned.add(paths.clean(target))
        except NotFound:
            continue
    return {path for path in cleaned if not paths.is_hidden(path)}


def _is_below(path: str, places: set[str] | dict[str, str]) -> bool:
    while path and path not in places:
        path = paths.folder_of(path)
    return path in places
