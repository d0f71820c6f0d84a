"""What people type in a team chat, on its way to Markdown."""

import re
from collections.abc import Callable

from vaultos.vault.syntax.blocks import fenced

_BLOCK = re.compile(r"```(.+?)```", re.DOTALL)


def with_fences(
    text: str, prose: Callable[[str], str], code: Callable[[str], tuple[str, str]]
) -> str:
    """A chat's ``` may stand anywhere in a line, and Markdown's may not.

    `prose` converts what is outside them. `code` gives the text and language of what is inside.
    """
    result = ""
    for at, piece in enumerate(_BLOCK.split(text)):
        if at % 2:
            body, language = code(piece)
            result = result.rstrip(" ")
            result += "\n" * (result[-1:] not in ("", "\n")) + fenced(body.strip("\n"), language)
        else:
            result += prose(piece.lstrip(" ").removeprefix("\n") if at else piece)
    return result.strip()


def without_call(text: str, call: str) -> str:
    """Without the mention that addressed us, given as a pattern."""
    return re.sub(rf"{call}[,:]? *", "", text)


def plain_name(name: str) -> str:
    """Others choose their names, which then stand among the sender's own words."""
    return " ".join(re.findall(r"[\w.'-]+", name))[:40]
