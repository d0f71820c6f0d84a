"""`vaults.json`: what the device knows of each vault."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vaultos.errors import ConfigError
from vaultos.identity.folders import FolderId

FORMAT = 1


class Record(NamedTuple):
    """One vault, as it was last seen."""

    name: str  # of its data folder and its index folder. It never changes.
    path: str
    folder: FolderId
    mount: str
    drive: FolderId  # the folder at `mount`
    sample: list[tuple[str, int, str]]
    former_paths: list[str]
    family: str  # the name of the vault that it is a copy of, or its own
    new_until: float = 0  # until then it may yet prove to be an older vault, half restored
    former_folder: FolderId | None = None  # if that turns up, it was not gone after all
    former_until: float = 0
    restored_at: float = 0  # when it was found in the place of its original, which still existed


def name_by_path(root: Path, salt: str = "") -> str:
    """The name that a vault gets where it is first seen."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", root.name)[:24].strip("-") or "vault"
    return f"{label}-{hashlib.sha256(os.fsencode(root) + salt.encode()).hexdigest()[:10]}"


def read_records(file: Path) -> list[Record]:
    """The one that changed last comes last. Without the file, folders are found by their marks."""
    try:
        stored = json.loads(file.read_bytes())
        if stored["format"] > FORMAT:
            raise ConfigError(
                f"{file} has format {stored['format']}, and this vaultos knows {FORMAT}. "
                "Upgrade vaultos."
            )
        return [_record(values) for values in stored["vaults"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def as_bytes(records: Sequence[Record]) -> bytes:
    return json.dumps({"format": FORMAT, "vaults": [each._asdict() for each in records]}).encode()


def _record(values: dict[str, Any]) -> Record:
    ids = {
        key: values[key] and FolderId(*values[key]) for key in ("folder", "drive", "former_folder")
    }
    return Record(**{**values, **ids, "sample": [tuple(mark) for mark in values["sample"]]})
