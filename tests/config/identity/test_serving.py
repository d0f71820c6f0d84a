"""A real `serve` with a Telegram bot, while its vault is renamed, moved and copied."""

import json
import shutil
import subprocess

import pytest

from tests.config.identity.conftest import copy, copy_and_delete, far, rename
from tests.gateway.platforms.telegram.bot_api import OWNER, TOKEN, BotApi
from tests.polling import eventually
from tests.warm import vaultos_command
from vaultos.gateway.delivery import gateways_of
from vaultos.gateway.serve.process import unit_for
from vaultos.vault.vault import Vault


@pytest.fixture
def api(config, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
    with BotApi() as api:
        config.path.write_text(
            f'[gateways.phone]\nkind = "telegram"\nmode = "capture"\nbase_url = "{api.url}"\n'
        )
        yield api


@pytest.fixture
def serve():
    processes = []

    def start(vault):
        command = [*vaultos_command(), "serve", "--vault", str(vault.root)]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def holds(vault, words):
    return any(words in note.read_text() for note in vault.root.glob("*.md"))


def test_the_bot_follows_its_vault_and_no_other(make_vault, config, api, serve, command, tmp_path):
    first = make_vault({"Tea.md": "Oolong\n"})
    process, unit = serve(first), unit_for(config, first.root, "linux").path
    api.say("Let me in")
    code = eventually(api.texts)[0].strip("`").split()[-1]
    command(first, "pair", "approve", code)

    renamed = rename(first, tmp_path / "Notes")
    api.say("after the rename")
    eventually(lambda: holds(renamed, "after the rename"))

    moved = copy_and_delete(renamed, far(tmp_path))
    renamed.root.mkdir()
    (renamed.root / "Other.md").write_text("Another vault.\n")
    api.say("while it was lost")
    eventually(lambda: any("Not saved yet" in text for text in api.texts()))
    assert str(OWNER) in command(moved, "pair", "list").stdout
    eventually(lambda: holds(moved, "while it was lost"))
    assert not holds(renamed, "while it was lost")
    assert str(OWNER) not in command(renamed, "pair", "list").stdout

    twin = copy(moved, tmp_path / "Copy")
    assert json.loads(command(twin, "status", "--json").stdout)["gateways"] == []
    assert f"'phone' is left to {moved.root}" in command(twin, "status").stdout

    assert "Stopped serve" in command(moved, "stop").stdout and process.wait(60) == 0
    serve(first)  # as a unit would
    api.say("after a restart")
    eventually(lambda: holds(moved, "after a restart"))
    assert unit_for(config, moved.root, "linux").path == unit


@pytest.mark.parametrize("named", [False, True])
def test_the_bot_waits_out_a_restore(make_vault, config, api, serve, command, tmp_path, named):
    vault = make_vault({"Tea.md": "Oolong\n"})
    config.path.write_text(config.path.read_text() + f"vault = '{vault.root}'" * named)
    process = serve(vault)
    api.say("Let me in")
    command(vault, "pair", "approve", eventually(api.texts)[0].strip("`").split()[-1])
    command(vault, "stop")
    process.wait(60)

    old = rename(vault, tmp_path / "Old")
    copy(old, vault.root)
    command(vault, "capture", "meanwhile")
    assert str(old.root) in command(vault, "status").stdout and not gateways_of(config, vault)
    shutil.rmtree(old.root)
    serve(vault)
    api.say("after the restore")
    eventually(lambda: holds(vault, "after the restore"))
    assert "meanwhile" in command(vault, "history").stdout


def test_a_gateway_that_names_the_old_path_follows(make_vault, config, command, tmp_path):
    command(vault := make_vault({"Tea.md": "Oolong\n"}), "tasks")
    config.path.write_text(f"[gateways.phone]\nkind = 'telegram'\nvault = '{vault.root}'")
    moved = rename(vault, tmp_path / "Notes")
    assert list(gateways_of(config, moved)) == ["phone"]
    assert not gateways_of(config, Vault(copy(moved, tmp_path / "Copy").root))
