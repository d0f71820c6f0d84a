import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools.desk import pdf
from vaultos.agent import tokens
from vaultos.errors import NotFound
from vaultos.tools.notes import read, write
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.references import cite
from vaultos.vault.syntax.resolve import Resolver

TEA = "# Tea\nIntro.\n\n## Brew\nSteep for three minutes. ^time\n\n## Store\nIn a tin.\n"


def read_pages(desk, path):
    pages = []
    while not pages or "Call again" in pages[-1]:
        pages.append(desk.ok("read_note", path=path, page=len(pages) + 1))
        assert tokens.count(pages[-1]) <= desk.context.output_tokens
    return "".join(re.sub(r"\n\[Page [^\n]*\]\Z", "", page.partition("\n")[2]) for page in pages)


def test_the_tools_in_every_prompt_are_terse(config):
    toolsets = [*read.toolsets(config), *write.toolsets(config)]
    assert len(json.dumps([vars(tool.spec) for each in toolsets for tool in each.tools])) < 2600


@pytest.mark.parametrize(
    "path, heading",
    [
        ("A/Tea.md", "Brew: [[hot]] | cold #1 ^x"),
        ("Tea.md", "茶 ☀️"),
        ("C# notes.md", "Why?"),
        ("Draft [2].md", "One"),
        ("v1.2.md", ""),
    ],
)
def test_a_citation_resolves(path, heading):
    resolver = Resolver({path, "B/Tea.md"})
    note = Note(path, f"# Top\n## {heading}\n")
    (link,) = Note("Answer.md", cite(resolver, path, heading)).links
    assert resolver.resolve(link.target) == path
    assert [found.line for found in note.find_headings(link.subpath)] == [2]


def test_search_gives_a_link_that_can_be_read_with_date_and_passage(desk):
    filler = "".join(f"## Part {n}\n{'Nothing of note here. ' * 40}\n" for n in range(3))
    d = desk(
        {
            "Daily/2026-03-04.md": f"{filler}## Quince: jelly\n{'The quince set well. ' * 20}\n",
            "Old/2020-01-01.md": "A quince.\n",
            "Manual.pdf": pdf("Cover", "Sprocket torque table"),
        }
    )
    result = d.call("search", query="quince", since="2026-01-01")
    label, passage = result.text.split("\n\n")[1].split("\n", 1)
    assert label == "[[2026-03-04#Quince: jelly]] (Daily/2026-03-04.md, 2026-03-04)"
    assert "The quince set well." in passage
    assert result.sources == ("Daily/2026-03-04.md",)
    assert "Nothing of note" not in d.ok("read_note", path="[[2026-03-04#Quince: jelly]]")
    assert "\n[[Manual.pdf#page=2]]" in d.ok("search", query="sprocket torque")
    assert "YYYY-MM-DD" in d.refused("search", query="quince", since="last week")


def test_search_fits_a_small_window_and_keeps_the_matching_words(desk):
    long = "Rain fell on the roof all day. " * 22 + "Then a heron landed."
    d = desk({f"Walk {n}.md": f"{long} {n}" for n in range(9)}, output_tokens=500)
    result = d.call("search", query="heron")
    assert tokens.count(result.text) <= 500
    assert result.text.count("heron") == len(result.sources) == 4


@pytest.mark.parametrize(
    "name, expected",
    [
        ("tea", f"Ref/Tea.md\n{TEA}"),
        ("Ref/Tea.md#Store", "Ref/Tea.md#Store\n## Store\nIn a tin.\n"),
        ("![[Tea#^time|x]]", "Ref/Tea.md#^time\nSteep for three minutes. ^time\n"),
        ("C# notes", "C# notes.md\nSharp"),
        ("Empty", "Empty.md is empty."),
    ],
)
def test_reads_by_name_heading_or_block(desk, name, expected):
    saved = "\ufeff" + TEA.replace("\n", "\r\n")
    d = desk({"Ref/Tea.md": saved, "C# notes.md": "Sharp", "Empty.md": ""})
    assert d.ok("read_note", path=name) == expected


