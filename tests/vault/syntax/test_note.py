import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vaultos.errors import Unreadable
from vaultos.vault.syntax.note import Note


def read(text):
    return Note("Folder/Note.md", text)


def links(text):
    return [(link.target, link.subpath, link.shown) for link in read(text).links]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[Note]] [[Dir/Note.md|shown]]", [("Note", "", ""), ("Dir/Note.md", "", "shown")]),
        ("[[Note#Parent#Child|s]] [[#^id]]", [("Note", "Parent#Child", "s"), ("", "^id", "")]),
        ("[s](Dir/My%20Note.md#A%20b)", [("Dir/My Note.md", "A b", "s")]),
        ('[s](<My Note.md> "title")', [("My Note.md", "", "s")]),
        ("[s](Tea%20(green).md)", [("Tea (green).md", "", "s")]),
        ("| a |\n|-|\n| [[Note\\|shown]] |", [("Note", "", "shown")]),
        ("[[a]b]] [[https://x]]", [("a]b", "", ""), ("https://x", "", "")]),
        ("[web](https://example.com) [mail](mailto:a@b) [[]] [[ ]] []()", []),
        ("Type `[[Demo]]` to link, as in [[Real]].", [("Real", "", "")]),
        ("```\n[[A]]\n```\n\n    [[B]]\n\n~~~mermaid\n[[C]]\n~~~", []),
        ("````\n```\n[[A]]\n```\n````\n[[B]]", [("B", "", "")]),
        ("%% [[A]] %% <!-- [[B]] --> \\[[C]]", [("A", "", "")]),
        ("It costs $5, see [[A]], not $6.", [("A", "", "")]),
        ("> [!note]- [[A]]\n> - [[B]]\n\n[^1]: [[C]]", [(name, "", "") for name in "ABC"]),
    ],
)
def test_links(text, expected):
    assert links(text) == expected


def test_embeds_and_offsets():
    note = read("😀 ![[a.png|200]] and ![alt](b%20c.png) and [[ D #e]]")
    assert [link.embed for link in note.links] == [True, True, False]
    spelled = [note.text[link.target_start : link.target_end] for link in note.links]
    assert spelled == ["a.png", "b%20c.png", "D"]


def test_a_property_holds_a_link_only_as_its_whole_value():
    note = read(
        '---\nmood: 😀\nup: "[[Garden]]"\nsee:\n  - "[t](Tea.md)"\n'
        "prose: about [[Beds]]\nunquoted: [[Shed]]\n---\n"
    )
    assert [(link.key, link.target) for link in note.links] == [("up", "Garden"), ("see", "Tea.md")]
    assert note.text[note.links[0].start : note.links[0].end] == '"[[Garden]]"'


def test_nested_brackets_do_not_multiply_the_text():
    note = read("[" * 3000 + "](a)" * 3000)
    assert sum(len(link.shown) for link in note.links) < len(note.text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#4k #smörgås #園芸 #2031", ["4k", "smörgås", "園芸"]),
        ("#a/b, #2031q1. #☀️ #under_score-dash", ["a/b", "2031q1", "☀️", "under_score-dash"]),
        ("(#x) a#y \\#z `#code` $ #m$ <!-- #c --> [[Note #h]]", ["m"]),
        ("$a #m$\n\n$$\n#n\n$$\n\n```\n#o\n```", []),
        ("%% #hidden %%\n\n# Heading #inside", ["hidden", "inside"]),
        ("#Tea #tea #TEA #café #cafe\u0301", ["Tea", "café"]),
        ("#园艺，然后", ["园艺"]),
        ('---\ntags: [bread, "#rye", 2031]\nother: "#no"\n---\n#Bread', ["bread", "rye"]),
        ("---\ntags: bread, rye\n---\n", ["bread", "rye"]),
        ("---\ntags:\n---\n", []),
    ],
)
def test_tags(text, expected):
    assert read(text).tags == expected


HEADINGS = """\
# Kit
text
## Tools: big & small
```
## Fake
```
### Oil
Route
=====
## Oil
"""


def test_headings_and_their_sections():
    note = read(HEADINGS)
    assert [(h.level, h.text, h.line) for h in note.headings] == [
        (1, "Kit", 1),
        (2, "Tools: big & small", 3),
        (3, "Oil", 7),
        (1, "Route", 8),
        (2, "Oil", 10),
    ]
    assert note.find_lines("kit") == (1, 7)
    assert note.find_lines("TOOLS  big small") == (3, 7)
    assert note.find_lines("Oil") == (7, 7)
    assert note.find_lines("Route#Oil") == (10, 10)
    assert note.find_lines("Fake") is None
    assert note.find_lines("Route#Kit") is None


