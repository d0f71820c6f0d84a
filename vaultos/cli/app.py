"""Builds the command line from a table, importing only the command that was asked for."""

import logging
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from vaultos import __version__
from vaultos.cli.output import report_failure, use_utf8, warn

# name: "module:attribute", where the attribute is a function or a typer.Typer of subcommands
SECTIONS = {
    "Start": {
        "init": "init:init",
        "ask": "ask:app",
        "chat": "chat.command:chat",
        "open": "serve:open_cockpit",
        "search": "search:search",
        "capture": "capture:app",
    },
    "Notes": {
        "note": "note:app",
        "tag": "tag:app",
        "bulk": "bulk:app",
        "tasks": "tasks:tasks",
        "agenda": "tasks:agenda",
        "calendar": "calendar:calendar",
        "query": "dataview:query",
        "base": "queries:base",
        "table": "table:table",
        "schema": "schema:schema",
        "lint": "queries:lint",
        "ingest": "ingest:ingest",
        "history": "changes:history",
        "undo": "changes:undo",
        "proposal": "changes:app",
    },
    "The agent": {
        "profile": "profile:app",
        "memory": "memory:app",
        "skill": "skill:app",
        "session": "session:app",
        "job": "job:app",
        "question": "question:app",
        "plugin": "plugin:app",
        "import": "importing:app",
    },
    "Other doors": {
        "connect": "connect:app",
        "serve": "serve:serve",
        "service": "serve:app",
        "pair": "pair:app",
        "mcp": "mcp:app",
        "acp": "acp:acp",
        "obsidian": "obsidian:app",
    },
    "Upkeep": {
        "index": "index:index",
        "status": "status:status",
        "stop": "serve:stop",
        "doctor": "doctor:doctor",
        "adopt": "adopt:adopt",
    },
}
COMMANDS = {name: section for section, names in SECTIONS.items() for name in names}


class _OrderedGroup(TyperGroup):
    """Lists the commands in the order of SECTIONS. typer would put the groups last."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [name for name in COMMANDS if name in self.commands]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"vaultos {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A personal agent that lives in your Obsidian vault."""


def build(names: list[str]) -> typer.Typer:
    """A typer app with only the named commands."""
    app = typer.Typer(
        name="vaultos", cls=_OrderedGroup, no_args_is_help=True, pretty_exceptions_enable=False
    )
    app.callback()(_root)
    for name in names:
        section = COMMANDS[name]
        module, attribute = SECTIONS[section][name].split(":")
        command = getattr(import_module(f"vaultos.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            shows_help = command.info.no_args_is_help is not False
            app.add_typer(command, name=name, no_args_is_help=shows_help, rich_help_panel=section)
        else:
            app.command(name, rich_help_panel=section)(command)
    return app


class WarningHandler(logging.Handler):
    """Prints each log record on stderr as a warning."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def run(arguments: list[str]) -> int:
    """Run one command and return its exit code: 0, 1 on failure, 2 on bad usage."""
    use_utf8()
    logging.getLogger("vaultos").handlers = [WarningHandler()]
    names = arguments[:1] if arguments and arguments[0] in COMMANDS else list(COMMANDS)
    try:
        build(names)(arguments, prog_name="vaultos")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(bool(stop.code))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        return report_failure(error)
    return 0
