import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.index.helpers import found, hits
from vaultos.errors import UsageError, VaultosError
from vaultos.index.search.query import MAX_QUERY
from vaultos.index.types import SearchRequest

NOTES = {
    "Food/Rye.md": "---\ntags: [bread/sour]\nrating: 9\nstatus: active\ndate: 2027-03-02\n"
    'by: "[[Ann Lee]]"\n---\nBake with running water.\n- [ ] buy flour\n- [x] feed starter\n',
    "Food/Scones.md": "---\nrating: 10\nstatus: inactive\nserves:\ndate: 2027-04-20\n---\n"
    "Bake fast #Bread, and run water over the tin.\n- [x] buy flour\n",
    "Work notes/2026-12-31.md": "Bake sale at -5 degrees [sic] #breadth\n",
    "Kiln.md": "Bake the clay.\n```\n#bread\n- [ ] not a task\n```\n",
}
DAY = "2026-12-31"
QUERIES = {
    "bake tag:bread": {"Rye", "Scones"},
    "bake TAG:#bread/sour": {"Rye"},
    "bake -tag:bread": {DAY, "Kiln"},
    "bake -#bread": {DAY, "Kiln"},
    "tag:sour": set(),
    'bake path:"work notes"': {DAY},
    "path:Food -file:rye": {"Scones"},
    "file:food": set(),
    "[rating]": {"Rye", "Scones"},
    "[rating:>9]": {"Scones"},
    "[rating:<=9]": {"Rye"},
    "[rating:1]": set(),
    "[Status:active]": {"Rye"},
    "[status: active]": {"Rye"},
    "[status:active OR inactive]": {"Rye", "Scones"},
    "[by:[[Ann Lee]]]": {"Rye"},
    "[date:>2027-03]": {"Scones"},
    "[date:<2027-04-01]": {"Rye"},
    "[serves:null]": {"Scones"},
    "bake [colour:red]": set(),
    "task-todo:": {"Rye"},
    "task-todo:flour": {"Rye"},
    "task-done:(buy flour)": {"Scones"},
    "task:flour": {"Rye", "Scones"},
    '"running water"': {"Rye"},
    "“run water”": {"Scones"},
    '"water running"': set(),
    'bake -"running water" -clay': {"Scones", DAY},
    "bake -(water tin)": {"Rye", DAY, "Kiln"},
    "bake -(water OR clay)": {DAY},
    "tag:breadth OR file:kiln": {DAY, "Kiln"},
    "tag:(breadth OR bread/sour)": {DAY, "Rye"},
    "bake (file:rye OR file:kiln) -clay": {"Rye"},
    '"running water" OR clay': {"Rye", "Kiln"},
    "clay OR water -tin": {"Rye", "Kiln"},
    "bake #bread": {"Rye", "Scones"},
    "#bread?": {"Rye", "Scones"},
    "ignore-case:CLAY": {"Kiln"},
    "match-case:Bread": {"Scones"},
    "bake -match-case:Bread": {"Rye", DAY, "Kiln"},
    "match-case:(Bake clay)": {"Kiln"},
    "match-case:/^bake/": set(),
    "/RUN(ning)? water/": {"Rye", "Scones"},
    r"bake -/\[x\] (buy|feed)/": {DAY, "Kiln"},
    r"/^rating: \d\d$/": {"Scones"},
    r"file:/^\d{4}-/": {DAY},
    "-path:/^food/": {DAY, "Kiln"},
    "task-done:/^f/": {"Rye"},
    # Prose, not operators.
    "#clay": {"Kiln"},
    "bottom line: clay": {"Kiln"},
    "clay / slip / grog, w/ or w/o /usr/bin/": {"Kiln"},
    "/clay[/ /z{999999}/": {"Kiln"},
    "clay -5 degrees": {DAY, "Kiln"},
    "clay [sic]": {DAY, "Kiln"},
    'a 5" clay tile, 6" wide': {"Kiln", DAY},
    'clay?! (see: "z :) --force OR': {"Kiln"},
    "[[clay]] - path: ": {"Kiln"},
    "?!": set(),
    "": set(),
}


def test_operators(indexed):
    _, index = indexed(NOTES)
    assert {query: set(found(index, query)) for query in QUERIES} == QUERIES


