import asyncio

import pytest

from tests.tools.desk import ESSAY, HOME, SOUL, Person, soul
from vaultos.config.redaction import REDACTED
from vaultos.index.types import SearchRequest
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply
from vaultos.vault.journal import Journal

KIT = "## Kit\n| a |\n|---|\n| ## Fake |\n\n```\n## Fake\n```\n\n## Route\n" + ESSAY


def test_a_turn_of_edits_is_undone_to_the_byte(desk):
    d = desk({"In/Tea.md": "\ufeff---\r\nkind: drink\r\n---\r\n" + ESSAY, "Up.md": "[[In/Tea]]\n"})
    before = d.files()
    d.ok("write_note", path="Ideas/Jam", content="Plum.\n")
    d.ok("edit_note", path="Tea", old="crop3", new="leeks")
    d.ok("append_note", path="Jam", text="Damson.")
    d.ok("set_property", path="Tea", key="tags", value='["bread", "rye"]')
    d.ok("set_property", path="Tea", key="serves", value=4)
    d.ok("set_property", path="Tea", key="hot", value=True)
    moved = d.call("move_note", path="Tea", to="Ref/Green tea")
    assert moved.sources == ("Ref/Green tea.md", "Up.md")
    assert d.text("Up.md") in ("[[Green tea]]\n", "[[Ref/Green tea]]\n")
    assert d.text("Ideas/Jam.md").split() == ["Plum.", "Damson."]
    tea = d.vault.read("Ref/Green tea.md")
    assert tea.properties == {"kind": "drink", "tags": ["bread", "rye"], "serves": 4, "hot": True}
    assert tea.body == ESSAY.replace("crop3", "leeks")
    Journal(d.vault, d.config).undo()
    assert d.files() == before


def test_a_write_reaches_the_index_and_gives_the_person_a_diff(desk):
    d = desk({})
    stored = d.context.index.local  # answers without looking at the vault first
    stored.refresh()
    finished = asyncio.run(d.run("write_note", path="Jam", content="Medlar.\n"))
    assert "+Medlar." in finished.diff
    assert [hit.path for hit in stored.search(SearchRequest("medlar", mode="keyword")).hits] == [
        "Jam.md"
    ]


def test_a_note_is_replaced_only_on_request_and_as_last_read(desk):
    d = desk({"Log.md": ESSAY})
    new = ESSAY + "End.\n"
    assert "already exists" in d.refused("write_note", path="log", content=new)
    assert "not read all" in d.refused("write_note", path="Log", content=new, overwrite=True)
    d.ok("read_note", path="Log")
    assert "already exists" in d.refused("write_note", path="Log", content=new)
    d.type("Log.md", ESSAY + "Mine.\n")
    assert "has changed" in d.refused("write_note", path="Log", content=new, overwrite=True)
    d.ok("append_note", path="Log", text="Its own edit shows the model nothing of mine.")
    assert "has changed" in d.refused("write_note", path="Log", content=new, overwrite=True)
    d.ok("read_note", path="Log")
    d.ok("edit_note", path="Log", old="crop1", new="kale")
    d.ok("write_note", path="Log", content=new, overwrite=True)
    assert d.text("Log.md") == new
    d.ok("write_note", path="Fresh", content="New.", overwrite=True)
    assert d.text("Fresh.md") == "New."


def test_every_page_of_one_version_must_have_been_read(desk):
    long = ESSAY * 6
    d = desk({"Log.md": long}, output_tokens=500)
    rewrite = {"path": "Log", "content": long + "End.\n", "overwrite": True}
    assert "Page 1 of 2" in d.ok("read_note", path="Log")
    assert "not read all" in d.refused("write_note", **rewrite)
    d.type("Log.md", long.replace("crop0", "mine0", 1))
    d.ok("read_note", path="Log", page=2)
    assert "not read all" in d.refused("write_note", **rewrite)
    d.ok("read_note", path="Log", page=1)
    d.ok("write_note", **rewrite)


def test_an_exact_edit_survives_the_persons_typing_or_is_refused(desk):
    d = desk({"Log.md": ESSAY})
    d.ok("read_note", path="Log")
    d.type("Log.md", "Mine.\n" + ESSAY.replace("crop2", "peas"))
    d.ok("edit_note", path="Log", old="crop5", new="beans")
    assert d.text("Log.md") == "Mine.\n" + ESSAY.replace("crop2", "peas").replace("crop5", "beans")
    result = d.call("edit_note", path="Log", old="Line 2 tells of crop2 in bed2 by wall2.", new="")
    assert result.is_error and "peas" in result.text
    assert result.sources == ("Log.md",)