def test_a_wrong_heading_or_page_says_what_there_is(desk):
    d = desk({"Tea.md": TEA, "Song.mp3": b"ID3\0\0", "Old.md": b"caf\xe9"})
    assert "Tea; Brew; Store" in d.refused("read_note", path="Tea#Serve")
    assert "from 1 to 1" in d.refused("read_note", path="Tea", page=2)
    assert "not text" in d.refused("read_note", path="Song.mp3")
    assert "not UTF-8" in d.refused("read_note", path="Old")


def test_pages_fit_and_add_up_to_the_note(desk):
    d = desk({}, output_tokens=500)
    pieces = st.tuples(st.sampled_from(["word ", "園芸", "line\n", "\n", "☀️"]), st.integers(1, 700))

    @settings(max_examples=15)
    @given(st.lists(pieces, min_size=1, max_size=5))
    def check(runs):
        text = "".join(piece * count for piece, count in runs)
        d.type("Long.md", text)
        assert read_pages(d, "Long") == text

    check()


def test_a_secret_is_not_split_between_pages(desk, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "sk-ZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZ")
    d = desk({"Keys.md": "sk-ZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZ," * 300}, output_tokens=500)
    assert "Z" not in read_pages(d, "Keys")


def test_reads_canvases_pdfs_and_images(desk):
    nodes = [{"type": "text", "text": "Open Sundays?"}, {"type": "file", "file": "Tea.md"}]
    board = json.dumps({"nodes": nodes, "edges": [{"label": "because"}]})
    files = {"Board.canvas": board, "M.pdf": pdf("First leaf", "Second leaf"), "Scan.pdf": pdf("")}
    d = desk({**files, "Tea.md": TEA, "Art/p.PNG": b"\x89PNG"})
    canvas = d.call("read_note", path="Board.canvas")
    assert canvas.text == "Board.canvas\nCard:\nOpen Sundays?\n\nLabel: because\n\nFile: Tea.md"
    assert canvas.sources == ("Board.canvas", "Tea.md")
    assert d.ok("read_note", path="M.pdf") == "M.pdf\n#page=1\nFirst leaf\n\n#page=2\nSecond leaf"
    assert d.ok("read_note", path="[[M.pdf#page=2]]") == "M.pdf\n#page=2\nSecond leaf"
    assert "has no text" in d.refused("read_note", path="Scan.pdf")
    (image,) = d.call("read_note", path="p.png").images
    assert (image.path, image.media_type, image.content) == ("Art/p.PNG", "image/png", b"\x89PNG")


def test_search_leaves_out_corrected_facts_and_skills_unless_asked(desk):
    own = "Agent/Profiles/personal"
    left_out = [f"{own}/Memory/Superseded/Old.md", f"{own}/Skills/a/SKILL.md", "Agent/Skills/b.md"]
    at = desk(dict.fromkeys([*left_out, f"{own}/Memory/New.md", "Sister.md"], "Maren swims"))
    found = at.ok("search", query="Maren -path:Daily")
    assert "Memory/New.md" in found and not [path for path in left_out if path in found]
    found = at.ok("search", query="Maren path:Agent")
    assert all(path in found for path in left_out)


def test_a_mistyped_name_gets_the_nearest_that_may_be_read(desk):
    private = "---\nprivate: true\n---\n"
    at = desk({"Places/Kyoto.md": "", "Kyottos.md": private, "2026-12-25.md": ""})
    for name in ("kyotto", "Trips/Kyotto.md"):
        with pytest.raises(NotFound, match=r"Did you mean 'Places/Kyoto\.md'"):
            at.context.vault.find(name)
    with pytest.raises(NotFound, match="Search for it"):  # another day is no slip of the finger
        at.context.vault.find("2026-12-24")
