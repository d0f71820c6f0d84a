"""`vaultos connect telegram` as a real process, against the stand-in, and `serve` after it."""

import json
import os
import re
import signal
import stat
import subprocess
import sys
import tomllib

import pytest

from tests.gateway.platforms.telegram.bot_api import BOT, OWNER, STRANGER, TOKEN, BotApi, Refusal
from tests.polling import PATIENCE, eventually
from tests.warm import vaultos_command
from vaultos.config import Config
from vaultos.gateway.http.server import listen, url_of
from vaultos.vault.vault import Vault

NEW_TOKEN = "7001:AAE-given_after_revoking_0123456789ab"
OTHER_TOKEN = "7002:AAE-of_another_bot_0123456789abcdefg"
OWN_SETTINGS = (
    '# Mine.\ndevice = "desk"  # stays\n\n[gateways.api]\nkind = "http"\nenabled = false\n'
)


@pytest.fixture
def api(monkeypatch):
    monkeypatch.delenv("TELEGRAM_BOT_TOKEN", raising=False)
    with BotApi() as api:
        yield api


@pytest.fixture
def other_api():
    with BotApi() as api:
        api.token, api.bot = OTHER_TOKEN, BOT | {"id": 7002, "username": "Other_bot"}
        yield api


@pytest.fixture
def vault(make_vault, config):
    return make_vault({"Tea.md": "Oolong"})


