"""USER.md and MEMORY.md in the prompt."""

import json
from contextlib import closing

import pytest

from tests.memory.conftest import USER, ask_once, remembering
from tests.tools.desk import HOME, SOUL
from vaultos.agent import tokens
from vaultos.agent.messages import Prefix
from vaultos.agent.transcript.store import Transcript
from vaultos.index.local import LocalIndex
from vaultos.memory.ledger import Ledger, saved_row
from vaultos.profiles.manage import plan_init
from vaultos.profiles.profile import load_profile
from vaultos.testing.model_server import Reply
from vaultos.vault.vault import Vault

pytestmark = pytest.mark.usefixtures("by_keyword")


def system(model):
    return model.requests[-1].messages[0]["content"]


@pytest.mark.parametrize("edited", [USER, SOUL])
def test_own_writes_wait_for_the_restart_that_a_hand_edit_causes(vault, model, edited):
    vault.locate(USER).write_text("- Likes figs.\n")
    model.respond = lambda request: "Fine."
    model.script(remembering("Plays the oboe.", pin="user"))
    session = ask_once(vault, "Hello").session
    model.script(Reply(calls=[("append_note", {"path": USER, "text": "- Keeps bees."})]))
    ask_once(vault, "Hello from another conversation")
    assert "oboe" in system(model)
    ask_once(vault, "Who keeps bees?", resume=session)
    assert "figs" in system(model) and "oboe" not in system(model) and "bees" not in system(model)
    recalled = model.requests[-1].messages[-1]["content"]
    assert "Keeps bees." in recalled and "figs" not in recalled and "%%" not in recalled

    vault.locate(edited).write_text(vault.read(edited).text + "- Hates eels.\n")
    ask_once(vault, "Hello", resume=session)
    assert all(word in system(model) for word in ("figs", "oboe", "bees", "eels"))
    assert sum(isinstance(entry, Prefix) for entry in Transcript(vault, session).read()) == 2


def test_a_note_overfilled_by_hand_is_left_alone_and_the_rest_is_recalled(vault, model, config):
    config.path.write_text(model.config(context_window=16_000))
    lines = [f"- Shelf {n} holds box {n}.\n" for n in range(400)] + [
        "- The kayak is called Plum.\n"
    ]
    vault.locate(USER).write_text("".join(lines))
    vault.locate(f"{HOME}/MEMORY.md").write_text("- Money is in pounds.\n")
    model.script("Plum.")
    ask_once(vault, "What is the kayak called?")
    pinned = system(model).partition("# About the person")[2]
    assert "Shelf 0 " in pinned and "pounds" in pinned and tokens.count(pinned) <= 1020
    assert "Plum" not in pinned and "called Plum" in model.requests[-1].messages[-1]["content"]
    assert vault.read(USER).text == "".join(lines)


def test_pinned_memory_keeps_to_its_budget(vault, model):
    model.respond = lambda request: "Fine."
    ask_once(vault, "Hello")
    before = system(model)
    for name in ("USER.md", "MEMORY.md"):
        vault.locate(f"{HOME}/{name}").write_text("- A shelf holds a box.\n" * 1000)
    ask_once(vault, "Hello")
    assert 1400 < tokens.count(system(model).removeprefix(before)) <= 1520


@pytest.mark.full
@pytest.mark.parametrize("profile", ["personal", "ceo"])
def test_ten_thousand_memories_and_500_skills_cost_a_turn_little(
    make_vault, model, config, monkeypatch, profile
):
    vault, home = make_vault({}), f"Agent/Profiles/{profile}"
    make_vault({change.path: change.after for change in plan_init(vault).changes})
    facts = {f"{home}/Memory/{n}.md": f"Shelf {n} holds box {n + 20_000}." for n in range(10_000)}
    skill = "---\nname: form-{0}\ndescription: Files tax form {0}, with all that it needs.\n---\n"
    make_vault(facts | {f"Agent/Skills/form-{n}/SKILL.md": skill.format(n) for n in range(500)})
    ledger = Ledger(vault, config, load_profile(vault, config, profile))
    ledger.add(*(saved_row(fact, path) for path, fact in facts.items()))
    model.respond = lambda request: "Fine."
    read, read_bytes = set(), Vault.read_bytes
    with closing(LocalIndex(vault, config)) as index:
        index.update(vectors=False)
        monkeypatch.setattr(
            Vault, "read_bytes", lambda v, path, *a: read.add(path) or read_bytes(v, path, *a)
        )
        ask_once(vault, "Which box does shelf 7654 hold?", profile=profile, index=index)
    request = model.requests[-1]
    assert len(system(model) + json.dumps(request.body["tools"])) <= 10_000
    assert "box 27654" in request.messages[-1]["content"]
    assert 10 < len(read) < 100


def test_a_run_of_percent_signs_hides_no_part_of_a_pinned_fact(vault, model):
    model.respond = lambda request: "Fine."
    model.script(remembering("Marks drafts with %%% and never deletes them.", pin="user"))
    ask_once(vault, "Hello")
    ask_once(vault, "Hello from another conversation")
    assert "never deletes them" in system(model)
