"""Checks of the device: its folders, config.toml and its secrets."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from copy import copy
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from vaultos.config import Config
from vaultos.config.env_file import read_lines
from vaultos.config.reading import read_text
from vaultos.config.redaction import REDACTED
from vaultos.doctor.checks import Setup, counted
from vaultos.errors import VaultosError
from vaultos.fields import Fields, bare_key, fold_key
from vaultos.findings import Finding, failure, ok, warning
from vaultos.providers.settings import ModelTable, ProviderTable
from vaultos.schema import Table
from vaultos.speech.settings import SynthesisSettings, TranscriptionSettings
from vaultos.tools.mcp.settings import OAuthSettings, ServerSettings
from vaultos.tools.shell.settings import ShellSettings
from vaultos.tools.web.settings import SearchSettings, WebSettings

LOW_BYTES, FULL_BYTES = 500 * 2**20, 20 * 2**20

_PLUGINS = ("enabled", "disabled")


def _keys(table: type[Table], *others: str) -> str:
    return " ".join([*table.model_fields, *others])


# Each table's keys. A table without a row may hold any, or is checked where it is read.
KNOWN_KEYS = {
    "": "vault device model linked_folders approval_seconds providers profiles gateways mcp "
    "calendars mail plugins toolsets shell web speech embeddings rerank index",
    "providers/*": _keys(ProviderTable, "models"),
    "providers/*/models/*": _keys(ModelTable),
    "profiles/*": "tools providers approval deliver delegate_depth *_key_env",
    "mcp/*": _keys(ServerSettings, "description", "enabled", "oauth"),
    "mcp/*/oauth": _keys(OAuthSettings),
    "calendars/*": "url_env caldav user password_env calendar profiles",
    "mail/*": "address name profiles user password_env ca_file "
    "smtp_host smtp_port smtp_security smtp_user smtp_password_env",
    "shell": _keys(ShellSettings),
    "web": _keys(WebSettings, "allow_private", "search"),
    "web/search": _keys(SearchSettings),
    "speech": _keys(TranscriptionSettings, "enabled", "output"),
    "speech/output": _keys(SynthesisSettings, "enabled"),
    "embeddings": "kind model multilingual query_prefix passage_prefix threads device "
    "base_url key_env local",
    "rerank": "model device",
    "index": "idle_minutes",
}

_NOT_SECRETS = (
    "HOME",
    "VAULT",
    "MODEL",
    "REVIEW",
    "NO_LOCAL_MODELS",
    "NO_OCR",
    "NO_SERVICE",
    "DEBUG",
)
_SECRET_KEY = re.compile(r"(?i)(api[_-]?)?key|(\w+[_-])?(token|secret|password)")
_NAMES_A_VARIABLE = re.compile(r"(?i).+[_-]env")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}|[a-z_]+\d{0,2}")
_SHORTEST_HIDDEN = 6


def folders(setup: Setup) -> Iterator[Finding]:
    """Check that the device's folders are usable and private, and name orphaned data folders."""
    config, root = setup.real_config, setup.vault.root
    data, index = config.data_folder(root), config.index_folder(root)
    found: list[Finding] = []
    for folder in (config.folder, data, index):
        there = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        if folder != config.folder:  # the settings may well be mounted read-only
            found += usable(there)
            files = list(filter(Path.is_file, folder.glob("*")))
            if locked := [str(file) for file in files if not os.access(file, os.R_OK | os.W_OK)]:
                found.append(failure(f"You cannot write {locked[0]}.", _ownership_fix(folder)))
        if there == folder and others_have_access(folder):
            fix = f"Run: chmod 700 {shlex.quote(str(folder))}"
            found.append(warning(f"Other users can look into {folder}.", fix))
    yield from found or [ok(f"'{config.device}' keeps its data in {data}.")]
    for name, path in config.vaults.orphans(root).items():
        last = f", which was last at {path}" if path else ""
        yield warning(
            f"{data.parent / name} holds the history of a vault that is not found{last}.",
            f"If it is this vault, run `vaultos adopt {name}`. If it is another, open that one, "
            "or delete the folder if it is gone for good.",
        )


def usable(folder: Path) -> Iterator[Finding]:
    """Check that the folder can be written to, and that its disk has room."""
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        yield failure(f"You cannot write in {folder}.", _ownership_fix(folder))
    elif (free := shutil.disk_usage(folder).free) < LOW_BYTES:
        report = failure if free < FULL_BYTES else warning
        yield report(f"The disk of {folder} has {free // 2**20} MB free.", "Make room on it.")


def others_have_access(path: Path, bits: int = 0o066) -> bool:
    """Whether any of these permission bits is set. False on Windows, which does not use them."""
    return os.name == "posix" and path.exists() and bool(path.stat().st_mode & bits)


