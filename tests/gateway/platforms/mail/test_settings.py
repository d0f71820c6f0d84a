import sys
from types import SimpleNamespace

import pytest

from tests.gateway.platforms.mail.letters import AGENT, AUTHSERV
from vaultos.errors import ConfigError, MissingExtra
from vaultos.fields import Fields
from vaultos.gateway.adapter import Link
from vaultos.gateway.platforms.mail.adapter import Mail
from vaultos.mail.server import server_of

USUAL = {
    "address": AGENT,
    "authserv_id": AUTHSERV,
    "imap_host": "imap.home.test",
    "smtp_host": "smtp.home.test",
}


@pytest.fixture
def link(config, monkeypatch):
    """Nothing here connects."""
    monkeypatch.setenv("MAIL_PASSWORD", "a password")
    monkeypatch.setenv("SHORT", "agent+tea@home.test")
    services = SimpleNamespace(config=config, store=None)
    return lambda **values: Link(services, "mail", Fields(USUAL | values, "config.toml"))


def test_tls_is_the_default_at_any_port(link, config):
    given = [("imap", {}), ("smtp", {}), ("smtp", {"smtp_port": 587}), ("imap", {"imap_port": 9})]
    servers = [server_of(link(**values).settings, config, protocol) for protocol, values in given]
    expected = [(993, "tls"), (465, "tls"), (587, "starttls"), (9, "tls")]
    assert [(each.port, each.security) for each in servers] == expected


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"authserv_id": ""}, "anybody can write any From"),
        ({"secret_env": "SHORT"}, "random letters"),
        ({"imap_security": "none"}, "tls or starttls"),
        ({"smtp_host": "smtp.home.test:587"}, "with no port"),
        ({"allow": AGENT.upper()}, "own address"),
        ({"address": ""}, "'address' must be"),
        ({"ca_file": "missing.pem"}, "PEM"),
    ],
)
def test_a_mistake_is_named(link, values, words):
    with pytest.raises(ConfigError, match=words):
        Mail(link(**values))


def test_allow_takes_no_whole_domain():
    with pytest.raises(ConfigError):
        Mail.canonical("*@example.test")


def test_the_missing_extra_is_named(link, monkeypatch):
    monkeypatch.setitem(sys.modules, "imapclient", None)
    with pytest.raises(MissingExtra, match=r"pip install .*\[mail\]"):
        Mail(link())
