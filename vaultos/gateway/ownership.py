"""Which vault a gateway serves: one that has moved keeps it, and a copy does not share it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from vaultos.config import Config
from vaultos.config.identity.matching import is_gone, whereabouts
from vaultos.config.identity.records import Record
from vaultos.fields import Fields

_TRACES = """
SELECT 1 FROM state WHERE owner IN ('gateway:' || :name, 'paired:' || :name)
    OR (owner = 'health' AND key = :name)
UNION ALL SELECT 1 FROM inbox WHERE gateway = :name
UNION ALL SELECT 1 FROM outbox WHERE gateway = :name LIMIT 1"""


def serves(config: Config, root: Path, name: str, table: Fields) -> bool:
    return _is_meant(config, root, table) and not _left_to(config, root, name, table)


def left_to_twins(config: Config, root: Path) -> list[str]:
    """For the person: each gateway that this vault leaves to its original or copy."""
    return [
        _remark(config, root, name, twin)
        for name, table in config.settings.tables("gateways").items()
        if table.flag("enabled", True)
        and _is_meant(config, root, table)
        and (twin := _left_to(config, root, name, table))
    ]


def _is_meant(config: Config, root: Path, table: Fields) -> bool:
    if not table.text("vault"):
        return True
    named = Path(table.text("vault")).expanduser().resolve()
    return named == root or config.vaults.was_at(root, named)


def _left_to(config: Config, root: Path, name: str, table: Fields) -> Record | None:
    """Even to one that is gone: without its pairings, the bot would turn its owner away."""
    vaults = config.vaults
    users = [each for each in vaults.twins_of(root) if _has_used(vaults.folder_of(each), name)]
    if table.text("vault"):  # that settles it, unless the path was the twin's too
        users = [each for each in users if each.path == str(root)]
    return users[-1] if users and not _has_used(config.data_folder(root), name) else None


def _remark(config: Config, root: Path, name: str, twin: Record) -> str:
    if twin.path == str(root) or is_gone(twin, root):
        where = "which is gone" if is_gone(twin, root) else f"now {whereabouts(twin)}"
        return (
            f"The gateway '{name}' is not run: its pairings are with the vault that was at "
            f"{twin.path}, {where}. If this is that vault, run `vaultos adopt {twin.name}` and "
            "start `serve` again. If not, give the gateway another name in "
            f"{config.path}, and pair anew."
        )
    return (
        f"The gateway '{name}' is left to {whereabouts(twin)}, which has the same notes. To run it "
        f"for this vault instead, put vault = '{root}' under [gateways.{name}] in {config.path}."
    )


def _has_used(data_folder: Path, name: str) -> bool:
    address = f"{(data_folder / 'gateways.sqlite').as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as store:
        return bool(store.execute(_TRACES, {"name": name}).fetchone())
    return False
