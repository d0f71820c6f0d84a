"""The fast path of `search`, which avoids typer: its import takes longer than the search.

It answers only a plain query, and only if the index service is running. All else, errors included,
goes through typer.
"""

import re
from pathlib import Path

from vaultos.cli.hits import show_page
from vaultos.cli.output import use_utf8, warn
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.index.service.client import ServiceFiles, ServiceUnreachable, call, service_allowed

_VALUE_OPTIONS = (
    "-n",
    "--limit",
    "--offset",
    "--mode",
    "--since",
    "--until",
    "--profile",
    "--vault",
)
_OPTION = re.compile(r"--[a-zA-Z][\w-]*(=.*)?|-n", re.DOTALL)

Options = list[tuple[str, str | None]]


def split_search(arguments: list[str]) -> tuple[Options, list[str]]:
    """Split arguments into options and query words.

    `-nuts` excludes a word, and is not `-n uts`.
    """
    options: Options = []
    words: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            words += rest
        elif argument == "-h":
            options.append(("--help", None))
        elif re.fullmatch(r"-n[0-9]+", argument):
            options.append(("-n", argument[2:]))
        elif argument in _VALUE_OPTIONS:
            options.append((argument, next(rest, None)))
        elif _OPTION.fullmatch(argument):
            name, equals, value = argument.partition("=")
            options.append((name, value if equals else None))
        else:
            words.append(argument)
    return options, words


def for_typer(options: Options, words: list[str]) -> list[str]:
    """The options and words as arguments that typer reads in the same way."""
    arguments = []
    for name, value in options:
        if value is None and name in _VALUE_OPTIONS:
            return [name]  # typer says that its value is missing
        if value is None:
            arguments.append(name)
        else:
            arguments += [name, value] if name == "-n" else [f"{name}={value}"]
    return [*arguments, "--", *words]


def query_of(words: list[str]) -> str:
    """The words as one query, read as UTF-8, which a terminal sends even in an ASCII locale."""
    return " ".join(words).encode(errors="surrogateescape").decode(errors="replace").strip()


def search_quickly(options: Options, words: list[str]) -> bool:
    """Search and print the hits. Returns False if the search must go through typer."""
    given = dict(options)
    as_json = given.pop("--json", False) is None
    limit, mode = given.pop("-n", "10") or "", given.pop("--mode", "hybrid")
    vault = given.pop("--vault", "")
    is_plain = (
        not given
        and all(value is None for name, value in options if name == "--json")
        and all(value for name, value in options if name != "--json")
        and re.fullmatch(r"[1-9][0-9]{0,3}", limit)
        and mode in ("hybrid", "keyword", "semantic")
    )
    if not (is_plain and query_of(words) and service_allowed()):
        return False
    use_utf8()
    try:
        config = Config()
        root = config.find_vault(Path(vault) if vault else None)
        files = ServiceFiles(root, config)
        if not files.is_current(info := files.read_info(), config):
            return False
        request = {"do": "search", "query": query_of(words), "limit": int(limit), "mode": mode}
        found = call(info, request, warn)
    except (ServiceUnreachable, VaultosError, OSError):
        return False
    for warning in found["warnings"]:
        warn(warning)
    show_page(found, 0, as_json)
    return True
