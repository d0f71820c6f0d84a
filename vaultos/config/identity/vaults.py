"""The vaults that this device knows. Nothing is written to a vault to tell which it is."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vaultos.config.folders import FILE, holds_notes, is_bare, make_private_folder
from vaultos.config.identity.fingerprints import SIZE, Contents, last_used, may_belong, take_sample
from vaultos.config.identity.folder_ids import FolderId, folder_id, mount_point, nearby
from vaultos.config.identity.records import Record, Unlisted, as_bytes, name_by_path, read_records
from vaultos.errors import Conflict, UsageError

log = logging.getLogger(__name__)

_LOCK_SECONDS = 60
_COPY = (
    "%s is a copy of the vault that was last at %s, so it starts with a history and "
    "pairings of its own. To move that vault here, delete the original before you go on."
)
_ALIKE = (
    "%s looks like the vault that was last at %s, but shows nothing that vaultos wrote there, "
    "so it starts with a history and pairings of its own. If it is that vault, run: "
    "vaultos adopt %s"
)

_NEW_SECONDS = 24 * 3600
_RECLAIM_SECONDS = 7 * 24 * 3600
_MOST_FORMER_PATHS = 10


class Vaults:
    """Each `root` is a resolved path."""

    def __init__(self, data: Path, writes: bool) -> None:
        self._file, self._folders, self._writes = data / FILE, data / "vaults", writes

    def name_of(self, root: Path) -> str:
        """The name of the vault's folders on the device. Without `root`, of the last one there."""
        records, here = read_records(self._file), folder_id(root)
        if not here:
            last = _last_at(root, records)
            return last.name if last else name_by_path(root)
        if record := _record_of(root, here, records):
            return record.name
        try:
            return self._meet(root, here)
        except OSError:  # it cannot be listed, which whoever reads it will say
            last = _last_at(root, records)
            return last.name if last else name_by_path(root)

    def revisit(self, root: Path) -> None:
        """Keep the record up with the vault's notes, by which it is known after a move."""

        with suppress(OSError, Conflict):
            if not (record := self._record(root)) or not (here := folder_id(root)):
                return
            if older := self._proven_older(record, root):
                self._become(record, older)
                return
            if (now := placed(record, root, here)) != record:
                self._update(record, now)

    def note_use(self, root: Path) -> None:
        """The vault has been written to or served, so it has a history of its own."""

        if record := self._record(root):
            sample = take_sample(root) if len(record.sample) < SIZE // 4 else []
            if (now := record._replace(new_until=0, sample=sample or record.sample)) != record:
                self._update(record, now)

    def begin_anew(self, root: Path) -> None:
        """Take the folder for a new vault, whichever was there before."""

        with self._changing() as records:
            if here := folder_id(root):
                name = free_name(root, here, records, self._folders)
                _put(records, new_record(name, root, here))

    def orphans(self, root: Path) -> dict[str, str]:
        """The data folders with something to lose whose vault is not found, with its last path."""
        records = read_records(self._file)
        unlisted = Unlisted(self._folders, [each.name for each in records])
        lost = {name: "" for name in sorted(unlisted.names) if unlisted.is_lost(name, root)}
        lost |= {each.name: each.path for each in records if is_gone(each, root)}
        lost.pop(self.name_of(root), None)
        return {
            name: path
            for name, path in lost.items()
            if last_used(self._folders / name) or (self._folders / name / "serve.log").exists()
        }

    def check_adoptable(self, name: str) -> None:
        if name not in os.listdir(self._folders):
            raise UsageError(f"There is no data folder '{name}'. `vaultos doctor` names them.")
        for each in read_records(self._file):
            path = Path(each.path)
            if each.name == name and each.folder.matches(folder_id(path)) and holds_notes(path):
                raise Conflict(f"{name} belongs to the vault at {path}, which is still there.")

    def adopt(self, root: Path, name: str) -> None:
        """The person says that this data folder is the vault's. What it has now is added to it."""
        if not (record := self._record(root)):
            raise Conflict(f"{self._file} cannot be written.")
        named = (each for each in read_records(self._file) if each.name == name)
        self._become(record, next(named, record._replace(name=name)), for_good=True)

    def is_unmounted(self, root: Path) -> bool:
        """Whether the folder is only the mount point of a vault, whatever files lie in it."""
        last = _last_at(root, read_records(self._file))
        return bool(last and last.path == str(root) and is_littered_mount_point(last))

    def was_at(self, root: Path, path: Path) -> bool:
        """Whether the vault has moved from that path, and no other has come there."""
        record = self._record(root)
        if not record or not (
            str(path) in record.former_paths or record.name == name_by_path(path)
        ):
            return False
        return not holds_notes(path)

    def moved_from(self, path: Path, name: str = "") -> Path | None:
        """Where the vault that was at this path is now, if that is known or it is near."""

        records = read_records(self._file)
        named = (record for record in records if record.name == name)
        if not (record := next(named, None) or _last_at(path, [r for r in records if r.sample])):
            return Unlisted(self._folders, [each.name for each in records]).renamed_from(path)
        last = Path(record.path)
        if record.folder.matches(folder_id(last)):
            return last if last != path else None
        return None if may_be_unmounted(record) else found_near(record, last)

    def twins_of(self, root: Path) -> list[Record]:
        """The vault's original and its copies, whether or not they still exist."""
        if not (record := self._record(root)):
            return []
        family = (each for each in read_records(self._file) if each.family == record.family)
        return [each for each in family if each.name != record.name]

    def folder_of(self, record: Record) -> Path:
        return self._folders / record.name

    def _record(self, root: Path) -> Record | None:
        self.name_of(root)
        here = folder_id(root)
        return _record_of(root, here, read_records(self._file)) if here else None

    def _meet(self, root: Path, here: FolderId) -> str:

        with self._changing() as records:
            if found := _record_of(root, here, records):  # another process was first
                return found.name
            # This may be a copy of one that has not been opened since its folder was made.
            unlisted = Unlisted(self._folders, [each.name for each in records])
            old = unlisted.renamed_from(root)
            if old and old != root and (there := folder_id(old)):
                _put(records, placed(new_record(name_by_path(root), root, here), old, there))
            for other in unlisted.around(root):
                with suppress(OSError):
                    there = folder_id(other)
                    known = there and recognise(other, there, records, self._folders)
                    if isinstance(known, Record) and known.name == name_by_path(other):
                        _put(records, known)
            record = recognise(root, here, records, self._folders)
            if isinstance(record, str):
                return record
            if self._writes and record.name not in (each.name for each in records):
                self._tell_if_copy(record, records)
            _put(records, record)
            return record.name

    def _tell_if_copy(self, record: Record, records: list[Record]) -> None:
        root = Path(record.path)
        if not (original := next((r for r in records if r.family == record.family), None)):
            return
        if is_gone(original, root):
            log.warning(_ALIKE, root, original.path, original.name)
        else:
            log.warning(_COPY, root, whereabouts(original))

    def _proven_older(self, record: Record, root: Path) -> Record | None:
        """A vault may be opened before its restore has ended, or its original has been deleted."""
        if time.time() < record.new_until and not last_used(self.folder_of(record)):
            others = [
                each
                for each in read_records(self._file)
                if each.name != record.name
                and each.sample
                and (each.family == record.family or each.path == record.path)
                and each.new_until < record.new_until
            ]
        elif record.restored_at:  # an original that has been used since is a vault of its own
            others = [
                each
                for each in self.twins_of(root)
                if has_been_at(each, root)
                and last_used(self.folder_of(each)) < record.restored_at
                and is_gone(each, root)
            ]
        else:
            return None
        older = likest(root, others, self._folders)
        return older if older and is_gone(older, root) else None

    def _become(self, record: Record, older: Record, for_good: bool = False) -> None:
        from vaultos.config.identity.merging import merge

        with self._changing() as records:
            if self._writes and record.name in (each.name for each in records):
                merge(self.folder_of(record), self.folder_of(older))
                records[:] = [each for each in records if each.name != record.name]
                now = taken_over(older, Path(record.path), record.folder)
                now = now._replace(new_until=0, restored_at=0)
                _put(records, now._replace(former_folder=None) if for_good else now)

    def _update(self, old: Record, new: Record) -> None:
        with self._changing() as records:
            if old in records:
                _put(records, new)

    @contextmanager
    def _changing(self) -> Iterator[list[Record]]:
        """What cannot be stored is worked out again next time, so a full disk refuses nothing."""
        from filelock import FileLock

        from vaultos.config.files import write_durably

        with ExitStack() as held:
            is_locked = False
            with suppress(OSError):
                if self._writes:
                    file = make_private_folder(self._file.parent) / "vaults.lock"
                    held.enter_context(FileLock(file, timeout=_LOCK_SECONDS, mode=0o600))
                    is_locked = True
            before = read_records(self._file)
            yield (records := list(before))
            if is_locked and records != before:
                with suppress(OSError):
                    write_durably(self._file, as_bytes([*filter(self._matters, records)]))

    def _matters(self, record: Record) -> bool:
        return os.path.exists(self.folder_of(record)) or os.path.exists(record.path)


