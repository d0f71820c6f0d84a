"""Merging two data folders whose stores were made by different versions."""

import sqlite3
from contextlib import closing

from vaultos.config.identity.merging import merge

OUTBOX = "CREATE TABLE outbox (seq INTEGER PRIMARY KEY, key TEXT UNIQUE{});"


def test_no_table_or_column_that_the_older_store_lacks_is_lost(tmp_path):
    scripts = {
        "older": OUTBOX.format("") + "INSERT INTO outbox VALUES (1, 'a');",
        "newer": OUTBOX.format(", file TEXT DEFAULT ''")
        + "INSERT INTO outbox VALUES (1, 'b', 'Books.xlsx');"
        + "CREATE TABLE sent (id TEXT); INSERT INTO sent VALUES ('7');",
    }
    for name, script in scripts.items():
        (tmp_path / name).mkdir()
        with closing(sqlite3.connect(tmp_path / name / "gateways.sqlite")) as store:
            store.executescript(script)
    merge(tmp_path / "newer", tmp_path / "older")
    with closing(sqlite3.connect(tmp_path / "older/gateways.sqlite")) as store:
        rows = store.execute("SELECT * FROM outbox").fetchall()
        assert rows == [(1, "a", ""), (2, "b", "Books.xlsx")]
        assert store.execute("SELECT id FROM sent").fetchall() == [("7",)]
