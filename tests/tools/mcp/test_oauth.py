"""Signing in, against the SDK's own authorization server."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from tests.tools import outward
from tests.tools.mcp.mcp_servers.members import members_only
from vaultos.cli.app import run
from vaultos.config import Config
from vaultos.config.redaction import REDACTED

talk = outward.talk
LOGIN = "`vaultos mcp login club`"


@pytest.fixture
def opened(monkeypatch):
    """The addresses that the browser has opened. It follows them at once."""
    addresses = []

    def visit(url):
        addresses.append(url)
        httpx2.get(url, follow_redirects=True)

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    monkeypatch.setattr("webbrowser.get", lambda: True)
    monkeypatch.setattr("webbrowser.open", visit)
    return addresses


@pytest.fixture
def start(config, opened):
    """start(oauth_settings, ...) starts a server, and makes it [mcp.club]."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def start(more="", transport="http", **options):
        members = servers.enter_context(members_only(transport, **options))
        members.settings = (
            f'[mcp.club]\nurl = "{members.url}"\ntransport = "{transport}"\n'
            f"[mcp.club.oauth]\nport = {port}\n{more}\n"
        )
        config.path.write_text(members.settings)
        return members

    with ExitStack() as servers:
        yield start


def login(*options):
    return run(["mcp", "login", "club", *options])


def card(chat):
    return chat.call("use_tool", name="mcp__club__card", arguments={})


def doctor(chat, capsys, *options):
    capsys.readouterr()
    run(["doctor", "--json", "--vault", str(chat.context.vault.root), *options])
    report = json.loads(capsys.readouterr().out)
    [found] = [each for each in report["findings"] if each["check"] == "mcp"]
    return f"{found['status']} {found['message']} {found['fix']}"


@pytest.mark.parametrize("transport", ["http", pytest.param("sse", marks=pytest.mark.full)])
def test_a_turn_names_the_command_and_works_once_it_is_run(start, talk, opened, config, transport):
    members = start(transport=transport)
    chat = talk(members.settings)
    assert LOGIN in card(chat).text and not opened and not members.clients

    assert login() == 0 and len(opened) == 1
    assert card(chat).text == f"Your token is {REDACTED}"
    assert (
        Config().redact(" ".join([*members.access, *members.refresh])) == f"{REDACTED} {REDACTED}"
    )
    for path in (config.token_folder, *config.token_folder.iterdir()):
        assert os.name == "nt" or not path.stat().st_mode & 0o077

    members.access.clear()
    assert card(chat).text == f"Your token is {REDACTED}" and members.refreshes == 1
    members.access.clear()
    members.refresh.clear()
    assert LOGIN in card(chat).text and len(opened) == 1
    assert login() == 0 and not card(chat).is_error
    chat.close()


def test_over_ssh_the_address_is_pasted_back(start, talk, opened, monkeypatch, capsys):
    members = start()
    monkeypatch.setenv("SSH_CONNECTION", "10.0.0.1 1 10.0.0.2 22")

    def paste():
        url = re.findall(r"http://\S+", capsys.readouterr().err)[-1]
        return f" {httpx2.get(url).headers['location']} "

    monkeypatch.setattr("builtins.input", lambda: "yes")
    assert login() == 1 and "not this sign-in's whole address" in capsys.readouterr().err
    monkeypatch.setattr("builtins.input", paste)
    assert login() == 0 and not opened
    assert not card(talk(members.settings)).is_error


def test_conversations_that_refresh_at_once_spend_the_token_once(start, talk):
    members = start()
    assert login() == 0
    members.access.clear()
    chats = [talk(members.settings) for _ in range(3)]

    async def together():
        return await asyncio.gather(*(chat.start("mcp__club__card") for chat in chats))

    assert not any(result.is_error for result in chats[0].run(together()))
    assert members.refreshes == 1


