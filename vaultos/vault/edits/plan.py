"""`Plan`: what an edit would do, as bytes. It can be shown, stored, and applied later."""

import base64
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from typing import ClassVar, Literal

from vaultos.errors import EditRefused
from vaultos.vault import paths
from vaultos.vault.syntax.merge import differences, split_lines
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_FORMAT = 1
_CONTEXT_LINES = 3
_SKIPPED_NAMED = 10

# What to tell the person of each kind of change that an undo makes.
UNDO_VERBS = {
    "edit": "Restored",
    "create": "Brought back",
    "delete": "Removed",
    "move": "Moved back to",
}


class Action(Enum):
    """A kind of plan that code must recognise when it reads the journal.

    The journal records what a plan was for only in its summary, so these values are part of the
    journal's format and cannot be reworded.
    """

    ATTACH = "Attach "  # a path
    CAPTURE = "Capture in "  # a path
    CREATE = "Create "  # a path
    TAKE_BACK = "Take back "  # a turn's id

    def summary(self, subject: str) -> str:
        return self.value + subject

    def subject(self, summary: str) -> str:
        """The path or id in a stored summary of this action; empty for any other summary."""
        return summary[len(self.value) :] if summary.startswith(self.value) else ""


@dataclass(frozen=True)
class Change:
    """One file's bytes before and after an edit.

    None stands for no file. A move that leaves the bytes alone has None on both sides.
    """

    path: str
    before: bytes | None
    after: bytes | None
    moved_from: str = ""
    beyond_scope: bool = False  # the profile may not change this file, or know of it
    exact: bool = False  # applies to `before` alone, and is never merged
    links_only: bool = False  # only links change, to follow a move; the rest is the person's text
    base: bytes | None = None  # for a note created on demand: its bytes without the edit
    mode: int = 0  # the permissions of a deleted file, for restoring it

    __pydantic_config__: ClassVar = {"val_json_bytes": "base64"}  # for `Plan.from_json`

    @property
    def kind(self) -> Literal["create", "edit", "move", "delete"]:
        if self.moved_from:
            return "move"
        return "create" if self.before is None else "delete" if self.after is None else "edit"

    @property
    def source(self) -> str:
        """Where the file is before the change."""
        return self.moved_from or self.path

    def inverse(self) -> "Change":
        return replace(
            self,
            path=self.source,
            before=self.after,
            after=self.before,
            moved_from=self.moved_from and self.path,
        )

    def describe(self) -> str:
        return f"{self.kind} {self.source}" + (f" to {self.path}" if self.moved_from else "")

    def texts(self) -> tuple[str | None, str | None]:
        """The text before and after. Each is empty for no file, and None for a binary one."""
        old, new = self.before or b"", self.after or b""
        if paths.is_delimited(self.path):
            return Note.from_bytes(self.path, old).text, Note.from_bytes(self.path, new).text
        return as_text(old), as_text(new)

    def diff(self) -> str:
        lines = [f"move from {self.moved_from}", f"move to {self.path}"] if self.moved_from else []
        if self.before != self.after:
            old, new = self.texts()
            if old is None or new is None:
                size = len(self.after or self.before or b"")
                lines.append(f"Binary file: {self.kind} {self.path} ({size:,} bytes)")
            else:
                lines.append("--- " + ("/dev/null" if self.before is None else f"a/{self.source}"))
                lines.append("+++ " + ("/dev/null" if self.after is None else f"b/{self.path}"))
                lines += _unified(split_lines(old), split_lines(new))
        return "".join(line + "\n" for line in lines)