def _ownership_fix(folder: Path) -> str:
    return f"Make {folder} and its files yours, on a drive that is not mounted read-only."


def config_file(setup: Setup) -> Iterator[Finding]:
    """Check that config.toml parses, and that something reads each of its keys."""
    config = setup.config
    values = config.settings.values
    yield ok(str(config.path) if config.path.exists() else f"No {config.path}: the defaults apply.")
    yield from unknown_keys(values)
    own = {k: v for k, v in config.settings.table("plugins").values.items() if type(v) is not dict}
    yield from (_unknown(k, "[plugins]", _PLUGINS) for k in own if fold_key(k) not in _PLUGINS)


def unknown_keys(table: Mapping[str, object], at: tuple[str, ...] = ()) -> Iterator[Finding]:
    known = next((keys.split() for row, keys in KNOWN_KEYS.items() if _is_at(row, at)), None)
    for key, value in table.items():
        spelling = fold_key if isinstance(value, dict) else bare_key  # as `Fields` reads them
        if known and not any(fnmatchcase(spelling(key), spelling(each)) for each in known):
            yield _unknown(key, f"[{'.'.join(at)}]" if at else "config.toml", known)
        elif isinstance(value, dict):
            yield from unknown_keys(value, (*at, key))


def misspelt(table: Mapping[str, object], known: Collection[str], where: str) -> Iterator[Finding]:
    """Warn of keys that are close to a known one, in a table that may hold others too."""
    for key in table:
        is_known = bare_key(key) in map(bare_key, known)
        if not is_known and get_close_matches(fold_key(key), known, 1, 0.8):
            yield _unknown(key, where, known)


def _is_at(row: str, at: tuple[str, ...]) -> bool:
    parts = row.split("/") if row else []
    return len(parts) == len(at) and all(map(fnmatchcase, map(fold_key, at), parts))


def _unknown(key: str, where: str, known: Collection[str]) -> Finding:
    if near := get_close_matches(fold_key(key), known, 1, 0.7):
        fix = f"Did you mean '{near[0]}'?"
    elif fold_key(key) in KNOWN_KEYS[""].split():
        fix = "Move it to the top of the file, above every [table]."
    else:
        fix = f"Remove it. The settings there are: {', '.join(known)}."
    return warning(f"'{key}' in {where} is no setting, so it has no effect.", fix)


def secrets(setup: Setup) -> Iterator[Finding]:
    """Check .env, and look for secrets in config.toml. A line is named by number, never quoted."""
    config = setup.config
    file, count = config.env_path, 0
    for number, name, value in read_lines(read_text(file)):
        if not name:
            yield failure(f"Line {number} of {file} cannot be read.", "Write it as NAME=value.")
        elif name in [f"VAULTOS_{each}" for each in _NOT_SECRETS]:
            yield warning(f"{name} has no effect in {file}.", "Set it in the environment.")
        elif value:
            count += 1
            if config.secret(name) != value:
                yield warning(
                    f"Line {number} of {file} is not used: {name} has another value, "
                    "in the environment or further down.",
                    "Keep one of them.",
                )
    yield ok(f"{file} holds {counted(count, 'value')}." if file.exists() else f"No {file}.")
    if others_have_access(file) and others_have_access(config.folder, 0o011):
        yield failure(f"Other users can read {file}.", f"Run: chmod 600 {shlex.quote(str(file))}")
    for key, _ in _pasted_secrets(config.settings.values):
        yield warning(
            f"'{key}' in {config.path} seems to hold a secret itself.",
            f"Put NAME=the-secret in {file}, and give NAME to the setting that ends in _env.",
        )


def redactor(config: Config) -> Callable[[str], str]:
    """A function that redacts the report.

    It also hides secrets that were pasted into config.toml, and works if that cannot be read.
    """
    config, hidden = copy(config), []
    try:
        pasted = (value for _, value in _pasted_secrets(config.settings.values))
        hidden = [value for value in pasted if len(value) >= _SHORTEST_HIDDEN]
    except VaultosError:
        config.settings = Fields({}, "")

    def hide(text: str) -> str:
        with suppress(VaultosError):
            text = config.secrets.redact_log(text)
        for secret in sorted(hidden, key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return text

    return hide


def _pasted_secrets(table: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each key, with its value, that seems to hold a secret and not a variable's name."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _pasted_secrets(value)
        for text in value if isinstance(value, list) else [value]:
            if not isinstance(text, str) or not text.strip() or "${" in text:
                continue
            is_no_name = _NAMES_A_VARIABLE.fullmatch(key) and not _VARIABLE.fullmatch(text.strip())
            if is_no_name or _SECRET_KEY.fullmatch(key):
                yield key, text.strip()
