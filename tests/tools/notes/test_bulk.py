import json

from tests.tools.desk import ESSAY, SOUL, Person, soul

WORK = {f"Log/{n}.md": f"Day {n} #work\n\n{ESSAY}" for n in range(33)}


def test_a_tag_in_33_notes_is_one_approval_and_one_undo(desk, command):
    person = Person()
    d = desk({**WORK, "Bad.md": "---\ntags: [work\n---\n"}, person=person)
    before = d.files()
    result = d.call("rename_tag", old="#work", new="#job")
    (asked,) = person.asked
    assert asked.title == "Rename #work to #job in 33 notes" and "Bad.md" in asked.reason
    assert asked.overview == "Edited: 33 files\n     33  Log/\nEdits: 33\n     33  #work → #job"
    assert asked.detail.count("\n+Day") == 33
    assert result.text.startswith("Done: Rename #work to #job in 33 notes.\nSkipped")
    assert len(result.text) < 250 and set(result.sources) == {*WORK, "Bad.md"}
    command(d.vault, "undo")
    assert d.files() == before


def test_with_nobody_to_ask_it_is_one_proposal_which_merges_with_later_typing(desk, command):
    d = desk(WORK)
    assert "It waits as a proposal" in d.ok("rename_tag", old="work", new="job")
    (proposal,) = d.proposals.waiting()
    note = d.text(proposal.path)
    assert note.index("33  #work → #job") < note.index("```diff")
    assert "33  #work → #job" in command(d.vault, "proposal", "show", proposal.id).stdout
    d.type("Log/1.md", WORK["Log/1.md"].replace("Day", "Night"))
    assert "no longer applies" in command(d.vault, "proposal", "accept", "--all", code=1).stderr
    assert "#work" in d.text("Log/0.md")
    d.type("Log/1.md", WORK["Log/1.md"] + "More\n")
    command(d.vault, "proposal", "accept", "--all")
    assert d.text("Log/1.md") == f"Day 1 #job\n\n{ESSAY}More\n"


def test_a_long_diff_is_cut_in_the_proposals_note_alone(desk, monkeypatch):
    monkeypatch.setattr("vaultos.tools.approval.proposals._MAX_DIFF_IN_NOTE", 500)
    d = desk(WORK)
    d.ok("rename_tag", old="work", new="job")
    (proposal,) = d.proposals.waiting()
    assert "only its start" in d.text(proposal.path) and len(d.text(proposal.path)) < 1500
    assert len(d.proposals.accept(proposal.id, by_box=True).changes) == 33


def test_accept_all_leaves_a_change_of_permissions(desk, command):
    d = desk({SOUL: soul("approval: always", "deny: [Pay]"), "A.md": "", "Pay.md": ""})
    d.ok("edit_note", path=SOUL, old="[Pay]", new="[]")
    d.ok("append_note", path="A", text="One")
    d.ok("write_note", path="B", content="Two")
    result = command(d.vault, "proposal", "accept", "--all", "--json")
    assert [each["changes"][0]["path"] for each in json.loads(result.stdout)] == ["A.md", "B.md"]
    assert "changes permissions" in result.stderr and len(d.proposals.waiting()) == 1
    command(d.vault, "proposal", "accept", code=2)


def test_the_schema_gives_types_counts_and_common_values(desk, command):
    books = {
        f"Books/{n}.md": f"---\nRating: {n}\nstatus: {'read' if n else 'new'}\nby: ['[[Ann]]']\n"
        f"---\nMy mood:: {n % 2}\nread:: 2h\n- [ ] Lend [to:: Bo] #lib/out\n"
        for n in range(8)
    }
    many = " ".join(f"#t{n}" for n in range(60))
    d = desk({**books, "N.md": many, "Diary.md": "---\nprivate: true\nsecret: 1\n---\n"})
    assert d.ok("vault_schema", folder="Books").split("\n")[1:] == [
        "Properties (3)",
        "- Rating (number; 8): 0 to 7",
        '- status (text; 8): "read" 7, "new" 1',
        "- by (list; 8): [[Ann]] 8",
        "Inline fields (3)",
        "- My mood, in a query my-mood (number; 8): 0 4, 1 4",
        "- read (duration; 8): 2h 8",
        '- to (text, on tasks; 8): "Bo" 8',
        "Tags (2)",
        "- #lib 8",
        "- #lib/out 8",
        "Folders (1)",
        '- "Books" 8',
    ]
    whole = d.ok("vault_schema")
    assert "Tags (40 of 62; only=tags lists all)" in whole and "secret" not in whole
    assert d.ok("vault_schema", only="tags").count("\n- #") == 62
    assert "no folder" in d.refused("vault_schema", folder="Boks")
    found = json.loads(command(d.vault, "schema", "--json").stdout)
    assert (found["notes"], found["properties"][0]["range"]) == (10, [0, 7])


