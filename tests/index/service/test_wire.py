"""A server in this process, on a loopback port as on Windows."""

import logging
import socket
import threading
from contextlib import closing, suppress

import pytest

from tests.index.service.helpers import without_a_model
from tests.polling import eventually
from vaultos.errors import UsageError, VaultosError
from vaultos.index.local import LocalIndex
from vaultos.index.service import server
from vaultos.index.service.client import (
    MAX_REQUEST_BYTES,
    Channel,
    ServiceFiles,
    ServiceUnreachable,
    call,
)

SEARCH = {"do": "search", "query": "oolong", "mode": "keyword"}


@pytest.fixture
def card(make_vault, config, monkeypatch):
    monkeypatch.setattr(server, "_HAS_UNIX_SOCKETS", False)
    without_a_model(config)
    vault = make_vault({"Tea.md": "oolong"})
    files = ServiceFiles(vault.root, config)
    running = server.Server(vault, config, files)
    thread = threading.Thread(target=running.run)
    thread.start()
    yield eventually(files.read_info)
    running.stopping.set()
    thread.join()


def paths(card):
    return [hit["path"] for hit in call(card, SEARCH, print)["hits"]]


def test_a_port_answers_only_the_holder_of_the_card(card):
    assert isinstance(card["address"], int)
    assert paths(card) == ["Tea.md"]
    for stale in ({"key": "old"}, {"key": None}, {"proof": "old"}):
        with pytest.raises(ServiceUnreachable):
            paths(card | stale)


@pytest.mark.parametrize(
    "line", [b"tea\n", b"[]\n", b"[" * 100_000 + b"\n", b"x" * 5 * 2**20], ids=len
)
def test_a_malformed_request_ends_only_its_connection(card, line):
    with closing(Channel(socket.create_connection(("127.0.0.1", card["address"])))) as channel:
        channel.send({"key": card["key"]})
        channel.receive(1000)
        with suppress(ConnectionError):
            channel.socket.sendall(line)
        with pytest.raises(ConnectionError):
            channel.receive(1000)
    assert paths(card) == ["Tea.md"]


def test_bad_requests_are_refused_with_a_reason(card):
    with pytest.raises(UsageError, match="too long"):
        call(card, SEARCH | {"query": "x" * MAX_REQUEST_BYTES}, print)
    with pytest.raises(UsageError, match="no operation"):
        call(card, {"do": "close"}, print)
    with pytest.raises(VaultosError, match="colour"):
        call(card, SEARCH | {"colour": "red"}, print)
    assert paths(card) == ["Tea.md"]


def test_a_warning_waits_for_the_next_caller(card):
    told = []
    logging.getLogger("vaultos.vault").warning("The kettle is empty.")
    call(card, SEARCH, told.append)
    call(card, SEARCH, told.append)
    assert told == ["The kettle is empty."]


def test_long_work_reports_progress_and_is_not_restarted_after_stop(card, monkeypatch):
    release, seen = threading.Event(), []

    def update(self, vectors, progress):
        progress("Embedding", 3, 9)
        release.wait(60)

    def stop_on_progress(*report):
        if report[0] == "Embedding" and not seen:
            seen.append(report)
            call(card, {"do": "stop"}, print)

    monkeypatch.setattr(LocalIndex, "update", update)
    with pytest.raises(VaultosError, match="was stopped"):
        call(card, {"do": "update", "vectors": True}, print, stop_on_progress)
    release.set()
    assert seen == [("Embedding", 3, 9)]
