"""Secrets are held back, and a person's words are not taken for them."""

import pytest

from vaultos.config import Config
from vaultos.config.redaction import REDACTED

WORDS = ["postgres", "Sunshine", "PASSWORD", "Weihnachtsfest", "understood", "contraseña", "GitHub"]
WORDS += ["postgresql", "influxdb", "sqlserver", "qbittorrent"]


@pytest.mark.parametrize("variable", ["POSTGRES_PASSWORD", "MAIL_PASSWORD"])
def test_a_word_is_never_altered(monkeypatch, variable):
    for word in WORDS:
        monkeypatch.setenv(variable, word)
        assert Config().redact(f"upgrade {word}") == f"upgrade {word}"


def test_what_other_programs_hold_is_left_unless_it_is_a_key(monkeypatch, tmp_path):
    (file := tmp_path / "x7Kq9z2.pem").touch()
    ordinary = ["postgres16", "created_at", "release-2027-03", "birthday party", "12345678"]
    ordinary += ["build-cache-linux", "kitchen-renovation-plan", "me@example.com", "nginxproxy"]
    ordinary += [
        "Geschwindigkeitsbegrenzung",
        "myAppCacheKeyName",
        "k8s-win10x64",
        "+4915112345678",
    ]
    for value in (*ordinary, "PostgreSQL", "~/.ssh/id_ed25519", str(file)):
        monkeypatch.setenv("THEIR_KEY", value)
        assert Config().redact(value) == value
    for value in ("4f9a8b7c6d5e", "Tr0ub4dor&3", "qhxmvtoplwzebrak", "x7!kQ2#pL9"):
        monkeypatch.setenv("THEIR_KEY", value)
        assert Config().redact(f"it is {value}.") == f"it is {REDACTED}."


def test_our_own_credentials_need_not_look_like_keys(monkeypatch):
    for value in ("Summer2027", "abed efog ijul mnop", "abedefogijulmnop", "xkqzvbtrw", "x7!kQ2"):
        monkeypatch.setenv("MAIL_PASSWORD", value)
        assert Config().redact(f"it is {value}.") == f"it is {REDACTED}."


def test_a_word_goes_where_it_stands_as_our_password(monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", "sunshine")
    secrets = Config().secrets
    for form in ("MAIL_PASSWORD={}", '"MAIL_PASSWORD": "{}"', "imaps://me@a.test:{}@host"):
        assert secrets.redact(form.format("sunshine")) == form.format(REDACTED)
    assert secrets.redact_log("LOGIN me sunshine failed") == f"LOGIN me {REDACTED} failed"


def test_a_key_is_known_by_its_form():
    for key in ("ghp_" + "a1B2" * 9, "sk-ant-api03-" + "Zy9x" * 20, "AKIA" + "Q7" * 8):
        assert Config().redact(f"use `{key}` there") == f"use `{REDACTED}` there"
    for text in ("sk-learn 2", "sk-internationalisation-2", "AKIAIOSFODNN7EXAMPLE", "a1b2" * 10):
        assert Config().redact(text) == text


def test_an_address_that_starts_like_a_key_is_left():
    for start in ("sk-hynix-earnings-", "xai-raises-", "hf_model_", "sk-"):
        address = f"https://example.com/news/{start}20261231104500123"
        assert Config().redact(address) == address
    assert Config().redact(slug := "sk-hynix-earnings-4f9a8b7c6d5e4f9a") == slug
    for start in ("sk-", "sk-proj-ab-", "sk-or-v1-", "sk-other-", "xai-", "hf_"):
        assert Config().redact(start + "4f9a" * 10) == REDACTED
