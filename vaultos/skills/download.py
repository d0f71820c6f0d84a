"""Reads skills from a folder or a git repository. It runs nothing and follows no link."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from vaultos.child import NO_WINDOW
from vaultos.errors import NotFound, UsageError, VaultosError
from vaultos.skills.catalog import IGNORED_FOLDERS, skill_files
from vaultos.vault import paths

log = logging.getLogger(__name__)

MAX_FILES = 5_000
MAX_FILE_MB, MAX_TOTAL_MB, MAX_CLONE_MB = 10, 50, 200
MAX_ENTRIES = 50_000  # looked at, in a skill or not
GIT_SECONDS = 120

_GIT_URL = re.compile(r"(https?|ssh|git|file)://\S|\w[\w.-]*@\w[\w.-]*:")
_WEB_VIEW = re.compile(r"(https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)")
_PROTOCOLS = "https:http:ssh:git:file"  # not ext, which names a command


class _Entry(NamedTuple):
    """One file of the folder or repository, before it is read."""

    path: str  # starting with the source's own name, since the source may be one skill
    size: int | None  # None if it is no plain file
    address: str  # a file's path or a blob's id


def read_source(source: str) -> dict[str, bytes]:
    """The bytes of each skill's files in a folder or at a git URL, by path."""
    if _GIT_URL.match(source):
        return _from_git(source)
    folder = Path(source).expanduser().resolve()
    folder = folder.parent if folder.name.lower() == "skill.md" else folder
    if not folder.is_dir():
        raise NotFound(f"'{source}' is neither a folder nor a git URL.")
    return {
        e.path: Path(e.address).read_bytes() for e in _skill_entries(_walk(folder, folder.name))
    }


def _skill_entries(entries: Iterable[_Entry]) -> list[_Entry]:
    """The plain files inside skills, if they are within the limits."""
    found = []
    for count, entry in enumerate(entries):
        if count >= MAX_ENTRIES:
            raise UsageError(f"It holds over {MAX_ENTRIES:,} files. Give the skill's own folder.")
        if not any(map(_is_skipped, entry.path.split("/")[1:])):
            found.append(entry._replace(path=unicodedata.normalize("NFC", entry.path)))
    mains = skill_files(entry.path for entry in found if entry.size is not None)
    folders = tuple(paths.folder_of(main) + "/" for main in mains)
    inside = [entry for entry in found if entry.path.startswith(folders)]
    for entry in inside:
        if entry.size is None:
            log.warning("Leaving out %s, which is a link or no plain file.", entry.path)
        elif entry.size > MAX_FILE_MB * 2**20:
            raise UsageError(f"{entry.path} is over {MAX_FILE_MB} MB. Add a copy without it.")
    if len(inside) > MAX_FILES or sum(e.size or 0 for e in inside) > MAX_TOTAL_MB * 2**20:
        raise UsageError(
            f"The skills hold over {MAX_FILES:,} files or {MAX_TOTAL_MB} MB. Add fewer at a time."
        )
    return [entry for entry in inside if entry.size is not None]


def _is_skipped(name: str) -> bool:
    return name.startswith(".") or name in IGNORED_FOLDERS


def _walk(folder: Path, prefix: str) -> Iterator[_Entry]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = f"{prefix}/{entry.name}"
        if not entry.is_dir(follow_symlinks=False):
            is_plain = entry.is_file(follow_symlinks=False)
            yield _Entry(path, entry.stat().st_size if is_plain else None, entry.path)
        elif not _is_skipped(entry.name):
            yield from _walk(Path(entry.path), path)


def split_address(url: str) -> tuple[str, str, str]:
    """Split an address as a browser shows it into the repository, the branch and the folder."""
    url = re.split("[?#]", url)[0] if url.startswith("http") else url
    if not (view := _WEB_VIEW.fullmatch(url)):
        return url, "", ""
    return view[1], unquote(view[2]), re.sub(r"(?i)(^|/)skill\.md$", "", unquote(view[3]))


def _from_git(url: str) -> dict[str, bytes]:
    """Read the skills from a bare clone. With no checkout, no filter or hook can run.

    Nor is any symlink made.
    """
    if not shutil.which("git"):
        raise VaultosError("git is not installed. Install it, or download the folder and add that.")
    url, branch, below = split_address(url)
    name = re.split("[/:]", f"{url}/{below}".rstrip("/"))[-1].removesuffix(".git") or "skill"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        clone = Path(scratch) / "clone"
        _clone(url, branch, clone)
        listing = _git(clone, "ls-tree", "-rlz", f"HEAD:{below.strip('/')}")
        wanted = _skill_entries(_tree_entries(listing.decode(errors="replace"), name))
        blobs = _git(clone, "cat-file", "--batch", send="".join(f"{e.address}\n" for e in wanted))
    files, end = {}, -1
    for entry in wanted:  # each is a header line, its bytes and a line end
        start = blobs.index(b"\n", end + 1) + 1
        end = start + (entry.size or 0)
        files[entry.path] = blobs[start:end]
    return files


def _tree_entries(listing: str, prefix: str) -> Iterator[_Entry]:
    for row in filter(None, listing.split("\0")):
        about, _, path = row.partition("\t")
        mode, _, blob, size = about.split()
        yield _Entry(f"{prefix}/{path}", int(size) if mode.startswith("100") else None, blob)


def _clone(url: str, branch: str, target: Path) -> None:
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "clone", "--quiet", "--bare"]
    command += ["--depth=1", "--template=", *([f"--branch={branch}"] if branch else [])]
    deadline, errors = time.monotonic() + GIT_SECONDS, target.with_name("errors")
    with errors.open("wb") as stream:
        process = subprocess.Popen(
            [*command, "--", url, str(target)],
            stdin=subprocess.DEVNULL,
            stderr=stream,
            env=_environment(),
            creationflags=0 if os.isatty(0) else NO_WINDOW,  # ssh may ask for a passphrase
        )
    try:
        while process.poll() is None:
            if time.monotonic() > deadline or _size(target.parent) > MAX_CLONE_MB * 2**20:
                raise VaultosError(
                    f"The download passed {GIT_SECONDS} s or {MAX_CLONE_MB} MB. "
                    "Clone it yourself, and add the skill's folder."
                )
            time.sleep(0.05)
    finally:
        _kill(process)
    if process.returncode:
        raise _failure(errors.read_bytes())


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """Kill git and its child processes, which do the downloading."""
    import psutil

    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.wait()


def _size(folder: Path) -> int:
    total = 0
    for root, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # git renames files as it goes
                total += os.path.getsize(os.path.join(root, name))
    return total


def _git(clone: Path, *arguments: str, send: str = "") -> bytes:
    command = ["git", f"--git-dir={clone}", *arguments]
    try:
        done = subprocess.run(
            command,
            input=send.encode(),
            capture_output=True,
            env=_environment(),
            timeout=30,
            creationflags=NO_WINDOW,
        )
    except subprocess.TimeoutExpired as error:
        raise VaultosError("The repository is too large to read. Add a skill's folder.") from error
    if done.returncode:
        raise _failure(done.stderr)
    return done.stdout


def _environment() -> dict[str, str]:
    return {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": _PROTOCOLS}


def _failure(errors: bytes) -> VaultosError:
    reason = " ".join(errors.decode(errors="replace").split())[:300]
    return VaultosError(f"git could not read it. Check the address. ({reason})")
