"""The database in which gateways keep their queues and state."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.sizes import sizes
from vaultos.errors import VaultosError
from vaultos.runtime import store
from vaultos.runtime.store import State, Store


@sizes("attempts", 25, 200)
def test_a_new_store_can_be_opened_by_several_at_once(config, tmp_path, attempts):
    names = ["serve", "open", "pair", "capture"]
    together = threading.Barrier(len(names))

    def use(root, name):
        together.wait(60)
        with closing(Store(config, root)) as own:
            State(own, "test").set(name, True)

    with ThreadPoolExecutor(len(names)) as pool:
        for attempt in range(attempts):
            root = tmp_path / str(attempt)
            list(pool.map(use, [root] * len(names), names))
            with closing(Store(config, root)) as after:
                assert State(after, "test").all() == dict.fromkeys(names, True)


def test_a_store_that_another_program_holds_is_not_called_damaged(config, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_WAIT_SECONDS", 0.05)
    root = tmp_path / "vault"
    with closing(Store(config, root)) as own, closing(sqlite3.connect(own.file)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(VaultosError, match="in use by another program") as refusal:
            State(own, "test").set("key", 1)
        assert "damaged" not in str(refusal.value)
        other.rollback()
        State(own, "test").set("key", 1)
        assert State(own, "test").get("key") == 1
