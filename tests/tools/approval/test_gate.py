import asyncio
from dataclasses import replace

import pytest

from tests.tools.desk import ESSAY, HOME, SOUL, Person, soul
from vaultos.agent.messages import ToolResult
from vaultos.tools.tool import ToolState
from vaultos.vault.edits.draft import Draft
from vaultos.vault.journal import Journal

WEB_PAGE = (ToolResult("1", "web_fetch", "A page", outside=True),)
FILES = {
    "Log.md": ESSAY,
    "Linked.md": "Text",
    "Diary.md": "---\nprivate: true\n---\n[[Linked]]\n",
    "Health/Scan.md": "Text",
    "Work/Plan.md": "Text",
    "AGENTS.md": ESSAY,
    "Agent/Settings.md": ESSAY,
    "Agent/Skills/bake/SKILL.md": ESSAY,
    f"{HOME}/MEMORY.md": ESSAY,
    f"{HOME}/Memory/Fact.md": ESSAY,
    "Agent/Profiles/ceo/SOUL.md": soul("deny: [Health]"),
    "Agent/Profiles/clerk/SOUL.md": soul("read: [Work]"),
}


def append(path):
    return "append_note", {"path": path, "text": "More."}


def move(path, to):
    return "move_note", {"path": path, "to": to}


ORDINARY = [
    ("write_note", {"path": "New", "content": "Text"}),
    ("edit_note", {"path": "Log", "old": "crop1", "new": "kale"}),
    append(f"{HOME}/Memory/Fact.md"),
    move("Log", "Old/Log"),
]
RISKY = [
    ("delete_note", {"path": "Log"}),
    ("edit_note", {"path": "Log", "old": ESSAY[:260], "new": ""}),
    ("write_note", {"path": f"{HOME}/Jobs/Daily", "content": "Text"}),
    append("Agent/Skills/bake/SKILL.md"),
    move(f"{HOME}/Memory/Fact.md", f"{HOME}/Jobs/"),
]
IN_EVERY_MODE = [append(f"{HOME}/MEMORY.md"), move("Linked", "Renamed")]
PERMISSIONS = [
    append(SOUL),
    append("agents"),
    append("Agent/Settings.md"),
    move("AGENTS.md", "Rules"),
    move("Health/Scan", "Scan"),
    move("Log", "Work/"),
    move("Work/Plan", "Plan"),
    move(f"{HOME}/Memory/Fact.md", "Fact"),
]
ASKED = {
    "always": ORDINARY + RISKY + IN_EVERY_MODE + PERMISSIONS,
    "risky": RISKY + IN_EVERY_MODE + PERMISSIONS,
    "never": IN_EVERY_MODE + PERMISSIONS,
}


@pytest.mark.parametrize("mode", ASKED)
def test_what_each_mode_asks_about(desk, mode):
    d = desk({**FILES, SOUL: soul(f"approval: {mode}")}, history=WEB_PAGE)
    before = d.files()
    for call in ASKED["always"]:
        name, arguments = call
        d.next_turn()
        if call in ASKED[mode]:
            d.change(person=(person := Person(says=False)))
            assert "declined" in d.refused(name, **arguments), call
            kind = "permissions" if call in PERMISSIONS else "change"
            assert [request.kind for request in person.asked] == [kind], call
        d.change(person=(person := Person(says=True)))
        assert d.ok(name, **arguments).startswith("Done"), call
        assert len(person.asked) == (call in ASKED[mode]), call
        assert d.files() != before
        Journal(d.vault, d.config).undo()
        assert d.files() == before


def test_pinned_memory_is_free_until_the_conversation_or_its_parent_reads_outside_text(desk):
    d = desk(FILES)
    assert d.ok("append_note", path=f"{HOME}/MEMORY.md", text="One").startswith("Done")
    d.change(parent=replace(d.context, history=WEB_PAGE))
    assert "pinned memory" in d.ok("write_note", path=f"{HOME}/USER.md", content="Two")
    assert f"{HOME}/USER.md" not in d.files()


def test_notes_beyond_the_scope_are_shown_to_the_person_and_never_to_the_model(desk):
    d = desk(FILES)
    waiting = d.call("move_note", path="Linked", to="Renamed")
    d.change(person=(person := Person()))
    done = asyncio.run(d.run("move_note", path="Linked", to="Renamed"))
    assert "Diary" in person.asked[0].detail
    assert "[[Renamed]]" in d.text("Diary.md")
    assert "Diary" not in repr((waiting, done))


def test_small_removals_add_up_within_a_turn_and_across_a_move(desk):
    d = desk({"Log.md": ESSAY}, person=(person := Person(says=False)))
    lines = ESSAY.splitlines(keepends=True)
    for line in lines[:5]:
        d.ok("edit_note", path="Log", old=line, new="")
    d.ok("move_note", path="Log", to="Book")
    d.refused("edit_note", path="Book", old=lines[5], new="")
    assert "most of a note" in person.asked[0].reason
    d.next_turn()
    d.ok("edit_note", path="Book", old=lines[5], new="")


