"""The files that hold the OAuth tokens of MCP servers: one for each, in the SDK's JSON."""

import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

_SECRET_KEYS = ("access_token", "refresh_token", "id_token", "client_secret")


def token_file(folder: Path, server: str) -> Path:
    return folder / f"{quote(server, safe='')}.json"


def stored_tokens(folder: Path) -> set[str]:
    """The secrets in all the folder's token files."""
    found: set[str] = set()
    for file in folder.glob("*.json"):
        with suppress(OSError, ValueError):  # we cannot use such a file either
            found |= tokens_in(file.read_text(encoding="utf-8"))
    return found


def tokens_in(text: str) -> set[str]:
    """The secrets in a token file's text. Raises ValueError if it is not JSON."""
    found: set[str] = set()

    def collect(fields: dict[str, object]) -> None:
        found.update(value for key in _SECRET_KEYS if isinstance(value := fields.get(key), str))

    json.loads(text, object_hook=collect)
    return found