@dataclass(frozen=True)
class Plan:
    """The changes that one edit would make to a vault. Making a plan writes nothing.

    Its summary and warnings name nothing that the planner's scope hides.
    """

    summary: str
    changes: tuple[Change, ...] = ()
    warnings: tuple[str, ...] = ()
    exposes: bool = False  # it takes a note out from under a deny entry or a profile's folder
    vacates: tuple[str, ...] = ()  # folders to remove, if the changes leave them empty
    # The rest is not stored.
    done: str = field(default="", compare=False)  # the summary in the past tense
    # Of a change to many notes: each file in which something was left, and a sentence that says
    # what.
    skipped: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    sources: tuple[str, ...] = field(default=(), compare=False)  # the other notes that it drew on

    def __post_init__(self) -> None:
        object.__setattr__(self, "changes", tuple(self.changes))

    @property
    def beyond_scope(self) -> bool:
        """Whether it needs the person's approval, whatever the profile's approval mode."""
        return self.exposes or any(change.beyond_scope for change in self.changes)

    @property
    def confirmation(self) -> str:
        """What to tell the person once it is applied. The summary alone reads as an order."""
        if not self.done:
            return self.summary
        return self.done if self.changes else "Nothing needed changing"

    @property
    def skipped_report(self) -> str:
        """How many files were skipped, in whole or in part, and why the first few were."""
        if not self.skipped:
            return ""
        reasons = [reason for _, reason in self.skipped[:_SKIPPED_NAMED]]
        if rest := self.skipped[_SKIPPED_NAMED:]:
            reasons.append(f"`vaultos bulk` and `vaultos tag` name the other {len(rest):,} too.")
        return f"Skipped, in whole or in part: {counted(len(self.skipped), 'file')}. " + " ".join(
            reasons
        )

    @property
    def visible(self) -> tuple[Change, ...]:
        """The changes that a model may be told of."""
        return tuple(change for change in self.changes if not change.beyond_scope)

    def diff(self, everything: bool = False) -> str:
        """A unified diff. `everything` adds the notes beyond the scope: for the person alone."""
        return diff_of(self.changes if everything else self.visible)

    def to_json(self) -> str:
        values = asdict(self)
        del values["done"], values["skipped"], values["sources"]
        return json.dumps({"format": _FORMAT, **values}, default=_encode, sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        from vaultos.schema import from_stored  # late, because pydantic is slow to import

        try:
            values = json.loads(text)
            if values["format"] != _FORMAT:
                raise ValueError(f"it has format {values['format']}")
            return from_stored(cls, values)
        except (ValueError, KeyError, TypeError) as error:
            raise EditRefused(f"The stored change cannot be read ({error}). Ask anew.") from error


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def diff_of(changes: Iterable[Change]) -> str:
    return "".join(change.diff() for change in changes)


def is_visible(vault: Vault, change: Change) -> bool:
    """Whether a vault's scope may see a change now. Its note may have been hidden since."""
    if change.beyond_scope:
        return False
    for path in {change.path, change.source}:
        is_hidden = vault.locate(path).exists() and not vault.can_read(path)
        if is_hidden or (vault.scope and not vault.scope.permits_reading(path)):
            return False
    texts = (data.decode(errors="replace") for data in (change.before, change.after) if data)
    return not (paths.is_note(change.path) and any(Note("", text).private for text in texts))


def as_text(data: bytes) -> str | None:
    """The bytes as text, or None if they are binary or not UTF-8."""
    try:
        return None if b"\0" in data else data.decode("utf-8")
    except UnicodeDecodeError:
        return None


def _unified(old: list[str], new: list[str]) -> Iterator[str]:
    groups: list[list[tuple[int, int, int, int]]] = []
    for span in differences(old, new):
        if groups and span[0] - groups[-1][-1][1] <= 2 * _CONTEXT_LINES:
            groups[-1].append(span)
        else:
            groups.append([span])
    for group in groups:
        lead = min(_CONTEXT_LINES, group[0][0])
        trail = min(_CONTEXT_LINES, len(old) - group[-1][1])
        at, stop = group[0][0] - lead, group[-1][1] + trail
        yield f"@@ -{_range(at, stop)} +{_range(group[0][2] - lead, group[-1][3] + trail)} @@"
        for start, end, new_start, new_end in group:
            yield from _marked(" ", old[at:start])
            yield from _marked("-", old[start:end])
            yield from _marked("+", new[new_start:new_end])
            at = end
        yield from _marked(" ", old[at:stop])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line.rstrip("\r\n")
        if not line.endswith(("\n", "\r")):
            yield "\\ No newline at end of file"


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()
