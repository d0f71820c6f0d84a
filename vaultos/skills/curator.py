"""The curator, which proposes to merge duplicate skills and archive unused ones, with no model."""

import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import combinations, islice
from typing import NamedTuple

from vaultos.agent.messages import ToolResult, UserMessage
from vaultos.agent.transcript.store import Transcript
from vaultos.config import Config
from vaultos.config.folders import make_private_folder
from vaultos.errors import Forbidden, VaultosError
from vaultos.profiles.profile import Profile, load_profile
from vaultos.skills.catalog import ARCHIVE, FILE_NAME, Catalog, Skill, skills_folder
from vaultos.skills.offer import INVOKED
from vaultos.tools.approval.proposals import Proposal, Proposals
from vaultos.tools.approval.risk import Risk, permission_change
from vaultos.vault import edits, paths
from vaultos.vault.edits.draft import Draft
from vaultos.vault.edits.move import move
from vaultos.vault.edits.plan import Plan
from vaultos.vault.settings import local_now
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

IDLE_DAYS = 90
MAX_PROPOSALS = 10  # waiting at a time

_LEAST_OVERLAP = 0.7  # of the words in either skill, the share that is in both
_WEEK_SECONDS = 7 * 24 * 3600
_SUMMARY = re.compile(r"Merge the skill (.+?) into ((?i:Agent)/.+)|Archive the skill (.+)")

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_SOURCE_MARK = f'/{FILE_NAME}"'.lower().encode()  # among a message's sources


class _Subject(NamedTuple):
    """What one of the curator's proposals is about: a skill to archive, or to merge into another.

    A closed proposal keeps only its summary, so these two wordings are part of the stored format.
    """

    folder: str
    into: str = ""  # the other skill's folder

    @property
    def summary(self) -> str:
        if self.into:
            return f"Merge the skill {self.folder} into {self.into}"
        return f"Archive the skill {self.folder}"

    @classmethod
    def of(cls, proposal: Proposal) -> "_Subject | None":
        """None for a proposal that is not the curator's."""
        found = _SUMMARY.fullmatch(proposal.summary)
        return cls(*filter(None, found.groups())) if found else None


@dataclass(frozen=True)
class Advice:
    """A skill that should be archived, or merged into another, and why."""

    skill: Skill  # to archive
    into: Skill | None  # if merging: it first gains the blocks that only `skill` has
    reason: str

    @property
    def subject(self) -> _Subject:
        return _Subject(self.skill.folder, self.into.folder if self.into else "")

    @property
    def summary(self) -> str:
        return self.subject.summary


def curate_if_due(vault: Vault, config: Config) -> list[Proposal]:
    """Curate, unless that was done in the last week."""
    mark = make_private_folder(config.data_folder(vault.root)) / "skills-curated"
    if mark.exists() and 0 <= time.time() - mark.stat().st_mtime < _WEEK_SECONDS:
        return []
    mark.touch()
    return curate(vault, config)


def curate(vault: Vault, config: Config) -> list[Proposal]:
    """Make and return new proposals. What is pending or was rejected is not proposed again."""
    proposals = Proposals(vault, config)
    earlier = [(each.status, subject) for each in proposals.all() if (subject := _Subject.of(each))]
    waiting = [subject for status, subject in earlier if status == "pending"]
    declined = {subject for status, subject in earlier if status == "rejected"}
    busy = {folder for subject in waiting for folder in subject}

    def proposed() -> Iterator[Proposal]:
        for advice in advise(vault):
            folders = set(filter(None, advice.subject))
            if advice.subject in declined or folders & busy:
                continue
            try:
                profile = _owning_profile(vault, config, advice.skill)
                plan = _plan(vault.scoped(profile.scope), advice)
                risk = Risk(advice.reason, bool(permission_change(vault, plan)))
                busy.update(folders)
                yield proposals.add(profile, plan, risk)
            except VaultosError as error:
                log.warning("Cannot propose to %s: %s", advice.summary.lower(), error)

    return list(islice(proposed(), max(MAX_PROPOSALS - len(waiting), 0)))


