"""A search gives its total, later pages and every matching line, at each door."""

import json
import re

import pytest

from tests.index.helpers import hits
from tests.tools.desk import Desk
from vaultos.index.types import SearchRequest
from vaultos.vault.scope import Scope

NOTES = {f"Day {n}.md": f"Rain.\n\nPicked {n} quinces.\nMore quince jam.\n" for n in range(30)}
NOTES["Pears.md"] = "Pears and apples are orchard fruit."


@pytest.fixture
def vault(make_vault):
    return make_vault(NOTES)


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
@pytest.mark.parametrize("query", ["quince", "picked quince", "content:quince"])
def test_pages_join_up_into_every_match(indexed, mode, query):
    notes = {f"{n}.md": "Picked a quince. " * (n % 7 + 1) + "Rain. " * n for n in range(130)}
    _, index = indexed(notes, vectors=mode == "hybrid")
    pages = [index.search(SearchRequest(query, 25, mode, offset=n)) for n in range(0, 150, 25)]
    assert sorted(hit.path for page in pages for hit in page.hits) == sorted(notes)
    assert [page.has_more for page in pages] == [True] * 5 + [False]
    assert {page.total for page in pages} == {130}


def test_the_total_counts_only_what_the_reader_may_see(indexed):
    private = "---\nprivate: true\n---\nQuince."
    vault, index = indexed(
        {"A.md": "Quince.", "B.md": "Quince.", "C.md": private, "D.md": "Quince"}
    )
    vault.locate("B.md").write_text(private)  # and the index does not know yet
    assert index.search(SearchRequest("quince", 0, scope=Scope("personal", deny=("D",)))).total == 1
    assert index.search(SearchRequest("quince", 0)).total == 4


@pytest.mark.parametrize(
    ("query", "lines"),
    [("quince", [2, 6, 7]), ('"quince jam"', [7]), (r"/\d+ kg/", [6]), ("task-todo:", [8])],
)
def test_matching_lines(indexed, query, lines):
    text = "---\nfruit: quince\n---\n# Autumn\nRain.\nQuinces: 4 kg\nQuince jam.\n- [ ] Buy jars\n"
    _, index = indexed({"Note.md": text.replace("\n", "\r\n")})
    found = hits(index, query, unit="line")
    assert [(hit.line, hit.text) for hit in found] == [(n, text.split("\n")[n - 1]) for n in lines]


def test_lines_are_shown_as_written(indexed):
    lines = ["See [it](https://example.org/quince)", "Quince. " + "Rain. " * 99 + "Quince.", "Jam."]
    _, index = indexed({"A.md": "\n".join(lines), "Quince jam.md": "One.\nTwo."})
    found = hits(index, "content:quince jam", unit="line")
    assert sorted(hit.snippet for hit in found) == sorted([*lines, "One."])


def test_the_command(vault, cli, by_keyword):
    def search(*arguments, **options):
        return cli(vault, "search", "quince", "--mode", "keyword", *arguments, **options)

    first = search()
    assert len(first.stdout.splitlines()) == 10
    assert "30 notes match" in first.stderr and "--offset 10" in first.stderr
    rest = search("--offset", "10", "-n", "50")
    assert len(set((first.stdout + rest.stdout).splitlines())) == 30 and not rest.stderr
    assert "none after the first 30" in search("--offset=30").stderr
    assert search("--count").stdout == "30\n"
    assert json.loads(search("--count", "--json").stdout) == {"total": 30}
    lines = search("--lines").stdout.splitlines()
    assert len(lines) == 60 and "Day 7.md:3: Picked 7 quinces." in lines
    assert len(json.loads(search("--lines", "--json", "-n", "2").stdout)) == 4
    assert "one of them" in search("--count", "--lines", code=2).stderr


def test_the_tool(vault):
    desk = Desk(vault)
    first = desk.ok("search", query="quince")
    assert first.startswith("30 notes match") and "offset=8" in first.partition("\n")[0]
    rest = desk.ok("search", query="quince", offset=8, limit=50)
    assert "There are no more." in rest.partition("\n")[0]
    assert len(set(re.findall(r"\(Day \d+\.md", first + rest))) == 30
    near = desk.ok("search", query="trees that blossom")
    assert "0 notes match the words and filters; other hits" in near
    assert "(Pears.md, near in meaning only)" in near
    lines = desk.ok("search", query="quince", lines=True)
    assert lines.count("4: More quince jam.") == 30 and "Rain" not in lines
    desk.context.index.close()


def test_a_small_window_gets_short_pages_that_leave_nothing_out(vault, by_keyword):
    desk, seen, offset = Desk(vault, output_tokens=300), [], "0"
    while offset:
        page = desk.ok("search", query="quince", limit=30, offset=int(offset), lines=True)
        seen += re.findall(r"\((Day \d+\.md)", page)
        offset = "".join(re.findall(r"offset=(\d+)", page))
    assert len(seen) == len(set(seen)) == 30
    desk.context.index.close()
