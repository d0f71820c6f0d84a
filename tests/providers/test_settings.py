import subprocess
import sys

import pytest

from vaultos.agent.messages import AssistantMessage, Text
from vaultos.config import Config
from vaultos.errors import ConfigError
from vaultos.providers.models import open_model, suggest_models
from vaultos.providers.settings import BUILTIN_PROVIDERS
from vaultos.testing.model_server import Reply

LAB = '[providers.lab]\nbase_url = "https://models.example/v1"\n'
PASTED = "gsk_Ab1Cd2Ef3Gh4Ij5Kl6Mn7Op8Qr9"


@pytest.mark.parametrize(
    ("name", "toml", "way_out"),
    [
        ("gpt-6-luna", "", "provider/id"),
        ("openai/", "", "provider/id"),
        ("antropic/claude", "", "Did you mean anthropic/claude"),
        ("nowhere/m", "", "[providers.nowhere]"),
        ("anthropic/claude", "", "ANTHROPIC_API_KEY=your-key"),
        ("azure/mine", "", "needs a base_url"),
        ("vertex/claude", "", 'project = "ID"'),
        ("lab/m", '[providers.lab]\nbase_url = "localhost:8080"', "http:// or https://"),
        ("lab/m", '[providers.lab]\nbase_url = "http://host:port"', "http:// or https://"),
        ("lab/m", f'[providers.lab]\nbase_url = "http://me:{PASTED}@host"', "no password"),
        ("lab/m", LAB + 'api = "gemini"', "one of chat, responses, anthropic"),
        ("lab/m", LAB + 'context_window = "8k"', "a whole number"),
        ("lab/m", LAB + "context_windows = 8000", "Did you mean 'context_window'"),
        ("lab/m", LAB + "prices = { input = 3 }", "output = 15"),
        ("lab/m", LAB + f'api_key = "{PASTED}"', "key_env"),
        ("lab/m", LAB + f'key_env = "{PASTED}"', "names of variables"),
    ],
)
def test_a_bad_setting_shows_the_way_out_and_never_a_key(config, name, toml, way_out):
    config.path.write_text(toml)
    with pytest.raises(ConfigError) as raised:
        open_model(config, name)
    assert way_out in str(raised.value) and PASTED not in str(raised.value)


def test_a_mangled_key_is_refused_before_it_reaches_a_header(config, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", f"“{PASTED}”")
    with pytest.raises(ConfigError, match=r"^GROQ_API_KEY holds"):
        open_model(config, "groq/m")


@pytest.mark.parametrize("name", [name for name, row in BUILTIN_PROVIDERS.items() if not row.cloud])
def test_every_row_answers_and_keeps_its_key_from_another_address(bench, server, name, monkeypatch):
    row = BUILTIN_PROVIDERS[name]
    for variable in row.key_env:
        monkeypatch.setenv(variable, "the-real-key")
    server.script("Hello.")
    bench.open(f'[providers.{name}]\nbase_url = "{server.url}/v1/"', f"{name.title()}/a/b:c")
    assert bench.ask().model == f"{name}/a/b:c"
    assert bench.sent.api == row.api
    assert bench.sent.key == ("the-real-key" if name == "azure" else "")  # it has no usual address


def test_the_sdks_own_variables_have_no_effect(bench, server, api, monkeypatch):
    for sdk in ("OPENAI", "ANTHROPIC"):
        for suffix in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{sdk}_{suffix}", "ambient")
        monkeypatch.setenv(f"{sdk}_BASE_URL", f"{server.url}/ambient")
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "X-A: ambient\nAuthorization: ambient")
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    server.script("Hello.")
    bench.open(server.config(api)).ask()
    assert "ambient" not in str(bench.sent.headers)
    assert bench.sent.path.startswith("/v1/")  # a proxy would be sent the whole address
    assert bench.sent.headers["user-agent"].startswith("vaultos/")


def test_a_model_s_table_overrides_its_provider_s(bench, server):
    toml = server.config(context_window=50_000) + (
        'effort = "low"\nprices = { input = 2, output = 10, cache_read = 0.2 }\n'
        '[providers.lab.models."big-1.5"]\ncontext_window = 90000\nmax_tokens = 700\n'
    )
    server.script(Reply("Yes.", usage=(1_500_000, 100_000), cached=1_000_000))
    assert bench.open(toml).model.context_window == 50_000
    assert bench.open(toml, "lab/big-1.5").model.context_window == 90_000
    assert bench.ask().usage.cost_usd == pytest.approx(1 + 0.2 + 1)
    assert (bench.sent.body["max_tokens"], bench.sent.body["reasoning_effort"]) == (700, "low")


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("anthropic/claude-haiku-4-5", pytest.approx(0.01 + 0.009 + 0.005)),
        ("anthropic/not-yet-listed", None),
        ("lab/claude-haiku-4-5", None),
        ("ollama/qwen3", 0),
    ],
)
def test_a_price_is_listed_free_or_unknown(bench, server, name, cost):
    bench.config.env_path.write_text("LAB_KEY=from-the-file")
    server.script(Reply("Yes.", usage=(100_000, 1000), cached=90_000))
    toml = server.config("anthropic", name.partition("/")[0]) + 'key_env = "LAB_KEY"'
    assert bench.open(toml, name).ask().usage.cost_usd == cost
    assert bench.sent.key == "from-the-file"


def test_a_plugin_s_model_can_be_the_fallback(bench, server):
    class Echo:
        context_window = 4000

        def __init__(self, model_id):
            self.name = f"echo/{model_id}"

        async def reply(self, request, emit):
            return AssistantMessage((Text(request.messages[-1].text),), self.name)

        async def close(self):
            pass

    server.script(Reply(fault="no_credit"))
    bench.open(server.config(), fallback=["echo/one", "lab/m"], extra_providers={"echo": Echo})
    reply = bench.ask()
    assert (reply.text, reply.model) == ("Which tea?", "echo/one")
    assert bench.model.context_window == 4000  # that of the model which answers for now


def test_suggestions_are_the_models_with_a_key(config):
    assert suggest_models(config) == []
    config.env_path.write_text("GROQ_API_KEY=some-key")
    config.path.write_text(LAB + "[providers.lab.models.mine]")
    assert suggest_models(Config()) == ["lab/mine", "groq/" + BUILTIN_PROVIDERS["groq"].suggestion]


def test_the_sdk_loads_late(config):
    program = """
import sys
from vaultos.config import Config
from vaultos.providers.models import open_model, preload

open_model(Config(), "vllm/m")
assert not {"openai", "anthropic", "httpx2", "genai_prices"} & set(sys.modules)
preload(Config(), "vllm/m")
assert "openai" in sys.modules and "anthropic" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
