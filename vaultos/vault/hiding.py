"""Hides files on account of other files: copies of a hidden file, and its attachments.

An attachment is hidden if hidden notes refer to it and no visible note shows it.
"""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from vaultos.errors import Unreadable, VaultosError
from vaultos.vault import paths, sync_copies
from vaultos.vault.note_kinds import is_private
from vaultos.vault.paths import FileInfo, file_info
from vaultos.vault.sync_copies import ANSWER
from vaultos.vault.syntax.canvas import is_canvas, read_canvas
from vaultos.vault.syntax.resolve import Resolver

if TYPE_CHECKING:
    from vaultos.vault.metadata.cache import MetadataCache
    from vaultos.vault.metadata.parts import Part
    from vaultos.vault.vault import Vault


_HEAD_BYTES = 1024 * 1024  # more than any front matter
# How long a scan is trusted. A link's target can change without an edit, when a nearer file takes
# its name.
_TRUSTED_SECONDS = 30

# Wider than Obsidian's links, since HTML, properties and plugins' blocks show files too.
_WIKILINK = re.compile(r"\[\[([^\[\]|#\r\n]{1,1000}+)")
_ADDRESSES = (
    re.compile(r"\]\([ \t]*+<([^<>\r\n]{1,1000}+)"),
    re.compile(r"""\]\(((?>[^()"\r\n]|\([^()\r\n]{0,200}+\)){1,1000}+)"""),
    re.compile(r"""\]:[ \t]*+<?([^<>"\r\n]{1,1000}+)"""),
    re.compile(r"""=(?:"([^"\r\n]{1,1000}+)|'([^'\r\n]{1,1000}+))"""),
)
_FRONT_MATTER = re.compile(r"\s*+---.*?\n---", re.DOTALL)
_VALUE = re.compile(r"""(?:: |- |, ?)[ \["']*+([^:,"\[\]\r\n]{1,300}+)""")
_FILE = re.compile(r"[^:]*\.\w{1,10}")
_NOT_SHOWN = re.compile(r"(```|~~~|%%).*?\1|<!--.*?(?:-->|\Z)|`[^`\n]++`", re.DOTALL)

_MAX_BYTES = 64 * 2**20
_FEW_REFERRERS = 100  # reading this many is quicker than opening the metadata cache

LOCAL_TRASH = ".trash"


