"""The real command line without its seconds of imports: each run is a fork of a warm process.

`[*vaultos_command(), "search", "tea"]` stands for `python -m vaultos search tea`. It starts this
file, which hands its arguments, environment, folder, standard streams and signals to the fork,
and ends with the fork's exit code. A test of start-up, imports, encodings or process ids needs
a new interpreter instead.
"""

import json
import os
import signal
import socket
import sys

ADDRESS = "TESTS_WARM_SOCKET"  # the variable that names the server's socket


def vaultos_command(module="vaultos"):
    """Another `module` is one that changes something, and then runs the command line."""
    if ADDRESS in os.environ:
        return [sys.executable, "-I", "-S", __file__, module]
    return [sys.executable, "-m", module]


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rw") as stream:
        server.connect(os.environ[ADDRESS])
        socket.send_fds(server, [b" "], [0, 1, 2])
        print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()]), file=stream, flush=True)
        fork = int(stream.readline())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, lambda number, _: os.kill(fork, number))
        sys.exit(int(stream.read() or 255))