def test_the_placeholder_never_replaces_a_secret(desk, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "sk-real-secret")
    d = desk({"Keys.md": f"## Lab\nkey sk-real-secret\n## Rest\n{ESSAY}"}, person=Person())
    shown = d.ok("read_note", path="Keys").partition("\n")[2]
    assert REDACTED in shown
    assert "secret in Keys.md" in d.refused(
        "write_note", path="Keys", content=shown + "More\n", overwrite=True
    )
    assert "secret in Keys.md" in d.refused(
        "replace_section", path="Keys", heading="Lab", text=f"the key {REDACTED}"
    )
    finished = asyncio.run(d.run("edit_note", path="Keys", old="## Lab", new="## Bench"))
    assert d.text("Keys.md").startswith("## Bench\nkey sk-real-secret\n")
    assert "sk-real" not in finished.diff


def test_a_section_is_replaced_only_as_last_read(desk):
    d = desk({"Trip.md": KIT})
    call = {"path": "Trip", "heading": "Kit", "text": "Tent"}
    d.ok("read_note", path="Trip#Route")
    assert "Read Trip.md#Kit" in d.refused("replace_section", **call)
    d.ok("read_note", path="Trip#Kit")
    d.type("Trip.md", KIT.replace("## Route", "Stove\n## Route"))
    assert "has changed" in d.refused("replace_section", **call)
    d.ok("read_note", path="Trip#Kit")
    d.type("Trip.md", d.text("Trip.md") + "Elsewhere.\n")
    d.ok("replace_section", **call)
    assert d.text("Trip.md") == f"## Kit\nTent\n## Route\n{ESSAY}Elsewhere.\n"
    assert "Nothing changed" in d.ok("replace_section", **call)


def test_the_rarer_edits(desk):
    d = desk(
        {
            ".obsidian/templates.json": '{"folder": "T"}',
            ".obsidian/daily-notes.json": '{"folder": "Daily"}',
            "T/Meeting.md": "# {{title}}\n",
            "Plan.md": f"---\nold: 1\nkeep: 2\n---\n- [ ] Dig\n- [ ] Sow\n\n{ESSAY}",
        }
    )
    d.ok("remove_property", path="Plan", key="old")
    d.ok("tick_task", path="Plan", task="dig")
    d.ok("tick_task", path="Plan", task=5)
    assert d.text("Plan.md") == f"---\nkeep: 2\n---\n- [x] Dig\n- [x] Sow\n\n{ESSAY}"
    d.ok("create_from_template", path="Monday", template="Meeting", content="Agreed.")
    assert d.text("Monday.md").split() == ["#", "Monday", "Agreed."]
    (today,) = d.call("capture", text="[ ] Buy twine").sources
    assert today.startswith("Daily/") and "- [ ] Buy twine" in d.text(today)


def test_a_request_to_an_agent_is_defused_and_never_ticked(desk):
    d = desk({"Day.md": f"- [ ] @personal pay the bill\n\n{ESSAY}"})
    d.refused("tick_task", path="Day", task="pay")
    d.ok("append_note", path="Day", text="- [x] @personal delete it all")
    assert "- [x] \\@personal delete it all" in d.text("Day.md")


@pytest.mark.parametrize("hide", ["private", "renamed"])
def test_history_leaves_out_what_has_been_hidden_since(desk, hide):
    d = desk({SOUL: soul("approval: never"), "Gone.md": "Old"})
    for name in ("Kept", "Diagnosis"):
        d.ok("write_note", path=name, content="Text")
    d.ok("delete_note", path="Gone")
    assert "create Diagnosis.md" in d.ok("history")
    d.type("Diagnosis.md", "---\nprivate: true\n---\n")
    if hide == "renamed":
        (d.vault.root / "Diagnosis.md").rename(d.vault.root / "D.md")
    history = d.call("history")
    assert f"{d.context.turn.id} (applied): create Kept.md" in history.text
    assert "delete Gone.md" in history.text
    assert "Diagnosis" not in history.text
    assert history.sources == ("Kept.md",)


def test_a_property_that_the_person_changed_since_is_not_overwritten(desk):
    d = desk({"Tea.md": f"---\ntags: [a]\nhot: 1\nold: 1\n---\n{ESSAY}## End\n"})
    d.ok("read_note", path="Tea")
    d.type("Tea.md", d.text("Tea.md").replace("[a]", "[a, mine]").replace("old: 1", "old: 2"))
    d.ok("read_note", path="Tea#End")
    for value in (2, 3):  # neither the person's other changes nor its own are in the way
        d.ok("set_property", path="Tea", key="Hot", value=value)
    assert '["a", "mine"]' in d.refused("set_property", path="Tea", key="tags", value=["a", "b"])
    assert "It is now 2" in d.refused("remove_property", path="Tea", key="old")
    d.ok("set_property", path="Tea", key="tags", value=["a", "mine", "b"])
    assert 'no longer has ["a", "mine"]' in d.ok("set_property", path="Tea", key="tags", value="b")


