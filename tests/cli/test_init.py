import io
import json
import sys

import pytest

from tests.providers import pages
from vaultos.cli.app import run
from vaultos.profiles.profile import load_profile
from vaultos.testing.model_server import ModelServer


def test_init_adds_both_profiles_and_overwrites_nothing(make_vault, cli, config):
    mine = "Agent/Profiles/ceo/SOUL.md"
    vault = make_vault({mine: "My own words", "Tea.md": "Oolong"})
    created = json.loads(cli(vault, "init", "--json").stdout)["created"]
    assert sorted(vault.files()) == sorted([*created, mine, "Tea.md"])
    assert load_profile(vault, config, "ceo").identity == "My own words"
    assert load_profile(vault, config).name == "personal"
    files = vault.files()
    assert "Nothing was changed" in cli(vault, "init").stdout and vault.files() == files


@pytest.fixture
def ollama(config):
    with ModelServer() as server:
        server.pages = pages.ollama(ids=["qwen3:latest"])
        config.path.write_text(server.config(name="ollama"))
        yield server


def test_a_running_ollamas_model_is_offered_first(make_vault, config, ollama, monkeypatch, capsys):
    vault = make_vault({"Tea.md": "Oolong"})
    monkeypatch.setattr(sys, "stdin", io.StringIO("olama/qwen3\n\n"))
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert run(["init", "--vault", str(vault.root)]) == 0
    out, told = capsys.readouterr()
    assert "ollama/qwen3:latest  (16,384 tokens, tools)" in out
    assert "Did you mean ollama/qwen3" in told
    assert load_profile(vault, config).model == "ollama/qwen3:latest"


def test_without_a_terminal_local_models_are_only_named(make_vault, config, ollama, command):
    vault = make_vault({"Tea.md": "Oolong"})
    assert "On this computer: ollama/qwen3:latest" in command(vault, "init").stderr
    assert not load_profile(vault, config).model
    assert "ollama pull" not in command(vault, "init", "--model", "ollama/qwen3").stderr
    assert "ollama pull gemma" in command(vault, "init", "--model", "ollama/gemma").stderr


def test_a_model_can_be_named_and_changed(make_vault, config, command):
    vault = make_vault({"Tea.md": "Oolong"})
    assert "Did you mean" in command(vault, "init", "--model", "antropic/a", code=1).stderr
    assert list(vault.files()) == ["Tea.md"]
    assert "ANTHROPIC_API_KEY" in command(vault, "init", "--model", "anthropic/a").stderr
    assert load_profile(vault, config).model == "anthropic/a"
    command(vault, "init", "--model", "ollama/qwen3", "--json")
    assert load_profile(vault, config).model == "ollama/qwen3"


@pytest.mark.parametrize(("typed", "code"), [("\n", 2), ("y\nnone\n", 0)])
def test_a_folder_that_may_be_no_vault_is_asked_about(make_vault, monkeypatch, capsys, typed, code):
    folder = make_vault({"README.md": "A project"}).root
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert run(["init"]) == code
    assert "Is it your vault?" in capsys.readouterr().out
    assert (folder / "Agent").exists() == (code == 0)


def test_conversations_held_before_it_move_into_the_vault(make_vault, config, model, command):
    vault = make_vault({"Tea.md": "Oolong"})
    model.script("Ninety degrees.", "Three minutes.")
    command(vault, "ask", "How hot?")
    assert "from this device into the vault" in command(vault, "init").stdout
    assert not list(config.data_folder(vault.root).glob("Agent/**/*.md"))
    command(vault, "ask", "--continue", "How long?")
    assert "Ninety degrees." in model.requests[-1].raw
    (transcript,) = vault.root.glob("Agent/Profiles/personal/Sessions/*/*.md")
    assert "Three minutes." in transcript.read_text()


def test_a_move_that_was_cut_short_is_finished_and_overwrites_nothing(make_vault, config, command):
    same, other = (f"Agent/Profiles/personal/Sessions/2026-01/{name}.md" for name in "AB")
    vault = make_vault({same: "Copied", other: "The vault's"})
    device = config.data_folder(vault.root)
    (device / same).parent.mkdir(parents=True)
    (device / same).write_text("Copied")
    (device / other).write_text("The device's")
    assert json.loads(command(vault, "init", "--json").stdout)["moved"] == [same]
    assert not (device / same).exists() and vault.read(same).text == "Copied"
    assert (device / other).read_text() == "The device's"
    assert vault.read(other).text == "The vault's"
