"""The `vaultos` command."""

import sys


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

    from vaultos.cli.app import run

    sys.exit(run(arguments))