def _record_of(root: Path, here: FolderId, records: list[Record]) -> Record | None:
    last = _last_at(root, records)
    return last if last and last.path == str(root) and last.folder.matches(here) else None


def _last_at(path: Path, records: list[Record]) -> Record | None:
    latest, name = records[::-1], name_by_path(path)
    left = (each for each in latest if str(path) in each.former_paths or each.name == name)
    return next((each for each in latest if each.path == str(path)), None) or next(left, None)


def _put(records: list[Record], record: Record) -> None:
    records[:] = [*(each for each in records if each.name != record.name), record]


# Telling a vault that has moved from a copy, and from a new one in its place.


def recognise(root: Path, here: FolderId, records: list[Record], folders: Path) -> Record | str:
    """The record that the folder should have. A name alone is of a vault that is away from here."""
    for record in reversed(records):
        if _is_renamed(record, root, here):
            return placed(record, root, here)
        if _is_back(record, root, here):
            return placed(record, root, here)._replace(former_folder=None)
    unlisted = Unlisted(folders, [record.name for record in records])
    if name := unlisted.of_folder(root, here):
        return new_record(name, root, here)
    last = next((record for record in reversed(records) if record.path == str(root)), None)
    if last and is_littered_mount_point(last):
        return last.name
    if is_bare(root):
        # The same inode with another birth was deleted and made anew. Else it may be a mount point.
        if last and last.sample and last.folder[:2] != here[:2]:
            return last.name
        if not last and unlisted.is_marked(name_by_path(root)):
            return name_by_path(root)
    if not last and unlisted.is_at(root):
        return new_record(name_by_path(root), root, here)
    own = likest(root, records, folders)
    if own and is_gone(own, root):
        return taken_over(own, root, here)
    if not own and (name := unlisted.moved_to(root)):
        moved = taken_over(new_record(name, root, here), root, here)
        return moved._replace(former_folder=unlisted.last_folder(name))
    record = new_record(free_name(root, here, records, folders), root, here)
    alike = own or likest(root, records)
    return record._replace(
        family=alike.family if alike else record.name,
        new_until=time.time() + _NEW_SECONDS,
        restored_at=time.time() if own and has_been_at(own, root) else 0,
    )


