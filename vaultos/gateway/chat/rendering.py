"""Parses a reply's Markdown, for adapters that convert it to their own markup or to HTML."""

from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.token import Token

BOXES = {"[ ] ": "☐ ", "[x] ": "☑ "}


def _image(renderer: object, tokens: Sequence[Token], at: int, *rest: object) -> str:
    """Render an image as text, or the reader's app would fetch an address that a model chose."""
    return escape(f"{tokens[at].content} ({tokens[at].attrs['src']})".lstrip())


# "reference" would swallow footnotes. "breaks" and the image rule bear only on `to_html`.
_PARSER = (
    MarkdownIt("commonmark", {"html": False, "breaks": True})
    .enable(["table", "strikethrough"])
    .disable("reference")
)
_PARSER.add_render_rule("image", _image)


def parse_whole(markdown: str) -> list[Token] | None:
    """Parse Markdown. Return None if it is nested so deeply that the parser would drop some."""
    tokens = _PARSER.parse(markdown)
    too_deep = any(token.level >= _PARSER.options["maxNesting"] - 1 for token in tokens)
    return None if too_deep else tokens


def to_html(markdown: str) -> str:
    """Render Markdown as HTML that runs and loads nothing; "" if it cannot be parsed whole."""
    return str(_PARSER.renderer.render(parse_whole(markdown) or [], _PARSER.options, {})).strip()
