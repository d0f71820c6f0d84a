"""Obsidian's own settings for a vault. They are only ever read.

Sync or a crash can leave one cut short. The defaults would then search excluded files and write
in the wrong places, so the device keeps the last good copy of each.
"""

import json
import logging
import os
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from vaultos.config import Config
from vaultos.errors import ConfigError, VaultosError
from vaultos.vault import paths

log = logging.getLogger(__name__)

LAST_GOOD = "obsidian-settings"  # the folder of those copies, in the vault's data folder

Period = Literal["day", "week", "month", "quarter", "year"]

PERIODS: dict[Period, str] = {
    "day": "daily",
    "week": "weekly",
    "month": "monthly",
    "quarter": "quarterly",
    "year": "yearly",
}

_DEFAULT_FORMATS = {
    "day": "YYYY-MM-DD",
    "week": "gggg-[W]ww",
    "month": "YYYY-MM",
    "quarter": "YYYY-[Q]Q",
    "year": "YYYY",
}
_ENABLED = "community-plugins"  # the one settings file that is a list
REGEX_SECONDS = 0.05

_devices: dict[Path, Config] = {}  # by vault; any `Vault` in this process can ask
_warned: set[tuple[Path, str]] = set()


def keep_last_good(root: Path, config: Config) -> None:
    """From now on, back up this vault's settings on the device, and fall back on the backup."""
    _devices[root] = config


class PeriodicSettings(NamedTuple):
    """Where one period's notes go, how they are named, and their template."""

    folder: str
    format: str
    template: str
    plugin: str  # the id of the plugin that says so; empty if these are only the defaults


