"""A reply's Markdown: parsed for platforms with markup of their own, or as HTML."""

from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.token import Token

BOXES = {"[ ] ": "☐ ", "[x] ": "☑ "}


def _image(renderer: object, tokens: Sequence[Token], at: int, *rest: object) -> str:
    """As words: a reader's program would fetch an address that a model may have chosen."""
    return escape(f"{tokens[at].content} ({tokens[at].attrs['src']})".lstrip())


# "reference" would swallow footnotes. "breaks" and the image rule bear only on `to_html`.
_PARSER = (
    MarkdownIt("commonmark", {"html": False, "breaks": True})
    .enable(["table", "strikethrough"])
    .disable("reference")
)
_PARSER.add_render_rule("image", _image)


def parse_whole(markdown: str) -> list[Token] | None:
    """None if it is nested so deeply that the parser would drop some of it."""
    tokens = _PARSER.parse(markdown)
    too_deep = any(token.level >= _PARSER.options["maxNesting"] - 1 for token in tokens)
    return None if too_deep else tokens


def to_html(markdown: str) -> str:
    """Empty if it cannot be parsed whole. Nothing in it runs, or loads by itself."""
    return str(_PARSER.renderer.render(parse_whole(markdown) or [], _PARSER.options, {})).strip()
