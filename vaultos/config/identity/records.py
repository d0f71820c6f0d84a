"""`vaults.json`: a record of each vault that the device knows, as it was last seen."""

import hashlib
import json
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vaultos.config.identity.folder_ids import FolderId, folder_id, mount_point
from vaultos.config.identity.samples import Sample, SampledFile, take_sample
from vaultos.errors import ConfigError

FORMAT = 1

RECLAIM_SECONDS = 7 * 24 * 3600  # how long a folder that seemed gone can take its record back

_MAX_FORMER_PATHS = 10


class VaultRecord(NamedTuple):
    """One vault, as it was last seen. The fields' names are the keys in `vaults.json`."""

    name: str  # of its data folder and its index folder. It never changes.
    path: str
    folder: FolderId  # of the folder at `path`
    mount: str  # the mount point of its drive
    drive: FolderId  # of the folder at `mount`
    sample: Sample
    former_paths: list[str]
    family: str  # the name of the vault that it is a copy of, or its own
    new_until: float = 0  # until then it may yet prove to be an older vault that was half restored
    former_folder: FolderId | None = None  # the folder that seemed gone, when this one took over
    former_until: float = 0  # until then, that folder gets the record back if it turns up
    restored_at: float = 0  # when it was found in the place of its original, which still existed

    @classmethod
    def new(cls, name: str, root: Path, root_id: FolderId) -> "VaultRecord":
        blank = cls(name, str(root), root_id, "", root_id, [], [], family=name)
        return blank.seen_at(root, root_id)

    def seen_at(self, root: Path, root_id: FolderId) -> "VaultRecord":
        """This record, brought up to date with the folder that the vault is in now."""
        former = [path for path in (*self.former_paths, self.path) if path != str(root)]
        mount = mount_point(root)
        return self._replace(
            path=str(root),
            folder=root_id,
            mount=str(mount),
            drive=folder_id(mount) or root_id,
            sample=take_sample(root) or self.sample,
            former_paths=former[-_MAX_FORMER_PATHS:],
        )

    def taken_over_by(self, root: Path, root_id: FolderId) -> "VaultRecord":
        """As `seen_at`, for another folder than its own, which may still reclaim it for a while."""
        until = time.time() + RECLAIM_SECONDS
        return self.seen_at(root, root_id)._replace(former_folder=self.folder, former_until=until)

    def has_been_at(self, path: Path) -> bool:
        return str(path) in (self.path, *self.former_paths)


def name_by_path(root: Path, salt: str = "") -> str:
    """The name that a vault gets when it is first seen at this path."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", root.name)[:24].strip("-") or "vault"
    return f"{label}-{hashlib.sha256(os.fsencode(root) + salt.encode()).hexdigest()[:10]}"


def read_records(file: Path) -> list[VaultRecord]:
    """The records, the most recently changed one last. None if the file is missing or damaged."""
    try:
        stored = json.loads(file.read_bytes())
        if stored["format"] > FORMAT:
            raise ConfigError(
                f"{file} has format {stored['format']}, and this vaultos knows {FORMAT}. "
                "Upgrade vaultos."
            )
        return [_from_json(values) for values in stored["vaults"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def encode_records(records: Sequence[VaultRecord]) -> bytes:
    return json.dumps({"format": FORMAT, "vaults": [each._asdict() for each in records]}).encode()


def _from_json(values: dict[str, Any]) -> VaultRecord:
    """Without pydantic, since a plain `search` may come here."""
    ids = {
        key: values[key] and FolderId(*values[key]) for key in ("folder", "drive", "former_folder")
    }
    sample = [SampledFile(*each) for each in values["sample"]]
    return VaultRecord(**{**values, **ids, "sample": sample})
