"""Delivers a job's results and failures, and validates a job against this device's settings."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vaultos.config import Config
from vaultos.config.folders import make_private_folder
from vaultos.errors import ConfigError, VaultosError
from vaultos.jobs import desktop
from vaultos.jobs.grants import how_to_grant, not_granted
from vaultos.jobs.job import EVERYWHERE, OWNER, Job, errors_prefixed
from vaultos.jobs.services import Delivery, DeliveryFactory, Services
from vaultos.profiles.profile import load_profile
from vaultos.skills.catalog import Catalog
from vaultos.tools.tool import Destination
from vaultos.vault import paths
from vaultos.vault.edits import daily
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.settings import local_now
from vaultos.vault.syntax.active_content import escape_active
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
            or_page = " For a web page, start with https://." * ("." in folder[1:])
            raise ConfigError(f"There is no folder '{folder}' to watch. Make it.{or_page}")
        reaches = any(paths.is_within(entry, folder) for entry in scope.read or ())
        if not (reaches or scope.permits_reading(folder)):
            raise ConfigError(f"The profile may not read '{folder}', which it watches.")
    if (
        saved
        and job.pages
        and (refused := [a for a in not_granted(vault, config, job) if a in job.pages])
    ):
        raise ConfigError(how_to_grant(job, refused))
    for target in job.deliver:
        if target.lower() not in (OWNER, EVERYWHERE):
            _delivery(vault, config, deliveries, job).check(target)


def validate_job(vault: Vault, config: Config, deliveries: DeliveryFactory, job: Job) -> Job:
    """Return the job, with a `problem` if it names a skill, folder or target that it cannot use."""
    if job.problem:
        return job
    try:
        with errors_prefixed(job.path):
            check_job(vault, config, deliveries, job, saved=True)
    except VaultosError as error:
        return replace(job, problem=str(error))
    return job


def deliver_to_targets(
    services: Services,
    job: Job,
    text: str,
    key: str,
    outside: bool = False,
    sources: Sequence[str] = (),
    session: str = "",
) -> tuple[list[str], list[str]]:
    """Queue text for the job's targets. Return those that it reached, and the others' errors."""
    sent, problems = [], []
    delivery, waiting = (
        _delivery(services.vault, services.config, services.delivery, job),
        list(job.deliver),
    )
    label = f"It came from the job '{job.name}'."
    for target in waiting:
        try:
            if target.lower() in (OWNER, EVERYWHERE):
                waiting += [each for each in delivery.expand(target) if each not in waiting]
            else:
                sent.append(delivery.deliver(target, text, key, label, outside, sources, session))
        except VaultosError as error:
            problems.append(str(error))
    return list(dict.fromkeys(sent)), problems


class RunFiles:
    """The `FileSender` of a job or a card: its files go where its result goes."""

    def __init__(self, services: Services, job: Job) -> None:
        self._delivery = _delivery(services.vault, services.config, services.delivery, job)
        self._targets = job.deliver

    def destinations(self) -> list[Destination]:
        return self._delivery.destinations(self._targets)

    def send(self, target: str, path: str, name: str, data: bytes, key: str) -> None:
        self._delivery.deliver_file(target, path, name, data, key)


def deliver_locally(services: Services, job: Job, text: str, key: str) -> list[str]:
    """Show text on the desktop, and add a line to the daily note. Return any problem.

    Once the line is there, another call with this `key` does nothing.
    """
    vault, config = services.vault, services.config
    journal, text, key = Journal(vault, config), config.redact(text), f"reminder:{key}"
    if journal.applied(key) is not None:
        return []
    is_shown = desktop.notify("vaultos", text)
    try:
        line = escape_active(_daily_line(services, job, text))
        turn = Turn("Reminder" if job.is_reminder else "News of a page", "job")
        journal.perform(lambda: daily.capture(vault, line), turn, key)
    except VaultosError as error:
        log.warning("A job's message could not be added to the daily note: %s", error)
        return [] if is_shown else [str(error)]
    return []


def _daily_line(services: Services, job: Job, text: str) -> str:
    # Another profile may read the daily note, and must learn nothing of one that is kept apart.
    scope = load_profile(services.vault, services.config, job.profile).scope
    may_write = scope.permits_writing(daily.daily_path(services.vault))
    if job.is_reminder:
        return text if may_write else "A reminder is due. `vaultos job list` shows it."
    # What a page says is outside text, which it would cease to be in the owner's own note.
    subject = f"The job '{job.name}'" if may_write else "A job"
    return f"{subject} has news of its page. See Runs in [[{paths.AGENT}/Home]]."


def report_failure(
    services: Services, job: Job, text: str, key: str, outside: bool = False
) -> list[str]:
    """Log and deliver a failure. If no target of the job works, the owner gets it, once.

    Somebody waits for a reminder or a watch, so with no chat its failure is shown on this device.
    """
    log.warning("%s", services.config.redact(text).partition("\n")[0])
    sent, _ = deliver_to_targets(services, job, text, key, outside)
    with suppress(VaultosError):  # settings that cannot be read leave only the log and the entry
        for target in services.delivery(job.profile).expand(OWNER):
            sent = (
                sent
                or deliver_to_targets(
                    services, replace(job, deliver=(target,)), text, key, outside
                )[0]
            )
        if not sent and (job.is_reminder or job.pages):
            same_today = f"{job.path}\n{text}\n{local_now(services.vault):%F}"
            digest = hashlib.sha256(same_today.encode(errors="replace")).hexdigest()
            deliver_locally(services, job, text, digest)
    return sent


def reports_to_group(services: Services, job: Job) -> bool:
    """Whether the job's result reaches a group that must see nothing of the profile's memory."""
    delivery = _delivery(services.vault, services.config, services.delivery, job)
    return not all(map(delivery.allows_memory, job.deliver))


def _delivery(vault: Vault, config: Config, deliveries: DeliveryFactory, job: Job) -> Delivery:
    asked_in = [each for each in job.deliver if was_asked_in(vault, config, job.path, each)]
    return deliveries(job.profile, asked_in)


def record_asked_in(vault: Vault, config: Config, path: str, target: str) -> None:
    """Record that a job was asked for in this chat, which lets it deliver there.

    This is kept on the device, since what a note says grants no permission.
    """
    marker = _marker_file(vault, config, path, target)
    make_private_folder(marker.parent)
    marker.touch()


def was_asked_in(vault: Vault, config: Config, path: str, target: str) -> bool:
    return _marker_file(vault, config, path, target).exists()


def _marker_file(vault: Vault, config: Config, path: str, target: str) -> Path:
    name = hashlib.sha256(f"{paths.fold(path)}\n{target}".encode(errors="replace")).hexdigest()
    return config.data_folder(vault.root) / "job-chats" / name[:32]
