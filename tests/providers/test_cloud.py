"""Bedrock and Vertex, through the SDK's clients and made-up credentials."""

import pytest

from vaultos.errors import MissingExtra
from vaultos.providers import connection
from vaultos.providers.models import open_model
from vaultos.testing.model_server import Reply


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in (
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: ambient")


def table(server, name, region="eu-1"):
    return f'[providers.{name}]\nbase_url = "{server.url}"\nregion = "{region}"\nproject = "tern"\n'


def test_bedrock_is_signed_and_its_binary_stream_is_read(bench, server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDMADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    server.script(Reply("Lost", error=True), Reply("Looking.", [("search", {"query": "tea"})]))
    reply = bench.open(table(server, "bedrock"), "bedrock/eu.anthropic.claude-v1:0").ask()
    assert (reply.text, reply.calls[0].arguments) == ("Looking.", '{"query": "tea"}')
    assert bench.sent.path == "/model/eu.anthropic.claude-v1:0/invoke-with-response-stream"
    assert bench.sent.key.startswith("AWS4-HMAC-SHA256 Credential=AKIDMADEUP/")
    assert "/eu-1/bedrock/" in bench.sent.key and "ambient" not in str(bench.sent.headers)
    assert "cache_control" in bench.sent.messages[-1]["content"][-1]


def test_vertex(bench, server, monkeypatch):
    monkeypatch.setenv("VERTEX_TOKEN", "made-up")
    server.script("Oolong.")
    lab = bench.open(table(server, "vertex") + 'key_env = "VERTEX_TOKEN"', "vertex/claude")
    assert lab.ask().text == "Oolong."
    model = "/projects/tern/locations/eu-1/publishers/anthropic/models/claude"
    assert (lab.sent.path, lab.sent.key) == (f"{model}:streamRawPredict", "made-up")
    assert "ambient" not in str(lab.sent.headers)


@pytest.mark.parametrize("name", ["bedrock", "vertex"])
def test_missing_credentials_are_a_clear_error(bench, server, name):
    # Another region, since the SDK remembers the credentials that it found for each.
    error = bench.open(table(server, name, "eu-2"), f"{name}/claude").fail()
    assert (error.kind, server.requests) == ("bad_key", [])
    assert "cloud sign-in" in str(error)


def test_a_missing_extra_is_named(config, monkeypatch):
    monkeypatch.setattr(connection, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match=r"\[bedrock\]"):
        open_model(config, "bedrock/claude")
