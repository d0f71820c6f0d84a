import pytest
from hypothesis import given
from hypothesis import strategies as st

from vaultos.agent import tokens
from vaultos.vault.syntax.note import Note
from vaultos.wiki.pages import Claim, with_claims
from vaultos.wiki.sources import Section, Source, find_quote, parts, plain_text

MARKUP = st.lists(
    st.sampled_from(
        [*"[]!#|^`$<>%\\\n -(x)", "[[", "]]", "%%", "<!--", "[ ] ", "Tea", "```", "~~~"]
    )
).map("".join)


@pytest.mark.parametrize(
    ("text", "quote", "found"),
    [
        ("So. It’s **very** hot.\nYes", "it's very hot", "It’s very hot."),
        ("The ﬁrst fer-\nry leaves", "The first ferry leaves", "The ﬁrst fer- ry leaves"),
        (
            "Ask [[Jo Li|Jo]] or [us](http://a.b/c).",
            "Ask Jo or [us](http://a.b/c)",
            "Ask Jo or us.",
        ),
        ("我说乌龙茶要泡三分钟。好", "乌龙茶要泡三分钟", "乌龙茶要泡三分钟。"),
        ("A cafe\u0301 took £40 or 5%", "café took 40 or 5", "café took £40 or 5%"),
        ("Steep for 3.5 minutes", "Steep for 35 minutes", ""),
        ("After 15 minutes, pour", "5 minutes, pour", ""),
        ("After 1.5 minutes, pour", "5 minutes, pour", ""),
        ("It fell to -5 at night", "It fell to 5 at night", ""),
        ("It is unsafe to drink", "safe to drink", ""),
        ("It is not safe", "It is ... safe", ""),
        ("Anything", "...", ""),
    ],
)
def test_a_quote_may_differ_in_form_but_not_in_words(text, quote, found):
    assert find_quote(plain_text(text), quote) == found


@given(MARKUP, MARKUP, MARKUP, MARKUP)
def test_a_claim_adds_its_citation_and_no_other_markup(heading, text, quote, against):
    claim = Claim("Page.md", heading, text, quote, "", against, text)
    page = with_claims(Note("Page.md", ""), [claim] * 2, lambda _: "([[Source]])", lambda _: "")
    assert [(link.target, link.embed) for link in page.links] == [("Source", False)] * 2
    assert (
        not (page.tags or page.tasks or page.fences or page.block_ids) and len(page.headings) == 1
    )


@given(st.lists(st.text("ab 茶.\n", min_size=1, max_size=900), max_size=5))
def test_parts_hold_all_of_a_source_and_each_fits(texts):
    found = parts(Source("", b"", tuple(Section("", text) for text in texts)), 100)
    assert "".join(section.text for part in found for section in part) == "".join(texts)
    assert all(sum(tokens.count(section.text) for section in part) <= 100 for part in found)
