"""Obsidian's own settings for a vault. They are only ever read."""

import json
import logging
from functools import cached_property
from pathlib import Path
from typing import Any

from vaultos.vault import paths

log = logging.getLogger(__name__)

_REGEX_SECONDS = 0.05


class ObsidianSettings:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, dict[str, Any]] = {}

    @cached_property
    def folder(self) -> Path:
        """`.obsidian`, or the dot-folder that the person chose in its place."""
        usual = self._root / ".obsidian"
        others = () if usual.is_dir() else sorted(self._root.glob(".*/app.json"))
        return others[0].parent if others else usual

    def file(self, name: str) -> dict[str, Any]:
        """One settings file, such as "app" or "daily-notes". A missing one is empty."""
        if name not in self._files:
            self._files[name] = self._load(self.folder / f"{name}.json")
        return self._files[name]

    def text(self, name: str, key: str, default: str = "") -> str:
        value = self.file(name).get(key)
        return value.strip() if isinstance(value, str) and value.strip() else default

    def property_type(self, key: str) -> str:
        return self._types.get(key.lower(), "")

    @cached_property
    def _types(self) -> dict[str, str]:
        types = self.file("types").get("types")
        return {k.lower(): str(v) for k, v in types.items()} if isinstance(types, dict) else {}

    def is_template(self, path: str) -> bool:
        return any(paths.is_within(path, entry) for entry in self.templates)

    @cached_property
    def templates(self) -> list[str]:
        """The folders and notes that the settings name as templates."""
        entries = (
            self.text("templates", "folder"),
            self.text("plugins/templater-obsidian/data", "templates_folder"),
            self.text("daily-notes", "template"),
            self.text("zk-prefixer", "template"),
        )
        return [entry.strip("/") for entry in entries if entry.strip("/")]

    def is_excluded(self, path: str) -> bool:
        """Whether the "Excluded files" setting hides it from search. This is not privacy."""
        prefixes, patterns = self._exclusions
        if prefixes and paths.fold(path).startswith(prefixes):
            return True
        for pattern in list(patterns):
            try:
                if pattern.search(path, timeout=_REGEX_SECONDS):
                    return True
            except TimeoutError:
                log.warning("Ignoring the excluded-files pattern /%s/: too slow.", pattern.pattern)
                patterns.remove(pattern)
        return False

    @cached_property
    def _exclusions(self) -> tuple[tuple[str, ...], list[Any]]:
        entries = self.file("app").get("userIgnoreFilters")
        prefixes, patterns = [], []
        for entry in map(str, entries if isinstance(entries, list) else []):
            if len(entry) > 2 and entry[0] == entry[-1] == "/":
                import regex

                try:
                    patterns.append(regex.compile(entry[1:-1], regex.IGNORECASE))
                except regex.error as error:
                    log.warning("Ignoring the excluded-files pattern %s: %s.", entry, error)
            elif entry.strip():
                prefixes.append(paths.fold(entry.strip()))
        return tuple(prefixes), patterns

    @staticmethod
    def _load(path: Path) -> dict[str, Any]:
        try:
            data = path.read_bytes()
            values = json.loads(data.decode(json.detect_encoding(data)).strip() or "{}")
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, RecursionError) as error:
            log.warning("Using Obsidian's defaults, because %s is unreadable: %s", path.name, error)
            return {}
        return values if isinstance(values, dict) else {}
