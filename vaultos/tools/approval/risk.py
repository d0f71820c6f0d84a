"""Which changes need the person's approval, and why. docs/guides/approvals.md has the rules."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vaultos.errors import Forbidden, NotFound, Unreadable, VaultosError
from vaultos.tools.tool import ToolContext
from vaultos.vault import paths
from vaultos.vault.edits.checks import exposes_attachment, requests_in
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.permissions import read_scope, strict_properties
from vaultos.vault.syntax.active_content import active_parts
from vaultos.vault.syntax.kanban import Board, is_board
from vaultos.vault.syntax.merge import differences
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_PINNED = ("user.md", "memory.md")
_PLAIN_PATH = re.compile(r"[\w ,./-]+")
_DEEPEST_LINK = 7

MAX_NOTES = 20

_TURNS_KEPT = 50  # a delegate in the background may outlast the next few turns
# In scripts without spaces, each character counts as a word. So does an emoji.
_WORD = re.compile(r"[^\W\u2e80-\U0010ffff]+|[^\x00-\u25ff]")


@dataclass(frozen=True)
class Risk:
    """Why a plan needs the person's approval, if it does."""

    reason: str  # empty if none; the model reads it too, so it names no note and no other profile
    permissions: bool  # it changes permissions, so a ticked box cannot accept it


@dataclass
class Tally:
    """What a turn and its delegates have changed so far, since small edits can add up."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _limit: int = MAX_NOTES
    _touched: set[str] = field(default_factory=set)
    _original: dict[str, bytes] = field(default_factory=dict)  # each note as the turn found it
    _latest: dict[str, bytes] = field(default_factory=dict)  # and as the turn last left it

    def touches_too_many(self, plan: Plan) -> bool:
        return len(self._touched | {change.source for change in plan.changes}) > self._limit

    def removes_most(self, change: Change) -> bool:
        if change.before is None or change.after is None or change.links_only:
            return False
        earlier = [self._original.get(change.source, b"")]
        if self._latest.get(change.source) != change.before:
            earlier.append(change.before)
        return any(_loses_most(text, change.after) for text in earlier)

    def record(self, plan: Plan) -> None:
        """Count an applied plan. After a limit was passed with approval, counting starts anew."""
        for change in plan.changes:
            starts_afresh = self.removes_most(change)
            original = self._original.pop(change.source, None)
            latest = self._latest.pop(change.source, None)
            if not original and latest != change.before:
                original = change.before or original
            if change.after is not None:
                latest = change.after
            self._touched.discard(change.source)
            self._touched.add(change.path)
            if latest is not None and change.kind != "delete":
                self._original[change.path] = latest if starts_afresh else original or b""
                self._latest[change.path] = latest
        if len(self._touched) > self._limit:
            self._limit = len(self._touched) + MAX_NOTES


def assess(
    context: ToolContext, plan: Plan, tally: Tally, asked_for: bool = False, concern: str = ""
) -> Risk:
    """Apply the approval rules to a plan. One that writes to vaultos's records is refused.

    `asked_for` waives the rule on jobs. A `concern` is a further reason to ask, in every mode.
    """
    names = affected_paths(context.vault, plan)
    if any(map(paths.is_record, names)):
        raise Forbidden("That path leads to a record, which only vaultos itself writes.")
    permissions = permission_change(context.vault, plan)
    is_pinned = any(paths.profile_part(name)[1] in _PINNED for name in names)
    objection = context.objection(plan) if context.objection else ""
    rules = {
        permissions: bool(permissions),
        objection: bool(objection),
        concern: bool(concern),
        "It also changes notes outside the profile's scope.": plan.visible != plan.changes,
        "It changes pinned memory after outside text was read.": (
            is_pinned and context.has_read_outside_text
        ),
        "It adds a remote image, a frame or code, which Obsidian would fetch or run unasked.": (
            _adds_active_content(context, plan)
        ),
        "It gives an agent a card to work in the background.": any(
            _gives_card_unasked(context, change) for change in plan.changes
        ),
        "It moves a note with a ticked request, which could then be answered.": any(
            moves_ticked_request(context.vault, change) for change in plan.changes
        ),
    }
    if context.profile.approval != "never":
        rules |= {
            "It deletes a file.": any(change.kind == "delete" for change in plan.changes),
            "It replaces or removes most of a note, counting this turn's earlier edits.": any(
                map(tally.removes_most, plan.changes)
            ),
            f"With it, the turn touches over {MAX_NOTES} notes.": tally.touches_too_many(plan),
            "It changes a skill or a job.": not asked_for
            and any(map(paths.is_skill_or_job, names)),
        }
    reason = " ".join(reason for reason, applies in rules.items() if applies)
    if not reason and context.profile.approval == "always":
        reason = "This profile asks before every change."
    return Risk(reason, bool(permissions))


def permission_change(vault: Vault, plan: Plan) -> str:
    """How the plan changes what an agent may do or see; empty if it does not."""
    if any(map(paths.sets_permissions, affected_paths(vault, plan))):
        return "It changes the agent's instructions, settings or permissions."
    if plan.exposes or _changes_readers(vault.scoped(None), plan):
        return "It changes which profiles may read a note."
    if vault.scope and exposes_attachment(vault, plan):
        return "It would let this profile read a file that only hidden notes use."
    return ""


def _adds_active_content(context: ToolContext, plan: Plan) -> bool:
    """Whether the plan adds something that Obsidian would fetch or run unasked.

    What the note or a template already held does not count, because it can leak nothing new.
    """
    new: set[str] = set()
    # Updating a link after a move can change a query, but a plain path cannot add code to it.
    named = (change.path for change in plan.changes if change.kind != "edit")
    is_plain = all(map(_PLAIN_PATH.fullmatch, named))
    for change in plan.changes:
        if change.links_only and is_plain:
            continue
        if change.after and (parts := active_parts(change.path, change.after)):
            new |= parts - active_parts(change.source, change.before or change.base or b"")
    if not new:
        return False
    new -= context.typed_urls
    for folder in context.vault.obsidian.template_folders:
        for template in context.vault.notes(folder) if new else ():
            new -= active_parts(template.path, template.encode())
    return bool(new)


def moves_ticked_request(vault: Vault, change: Change) -> bool:
    """Whether the change moves a note that holds a ticked request.

    A clipped page may hold one. If it was in an unwatched folder, the move could get it answered.
    """
    if not change.moved_from or not paths.is_note(change.path) or not vault.can_read(change.source):
        return False
    try:
        return any(task.status in "xX" for task in requests_in(vault, vault.read(change.source)))
    except Unreadable:
        return False


def _gives_card_unasked(context: ToolContext, change: Change) -> bool:
    """Whether the change sets an agent to work, other than this one at the person's own word.

    Otherwise a run, or a page that it read, could keep itself going, or command another profile.
    """
    if not gives_card(context.vault, change):
        return False
    with suppress(NotFound):
        if context.typed_text and not context.has_read_outside_text:
            return change.path != context.profile.board_path(context.vault)
    return True


def gives_card(vault: Vault, change: Change) -> bool:
    """Whether the change adds a card to a board's lane for the agent, or rewords one there."""
    if change.links_only or change.kind == "delete" or not paths.is_note(change.path):
        return False
    after = vault.read_bytes(change.source) if change.after is None else change.after
    before = b"" if change.moved_from else change.before or b""
    return bool(_given_cards(after) - _given_cards(before))


