"""Chooses where a capture goes, by the rules in Settings.md."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from vaultos.errors import ConfigError, NotFound, VaultosError
from vaultos.vault import icloud, paths
from vaultos.vault.edits import checks, daily
from vaultos.vault.scope import Scope
from vaultos.vault.settings import read_settings
from vaultos.vault.vault import Vault

INBOX = "Inbox.md"

_ROUTE = re.compile(r"#?([^\s#:]+?)\s*(?:->|=>|→|:)\s*(\S.*)")


class Destination(NamedTuple):
    """The note and the heading that a capture goes under."""

    path: str
    heading: str
    is_daily: bool


class Rules:
    """The capture rules of one vault. A faulty rule is skipped, and named in `warnings`.

    With a `reader`, rules that lead out of that scope are skipped too.
    """

    def __init__(self, vault: Vault, reader: Scope | None = None) -> None:
        self._vault, self.settings, self._reader = vault, read_settings(vault), reader
        self.warnings: list[str] = []

    def place(self, tags: Sequence[str], when: datetime) -> Destination:
        """The destination of the first rule whose tag the message has, else `capture_to`."""
        routed = [
            target
            for tag, target in self._routes()
            if any(f"{paths.fold(each)}/".startswith(f"{tag}/") for each in tags)
        ]
        for target in routed:
            if (place := self._try_place(target, "", when)) and self._is_readable(place.path):
                return place
        heading = self.settings.text("capture_heading")
        chosen = self._try_place(_setting_text(self.settings.get("capture_to")), heading, when)
        chosen = chosen or self._place("daily", heading, when)
        if self._reader and not self._is_readable(chosen.path):
            return self._inbox(self._reader)
        return chosen

    def _inbox(self, scope: Scope) -> Destination:
        """Inbox.md in the first of the scope's folders, or else in the profile's own."""
        for entry in (*(scope.write or ()), *(scope.read or ())):
            is_note = self._vault.locate(entry).is_file() or self._vault.can_read(f"{entry}.md")
            is_folder = self._vault.locate(entry).is_dir() or not (is_note or paths.is_note(entry))
            path = f"{entry}/{INBOX}"
            if is_folder and not paths.is_within(entry, paths.AGENT) and self._is_readable(path):
                break
        else:
            path = f"{paths.profile_folder(scope.profile)}/{INBOX}"
        path = self._available_path(path)
        exists = self._vault.can_read(path)
        return Destination(path if exists else checks.new_path(self._vault, path), "", False)

    def _is_readable(self, path: str) -> bool:
        if self._reader and self._vault.can_read(path):  # it may be marked as private
            return self._vault.scoped(self._reader).can_read(path)
        return not self._reader or self._reader.permits_reading(path)

    def _routes(self) -> list[tuple[str, str]]:
        value = self.settings.get("capture_routes")
        routes = []
        for rule in value if isinstance(value, list) else [value] if value else []:
            if isinstance(rule, dict):
                lines = [f"{tag} -> {_setting_text(target)}" for tag, target in rule.items()]
            else:
                lines = [_setting_text(rule)]  # empty if YAML took `#tag` for a comment
            for line in lines:
                if found := _ROUTE.fullmatch(line):
                    routes.append((paths.fold(found[1]), found[2]))
                else:
                    self._warn(f"Write each of 'capture_routes' as: todo -> Tasks (not {line!r}).")
        return routes

    def _try_place(self, target: str, heading: str, when: datetime) -> Destination | None:
        try:
            return self._place(target, heading, when)
        except VaultosError as error:
            self._warn(f"Captures cannot go to '{target}'. {error}")
            return None

    def _place(self, target: str, heading: str, when: datetime) -> Destination:
        name, _, section = target.removeprefix("[[").removesuffix("]]").split("|")[0].partition("#")
        name, heading = name.strip(), section.strip() or heading
        if name.lower() in ("", "daily"):
            return Destination(
                self._available_path(daily.daily_path(self._vault, when)), heading, True
            )
        path = paths.with_md(name)
        try:
            path = self._vault.find(path)
        except icloud.Evicted as away:
            path = away.path if paths.is_note(away.path) else path
        except NotFound:
            pass
        check_not_agent_file(path)
        path = self._available_path(path)
        exists = self._vault.can_read(path)
        return Destination(path if exists else checks.new_path(self._vault, path), heading, False)

    def _available_path(self, path: str) -> str:
        path, warning = icloud.capture_target(self._vault, path)
        self.warnings += [warning] if warning else []
        return path

    def _warn(self, text: str) -> None:
        if (line := f"{paths.SETTINGS}: {text}") not in self.warnings:
            self.warnings.append(line)


def check_not_agent_file(path: str) -> None:
    """Refuse a path among the agent's files, where forwarded text could become instructions."""
    path = paths.clean(path)
    if paths.is_within(path, paths.AGENT) or paths.sets_permissions(path):
        raise ConfigError("That belongs to the agent. Choose one of your own notes.")


def _setting_text(value: object) -> str:
    """A setting as text. YAML reads an unquoted [[Note]] as a list in a list."""
    while isinstance(value, list) and value:
        value = value[0]
    return "" if value is None or value == [] else str(value).strip()
