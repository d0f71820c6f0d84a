"""The chat in which a job was asked for. The device remembers it, since a note grants nothing."""

import hashlib
from pathlib import Path

from vaultos.config import Config
from vaultos.config.folders import make_private_folder
from vaultos.vault import paths
from vaultos.vault.vault import Vault


def note_asked_in(vault: Vault, config: Config, path: str, target: str) -> None:
    mark = _mark(vault, config, path, target)
    make_private_folder(mark.parent)
    mark.touch()


def was_asked_in(vault: Vault, config: Config, path: str, target: str) -> bool:
    return _mark(vault, config, path, target).exists()


def _mark(vault: Vault, config: Config, path: str, target: str) -> Path:
    name = hashlib.sha256(f"{paths.fold(path)}\n{target}".encode(errors="replace")).hexdigest()
    return config.data_folder(vault.root) / "job-chats" / name[:32]
