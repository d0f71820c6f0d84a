"""What queries need to know of a note, without its text, and the cache that keeps it."""

from copy import copy
from typing import Any, Generic, TypeVar

from vaultos.vault.metadata import parts
from vaultos.vault.metadata.cache import MetadataCache
from vaultos.vault.metadata.parts import Part

T = TypeVar("T")


class _Loaded(Generic[T]):
    """An attribute that loads its part at first use. `cached_property` would take a lock."""

    def __init__(self, part: Part[T]) -> None:
        self._part = part

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, metadata: "Metadata", owner: type | None = None) -> T:
        found = metadata._cache.get(self._part, metadata.path)
        value = copy(self._part.empty) if found is None else found
        setattr(metadata, self._name, value)
        return value


class Metadata:
    """A note's properties, fields, tags, links, headings and list items.

    Each part is loaded when it is first asked for, so ask only for what you need. Change none.
    """

    properties = _Loaded(parts.PROPERTIES)
    properties_error = _Loaded(parts.PROPERTIES_ERROR)  # why there are none, if they are invalid
    aliases = _Loaded(parts.ALIASES)
    tags = _Loaded(parts.TAGS)  # of the properties and the body: without `#`, each once
    property_tags = _Loaded(parts.PROPERTY_TAGS)
    links = _Loaded(parts.LINKS)  # embeds too, each with its line; those in properties first
    headings = _Loaded(parts.HEADINGS)
    items = _Loaded(parts.ITEMS)  # every list item, tasks included
    tasks = _Loaded(parts.TASKS)  # the items with a checkbox, which load faster than all
    fields = _Loaded(parts.FIELDS)  # inline, without those of tasks; a key may come twice

    def __init__(self, path: str, cache: MetadataCache) -> None:
        self.path, self._cache = path, cache

    def get(self, key: str) -> Any:
        """A property, whatever the case of its name."""
        if key in self.properties:
            return self.properties[key]
        return next((v for k, v in self.properties.items() if k.lower() == key.lower()), None)
