"""Against a real model server. See docs/internals/development.md for how to run it."""

import json
import os

import pytest

pytestmark = pytest.mark.live


def test_ask_streams_a_reply_and_continues(cli, config, example_vault):
    url, model = (os.environ.get(f"VAULTOS_LIVE_{name}") for name in ("BASE_URL", "MODEL"))
    if not url or not model:
        pytest.skip("set VAULTOS_LIVE_BASE_URL and VAULTOS_LIVE_MODEL")
    api = os.environ.get("VAULTOS_LIVE_API", "chat")
    key = 'key_env = "VAULTOS_LIVE_KEY"' if os.environ.get("VAULTOS_LIVE_KEY") else ""
    config.path.write_text(
        f'[providers.live]\napi = "{api}"\nbase_url = "{url}"\n'
        f"context_window = 8000\nmax_tokens = 100\n{key}"
    )
    ask = (example_vault, "ask", "--model", f"live/{model}")

    streamed = cli(*ask, "When does the ferry leave?").stdout
    second = json.loads(cli(*ask, "--continue", "--json", "Say that in five words.").stdout)

    transcript = (example_vault.root / second["session"]).read_text(encoding="utf-8")
    assert streamed.split()[0] in transcript and "When does the ferry leave?" in transcript
    assert second["answer"].strip()
    assert second["usage"]["input_tokens"] > 0 and second["usage"]["output_tokens"] > 0
