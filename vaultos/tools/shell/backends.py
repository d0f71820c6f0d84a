"""The shell's back ends: bubblewrap, a container, SSH or this machine.

A back end turns a command into a `Launch`, the program to start here, and `run` runs that.
"""

import asyncio
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psutil

from vaultos.child import NO_WINDOW
from vaultos.config import Config
from vaultos.errors import ConfigError, NotFound, Unreadable
from vaultos.tools.shell.settings import ShellSettings
from vaultos.vault import paths
from vaultos.vault.paths import FileInfo
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault

_SANDBOX = "a sandbox with no network, which sees a read-only copy of this profile's notes"
_SANDBOX_VARIABLES = {"HOME": "/scratch", "LANG": "C.UTF-8", "TERM": "dumb"}
_BASH_OR_SH = 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'
_ORDINARY_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "USERPROFILE", "TEMP", "PROGRAMDATA"),
)

KEPT_BYTES = 256 * 1024  # at each end of the output

MAX_VIEW_BYTES = 500 * 2**20

_SHORTEST_QUOTE = 8


@dataclass(frozen=True)
class Launch:
    """A program to start on this machine, with its environment and input."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    folder: Path | None = None
    stdin: bytes = b""  # if any, stdin stays open until the program is ended
    stop: Sequence[str] = ()  # a program to run if this one is cut short


class Workspace:
    """A conversation's scratch folder, and its `view` of the files that the profile may read.

    The view is a copy, because a link would lead to the real file and a mount shows whole folders.
    """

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
            if held:  # one note is enough for a line that a template put in many
                found[path] = None
                quotes -= held
        return tuple(found)

    def close(self) -> None:
        with self._lock:
            _remove_tree(self.root)

    def _refresh(self, vault: Vault) -> list[str]:
        notices = []
        readable = vault.files()
        hidden = (path for path in self._copied if path not in readable)
        if any(vault.locate(path).exists() for path in hidden) and any(self.scratch.iterdir()):
            _remove_tree(self.scratch)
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


class Backend(Protocol):
    """A place where commands run."""

    is_sandbox: bool  # it sees the workspace and nothing else
    place: str  # ends "It runs in …", for the person who approves

    def launch(self, command: str, workspace: Workspace) -> Launch: ...


def choose(settings: ShellSettings, config: Config, vault_root: Path) -> Backend:
    """The back end of this name, set up from [shell]."""
    name = settings.backend
    if name == "bubblewrap":
        device = [config.folder, config.data_folder(vault_root), config.index_folder(vault_root)]
        return Bubblewrap(settings, [vault_root, Path.home(), *device])
    if name == "ssh":
        return Ssh(settings)
    return Local(settings) if name == "local" else Container(settings, name)


class Bubblewrap:
    """Runs commands in a bubblewrap sandbox, with the system's programs and no network."""

    is_sandbox = True
    place = _SANDBOX

    _SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
    _FROM_ETC = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts")

    def __init__(self, settings: ShellSettings, private: Sequence[Path]) -> None:
        self._program = _find_program("bwrap", "bubblewrap (Linux only)", settings)
        self._private = {folder.resolve() for folder in private if folder.is_dir()}

    def launch(self, command: str, workspace: Workspace) -> Launch:
        arguments = [self._program, "--unshare-all", "--die-with-parent", "--new-session"]
        arguments += ["--cap-drop", "ALL", "--hostname", "sandbox"]
        arguments += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for path in self._SYSTEM:
            if os.path.islink(path):
                arguments += ["--symlink", os.readlink(path), path]
            else:
                arguments += ["--ro-bind-try", path, path]
        for path in self._FROM_ETC:
            arguments += ["--ro-bind-try", path, path]
        for folder in sorted(self._private, reverse=True):  # such as a vault under /usr/local
            if any(map(folder.is_relative_to, self._SYSTEM)):
                arguments += ["--tmpfs", str(folder)]
        arguments += ["--ro-bind", str(workspace.view), "/vault"]
        arguments += ["--bind", str(workspace.scratch), "/scratch", "--chdir", "/scratch"]
        arguments += ["--remount-ro", "/", "--", "/bin/sh", "-c", _BASH_OR_SH, "sh", command]
        # Not --clearenv: bwrap's own environment can be read from inside, in /proc/1.
        return Launch(arguments, {**_SANDBOX_VARIABLES, "PATH": "/usr/local/bin:/usr/bin:/bin"})


