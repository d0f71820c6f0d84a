"""Finding the secrets of a Hermes home, to remove them wherever they were pasted."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from vaultos.config import Config
from vaultos.config.redaction import KEY_FORMS, REDACTED
from vaultos.errors import Unreadable
from vaultos.importing.home import HermesHome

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


class Redactor:
    """Removes from text the secrets of these homes and of this device."""

    def __init__(self, homes: Iterable[HermesHome], config: Config) -> None:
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
        """The text without secrets, and without lone surrogates, which no file can hold."""
        text = text.encode(errors="replace").decode()
        for secret in self._long:
            text = text.replace(secret, REDACTED)
        text = KEY_FORMS.sub(REDACTED, text)
        return self._short.sub(REDACTED, text) if self._short else text

    def is_in(self, data: bytes) -> bool:
        """Whether a binary file holds a secret."""
        encodings = ("utf-8", "utf-16-le")
        return any(s.encode(e, "replace") in data for s in self._long for e in encodings)


def _forms(secret: str) -> set[str]:
    """The secret as typed, as in a URL, and as in JSON, which tool results nest twice."""
    forms = {secret, quote(secret, safe="", errors="replace")}
    for _ in range(2):
        forms |= {json.dumps(f, ensure_ascii=only)[1:-1] for f in forms for only in (True, False)}
    return forms


def _secrets_of(home: HermesHome) -> Iterator[str]:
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
    """The secrets in one setting's value, judged by its name and by any URL in it."""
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
    """Each text in a tree of settings: its table's name, its own name, and the text.

    A command's argument is named by the option before it.
    """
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
