"""`note info`: a note's properties, tags, headings, links and backlinks."""

from dataclasses import dataclass
from typing import Any

from vaultos.vault import paths
from vaultos.vault.graph import Graph
from vaultos.vault.syntax import yaml12
from vaultos.vault.vault import Vault


@dataclass(frozen=True)
class NoteInfo:
    """A note's metadata, and its links in both directions."""

    path: str
    properties: dict[str, Any]
    tags: list[str]  # without `#`
    links: list[str]  # vault paths, embeds included
    backlinks: list[str]  # vault paths of notes and canvases
    unresolved: list[str]  # link targets as written
    headings: list[str]  # with their `#` marks
    properties_error: str  # why there are no properties, if the front matter is invalid

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys([self.path, *self.links, *self.backlinks]))

    def __str__(self) -> str:
        return "\n\n".join([self.path, *self.paragraphs()])

    def paragraphs(self) -> list[str]:
        """One for each kind of information that the note has."""
        properties = [f"{key}: {yaml12.inline(value)}" for key, value in self.properties.items()]
        sections = {
            "Invalid properties": [self.properties_error] if self.properties_error else [],
            "Properties": properties,
            "Tags": [" ".join(f"#{tag}" for tag in self.tags)] if self.tags else [],
            "Headings": self.headings,
            "Links": self.links,
            "Unresolved links": self.unresolved,
            "Backlinks": self.backlinks,
        }
        return ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]


def note_info(vault: Vault, path: str) -> NoteInfo:
    """Describe a note, a canvas or an attachment. `path` is a vault path or a link name."""
    graph = Graph(vault)
    path = vault.find(path, listing=graph.listing)
    note = graph.metadata(path)
    if not note and paths.is_note(path):
        vault.read(path)  # which raises the reason
    missing = [edge.link.target for edge in graph.edges(path) if not edge.to]
    tags, headings = (note.tags, note.headings) if note else ([], [])
    if note and path in graph.unreadable:  # it has too many blocks
        raise graph.unreadable[path]
    backlinks = graph.backlinks_of(path)
    graph.warn_of_unreadable()
    return NoteInfo(
        path=path,
        properties=note.properties if note else {},
        tags=tags,
        links=graph.targets(path),
        backlinks=backlinks,
        unresolved=list(dict.fromkeys(missing)),
        headings=[f"{'#' * each.level} {each.text}" for each in headings],
        properties_error=note.properties_error if note else "",
    )