def test_a_nested_heading_is_found_among_thousands_of_namesakes():
    note = read("# a\n## a\n" * 3000)
    assert len(note.find_headings("a#a")) == 3000


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("one\ntwo ^id\n\nthree", (1, 2)),
        ("- one\n- two ^ID\n- three", (2, 2)),
        ("> one\n> two\n\n^id\n", (1, 2)),
        ("| a |\n|-|\n| b |\n\n^id", (1, 3)),
        ("| a |\n|-|\n| b |\n^id", (1, 4)),
        ("# Title ^id\ntext", (1, 1)),
        ("![[a.png]]^id", (1, 1)),
        ("明天修车。^id", (1, 1)),
        ("one ^id\ntwo", None),
        ("2^id", None),
        ("```\none ^id\n```", None),
    ],
)
def test_block_ids(text, lines):
    assert read(text).find_lines("^id") == lines


def test_tasks():
    note = read(
        "- [ ] open\n\t- [x] nested\n1. [?] numbered\n\n> * [-] quoted\n\n"
        "- [x]glued\n- [no] pair\n\n[ ] bare\n\n```\n- [ ] code\n```\n"
    )
    assert [(task.text, task.line, task.done) for task in note.tasks] == [
        ("open", 1, False),
        ("nested", 2, True),
        ("numbered", 3, True),
        ("quoted", 5, True),
    ]


def test_a_task_above_an_empty_sub_item_is_no_heading():
    note = read("- [ ] Buy flour\n\t-\n")
    assert [task.text for task in note.tasks] == ["Buy flour"]
    assert note.headings == []


def test_an_unclosed_math_block_ends_with_its_list_item():
    assert [task.text for task in read("- $$\n- [ ] Pay\n- in $$").tasks] == ["Pay"]


SAMPLE = '---\nkind: recipe\nup: "[[Food]]"\n---\n# Soup #hot\n- [ ] Buy [[Leeks]] ^buy\n'


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_bom_and_line_ends_change_nothing(bom, newline):
    data = (bom + SAMPLE.replace("\n", newline)).encode()
    note = Note.from_bytes("Soup.md", data)
    assert note.properties == {"kind": "recipe", "up": "[[Food]]"}
    assert [(link.target, note.line_at(link.start)) for link in note.links] == [
        ("Food", 3),
        ("Leeks", 6),
    ]
    assert (note.tags, note.tasks[0].line, note.find_lines("^buy")) == (["hot"], 6, (6, 6))
    assert (note.newline, note.encode()) == (newline, data)


def test_an_empty_note():
    note = read("")
    assert (note.title, note.properties, note.line_count) == ("Note", {}, 0)
    assert note.links == note.tags == note.headings == note.tasks == note.aliases == []


def test_a_latin_1_note_is_named():
    with pytest.raises(Unreadable, match=r"Old\.md is not UTF-8"):
        Note.from_bytes("Old.md", "café".encode("latin-1"))


MARKUP = [
    *"[]()#^`$!|\\<>-*: \t\n\r\"'{}&%=aé😀\0\x0c\x85\u2028\ufeff",
    *("[[", "]]", "](", "---\n", "```", "$$", "%%", "<!--", "-->", "- [ ] ", "\n\n", "\r\n"),
    *("|a|\n|-|\n", " ^id\n", "tags: ", "# ", "{{date}}", "    "),
]


@settings(max_examples=500)
@given(st.booleans(), st.lists(st.sampled_from(MARKUP), max_size=40).map("".join))
def test_any_text_parses_to_places_inside_it(as_front_matter, text):
    text = f"---\n{text}\n---\n" if as_front_matter else text
    note = read(text)
    assert note.encode() == text.encode()
    assert all(tag and " " not in tag for tag in note.tags)
    for link in note.links:
        assert 0 <= link.start < link.end <= len(note.text)
        assert link.key or note.text[link.end - 1] in "])"
    for task in note.tasks:
        assert f"[{task.status}]" in note.lines(task.line, task.line + 1).replace("\0", "\ufffd")
    for heading in note.headings:
        assert note.body_line <= heading.line <= note.section_end(heading) <= note.line_count
