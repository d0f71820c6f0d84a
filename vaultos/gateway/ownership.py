"""Which vault a gateway serves: one that has moved keeps it, and a copy does not share it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from vaultos.config import Config
from vaultos.fields import Fields
from vaultos.identity.matching import is_gone

_TRACES = """
SELECT 1 FROM state WHERE owner IN ('gateway:' || :name, 'paired:' || :name)
    OR (owner = 'health' AND key = :name)
UNION ALL SELECT 1 FROM inbox WHERE gateway = :name
UNION ALL SELECT 1 FROM outbox WHERE gateway = :name LIMIT 1"""


def serves(config: Config, root: Path, name: str, table: Fields) -> bool:
    if not table.text("vault"):
        return not twin_with(config, root, name)
    named = Path(table.text("vault")).expanduser().resolve()
    return named == root or config.vaults.was_at(root, named)


def twin_with(config: Config, root: Path, name: str) -> str:
    """The path of the vault's original or copy, if that has used this gateway and it has not."""
    vaults = config.vaults
    users = [each for each in vaults.twins_of(root) if _has_used(vaults.folder_of(each), name)]
    if not users or _has_used(config.data_folder(root), name):
        return ""
    return next((each.path for each in users if not is_gone(each, root)), "")


def left_to_twins(config: Config, root: Path) -> list[str]:
    """For the person: each gateway that this vault does not run for that reason."""
    return [
        f"The gateway '{name}' is left to {twin}, which has the same notes. To run it for this "
        f"vault instead, put vault = '{root}' under [gateways.{name}] in {config.path}."
        for name, table in config.settings.tables("gateways").items()
        if table.flag("enabled", True)
        and not table.text("vault")
        and (twin := twin_with(config, root, name))
    ]


def _has_used(data_folder: Path, name: str) -> bool:
    address = f"{(data_folder / 'gateways.sqlite').as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as store:
        return bool(store.execute(_TRACES, {"name": name}).fetchone())
    return False
