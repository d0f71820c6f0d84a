"""The words in a platform's nested blocks, whether or not their kinds are known."""

from collections.abc import Iterable, Iterator

# Names of fields that say how a block looks or what it is, and hold nobody's words.
_NOT_WORDS = (
    *("type", "id", "align", "style", "format", "mode", "color", "language", "callback_data"),
    *("hash", "proxy_url", "icon_url", "anchor_name", "reference_name", "file_name", "timestamp"),
)


def words_in(value: object) -> Iterator[str]:
    """Each text at any depth, in order."""
    if isinstance(value, str) and value.strip():
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from words_in(each)
    elif isinstance(value, dict):
        for name, each in value.items():
            if holds_words(name):
                yield from words_in(each)


def holds_words(field: str) -> bool:
    return not field.endswith(_NOT_WORDS)


def table(rows: Iterable[Iterable[str]]) -> str:
    """In Markdown, whose tables always have a head: the first row."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    if not (width := max(map(len, cells), default=0)):
        return ""
    cells.insert(1, ["---"] * width)
    return "\n".join(f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in cells)
