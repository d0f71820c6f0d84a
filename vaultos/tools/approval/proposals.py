"""Proposals: changes that wait for the person's approval.

The plan is stored on the device. The proposal's note in the vault only displays it, and has a box
that the person can tick to accept it.
"""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from vaultos.config import Config
from vaultos.config.files import write_durably
from vaultos.config.folders import make_private_folder
from vaultos.errors import Conflict, EditRefused, Forbidden, NotFound, VaultosError
from vaultos.profiles.profile import Profile, load_profile
from vaultos.tools.approval.legible import legible
from vaultos.tools.approval.overview import overview, start_of
from vaultos.tools.approval.risk import Risk, permission_change
from vaultos.vault import icloud, paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Plan
from vaultos.vault.graph import Graph
from vaultos.vault.journal import Journal, Turn, files
from vaultos.vault.settings import local_now
from vaultos.vault.syntax import properties
from vaultos.vault.syntax.blocks import fenced
from vaultos.vault.syntax.frontmatter import format_block
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.resolve import name_key
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

MAX_WAITING = 200  # for each profile
_MAX_CLOSED_KEPT = 200  # of all profiles together
_MAX_DIFF_IN_NOTE = 500_000  # characters, of a diff that has an overview; Obsidian must open it

_BOX = "- [ ] Accept this change"
# The Tasks plugin adds the date to a box when it is ticked.
_BOX_LINE = re.compile(
    r"(?<![^\r\n])[-*+] \[(?P<mark>.)\] Accept this change"
    r"(?: +(?:✅ [\d-]{10}|\[completion:: [\d-]{10}\]))?(?![^\s])"
)
_TERMINAL_ONLY = "A ticked box cannot accept this. In a terminal, run: `vaultos proposal accept {}`"
_TERMINAL_LINE = re.compile(r"(?<![^\r\n])" + re.escape(_TERMINAL_ONLY).replace(r"\{\}", r"\w+"))
_MARKUP = re.compile(r"[\\`*_\[\]<>#$%~=|!^&@:]")


class NeedsTerminal(Forbidden):
    """A ticked box cannot accept this proposal, because it changes permissions."""


@dataclass(frozen=True)
class Proposal:
    """The record of one proposal. Its fields are the keys of its JSON file."""

    id: str
    profile: str
    created: str
    summary: str
    reason: str
    permissions: bool
    path: str  # of its note; empty in a vault without Agent/
    status: str = "pending"  # then accepted, rejected or refused
    shown: str = ""  # the digest of its note
    plan_digest: str = ""
    links: list[str] = field(
        default_factory=list
    )  # the links to files that it moves, when proposed

    def as_json(self) -> dict[str, Any]:
        inner = ("shown", "plan_digest", "links")
        values = {key: value for key, value in asdict(self).items() if key not in inner}
        return {**values, "path": self.path or None}


