"""Checks of what the device adds to the agent: plugins, the shell, MCP servers and extras."""

import asyncio
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from vaultos.agent.audience import Audience
from vaultos.doctor.checks import Setup, attempt, counted
from vaultos.errors import MissingExtra
from vaultos.fields import Fields
from vaultos.findings import Finding, failure, ok, warning
from vaultos.plugins.loader import enabled_names, load_plugins
from vaultos.profiles.profile import profile_names
from vaultos.speech.settings import TranscriptionSettings
from vaultos.speech.synthesis import speaking_settings
from vaultos.tools.mcp.settings import ServerSettings
from vaultos.tools.registry import profile_toolsets
from vaultos.tools.shell import backends
from vaultos.tools.shell.backends import Workspace
from vaultos.tools.shell.settings import shell_settings
from vaultos.tools.web.settings import SearchSettings, WebSettings
from vaultos.vault import paths

if TYPE_CHECKING:
    from vaultos.tools.mcp.connection import Connection

# Each extra, and a module that comes with it.
EXTRAS = {
    "acp": "acp",
    "apprise": "apprise",
    "bedrock": "botocore",
    "discord": "discord",
    "mail": "imapclient",
    "ocr": "rapidocr",
    "piper": "piper",
    "sentence-transformers": "sentence_transformers",
    "slack": "slack_sdk",
    "vertex": "google.auth",
    "voice": "faster_whisper",
}
_SHELL_SECONDS = 30


def plugins(setup: Setup) -> Iterator[Finding]:
    skipped: list[str] = []

    def load() -> list[Finding]:
        setup.extensions = load_plugins(setup.config, setup.vault.root, skipped.append)
        return [failure(each, "Mend it, or run `vaultos plugin disable NAME`.") for each in skipped]

    names = enabled_names(setup.config)
    problems = attempt(load) if names else []
    for name in names:
        problems += attempt(
            partial(_audience, setup, setup.config.settings.table("plugins").table(name))
        )
    yield from problems or [ok(f"Loaded: {', '.join(names)}." if names else "None is enabled.")]


def shell(setup: Setup) -> Iterator[Finding]:
    config, extra = setup.config, setup.extensions.toolsets
    users = [
        profile.name
        for profile in setup.profiles
        if any(each.name == "shell" for each in profile_toolsets(profile, config, extra))
    ]
    settings = shell_settings(config)
    name = settings.backend
    if not users:
        yield ok("No profile may run commands.")
        return
    backend = backends.choose(settings, config, setup.vault.root)
    said = f"{', '.join(users)} may run commands in {backend.place}."
    if name == "ssh" and not setup.online:
        yield ok(f"{said} Only --online tries it.")
        return
    with closing(Workspace()) as empty:
        ran = asyncio.run(backends.run(backend.launch("exit 0", empty), _SHELL_SECONDS))
    if ran.code == 0:
        yield ok(said)
    else:
        why = " ".join(ran.output.split())[:300] or "it did not finish"
        yield failure(f"{name} cannot run a command: {why}", "Mend it, or change [shell] backend.")


def mcp_servers(setup: Setup) -> Iterator[Finding]:
    for name, table in setup.config.settings.tables("mcp").items():
        yield from attempt(partial(_mcp_server, setup, name, table), name)


def services(setup: Setup) -> Iterator[Finding]:
    """Check speech and the web, where config.toml sets them up."""
    config = setup.config
    speech, web = config.settings.table("speech"), config.settings.table("web")
    hears = speech.flag("enabled", True) and set(map(str.lower, speech.values)) - {"output"}
    if hears and not speech.text("base_url") and not _is_installed("voice"):
        yield failure(str(MissingExtra("Transcribing on this device", "voice")))
    for table in (speech, speech.table("output"), web.table("search")):
        variable = table.text("key_env")
        if variable and table.flag("enabled", True) and not config.secret(variable):
            yield failure(f"{table.where} needs {variable}.", f"Add it to {config.env_path}.")
    WebSettings.read(web)
    if web.table("search").values:
        SearchSettings.read(web.table("search"))
    if hears:
        TranscriptionSettings.read(speech)
    if speech.table("output").values and speech.table("output").flag("enabled", True):
        speaking_settings(config)


def extras(setup: Setup) -> Iterator[Finding]:
    """List the installed extras. A missing one fails the check of the settings that need it."""
    present = list(filter(_is_installed, EXTRAS))
    absent = [name for name in EXTRAS if name not in present]
    yield ok(f"Installed: {', '.join(present) or 'none'}. Not: {', '.join(absent) or 'none'}.")


def _audience(setup: Setup, table: Fields) -> Iterator[Finding]:
    known = set(map(paths.fold, profile_names(setup.vault)))
    for name in Audience.of(table).names or ():
        if name not in known:
            yield warning(f"There is no profile '{name}'.", f"Mend 'profiles' in {table.where}.")


def _mcp_server(setup: Setup, name: str, table: Fields) -> Iterator[Finding]:
    from vaultos.tools.mcp.connection import Connection

    if not table.flag("enabled", True):
        return
    config, settings = setup.config, ServerSettings.read(table)
    connection = Connection(name, settings, config)
    yield from _audience(setup, table)
    named = re.findall(r"\$\{(\w+)\}", f"{settings.env} {settings.headers}")
    command, path = os.path.expanduser(settings.command), table.table("env").text("PATH")
    is_elsewhere = "${" in path or (table.text("cwd") and os.path.dirname(command))
    if missing := [variable for variable in named if not config.secret(variable)]:
        yield failure(f"It needs {', '.join(missing)}.", f"Add it to {config.env_path}.")
    elif command and not is_elsewhere and not shutil.which(command, path=path or None):
        yield failure(f"There is no program '{command}'.", "Install it, or give its full path.")
    elif command:
        yield ok("It is set up. It was not started.")
    else:
        yield asyncio.run(_remote_mcp_server(connection, setup.online))


async def _remote_mcp_server(connection: "Connection", online: bool) -> Finding:
    said = "It is set up."
    if account := connection.account:
        state, login = (await account.auth.status()).state, f"`{account.login_command}`"
        if state == "expired":
            return failure("Your sign-in has ended.", f"Run {login}.")
        if state == "authorized":
            said = "You are signed in."
        elif not online:
            said = f"You are not signed in. If it needs that, run {login}."
    if not online:
        return ok(f"{said} Only --online tries it.")
    try:
        return ok(f"{said} It has {counted(len(await connection.list_tools()), 'tool')}.")
    finally:
        await connection.close()


def _is_installed(extra: str) -> bool:
    try:
        return bool(find_spec(EXTRAS[extra]))
    except ImportError:
        return False
