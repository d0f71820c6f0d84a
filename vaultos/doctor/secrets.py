"""The device's secrets: where they stand, and keeping them out of the report."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy

from vaultos.config import Config, read_text
from vaultos.config.env_file import read_lines
from vaultos.config.redaction import REDACTED
from vaultos.doctor.device import is_open
from vaultos.doctor.finding import Finding, failure, many, ok, warning
from vaultos.doctor.patient import Patient
from vaultos.errors import VaultosError
from vaultos.fields import Fields

_NOT_SECRETS = ("HOME", "VAULT", "MODEL", "REVIEW", "NO_SERVICE", "DEBUG")
_SECRET_KEY = re.compile(r"(?i)(api[_-]?)?key|(\w+[_-])?(token|secret|password)")
_NAMES_A_VARIABLE = re.compile(r"(?i).+[_-]env")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}|[a-z_]+\d{0,2}")
_SHORTEST_HIDDEN = 6


def secrets(patient: Patient) -> Iterator[Finding]:
    """Lines are named by their number, since any of them may be a secret."""
    config = patient.config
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
    yield ok(f"{file} holds {many(count, 'value')}." if file.exists() else f"No {file}.")
    if is_open(file) and is_open(config.folder, 0o011):
        yield failure(f"Other users can read {file}.", f"Run: chmod 600 {shlex.quote(str(file))}")
    for key, _ in _pasted(config.settings.values):
        yield warning(
            f"'{key}' in {config.path} seems to hold a secret itself.",
            f"Put NAME=the-secret in {file}, and give NAME to the setting that ends in _env.",
        )


def redactor(config: Config) -> Callable[[str], str]:
    """Also hides secrets that were pasted into config.toml, and works if that cannot be read."""
    config, hidden = copy(config), []
    try:
        pasted = (value for _, value in _pasted(config.settings.values))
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


def _pasted(table: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _pasted(value)
        for text in value if isinstance(value, list) else [value]:
            if not isinstance(text, str) or not text.strip() or "${" in text:
                continue
            is_no_name = _NAMES_A_VARIABLE.fullmatch(key) and not _VARIABLE.fullmatch(text.strip())
            if is_no_name or _SECRET_KEY.fullmatch(key):
                yield key, text.strip()