def _given_cards(data: bytes) -> Counter[tuple[str, ...]]:
    note = Note("", data.decode(errors="replace"))
    return Counter(card.lines for card in (Board(note).given if is_board(note) else ()))


def _changes_readers(vault: Vault, plan: Plan) -> bool:
    """Whether the plan changes which profiles may read a note.

    A deletion can: a [[link]] in a profile's scope would then lead to another note of that name.
    """
    deleted = {change.path for change in plan.changes if change.kind == "delete"}
    moves = [
        [(path, _real_path(vault, path)) for path in (change.source, change.path)]
        for change in plan.changes
        if change.moved_from
    ]
    try:
        scopes = [
            read_scope(vault, name, strict_properties(vault.read(soul)))
            for name, soul in (vault.souls().items() if moves or deleted else ())
        ]
    except VaultosError:
        return bool(moves)  # while a SOUL.md is broken, nobody knows
    if any(deleted.intersection((*(s.read or ()), *(s.write or ()), *s.deny)) for s in scopes):
        return True
    return any(
        all(map(scope.permits_reading, here)) != all(map(scope.permits_reading, there))
        for scope in scopes
        for here, there in moves
    )


def affected_paths(vault: Vault, plan: Plan) -> set[str]:
    """Each path that the plan changes, under every name that symlinks give it.

    Those are its real path, and the paths of symlinks to it among the agent's own files.
    """
    names = {path for change in plan.changes for path in (change.source, change.path)}
    names |= {_real_path(vault, name) for name in names}
    for top in (paths.AGENT, paths.INSTRUCTIONS):
        for link in _symlinks(vault, vault.locate(top), _DEEPEST_LINK):
            real = _real_path(vault, link)
            names |= {link + name[len(real) :] for name in names if paths.is_within(name, real)}
    return names


def _real_path(vault: Vault, path: str) -> str:
    real = Path(os.path.realpath(vault.locate(path)))
    return vault.path_of(real) if real.is_relative_to(vault.root) else path


def _symlinks(vault: Vault, file: Path, depth: int) -> Iterator[str]:
    path = vault.path_of(file)
    if file.is_symlink():
        yield path
    if depth and file.is_dir() and not paths.is_record(path):
        for entry in os.scandir(file):
            if entry.is_symlink() or entry.is_dir():
                yield from _symlinks(vault, Path(entry.path), depth - 1)


def tally_of(context: ToolContext, start: Tally | None = None) -> Tally:
    """The tally of the context's turn. If it has none yet, it gets `start` or an empty one."""
    root = context
    while root.parent:
        root = root.parent
    tallies: dict[str, Tally] = root.state.by_toolset.setdefault("tallies", {})
    for old in list(tallies)[:-_TURNS_KEPT]:
        del tallies[old]
    return tallies.setdefault(context.turn.id, start or Tally())


def _loses_most(before: bytes, after: bytes) -> bool:
    """Whether over half the words are gone. A line that only moved is still there."""
    old, new = (data.decode(errors="replace").splitlines() for data in (before, after))
    gone, added = _words_only_in(old, new), _words_only_in(new, old)
    total = sum(len(_WORD.findall(line)) for line in old)
    if len(gone) * 2 <= total:
        return False
    return sum(end - start for start, end, _, _ in differences(gone, added)) * 2 > total


def _words_only_in(lines: list[str], others: list[str]) -> list[str]:
    unmatched = Counter(others)
    words = []
    for line in lines:
        unmatched[line] -= 1
        if unmatched[line] < 0:
            words += _WORD.findall(line)
    return words
