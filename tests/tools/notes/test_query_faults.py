"""A query's error or warning can quote a value, and then has its note as a source."""

NOTES = {"A.md": "see:: [[B]]\n", "B.md": "word:: (open\n", "C.md": "see:: [[C]]\nword:: x\n"}
QUERY = 'LIST regexreplace("a", see.word, "") FROM "A"'


def test_the_note_that_a_fault_quotes_is_a_source(desk):
    d = desk({**NOTES, "Home.md": f"```dataview\n{QUERY}\n```\n"})
    for output in (
        d.call("query", text=QUERY),
        d.call("query", text=f'{QUERY} OR "C"'),
        d.call("read_note", path="Home"),
    ):
        assert "(open" in output.text and "B.md" in output.sources