class Proposals:
    """The proposals stored on this device. Safe to use from several threads and processes."""

    def __init__(self, vault: Vault, config: Config) -> None:
        self.vault, self.config = vault.scoped(None), config
        self.folder = config.data_folder(vault.root) / "proposals"

    def add(self, profile: Profile, plan: Plan, risk: Risk) -> Proposal:
        """Store a proposal and write its note. If the same plan already waits, return that."""
        stored = plan.to_json()
        plan_digest = hashlib.sha256(stored.encode()).hexdigest()
        with self._locked():
            waiting = [each for each in self.waiting() if each.profile == profile.name]
            if same := next((each for each in waiting if each.plan_digest == plan_digest), None):
                return same
            if len(waiting) >= MAX_WAITING:
                raise EditRefused(
                    f"This needs approval, and {MAX_WAITING} proposals already wait. "
                    "The person must accept or reject some first."
                )
            id, now = os.urandom(4).hex(), local_now(self.vault)
            proposal = Proposal(
                id,
                profile.name,
                now.isoformat(timespec="seconds"),
                self._one_line(plan.summary),
                self._one_line(full_reason(plan, risk)),
                risk.permissions,
                f"{profile.folder}/Proposals/{now:%Y-%m-%d %H%M} {id}.md" * profile.in_vault,
                plan_digest=plan_digest,
                links=self._links_to_moved(plan),
            )
            note = Note(proposal.path, self._render(proposal, plan))
            checks.check_size("The proposal.md", note.encode())
            proposal = replace(proposal, shown=digest(note))
            self._write_file(f"{id}.plan", stored)
            self._save(proposal)
            if proposal.path:
                files.write_file(self.vault, proposal.path, note.encode(), None)
            self._delete_old()
            return proposal

    def all(self) -> list[Proposal]:
        """Every proposal, oldest first. One whose note is missing counts as rejected."""
        found = []
        for file in self.folder.glob("*.json"):
            try:
                proposal = Proposal(**json.loads(file.read_bytes()))
                order = file.stat().st_mtime_ns
            except (OSError, ValueError, TypeError) as error:
                log.warning("Skipping the damaged proposal %s: %s", file, error)
                continue
            if proposal.status == "pending" and not (
                self.vault.locate(proposal.path).exists()
                or icloud.evicted(self.vault, proposal.path)
            ):
                proposal = replace(proposal, status="rejected")
            found.append((order, proposal))
        return [each for _, each in sorted(found, key=lambda row: (row[1].created, row[0]))]

    def waiting(self) -> list[Proposal]:
        return [proposal for proposal in self.all() if proposal.status == "pending"]

    def find(self, id: str) -> Proposal:
        """The proposal with this id, this start of an id, or this note name."""
        id = paths.without_md(id.strip()).rpartition(" ")[2].lower()
        found = [proposal for proposal in self.all() if id and proposal.id.startswith(id)]
        if len(found) == 1:
            return found[0]
        notes = self.vault.locate(paths.PROFILES).glob("*/Proposals/*.md")
        if not found and (file := next((n for n in notes if n.stem.endswith(f" {id}")), None)):
            device = self.vault.read(self.vault.path_of(file)).get("device")
            raise Forbidden(f"This device does not hold {id}. It was proposed on '{device}'.")
        problem = "Several proposals start with" if found else "There is no proposal"
        raise NotFound(f"{problem} '{id}'. `vaultos proposal list` gives the ids.")

    def diff(self, proposal: Proposal) -> str:
        """The diff of a pending proposal. Show it to no model: it ignores the profile's scope."""
        return shown_diff(self.plan(proposal), self.config) if proposal.status == "pending" else ""

    def overview(self, proposal: Proposal) -> str:
        """The counts of a pending change to many files. Like the diff, it is for no model."""
        return overview(self.plan(proposal), self.config) if proposal.status == "pending" else ""

    def changes_permissions(self, proposal: Proposal) -> bool:
        """Whether it changed permissions when proposed, or would with each SOUL.md as it is now."""
        return proposal.permissions or bool(permission_change(self.vault, self.plan(proposal)))

    def accept(self, id: str, by_box: bool = False) -> Plan:
        """Apply the proposal, and return the plan as written.

        Without `by_box`, the caller vouches that the person asked at a terminal or an authenticated
        door.
        """
        with self._locked():
            proposal = self._pending(id)
            plan = self.plan(proposal)
            scope = load_profile(self.vault, self.config, proposal.profile).scope
            journal, key = Journal(self.vault.scoped(scope), self.config), f"proposal:{proposal.id}"
            if journal.applied(key) is None:  # else a crash came between applying and closing
                self._check(proposal, plan, by_box)
            turn = Turn(f"Accept proposal {proposal.id}", "command", proposal.profile)
            try:
                written = journal.apply(plan, turn, key, approved=True)
            except Conflict as error:
                raise Conflict(f"It no longer applies: {error.cause} Ask for it anew.") from error
            undo = f"To take it back, run vaultos undo {turn.id}" if written.changes else ""
            self._close(proposal, "accepted", undo)
            return written

    def reject(self, id: str, status: str = "rejected", remark: str = "") -> Proposal:
        with self._locked():
            return self._close(self._pending(id), status, remark)

    def _pending(self, id: str) -> Proposal:
        proposal = self.find(id)
        if proposal.status != "pending":
            raise EditRefused(f"The proposal {proposal.id} is already {proposal.status}.")
        return proposal

    def _check(self, proposal: Proposal, plan: Plan, by_box: bool) -> None:
        if by_box and self.changes_permissions(proposal):
            raise NeedsTerminal(
                "A ticked box cannot accept a change of permissions. "
                f"Run: vaultos proposal accept {proposal.id}"
            )
        if proposal.path and digest(self.vault.read(proposal.path)) != proposal.shown:
            raise Forbidden("The proposal's note was edited, so it may mislead. Ask for it anew.")
        if not set(self._links_to_moved(plan)) <= set(proposal.links):
            raise Conflict("It no longer applies: a link made since would break. Ask for it anew.")

    def _links_to_moved(self, plan: Plan) -> list[str]:
        moved = {change.moved_from for change in plan.changes} - {""}
        if not moved:
            return []
        graph = Graph(self.vault)
        naming = graph.naming(set(map(name_key, moved)))
        edges = ((path, edge) for path in naming for edge in graph.edges(path))
        return [
            f"{path} {edge.link.target}"
            for path, edge in edges
            if edge.to in moved and not paths.is_record(path)
        ]

    def _one_line(self, text: str) -> str:
        return legible(" ".join(self.config.redact(text).split()))

    def _render(self, proposal: Proposal, plan: Plan) -> str:
        values: dict[str, object] = {
            "type": "proposal",
            "id": proposal.id,
            "status": proposal.status,
            "profile": proposal.profile,
            "device": self.config.device,
            "created": proposal.created[:19],
        }
        if plan.visible != plan.changes:
            values["private"] = True  # it quotes notes that may be
        diff, has_box = shown_diff(plan, self.config), not proposal.permissions
        summed_up = overview(plan, self.config)
        if summed_up and len(diff) > _MAX_DIFF_IN_NOTE:
            diff = start_of(diff, _MAX_DIFF_IN_NOTE)
            diff += f"That is only its start. `vaultos proposal show {proposal.id}` shows it all.\n"
        return render(values, proposal.summary, proposal.reason, diff, has_box, summed_up)

    def _close(self, proposal: Proposal, status: str, remark: str) -> Proposal:
        proposal = replace(proposal, status=status, links=[])
        self._save(proposal)
        (self.folder / f"{proposal.id}.plan").unlink(missing_ok=True)
        try:
            if proposal.path:
                note = self.vault.read(proposal.path)
                text = closed_text(note, status, self.config.redact(remark))
                files.write_file(self.vault, note.path, note.encode(text), note.encode())
        except VaultosError as error:
            log.warning("%s is %s, but its note does not say so: %s", proposal.id, status, error)
        return proposal

    def plan(self, proposal: Proposal) -> Plan:
        with suppress(FileNotFoundError):
            stored = (self.folder / f"{proposal.id}.plan").read_bytes()
            if hashlib.sha256(stored).hexdigest() == proposal.plan_digest:
                return Plan.from_json(stored.decode())
        raise Conflict(f"The stored change of {proposal.id} is damaged. Ask for it anew.")

    def _save(self, proposal: Proposal) -> None:
        self._write_file(f"{proposal.id}.json", json.dumps(asdict(proposal)))

    def _write_file(self, name: str, text: str) -> None:
        write_durably(self.folder / name, text.encode())

    def _delete_old(self) -> None:
        closed = [proposal for proposal in self.all() if proposal.status != "pending"]
        for proposal in closed[:-_MAX_CLOSED_KEPT]:
            for file in self.folder.glob(f"{proposal.id}.*"):
                file.unlink()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(make_private_folder(self.folder) / "lock", mode=0o600):
            yield


