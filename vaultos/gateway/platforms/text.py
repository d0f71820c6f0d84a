"""Text conversions that several platforms share: nested blocks, code fences, names and places."""

import re
from collections.abc import Callable, Iterable, Iterator

from vaultos.vault.syntax.blocks import fenced

# The endings of field names that describe a block's type or looks, and hold nobody's words.
_METADATA_FIELDS = (
    *("type", "id", "align", "style", "format", "mode", "color", "language", "callback_data"),
    *("hash", "proxy_url", "icon_url", "anchor_name", "reference_name", "file_name", "timestamp"),
)
_CODE_BLOCK = re.compile(r"```(.+?)```", re.DOTALL)


def texts_in(value: object) -> Iterator[str]:
    """Every text in a platform's nested JSON blocks, in order, even in blocks of unknown kinds."""
    if isinstance(value, str) and value.strip():
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from texts_in(each)
    elif isinstance(value, dict):
        for name, each in value.items():
            if is_content_field(name):
                yield from texts_in(each)


def is_content_field(name: str) -> bool:
    return not name.endswith(_METADATA_FIELDS)


def markdown_table(rows: Iterable[Iterable[str]]) -> str:
    """Rows as a Markdown table. The first becomes the header, which Markdown requires."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    if not (width := max(map(len, cells), default=0)):
        return ""
    cells.insert(1, ["---"] * width)
    return "\n".join(f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in cells)


def convert_code_blocks(
    text: str, prose: Callable[[str], str], code: Callable[[str], tuple[str, str]]
) -> str:
    """A chat's text as Markdown, with each ``` fence moved to a line of its own.

    In a chat, a fence may stand anywhere in a line. `prose` converts the text outside the code
    blocks. `code` returns the text and the language of one block.
    """
    result = ""
    for at, piece in enumerate(_CODE_BLOCK.split(text)):
        if at % 2:
            body, language = code(piece)
            result = result.rstrip(" ")
            result += "\n" * (result[-1:] not in ("", "\n")) + fenced(body.strip("\n"), language)
        else:
            result += prose(piece.lstrip(" ").removeprefix("\n") if at else piece)
    return result.strip()


def fence_language(info: str) -> str:
    """The language that a code fence's info string names, in characters that are safe in markup."""
    return "".join(re.findall(r"^[\w+#-]{1,20}", info.strip()))


def without_mention(text: str, mention: str) -> str:
    """The text without the mentions of the bot. `mention` is a regular expression."""
    return re.sub(rf"{mention}[,:]? *", "", text)


def plain_name(name: str) -> str:
    """A display name, shortened and without markup.

    Other people choose their names, and those are then put among the sender's own words.
    """
    return " ".join(re.findall(r"[\w.'-]+", name))[:40]


def map_url(latitude: object, longitude: object) -> str:
    return f"https://www.openstreetmap.org/?mlat={latitude}&mlon={longitude}&zoom=16"