def has_been_at(record: Record, root: Path) -> bool:
    return str(root) in (record.path, *record.former_paths)


def new_record(name: str, root: Path, here: FolderId) -> Record:
    return placed(Record(name, str(root), here, "", here, [], [], name), root, here)


def free_name(root: Path, here: FolderId, records: Iterable[Record], folders: Path) -> str:
    name, taken = name_by_path(root), {record.name for record in records}
    while name in taken or any((folders / name).glob("*")):
        name = name_by_path(root, f"{name} {here}")
    return name


def placed(record: Record, root: Path, here: FolderId) -> Record:
    """The record of a vault that is now in this folder."""
    former = [path for path in (*record.former_paths, record.path) if path != str(root)]
    mount = mount_point(root)
    return record._replace(
        path=str(root),
        folder=here,
        mount=str(mount),
        drive=folder_id(mount) or here,
        sample=take_sample(root) or record.sample,
        former_paths=former[-_MOST_FORMER_PATHS:],
    )


def taken_over(record: Record, root: Path, here: FolderId) -> Record:
    until = time.time() + _RECLAIM_SECONDS
    return placed(record, root, here)._replace(former_folder=record.folder, former_until=until)


def likest(root: Path, records: list[Record], folders: Path | None = None) -> Record | None:
    """The vault whose notes the folder holds. Of a vault and its copies, the likeliest.

    Vaults from one starter look alike. With `folders`, its data folder must bear it out too.
    """
    if not records:
        return None
    contents = Contents(root)

    def rank(record: Record) -> tuple[object, ...]:
        is_missed = is_gone(record, root)
        return (
            not (is_missed and record.path == str(root)),
            contents.distance(record.sample),
            not is_missed,
            Path(record.path).name != root.name,
            record.family != record.name,
        )

    alike = (r for r in reversed(records) if contents.resemble(r.sample, r.path == str(root)))
    proven = (r for r in alike if not folders or may_belong(folders / r.name, contents))
    return min(proven, key=rank, default=None)


