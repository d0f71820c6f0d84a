"""How the Bot API reads `parse_mode = HTML`, by its documentation."""

import re
from html import unescape

STYLES = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "tg-spoiler"}
TAGS = STYLES | {"a", "code", "pre", "blockquote"}

_TOKEN = re.compile(
    r'<(/?)([\w-]+)((?: [\w-]+="[^"<>]*")*)>|&(?:lt|gt|amp|quot|#\d+|#x[\da-f]+);|[^<>&]+|(?s:.)'
)


def visible(html):
    """The text that a person would see. Raises ValueError for what may not be sent."""
    text, opened = "", []
    for token in _TOKEN.finditer(html):
        closes, tag = token[1], token[2]
        if token[0] in ("<", ">", "&"):
            raise ValueError(f"Unescaped {token[0]} at {token.start()}")
        if not tag:
            text += unescape(token[0])
        elif tag not in TAGS:
            raise ValueError(f'Unsupported start tag "{tag}"')
        elif closes:
            if not opened or opened.pop() != tag:
                raise ValueError(f'Unmatched end tag "{tag}"')
        elif not _may_open(tag, opened):
            raise ValueError(f'"{tag}" cannot be inside {opened}')
        elif tag == "a" and not re.match(r' href="(https?|tg):', token[3], re.IGNORECASE):
            raise ValueError("Wrong URL")
        else:
            opened.append(tag)
    if opened:
        raise ValueError(f'Can\'t find end tag corresponding to start tag "{opened[-1]}"')
    return text


def _may_open(tag, opened):
    inline = [each for each in opened if each != "blockquote"]
    if tag == "blockquote":
        return not opened
    if tag in ("code", "pre"):
        return not inline or (tag, inline) == ("code", ["pre"])
    return not {"code", "pre", tag} & set(inline)
