"""The Templater plugin: finding its commands, and the template that it gives a new note."""

import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from vaultos.vault import paths
from vaultos.vault.obsidian.settings import REGEX_SECONDS, ObsidianSettings

log = logging.getLogger(__name__)

_INSIDE = re.compile(r"([-_]?)([*+]?)(.*?)([-_]?)", re.DOTALL)


class Command(NamedTuple):
    """One `<% %>` in a text."""

    start: int
    end: int
    text: str  # as written
    trim_before: str  # "-" for one line end, "_" for all white space
    kind: str  # "*" for a script, "+" for one that runs whenever the note is shown
    code: str
    trim_after: str


def commands(text: str) -> Iterator[Command]:
    """The commands in a text. Templater finds them everywhere, also in code blocks."""
    end = 0
    while (start := text.find("<%", end)) >= 0 and (close := text.find("%>", start + 2)) >= 0:
        end, inside = close + 2, _INSIDE.fullmatch(text, start + 2, close)
        assert inside
        yield Command(start, end, text[start:end], *inside.groups())


def disarmed(text: str) -> str:
    """The text with an invisible space in each `<%`, so that Templater does not run it."""
    return text.replace("<%", "<\u200b%")


def have_same_commands(before: str, after: str) -> bool:
    return [each.text for each in commands(before)] == [each.text for each in commands(after)]


def template_for(settings: ObsidianSettings, path: str) -> str:
    """The folder template or file template for a new note at this path. Empty if it has none."""
    values = settings.plugin("templater-obsidian")
    ignored = [each.get("folder") for each in _rules(values, "ignore_folders_on_creation")]
    if settings.is_template(path) or any(
        paths.is_within(path, folder.strip("/")) for folder in ignored if folder
    ):
        return ""
    if (mode := _mode(values)) == "folder":
        rules = [
            (rule["folder"].strip("/"), rule["template"])
            for rule in _rules(values, "folder_templates")
            if rule.get("folder") and rule.get("template")
        ]
        above = [rule for rule in rules if paths.is_within(paths.folder_of(path), rule[0])]
        return max(above, key=lambda rule: len(rule[0]), default=("", ""))[1]
    for rule in _rules(values, "file_templates") if mode == "regex" else ():
        if _matches(rule.get("regex", ""), path):
            return rule.get("template", "")
    return ""


def _mode(values: dict[str, Any]) -> object:
    """Which rules apply. Later versions keep the main switch in the app, where we cannot see it."""
    if "trigger_on_file_creation_mode" in values:
        return values["trigger_on_file_creation_mode"]
    if not values.get("trigger_on_file_creation"):
        return "none"
    if values.get("enable_folder_templates", True):
        return "folder"
    return "regex" if values.get("enable_file_templates") else "none"


def _rules(values: dict[str, Any], key: str) -> list[dict[str, str]]:
    rules = listed if isinstance(listed := values.get(key), list) else []
    return [
        {name: value for name, value in rule.items() if isinstance(value, str)}
        for rule in rules
        if isinstance(rule, dict)
    ]


def _matches(pattern: str, path: str) -> bool:
    import regex

    try:
        return bool(regex.search(pattern, path, timeout=REGEX_SECONDS))
    except (regex.error, TimeoutError) as error:
        log.warning("Ignoring Templater's file pattern /%s/: %s.", pattern, error)
        return False