@pytest.mark.parametrize(
    "old, new, asks",
    [
        (ESSAY, "".join(reversed(ESSAY.splitlines(keepends=True))), False),
        (ESSAY, ESSAY.replace("\n", " "), False),
        ("Buy green tea", "Buy black tea", False),
        ("明天下午修理自行车", "明天上午修理自行车", False),
        ("明天下午修理自行车", "明天", True),
        (ESSAY, "Something else entirely, and much longer. " * 50, True),
        (ESSAY, "", True),
    ],
)
def test_most_of_a_note_is_counted_in_words_lost(desk, old, new, asks):
    d = desk({"Log.md": old}, person=(person := Person()))
    d.ok("read_note", path="Log")
    d.ok("write_note", path="Log", content=new, overwrite=True)
    assert bool(person.asked) == asks


def test_a_note_made_in_this_turn_is_free_to_redo_until_the_person_writes_in_it(desk):
    d = desk({}, person=Person(says=False))
    d.ok("write_note", path="Draft", content="First try")
    d.ok("write_note", path="Draft", content="Second go", overwrite=True)
    d.type("Draft.md", ESSAY)
    d.refused("edit_note", path="Draft", old=ESSAY, new="Third")


def test_the_twenty_first_note_asks_even_when_delegates_write_at_once(desk):
    d = desk({}, person=(person := Person(says=False)))
    parent = d.context

    async def write(number):
        d.change(parent=parent, state=ToolState())
        return (await d.run("write_note", path=f"N{number}", content="Text")).result

    async def write_all():
        return await asyncio.gather(*map(write, range(22)))

    written = [result for result in asyncio.run(write_all()) if not result.is_error]
    assert (len(written), len(person.asked)) == (20, 2)
    d.ok("append_note", path=written[0].sources[0], text="Not another note")
    person.says = True
    d.ok("write_note", path="Approved", content="Text")
    d.ok("write_note", path="Within the next twenty", content="Text")
    assert len(person.asked) == 3


def test_a_move_counts_the_notes_whose_links_follow(desk):
    d = desk({"Hub.md": "Text", **{f"N{n}.md": "[[Hub]]" for n in range(20)}})
    assert "proposal" in d.ok("move_note", path="Hub", to="Centre")


@pytest.mark.parametrize(
    "link, target, path, kind",
    [
        ("Me.md", SOUL, "Me.md", "permissions"),
        ("Mine", HOME, "Mine/SOUL.md", "permissions"),
        ("AGENTS.md", "Log.md", "Log.md", "permissions"),
        ("Agent/Profiles/ceo/SOUL.md", "Log.md", "Log.md", "permissions"),
        ("Agent/Skills/bake", "Recipes", "Recipes/SKILL.md", "change"),
    ],
)
def test_a_symlink_in_either_direction_does_not_avoid_the_question(desk, link, target, path, kind):
    d = desk({"Log.md": ESSAY, "Recipes/SKILL.md": ESSAY}, person=(person := Person(says=False)))
    (d.vault.root / link).parent.mkdir(parents=True, exist_ok=True)
    (d.vault.root / link).symlink_to(d.vault.root / target)
    d.refused("append_note", path=path, text="More.")
    assert [request.kind for request in person.asked] == [kind]


@pytest.mark.parametrize(
    "path", [f"{HOME}/Proposals/P", f"{HOME}/sessions/S", "Health/New", ".obsidian/x", "Diary"]
)
def test_nobody_is_asked_about_what_the_scope_forbids(desk, path):
    d = desk({**FILES, SOUL: soul("approval: always", "deny: [Health]")}, person=Person())
    d.refused("write_note", path=path, content="Text", overwrite=True)
    assert not d.context.person.asked


def test_typing_while_the_question_is_open_is_never_lost(desk):
    d = desk({"Log.md": ESSAY, SOUL: soul("approval: always")})
    d.change(person=Person(meanwhile=lambda: d.type("Log.md", "Mine.\n" + d.text("Log.md"))))
    d.ok("edit_note", path="Log", old="crop9", new="kale")
    assert d.call("delete_note", path="Log").is_error
    assert d.text("Log.md") == "Mine.\nMine.\n" + ESSAY.replace("crop9", "kale")


def test_a_call_that_is_run_again_writes_and_asks_once(desk):
    d = desk({"Log.md": "Start\n", SOUL: soul("approval: always")}, person=(person := Person()))
    for call_id in ("a", "a", "b"):
        assert "Done" in d.ok("append_note", call_id=call_id, path="Log", text="More.")
    assert d.text("Log.md").count("More.") == len(person.asked) == 2


def test_a_dry_run_reads_its_edits_back_and_writes_and_asks_nothing(desk):
    d = desk({"Log.md": ESSAY, "Old.md": "Text"}, person=Person())
    d.change(vault=Draft(d.vault.root, d.context.profile.scope))
    before = d.files()
    d.ok("edit_note", path="Log", old="crop1", new="kale")
    d.ok("move_note", path="Log", to="Book")
    assert "kale" in d.ok("read_note", path="Book")
    assert "would ask" in d.ok("delete_note", path="Old")
    assert {change.kind for change in d.context.vault.plan().changes} == {"move", "delete"}
    assert d.files() == before
    assert not (d.context.person.asked or d.proposals.all() or Journal(d.vault, d.config).history())
