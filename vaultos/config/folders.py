"""Small helpers for the device's folders and a vault's. Every command imports this module."""

import json
import os
from contextlib import suppress
from pathlib import Path

VAULTS_FILE = "vaults.json"
# In a data folder. It holds DEVICE:INODE of the folder that the notes were last seen in.
MARKER_FILE = "vault-folder"


def recorded_name(data: Path, root: Path) -> str:
    """The vault's name, if `vaults.json` has this path with this inode. Else empty.

    This is the fast form of `Vaults.name_of`. It errs only if a new folder at the same path has
    been given the old one's inode.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        status = os.stat(root)
        records = json.loads((data / VAULTS_FILE).read_bytes())["vaults"]
        last = [record for record in records if record["path"] == str(root)][-1]
        if last["folder"][:2] == [status.st_dev, status.st_ino]:
            return str(last["name"])
    return ""


def is_bare(folder: Path) -> bool:
    """Whether the folder is empty but for hidden files, which apps leave even in a mount point."""
    with os.scandir(folder) as entries:
        return all(entry.name.startswith(".") for entry in entries)


def holds_notes(path: Path) -> bool:
    """Whether the path is a folder with anything visible in it."""
    try:
        return not is_bare(path)
    except OSError:
        return False


def make_private_folder(folder: Path) -> Path:
    """Create the folder and any missing parent for the owner alone."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder
