"""The device's name: its host name when vaultos first ran, kept when that changes."""

import hashlib
import socket
from contextlib import suppress
from pathlib import Path

from vaultos.config.folders import make_private_folder
from vaultos.config.identity.folder_ids import folder_id


def device_name(data: Path, writes: bool) -> str:
    name = socket.gethostname().partition(".")[0]
    with suppress(OSError):
        file = _name_file(make_private_folder(data) if writes else data)
        if file.exists() and (kept := file.read_text("utf-8", "replace").strip()):
            return kept
        if writes:
            from vaultos.config.files import write_durably

            write_durably(file, name.encode(errors="replace"))
    return name


def _name_file(data: Path) -> Path:
    """Named for this machine and this very folder, so that a copy elsewhere does not read it."""
    machine = b""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    folder = folder_id(data)
    key = machine + (b"%d %d" % (folder.inode, folder.born) if folder else b"")
    return data / f"device-{hashlib.sha256(key).hexdigest()[:10]}"
