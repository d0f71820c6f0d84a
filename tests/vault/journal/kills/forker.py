"""A process that has made the imports, and forks for each piece of work, so that kills land in it.

Each line of input is [work, step, delay]. The child is killed at that step, or from outside after
that delay. Each line of output says how it ended.
"""

import asyncio
import json
import os
import pkgutil
import select
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import nullcontext
from datetime import UTC, datetime
from importlib import import_module

import vaultos
from tests.steps import at_step
from vaultos.agent import tokens
from vaultos.capture.intake import capture
from vaultos.cli.app import run
from vaultos.config import Config
from vaultos.fields import Fields
from vaultos.gateway.capture_request import Capture
from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.services import Services
from vaultos.index import local
from vaultos.index.connect import open_index
from vaultos.jobs.scheduler import Scheduler
from vaultos.plugins.extensions import Extensions
from vaultos.providers.connection import load_sdk
from vaultos.runtime.store import Store
from vaultos.vault.vault import Vault

PACKAGES = ("cli", "index", "memory", "runtime", "tools", "vault")
LIBRARIES = ("filelock", "rapidfuzz.distance", "ctypes", "httpx2", "openai.resources.chat")


def open_services():
    config = Config()
    vault = Vault(config.find_vault())
    index, store = open_index(vault, config), Store(config, vault.root)
    return Services(vault.root, config.home, index, Extensions(), store)


async def run_jobs(when):
    scheduler = Scheduler(open_services())
    for start in scheduler.tick(datetime.fromtimestamp(when, UTC)):
        await scheduler.run(start)


async def receive(text):
    message, settings = Incoming(text, "me", Chat("me"), text), Fields({}, "phone")
    print(
        (await capture(Capture(open_services(), "phone", settings, "personal", message, None))).text
    )


def do(work):
    match work:
        case ["run jobs", when]:
            return asyncio.run(run_jobs(when)) or 0
        case ["receive", text]:
            return asyncio.run(receive(text)) or 0
        case ["at home", home, *arguments]:
            os.environ["VAULTOS_HOME"] = home
            return run(arguments)
    return run(work)


def child(work, step, pipe):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    os.write(pipe, b" ")
    with nullcontext() if step is None else at_step(step, die) as steps:
        code = do(work)
    os.write(pipe, json.dumps({"code": code, "steps": steps and steps.taken}).encode())


def fork(work, step, delay):
    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        if not (pid := os.fork()):
            os.dup2(out.fileno(), 1)
            os.dup2(errors.fileno(), 2)
            try:
                child(work, step, writing)
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(0)
        os.close(writing)
        os.read(reading, 1)
        started = time.monotonic()
        if delay is not None and not select.select([reading], [], [], delay)[0]:
            os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with open(reading, "rb") as pipe:
            ending = json.loads(pipe.read() or '{"code": null}')
        out.seek(0), errors.seek(0)
        said = {"stdout": out.read().decode(), "stderr": errors.read().decode()}
    killed = status == -signal.SIGKILL and ending["code"] is None
    return {**ending, **said, "killed": killed, "seconds": time.monotonic() - started}


def main():
    for module in pkgutil.walk_packages(vaultos.__path__, "vaultos."):
        if module.name.split(".")[1] in PACKAGES and not module.name.endswith("__main__"):
            import_module(module.name)
    for name in LIBRARIES:
        import_module(name)
    load_sdk("chat")
    tokens.count("warm")
    local.FEW_PASSAGES = 0  # only `index` embeds
    warnings.filterwarnings("ignore", "lancedb fork")  # this process never uses it
    for line in sys.stdin.buffer:
        print(json.dumps(fork(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
