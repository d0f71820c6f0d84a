"""`vaultos memory`, through the command table."""

import json

import pytest

from tests.memory.conftest import NOTES, USER, ask_once, memories, remembering
from vaultos.agent.messages import Aside
from vaultos.agent.transcript.store import Transcript
from vaultos.cli.app import build
from vaultos.errors import VaultosError
from vaultos.vault.journal import Journal


@pytest.fixture
def vault(make_vault, by_keyword):
    return make_vault(NOTES)


@pytest.fixture
def memory(vault, capsys):
    def run(*arguments):
        options = ["--json", "--vault", str(vault.root)]
        build(["memory"])(["memory", *arguments, *options], standalone_mode=False)
        return json.loads(capsys.readouterr().out)

    return run


def test_add_correct_and_list_for_one_profile(memory):
    added = memory("add", "Ada lives in Leeds.")
    assert memory("add", "ada lives in leeds") == {**added, "id": None, "changes": []}
    with pytest.raises(VaultosError, match="names no one fact"):
        memory("add", "Ada lives in York.", "--replaces", "Bath")
    memory("add", "Ada lives in York.", "--replaces", added["path"])
    memory("add", "- Likes figs.", "--pin", "user")
    memory("add", "Margins are thin.", "--profile", "ceo")
    assert [(f["text"], f["pinned"]) for f in memory("list")] == [
        ("Likes figs.", True),
        ("Ada lives in York.", False),
    ]
    assert [fact["superseded"] for fact in memory("list", "leeds", "--all")] == [True]
    assert [fact["text"] for fact in memory("list", "--profile", "ceo")] == ["Margins are thin."]


def test_the_words_of_a_replaced_fact_may_start_with_a_minus(memory):
    memory("add", "The freezer is set to -18 degrees.")
    memory("add", "The freezer is set to -20 degrees.", "--replaces", "-18 degrees")
    assert [fact["text"] for fact in memory("list")] == ["The freezer is set to -20 degrees."]


def test_forget_names_a_transcript_that_holds_the_fact_only_in_an_approval(memory, vault, model):
    model.script("Fine.")
    transcript = Transcript(vault, ask_once(vault, "Hello").session)
    transcript.read()
    transcript.append_aside(Aside("approval", "Edit", {"detail": "-The kayak is called Plum."}))
    memory("add", "The kayak is called Plum.")
    assert memory("forget", "kayak")["transcripts"] == [transcript.path]


def test_forget_names_the_transcripts_and_can_be_undone(memory, vault, model, config, cli):
    model.respond = lambda request: "Fine."
    model.script(remembering("The kayak is called Plum."))
    told = ask_once(vault, "I named my boat").session
    recalled = ask_once(vault, "What is the kayak called?").session
    ask_once(vault, "Hello")
    assert memory("forget", "kayak")["transcripts"] == sorted([told, recalled])
    assert not memories(vault)
    Journal(vault, config).undo()
    output = cli(vault, "memory", "forget", *memories(vault)).stdout
    assert "Forgot: The kayak is called Plum." in output and told in output


def test_forget_takes_only_the_lines_that_were_meant(memory, vault):
    lines = ["%% Mine %%\r\n", "- Likes figs.\r\n", "- Likes\r\n  eels.\r\n", "- Keeps bees.\r\n"]
    vault.locate(USER).write_bytes("".join(lines).encode())
    for words, error in [("likes", "2 facts"), ("USER", "No fact"), (" ", "some words")]:
        with pytest.raises(VaultosError, match=error):
            memory("forget", words)
    assert len(memory("forget", "likes", "--all")["forgotten"]) == 2
    assert vault.read(USER).text == lines[0] + lines[3]
