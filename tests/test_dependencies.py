"""pyproject.toml declares what the package imports, in the right extra, and nothing else."""

import ast
import re
import sys
import tomllib
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]

# Modules whose distribution has another name.
DISTRIBUTIONS = {
    "acp": "agent-client-protocol",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "discord": "discord-py",
    "dotenv": "python-dotenv",
    "markdown_it": "markdown-it-py",
    "PIL": "pillow",
    "piper": "piper-tts",
    "pptx": "python-pptx",
    "yaml": "pyyaml",
}
# The files that may import an extra's packages, by the start of their path.
USERS_OF_EXTRAS = {
    "acp": "gateway/acp/",
    "apprise": "gateway/platforms/apprise",
    "discord": "gateway/platforms/discord/",
    "mail": "gateway/platforms/mail/",
    "ocr": "documents/ocr.py",
    "piper": "speech/",
    "sentence-transformers": "index/",
    "slack": "gateway/platforms/slack/",
    "voice": "speech/",
}
USED_WITHOUT_IMPORT = {
    "anthropic": "loaded by name, at the first request",
    "openai": "loaded by name, at the first request",
    "python-multipart": "starlette parses forms with it",
    "tzdata": "zoneinfo's data, where the system has none",
}
VERSIONED_BY_DATE = {"regex", "tzdata"}


def normalised(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def names(requirements):
    return {normalised(re.match(r"[\w.-]+", each)[0]) for each in requirements}


def imported_modules(node):
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=module, level=0):
            return [module]
        case ast.Call(func=ast.Name(id="import_module"), args=[ast.Constant(value=module)]):
            return [module]
    return []


@cache
def imports():
    """Each (file, distribution) for which the file imports from that distribution."""
    found = set()
    for file in (ROOT / "vaultos").rglob("*.py"):
        path = file.relative_to(ROOT / "vaultos").as_posix()
        for node in ast.walk(ast.parse(file.read_bytes())):
            for module in imported_modules(node):
                top = module.partition(".")[0]
                if top != "vaultos" and top not in sys.stdlib_module_names:
                    found.add((path, normalised(DISTRIBUTIONS.get(top, top))))
    return found


def declared_for(path):
    extras = (extra for extra, start in USERS_OF_EXTRAS.items() if path.startswith(start))
    return names(PROJECT["dependencies"]).union(*(names(EXTRAS[extra]) for extra in extras))


def test_every_import_is_declared():
    assert [
        (path, name) for path, name in sorted(imports()) if name not in declared_for(path)
    ] == []


@pytest.mark.parametrize("extra", ["", *sorted(EXTRAS.keys() - {"dev"})])
def test_every_dependency_is_used(extra):
    declared = names(EXTRAS[extra] if extra else PROJECT["dependencies"])
    used = {name for path, name in imports() if path.startswith(USERS_OF_EXTRAS.get(extra, ""))}
    assert declared - used - USED_WITHOUT_IMPORT.keys() == set()


def test_every_dependency_has_bounds():
    requirements = PROJECT["dependencies"] + [
        each for extra in USERS_OF_EXTRAS for each in EXTRAS[extra]
    ]
    versions = [each.partition(";")[0] for each in requirements]
    assert [each for each in versions if ">=" not in each] == []
    assert names(each for each in versions if "<" not in each) == VERSIONED_BY_DATE


def test_sqlite_gets_its_options_by_name_as_python_3_15_demands():
    files = (file for file in (ROOT / "vaultos").rglob("*.py") if b"sqlite3" in file.read_bytes())
    calls = [
        node
        for file in files
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "sqlite3.connect"
    ]
    assert calls and [ast.unparse(call) for call in calls if len(call.args) > 1] == []
