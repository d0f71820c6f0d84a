"""Who hears of a job, and the mistakes that only this device can see in its note."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vaultos.config import Config
from vaultos.config.folders import make_private_folder
from vaultos.errors import ConfigError, VaultosError
from vaultos.jobs.hub import Delivery, DeliveryFactory, Hub
from vaultos.jobs.job import EVERYWHERE, OWNER, Job, blamed_on
from vaultos.profiles.profile import load_profile
from vaultos.skills.catalog import Catalog
from vaultos.vault import paths
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)


def check_job(
    vault: Vault, config: Config, deliveries: DeliveryFactory, job: Job, saved: bool
) -> None:
    """Raise if a job names a skill, a folder or a target that it cannot have."""
    scope = load_profile(vault, config, job.profile).scope
    scoped = vault.scoped(scope)
    if saved and not scoped.can_read(job.path):
        raise ConfigError("It is private or denied, so no model may read it.")
    for name in job.skills:
        Catalog(scoped, job.profile).find(name)
    for folder in job.watch:
        if paths.is_hidden(folder) or not vault.locate(folder).is_dir():
            raise ConfigError(f"There is no folder '{folder}' to watch. Make it.")
        reaches = any(paths.is_within(entry, folder) for entry in scope.read or ())
        if not (reaches or scope.permits_reading(folder)):
            raise ConfigError(f"The profile may not read '{folder}', which it watches.")
    for target in job.deliver:
        if target.lower() not in (OWNER, EVERYWHERE):
            _delivery(vault, config, deliveries, job).check(target)


def checked(vault: Vault, config: Config, deliveries: DeliveryFactory, job: Job) -> Job:
    """The job, with a `problem` if `check_job` finds one."""
    if job.problem:
        return job
    try:
        with blamed_on(job.path):
            check_job(vault, config, deliveries, job, saved=True)
    except VaultosError as error:
        return replace(job, problem=str(error))
    return job


def tell(
    hub: Hub,
    job: Job,
    text: str,
    key: str,
    outside: bool = False,
    sources: Sequence[str] = (),
) -> tuple[list[str], list[str]]:
    """The job's targets that it is now on its way to, and why it is not for the others."""
    sent, problems = [], []
    delivery, waiting = _delivery(hub.vault, hub.config, hub.delivery, job), list(job.deliver)
    label = f"It came from the job '{job.name}'."
    for target in waiting:
        try:
            if target.lower() in (OWNER, EVERYWHERE):
                waiting += [each for each in delivery.expand(target) if each not in waiting]
            else:
                sent.append(delivery.deliver(target, text, key, label, outside, sources))
        except VaultosError as error:
            problems.append(str(error))
    return list(dict.fromkeys(sent)), problems


def tell_of_failure(hub: Hub, job: Job, text: str, key: str) -> list[str]:
    """If the job has no target that works, it goes to the owner, on one gateway."""
    log.warning("%s", hub.config.redact(text).partition("\n")[0])
    sent, _ = tell(hub, job, text, key)
    with suppress(VaultosError):  # settings that cannot be read leave only the log and the entry
        for target in hub.delivery(job.profile).expand(OWNER):
            sent = sent or tell(hub, replace(job, deliver=(target,)), text, key)[0]
    return sent


def reports_to_group(hub: Hub, job: Job) -> bool:
    """Whether its result reaches a group that is to hear nothing of the profile's memory."""
    delivery = _delivery(hub.vault, hub.config, hub.delivery, job)
    return not all(map(delivery.may_hear_memory, job.deliver))


def _delivery(vault: Vault, config: Config, deliveries: DeliveryFactory, job: Job) -> Delivery:
    asked_in = [each for each in job.deliver if was_asked_in(vault, config, job.path, each)]
    return deliveries(job.profile, asked_in)


# The chat in which a job was asked for. The device remembers it, since a note grants nothing.


def note_asked_in(vault: Vault, config: Config, path: str, target: str) -> None:
    mark = _mark(vault, config, path, target)
    make_private_folder(mark.parent)
    mark.touch()


def was_asked_in(vault: Vault, config: Config, path: str, target: str) -> bool:
    return _mark(vault, config, path, target).exists()


def _mark(vault: Vault, config: Config, path: str, target: str) -> Path:
    name = hashlib.sha256(f"{paths.fold(path)}\n{target}".encode(errors="replace")).hexdigest()
    return config.data_folder(vault.root) / "job-chats" / name[:32]
