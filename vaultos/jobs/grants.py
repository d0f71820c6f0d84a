"""The web addresses that the person has allowed each job to fetch, kept on the device.

A grant is found by the `job_id` in a job's note, and belongs to one note only: a rename takes it
along, and a copy does not share it.
"""

import hashlib
import json
import shlex
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from vaultos.config import Config
from vaultos.config.files import write_durably
from vaultos.config.folders import make_private_folder
from vaultos.jobs.job import ID_KEY, Job, job_paths, new_id, read_job
from vaultos.vault import edits, paths
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.vault import Vault


@dataclass(frozen=True)
class _Grant:
    """The stored record. Its fields are the keys of its JSON file."""

    path: str  # of the note that holds it
    inode: int | None  # of that note; None while it is only proposed
    addresses: list[str]


def grant(vault: Vault, config: Config, job: Job) -> None:
    """Let the job fetch the addresses that it names, which the person has typed or approved."""
    _save(vault, config, job, _Grant(job.path, _inode(vault, job.path), list(job.addresses)))


def grant_written(vault: Vault, config: Config, job: Job) -> Job:
    """Like `grant`, for a note that was written or copied by hand, and may need a new id."""
    if not _held_by(vault, config, job):
        job = replace(job, id=new_id())
        Journal(vault, config).perform(
            lambda: edits.set_property(vault, job.path, ID_KEY, job.id),
            Turn(f"job allow {job.name}", "command"),
        )
    grant(vault, config, job)
    return job


def granted(vault: Vault, config: Config, job: Job) -> frozenset[str]:
    """Return the addresses that the job both names and was allowed."""
    held = _held_by(vault.scoped(None), config, job) if job.addresses else None
    return frozenset(held.addresses if held else ()).intersection(job.addresses)


def not_granted(vault: Vault, config: Config, job: Job) -> list[str]:
    allowed = granted(vault, config, job)
    return [address for address in job.addresses if address not in allowed]


def how_to_grant(job: Job, addresses: list[str]) -> str:
    return (
        f"It is not allowed to fetch {', '.join(addresses)}. To allow that, run this on the device "
        f"that runs it: vaultos job allow {shlex.quote(f'{job.profile}/{job.name}')}"
    )


def folder_of(vault: Vault, config: Config, job: Job) -> Path:
    """Return the device's folder for this job's grant, and for what it saw of its pages."""
    name = hashlib.sha256(f"{paths.fold(job.profile)}\n{job.id}".encode(errors="replace"))
    return config.data_folder(vault.root) / "job-grants" / name.hexdigest()[:32]


def _held_by(vault: Vault, config: Config, job: Job) -> _Grant | None:
    """Return the grant under the job's id, if this is the note that holds it."""
    try:
        stored = _Grant(**json.loads((folder_of(vault, config, job) / "grant.json").read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    if job.path != _holder(vault, job, stored):
        return None
    current = replace(stored, path=job.path, inode=_inode(vault, job.path))
    if current != stored:
        _save(vault, config, job, current)
    return current


def _holder(vault: Vault, job: Job, stored: _Grant) -> str:
    """Return the path of the note that holds the grant, which may have been renamed."""
    if job.path == stored.path or stored.inode is None:
        return stored.path
    same_id = [path for path in job_paths(vault, job.profile) if read_job(vault, path).id == job.id]
    if stored.path in same_id:
        return stored.path
    # Among copies, the renamed note is the one that is still the same file.
    return min(same_id, key=lambda path: (_inode(vault, path) != stored.inode, path), default="")


def _inode(vault: Vault, path: str) -> int | None:
    with suppress(OSError):
        return vault.locate(path).stat().st_ino
    return None


def _save(vault: Vault, config: Config, job: Job, record: _Grant) -> None:
    folder = make_private_folder(folder_of(vault, config, job))
    write_durably(folder / "grant.json", json.dumps(asdict(record)).encode())
