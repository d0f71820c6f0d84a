"""Keeps a client from previewing a link, which fetches an address that a model may have chosen."""

import re

# MSC4095, under its final and its present name: a message that brings no previews wants none.
NO_PREVIEWS: dict[str, list[object]] = {"m.url_previews": [], "com.beeper.linkpreviews": []}

_ADDRESS = re.compile(
    r"""(?P<link><a\ .*?</a>) | <code.*?</code> | <[^>]*>
    | (?<![\w.-])(?P<bare>(?P<scheme>https?://)[^\s<]*[^\s<.,:!?)]
                          | [\w-]++\.[\w.:-]++[/?][^\s<]*[^\s<.,:!?)])""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def without_previews(html: str) -> str:
    """For clients that predate that: they preview no link within code, and it can be followed."""

    def in_code(found: re.Match[str]) -> str:
        if found["scheme"]:
            return f'<code><a href="{found[0]}">{found[0]}</a></code>'
        return f"<code>{found[0]}</code>" if found["link"] or found["bare"] else found[0]

    return _ADDRESS.sub(in_code, html)
