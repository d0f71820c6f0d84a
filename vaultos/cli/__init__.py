"""The `vaultos` command."""

import gc
import sys

_QUERIES = ("note", "tasks", "base", "query", "lint", "table", "agenda")


def main() -> None:
    """The entry point. A plain `search` is tried without typer first, as that is much faster."""
    arguments = sys.argv[1:]
    if arguments[:1] == ["search"]:
        from vaultos.cli import quick

        options, words = quick.split_search(arguments[1:])
        try:
            if quick.search_quickly(options, words):
                return
        except KeyboardInterrupt:
            sys.exit(130)
        arguments = ["search", *quick.for_typer(options, words)]

    # Imports and queries make very many objects and hardly any cycles, so collecting as often as
    # Python does would take a quarter of a query's time.
    gc.set_threshold(100_000)
    from vaultos.cli.app import run

    code = run(arguments)
    if arguments and arguments[0] in _QUERIES:
        gc.freeze()  # spares the collection at the exit, which has nothing to close
    sys.exit(code)
