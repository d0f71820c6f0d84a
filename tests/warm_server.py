"""The process that tests/warm.py asks for forks. One serves all the workers of a test run."""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from tests.warm import ADDRESS

LIBRARIES = ("lancedb", "onnxruntime", "tokenizers", "openai", "anthropic", "mcp", "typer")
LIBRARIES += ("anyio._backends._asyncio", "eldc", "httpcore2")  # otherwise imported at first use


@contextmanager
def warm_server():
    """It imports nothing before the first request, and ends when its input is closed."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        options = {"pass_fds": [listener.fileno()], "cwd": Path(__file__).parent.parent}
        with subprocess.Popen(command, stdin=subprocess.PIPE, **options):
            listener.close()  # so that clients fail, and do not wait, if the server has died
            os.environ[ADDRESS] = address
            yield


def import_everything():
    import vaultos
    from vaultos.config import NO_TELEMETRY
    from vaultos.errors import MissingExtra

    os.environ.update(NO_TELEMETRY)
    gc.disable()
    for module in pkgutil.walk_packages(vaultos.__path__, "vaultos.", onerror=lambda name: None):
        if not module.name.endswith("__main__"):
            with suppress(ImportError, MissingExtra):  # the command that needs it will say so
                import_module(module.name)
    for name in LIBRARIES:
        with suppress(ModuleNotFoundError):  # some have no wheel for some computers
            import_module(name)
    gc.freeze()
    gc.enable()
    warnings.filterwarnings("ignore", "lancedb fork")  # this process never uses it
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)


def serve(listener):
    """Returns a client's connection in each fork, and None here when the test run is over."""
    is_warm = False
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        if not is_warm:
            import_everything()
            is_warm = True
        client, _ = listener.accept()
        if not (pid := os.fork()):
            return client
        threading.Thread(target=report, args=(pid, client), daemon=True).start()
    return None


def report(pid, client):
    """Tell the client how its fork ended."""
    with client, suppress(OSError):
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        client.sendall(b"%d" % code)
        client.shutdown(socket.SHUT_RDWR)  # later forks hold copies of it


def become_command(client):
    """Returns the module to run."""
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    with client.makefile() as request:
        (module, *arguments), environment, folder = json.loads(request.readline())
    client.sendall(b"%d\n" % os.getpid())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.argv = ["vaultos", *arguments]
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    time.tzset()

    def die_with_client():
        with suppress(OSError):
            client.recv(1)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=die_with_client, daemon=True).start()
    return module


def run_command(module):
    """Ends as Python does, short of taking every module apart, which is half of a fork's time."""
    code = 0
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as stop:
        code = stop.code
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(code or 0)


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as listener:
        client = serve(listener)
    if client:
        run_command(become_command(client))
