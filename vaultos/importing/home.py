"""A Hermes Agent home folder, which is only ever read."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import yaml
from dotenv.parser import parse_stream

from vaultos.agent.messages import Json
from vaultos.config import Config
from vaultos.config.redaction import KEY_FORMS, REDACTED
from vaultos.encoding import decode, decode_leniently
from vaultos.errors import Unreadable, UsageError
from vaultos.vault import paths
from vaultos.vault.vault import MAX_NOTE_BYTES

DEFAULT = "default"

_SIGNS = ("config.yaml", "SOUL.md", "state.db", "memories", "skills", "cron", "profiles")

_SHORTEST = 8  # shorter values are placeholders such as "ollama", unless they are passwords
_SHORTEST_PASSWORD = 4
_NO_VALUE = ("true", "false", "none", "null")

_SECRET_NAME = re.compile(
    r"(key|token|secret|pass(word|wd|phrase)?|pwd|credential|cookie|authorization)s?(_?\d+)?$", re.I
)
_PASSWORD_NAME = re.compile(r"(pass(word|wd|phrase)?|secret|_pwd|_pin)$", re.I)
# Every other variable counts as a secret.
_HARMLESS_VARIABLE = re.compile(
    r"(^|[_-])(model|provider|timezone|tz|lang|cwd|dir|path|home|image|env|mode|level|host|url"
    r"|user|users|username|address|channel|region|backend|version|accept|channel_name)$",
    re.I,
)
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:([^/\s]*)@)?[^/?\s]*([^?\s]*)(?:\?(\S*))?", re.I)
_TOKEN = re.compile(r"(?=[\w:.~+=-]*\d)(?=[\w:.~+=-]*[A-Za-z])[\w:.~+=-]{20,}")
_TIME = re.compile(r"\d{4}-\d\d-\d\d")
_ASSIGNMENT = re.compile(r"""^[# \t]*(?:export +)?(\w+) *= *["']?([^\s"']+)["']?(?: |$)""", re.M)
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass
class Home:
    """One profile's folder. The default profile's is the whole home."""

    folder: Path
    name: str = DEFAULT

    @cached_property
    def config(self) -> Json:
        return table(self.data("config.yaml"))

    @cached_property
    def env(self) -> dict[str, str]:
        lines = parse_stream(io.StringIO(self.text(".env")))
        return {line.key: line.value.strip() for line in lines if line.key and line.value}

    def label(self, path: str) -> str:
        """The path from the home's top."""
        return path if self.name == DEFAULT else f"profiles/{self.name}/{path}"

    def text(self, path: str) -> str:
        """Empty if there is no such file."""
        file = self.folder / path
        if not file.is_file():
            return ""
        try:
            if file.stat().st_size > MAX_NOTE_BYTES:
                raise Unreadable(f"{self.label(path)} is over {MAX_NOTE_BYTES // 2**20} MB.")
            data = file.read_bytes()
        except OSError as error:
            raise Unreadable(f"{self.label(path)} cannot be read: {error.strerror}.") from error
        try:
            # A guess could garble somebody's words, so only settings may be in a legacy encoding.
            text = decode(data) if paths.is_note(path) else decode_leniently(data, "latin1")
        except UnicodeDecodeError:
            raise Unreadable(
                f"{self.label(path)} is not UTF-8 text. Save it as UTF-8, then import again."
            ) from None
        return re.sub(r"\r\n?", "\n", text)

    def data(self, path: str) -> Any:
        """A JSON or YAML file; None if there is none."""
        if not (text := self.text(path)).strip():
            return None
        try:
            return json.loads(text) if path.endswith(".json") else yaml.safe_load(text)
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            # The parser's own message quotes the line, which may hold a key.
            mark = getattr(error, "problem_mark", None)
            line = mark.line + 1 if mark else getattr(error, "lineno", 1)
            raise Unreadable(f"{self.label(path)} cannot be parsed at line {line}.") from None


def find_homes(folder: Path) -> list[Home]:
    """The default profile first."""
    folder = folder.expanduser().resolve()
    if not any((folder / sign).exists() for sign in _SIGNS):
        raise UsageError(
            f"{folder} is not a Hermes home. Give the folder that holds its config.yaml, "
            "usually ~/.hermes. An archive must be unpacked first."
        )
    others = (p for p in sorted(folder.glob("profiles/*")) if p.is_dir() and p.name[0] != ".")
    return [Home(folder), *(Home(path, path.name) for path in others if path.name != DEFAULT)]


def table(value: object) -> Json:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    """One value is a list of one."""
    return list(value) if isinstance(value, list) else [value] if value else []


def first(values: Json, *keys: str) -> str:
    """The text under the first of these keys that has any."""
    found = (values.get(key) for key in keys)
    return next((str(v).strip() for v in found if v and isinstance(v, str | int | float)), "")


# Finding the secrets of a Hermes home, so that they can be removed wherever they were pasted.


class Redactor:
    def __init__(self, homes: Iterable[Home], config: Config) -> None:
        try:
            found = {secret for home in homes for secret in _secrets_of(home)}
        except (Unreadable, RecursionError) as error:
            raise Unreadable(
                f"{error} Without it, its secrets cannot be kept out of the vault. "
                "Mend it, then import again."
            ) from None
        forms = {form for secret in (*found, *config.known_secrets()) for form in _forms(secret)}
        self._long = sorted((f for f in forms if len(f) >= _SHORTEST), key=len, reverse=True)
        short = "|".join(re.escape(form) for form in sorted(forms) if len(form) < _SHORTEST)
        self._short = re.compile(rf"(?:(?<!\w)|(?<=\\n))(?:{short})(?!\w)") if short else None

    def __call__(self, text: str) -> str:
        """Also without lone surrogates, which JSON can hold and a file cannot."""
        text = text.encode(errors="replace").decode()
        for secret in self._long:
            text = text.replace(secret, REDACTED)
        text = KEY_FORMS.sub(REDACTED, text)
        return self._short.sub(REDACTED, text) if self._short else text

    def is_in(self, data: bytes) -> bool:
        encodings = ("utf-8", "utf-16-le")
        return any(s.encode(e, "replace") in data for s in self._long for e in encodings)


def _forms(secret: str) -> set[str]:
    """As typed, in an address, and in JSON, which tool results nest."""
    forms = {secret, quote(secret, safe="", errors="replace")}
    for _ in range(2):
        forms |= {json.dumps(f, ensure_ascii=only)[1:-1] for f in forms for only in (True, False)}
    return forms


def _secrets_of(home: Home) -> Iterator[str]:
    for name, value in home.env.items():
        yield from _in_value(name, value, is_variable=True)
    # Also keys that are commented out, set twice, or on a line that cannot be parsed.
    for name, value in _ASSIGNMENT.findall(home.text(".env")):
        yield from _in_value(name, value, is_variable=False)
    for file in ("auth.json", "config.yaml"):
        for parent, name, value in _leaves(home.data(file), "", "", set()):
            yield from _in_value(name, value, parent.endswith(("env", "headers")))
            if file == "auth.json" and _TOKEN.fullmatch(value) and not _TIME.match(value):
                yield value
            named = [value] if name.endswith("key_env") else _VARIABLE.findall(value)
            for variable in named:
                yield from _in_value(variable, os.environ.get(variable, ""), is_variable=True)


def _in_value(name: str, value: str, is_variable: bool) -> Iterator[str]:
    found = []
    for url in _URL.finditer(value):
        user, _, password = (url[1] or "").partition(":")
        if len(password) >= _SHORTEST_PASSWORD and not _VARIABLE.search(password):
            yield from (password, unquote(password))
        query = [part.partition("=") for part in (url[3] or "").split("&")]
        found += [given for key, _, given in query if _SECRET_NAME.search(key)]
        found += filter(_TOKEN.fullmatch, [user, *url[2].split("/"), *(q[2] for q in query)])
    if _SECRET_NAME.search(name) or (is_variable and not _HARMLESS_VARIABLE.search(name)):
        found += [value, re.sub(r"^(?:Bearer|Basic|Token) +", "", value, flags=re.I)]
        found += filter(_TOKEN.fullmatch, re.split(r"[\s,;]+", value))  # a pool, or a key's lines
    if _PASSWORD_NAME.search(name) and _SHORTEST_PASSWORD <= len(value) < _SHORTEST:
        yield from [] if _VARIABLE.search(value) or value.lower() in _NO_VALUE else [value]
    yield from (text for text in found if len(text) >= _SHORTEST and not _VARIABLE.search(text))


def _leaves(
    value: object, parent: str, name: str, seen: set[int]
) -> Iterator[tuple[str, str, str]]:
    """Each text, with its name and that of its table. A command's option names its argument."""
    if isinstance(value, dict | list) and (mark := hash((id(value), name))) not in seen:
        seen.add(mark)  # YAML aliases can repeat a table without end
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from _leaves(inner, name, str(key), seen)
            return
        for before, item in zip([None, *value], value, strict=False):
            if isinstance(item, str) and (
                pair := re.fullmatch(r"([\w-]+)(?:=|: ?(?!//))(.+)", item)
            ):
                yield parent, pair[1], pair[2]
            is_argument = isinstance(before, str) and before.startswith("-")
            yield from _leaves(item, parent, str(before) if is_argument else name, seen)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield parent, name, str(value).strip()