class ObsidianSettings:
    """The JSON files in a vault's `.obsidian` folder, each read once."""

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
        """The values of one settings file, such as "app" or "daily-notes". A missing file has none.

        For a broken file, they are those of its last good copy. Without one, it raises
        `ConfigError`.
        """
        if name not in self._files:
            self._files[name] = self._load(name)
        return self._files[name]

    def text(self, name: str, key: str, default: str = "") -> str:
        value = self.file(name).get(key)
        return value.strip() if isinstance(value, str) and value.strip() else default

    def hint(self, name: str, key: str) -> str:
        """Like `text`, but empty if the file is broken. Use it where a setting is optional."""
        try:
            return self.text(name, key)
        except ConfigError:
            return ""

    def is_enabled(self, plugin: str) -> bool:
        """Whether the community plugin with this id is installed and turned on."""
        return (self.folder / "plugins" / plugin).is_dir() and plugin in self.file(_ENABLED)

    def plugin(self, plugin: str) -> dict[str, Any]:
        """A community plugin's settings. One that is turned off has none."""
        return self.file(f"plugins/{plugin}/data") if self.is_enabled(plugin) else {}

    def periodic(self, period: Period) -> PeriodicSettings:
        """The settings of Periodic Notes for a period, or else those of Daily notes or Calendar."""
        plugin, values = "periodic-notes", _period_in(self.plugin("periodic-notes"), period)
        keys = ("folder", "format", "templatePath" if "templatePath" in values else "template")
        if not values.get("enabled"):
            plugin, values, keys = "", {}, ("folder", "format", "template")
            if period == "day" and (values := self.file("daily-notes")):
                plugin = "daily-notes"
            elif period == "week" and self.is_enabled("calendar"):
                plugin, values = "calendar", self.plugin("calendar")
                keys = ("weeklyNoteFolder", "weeklyNoteFormat", "weeklyNoteTemplate")
        folder, pattern, template = (
            value.strip() if isinstance(value := values.get(key), str) else "" for key in keys
        )
        pattern = pattern.strip("/").removesuffix(".md") or _DEFAULT_FORMATS[period]
        return PeriodicSettings(folder.strip("/"), pattern, template, plugin)

    def periodic_hint(self, period: Period) -> PeriodicSettings:
        """Like `periodic`, but the defaults if a file is broken. Never write by it."""
        try:
            return self.periodic(period)
        except ConfigError:
            return PeriodicSettings("", _DEFAULT_FORMATS[period], "", "")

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
            *self.template_folders,
            self.hint("daily-notes", "template"),
            self.hint("zk-prefixer", "template"),
            *(self.periodic_hint(period).template for period in PERIODS),
        )
        return list(dict.fromkeys(entry.strip("/") for entry in entries if entry.strip("/")))

    @cached_property
    def template_folders(self) -> list[str]:
        """The folders of the core Templates plugin and of Templater."""
        folders = (
            self.hint("templates", "folder").strip("/"),
            self.hint("plugins/templater-obsidian/data", "templates_folder").strip("/"),
        )
        return list(dict.fromkeys(filter(None, folders)))

    def is_excluded(self, path: str) -> bool:
        """Whether the "Excluded files" setting hides it from search. This is not privacy."""
        prefixes, patterns = self._exclusions
        if prefixes and paths.fold(path).startswith(prefixes):
            return True
        for pattern in list(patterns):
            try:
                if pattern.search(path, timeout=REGEX_SECONDS):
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

    def _load(self, name: str) -> dict[str, Any]:
        file, kept = self.folder / f"{name}.json", self._kept(name)
        data = None
        try:
            values = _parse(name, data := file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            if not file.with_name(f".{file.name}.icloud").exists():
                self._keep(kept, None)
                return {}
            fault = "iCloud has not downloaded it"
        except OSError as error:
            fault = str(error.strerror)
        except (ValueError, RecursionError):
            fault = "it is cut short, or is not a JSON object"
        else:
            self._keep(kept, data)
            _warned.discard((self._root, name))
            return values
        problem = f"{file.relative_to(self._root).as_posix()} cannot be read: {fault}."
        way_out = "Restore it, or change one of its settings in Obsidian, which writes it anew."
        with suppress(OSError, ValueError):
            if kept:
                values = _parse(name, kept.read_bytes())
                if (self._root, name) not in _warned:
                    _warned.add((self._root, name))
                    log.warning("%s Its last good settings hold. %s", problem, way_out)
                return values
        if data is not None and not data.strip():  # nothing shows that it ever held a setting
            return {}
        raise ConfigError(f"{problem} {way_out}")

    def _kept(self, name: str) -> Path | None:
        return self._last_good and self._last_good / f"{name.replace('/', ' ')}.json"

    @cached_property
    def _last_good(self) -> Path | None:
        with suppress(VaultosError, OSError):
            if config := _devices.get(self._root):
                return config.data_folder(self._root) / LAST_GOOD
        return None

    def _keep(self, kept: Path | None, data: bytes | None) -> None:
        """Save or delete the backup. Errors are ignored: a full device must not stop a search."""
        if not kept or not _devices[self._root].makes_folders:
            return
        with suppress(OSError):
            if data is None:
                kept.unlink()
            elif not kept.exists() or kept.read_bytes() != data:
                kept.parent.mkdir(mode=0o700, exist_ok=True)
                new = kept.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
                try:
                    new.write_bytes(data)
                    new.replace(kept)
                finally:
                    new.unlink(missing_ok=True)


def _period_in(settings: dict[str, Any], period: Period) -> dict[str, Any]:
    """A period's part of Periodic Notes' settings. From 1.0, it is in the active calendar set."""
    listed = settings.get("calendarSets")
    sets = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    active = [each for each in sets if each.get("id") == settings.get("activeCalendarSet")] or sets
    values = active[0].get(period) if active else settings.get(PERIODS[period])
    return values if isinstance(values, dict) else {}


def _parse(name: str, data: bytes) -> dict[str, Any]:
    values = json.loads(data)
    if name == _ENABLED and isinstance(values, list):
        return dict.fromkeys(map(str, values), True)
    if values not in (None, []) and not isinstance(values, dict):
        raise ValueError("not an object")
    return values or {}
