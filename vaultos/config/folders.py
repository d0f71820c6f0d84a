"""Private folders on the device, and a quick look at a vault's. Every command imports this."""

import json
import os
from contextlib import suppress
from pathlib import Path

FILE = "vaults.json"


def likely_name(data: Path, root: Path) -> str:
    """Empty if it takes more to tell. It is misled only by a reused inode at the same path."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        status, records = os.stat(root), json.loads((data / FILE).read_bytes())["vaults"]
        last = [record for record in records if record["path"] == str(root)][-1]
        if last["folder"][:2] == [status.st_dev, status.st_ino]:
            return str(last["name"])
    return ""


def is_bare(folder: Path) -> bool:
    """Whether it shows nothing. Obsidian and file managers leave hidden files in a mount point."""
    with os.scandir(folder) as entries:
        return all(entry.name.startswith(".") for entry in entries)


def holds_notes(path: Path) -> bool:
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