@pytest.mark.full
def test_so_do_processes(start, talk):
    members = start()
    assert login() == 0
    chat = talk(members.settings)
    assert not card(chat).is_error
    members.access.clear()
    command = [sys.executable, "-m", "vaultos", "doctor", "--online"]
    command += ["--vault", str(chat.context.vault.root)]
    others = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert ["It has 1 tool" in each.communicate()[0] for each in others] == [True] * 3
    assert card(chat).text == f"Your token is {REDACTED}" and members.refreshes == 1


def test_a_token_is_not_sent_to_a_new_address_and_a_damaged_one_is_replaced(start, talk, config):
    start()
    assert login() == 0
    other = start()
    chat = talk(other.settings)
    assert LOGIN in card(chat).text and not other.bearers
    (config.token_folder / "club.json").write_bytes(b'{"tokens": \xff')
    assert LOGIN in card(talk(other.settings)).text
    assert login() == 0 and not card(chat).is_error


def test_missing_rights_are_named_in_the_command(start, talk):
    members = start('scopes = ["read"]', scopes=("read", "write"))
    assert login() == 0
    chat = talk(members.settings)
    assert "`vaultos mcp login club --scope=read --scope=write`" in card(chat).text
    assert login("--scope=read", "--scope=write") == 0 and not card(chat).is_error


def test_an_app_that_is_registered_by_hand(start, talk, config, capsys):
    members = start(registers=False)
    assert login() == 1
    address, issuer = re.search(
        r"address (\S+) and set (.*?) and", capsys.readouterr().err
    ).groups()
    members.clients["mine"] = OAuthClientInformationFull(
        client_id="mine",
        client_secret="s3cret-of-mine",
        redirect_uris=[address],
        scope="read",
        token_endpoint_auth_method="client_secret_post",
    )
    chat = talk(f'{members.settings}{issuer}\nclient_id = "mine"\nclient_secret_env = "CLUB"')
    assert login() == 1 and "Set CLUB" in capsys.readouterr().err
    config.env_path.write_text("CLUB=s3cret-of-mine")
    assert login() == 0 and not card(talk(config.path.read_text())).is_error
    assert "s3cret" not in (chat.context.config.token_folder / "club.json").read_text()


def test_signing_out_revokes_and_a_refusal_stores_nothing(start, config, capsys):
    members = start()
    assert login() == 0 and run(["mcp", "logout", "club"]) == 0
    assert not members.refresh and "not revoked" not in capsys.readouterr().out
    members.consents = False
    assert login() == 1 and "did not sign you in" in capsys.readouterr().err
    assert not list(config.token_folder.glob("*.json"))
    assert run(["mcp", "logout", "club"]) == 1


@pytest.mark.full
def test_doctor_shows_the_sign_in(start, talk, capsys):
    members = start()
    chat = talk(members.settings)
    assert "ok club: You are not signed in" in doctor(chat, capsys)
    assert re.match(f"failure .*{LOGIN}", doctor(chat, capsys, "--online"))
    assert login() == 0
    assert "ok club: You are signed in. It has 1 tool" in doctor(chat, capsys, "--online")
    members.access.clear()
    members.refresh.clear()
    assert card(chat).is_error
    assert doctor(chat, capsys) == f"failure club: Your sign-in has ended. Run {LOGIN}."


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ('[mcp.other]\nurl = "https://a.test"', "It has other."),
        ('[mcp.club]\ncommand = "club"', "only a server with a 'url'"),
        ('[mcp.club]\nurl = "https://a.test"\nheaders.authorization = "x"', "no Authorization"),
        ('[mcp.club]\nurl = "a.test/mcp"', "must be an http(s):// address"),
        ('[mcp.club]\nurl = "http://a.test/mcp"', "must start with https://"),
        ('[mcp.club]\nurl = "https://a.test"\noauth.client_id = "a"', "'issuer' must be"),
    ],
    ids=range(6),
)
def test_settings_that_allow_no_sign_in(config, opened, capsys, settings, reason):
    config.path.write_text(settings)
    assert login() != 0 and reason in capsys.readouterr().err and not opened