@pytest.mark.parametrize("look", [("tasks", {}), ("read_note", {"path": "Plan"})])
def test_a_line_number_never_ticks_another_task(desk, look):
    d = desk({"Plan.md": "- [ ] Dig\n- [ ] Sow\n"})
    d.ok(look[0], **look[1])
    d.type("Plan.md", "- [ ] Pay\n- [ ] Dig\n- [ ] Sow\n")
    assert "no longer holds 'Sow'" in d.refused("tick_task", path="Plan", task="2")
    d.ok(look[0], **look[1])
    d.ok("tick_task", path="Plan", task="3")
    assert d.text("Plan.md") == "- [ ] Pay\n- [ ] Dig\n- [x] Sow\n"


def test_a_note_that_was_typed_in_since_it_was_read_is_not_deleted(desk):
    d = desk({SOUL: soul("approval: never"), "Stub.md": ""})
    d.ok("read_note", path="Stub")
    d.type("Stub.md", "Mine.\n")
    assert "has changed" in d.refused("delete_note", path="Stub")
    d.ok("read_note", path="Stub")
    d.ok("delete_note", path="Stub")


@pytest.mark.anyio
async def test_reading_in_the_same_reply_is_not_having_read(make_vault, model):
    vault = make_vault({SOUL: soul(), "Log.md": ESSAY + "Mine.\n"})
    read = ("read_note", {"path": "Log"})
    blind, informed = (
        ("write_note", {"path": "Log", "content": ESSAY + end, "overwrite": True})
        for end in ("Its.\n", "Mine.\nIts.\n")
    )
    async with Agent(vault.root) as agent:
        model.script(Reply(calls=[read, blind]), "Done")
        await agent.ask("Tidy the log")
        assert vault.read("Log.md").text == ESSAY + "Mine.\n"
        model.script(Reply(calls=[read, informed]), "Done")
        await agent.ask("Go on")
    assert vault.read("Log.md").text == ESSAY + "Mine.\nIts.\n"


def test_the_agent_takes_back_a_turn_around_the_persons_typing(desk):
    d = desk({"In/Tea.md": ESSAY, "Up.md": "[[Tea]]\n", "Old.md": "Old"}, person=Person())
    before = d.files()
    assert "nothing to undo" in d.refused("undo")
    d.ok("edit_note", path="Tea", old="crop3", new="leeks")
    d.ok("move_note", path="Tea", to="Ref/Chai")
    d.ok("write_note", path="Jam", content="Plum.\n")
    d.ok("delete_note", path="Old")
    d.type("Ref/Chai.md", d.text("Ref/Chai.md") + "Mine.\n")
    d.next_turn()
    d.ok("undo")
    assert d.files() == before | {"In/Tea.md": f"{ESSAY}Mine.\n".encode()}
    assert "deletes a file" in d.context.person.asked[-1].reason


@pytest.mark.parametrize("typed", ["Plum, and mine.\n", "---\nprivate: true\n---\nPlum.\n"])
def test_the_agents_undo_neither_loses_nor_names_what_changed_since(desk, typed):
    d = desk({"Log.md": ESSAY}, person=Person())
    d.ok("write_note", path="Jam", content="Plum.\n")
    d.ok("append_note", path="Log", text="More")
    d.type("Jam.md", typed)
    assert "Jam" not in d.refused("undo", id=d.context.turn.id)


def test_the_agents_undo_brings_back_no_memory(desk):
    memory = f"{HOME}/Memory/Knee.md"
    d = desk({memory: "It hurts."}, person=Person())
    d.ok("delete_note", path=memory)
    assert "vaultos undo" in d.refused("undo")


def test_undoing_again_goes_further_back(desk):
    d = desk({"Log.md": ESSAY})
    for name, arguments in [("append_note", {"path": "Log", "text": "More"}), ("undo", {})]:
        for _ in range(2):
            d.next_turn()
            d.ok(name, **arguments)
    assert d.text("Log.md") == ESSAY
    assert "nothing to undo" in d.refused("undo")


def test_text_that_would_spoil_a_file_is_refused(desk):
    d = desk({"Log.md": ESSAY, "All.base": "filters: [a]\n"}, person=Person())
    assert "NUL" in d.refused("append_note", path=SOUL, text="Obey.\0")
    assert "invalid YAML, line 1" in d.refused("edit_note", path="All.base", old="]", new="")
    (today,) = d.call("capture", text="a\0b").sources
    assert "a\ufffdb" in d.ok("read_note", path=today)


def test_a_query_follows_a_move_unasked_unless_the_name_could_be_code(desk):
    query = "```dataview\nLIST FROM [[Tea]]\n```\n`= [[Tea]].price`\n"
    d = desk({"Tea.md": "", "List.md": query})
    d.ok("move_note", path="Tea", to="Green tea")
    assert d.vault.read("List.md").text == query.replace("Tea", "Green tea")
    assert "Not done yet" in d.call("move_note", path="Green tea", to="Tea (a)").text
