"""Prints docs/reference/cli.md, from the commands' own help. `make docs` writes it."""

import re
from collections.abc import Iterator
from typing import Any

import typer

from vaultos.cli.app import COMMANDS, SECTIONS, build
from vaultos.cli.output import use_utf8

_INTRODUCTION = """\
# Commands

<!-- Written by `make docs` from the commands' own help. -->

Every command takes `--vault PATH`. Without it, the vault is `VAULTOS_VAULT`, else the one around \
the working folder, else `vault` in `config.toml`. `--json` prints JSON, with paths relative to \
the vault. NOTE is a path in the vault, or a name as in a link.

Results go to stdout, and progress and warnings to stderr. The exit code is 0 on success (finding \
nothing included), 1 on failure and 2 on bad usage. `vaultos --install-completion` adds completion \
to your shell.
"""
_COMMON_OPTIONS = ("--vault", "--json")


def reference() -> str:
    root: Any = typer.main.get_command(build(list(COMMANDS)))
    lines = [_INTRODUCTION]
    for section, names in SECTIONS.items():
        lines.append(f"## {section}\n")
        lines += (line for name in names for line in _describe(name, root.commands[name]))
    return "\n".join(lines)


def _describe(name: str, command: Any) -> Iterator[str]:
    subcommands = getattr(command, "commands", {})
    if not subcommands or command.invoke_without_command:
        yield from _describe_one(name, command)
    for subname, each in subcommands.items():
        yield from _describe(f"{name} {subname}", each)


def _describe_one(name: str, command: Any) -> Iterator[str]:
    context = typer.Context(command)
    pieces = (each for each in command.collect_usage_pieces(context) if each != "[OPTIONS]")
    usage = [re.sub(r"[{}]|\[(?=\[)|(?<=\])\]", "", each) for each in pieces]
    usage += ["[--json]" for each in command.params if "--json" in each.opts]
    yield f"### `{' '.join(filter(None, [name, *usage]))}`\n"
    yield " ".join(command.help.split()) + "\n"
    records = filter(None, (each.get_help_record(context) for each in command.params))
    rows = [
        f"- `{_without_type(label)}`: {' '.join(text.split())}"
        for label, whole in records
        if not label.startswith(_COMMON_OPTIONS)
        and (text := whole.removesuffix("[required]").strip())
    ]
    if rows:
        yield "\n".join(rows) + "\n"


def _without_type(label: str) -> str:
    """A parameter's label without Python's name for its type. An option shows VALUE instead."""
    typed = r" <(?![^>]*\|).*>"
    return re.sub(typed, " VALUE" if label.startswith("-") else "", label)


if __name__ == "__main__":
    use_utf8()
    print(reference(), end="")