@pytest.fixture
def start():
    processes = []

    def start(vault, *arguments, program=None):
        command = [*(program or vaultos_command()), *arguments, "--vault", str(vault.root)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen(command, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
        process.wait(PATIENCE)
        for pipe in (process.stdin, process.stdout, process.stderr):
            pipe.close()


@pytest.fixture
def serve(start):
    def serve(vault):
        process = start(vault, "serve", program=[sys.executable, "-m", "vaultos"])
        assert any("Serving" in line for line in process.stderr)
        return process

    return serve


@pytest.fixture
def begin(start):
    def begin(vault, api, *options):
        """Run the command as far as its link. Returns the process and the code."""
        process = start(vault, "connect", "telegram", "--base-url", api.url, *options)
        process.stdin.write(f"{api.token}\n")
        process.stdin.close()
        told = ""
        for line in process.stderr:
            told += line
            if link := re.search(rf"https://t\.me/{api.bot['username']}\?start=(\w+)", line):
                return process, link[1]
        raise AssertionError(told)

    return begin


@pytest.fixture
def connect(begin):
    def connect(vault, api, *options):
        process, code = begin(vault, api, "--json", *options)
        api.say(f"/start {code}")
        return json.loads(finish(process))

    return connect


def finish(process, code=0):
    out, told = process.stdout.read(), process.stderr.read()
    assert process.wait(PATIENCE) == code, out + told
    assert "AAE-" not in out + told and "Traceback" not in told
    return out if code == 0 else told


def gateways(config):
    return tomllib.loads(config.path.read_text())["gateways"]


def notes(vault):
    return "".join(file.read_text() for file in vault.root.rglob("*.md"))


def is_untouched(config):
    return not (config.path.exists() or config.env_path.exists())


def test_the_owner_is_paired_and_serve_saves_what_waited(vault, config, api, begin, serve, cli):
    config.path.write_text(OWN_SETTINGS)
    api.say("/start", STRANGER)
    api.say("Sent before pairing")
    process, code = begin(vault, api)
    api.say("/start AAAAAAAA", STRANGER)
    api.say(f"/start {code}", STRANGER, chat=-100333)
    api.say(f"/start {code}")
    api.say(f"/start {code}", STRANGER)
    out = finish(process)
    assert "@Vault_bot is connected" in out and "vaultos service install" in out
    assert "connected to your vault" in api.texts()[0] and not api.texts(STRANGER)
    assert api.pending == api.history

    assert config.path.read_text().startswith(OWN_SETTINGS)
    added = {"kind": "telegram", "vault": str(vault.root), "mode": "capture", "base_url": api.url}
    assert gateways(config)["phone"] == added
    assert Config().secret("TELEGRAM_BOT_TOKEN") == TOKEN
    assert sys.platform == "win32" or stat.S_IMODE(config.env_path.stat().st_mode) == 0o600

    serve(vault)
    api.say("Sent after it")
    eventually(lambda: "Sent before pairing" in notes(vault) and "Sent after it" in notes(vault))
    people = json.loads(cli(vault, "pair", "list", "--json").stdout)
    assert [each["id"] for each in people if each["state"] == "paired"] == [str(OWNER)]
    assert TOKEN not in notes(vault)


def test_a_running_serve_takes_up_a_new_bot_and_a_new_token(
    vault, config, api, connect, serve, cli
):
    serve(vault)
    api.say("Sent before pairing")
    assert connect(vault, api)["serve_is_running"]
    eventually(lambda: "Sent before pairing" in notes(vault))

    settings = config.path.read_text()
    assert "is running" in cli(vault, "connect", "telegram").stdout  # with the stored token
    api.token = NEW_TOKEN
    cli(vault, "connect", "telegram", stdin=NEW_TOKEN)
    assert config.path.read_text() == settings
    assert config.env_path.read_text() == f"TELEGRAM_BOT_TOKEN='{NEW_TOKEN}'\n"
    api.say("With the new token")
    eventually(lambda: "With the new token" in notes(vault))
    assert sum("connected to your vault" in text for text in api.texts()) == 3


def test_a_serve_that_polls_the_bot_does_the_pairing(vault, config, api, connect, serve):
    table = f'[gateways.mine]  # by hand\nkind = "telegram"\nbase_url = "{api.url}"\n'
    config.path.write_text(table + 'token_env = "MY_BOT"\npairing = false\n')
    config.env_path.write_text(f"MY_BOT={TOKEN}\n")
    assert any("connected as" in line for line in serve(vault).stderr)
    result = connect(vault, api, "--mode", "capture", "--profile", "ceo")
    assert (result["gateway"], result["owner"]) == ("mine", str(OWNER))
    assert all("timeout" in call for call in api.called("getUpdates"))  # only serve has polled
    assert config.path.read_text().startswith(table)
    assert {"mode": "capture", "profile": "ceo"}.items() <= gateways(config)["mine"].items()
    assert "TELEGRAM" not in config.env_path.read_text()


def test_a_bad_start_stores_nothing_and_repeats_no_token(vault, config, api, command):
    def refusal(*options, token=TOKEN, code=1, url=api.url):
        arguments = ("connect", "telegram", "--base-url", url, *options)
        told = command(vault, *arguments, stdin=token, code=code).stderr
        assert "AAE-" not in told and is_untouched(config)
        return told

    assert "/newbot" in refusal(token="", code=2)
    assert "not one of @BotFather's" in refusal(token=f"bot{TOKEN}", code=2)
    assert "refuses the bot's token" in refusal(token=NEW_TOKEN)
    assert "takes no argument" in refusal(TOKEN, code=2)
    assert "no profile 'nobody'" in refusal("--profile", "nobody")
    assert "A gateway's name" in refusal("--gateway", "a]\n[b", code=2)
    with listen("127.0.0.1", 0) as closed:
        address = url_of(closed)
    assert "cannot be reached" in refusal(url=address)
    assert "in time" in refusal("--wait", "0")
    api.faults["getUpdates"].append(Refusal(409, "Conflict: terminated by other getUpdates"))
    assert "Another program" in refusal()
    for number in range(100):
        api.say(f"Thought {number}")
    assert "They are untouched" in refusal() and len(api.pending) == 100


def test_giving_up_changes_nothing_and_spends_the_code(vault, config, api, begin):
    first, old_code = begin(vault, api)
    first.send_signal(signal.SIGINT)
    finish(first, 130)
    assert is_untouched(config)
    api.say(f"/start {old_code}", STRANGER)
    api.faults["getUpdates"].append("drop")
    second, code = begin(vault, api, "--json")
    api.say(f"/start {code}")
    assert json.loads(finish(second))["owner"] == str(OWNER)


def test_a_webhook_is_removed_only_when_asked(vault, config, api, cli, connect):
    api.webhook = "https://hooks.example.org/s3cret"
    told = cli(vault, "connect", "telegram", "--base-url", api.url, stdin=TOKEN, code=1).stderr
    assert "hooks.example.org" in told and "--delete-webhook" in told and "s3cret" not in told
    assert api.webhook and is_untouched(config)
    connect(vault, api, "--delete-webhook")
    assert not api.webhook


def test_another_bot_replaces_one_only_when_nothing_waits_there(
    vault, config, api, other_api, connect, cli
):
    connect(vault, api)
    moved = ("connect", "telegram", "--base-url", other_api.url)
    assert "No token was given" in cli(vault, *moved, code=2).stderr  # the stored one stays here
    assert "still wait" in cli(vault, *moved, stdin=OTHER_TOKEN, code=1).stderr
    api.pending.clear()
    assert connect(vault, other_api)["bot"] == "Other_bot"
    (table,) = gateways(config).values()
    assert Config().secret(table["token_env"]) == OTHER_TOKEN


def test_each_vault_keeps_its_own_bot(vault, config, api, other_api, connect, cli, tmp_path):
    connect(vault, api)
    config.path.write_text(re.sub("vault = .*\n", "", config.path.read_text()))  # as by hand
    (root := tmp_path / 'Work "2"\\').mkdir()
    (root / "Plan.md").write_text("Another vault altogether")
    work = Vault(root)
    told = cli(work, "connect", "telegram", "--base-url", api.url, stdin=TOKEN, code=1).stderr
    assert "'phone' already has this bot" in told
    assert "now serves only" in connect(work, other_api)["remarks"][0]
    first, second = gateways(config).values()
    assert (first["vault"], second["vault"]) == (str(vault.root), str(root))
    assert Config().secret("TELEGRAM_BOT_TOKEN") == TOKEN
    assert Config().secret(second["token_env"]) == OTHER_TOKEN


def test_a_token_in_the_environment_does_not_hide_the_new_one(
    vault, config, api, connect, monkeypatch
):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", OTHER_TOKEN)
    connect(vault, api)
    assert Config().secret(gateways(config)["phone"]["token_env"]) == TOKEN


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_is_told_of_botfather_and_does_not_echo_the_token(vault, api):
    import pty
    import termios

    ours, theirs = pty.openpty()
    arguments = ["connect", "telegram", "--base-url", api.url, "--vault", str(vault.root)]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = [sys.executable, "-m", "vaultos", *arguments]
    with subprocess.Popen(command, start_new_session=True, **streams) as process:
        os.close(theirs)
        shown = ""

        def read_until(pattern):
            nonlocal shown
            while not (found := re.search(pattern, shown)):
                shown += os.read(ours, 4096).decode()
            return found

        try:
            read_until(r"not shown\): ?")
            eventually(lambda: not termios.tcgetattr(ours)[3] & termios.ECHO)
            os.write(ours, f"{TOKEN}\n".encode())
            api.say(read_until(r"/start \w{8}")[0])
            read_until("keep it running")
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            os.close(ours)
    assert "BotFather" in shown and "AAE-" not in shown
