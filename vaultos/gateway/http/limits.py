"""What a key that is restricted to some profiles may not change, even within their scope."""

from contextlib import suppress
from dataclasses import dataclass, replace

from vaultos.errors import Conflict, Forbidden, VaultosError
from vaultos.gateway.http.settings import Key
from vaultos.gateway.services import Services
from vaultos.jobs.grants import granted
from vaultos.jobs.job import OWNER, Job, job_paths, parse_job, read_job
from vaultos.profiles.profile import load_profile
from vaultos.tools.approval.risk import affected_paths, gives_card, moves_ticked_request
from vaultos.vault import paths
from vaultos.vault.edits.checks import rebase
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.syntax.note import Note

_JOB = "This key may only pause a job that delivers to others, or that may fetch an address."
_SKILL = (
    "This key may not change a shared skill, or the skills of a profile with a job that delivers "
    "to others or may fetch an address."
)
_OTHERS = "This key may not set another profile to work."


@dataclass(frozen=True)
class KeyLimits:
    """Keeps a restricted key from instructing other profiles, and outward jobs.

    A job is outward if it delivers to other people or may fetch an address. The owner allowed that
    for the job as they wrote it. An unrestricted key passes every check. The methods block.
    """

    services: Services
    key: Key

    def bars(self, job: Job) -> bool:
        """Whether the key may only pause this job."""
        if self.key.allowed_profiles is None:
            return False
        reaches_others = any(target.lower() != OWNER for target in job.deliver)
        return reaches_others or bool(granted(self.services.vault, self.services.config, job))

    def barred_jobs(self, profile: str) -> list[Job]:
        if self.key.allowed_profiles is None:
            return []
        vault = self.services.vault
        return list(filter(self.bars, (read_job(vault, p) for p in job_paths(vault, profile))))

    def check_job(self, job: Job) -> None:
        if self.bars(job):
            raise Forbidden(_JOB)

    def check(self, plan: Plan) -> None:
        if objection := self.objection(plan):
            raise Forbidden(objection)

    def objection(self, plan: Plan) -> str:
        """Why the key may not make this change; empty if it may."""
        if self.key.allowed_profiles is None:
            return ""
        vault = self.services.vault
        by_name = {name: each for each in plan.changes for name in (each.source, each.path)}
        for path in affected_paths(vault, plan):
            profile, part = paths.profile_part(path)
            if part == "jobs":
                if paths.is_note(path) and self._bars_change(path, by_name.get(path)):
                    return _JOB
            # Any run is offered all of its profile's skills, and not only those that it names.
            elif paths.is_skill_or_job(path) and (not profile or self.barred_jobs(profile)):
                return _SKILL
        for change in plan.changes:
            is_card = gives_card(vault, change) and change.path not in self._boards()
            if is_card or moves_ticked_request(vault, change):
                return _OTHERS
        return ""

    def _bars_change(self, path: str, change: Change | None) -> bool:
        """Judge a job as it is, was and would be. With no `change`, it comes by a symlink."""
        if not change:
            return True
        vault = self.services.vault
        now = vault.read_bytes(change.source) if vault.can_read(change.source) else b""
        if change.moved_from and change.after is None:
            change = replace(change, before=now, after=now)
        with suppress(Conflict):  # two harmless edits could merge into an outward job
            change = rebase(change, now)
        was_job = paths.profile_part(change.source)[1] == "jobs"
        before, after = (
            parse_job(vault, Note(path, (data or b"").decode(errors="replace")))
            for data in (change.before if was_job else None, change.after)
        )
        if change.kind == "edit" and not before.problem and after == replace(before, enabled=False):
            return False
        # A grant is found by the id, and may be stored only after the note is.
        takes_id = after.id not in ("", before.id)
        return takes_id or any(map(self.bars, (read_job(vault, path), before, after)))

    def _boards(self) -> list[str]:
        vault, config, found = self.services.vault, self.services.config, []
        for name in self.key.profiles(vault):
            with suppress(VaultosError):
                found.append(load_profile(vault, config, name).board_path(vault))
        return found
