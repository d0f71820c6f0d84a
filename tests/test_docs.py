"""The manual holds together, and its list of commands is current."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from vaultos.cli.reference import reference

PROJECT = Path(__file__).parent.parent
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(PAGES[0])}
    assert {page.relative_to(PROJECT).as_posix() for page in PAGES[1:]} <= listed
