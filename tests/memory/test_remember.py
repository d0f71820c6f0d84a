"""Saving, repeating and correcting a fact."""

import pytest

from tests.memory.conftest import MEMORY, USER, memories
from tests.tools.desk import Desk
from vaultos.agent.messages import ToolResult
from vaultos.vault.edits.draft import Draft
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.settings import local_now

pytestmark = pytest.mark.usefixtures("by_keyword")

LEEDS, YORK = "Ada lives in Leeds.", "Ada lives in York."
HISTORY = f"{MEMORY}/Superseded"


def in_conversation(desk, name):
    session = f"{desk.context.profile.folder}/Sessions/{name}.md"
    desk.type(session, "## You\nHello\n")
    desk.change(turn=Turn("test", "turn", "personal", session))
    return session


def test_a_fact_is_a_dated_note_that_links_to_its_source(desk, vault):
    session = in_conversation(desk, "Monday")
    desk.ok("remember", fact=LEEDS)
    ((path, body),) = memories(vault).items()
    note = vault.read(path)
    assert body == LEEDS and str(note.get("created")) == f"{local_now(vault):%Y-%m-%d}"
    assert vault.find(note.get("source")) == session and "Leeds" not in path


def test_a_repeat_merges_and_adds_its_source(desk, vault):
    for name, fact in [("Monday", LEEDS), ("Friday", " ada lives  in LEEDS"), ("Friday", LEEDS)]:
        in_conversation(desk, name)
        desk.ok("remember", fact=fact)
    (path,) = memories(vault)
    assert vault.read(path).get("source") == ["[[Monday]]", "[[Friday]]"]


@pytest.mark.parametrize(
    "pair",
    [
        (LEEDS, YORK),
        ("Ada owes Max 5 pounds.", "Max owes Ada 5 pounds."),
        ("The freezer is set to -18.", "The freezer is set to 18."),
        ("Ada is allergic to nuts.", "Ada is not allergic to nuts."),
        ("我女儿住在北京。", "我女儿住在上海。"),
    ],
)
def test_similar_facts_are_both_kept_and_the_model_is_shown_the_first(desk, vault, pair):
    desk.ok("remember", fact=pair[0])
    assert pair[0] in desk.ok("remember", fact=pair[1])
    assert sorted(memories(vault).values()) == sorted(pair)


@pytest.mark.parametrize("how", ["words", "part", "link", "afterwards"])
def test_a_correction_keeps_the_old_fact_as_history(desk, vault, config, how):
    desk.ok("remember", fact=LEEDS)
    (old,) = memories(vault)
    desk.type("Ada.md", f"See [[{old[:-3]}]].\n")
    if how == "afterwards":
        desk.ok("remember", fact=YORK)
    before = memories(vault)
    desk.next_turn()
    name = {"part": "in Leeds", "link": f"[[{old.rpartition('/')[2][:-3]}]]"}.get(how, LEEDS)
    desk.ok("remember", fact=YORK, replaces=name)
    ((new, body),), ((kept, was),) = memories(vault).items(), memories(vault, HISTORY).items()
    assert (body, was) == (YORK, LEEDS) and vault.find(vault.read(kept).get("superseded_by")) == new
    assert vault.find(vault.read("Ada.md").links[0].target) == kept and not desk.proposals.all()
    Journal(vault, config).undo()
    assert memories(vault) == before and not memories(vault, HISTORY)


@pytest.mark.parametrize("name", ["Ada", "Ada lives", "[[Tea]]", "something else"])
def test_a_vague_correction_supersedes_nothing(desk, vault, name):
    desk.ok("remember", fact=LEEDS)
    desk.ok("remember", fact="Ada lives for cricket.")
    assert "none was replaced" in desk.ok("remember", fact=YORK, replaces=name)
    assert len(memories(vault)) == 3 and vault.can_read("Tea.md")


@pytest.mark.parametrize("path", [USER, f"{MEMORY}/Family.md"])
def test_a_correction_changes_one_line_of_a_list(desk, vault, path):
    text = "\ufeff# Family\r\n- Max plays the oboe.\r\n- {} %% mine %%\r\n- Eve is two.\r\n"
    desk.type(path, text.format(LEEDS))
    desk.ok("remember", fact=YORK, replaces=LEEDS)
    assert desk.text(path) == text.format(YORK)
    assert list(memories(vault, HISTORY).values()) == [LEEDS]


def test_what_does_not_fit_the_pinned_budget_goes_to_memory(desk, vault):
    desk.change(output_tokens=30)
    told = [f"The person keeps {n} hens in the coop by the gate." for n in range(5)]
    replies = [desk.ok("remember", fact=fact, pin="user") for fact in told]
    pinned = [fact for fact in told if fact in desk.text(USER)]
    assert pinned == told[:2] and sorted(memories(vault).values()) == told[2:]
    assert "full" in replies[-1]
    assert "Already" in desk.ok("remember", fact=told[0], pin="user")


def test_pinning_after_outside_text_waits_for_approval(desk, vault):
    desk.change(history=[ToolResult("", "web_fetch", "", outside=True)])
    assert "proposal" in desk.ok("remember", fact=LEEDS, pin="user")
    assert not vault.can_read(USER)


@pytest.mark.parametrize("fact", ["---\nprivate: true\n---\nx y", "a/b: c? %% d", "# CON", "9 9"])
def test_any_text_stays_text(desk, vault, fact):
    desk.ok("remember", fact=fact)
    assert "Already" in desk.ok("remember", fact=fact)
    (path,) = memories(vault)
    assert set(vault.read(path).properties) == {"created", "source"}


def test_bad_facts_are_refused_and_secrets_left_out(vault, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-4f9a8b7c6d5e")
    desk = Desk(vault)
    assert "empty" in desk.refused("remember", fact=" \n")
    assert "note" in desk.refused("remember", fact="word " * 500)
    desk.ok("remember", fact="The shop key is sk-4f9a8b7c6d5e")
    assert not any(b"4f9a8b7c6d5e" in data for data in desk.files().values())


def test_a_dry_run_writes_nothing(desk, vault):
    before = desk.files()
    desk.change(vault=Draft(vault.root, desk.context.vault.scope))
    assert "dry run" in desk.ok("remember", fact=LEEDS) and desk.files() == before


def test_a_vault_without_agent_needs_init(make_vault):
    desk = Desk(make_vault({"Note.md": "Text"}))
    assert "vaultos init" in desk.refused("remember", fact=LEEDS)
