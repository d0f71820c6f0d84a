"""The manual holds together, and the commands that it shows exist."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from vaultos.cli.app import COMMANDS, build
from vaultos.cli.reference import reference

PROJECT = Path(__file__).parent.parent
INDEX = PROJECT / "docs/README.md"
PAGES = sorted([*PROJECT.glob("*.md"), *INDEX.parent.rglob("*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = filter(None, (child.attrs.get("href") or child.attrs.get("src") for child in inline))
    return [target for target in targets if "://" not in target]


def anchors(page):
    found = tokens(page)
    titles = [found[at + 1].content for at, t in enumerate(found) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_command_reference_is_current():
    written = (PROJECT / "docs/reference/cli.md").read_text(encoding="utf-8")
    assert written == reference(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT).as_posix())
def test_every_link_leads_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_index_lists_every_page():
    listed = {INDEX.parent / link.partition("#")[0] for link in links(INDEX)}
    assert set(INDEX.parent.rglob("*.md")) - listed == {INDEX}


def test_every_page_that_the_code_names_exists():
    files = [PROJECT / name for name in ("Makefile", "Dockerfile", "compose.yaml")]
    files += [f for name in ("vaultos", "benchmarks") for f in (PROJECT / name).rglob("*.py")]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", text))
    assert named and not [page for page in named if not (PROJECT / page).exists()]


@pytest.mark.parametrize("name", ["architecture.md", "development.md"])
def test_every_module_that_a_newcomer_is_sent_to_exists(name):
    text = (INDEX.parent / "internals" / name).read_text(encoding="utf-8")
    files = [file.as_posix() for file in PROJECT.glob("[a-z]*/**/*.py")]
    named = re.findall(r"`([\w/]+\.py)`", text)
    assert named and not [path for path in named if not any(f.endswith(f"/{path}") for f in files)]


def shown_commands(page):
    """The words after `vaultos`, in each line of a shell block and each code span."""
    for token in tokens(page):
        spans = [child.content for child in token.children or () if child.type == "code_inline"]
        for line in token.content.splitlines() if token.info == "sh" else spans:
            if line.startswith("vaultos "):
                yield shlex.split(line, comments=True)[1:]


def test_every_command_and_option_that_is_shown_exists():
    root = typer.main.get_command(build(list(COMMANDS)))
    shown = [words for page in PAGES for words in shown_commands(page)]
    assert shown
    for words in shown:
        command, rest = root, list(words)
        while rest and getattr(command, "commands", None) and not rest[0].startswith("-"):
            assert rest[0] in command.commands, words
            command = command.commands[rest.pop(0)]
        options = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert {word for word in rest if word.startswith("--")} <= options, words
