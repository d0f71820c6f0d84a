"""Prints search hits: styled on a terminal, as plain lines in a pipe, or as JSON.

It imports little, since the fast path of `search` uses it.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from vaultos.cli.output import echo_err, print_json, printable
from vaultos.index.results import public_fields, total_of

HitFields = Mapping[str, Any]  # a Hit as a dictionary

_BOLD, _DIM, _MATCH, _RESET = "\x1b[1m", "\x1b[2m", "\x1b[1;33m", "\x1b[0m"


def show_page(results: Mapping[str, Any], offset: int, as_json: bool) -> None:
    """Print one page of results. Unless it is JSON, also say the total and how to see more."""
    hits, total = results["hits"], results["total"]
    if offset and total and not (hits or as_json):
        echo_err(f"{total_of(total)} There are none after the first {offset}.")
        return
    show_hits(hits, as_json)
    if results["has_more"] and not as_json:
        end = offset + len({hit["path"] for hit in hits})
        opening = total_of(total, end + 1)
        echo_err(f"{opening} These are hits {offset + 1} to {end}; for more, --offset {end}.")


def show_hits(hits: Sequence[HitFields], as_json: bool) -> None:
    try:
        _print(hits, as_json)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)


def _print(hits: Sequence[HitFields], as_json: bool) -> None:
    if as_json:
        print_json([public_fields(hit) for hit in hits])
    elif not hits:
        echo_err("No notes found.")
    elif _supports_styles():
        print("\n\n".join(map(_styled, hits)))
    else:
        print("\n".join(map(_plain_line, hits)))


def _supports_styles() -> bool:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    # The old Windows console prints escape codes as text; its successors announce themselves.
    return os.name != "nt" or any(name in os.environ for name in ("WT_SESSION", "TERM_PROGRAM"))


def _plain_line(hit: HitFields) -> str:
    """A hit in grep's format, which editors can jump to. For a PDF the number is the page.

    Other documents have no lines to jump to, so their slide, sheet or heading is named.
    """
    is_text = hit["path"].lower().endswith((".md", ".markdown", ".txt"))
    part = f"[{hit['heading']}] " if hit["heading"] and not is_text else ""
    return _one_line(f"{hit['path']}:{hit['page'] or hit['line']}: {part}{hit['snippet']}")


def _styled(hit: HitFields) -> str:
    name = hit["title"] or hit["path"]
    if hit["heading"] and hit["heading"] != name:
        name += f" › {hit['heading']}"
    location = hit["path"] + (f", page {hit['page']}" if hit["page"] else f":{hit['line']}")
    location += ", near in meaning" * (hit["similarity"] is not None and not hit["coverage"])
    link = f"\x1b]8;;{_one_line(hit['url'])}\x1b\\{_one_line(name)}\x1b]8;;\x1b\\"
    head = f"{_BOLD}{link}{_RESET}  {_DIM}{_one_line(location)}{_RESET}"
    return f"{head}\n  {_highlighted(hit)}" if hit["snippet"] else head


def _highlighted(hit: HitFields) -> str:
    snippet, parts, shown = hit["snippet"], [], 0
    for start, end in sorted(hit["highlights"]):
        if end > shown:
            start = max(start, shown)
            before, match = _one_line(snippet[shown:start]), _one_line(snippet[start:end])
            parts.append(f"{before}{_MATCH}{match}{_RESET}")
            shown = end
    return "".join(parts) + _one_line(snippet[shown:])


def _one_line(text: str) -> str:
    return printable(text).translate(dict.fromkeys(map(ord, "\n\t\u2028\u2029"), " "))
