"""The device's folders: their owner, permissions and free space."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from vaultos.doctor.finding import Finding, failure, ok, warning
from vaultos.doctor.patient import Patient

LOW_BYTES, FULL_BYTES = 500 * 2**20, 20 * 2**20


def folders(patient: Patient) -> Iterator[Finding]:
    config, root = patient.device, patient.vault.root
    data, index = config.data_folder(root), config.index_folder(root)
    found: list[Finding] = []
    for folder in (config.folder, data, index):
        there = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        if folder != config.folder:  # the settings may well be mounted read-only
            found += usable(there)
            files = list(filter(Path.is_file, folder.glob("*")))
            if locked := [str(file) for file in files if not os.access(file, os.R_OK | os.W_OK)]:
                found.append(failure(f"You cannot write {locked[0]}.", _own_it(folder)))
        if there == folder and is_open(folder):
            fix = f"Run: chmod 700 {shlex.quote(str(folder))}"
            found.append(warning(f"Other users can look into {folder}.", fix))
    yield from found or [ok(f"'{config.device}' keeps its data in {data}.")]
    for name, path in config.vaults.orphans(root).items():
        last = f", which was last at {path}" if path else ""
        yield warning(
            f"{data.parent / name} holds the history of a vault that is not found{last}.",
            f"If it is this vault, run `vaultos adopt {name}`. If it is another, open that one, "
            "or delete the folder if it is gone for good.",
        )


def usable(folder: Path) -> Iterator[Finding]:
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        yield failure(f"You cannot write in {folder}.", _own_it(folder))
    elif (free := shutil.disk_usage(folder).free) < LOW_BYTES:
        report = failure if free < FULL_BYTES else warning
        yield report(f"The disk of {folder} has {free // 2**20} MB free.", "Make room on it.")


def is_open(path: Path, bits: int = 0o066) -> bool:
    """Windows keeps its permissions elsewhere."""
    return os.name == "posix" and path.exists() and bool(path.stat().st_mode & bits)


def _own_it(folder: Path) -> str:
    return f"Make {folder} and its files yours, on a drive that is not mounted read-only."
