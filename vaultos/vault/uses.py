"""Which notes use which attachments, remembered for as long as the process lives."""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from vaultos.errors import Unreadable
from vaultos.vault import paths, trash
from vaultos.vault.canvas import is_canvas, read_canvas
from vaultos.vault.resolve import Resolver
from vaultos.vault.sync_copies import ANSWER

if TYPE_CHECKING:
    from vaultos.vault.vault import FileInfo, Vault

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

_MOST_BYTES = 64 * 2**20
_SETTLED_NS = 2_000_000_000  # a file this fresh can change again within one tick of its clock


class Use(NamedTuple):
    user: str  # a note or a canvas
    is_shown: bool  # False if it is named only in code, a comment or the agent's answer


class _Read(NamedTuple):
    stamp: tuple[int, int] | None
    targets: dict[str, bool]
    says_private: bool  # it holds the word, and so is worth a look


def is_user(path: str) -> bool:
    """A record only cites what was read."""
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


class Uses:
    """One vault's. It holds what notes say, and never who may see them, which is asked anew."""

    def __init__(self) -> None:
        self.surveyed = float("-inf")  # when, by the monotonic clock
        self._read: dict[str, _Read] = {}
        self._attachments: set[str] = set()
        self._users: dict[str, list[Use]] = {}
        self._trashed: dict[str, _Read] = {}
        self._trashed_users: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def of(self, attachment: str) -> list[Use]:
        """As of the last survey."""
        return self._users.get(paths.loosest(attachment), [])

    def trashed_users(self, attachment: str) -> list[str]:
        """By its name alone, since a note's relative links lead nowhere from the trash."""
        return self._trashed_users.get(paths.fold(paths.name_of(attachment)), [])

    def named(self, name: str) -> list[str]:
        """The attachments that a link with this file name could lead to."""
        names = {paths.fold(name), paths.fold(name + ".md")}
        return [path for path in self._attachments if paths.fold(paths.name_of(path)) in names]

    def notes(self) -> list[tuple[str, bool]]:
        """Each note, and whether it could be private."""
        return [(path, each.says_private) for path, each in self._read.items()]

    def is_current(self, vault: "Vault", user: str) -> bool:
        try:
            status = vault.locate(user).stat()
            return self._read[user].stamp == (status.st_size, status.st_mtime_ns)
        except (OSError, KeyError):
            return False

    def survey(self, vault: "Vault", files: Mapping[str, "FileInfo"]) -> None:
        """Take in the whole vault's files. Only those that have changed are read."""
        with self._lock:
            read = _read_users(vault, files, self._read)
            self._trashed = _read_users(vault, trash.listed(vault), self._trashed)
            self._trashed_users = _by_name(self._trashed)
            attachments = set(filter(paths.is_attachment, files))
            if attachments != self._attachments or _targets(read) != _targets(self._read):
                self._users = _resolved(read, attachments)
            self._read, self._attachments, self.surveyed = read, attachments, time.monotonic()


_by_vault: dict[Path, Uses] = defaultdict(Uses)


def uses_in(vault: "Vault") -> Uses:
    return _by_vault[vault.root]


def _read_users(
    vault: "Vault", files: Mapping[str, "FileInfo"], before: dict[str, _Read]
) -> dict[str, _Read]:
    read = {}
    for path, info in files.items():
        known = before.get(path)
        if known and known.stamp == info[:2]:
            read[path] = known
        elif is_user(path):
            read[path] = _read_user(vault, path, info, known)
    return read


def _read_user(vault: "Vault", path: str, info: "FileInfo", known: _Read | None) -> _Read:
    is_settled = abs(time.time_ns() - info.mtime_ns) > _SETTLED_NS
    try:
        file = os.path.join(vault.root, path) if path.isascii() else vault.locate(path)
        with open(file, "rb") as stream:
            data = stream.read(min(info.size + 1, _MOST_BYTES))
    except OSError:
        return _Read(None, known.targets if known else {}, True)
    return _Read(
        info[:2] if is_settled else None, targets_in(path, data), b"private" in data.lower()
    )


def _targets(read: dict[str, _Read]) -> dict[str, dict[str, bool]]:
    return {user: each.targets for user, each in read.items() if each.targets}


def _by_name(read: dict[str, _Read]) -> dict[str, list[str]]:
    users = defaultdict(list)
    for user, each in read.items():
        for name in map(paths.name_of, each.targets):
            users[paths.fold(name)].append(user)
            users[paths.fold(name + ".md")].append(user)  # a drawing's link leaves that out
    return dict(users)


def _resolved(read: dict[str, _Read], attachments: set[str]) -> dict[str, list[Use]]:
    resolver, users = Resolver(attachments), defaultdict(list)
    for user, targets in _targets(read).items():
        for target, is_shown in targets.items():
            if (path := resolver.resolve(target, user)) and path != user:
                users[paths.loosest(path)].append(Use(user, is_shown))
    return dict(users)
