"""Reads the text and the files on a canvas (JSON Canvas 1.0)."""

import json
from dataclasses import dataclass

from vaultos.errors import Unreadable


@dataclass(frozen=True)
class Canvas:
    """What a canvas holds that can be searched or linked."""

    cards: list[str]  # Markdown
    labels: list[str]  # of groups and edges
    files: list[tuple[str, str]]  # vault path, and subpath without its `#`


def is_canvas(path: str) -> bool:
    return path.lower().endswith(".canvas")


def read_canvas(path: str, data: bytes) -> Canvas:
    try:
        document = json.loads(data.decode("utf-8-sig").strip() or "{}")
        items = [*(document.get("nodes") or []), *(document.get("edges") or [])]
        texts = [{k: v for k, v in item.items() if isinstance(v, str)} for item in items]
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise Unreadable(f"is not a valid canvas: {error}", path) from error
    return Canvas(
        cards=[item["text"] for item in texts if item.get("text")],
        labels=[item["label"] for item in texts if item.get("label")],
        files=[
            (item[key], item.get("subpath", "").removeprefix("#"))
            for item in texts
            for key in ("file", "background")
            if item.get(key)
        ],
    )
