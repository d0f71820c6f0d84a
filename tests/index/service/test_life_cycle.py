"""The service as a real process, driven by the real command line."""

import json
import logging
import os
import shutil
import signal
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.index.service.helpers import found, is_alive, without_a_model
from tests.polling import eventually
from vaultos.config import Config
from vaultos.errors import NotFound
from vaultos.index.connect import open_index
from vaultos.index.service import client, control
from vaultos.index.service.__main__ import LOG_BYTES, log_to
from vaultos.index.service.client import ServiceFiles
from vaultos.index.types import SearchRequest
from vaultos.vault.scope import Scope

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and file modes")


def search(cli, vault, query="steep"):
    result = cli(vault, "search", query, "--mode", "keyword", "--json")
    return [hit["path"] for hit in json.loads(result.stdout)], result.stderr


def pid_of(vault, config):
    return control.running_info(vault.root, config).get("pid")


def starts(vault, config):
    return ServiceFiles(vault.root, config).log.read_text().count("Started")


def test_racing_commands_share_one_service_until_it_is_stopped(served, config, cli):
    assert "Not running" in cli(served, "status").stdout
    assert not pid_of(served, config)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: search(cli, served), range(4))) == [(["Tea.md"], "")] * 4
    assert starts(served, config) == 1

    (served.root / "Jam.md").write_text("quince")
    assert search(cli, served, "quince")[0] == ["Jam.md"]
    state = json.loads(cli(served, "status", "--json").stdout)
    assert state["index"]["notes"] == 3
    assert state["service"]["running"] and is_alive(state["service"]["pid"])

    assert cli(served, "stop").stdout == "Stopped the index service.\n"
    eventually(lambda: not is_alive(state["service"]["pid"]))
    assert cli(served, "stop").stdout == "Nothing was running.\n"


def test_a_crash_is_survived_and_damage_is_announced(served, config, cli):
    search(cli, served)
    os.kill(pid_of(served, config), signal.SIGKILL)
    eventually(lambda: not pid_of(served, config))
    for catalog in config.index_folder(served.root).glob("*/catalog.sqlite*"):
        catalog.write_bytes(b"torn")
    paths, told = search(cli, served)
    assert paths == ["Tea.md"]
    assert "rebuilt" in told
    assert search(cli, served) == (["Tea.md"], "")


def test_it_is_replaced_when_the_embedder_changes(served, config, cli):
    search(cli, served)
    before = pid_of(served, config)
    (config.home / "other").mkdir()
    config.path.write_text(f"[embeddings]\nmodel = '{config.home / 'other'}'\n")
    state = json.loads(cli(served, "status", "--json").stdout)
    assert state["index"]["model"].endswith("other")
    assert state["service"]["pid"] not in (None, before)
    eventually(lambda: not is_alive(before))


def test_it_is_replaced_after_an_upgrade(served, config, cli, tmp_path):
    package = shutil.copytree(client._PACKAGE, tmp_path / "installed" / "vaultos")
    installed = {"PYTHONPATH": str(package.parent)}
    pids = []
    for upgraded in (False, False, True):
        if upgraded:
            (package / "__init__.py").write_text('__version__ = "99.0"\n')
        cli(served, "search", "steep", "--mode", "keyword", env=installed)
        pids.append(pid_of(served, config))
    assert pids[0] == pids[1] != pids[2]


@pytest.mark.full
def test_it_leaves_when_idle(served, config, cli):
    config.path.write_text(config.path.read_text() + "[index]\nidle_minutes = 0.01\n")
    search(cli, served)
    eventually(lambda: not pid_of(served, config))
    assert "Leaving: idle" in ServiceFiles(served.root, config).log.read_text()


def test_deleting_the_cache_brings_a_new_service_that_the_old_one_leaves_alone(served, config):
    index = open_index(served, config)
    assert found(index, "steep") == ["Tea.md"]
    old = pid_of(served, config)
    shutil.rmtree(config.home / "cache")
    try:
        assert found(index, "steep") == ["Tea.md"]
    finally:
        os.kill(old, signal.SIGTERM)
    eventually(lambda: not is_alive(old))
    assert pid_of(served, config) not in (None, old)


def test_stop_ends_one_that_hangs(served, config, monkeypatch):
    pid = control.ensure_running(served.root, config)["pid"]
    os.kill(pid, signal.SIGSTOP)
    monkeypatch.setattr(control, "_ANSWER_SECONDS", 0.1)
    assert control.stop(served.root, config)
    eventually(lambda: not is_alive(pid))


def test_one_object_serves_many_threads_and_outlives_its_service(served, config):
    with closing(open_index(served, config)) as index, ThreadPoolExecutor(8) as pool:
        for end in (lambda: None, lambda: os.kill(pid_of(served, config), signal.SIGKILL)):
            end()
            assert list(pool.map(lambda _: found(index, "steep"), range(24))) == [["Tea.md"]] * 24
    assert starts(served, config) == 2


def test_the_socket_changes_no_answer(served, config):
    scope = Scope("ceo", deny=("Work",))
    requests = [
        SearchRequest("oolong", mode="keyword"),
        SearchRequest("oolong", mode="keyword", scope=scope),
        SearchRequest("oolong", mode="keyword", within=("Work",)),
    ]
    remote = open_index(served, config)
    answers = [remote.search(request).hits for request in requests]
    assert list(map(len, answers)) == [2, 1, 1]
    with closing(open_index(served, config, service=False)) as local:
        assert answers == [local.search(request).hits for request in requests]
    for service in (True, False):
        with closing(open_index(served.scoped(scope), config, service=service)) as scoped:
            assert found(scoped, "oolong") == ["Tea.md"]
            with pytest.raises(NotFound):
                scoped.related("Work/Plan.md")


def test_a_long_path_still_gets_a_socket_for_the_owner_alone(served, tmp_path):
    deep = Config(tmp_path / ("deep" * 40))
    without_a_model(deep)
    try:
        assert found(open_index(served, deep), "steep") == ["Tea.md"]
        address = control.running_info(served.root, deep)["address"]
        for path in (address, os.path.dirname(address), ServiceFiles(served.root, deep).info):
            assert stat.S_IMODE(os.stat(path).st_mode) & 0o077 == 0
    finally:
        control.stop(served.root, deep)
    assert not os.path.exists(os.path.dirname(address))


def test_without_a_service_it_says_so_and_works(served, config, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    with closing(open_index(served, config)) as index:
        assert found(index, "steep") == found(index, "steep") == ["Tea.md"]
    assert caplog.text.count("cannot start") == 1


def test_a_bad_setting_reaches_the_person(served, config, cli):
    config.path.write_text("[embeddings]\nkind = 'runes'\n")
    assert "'kind' must be one of" in cli(served, "index", code=1).stderr
    eventually(lambda: not pid_of(served, config))


def test_the_log_is_bounded(served, config):
    files = ServiceFiles(served.root, config)
    level = logging.getLogger("vaultos").level
    with closing(log_to(files)) as handler:
        logging.getLogger().removeHandler(handler)
        logging.getLogger("vaultos").setLevel(level)
        for _ in range(20):
            handler.emit(logging.makeLogRecord({"msg": "x" * (LOG_BYTES // 4)}))
    assert 0 < sum(file.stat().st_size for file in files.folder.glob("*.log*")) <= 2 * LOG_BYTES
