"""`Destination`: the profile that a Hermes profile becomes, and the report of the import."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Literal

from vaultos.config.redaction import REDACTED
from vaultos.errors import NotFound
from vaultos.importing.home import HermesHome
from vaultos.importing.redaction import Redactor
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.checks import escape_requests
from vaultos.vault.edits.plan import Change
from vaultos.vault.syntax import sections
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

Kind = Literal["profile", "memory", "skill", "job", "session"]

IMPORT_LOG = "Imported from Hermes.md"
SECRET_REMOVED = f"It came with {REDACTED} in place of a secret."

_IMPORT_LOG_TEXT = (
    "Each line stands for something that `vaultos import hermes` has brought in, so that what "
    "you edit or delete is not imported again. Keep it if you may import once more.\n"
)
_KEY = re.compile(r"^- (\w+ [0-9a-f]{16})\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Imported:
    """One thing that was imported."""

    kind: Kind
    profile: str
    source: str
    path: str  # for a transcript in a dry run, its folder


@dataclass(frozen=True)
class LeftOut:
    """One thing that was not imported, or only in part, and why."""

    source: str
    reason: str


@dataclass
class Report:
    """The outcome of an import, for all its profiles."""

    profiles: dict[str, str] = field(default_factory=dict)  # from Hermes's name to ours
    imported: list[Imported] = field(default_factory=list)
    already_imported: int = 0
    left_out: list[LeftOut] = field(default_factory=list)
    config: str = ""  # lines for config.toml
    id: str | None = None  # for `vaultos undo`


class Destination:
    """One profile that is being imported. It collects the new files, and writes nothing.

    The profile's import log lists what came in before, so that nothing is imported twice.
    """

    def __init__(
        self, vault: Vault, name: str, home: HermesHome, redact: Redactor, report: Report
    ) -> None:
        self.vault, self.name, self.home = vault, name, home
        self.redact, self.report = redact, report
        self.folder = paths.profile_folder(name)
        self._changes: dict[str, Change] = {}
        self._recorded = set(_KEY.findall(self._read_log().text))
        self._unrecorded: list[str] = []

    def is_new(self, kind: Kind, identity: str) -> bool:
        """Whether the import log lacks it. If not, it is counted as already imported."""
        is_known = _key(kind, identity) in self._recorded
        self.report.already_imported += is_known
        return not is_known

    def is_free(self, path: str) -> bool:
        return paths.fold(path) not in self._changes and not self.vault.locate(path).exists()

    def free_note(self, folder: str, title: str) -> str:
        """An unused path for a note, named for the title's first words."""
        words = " ".join(re.findall(r"[^\W_]+", self.redact(title))[:8])[:60].strip() or "Untitled"
        if re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", words, re.IGNORECASE):
            words += " note"  # Windows reserves these
        stem = paths.clean(f"{self.folder}/{folder}/{words}")
        names = paths.numbered(stem)
        return next(filter(self.is_free, names))

    def add(self, path: str, content: str | bytes) -> None:
        """Add a file. The caller redacts it first, as YAML's quoting could disguise a secret."""
        data = checks.encode(path, content) if isinstance(content, str) else content
        path = checks.new_path(self.vault, path)
        self._changes[paths.fold(path)] = Change(
            path, None, escape_requests(self.vault, path, None, data)
        )
        if REDACTED.encode() in data:
            self.report.left_out.append(LeftOut(path, SECRET_REMOVED))

    def mark_imported(self, kind: Kind, identity: str, source: str, path: str) -> None:
        self._unrecorded.append(_key(kind, identity))
        self.report.imported.append(Imported(kind, self.name, self._label(source), path))

    def leave_out(self, source: str, reason: str) -> None:
        self.report.left_out.append(LeftOut(self._label(source), self.redact(reason)))

    def take_changes(self) -> list[Change]:
        """The files collected since the last call, and their lines in the import log."""
        changes = list(self._changes.values())
        if self._unrecorded:
            note = self._read_log()
            lines = "\n".join(f"- {key}" for key in self._unrecorded)
            before = note.encode() if self.vault.can_read(note.path) else None
            changes.append(Change(note.path, before, note.encode(sections.appended(note, lines))))
        self._changes, self._unrecorded = {}, []
        return changes

    def _read_log(self) -> Note:
        try:
            return self.vault.read(f"{self.folder}/{IMPORT_LOG}")
        except NotFound:
            return Note(f"{self.folder}/{IMPORT_LOG}", _IMPORT_LOG_TEXT)

    def _label(self, source: str) -> str:
        return self.redact(self.home.label(source))


def _key(kind: Kind, identity: str) -> str:
    return f"{kind} {hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:16]}"
