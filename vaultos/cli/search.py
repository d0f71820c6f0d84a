"""`vaultos search` and `vaultos note related`."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Annotated

import typer

from vaultos.cli.hits import show_hits, show_page
from vaultos.cli.options import (
    JsonOption,
    NoteArgument,
    ProfileOption,
    SinceOption,
    UntilOption,
    VaultOption,
    date_range,
    open_vault,
)
from vaultos.cli.output import echo, echo_err, print_json, warn
from vaultos.cli.quick import query_of
from vaultos.errors import UsageError
from vaultos.index.connect import open_index
from vaultos.index.types import Hit, Index, Mode, Results, SearchRequest

_NO_LIMIT = 10**9

LimitOption = Annotated[
    int, typer.Option("-n", "--limit", min=1, metavar="N", help="How many notes at most.")
]


def search(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="QUERY",
            help="Words or a question, with any of tag:, path:, file:, task-todo:, line:, "
            "modified:, "
            '"a phrase", /a regex/, -word, OR and a property in square brackets.',
            show_default=False,
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            "-n",
            "--limit",
            min=1,
            metavar="N",
            help="How many notes at most. Default: 10, or all with --lines.",
            show_default=False,
        ),
    ] = None,
    offset: Annotated[
        int, typer.Option(min=0, metavar="N", help="Pass over this many notes, for a later page.")
    ] = 0,
    count: Annotated[
        bool, typer.Option("--count", help="Print how many notes match the words and operators.")
    ] = False,
    lines: Annotated[
        bool, typer.Option("--lines", help="Print every matching line, and not one a note.")
    ] = False,
    mode: Annotated[Mode, typer.Option(help="Match by words, by meaning, or both.")] = "hybrid",
    since: SinceOption = None,
    until: UntilOption = None,
    rerank: Annotated[
        bool, typer.Option("--rerank", help="Refine the order with a slower model.")
    ] = False,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Read a query a line; print a JSON array a line.")
    ] = False,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """Find notes by their words and their meaning."""
    query = query_of(words or [])
    if stdin == bool(query):
        raise UsageError('Give either a query, as in: vaultos search "green tea", or --stdin.')
    if count and lines:
        raise UsageError("--count counts notes, and --lines lists lines. Give one of them.")
    first, last = date_range(since, until)
    vault, config = open_vault(vault_path, profile)
    request = SearchRequest(
        query,
        0 if count else limit or (_NO_LIMIT if lines else 10),
        mode,
        vault.scope,
        since=first,
        until=last,
        rerank=rerank,
        offset=0 if count else offset,
        unit="line" if lines else "note",
    )
    with closing(open_index(vault, config)) as index:
        if stdin:
            _search_stdin(index, request)
            return
        with _notice_if_slow():
            found = index.search(request)
    _print_warnings(found.warnings)
    _print_results(found, request, as_json)


def related(
    note: NoteArgument,
    limit: LimitOption = 10,
    profile: ProfileOption = None,
    as_json: JsonOption = False,
    vault_path: VaultOption = None,
) -> None:
    """List similar notes that are not yet linked with this one."""
    vault, config = open_vault(vault_path, profile)
    path = vault.find(note)
    with closing(open_index(vault, config)) as index, _notice_if_slow():
        found = index.related(path, limit, vault.scope)
    _print_warnings(found.warnings)
    print_hits(found.hits, as_json)


def print_hits(hits: Sequence[Hit], as_json: bool) -> None:
    show_hits([vars(hit) for hit in hits], as_json)


def _print_results(found: Results, request: SearchRequest, as_json: bool) -> None:
    if request.limit:
        show_page({**vars(found), "hits": list(map(vars, found.hits))}, request.offset, as_json)
    elif as_json:
        print_json({"total": found.total})
    else:
        echo(str(found.total))


def _search_stdin(index: Index, request: SearchRequest) -> None:
    """Search for each line of stdin, and print a line of JSON for each.

    A blank or refused query gets a line too, so that input and output stay in step.
    """
    warned = False
    refused = 0
    for number, line in enumerate(sys.stdin, 1):
        found = Results([])
        try:
            if query := line.removeprefix("\ufeff").strip():
                found = index.search(replace(request, query=query))
                _print_warnings([] if warned else found.warnings)
                warned = warned or bool(found.warnings)
        except UsageError as error:
            warn(f"line {number}: {error}")
            refused += 1
        _print_results(found, request, as_json=True)
    if refused:
        raise UsageError(f"{refused} of the queries were refused.")


@contextmanager
def _notice_if_slow() -> Iterator[None]:
    timer = threading.Timer(2, echo_err, ["Getting the index ready. Later searches are quick."])
    if sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        warn(warning)