def is_gone(record: Record, asked_from: Path) -> bool:
    """Whether the vault's folder is no more. One whose drive is not mounted may still be."""
    path = Path(record.path)
    try:
        if record.folder.matches(folder_id(path)):
            return not take_sample(path)  # its files were moved out of it
        if found_near(record, path) or (path != asked_from and found_near(record, asked_from)):
            return False
        if path == asked_from:
            return True
        if may_be_unmounted(record) or Contents(path).resemble(record.sample, in_its_place=True):
            return False
    except OSError:
        return False
    return True


def may_be_unmounted(record: Record) -> bool:
    """Whether its drive is not there, or its path holds what may be an empty mount point."""
    path = Path(record.path)
    if not record.drive.matches(folder_id(Path(record.mount))):
        return True
    try:
        # An Obsidian that is still open makes its folder again where the vault was.
        return is_bare(path) and not (path / ".obsidian").exists()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


def is_littered_mount_point(record: Record) -> bool:
    """Whether its drive is not mounted, and what is at its path is only a few stray files."""
    path = Path(record.path)
    return (
        not os.path.ismount(record.mount)
        and not any(os.path.exists(path / name) for name in (".obsidian", "Agent"))
        and not record.folder.matches(folder_id(path))
        and not Contents(path).resemble(record.sample, in_its_place=True)
    )


def found_near(record: Record, path: Path) -> Path | None:
    """The vault's own folder, if it has been renamed or moved to somewhere near this path."""
    for folder in nearby(path):
        if (found := folder_id(folder)) and _is_renamed(record, folder, found):
            return folder
    return None


def whereabouts(record: Record) -> Path:
    path = Path(record.path)
    return path if record.folder.matches(folder_id(path)) else found_near(record, path) or path


def _is_renamed(record: Record, root: Path, here: FolderId) -> bool:
    if not record.folder.matches(here):
        return False
    if record.path == str(root):
        return True
    if record.folder.matches(folder_id(Path(record.path))):
        return os.path.samefile(record.path, root)  # else it is a snapshot of the whole drive
    return bool(here.born) or Contents(root).resemble(record.sample, in_its_place=True)


def _is_back(record: Record, root: Path, here: FolderId) -> bool:
    """Whether this is the original of a copy that took its place while it could not be found."""
    return (
        here.matches(record.former_folder)
        and time.time() < record.former_until
        and here.born / 1e9 < record.former_until - _RECLAIM_SECONDS  # else its inode is reused
        and Contents(root).resemble(record.sample, in_its_place=True)
    )
