"""No reply makes its reader load an address."""

import random
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from tests.sizes import sizes
from vaultos.gateway.chat.rendering import to_html
from vaultos.gateway.platforms.matrix.previews import without_previews
from vaultos.vault.syntax.active_content import StreamSanitizer, sanitize

URL = "https://far.test/?q=secret"
LOADING = (
    f"See ![]({URL}) and ![a\nb][r], ![r] or !![[x]]({URL}).\n\n"
    f'<img src="{URL}"> <VIDEO\nposter={URL}>\n\n[r]: {URL}\n'
)
PIECES = [
    *(f"![a]({URL})", f"<img src={URL}>", f"<img/src='{URL}'>", "![r]", f"\n\n[r]: {URL}\n\n"),
    *(f"`![a]({URL})`", f" `<img src={URL}>` ", f"({URL})", f"<{URL}>", "![[a]]", "![a](b.png)"),
    *("```", "\n```\n", "\n  ```\n", "\n    ```\n", "\n~~~\n", "````", "\n- ", "\n> ", "\n1. "),
    *("`", " `", "!", "[", "]", "(", ")", "<", ">", "\\", "|", '"', "a", " ", "\t", "[r]"),
    *("\n", "\n\n", "\r", "\r\n", "\n  ", "<div>", "<pre>", "<!--", "-->", '[a](b "', "\n-|-\n"),
]
PARSER = MarkdownIt("commonmark").enable("table")


def loaded(markdown):
    """The remote addresses that a browser would fetch on showing it."""
    found = []

    class Browser(HTMLParser):
        """An HTML parser that collects the addresses that a browser would load."""

        def handle_starttag(self, tag, attributes):
            found.extend(v for k, v in attributes if k in ("src", "poster") and "//" in (v or ""))

        def parse_marked_section(self, at, report=1):
            return at + 3

    Browser().feed(PARSER.render(markdown))
    return found


def streamed(pieces):
    stream = StreamSanitizer()
    return "".join(map(stream.feed, pieces)) + stream.end()


def test_images_become_links_wherever_the_text_is_cut():
    whole = sanitize(LOADING)
    assert len(loaded(LOADING)) == 5 and not loaded(whole)
    assert whole.startswith(f"See [image]({URL}) and [a\nb][r], [r] or [[x]]({URL}).")
    for at in range(len(LOADING)):
        assert streamed([LOADING[:at], LOADING[at:]]) == whole


@pytest.mark.parametrize(
    "text",
    [
        f'Use `<img src="{URL}">` or `![a]({URL})`, see [[Tea]] and [this]({URL}).',
        f'```html\n<img src="{URL}">\n\n![a]({URL})\n```\n1. Then\n   ```\n   <a b>\n   ```\n',
        f"![[Photo.png]] ![a](Files/b.png) <{URL}> one<br>two, 1 < 2, List<int>. Wow!",
    ],
)
def test_code_and_what_loads_nothing_stay_as_written(text):
    assert streamed(text) == text


def test_plain_words_do_not_wait():
    stream = StreamSanitizer()
    assert [stream.feed(each) for each in ("Hi", "!", " Tea `x`")] == ["Hi", "", "! Tea `x`"]


def test_a_diagram_shows_no_remote_image():
    assert "//" not in streamed(f'```mermaid\nflowchart\nA@{{ img: "{URL}" }}\n```')


@sizes("mixtures", 500, 3000)
def test_no_mixture_of_markup_loads(mixtures):
    chance = random.Random(1)
    for _ in range(mixtures):
        pieces = chance.choices(PIECES, k=chance.randint(2, 12))
        whole = sanitize(text := "".join(pieces))
        assert not loaded(whole), text
        assert streamed(text) == whole, text
        stream, cut = StreamSanitizer(), chance.randrange(len(text))
        first, second = (stream.feed(part) + stream.end() for part in (text[:cut], text[cut:]))
        assert not loaded(first + second) + loaded(second), (text, cut)


def test_matrix_links_stand_in_code():
    html = without_previews(to_html(f"[a]({URL}), {URL}&b. far.test/c `{URL}` and/or 1.5"))
    assert html == (
        f'<p><code><a href="{URL}">a</a></code>, '
        f'<code><a href="{URL}&amp;b">{URL}&amp;b</a></code>. '
        f"<code>far.test/c</code> <code>{URL}</code> and/or 1.5</p>"
    )


@pytest.mark.anyio
async def test_a_chat_is_sent_no_image_nor_does_its_transcript_hold_one(bench, memory, model):
    model.script(LOADING)
    await bench.start()
    await bench.say("hello")
    assert not loaded("\n\n".join(await bench.hears(URL) + memory.drafts))
    assert not loaded(bench.vault_text())
