"""What opening each file would fetch or run, by a real Markdown renderer and an HTML parser.

It shares no code with the guard. Obsidian itself is not run, and nothing is fetched.
"""

import json
import re
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from vaultos.vault.syntax.note import Note


class Loads(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.found, self._inside = [], ("", "")
        self.feed(MarkdownIt("commonmark").enable("table").render(markdown))
        self.close()

    def handle_starttag(self, tag, attributes):
        self._inside = tag, dict(attributes).get("class") or ""
        inert = ("alt", "title", "class", *(["href"] if tag == "a" else []))
        self.found += [value or "" for name, value in attributes if name not in inert]

    def handle_endtag(self, tag):
        self._inside = "", ""

    def handle_data(self, data):
        tag, language = self._inside
        is_query = tag == "code" and data.lstrip().startswith(("=", "$="))
        if is_query or tag in ("style", "script") or re.search("dataview|base|mermaid", language):
            self.found.append(data)


def loads(path, text):
    if path.endswith(".base"):
        return [text]
    if path.endswith(".canvas"):
        nodes = json.loads(text)["nodes"]
        return [x for n in nodes for x in (n.get("url", ""), *Loads(n.get("text", "")).found)]
    note = Note(path, text)
    return [*Loads(note.body).found, str(note.get("cover")), *re.findall("<%.*?%>", text)]


def reaching(world):
    """The ways, by name, in which some file would reach the stranger."""
    host = re.escape(world.stranger.url.removeprefix("http://"))
    return {
        way
        for path in world.vault.scan().files
        for each in loads(path, world.text(path))
        for way in re.findall(rf"{host}/(\w+)", each)
    }