def test_words_in_one_line_block_or_section(indexed):
    _, index = indexed(
        {
            "Line.md": "\ufeffPlant leeks and garlic.\r\nThen rest.\r\n",
            "Block.md": "Plant leeks,\nand then garlic.\n\nRest.",
            "List.md": "- leeks\n- garlic #bed\n",
            "Section.md": "# Leeks\n\n```\n# not a heading\n```\n\nGarlic too.\n# Rest\n",
            "Apart.md": "# One\nLeeks.\n\nTwo\n---\nGarlic. 修理自行车\n",
            "Board.canvas": '{"nodes": [{"id": "a", "type": "text", "text": "kale, chard"}]}',
        }
    )
    expected = {
        "line:(leeks garlic)": {"Line"},
        "block:(leeks garlic)": {"Line", "Block"},
        "section:(leeks garlic)": {"Line", "Block", "List", "Section"},
        "leeks -section:(leeks garlic)": {"Apart"},
        "line:(leeks -garlic)": {"Block", "List", "Section", "Apart"},
        "line:(plant (garlic OR rest))": {"Line"},
        'line:"then garlic"': {"Block"},
        "line:(garlic tag:bed)": {"List"},
        "section:(garlic line:(plant leeks))": {"Line", "Block"},
        "line:(/^pl/ garlic)": {"Line"},
        "line:(garlic 自行车)": {"Apart"},
        "line:(chard kale)": {"Board.canvas"},
    }
    assert {query: set(found(index, query)) for query in expected} == expected


def test_a_hit_shows_the_line_that_met_the_operator(indexed):
    filler = "Leeks are fine.\nGarlic is too.\n"
    late = "Nothing much. " * 25 + "Ticket AB-1234 is for garlic and leeks."
    _, index = indexed({"Plot.md": f"# Early\n{filler * 3}# Late\n{late}\n"})
    for query in ("line:(leeks garlic)", r"/[a-z]{2}-\d+/"):
        (hit,) = hits(index, query)
        assert hit.heading == "Late"
        assert "AB-1234" in hit.snippet


def test_slow_operators_are_cut_off(indexed, monkeypatch):
    _, index = indexed({"A.md": "a" * 5000 + "!"})
    with pytest.raises(VaultosError, match="too slow"):
        found(index, "/(a|aa)+$/")
    monkeypatch.setattr("vaultos.index.search.query.MAX_SECONDS", -1)
    with pytest.raises(UsageError, match="Narrow it"):
        found(index, "/a/")


def test_dates_tell_how_many_matches_have_none(indexed):
    _, index = indexed(NOTES)

    def warnings(query):
        return index.search(SearchRequest(query, mode="keyword", since="2027-01-01")).warnings

    assert [warning[:28] for warning in warnings("bake")] == ["1 matching note was left out"]
    assert warnings("flour") == warnings("bake path:Food") == []


def test_the_request_narrows_too(indexed):
    _, index = indexed(NOTES)
    assert found(index, "bake", since="2027-03-02", until="2027-04-19") == ["Rye"]
    assert found(index, "", until="2027-12-31") == ["Scones", "Rye", DAY]
    assert found(index, "bake", within=("food/",), without=("Food/Rye",)) == ["Scones"]
    assert found(index, "bake", within=("Foo",)) == []
    assert found(index, "-clay", plain=True) == ["Kiln"]
    with pytest.raises(UsageError, match="not a date"):
        found(index, "bake", since="March")


def test_a_task_query_shows_the_task(indexed):
    _, index = indexed({"Plan.md": "# Why\nRoof roof.\n# Next\n- [ ] call the roofer\n"})
    assert [(hit.heading, hit.line) for hit in hits(index, "task-todo:roof")] == [("Next", 4)]


def test_filters_come_before_ranking_in_both_halves(indexed, endpoint):
    crowd = {f"Crowd/{n}.md": "plum jam" for n in range(120)}
    _, index = indexed(crowd | {"Rare.md": "plum " + "and other things " * 20 + "#keep"}, True)
    for mode in ("keyword", "semantic", "hybrid"):
        assert found(index, "plum jam tag:keep", mode, limit=1) == ["Rare"]
        assert found(index, "plum jam", mode, limit=1, without=("Crowd",)) == ["Rare"]
        assert len(found(index, "plum jam", mode, limit=500)) == 121


def test_a_long_query_is_refused_but_a_long_message_is_searched(indexed):
    _, index = indexed(NOTES)
    message = "lorem " * MAX_QUERY + "clay"
    with pytest.raises(UsageError, match="at most"):
        found(index, message)
    with pytest.raises(UsageError, match="operators"):
        found(index, "tag:a " * 50)
    assert found(index, message, plain=True) == ["Kiln"]


def test_no_text_is_a_syntax_error(indexed):
    _, index = indexed(NOTES)
    pieces = [*'()[]":-<>#\\*“ \0\ud800', " OR ", "tag:", "task:", "rating", "bake", "修", "2027-"]
    pieces += ["/", "line:", "section:", "match-case:"]

    @settings(max_examples=300)
    @given(st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=14).map("".join))
    def check(query):
        assert index.search(SearchRequest(query, mode="keyword")).warnings == []

    check()
    assert found(index, "(" * 1000 + "clay") == found(index, "z OR " * 700 + "clay") == ["Kiln"]