def test_the_tag_commands(make_vault, command):
    vault = make_vault({"A.md": "#Work/a #work/b", "B.md": "---\ntags: work\n---\n#work-out"})
    listed = command(vault, "tag", "list").stdout.split("\n")
    assert listed == [
        "     2  #Work",
        "     1    #Work/a",
        "     1    #work/b",
        "     1  #work-out",
        "",
    ]
    assert "+#job/a #job/b" in command(vault, "tag", "rename", "work", "job", "--dry-run").stdout
    done = command(vault, "tag", "rename", "#work", "job", "--yes").stdout
    assert done == "Renamed #work to #job in 2 notes\n"
    first = json.loads(command(vault, "tag", "list", "--json").stdout)[0]
    assert first == {"tag": "job", "count": 2, "own": 1}


BOOKS = {
    "Books/A.md": "---\nstate: read\nby: '[[Ann]]'\n---\n#book by Ann\n",
    "Books/B.md": "---\nstate: new\n---\n#book of Ann's\n",
    "Books/Latin.md": b"caf\xe9",
    "Ann.md": "---\nalive: true\n---\n[[Books/A]]\n",
}


def test_the_notes_that_a_query_finds_change_and_those_that_it_consults_do_not(desk):
    d = desk(BOOKS)
    result = d.call("change_notes", query="#book WHERE by.alive", action="set", key="n", value=1)
    assert result.text.startswith("Done: Set n to 1 in 1 note.")
    assert {"Books/A.md", "Ann.md"} <= set(result.sources) and d.text("Ann.md") == BOOKS["Ann.md"]
    text = d.ok("change_notes", query='"Books"', action="rename", key="state", to="status")
    assert "in 2 notes" in text and "1 file. Books/Latin.md is not UTF-8" in text
    grouped = "TABLE rows.file.name FROM #book GROUP BY status"
    assert "2 notes" in d.ok("change_notes", query=grouped, action="add", key="tags", value="x")
    assert "1 note" in d.ok("change_notes", query="WHERE n", action="remove", key="n")
    d.ok("change_notes", query='FROM #book WHERE status = "read"', action="move", to="Old")
    assert "[[Old/A]]" in d.text("Ann.md")
    assert "1 mention of Ann.md" in d.ok("link_mentions", path="Ann", query='"Books"')


def test_a_bad_or_empty_query_changes_nothing_and_says_why(desk):
    d = desk({**BOOKS, "Old/a.md": ""})
    remove = {"action": "remove", "key": "state"}
    for query in ("", "Books", "state = 1"):
        assert "Give a Dataview source" in d.refused("change_notes", query=query, **remove)
    assert "give `value`" in d.refused("change_notes", query="#book", action="set", key="a")
    text = d.ok("change_notes", query='#book WHERE stat = "read"', **remove)
    assert text.startswith("Nothing changed: The query finds 0 notes") and "state" in text
    clash = d.call("change_notes", query="#book", action="move", to="Old")
    assert clash.is_error and clash.sources == ("Books/A.md", "Old/a.md")


def test_the_bulk_commands(make_vault, command):
    vault = make_vault(BOOKS)
    done = json.loads(command(vault, "bulk", "set", '"Books"', "n", "-4", "--json").stdout)
    assert [each["path"] for each in done["skipped"]] == ["Books/Latin.md"]
    command(vault, "bulk", "add", "#book", "tags", "a")
    command(vault, "bulk", "rename", "LIST", "n", "m")
    command(vault, "bulk", "unset", "#book and -[[Ann]]", "state")
    command(vault, "bulk", "link", "Ann")
    assert "Nothing was written" in command(vault, "bulk", "move", "#a", "Old", "--dry-run").stderr
    assert command(vault, "bulk", "move", "#a", "Old").stdout.startswith("Moved 2 notes to Old")
    assert vault.read("Old/B.md").text == "---\nm: -4\ntags:\n  - a\n---\n#book of [[Ann]]'s\n"
