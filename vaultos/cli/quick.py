"""A plain `search` without typer, whose import would take longer than the search.

It only answers when the service is already there. All else, errors included, takes the usual way.
"""

import re
from pathlib import Path

from vaultos.cli.hits import show_page
from vaultos.cli.output import use_utf8, warn
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.index.service.client import ServiceFiles, Unreachable, call, service_allowed

_TAKE_A_VALUE = (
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
    """Options and query words. `-nuts` leaves out a word: it is not `-n uts`."""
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
        elif argument in _TAKE_A_VALUE:
            options.append((argument, next(rest, None)))
        elif _OPTION.fullmatch(argument):
            name, equals, value = argument.partition("=")
            options.append((name, value if equals else None))
        else:
            words.append(argument)
    return options, words


def for_typer(options: Options, words: list[str]) -> list[str]:
    arguments = []
    for name, value in options:
        if value is None and name in _TAKE_A_VALUE:
            return [name]  # typer says that its value is missing
        if value is None:
            arguments.append(name)
        else:
            arguments += [name, value] if name == "-n" else [f"{name}={value}"]
    return [*arguments, "--", *words]


def query_of(words: list[str]) -> str:
    """A terminal sends UTF-8 even where the locale says ASCII."""
    return " ".join(words).encode(errors="surrogateescape").decode(errors="replace").strip()


def search_quickly(options: Options, words: list[str]) -> bool:
    """Whether it has answered."""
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
        if not files.is_current(card := files.read_card(), config):
            return False
        request = {"do": "search", "query": query_of(words), "limit": int(limit), "mode": mode}
        found = call(card, request, warn)
    except (Unreachable, VaultosError, OSError):
        return False
    for warning in found["warnings"]:
        warn(warning)
    show_page(found, 0, as_json)
    return True
