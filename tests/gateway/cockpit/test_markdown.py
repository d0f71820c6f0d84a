"""Markdown as the cockpit's nodes, and as text to read aloud."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vaultos.gateway.cockpit.voice import speech_parts
from vaultos.gateway.markdown import MAX_TEXT_LENGTH, Links, render
from vaultos.vault.scope import Scope

PIECES = [*"[]()!<>`*#|=%^-\n \\", "[[", "]]", "> ", "- [ ] ", "Tea", "javascript:", "//", "[!a]"]


@pytest.fixture
def links(vault):
    (vault.root / "Pot.png").write_bytes(b"\x89PNG")
    return Links(vault.scoped(Scope("ceo", deny=("Diary",))))


def elements(nodes):
    for node in nodes:
        if isinstance(node, list):
            yield node
            yield from elements(node[2:])


def addresses(nodes):
    return [node[1]["href"] for node in elements(nodes) if "href" in node[1]]


def test_html_is_text(links):
    text = "<script>alert(1)</script> <img src=x onerror=alert(1)>"
    assert render(text, links) == [["p", {}, text]]


@pytest.mark.parametrize(
    "address",
    [
        *("javascript:alert(1)", "JaVaScRiPt:alert(1)", "&#106;avascript:alert(1)", "file:///a"),
        *("data:text/html,a", "//example.org/a", "obsidian://new?file=Tea&overwrite", "ssh://a"),
    ],
)
def test_only_safe_addresses_become_links(links, address):
    text = f"[a]({address}) <{address}> ![a]({address}) [b][r]\n\n[r]: {address}"
    assert not addresses(render(text, links))


def test_only_the_vaults_own_images_are_images(links):
    nodes = render("![far](https://example.org/a.png) ![[Pot.png]] ![near](Pot.png)", links)
    assert [node[1] for node in elements(nodes) if node[0] == "img"] == [{"path": "Pot.png"}] * 2
    assert addresses(nodes) == ["https://example.org/a.png"]


def test_a_citation_opens_in_obsidian_and_a_hidden_note_looks_missing(links):
    assert addresses(render("[[tea#Steeping|how]] [k](Kettle.md) `[[Cups]]`", links)) == [
        "obsidian://open?vault=vault&file=Tea%23Steeping",
        "obsidian://open?vault=vault&file=Kettle",
    ]
    for name in ("Monday", "Hidden", "Nowhere", "../Tea"):
        assert render(f"[[{name}|a]]", links) == [["p", {}, ["span", {"class": "unresolved"}, "a"]]]


def test_obsidians_own_marks(links):
    nodes = render("- [x] Done ^id\n\n> [!tip] Mind\n> ==this==\n\n|a|\n|-:|\n|[[Tea\\|b]]|", links)
    box = ["span", {"class": "checkbox", "label": "Done"}, "✓"]
    assert nodes[0] == ["ul", {}, ["li", {"class": "task done"}, box, "Done"]]
    assert nodes[1][1] == {"class": "callout"}
    assert ["mark", {}, "this"] in list(elements(nodes))
    assert addresses(nodes) == ["obsidian://open?vault=vault&file=Tea"]


def test_a_checkbox_has_the_state_that_the_vaults_tasks_plugin_gives_it(make_vault):
    custom = [{"symbol": "?", "name": "Asked", "type": "ON_HOLD", "nextStatusSymbol": "x"}]
    settings = json.dumps({"statusSettings": {"customStatuses": custom}})
    vault = make_vault({".obsidian/plugins/obsidian-tasks-plugin/data.json": settings})
    [[_, _, item]] = render("- [?] Call", Links(vault))
    box = ["span", {"class": "checkbox", "label": "Asked"}, "?"]
    assert item == ["li", {"class": "task on-hold"}, box, "Call"]


def test_deep_and_long_text_is_bounded(links):
    assert "deep" in json.dumps(render("*a _" * 2000 + "deep" + "_ a*" * 2000, links))
    assert "too long" in json.dumps(render("word " * MAX_TEXT_LENGTH, links)[-1])


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_gives_only_safe_addresses(links, text):
    assert all(each.startswith("obsidian://open?") for each in addresses(render(text, links)))


def test_a_reply_is_spoken_without_its_marks():
    text = "# Tea\n**Three** minutes: [[A/Tea#B]], https://a.org/b\n```\ncode\n```\n- [ ] Boil"
    assert speech_parts(text) == ["Tea. Three minutes: Tea, Boil."]
    assert speech_parts("```\ncode\n```\n---") == []


def test_a_long_reply_is_spoken_in_parts_and_whole():
    text = "This is one sentence of many. " * 100 + "word " * 400 + "end."
    parts = speech_parts(text)
    assert " ".join(parts) == text
    assert len(parts[0]) <= 120 < max(map(len, parts)) <= 700
