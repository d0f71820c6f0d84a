"""Tells a vault whose drive is not mounted from one that its owner has emptied.

An unmounted drive leaves its mount point: an empty folder at the same path, but with another device
and inode number than the folder that held the notes.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vaultos.config import Config
from vaultos.config.folders import MARKER_FILE, is_bare
from vaultos.errors import Unreadable, VaultosError

# For each vault, the folder that last held its notes. Any `Vault` in this process can ask.
_last_seen: dict[Path, str] = {}
# For each vault, the mount point that was seen in its place with stray files in it.
_stray_mount_points: dict[Path, str] = {}
# For each vault that this process is tied to: a test of whether another vault has taken its path.
_replaced: dict[Path, Callable[[], bool]] = {}
# For each vault, the settings and folders of the device on which this process has opened it.
_devices: dict[Path, Config] = {}


def device_of(root: Path) -> Config | None:
    """The `Config` with which this process last opened the vault, if it has used one."""
    return _devices.get(root)


def track_folder(root: Path, config: Config) -> None:
    """Record on the device which folder holds the notes, or recall it if they are not there."""
    _devices[root] = config
    with suppress(OSError, VaultosError):
        if (now := _identity(root)) == _last_seen.get(root):
            return
        mark = _mark(root, config)
        recorded = mark.read_text("ascii", "replace") if mark.exists() else ""
        if not is_bare(root) and config.vaults.is_unmounted(root):
            _stray_mount_points[root] = now
        elif not is_bare(root):
            _stray_mount_points.pop(root, None)
            _last_seen[root] = now
            if recorded != now:
                mark.write_text(now)
        elif recorded:
            _last_seen.setdefault(root, recorded)


def start_afresh(root: Path, config: Config) -> None:
    """Accept an empty folder as a new vault, unless the notes were on another drive."""
    track_folder(root, config)
    if is_missing(root) and _last_seen.get(root, "").startswith(f"{root.stat().st_dev}:"):
        config.vaults.register_as_new(root)
        del _last_seen[root]


@contextmanager
def tied_to(root: Path, config: Config) -> Iterator[None]:
    """Inside this block, treat the vault as missing if another vault takes its path.

    A long-lived process uses it so as not to apply one vault's queue or index to another.
    """
    name, is_outermost = config.vaults.name_of(root), root not in _replaced
    _replaced.setdefault(root, lambda: config.vaults.name_of(root) != name)
    try:
        yield
    finally:
        if is_outermost:
            del _replaced[root]


def is_missing(root: Path) -> bool:
    try:
        if _is_replaced(root) or _stray_mount_points.get(root) == _identity(root):
            return True
        if _last_seen.get(root) in (None, _identity(root)):
            return not root.is_dir()
        return is_bare(root)
    except OSError:
        return True


def check_present(root: Path, refusal: type[VaultosError] = Unreadable) -> None:
    if is_missing(root):
        if _is_replaced(root):
            raise refusal(f"The vault has left {root}, and another folder stands there.")
        way_out = " If it is meant to be empty, put a note in it." if os.path.isdir(root) else ""
        if root in _stray_mount_points:
            way_out = " If the files there are meant to be a new vault, open it in Obsidian."
        raise refusal(f"The vault {root} is not there. Is its drive mounted?{way_out}")


def _is_replaced(root: Path) -> bool:
    return bool((check := _replaced.get(root)) and check())


def _identity(root: Path) -> str:
    status = root.stat()
    return f"{status.st_dev}:{status.st_ino}"


def _mark(root: Path, config: Config) -> Path:
    return config.data_folder(root) / MARKER_FILE


def write_marker(root: Path, config: Config) -> Path:
    """A file that exists from before a change's first write until after its last."""
    return config.data_folder(root) / "journal.writing"
