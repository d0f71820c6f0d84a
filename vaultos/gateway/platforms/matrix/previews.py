"""Keeps Matrix clients from previewing the links in our messages."""

import re

# An empty list asks clients for no link previews (MSC4095, by its stable and its unstable name).
NO_PREVIEWS: dict[str, list[object]] = {"m.url_previews": [], "com.beeper.linkpreviews": []}

_PREVIEWABLE = re.compile(
    r"""(?P<link><a\ .*?</a>) | <code.*?</code> | <[^>]*>
    | (?<![\w.-])(?P<bare>(?P<scheme>https?://)[^\s<]*[^\s<.,:!?)]
                          | [\w-]++\.[\w.:-]++[/?][^\s<]*[^\s<.,:!?)])""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def without_previews(html: str) -> str:
    """The HTML with each link wrapped in <code>, where no client previews it.

    This is for clients that do not know NO_PREVIEWS. The link can still be followed.
    """

    def in_code(found: re.Match[str]) -> str:
        if found["scheme"]:
            return f'<code><a href="{found[0]}">{found[0]}</a></code>'
        return f"<code>{found[0]}</code>" if found["link"] or found["bare"] else found[0]

    return _PREVIEWABLE.sub(in_code, html)
