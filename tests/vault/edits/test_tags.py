import json
import unicodedata

import pytest

from vaultos.errors import NotFound, UsageError
from vaultos.vault.edits.tags import rename_tag
from vaultos.vault.scope import Scope


def renamed(make_vault, text, old="work", new="job", path="N.md"):
    plan = rename_tag(make_vault({path: text, "Z.md": f"#{old}"}), old, new)
    after = {change.path: change.after.decode() for change in plan.changes}
    return after.get(path, text), dict(plan.skipped).get(path, "")


def test_only_the_tag_and_those_nested_in_it_change(make_vault):
    kept = (
        "#workshop #work-out #home/work `#work` [[N#work]] [[#work]] [a](#work) \\#work $a #work$\n"
        "https://example.org/#work <!-- #work -->\n\n```\n#work\n```\n\n    #work\n\n# work\n"
    )
    text = f"\ufeff#work, #Work/Q1.\r\n- [ ] a #WORK\r\n> %% #work %%\r\n\r\n## Plan #work\n{kept}"
    wanted = f"\ufeff#job, #job/Q1.\r\n- [ ] a #job\r\n> %% #job %%\r\n\r\n## Plan #job\n{kept}"
    assert renamed(make_vault, text, "#Work") == (wanted, "")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tags: work # why", "tags: job # why"),
        ("Tags: a, Work/x,b", "Tags: a, job/x,b"),
        ("tag: a work", "tag: a job"),
        ("tags: ['#work', \"work/a\",workshop]", "tags: ['#job', \"job/a\",workshop]"),
        (
            "tags:\n- work  # why\n- 2024\n-\nabout: work",
            "tags:\n- job  # why\n- 2024\n-\nabout: work",
        ),
        ("tags: >\n  a\n  work\nb: 1", "tags: >\n  a\n  job\nb: 1"),
        ('{"tags": ["work", "a"]}', '{"tags": ["job", "a"]}'),
        ('tags: ["w\\x6frk"] # work', 'tags: ["job"] # work'),
        # Merges
        ("tags: [work, a, Job]", "tags: [a, Job]"),
        ("tags: [job, work, Work]", "tags: [job]"),
        ("tags: [a, a, work, WORK]", "tags: [a, a, job]"),
        ("tags: work, job", "tags: job"),
        ('tags: "#job #work #a"', 'tags: "#job #a"'),
        ("tags:\n  - job/a\n  - work/a\n  - work", "tags:\n  - job/a\n  - job"),
        ("tags:\r\n  - work # why\r\n  - job", "tags:\r\n  # why\r\n  - job"),
    ],
)
def test_every_spelling_of_the_property(make_vault, before, after):
    assert renamed(make_vault, f"---\n{before}\n---\nwork") == (f"---\n{after}\n---\nwork", "")


@pytest.mark.parametrize(
    ("old", "new", "before", "after"),
    [
        ("a", "true", "---\ntags: [a]\n---\n", '---\ntags: ["true"]\n---\n'),
        ("a", "a/b", "#a #a/b", "#a/b #a/b/b"),
        ("a/b", "a", "---\ntags: [a, a/b]\n---\n#a/b/c", "---\ntags: [a]\n---\n#a/c"),
        ("todo", "ToDo", "---\ntags: [todo]\n---\n#TODO", "---\ntags: [ToDo]\n---\n#ToDo"),
        ("café", "茶", unicodedata.normalize("NFD", "#Café/é"), "#茶/e\u0301"),
    ],
)
def test_odd_names(make_vault, old, new, before, after):
    assert renamed(make_vault, before, old, new) == (after, "")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("dataview", 'LIST FROM (#@ or -#@/a) and [[N#work]] and "work" and #workshop // #work'),
        ("dataview", 'TABLE work WHERE contains(file.tags, "#@") or contains(tags, "@")'),
        ("tasks", "# #work\ntags include #@\n(tag does not include @) OR (path includes Notes)"),
        ("tasks", "description includes work\ndescription includes #@"),
        ("base", 'filters:\n  or:\n    - file.hasTag("a", "@")\n    - \'!tags.contains("@")\''),
        ("dataviewjs", 'dv.pages("#@")\ndocument.querySelector("p")'),
        ("query", "work tag:#@ OR tag:@/a"),
    ],
)
def test_queries_follow(make_vault, language, code):
    before, after = (f"```{language}\n{code.replace('@', tag)}\n```" for tag in ("work", "job"))
    assert renamed(make_vault, before) == (after, "")


