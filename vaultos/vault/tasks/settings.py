"""The Tasks plugin's settings, and its defaults for a vault that has none."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unicodedata import normalize

from vaultos.vault.obsidian.locales import ENGLISH, Locale
from vaultos.vault.obsidian.moment import has_words
from vaultos.vault.obsidian.settings import ObsidianSettings
from vaultos.vault.periodic import PeriodicNotes
from vaultos.vault.vault import Vault

PLUGIN = "obsidian-tasks-plugin"

# In the plugin's order of sorting, each with the status that a listing gives it.
STATUS_TYPES = {
    "IN_PROGRESS": "open",
    "TODO": "open",
    "ON_HOLD": "open",
    "DONE": "done",
    "CANCELLED": "cancelled",
    "NON_TASK": "cancelled",
}


class Status(NamedTuple):
    """What one checkbox character means."""

    symbol: str
    name: str
    type: str
    next_symbol: str


_CORE = [Status(" ", "Todo", "TODO", "x"), Status("x", "Done", "DONE", " ")]
_CUSTOM = [
    Status("/", "In Progress", "IN_PROGRESS", "x"),
    Status("-", "Cancelled", "CANCELLED", " "),
]


def _hiding(*parts: str) -> str:
    return "\n".join(f"hide {part}" for part in parts)


_PRESETS = {
    "this_file": "path includes {{query.file.path}}",
    "this_folder": "folder includes {{query.file.folder}}",
    "this_folder_only": "filter by function task.file.folder === query.file.folder",
    "this_root": "root includes {{query.file.root}}",
    "hide_date_fields": _hiding(
        "due date", "scheduled date", "start date", "created date", "done date", "cancelled date"
    ),
    "hide_non_date_fields": _hiding(
        "id", "depends on", "recurrence rule", "on completion", "priority"
    ),
    "hide_query_elements": _hiding("toolbar", "postpone button", "edit button", "backlinks"),
    "hide_everything": "preset hide_date_fields\npreset hide_non_date_fields\n"
    "preset hide_query_elements",
}


@dataclass(frozen=True)
class Settings:
    """The settings that change what is found or written."""

    installed: bool
    statuses: dict[str, Status]
    format: str = ""  # emoji or dataview; empty if the vault does not say
    global_filter: str = ""
    hides_global_filter: bool = False
    global_query: str = ""
    presets: dict[str, str] = field(default_factory=dict)
    sets_created: bool = False
    sets_done: bool = True
    dates_from_names: bool = False
    name_format: str = ""
    name_locale: Locale = ENGLISH
    name_folders: tuple[str, ...] = ()
    recurs_below: bool = False
    drops_scheduled: bool = False

    def status(self, symbol: str) -> Status:
        """An unknown character is still to do for the plugin, and done for Obsidian alone."""
        if known := self.statuses.get(symbol):
            return known
        if self.installed:
            return Status(symbol, "Unknown", "TODO", "x")
        return Status(symbol, "Unknown", "DONE", " ")

    def next_of_type(self, symbol: str, wanted: str) -> str:
        """The first symbol of that type that clicking on from `symbol` reaches, or ""."""
        for _ in range(len(self.statuses) + 1):
            symbol = self.status(symbol).next_symbol
            if symbol in self.statuses and self.statuses[symbol].type == wanted:
                return symbol
        return ""

    def admits(self, text: str) -> bool:
        """Whether a checkbox with this text passes the global filter."""
        return not self.global_filter or self.global_filter in normalize("NFC", text)


def read_settings(vault: Vault) -> Settings:
    data = vault.obsidian.file(f"plugins/{PLUGIN}/data")

    def value(key: str, default: Any) -> Any:
        return data[key] if isinstance(data.get(key), type(default)) else default

    statuses: dict[str, Status] = {}
    for key, defaults in (("coreStatuses", _CORE), ("customStatuses", _CUSTOM)):
        entries = value("statusSettings", {}).get(key)
        for status in _statuses(entries) if isinstance(entries, list) else defaults:
            statuses.setdefault(status.symbol, status)
    for status in _CORE:
        statuses.setdefault(status.symbol, status)
    presets = value("presets", value("includes", _PRESETS))  # `includes` is the older name
    name_format = value("filenameAsScheduledDateFormat", "")
    formats = {"dataview": "dataview", "tasksPluginEmoji": "emoji"}
    return Settings(
        installed=bool(data) or _is_installed(vault.obsidian),
        statuses=statuses,
        format=formats.get(value("taskFormat", ""), ""),
        global_filter=normalize("NFC", value("globalFilter", "")),
        hides_global_filter=value("removeGlobalFilter", False),
        global_query=value("globalQuery", ""),
        presets={name: text for name, text in presets.items() if isinstance(text, str)},
        sets_created=value("setCreatedDate", False),
        sets_done=value("setDoneDate", True),
        dates_from_names=value("useFilenameAsScheduledDate", False),
        name_format=name_format,
        name_locale=PeriodicNotes(vault).locale if has_words(name_format) else ENGLISH,
        name_folders=tuple(str(each).strip("/") for each in value("filenameAsDateFolders", [])),
        recurs_below=value("recurrenceOnNextLine", False),
        drops_scheduled=value("removeScheduledDateOnRecurrence", False),
    )


def _statuses(entries: list[Any]) -> Iterator[Status]:
    for entry in entries:
        if isinstance(entry, dict) and len(symbol := str(entry.get("symbol", ""))) == 1:
            kind, following = str(entry.get("type")), str(entry.get("nextStatusSymbol", "x"))
            name = str(entry.get("name", ""))
            yield Status(symbol, name, kind if kind in STATUS_TYPES else "TODO", following)


def _is_installed(obsidian: ObsidianSettings) -> bool:
    """The plugin saves no settings until one is changed, and its folder may not be synced."""
    try:
        if (obsidian.folder / "plugins" / PLUGIN).is_dir():
            return True
        enabled = json.loads((obsidian.folder / "community-plugins.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(enabled, list) and PLUGIN in enabled