class HidingCheck:
    """Decides whether a file is hidden as a copy or an attachment of hidden notes.

    It caches its answers, so make one for each read, listing or search.
    """

    def __init__(
        self,
        vault: "Vault",
        permits: Callable[[str], bool] | None = None,
        denies: Callable[[str], bool] | None = None,
        files: Mapping[str, FileInfo] | None = None,
    ) -> None:
        """`permits` and `denies` default to those of the vault's scope. `files` saves a scan."""
        scope = vault.scope
        self._vault, self._files = vault, files
        self._permits = permits or (scope.permits_reading if scope else lambda path: True)
        self._denies = denies or (scope.denies if scope else lambda path: False)
        self._is_updated = False
        self._visible: dict[str, bool] = {}

    def hides(self, path: str) -> bool:
        if paths.is_attachment(path):
            return self._hides_attachment(path)
        return self.copies_hidden(path)

    def copies_hidden(self, path: str) -> bool:
        """Whether it is a copy of a hidden file. It may predate the original's `private` mark."""
        if not (origins := sync_copies.possible_originals(path)):
            return False
        if any(
            sync_copies.exists(self._vault, original.path)
            and self._is_secret(original.path)
            and sync_copies.may_be_copy(self._vault, path, original)
            for original in origins
        ):
            return True
        if not sync_copies.is_orphaned_copy(self._vault, path):
            return False
        lines = sync_copies.lines_of(self._vault, path)
        return bool(lines) and any(sync_copies.is_older_version(lines, of) for of in self._secrets)

    def hides_any_named(self, names: Iterable[str]) -> bool:
        """Whether a link to one of these could lead to an attachment that only its notes hide."""
        named = (path for name in names for path in self._index().named(paths.name_of(name)))
        return any(self._permits(path) and self.hides(path) for path in named)

    def _hides_attachment(self, path: str) -> bool:

        # One visible referrer settles it. Only to learn that there is none must the vault be
        # scanned.
        known = attachment_index(self._vault)
        if not self._is_updated and time.monotonic() - known.updated_at < _TRUSTED_SECONDS:
            for use in known.of(path):
                is_plain = not paths.is_attachment(use.referrer) and self._reveals(use)
                if is_plain and known.is_current(self._vault, use.referrer):
                    return self._copies_secret(path)
        uses = self._index().of(path)
        if any(map(self._reveals, uses)):
            return self._copies_secret(path)
        is_concealed = any(map(self._conceals, uses))
        is_concealed = is_concealed or any(map(self._was_secret, known.trashed_referrers(path)))
        return is_concealed or self.copies_hidden(path)

    def _was_secret(self, trashed: str) -> bool:
        """Whether a note in the vault's trash is private, or lies there under a denied path."""
        try:
            return self._denies(trashed.partition("/")[2]) or is_private_file(self._vault, trashed)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)

    def _copies_secret(self, path: str) -> bool:
        """Whether it is a copy of a hidden text file, which stays hidden whoever refers to it.

        This does not hold for other files: a `scan 2.pdf` that a visible note shows is visible.
        """
        return paths.is_text(path) and self.copies_hidden(path)

    def _reveals(self, use: "AttachmentUse") -> bool:
        """Whether this use makes the attachment visible.

        A use in the agent's own notes never does: a fact cites the file that it was learned from.
        """
        is_own = paths.is_within(use.referrer, paths.AGENT)
        return use.is_shown and not is_own and self._is_visible(use.referrer)

    def _conceals(self, use: "AttachmentUse") -> bool:
        """Whether this use hides the attachment, unless another use reveals it."""
        if paths.is_within(use.referrer, paths.AGENT):
            return self._is_secret(use.referrer)
        return not self._is_visible(use.referrer)

    def _is_visible(self, referrer: str) -> bool:
        if referrer not in self._visible:
            self._visible[referrer] = False  # a canvas can hold a canvas that holds it
            try:
                real = self._vault.real_path(referrer)
            except VaultosError:
                return False
            is_permitted = real and self._permits(referrer) and self._permits(real)
            self._visible[referrer] = bool(is_permitted) and not (
                self._is_secret(referrer) or self.hides(real)
            )
        return self._visible[referrer]

    def _is_secret(self, path: str) -> bool:
        """Whether it is denied, private, or an attachment of such notes alone."""
        if self._denies(path):
            return True
        if paths.is_attachment(path) and self._hides_attachment(path):
            return True
        try:
            return paths.is_text(path) and is_private_file(self._vault, path)
        except (FileNotFoundError, IsADirectoryError):
            return False
        except OSError:
            return True

    @cached_property
    def _secrets(self) -> list[set[str]]:
        """The lines of each private or denied note."""
        notes = [path for path, maybe in self._index().notes() if maybe or self._denies(path)]
        secret = (path for path in notes if not paths.is_attachment(path) and self._is_secret(path))
        return [sync_copies.lines_of(self._vault, path) for path in secret]

    def _index(self) -> "AttachmentIndex":
        from vaultos.vault.vault import Vault

        uses = attachment_index(self._vault)
        if not self._is_updated:
            on_disk = Vault(self._vault.root)
            uses.update(on_disk, self._files or on_disk.scan().files)
            self._is_updated = True
        return uses


def is_private_file(vault: "Vault", path: str) -> bool:
    with vault.locate(path).open("rb") as stream:
        return is_private(stream.read(_HEAD_BYTES))