def full_reason(plan: Plan, risk: Risk) -> str:
    """Why the person is asked, and what else they should know before they answer."""
    return " ".join(filter(None, [risk.reason, *plan.warnings, plan.skipped_report]))


def shown_diff(plan: Plan, config: Config) -> str:
    return legible(config.redact(plan.diff(everything=True)))


def render(
    values: Mapping[str, object],
    title: str,
    reason: str,
    diff: str,
    has_box: bool,
    summed_up: str = "",
) -> str:
    """The text of a proposal's note. What a model wrote is escaped, so none of it can run."""
    # A property that is nothing but a link would count as one.
    block = format_block({**values, "summary": title.lstrip("![ "), "reason": reason})
    last = _BOX if has_box else _TERMINAL_ONLY.format(values["id"])
    counts = summed_up and fenced(summed_up, "text") + "\n"
    text = (
        f"{block}Proposed: {_escape_markup(title)}\n\nWhy it waits: {_escape_markup(reason)}\n\n"
        f"{counts}{fenced(diff, 'diff')}\n{last}\n"
    )
    # Even in a code block, Templater runs its commands and Dataview finds `key:: value`.
    return re.sub("(?<=<)(?=%)|(?<=:)(?=:)", "\u200b", text)


def digest(note: Note) -> str:
    """A hash of the note's text that ignores its line ends and whether its box is ticked."""
    lines = (line.rstrip() for line in unticked_text(note).splitlines())
    return hashlib.sha256("\n".join(lines).strip().encode()).hexdigest()


