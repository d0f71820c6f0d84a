"""Checks the pages that a job watches, and describes how their readable text has changed.

The device keeps the version of each page that was last reported and those seen since, so a change
waits until a run has succeeded with it.
"""

import asyncio
import hashlib
import json
import logging
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path

from vaultos.agent import tokens
from vaultos.agent.messages import Context
from vaultos.config import Config
from vaultos.config.files import write_durably
from vaultos.errors import Forbidden, VaultosError
from vaultos.jobs.delivery import report_failure
from vaultos.jobs.grants import folder_of
from vaultos.jobs.job import Job
from vaultos.jobs.services import Services
from vaultos.threads import uninterrupted
from vaultos.vault.syntax.merge import differences
from vaultos.vault.vault import Vault

log = logging.getLogger(__name__)

UNCHANGED = "No page has changed, so no model was called."
FAILURES_TO_REPORT = 3  # in a row
MAX_LENGTH = 1_000_000  # characters of a page's text

_MAX_VERSIONS = 5
_CHANGE_TOKENS = 3000  # for all of a run's pages
_LINES_AROUND = 2
_LONG_LINE = 400
_CLAUSE_END = re.compile(r'(?<=[.!?,;]) |(?<=,)(?=["{])|(?<=。)')


@dataclass
class _Record:
    """What the device knows of one job's page. Its fields are the keys of its JSON file."""

    versions: list[tuple[str, str]] = field(default_factory=list)  # (id, text), oldest first
    failures: int = 0  # in a row
    is_reported: bool = False  # whether the person has been told of these failures


@dataclass
class Check:
    """The result of looking at a job's pages."""

    changes: list[Context] = field(default_factory=list)  # for the model
    shown: dict[str, str] = field(default_factory=dict)  # by file name, the last version in them
    problems: list[str] = field(default_factory=list)
    needs_retry: bool = False  # a page failed in a way that may pass


async def check_pages(services: Services, job: Job) -> Check:
    """Fetch the job's pages. One that keeps failing is reported, once until it works again."""
    vault, config, check = services.vault, services.config, Check()
    texts = await asyncio.gather(*(_read(config, address) for address in job.pages))
    for address, text in zip(job.pages, texts, strict=True):
        file = await asyncio.to_thread(_file, vault, config, job, address)
        if isinstance(text, VaultosError):
            check.problems.append(f"{address} could not be checked. {text}")
            check.needs_retry |= not isinstance(text, Forbidden)
            record = await uninterrupted(_add_failure, services, job, file, address, text)
        else:
            record = await uninterrupted(_add_version, file, text)
        if record.versions[1:]:
            room = _CHANGE_TOKENS // len(job.pages)
            check.changes.append(await asyncio.to_thread(_describe, address, record, room))
            check.shown[str(file.relative_to(file.parents[2]))] = record.versions[-1][0]
    return check


async def take_first_look(vault: Vault, config: Config, job: Job) -> list[str]:
    """Store each new page as it is now, so that changes count from now. Return the problems."""
    problems = []
    for address in job.pages:
        file = await asyncio.to_thread(_file, vault, config, job, address)
        if (await asyncio.to_thread(_load, file)).versions:
            continue
        if isinstance(text := await _read(config, address), VaultosError):
            problems.append(f"{address} cannot be read just now. {text}")
        else:
            await uninterrupted(_add_version, file, text)
    return problems


def includes_page_of(services: Services, job: Job, shown: Iterable[str]) -> bool:
    """Whether any of these keys of `Check.shown` is one of the job's pages."""
    folder = folder_of(services.vault, services.config, job).name
    return any(Path(name).parent.name == folder for name in shown)


def mark_reported(services: Services, shown: Mapping[str, str]) -> None:
    """Make the versions in `Check.shown` those to compare with. It is safe to repeat."""
    for name, version in shown.items():
        record = _load(file := services.config.data_folder(services.root) / name)
        ids = [id for id, _ in record.versions]
        if version in ids:
            del record.versions[: ids.index(version)]
            _save(file, record)


async def _read(config: Config, address: str) -> str | VaultosError:
    from vaultos.tools.web.fetch import fetch_page

    try:
        text = (await fetch_page(config, address, plain=True, same_site=True)).markdown
    except VaultosError as error:
        return error
    if len(text) > MAX_LENGTH:
        return VaultosError(f"It has over {MAX_LENGTH:,} characters. Watch a smaller page.")
    return await asyncio.to_thread(config.redact, text)


def _add_version(file: Path, text: str) -> _Record:
    before = _load(file)
    record = _Record(list(before.versions))
    if not record.versions or record.versions[-1][1].split() != text.split():
        record.versions.append((secrets.token_hex(8), text))
        del record.versions[1 : 1 - _MAX_VERSIONS]
    if record != before:
        _save(file, record)
    return record


def _add_failure(
    services: Services, job: Job, file: Path, address: str, error: VaultosError
) -> _Record:
    record = _load(file)
    record.failures += 1
    log.warning("The job '%s' could not check %s. %s", job.name, address, error)
    # A refusal does not pass by itself, and a page that was never read may be mistyped.
    is_lasting = isinstance(error, Forbidden) or not record.versions
    if not record.is_reported and (is_lasting or record.failures >= FAILURES_TO_REPORT):
        text = f"The job '{job.name}' cannot check {address}. {error} It keeps trying."
        report_failure(services, job, text, secrets.token_hex(8), outside=True)
        record.is_reported = True
    _save(file, record)
    return record


def _describe(address: str, record: _Record, room: int) -> Context:
    steps = (_diff(old, new) for (_, old), (_, new) in pairwise(record.versions))
    whole = "\nAt a later check:\n".join("\n".join(step) for step in steps)
    text = tokens.clip(whole, room)
    if text != whole:
        left = whole[len(text) :].count("\n") + 1
        text += f"\n[{left} more lines are left out.]"
    label = (
        f"The watched page {address} has changed. Lines with - are gone, and those with + are new. "
        "web_fetch reads all of it."
    )
    return Context("page", text, label, outside=True)


def _diff(before: str, after: str) -> Iterator[str]:
    """Yield the lines that differ, with a few around them."""
    old, new = _lines(before), _lines(after)
    runs, at = list(differences(old, new)), 0
    following = [run[0] for run in runs[1:]] + [len(old)]
    for (start, end, new_start, new_end), limit in zip(runs, following, strict=False):
        if start - _LINES_AROUND > at:
            yield "…"
        yield from (f"  {line}" for line in old[max(at, start - _LINES_AROUND) : start])
        yield from (f"- {line}" for line in old[start:end])
        yield from (f"+ {line}" for line in new[new_start:new_end])
        at = min(end + _LINES_AROUND, limit)
        yield from (f"  {line}" for line in old[end:at])


def _lines(text: str) -> list[str]:
    """Split text into lines, and a long line into clauses, so that a change in it stands out."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    pieces = (_CLAUSE_END.split(line) if len(line) > _LONG_LINE else [line] for line in lines)
    return [piece for each in pieces for piece in each if piece]


def _file(vault: Vault, config: Config, job: Job, address: str) -> Path:
    name = hashlib.sha256(address.encode()).hexdigest()[:32]
    return folder_of(vault, config, job) / f"{name}.json"


def _load(file: Path) -> _Record:
    try:
        return _Record(**json.loads(file.read_bytes()))
    except FileNotFoundError:
        return _Record()
    except (ValueError, TypeError):
        log.warning("%s is damaged, so that page is compared from now on.", file)
        return _Record()


def _save(file: Path, record: _Record) -> None:
    write_durably(file, json.dumps(asdict(record)).encode())