class AttachmentUse(NamedTuple):
    """One note's reference to an attachment."""

    referrer: str  # a note or a canvas
    is_shown: bool  # False if it is named only in code, a comment or the agent's answer


class _Referrer(NamedTuple):
    """What was read from one note or canvas."""

    stamp: FileInfo | None
    targets: dict[str, bool]
    says_private: bool  # it contains the word "private", and so needs a closer look


def is_referrer(path: str) -> bool:
    """Whether its links count as uses: a note or a canvas, but no record, which only cites."""
    is_record = path[:5].lower() == "agent" and paths.is_record(path)
    return (paths.is_note(path) or is_canvas(path)) and not is_record


def targets_in(path: str, data: bytes) -> dict[str, bool]:
    """The attachments that a note or a canvas names, as written, and whether each is shown."""
    text, files = data.replace(b"\0", b"").decode("utf-8-sig", "replace"), []
    if is_canvas(path):
        with suppress(Unreadable):
            canvas = read_canvas(path, data)
            text, files = "\n".join(canvas.cards), [f"/{file}" for file, _ in canvas.files]
    named = _named(text)
    shown = _named(_NOT_SHOWN.sub("", ANSWER.sub("", text))) if named else named
    return {target: target in shown for target in named} | dict.fromkeys(_files(files), True)


def _named(text: str) -> set[str]:
    names = [name.rstrip("\\") for name in _WIKILINK.findall(text)]
    for pattern in _ADDRESSES:
        for found in pattern.finditer(text):
            address = re.sub(r"\\(?=\W)|[?#].*| '.*'$", "", found[found.lastindex or 0])
            names.append(unquote(address))
    if front := _FRONT_MATTER.match(text):
        for line in front[0].splitlines():
            names += (value.rstrip("' ") for value in _VALUE.findall(line))
    return set(_files(names))


def _files(names: Iterable[str]) -> list[str]:
    dotted = (name.strip() for name in names if "." in name)
    return [name for name in dotted if _FILE.fullmatch(name) and paths.is_attachment(name)]


class AttachmentIndex:
    """Which notes of one vault refer to which attachments, cached for the life of the process.

    It holds only what notes say. Who may see them is decided anew each time.
    """

    def __init__(self) -> None:
        self.updated_at = float("-inf")  # when, by the monotonic clock
        self._read: dict[str, _Referrer] = {}
        self._attachments: set[str] = set()
        self._uses_by_attachment: dict[str, list[AttachmentUse]] = {}
        self._trashed: dict[str, _Referrer] = {}
        self._trashed_referrers: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def of(self, attachment: str) -> list[AttachmentUse]:
        """The uses of an attachment, as of the last update."""
        return self._uses_by_attachment.get(paths.casefold(attachment), [])

    def trashed_referrers(self, attachment: str) -> list[str]:
        """The trashed notes that name it.

        Only names count, as relative links break in the trash.
        """
        return self._trashed_referrers.get(paths.fold(paths.name_of(attachment)), [])

    def named(self, name: str) -> list[str]:
        """The attachments that a link with this file name could lead to."""
        names = {paths.fold(name), paths.fold(name + ".md")}
        return [path for path in self._attachments if paths.fold(paths.name_of(path)) in names]

    def notes(self) -> list[tuple[str, bool]]:
        """Each note, and whether it could be private."""
        return [(path, each.says_private) for path, each in self._read.items()]

    def is_current(self, vault: "Vault", referrer: str) -> bool:
        try:
            file = vault.locate(referrer)
            return self._read[referrer].stamp == file_info(file.stat(), file.is_symlink())
        except (OSError, KeyError):
            return False

    def update(self, vault: "Vault", files: Mapping[str, FileInfo]) -> None:
        """Update from a listing of the whole vault. Only the files that have changed are read."""
        with self._lock:
            read = _read_referrers(vault, files, self._read, may_load=True)
            self._trashed = _read_referrers(vault, files_in_trash(vault), self._trashed)
            self._trashed_referrers = _by_name(self._trashed)
            attachments = set(filter(paths.is_attachment, files))
            if attachments != self._attachments or _targets(read) != _targets(self._read):
                self._uses_by_attachment = _resolved(read, attachments)
            self._read, self._attachments, self.updated_at = read, attachments, time.monotonic()