class Container:
    """Runs each command in a new Docker or Podman container with no network."""

    is_sandbox = True
    place = _SANDBOX

    _ENGINE_VARIABLES = (
        *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINER_HOST"),
        *("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "DBUS_SESSION_BUS_ADDRESS"),
    )
    # Docker copies these from its client's settings, passwords included.
    _PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy")

    def __init__(self, settings: ShellSettings, engine: str) -> None:
        self._engine = engine
        self._program = _find_program(engine, engine, settings)
        self._image = settings.image
        self._options = settings.options

    def launch(self, command: str, workspace: Workspace) -> Launch:
        name = f"vaultos-{uuid.uuid4().hex}"
        arguments = [self._program, "run", "--rm", f"--name={name}", "--pull=never"]
        arguments += ["--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        arguments += ["--read-only", "--tmpfs=/tmp", "--pids-limit=512", "--memory=2g"]
        if self._engine == "podman":
            arguments += ["--userns=keep-id"]
        elif sys.platform != "win32":
            arguments += [f"--user={os.getuid()}:{os.getgid()}"]
        arguments += [f"--volume={workspace.view}:/vault:ro,z"]
        arguments += [f"--volume={workspace.scratch}:/scratch:z", "--workdir=/scratch"]
        arguments += [f"--env={key}={value}" for key, value in _SANDBOX_VARIABLES.items()]
        arguments += [f"--env={key}=" for proxy in self._PROXIES for key in (proxy, proxy.upper())]
        arguments += [*self._options, "--entrypoint=sh", self._image]
        arguments += ["-c", _BASH_OR_SH, "sh", command]
        stop = [self._program, "rm", "--force", name]
        return Launch(arguments, _inherited_environment(*self._ENGINE_VARIABLES), stop=stop)


class Ssh:
    """Runs commands on another machine, which is not given the notes."""

    is_sandbox = False

    # The command arrives as one escaped line on stdin, so no login shell's quoting can alter
    # it. sshd ends nothing when a client goes, but it closes stdin: a watcher then ends the
    # command's descendants and its process group.
    _REMOTE = (
        'IFS= read -r line; set -- "$(printf %b "$line")"; exec 3<&0 </dev/null 2>&1; '
        "end() { for child in $(pgrep -P $1); do end $child; done; kill -s KILL $1; }; "
        "( (cat <&3; end $$; kill -s KILL -- -$$) >/dev/null 2>&1 & ); exec 3<&-; " + _BASH_OR_SH
    )
    _FIXED = (
        *("BatchMode=yes", "StrictHostKeyChecking=yes", "ConnectTimeout=15", "LogLevel=ERROR"),
        *("ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "ControlPath=none"),
    )

    def __init__(self, settings: ShellSettings) -> None:
        host = settings.host
        if not host:
            settings.refuse("host", "the machine to reach, such as agent@workshop")
        self.place = f"a shell on {host}, with all that this account can reach there"
        self._folder = settings.folder.removeprefix("~/")
        self._arguments = [_find_program("ssh", "OpenSSH", settings), "-T"]
        self._arguments += [f"-o{option}" for option in self._FIXED]
        if port := settings.port:
            self._arguments += ["-p", str(port)]
        if identity := settings.identity_file:
            self._arguments += ["-i", os.path.expanduser(identity), "-oIdentitiesOnly=yes"]
        if known_hosts := settings.known_hosts:
            self._arguments += [f'-oUserKnownHostsFile="{os.path.expanduser(known_hosts)}"']
        self._arguments += [*settings.options, "--", host]

    def launch(self, command: str, workspace: Workspace) -> Launch:
        if self._folder not in ("", "~"):
            command = f"cd -- {shlex.quote(self._folder)} || exit\n{command}"
        line = command.replace("\\", "\\\\").replace("\n", "\\n") + "\n"
        arguments = [*self._arguments, f"exec sh -c '{self._REMOTE}'"]
        return Launch(arguments, _inherited_environment("SSH_AUTH_SOCK"), stdin=line.encode())


class Local:
    """Runs commands on this machine, with no sandbox."""

    is_sandbox = False
    place = (
        "a shell on this machine, with no sandbox. The profile's scope cannot hold there: "
        "a command can read and change every file of yours, private notes and keys included"
    )

    def __init__(self, settings: ShellSettings) -> None:
        folder = settings.folder
        self._folder = Path(folder).expanduser() if folder else None
        if self._folder and not self._folder.is_dir():
            settings.refuse("folder", "a folder that exists")

    def launch(self, command: str, workspace: Workspace) -> Launch:
        if sys.platform == "win32":
            shell = ["powershell", "-NoProfile", "-NonInteractive", "-Command"]
        else:
            shell = ["/bin/sh", "-c", _BASH_OR_SH, "sh"]
        environment = {**_inherited_environment(), "TERM": "dumb"}
        return Launch([*shell, command], environment, self._folder or workspace.scratch)


def _inherited_environment(*further: str) -> dict[str, str]:
    """The variables to pass on. Only listed ones are, because a secret can have any name."""
    names = (*_ORDINARY_VARIABLES, *further)
    return {name: os.environ[name] for name in names if name in os.environ}


def _find_program(program: str, package: str, settings: ShellSettings) -> str:
    found = shutil.which(program)
    if not found:
        raise ConfigError(
            f"The shell needs the program '{program}'. "
            f"Install {package}, or choose another 'backend' in {settings.where}."
        )
    return found


@dataclass(frozen=True)
class ProcessResult:
    """The output and exit code of a program."""

    output: str  # stdout and stderr, as they came
    code: int | None  # None if the time ran out


class _OutputCollector(asyncio.SubprocessProtocol):
    """Keeps the start and the end of a program's output.

    Unlike asyncio's Process, it sees the exit even while a child process still holds the pipe.
    """

    def __init__(self) -> None:
        self.head, self.tail = bytearray(), bytearray()
        self.size = 0
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = KEPT_BYTES - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        del self.tail[:-KEPT_BYTES]
        self.size += len(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()

    def text(self) -> str:
        dropped = self.size - len(self.head) - len(self.tail)
        gap = f"\n[{dropped} bytes left out]\n".encode() if dropped else b""
        return (self.head + gap + self.tail).decode(errors="replace")


async def run(launch: Launch, seconds: float) -> ProcessResult:
    """Run a program for at most `seconds`, then kill whatever is left of it and its children."""
    transport, collector = await asyncio.get_running_loop().subprocess_exec(
        _OutputCollector,
        *launch.arguments,
        stdin=subprocess.PIPE if launch.stdin else subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        env=launch.environment,
        cwd=launch.folder,
        start_new_session=True,  # a process group to kill, and no access to the person's terminal
        creationflags=NO_WINDOW,
    )
    try:
        if launch.stdin:
            transport.get_pipe_transport(0).write(launch.stdin)  # type: ignore[union-attr]
        await _wait(collector.exited, seconds)
    finally:
        code = transport.get_returncode()
        _kill_process_tree(transport.get_pid(), is_running=code is None)
        try:
            if code is None and launch.stop:
                await asyncio.shield(run(Launch(launch.stop, launch.environment), 30))
            await _wait(collector.exited, 5)
            await _wait(collector.drained, 2)
        finally:
            transport.close()
    return ProcessResult(collector.text(), code)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _kill_process_tree(pid: int, is_running: bool) -> None:
    """Kill the process group, which holds orphans, and any descendants that left the group."""
    tree = []
    if is_running:
        with suppress(psutil.Error):
            root = psutil.Process(pid)
            tree = [root, *root.children(recursive=True)]
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    for process in tree:
        with suppress(psutil.Error):
            process.kill()


def _within_limits(files: dict[str, FileInfo]) -> dict[str, FileInfo]:
    """The files that fit in the view: notes first, then attachments from the smallest up."""
    chosen, room = {}, MAX_VIEW_BYTES
    for path in sorted(files, key=lambda path: (not paths.is_note(path), files[path].size)):
        if files[path].size <= min(room, MAX_NOTE_BYTES):
            chosen[path] = files[path]
            room -= files[path].size
    return chosen


def _remove_tree(folder: Path) -> None:
    """Delete a folder, even if a command made parts unreadable. Links are not followed."""
    with suppress(OSError):
        folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
