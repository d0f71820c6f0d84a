"""The device's name: its host name when vaultos first ran, kept when that changes."""

import hashlib
import socket
from contextlib import suppress
from pathlib import Path

from vaultos.config.folders import make_private_folder
from vaultos.config.identity.folder_ids import folder_id


def device_name(data: Path, writes: bool) -> str:
    """The name that is stored in the data folder, else the host name, which `writes` stores."""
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
    """Where the name is stored. It is tied to this machine and folder, so a copy ignores it."""
    machine = b""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    folder = folder_id(data)
    key = machine + (b"%d %d" % (folder.inode, folder.created_ns) if folder else b"")
    return data / f"device-{hashlib.sha256(key).hexdigest()[:10]}"