_by_vault: dict[Path, AttachmentIndex] = defaultdict(AttachmentIndex)


def attachment_index(vault: "Vault") -> AttachmentIndex:
    return _by_vault[vault.root]


def _read_referrers(
    vault: "Vault",
    files: Mapping[str, FileInfo],
    before: dict[str, _Referrer],
    may_load: bool = False,
) -> dict[str, _Referrer]:
    """`may_load` lets it take many from the metadata cache, if `files` is the whole vault."""
    read = {path: known for path, known in before.items() if known.stamp == files.get(path, ())}
    due = [path for path in files if path not in read and is_referrer(path)]
    kept = vault.metadata_cache(files) if may_load and len(due) > _FEW_REFERRERS else None
    for path in due:
        loaded = kept and _load_referrer(kept, path, files[path])
        read[path] = loaded or _read_referrer(vault, path, files[path], before.get(path))
    return read


def _load_referrer(kept: "MetadataCache", path: str, info: FileInfo) -> _Referrer | None:
    found = kept.kept(attachments_part(), path)
    return None if found is None else _Referrer(info, *found)


@cache
def attachments_part() -> "Part[tuple[dict[str, bool], bool]]":
    """What the metadata cache keeps for `AttachmentIndex`."""
    from vaultos.vault.metadata.parts import Part  # late: a plain `search` may not need it

    return Part(
        "attachments",
        tuple[dict[str, bool], bool],
        lambda source: _said_in(source.path, source.data),
        ({}, False),
        applies=is_referrer,
    )


def _said_in(path: str, data: bytes) -> tuple[dict[str, bool], bool]:
    return targets_in(path, data), b"private" in data.lower()


def _read_referrer(vault: "Vault", path: str, info: FileInfo, known: _Referrer | None) -> _Referrer:
    is_settled = info.is_settled(time.time_ns())
    try:
        file = os.path.join(vault.root, path) if path.isascii() else vault.locate(path)
        with open(file, "rb") as stream:
            data = stream.read(min(info.size + 1, _MAX_BYTES))
    except OSError:
        return _Referrer(None, known.targets if known else {}, True)
    return _Referrer(info if is_settled else None, *_said_in(path, data))


def _targets(read: dict[str, _Referrer]) -> dict[str, dict[str, bool]]:
    return {referrer: each.targets for referrer, each in read.items() if each.targets}


def _by_name(read: dict[str, _Referrer]) -> dict[str, list[str]]:
    referrers = defaultdict(list)
    for referrer, each in read.items():
        for name in map(paths.name_of, each.targets):
            referrers[paths.fold(name)].append(referrer)
            referrers[paths.fold(name + ".md")].append(referrer)  # a drawing's link leaves that out
    return dict(referrers)


def _resolved(read: dict[str, _Referrer], attachments: set[str]) -> dict[str, list[AttachmentUse]]:
    resolver, referrers = Resolver(attachments), defaultdict(list)
    for referrer, targets in _targets(read).items():
        for target, is_shown in targets.items():
            if (path := resolver.resolve(target, referrer)) and path != referrer:
                referrers[paths.casefold(path)].append(AttachmentUse(referrer, is_shown))
    return dict(referrers)


def files_in_trash(vault: "Vault") -> dict[str, FileInfo]:
    """The files in the vault's own trash, by their paths from the vault's root."""
    found = {}
    for folder, _, names in os.walk(vault.root / LOCAL_TRASH):
        for file in (Path(folder, name) for name in names):
            with suppress(OSError):
                found[vault.path_of(file)] = file_info(file.stat(), file.is_symlink())
    return found
