"""A conversation's scratch folder, and its copy of what the profile may read."""

import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from vaultos.errors import NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.paths import FileInfo
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault

MAX_VIEW_BYTES = 500 * 2**20

_SHORTEST_QUOTE = 8


class Workspace:
    """The view is a copy: a link would lead to the real file, and a mount shows whole folders."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="vaultos-shell-")).resolve()
        self.scratch, self.view = self.root / "scratch", self.root / "vault"
        self.scratch.mkdir()
        self.view.mkdir()
        self._copied: dict[str, FileInfo] = {}
        self._lock = threading.Lock()  # a refresh goes on in its thread after a cancelled call

    def refresh(self, vault: Vault) -> list[str]:
        """Make the view match the vault as it is now. Returns what the model should be told."""
        with self._lock:
            return self._refresh(vault)

    def sources(self, command: str, output: str) -> tuple[str, ...]:
        """The files that the command or its output names, and the notes that it quotes."""
        text = f"{command}\n{output}"
        lines = {line.strip() for line in output.encode().splitlines()}
        quotes = {line for line in lines if len(line) >= _SHORTEST_QUOTE}
        named = [path for path in self._copied if path.rpartition("/")[2] in text]
        found = dict.fromkeys(named)
        for path in filter(paths.is_note, {**found, **self._copied}):
            if not quotes:
                break
            held = quotes.intersection(
                map(bytes.strip, (self.view / path).read_bytes().splitlines())
            )
            if held:  # one note answers for a line, though a template put it in a thousand
                found[path] = None
                quotes -= held
        return tuple(found)

    def close(self) -> None:
        with self._lock:
            _remove(self.root)

    def _refresh(self, vault: Vault) -> list[str]:
        notices = []
        readable = vault.files()
        hidden = (path for path in self._copied if path not in readable)
        if any(vault.locate(path).exists() for path in hidden) and any(self.scratch.iterdir()):
            _remove(self.scratch)
            self.scratch.mkdir()
            notices.append("/scratch was emptied, as it may have held a note that is now hidden.")
        wanted = _within_limits(readable)
        for path in [path for path, info in self._copied.items() if wanted.get(path) != info]:
            self._drop(path)
        for path, info in wanted.items():
            if path not in self._copied:
                with suppress(NotFound, Unreadable):
                    self._copy(path, vault.read_bytes(path), info)
        if missing := len(readable) - len(self._copied):
            notices.append(f"/vault lacks {missing} file(s) that are too large or unreadable.")
        return notices

    def _copy(self, path: str, data: bytes, info: FileInfo) -> None:
        copy = self.view / path
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)
        os.utime(copy, ns=(info.mtime_ns, info.mtime_ns))
        self._copied[path] = info

    def _drop(self, path: str) -> None:
        (self.view / path).unlink(missing_ok=True)
        del self._copied[path]
        with suppress(OSError):  # at the first folder that holds something else
            for folder in Path(path).parents[:-1]:
                (self.view / folder).rmdir()


def _within_limits(files: dict[str, FileInfo]) -> dict[str, FileInfo]:
    """Notes first, then attachments from the smallest up."""
    chosen, room = {}, MAX_VIEW_BYTES
    for path in sorted(files, key=lambda path: (not paths.is_note(path), files[path].size)):
        if files[path].size <= min(room, MAX_NOTE_BYTES):
            chosen[path] = files[path]
            room -= files[path].size
    return chosen


def _remove(folder: Path) -> None:
    """Even if a command locked its folders, and without following its links."""
    with suppress(OSError):
        folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
