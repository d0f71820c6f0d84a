"""Reading a Hermes Agent home folder, whose files may hold anything. It is never written to."""

import io
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from dotenv.parser import parse_stream

from vaultos.agent.messages import Json
from vaultos.encoding import decode, decode_leniently
from vaultos.errors import Unreadable, UsageError
from vaultos.vault import paths
from vaultos.vault.vault import MAX_NOTE_BYTES

DEFAULT = "default"

_HOME_MARKERS = ("config.yaml", "SOUL.md", "state.db", "memories", "skills", "cron", "profiles")


@dataclass
class HermesHome:
    """One Hermes profile's folder. The default profile's is the whole home."""

    folder: Path
    name: str = DEFAULT

    @cached_property
    def config(self) -> Json:
        return as_table(self.data("config.yaml"))

    @cached_property
    def env(self) -> dict[str, str]:
        lines = parse_stream(io.StringIO(self.text(".env")))
        return {line.key: line.value.strip() for line in lines if line.key and line.value}

    def label(self, path: str) -> str:
        """The path as the report shows it: from the top of the home."""
        return path if self.name == DEFAULT else f"profiles/{self.name}/{path}"

    def text(self, path: str) -> str:
        """A file's text; empty if there is no such file."""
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
        """The values of a JSON or YAML file; None if there is no such file."""
        if not (text := self.text(path)).strip():
            return None
        try:
            return json.loads(text) if path.endswith(".json") else yaml.safe_load(text)
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            # The parser's own message quotes the line, which may hold a key.
            mark = getattr(error, "problem_mark", None)
            line = mark.line + 1 if mark else getattr(error, "lineno", 1)
            raise Unreadable(f"{self.label(path)} cannot be parsed at line {line}.") from None


def find_homes(folder: Path) -> list[HermesHome]:
    """Each profile of the home, the default one first."""
    folder = folder.expanduser().resolve()
    if not any((folder / sign).exists() for sign in _HOME_MARKERS):
        raise UsageError(
            f"{folder} is not a Hermes home. Give the folder that holds its config.yaml, "
            "usually ~/.hermes. An archive must be unpacked first."
        )
    others = (p for p in sorted(folder.glob("profiles/*")) if p.is_dir() and p.name[0] != ".")
    return [
        HermesHome(folder),
        *(HermesHome(path, path.name) for path in others if path.name != DEFAULT),
    ]


def as_table(value: object) -> Json:
    """The value if it is a mapping, else an empty one."""
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """The value as a list. A single value is a list of one."""
    return list(value) if isinstance(value, list) else [value] if value else []


def first_text(values: Json, *keys: str) -> str:
    """The text under the first of these keys that has any."""
    found = (values.get(key) for key in keys)
    return next((str(v).strip() for v in found if v and isinstance(v, str | int | float)), "")
