"""Merging two data folders, when a vault that was taken for new proves to be an older one."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from filelock import FileLock, Timeout

from vaultos.config.folders import make_private_folder
from vaultos.errors import Conflict

# The newer folder's steps come after the older one's.
_JOURNAL_SCRIPT = """
    CREATE TEMP TABLE shift AS SELECT IFNULL(MAX(id), 0) AS n FROM main.steps;
    CREATE TEMP TABLE fresh AS SELECT id FROM newer.turns EXCEPT SELECT id FROM main.turns;
    INSERT INTO main.turns SELECT id, label, origin, profile, session, undoes, time, size,
        last_step + n FROM newer.turns, shift WHERE id IN fresh;
    INSERT INTO main.steps SELECT id + n, turn, summary, state, time, key,
        undoes + n * (undoes > 0), complete, made, vacates
        FROM newer.steps, shift WHERE turn IN fresh;
    INSERT INTO main.changes SELECT step + n, path, moved_from, beyond_scope, exact,
        links_only, mode, before, after, base FROM newer.changes, shift
        WHERE step IN (SELECT id FROM newer.steps WHERE turn IN fresh) ORDER BY changes.rowid;
    INSERT OR IGNORE INTO main.keys SELECT * FROM newer.keys;"""


def _store_script(source: sqlite3.Connection, target: sqlite3.Connection) -> str:
    """Copy each table by its columns' names, since another version may have made either file."""
    script = []
    tables = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    for table, creation in source.execute(tables).fetchall():
        columns = source.execute(f"PRAGMA table_info({table})").fetchall()
        known = [row[1] for row in target.execute(f"PRAGMA main.table_info({table})")]
        if not known:
            script.append(creation)
        for _, name, kind, _, default, _ in columns:
            if known and name not in known:
                added = f"{name} {kind} DEFAULT {default or 'NULL'}"
                script.append(f"ALTER TABLE main.{table} ADD COLUMN {added}")
        names = ", ".join(row[1] for row in columns if row[1] != "seq")
        script.append(
            f"INSERT OR {'REPLACE' if table == 'state' else 'IGNORE'} INTO main.{table} ({names}) "
            f"SELECT {names} FROM newer.{table} ORDER BY rowid"
        )
    return "".join(f"{statement};" for statement in script)


# What writes the script for each database. A script can be run again after a kill.
_Script = Callable[[sqlite3.Connection, sqlite3.Connection], str]
_MERGE_SCRIPTS: dict[str, _Script] = {
    "journal.sqlite": lambda source, target: _JOURNAL_SCRIPT,
    "gateways.sqlite": _store_script,
}


def merge(newer: Path, older: Path) -> None:
    """Move the rows and files of `newer` into `older`.

    A file whose name `older` has already is kept in its `merged/` folder.
    """
    if not newer.is_dir():
        return
    try:
        FileLock(newer / "serve.lock", mode=0o600).acquire(blocking=False).lock.release()
    except Timeout as error:
        raise Conflict("`vaultos serve` runs for this vault. `vaultos stop` ends it.") from error
    make_private_folder(older)
    for name, script in _MERGE_SCRIPTS.items():
        if (newer / name).exists():
            _add_rows(newer / name, older / name, script)
    for file in [*filter(Path.is_file, newer.rglob("*"))]:
        target = older / file.relative_to(newer)
        if not target.exists() and not file.name.startswith(tuple(_MERGE_SCRIPTS)):
            file.rename(make_private_folder(target.parent) / target.name)
    os.rename(newer, make_private_folder(older / "merged") / str(time.time_ns()))


def _add_rows(newer: Path, older: Path, script: _Script) -> None:
    older.touch(0o600)
    try:
        with closing(sqlite3.connect(newer)) as source, closing(sqlite3.connect(older)) as target:
            if not _has_tables(target):
                source.backup(target)
            elif _has_tables(source):
                target.execute("ATTACH ? AS newer", (str(newer),))
                target.executescript(f"BEGIN IMMEDIATE; {script(source, target)} COMMIT;")
    except sqlite3.Error as error:
        raise Conflict(f"{newer} cannot be added to {older}: {error}.") from error


def _has_tables(database: sqlite3.Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master").fetchone())
