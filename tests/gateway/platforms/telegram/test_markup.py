"""Both directions: Telegram's entities to Markdown, and Markdown to Telegram's HTML."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.gateway.platforms.telegram.bot_api import entity, units
from tests.gateway.platforms.telegram.markup_rules import visible
from vaultos.gateway.platforms.telegram.markup import spans_of, to_html, to_markdown

LINK = {"url": "https://example.org/a_(b) c"}


def markdown(text, *marked):
    entities = [entity(text, words, kind, **dict(*more)) for words, kind, *more in marked]
    return to_markdown(text, spans_of(text, entities))


@pytest.mark.parametrize(
    ("text", "marked", "expected"),
    [
        ("👨‍👩‍👧 a 🌱 b", [("🌱 b", "bold")], "👨‍👩‍👧 a **🌱 b**"),
        ("one two x", [("one two ", "bold"), ("two", "italic")], "**one *two*** x"),
        ("one two", [("one ", "bold"), ("two", "bold")], "**one two**"),
        ("a\nb", [("a\nb", "strikethrough")], "~~a~~\n~~b~~"),
        ("注意：明天", [("注意：", "bold")], "<b>注意：</b>明天"),
        ("u s", [("u", "underline"), ("s", "spoiler")], "<u>u</u> s"),
        (
            "see [1]",
            [("[1]", "text_link", LINK)],
            r"see [\[1\]](https://example.org/a_%28b%29%20c)",
        ),
        ("run", [("run", "text_link", {"url": "obsidian://new"})], "run"),
        ("a `b` c", [("`b`", "code")], "a `` `b` `` c"),
        ("so x=1 ok", [("x=1", "pre", {"language": "py"})], "so\n```py\nx=1\n```\nok"),
        ("q r\ns\nme", [("q r\ns", "blockquote"), ("r", "bold")], "> q **r**\n> s\n\nme"),
        ("[[Tea]] *mine* #a", [("#a", "hashtag")], "[[Tea]] *mine* #a"),
    ],
)
def test_entities_become_markdown(text, marked, expected):
    assert markdown(text, *marked) == expected


@settings(max_examples=150)
@given(st.text("ab 🌱:é園", min_size=1, max_size=12), st.data())
def test_each_letter_is_shown_in_its_own_style(text, data):
    tags = {"bold": ("strong", "b"), "italic": ("em", "i"), "strikethrough": ("s",)}
    place = st.integers(0, len(text))
    spans = data.draw(st.lists(st.tuples(st.sampled_from(list(tags)), place, place), max_size=4))
    entities = [
        {"type": kind, "offset": units(text[:start]), "length": units(text[start:end])}
        for kind, start, end in spans
    ]
    parser = MarkdownIt().enable("strikethrough")
    shown, opened = [], []
    for token in parser.parseInline(to_markdown(text, spans_of(text, entities)))[0].children:
        tag = token.tag or token.content.strip("</>")
        if token.type == "text":
            styles = {kind for kind in tags if set(tags[kind]) & set(opened)}
            shown += [(letter, styles) for letter in token.content if letter != " "]
        elif token.nesting < 0 or token.content.startswith("</"):
            opened.remove(tag)
        else:
            opened.append(tag)
    assert shown == [
        (letter, {kind for kind, start, end in spans if start <= at < end})
        for at, letter in enumerate(text)
        if letter != " "
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a_b < c & <b>d</b>", "a_b &lt; c &amp; &lt;b&gt;d&lt;/b&gt;"),
        ("# Hi\n**a `b`** ~~c~~", "<b>Hi</b>\n\n<b>a </b><code>b</code> <s>c</s>"),
        ("```py\n1 < 2\n```", '<pre><code class="language-py">1 &lt; 2</code></pre>'),
        ("- [ ] a\n  - b\n\n3. c", "☐ a\n   • b\n\n3. c"),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>"),
        ("[a](https://x.org/?a=1&b=2)", '<a href="https://x.org/?a=1&amp;b=2">a</a>'),
        ("[a](Tea.md) [[Tea]]\n\n[^1]: note", "a (Tea.md) [[Tea]]\n\n[^1]: note"),
        ("|a|bb|\n|-|-|\n|ccc|d|", "<pre>a    bb\nccc  d</pre>"),
        (">" * 500 + " deep", ""),
    ],
)
def test_markdown_becomes_html(source, expected):
    assert to_html(source) == expected


PIECES = [*"*_`<>&[]\n |#", "**", "~~", "```\n", "\n> ", "\n- ", "](http://a.b)", "![", "\n|-|\n"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, "word"]), max_size=25).map("".join))
def test_any_markdown_is_accepted(source):
    shown = visible(to_html(source))
    if "```" not in source and "|-|" not in source:  # a language's name, or a surplus cell
        assert shown.count("word") == source.count("word")
