"""The JSON fields and the total line of search results, shared by every front end.

`cli/quick.py` imports it, so it must stay light.
"""

from collections.abc import Mapping
from typing import Any

_FIELDS = ("path", "title", "heading", "line", "score", "snippet", "url")


def public_fields(hit: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: hit[name] for name in _FIELDS}
    return fields if hit["page"] is None else {**fields, "page": hit["page"]}


def total_of(total: int, hits: int = 0) -> str:
    """The line that states the total. `hits` can exceed it, as vector-only hits are not counted."""
    notes = "1 note matches" if total == 1 else f"{total} notes match"
    near = "; other hits are only near in meaning" * (hits > total)
    return f"{notes} the words and filters{near}."