def is_ticked(note: Note) -> bool:
    box = _find_below_diff(_BOX_LINE, note.text)
    return bool(box and box["mark"] in "xX")


def unticked_text(note: Note) -> str:
    return _replace(_find_below_diff(_BOX_LINE, note.text), note.text, _BOX)


def closed_text(note: Note, status: str, remark: str) -> str:
    """The note's text with the outcome in place of the box. What the person added stays."""
    last = _find_below_diff(_BOX_LINE, note.text) or _find_below_diff(_TERMINAL_LINE, note.text)
    text = _replace(
        last, note.text, f"**{status.capitalize()}.** {_escape_markup(remark)}".rstrip()
    )
    try:
        return properties.with_property(Note(note.path, text), "status", status)
    except EditRefused:
        return text


def _find_below_diff(line: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Search below the diff only, since a removed line in it looks like a list item."""
    return line.search(text, max(text.rfind("\n```"), 0))


def _replace(found: re.Match[str] | None, text: str, new: str) -> str:
    return text[: found.start()] + new + text[found.end() :] if found else text


def _escape_markup(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def accept_ticked(vault: Vault, config: Config) -> list[Plan]:
    """Apply each proposal whose box is ticked. One that cannot be applied is named in a warning."""
    proposals, written = Proposals(vault, config), []
    for proposal in proposals.waiting():
        try:
            if proposal.path and (plan := _accept_if_ticked(proposals, proposal)):
                written.append(plan)
        except (VaultosError, OSError) as error:
            log.warning("The proposal %s was not applied. %s", proposal.id, error)
    return written


def _accept_if_ticked(proposals: Proposals, proposal: Proposal) -> Plan | None:
    note = proposals.vault.read(proposal.path)
    if not is_ticked(note):
        return None
    try:
        return proposals.accept(proposal.id, by_box=True)
    except NeedsTerminal:
        cleared = note.encode(unticked_text(note))
        files.write_file(proposals.vault, note.path, cleared, note.encode())
        raise
    except (Conflict, Forbidden) as error:
        proposals.reject(proposal.id, "refused", str(error))
        raise