def test_bases_and_canvases_follow(make_desk):
    nodes = [{"type": "text", "text": 'A "#work" #work\n`#work`'}, {"label": "#work"}]
    canvas = json.dumps({"nodes": nodes}, indent="\t")
    base = "filters: file.hasTag('work') # work\nviews: [{name: work}]\n"
    desk = make_desk({"C.canvas": canvas, "B.base": base, "N.md": "#work #job"})
    before = desk.snapshot()
    assert desk.do(rename_tag, "work", "job").summary == (
        "Merge #work into #job in 1 note and 2 other files"
    )
    assert desk["C.canvas"] == canvas.replace(" #work", " #job")
    assert desk["B.base"] == base.replace("'work'", "'job'")
    desk.journal.undo()
    assert desk.snapshot() == before


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("---\ntags: [work\n---\n#work", "invalid YAML"),
        ("---\ntags: &t [work]\nalso: *t\n---\n", "ties that property"),
        ("---\nquery: 'LIST FROM #work'\n---\n", "its property 'query'"),
        ("```tasks\ntags regex matches /#work$/\n```", "may still mean the old tag, on line 2"),
        ('```dataviewjs\nel.querySelector("#work")\n```', "may still mean"),
        ("## Plan #work\n[[#Plan work]]", "line 1, in a heading that a link leads to"),
        ("- [ ] @agent sum up #work", "in a request"),
    ],
)
def test_what_is_left_is_named(make_vault, text, why):
    after, reason = renamed(make_vault, text)
    assert after == text and why in reason and "N.md" in reason


def test_files_that_cannot_be_changed_are_named_unless_hidden(make_desk):
    desk = make_desk(
        {
            **dict.fromkeys(["Open/A.md", "Open/Locked.md", "Shut/B.md", "Denied/C.md"], "#work"),
            "Open/Latin.md": b"caf\xe9 #work",
            "Open/Other.md": b"caf\xe9",
            "Open/Private.md": "---\nprivate: true\n---\n#work #job",
            "Open/Broken.md": "---\na: [\n---\n#work",
            "Agent/Profiles/p/Sessions/Talk.md": "#work",
        }
    )
    (desk.vault.root / "Open/Locked.md").chmod(0o444)
    (desk.vault.root / "Open/Twin.md").symlink_to("A.md")
    scoped = desk.scoped(Scope("p", write=("Open",), deny=("Denied",)))
    plan = scoped.do(rename_tag, "work", "job")
    assert plan.summary == "Rename #work to #job in 2 notes"
    assert list(dict(plan.skipped)) == ["Open/Latin.md", "Open/Locked.md", "Shut/B.md"]
    assert desk["Open/Broken.md"] == "---\na: [\n---\n#job"
    assert desk["Denied/C.md"] == desk["Agent/Profiles/p/Sessions/Talk.md"] == "#work"


def test_a_setting_that_names_the_tag_is_warned_of(make_vault):
    settings = {".obsidian/plugins/obsidian-tasks-plugin/data.json": '{"globalFilter": "#task"}'}
    plan = rename_tag(make_vault({**settings, "N.md": "- [ ] #task a"}), "task", "todo")
    assert "globalFilter still names #task" in plan.warnings[0]


def test_bad_names(make_vault):
    vault = make_vault({"N.md": "#work"})
    for name in ("", "#", "a b", "2027", "a//b", "a,b", "x" * 201, "a\0"):
        with pytest.raises(UsageError):
            rename_tag(vault, "work", name)
    with pytest.raises(NotFound, match="No note has the tag #wrok"):
        rename_tag(vault, "wrok", "job")
    assert not rename_tag(vault, "work", "work").changes
