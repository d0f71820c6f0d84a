"""Captured text cannot alter a note's properties or structure, nor ask a profile."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from vaultos.capture.entries import CapturedMessage, CaptureEntry
from vaultos.capture.items import body_of, escape_text, item_of, occurrences
from vaultos.capture.rules import Destination
from vaultos.gateway.messages import Chat, Incoming
from vaultos.vault.edits.checks import escape_requests
from vaultos.vault.syntax.note import Note

PIECES = [
    *("\n", "\n", "\n\n", "\r", "\t", " ", "    ", "word", "\\", "`", "```", "```\n", "\n```\n"),
    *(
        "~~~",
        "---",
        "===",
        "-",
        "# ",
        "> ",
        "- ",
        "1. ",
        "%%",
        "%",
        "$$",
        "$",
        "|",
        "<!--",
        "<div>",
    ),
    *("[x] ", "[x]", "@personal go", "[[Link]]", "#tag", "^id", "[a]: b", "![](http://a.b)", "<u>"),
    *("private: true", "\u2028", "\x0c", "\u00a0"),
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=14).map("".join)
BEFORE, AFTER = (
    "---\nkind: day\n---\n## Log\n",
    "\n- mine %%a%%\n\n## Next\n$$\nx\n$$\n- [ ] task\n",
)


@pytest.mark.parametrize(("forwarded", "stamped"), [("", True), ("", False), ("Ann", True)])
def test_any_text_stays_inside_its_item(phone, forwarded, stamped):
    phone.settings(f"capture_time: {stamped}")
    vault, parser = phone.services.vault, MarkdownIt()

    @settings(max_examples=100)
    @given(TEXTS)
    def check(text):
        message = Incoming("1", "me", Chat("me"), f"{text}word", forwarded=forwarded)
        entry = CaptureEntry("key", "phone", "me", "", "", {"1": CapturedMessage(body_of(message))})
        item = item_of(vault, entry, Destination("Day.md", "", True), message.time)
        note = Note("Day.md", BEFORE + item + AFTER)

        assert note.properties == {"kind": "day"}
        assert [heading.text for heading in note.headings] == ["Log", "Next"]
        assert [block.kind for block in note.blocks] == [
            "heading",
            "list",
            "heading",
            "math",
            "list",
        ]
        assert not any(map(note.in_comment, range(1, note.line_count + 1)))
        assert not note.block_ids
        assert escape_requests(vault, note.path, None, note.encode()) == note.encode()
        assert item.count("word") == message.text.count("word")
        assert len(occurrences(note, item)) == 1
        html = parser.render(note.body, env := {})
        assert not any(live in html for live in ("<img", "<div", "<!--"))
        assert not env.get("references")
        if forwarded:
            assert (note.tags, note.links, len(note.tasks)) == ([], [], 1)

    check()


@pytest.mark.parametrize(
    "text",
    [
        "See [[Tea]], #garden and <https://a.org/b>: 5% off $3, a < b",
        "- [ ] one\n- [x] two\nmood:: 7 $$x^2$$ `<script>` `$HOME` `` a`b ``",
        "```python\n# a comment\nprint('<b>', '%%')\n```",
    ],
)
def test_the_persons_own_markdown_stays_as_typed(text):
    assert escape_text(text) == text


def test_nothing_is_left_for_a_plugin_to_run():
    text = escape_text("```dataviewjs\nrun()\n```\n<% run() %> `$= run()` a:: b", outside=True)
    assert not any(live in text for live in ("```dataviewjs", "<%", " `$=", "::"))
