"""What queries need to know of a note, without its text."""

from functools import cached_property
from typing import Any

from vaultos.vault.syntax.blocks import Heading
from vaultos.vault.syntax.fields import Field
from vaultos.vault.syntax.inline import Link
from vaultos.vault.syntax.lists import ListItem, list_items, note_fields
from vaultos.vault.syntax.note import Note


class Metadata:
    """A note's properties, fields, tags, links, headings and list items.

    Each part is made when it is first asked for, so ask only for what you need. Change none.
    """

    def __init__(self, note: Note) -> None:
        self.path = note.path
        self._note = note

    @property
    def properties(self) -> dict[str, Any]:
        return self._note.properties

    @property
    def properties_error(self) -> str:
        """Why there are no properties, if the front matter is invalid."""
        return self._note.front_matter.error

    def get(self, key: str) -> Any:
        """A property, whatever the case of its name."""
        return self._note.get(key)

    @property
    def aliases(self) -> list[str]:
        return self._note.aliases

    @property
    def tags(self) -> list[str]:
        """The tags of the properties and the body: without `#`, each once, as first spelled."""
        return self._note.tags

    @property
    def property_tags(self) -> list[str]:
        return self._note.property_tags

    @cached_property
    def links(self) -> list[tuple[Link, int]]:
        """Links and embeds, each with its line, those in properties first."""
        return [(link, self._note.line_at(link.start)) for link in self._note.links]

    @property
    def headings(self) -> list[Heading]:
        return self._note.headings

    @cached_property
    def items(self) -> list[ListItem]:
        """Every list item, tasks included."""
        return list_items(self._note)

    @cached_property
    def tasks(self) -> list[ListItem]:
        """The list items with a checkbox. This is cheaper than `items`."""
        return [item for item in self.items if item.status]

    @cached_property
    def fields(self) -> list[Field]:
        """The note's inline fields, without those of its tasks. A key may come more than once."""
        return note_fields(self._note, self.items)
