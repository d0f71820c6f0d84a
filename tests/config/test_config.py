import asyncio
import os
import stat
import sys
import tomllib

import pytest

from vaultos import Agent
from vaultos.config import Config
from vaultos.errors import ConfigError, UsageError

TOML = '# Café\n[providers.lab]\napi = "chat"\nkey_env = "LAB_PASS"\n'
SAVED = [
    (encoding, newline)
    for encoding in ("utf-8", "utf-8-sig", "utf-16")
    for newline in ("\n", "\r\n")
]


@pytest.mark.parametrize(("encoding", "newline"), SAVED)
def test_files_as_editors_and_shells_save_them(config, encoding, newline):
    env = "LAB_PASS=first-$ecret#1\n# note\n\nexport OTHER_TOKEN = 'second secret' \n"
    config.path.write_text(TOML, encoding, newline=newline)
    config.env_path.write_text(env, encoding, newline=newline)
    assert config.settings.tables("providers")["lab"].texts("key_env") == ["LAB_PASS"]
    assert config.secret("LAB_PASS") == "first-$ecret#1"
    assert {"first-$ecret#1", "second secret"} <= set(config.known_secrets())


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"a = 1\nmodel = lab/qwen", "line 2"),
        (b'vault = "C:\\Users\\me\\Notes"', "single quotes"),
        ("model = “lab/qwen”".encode(), "straight quotes"),
        (TOML.encode("cp1252"), "UTF-8"),
    ],
)
def test_a_broken_file_names_the_way_out(config, content, error):
    config.path.write_bytes(content)
    with pytest.raises(ConfigError, match=error) as caught:
        config.settings.text("model")
    assert str(config.path) in str(caught.value)


def test_the_environment_wins_and_placeholders_are_no_secrets(config, monkeypatch):
    config.env_path.write_text("A_KEY=from-the-file\nB_KEY=ollama\n")
    monkeypatch.setenv("A_KEY", " from-the-shell\n")
    assert (config.secret("A_KEY"), config.secret("NO_SUCH_KEY")) == ("from-the-shell", "")
    assert {"from-the-file", "from-the-shell"} <= set(config.known_secrets())
    assert "ollama" not in config.known_secrets()


def test_the_order_in_which_a_vault_is_found(config, tmp_path, monkeypatch):
    for folder in ("configured", "around/.obsidian", "around/Deep", "variable", "given"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="--vault"):
        Config().find_vault()
    config.path.write_text(f"vault = '{tmp_path / 'configured'}'")
    assert config.find_vault().name == "configured"
    monkeypatch.chdir(tmp_path / "around/Deep")
    assert config.find_vault().name == "around"
    monkeypatch.setenv("VAULTOS_VAULT", str(tmp_path / "variable"))
    assert config.find_vault().name == "variable"
    assert config.find_vault(tmp_path / "given").name == "given"
    with pytest.raises(ConfigError, match="not a folder"):
        config.find_vault(tmp_path / "unmounted")


def test_each_vault_has_its_own_private_folder_outside_it(config, tmp_path):
    first, second = (config.data_folder(tmp_path / parent / "笔记") for parent in "ab")
    assert first != second
    assert sys.platform == "win32" or stat.S_IMODE(first.stat().st_mode) == 0o700
    with pytest.raises(ConfigError, match="inside the vault"):
        config.index_folder(tmp_path)


def test_config_toml_is_parsed_once_for_each_change(config, model, make_vault, monkeypatch):
    parsed, loads = [], tomllib.loads
    monkeypatch.setattr(tomllib, "loads", lambda text: parsed.append(text) or loads(text))
    model.script("One.", "Two.")
    agent = Agent(make_vault({"Tea.md": "Oolong."}).root)

    async def talk():
        async with agent:
            return [(await agent.ask(text)).text for text in ("First", "Second")]

    assert asyncio.run(talk()) == ["One.", "Two."]
    assert Config().settings.tables("providers")
    assert parsed.count(config.path.read_text()) == 1


def test_an_edit_of_the_same_size_and_time_is_seen(config):
    for name in ("one", "two", "one"):
        config.path.write_text(f'device = "{name}"')
        config.env_path.write_text(f"LAB_KEY={name}")
        for file in (config.path, config.env_path):
            os.utime(file, (1_800_000_000, 1_800_000_000))
        assert (Config().device, Config().secret("LAB_KEY")) == (name, name)


def test_changing_what_was_read_does_not_reach_the_next_reader(config):
    config.path.write_text('[plugins]\nenabled = ["tea"]')
    Config().settings.table("plugins").get("enabled").append("coffee")
    assert Config().settings.table("plugins").texts("enabled") == ["tea"]
