"""Folders outside the vault that symlinks bring into it. The device says which count as part."""

import os
from pathlib import Path

from vaultos.config import Config
from vaultos.vault import paths
from vaultos.vault.folder import VaultFolder

SETTING = "linked_folders"


def allowed_folders(config: Config) -> tuple[str, ...]:
    """The real paths of the folders in the device's `linked_folders` setting."""
    folders = [os.path.expanduser(each) for each in config.settings.texts(SETTING) or ()]
    if not all(map(os.path.isabs, folders)):
        config.settings.refuse(SETTING, "a list of the whole paths that the links lead to")
    return tuple(map(os.path.realpath, folders))


def is_allowed(real: Path, folders: tuple[str, ...]) -> bool:
    below = (real.relative_to(folder) for folder in folders if real.is_relative_to(folder))
    return any(not any(part.startswith(".") for part in rest.parts) for rest in below)


def outward_links(vault: VaultFolder) -> dict[str, Path]:
    """Each symlink that brings files in from outside, and where it leads."""
    files = vault.scan().files
    folders = {"/".join(p.split("/")[:n]) for p in files for n in range(1, p.count("/") + 1)}
    links = (p for p in sorted({*files, *folders}) if os.path.islink(vault.locate(p)))
    found = {path: Path(os.path.realpath(vault.locate(path))) for path in links}
    return {path: real for path, real in found.items() if not real.is_relative_to(vault.root)}


def paths_of(vault: VaultFolder, real: Path) -> list[str]:
    """The vault paths under which a file from outside is seen."""
    return [
        paths.clean(f"{link}/{real.relative_to(target).as_posix()}")
        for link, target in outward_links(vault).items()
        if real.is_relative_to(target)
    ]
