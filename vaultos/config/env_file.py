"""Parsing .env, in the syntax of any common shell. A warning never quotes a line."""

import logging
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from io import StringIO

from dotenv.parser import parse_stream

log = logging.getLogger(__name__)

_WINDOWS_SHELL = re.compile(r"^[ \t]*(?:\$env:|set[ \t]+(?=\w+=))", re.IGNORECASE | re.MULTILINE)
# In double quotes, the \n and \t of C:\new\tools would be read as escapes.
_WINDOWS_PATH = re.compile(r'=[ \t]*"([A-Za-z]:\\[^\\"\n][^"\n]*)"')
_PASTED = " \t\n\xa0\u200b\ufeff‘’“”„"  # what comes along with a key from a page or a chat


def read_lines(text: str) -> Iterator[tuple[int, str, str]]:
    """Each line's number, name and value, without comments. A broken line has no name."""
    text = _WINDOWS_PATH.sub(r"=\1", _WINDOWS_SHELL.sub("", text))
    for name, value, (source, line), is_broken in parse_stream(StringIO(text)):
        line += source[: len(source) - len(source.lstrip())].count("\n")
        if name and value is not None and name[0] != '"':
            yield line, name.strip(_PASTED), value.strip(_PASTED)
        elif name or is_broken:
            yield line, "", ""


@lru_cache(maxsize=4)
def read_variables(text: str, where: str) -> Mapping[str, str]:
    """The variables of a .env file. Each text is parsed, and warned of, only once."""
    variables = {}
    for line, name, value in read_lines(text):
        if name:
            variables[name] = value
        else:
            log.warning("%s, line %d is left out. Write it as NAME=value.", where, line)
    return variables