def advise(vault: Vault) -> Iterator[Advice]:
    """Advice for each folder of skills, merges first.

    Two skills are merged only if the same profiles have both.
    """
    vault = vault.scoped(None)
    used, jobs = uses(vault), _job_words(vault)
    since = local_now(vault).date() - timedelta(IDLE_DAYS)

    def use_of(skill: Skill) -> Use:
        return used.get(use_key(skill.path), Use())

    for profile in ["", *vault.souls()]:
        catalog = Catalog(vault, profile)
        own = [s for s in catalog.every if s.profile == profile and not s.note.private]
        movable = {s.path for s in own if s.name not in jobs and not _is_pinned(s)}
        own.sort(key=lambda s: (s.path not in movable, use_of(s).count, len(s.note.body)))
        words = [set(re.findall(r"\w+", f"{s.description} {s.note.body}".lower())) for s in own]
        for (lesser, these), (greater, those) in combinations(zip(own, words, strict=True), 2):
            common = len(these & those)
            overlap = common / (len(these) + len(those) - common or 1)
            is_alike = overlap >= _LEAST_OVERLAP and lesser.path in movable
            if is_alike and not catalog.support_files(lesser):
                yield Advice(lesser, greater, f"The two share {overlap:.0%} of their words.")
        for skill in own:
            edited = date.fromtimestamp(vault.locate(skill.path).stat().st_mtime)
            if skill.path in movable and edited < since and use_of(skill).last < since.isoformat():
                yield Advice(skill, None, f"It was neither used nor edited in {IDLE_DAYS} days.")


def _is_pinned(skill: Skill) -> bool:
    return str(skill.note.get("pinned")).lower() in ("true", "yes")


def _job_words(vault: Vault) -> set[str]:
    """Every word in the jobs' notes. A skill named there is kept, as a job may run rarely."""
    folders = map(paths.jobs_folder, vault.souls())
    texts = (note.text.lower() for folder in folders for note in vault.notes(folder))
    return {word for text in texts for word in re.findall(r"[\w-]+", text)}


def _owning_profile(vault: Vault, config: Config, skill: Skill) -> Profile:
    """A profile that may change the skill, since a proposal is applied within one's scope."""
    for name in [skill.profile] if skill.profile else [None, *vault.souls()]:
        profile = load_profile(vault, config, name)
        if profile.scope.permits_writing(skill.path):
            return profile
    raise Forbidden("No profile may change it. Move it by hand.")


def _plan(vault: Vault, advice: Advice) -> Plan:
    draft, skill = Draft(vault.root, vault.scope), advice.skill
    if advice.into:
        known = {line.strip() for line in advice.into.note.body.splitlines()}
        blocks = (skill.note.lines(b.line, b.end_line).rstrip() for b in skill.note.blocks)
        extra = [b for b in blocks if any(line.strip() not in known for line in b.splitlines())]
        if extra:
            text = "\n\n".join([f"## From {skill.name}", *extra])
            draft.apply(edits.append(draft, advice.into.path, text))
    draft.apply(move(draft, f"{skill.folder}/", f"{skills_folder(skill.profile)}/{ARCHIVE}/"))
    return replace(draft.plan(), summary=advice.summary)


@dataclass
class Use:
    """How often a skill was used, and when last."""

    count: int = 0
    last: str = ""  # YYYY-MM-DD


def uses(vault: Vault) -> dict[str, Use]:
    """The use of each skill, by `use_key`, counted from the transcripts of every device."""
    whole, found = vault.scoped(None), dict[str, Use]()
    for path, info in whole.scan(paths.PROFILES).files.items():
        if paths.profile_part(path)[1] in ("sessions", "runs") and paths.is_note(path):
            written = date.fromtimestamp(info.mtime_ns / 1e9).isoformat()
            for skill, day in _uses_in(whole, path, written):
                use = found.setdefault(use_key(skill), Use())
                use.count, use.last = use.count + 1, max(use.last, day)
    return found


def use_key(skill_path: str) -> str:
    """The name of the skill's folder, which survives a move to another category."""
    return paths.fold(paths.name_of(paths.folder_of(skill_path)))


def _uses_in(vault: Vault, path: str, day: str) -> Iterator[tuple[str, str]]:
    try:
        entries = (
            Transcript(vault, path).read() if _SOURCE_MARK in vault.read_bytes(path).lower() else []
        )
    except VaultosError:
        return
    for entry in entries:
        sources: list[str] = []
        if isinstance(entry, UserMessage):
            day = found[0] if (found := _DAY.search(entry.at)) else day
            sources = [
                p for item in entry.context if item.kind == INVOKED for p in item.sources[:1]
            ]
        elif isinstance(entry, ToolResult) and entry.name == "read_skill":
            sources = list(entry.sources[:1])
        yield from ((p, day) for p in sources if paths.name_of(p).lower() == FILE_NAME.lower())
