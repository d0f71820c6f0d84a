"""Reads the notes that set permissions, and a profile's `Scope` from its SOUL.md.

A mistake in such a note is an error, because ignoring it could grant more than was meant.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from vaultos.errors import ConfigError, NotFound, VaultosError
from vaultos.fields import Fields
from vaultos.vault import paths, sync_copies
from vaultos.vault.scope import Scope
from vaultos.vault.vault import Vault

if TYPE_CHECKING:
    from vaultos.vault.syntax.note import Note

_SETTING = re.compile(
    r"(?<![^\r\n])(read|write|deny|tools|approval|max_steps|daily_budget_usd|model"
    r"|default_profile|timezone|capture_to|schedule|enabled|watch):"
)


def read_scope(vault: Vault, profile: str, soul: Fields, linked: tuple[str, ...] = ()) -> Scope:
    """The scope that a SOUL.md asks for. A `deny` entry that protects nothing is an error."""
    read, write, deny = (_entries(vault, soul, key) for key in ("read", "write", "deny"))
    for entry in deny or ():
        if not (vault.locate(entry).exists() or vault.locate(entry + ".md").exists()):
            raise ConfigError(
                f"{soul.where}: the deny entry '{entry}' matches no folder or note. If it was "
                "renamed, give its new path from the vault's root; if it is gone, remove the entry."
            )
    series = tuple(
        entry
        for entry in deny or ()
        if any(sync_copies.starts_series(vault, path) for path in (entry, entry + ".md"))
    )
    return Scope(profile, read, write, deny or (), series, linked)


def strict_properties(note: "Note") -> Fields:
    """The properties of a note that sets permissions. Broken ones raise, and never read as none."""
    from vaultos.vault.syntax.frontmatter import looks_misplaced, misplaced_block

    if note.front_matter.error:
        raise ConfigError(f"{note.path}, {note.front_matter.error}. Mend its properties.")
    if not note.front_matter.body_start and ":" in misplaced_block(note.text):
        raise ConfigError(
            f"{note.path}, line 1: properties must start with --- on the very first line, "
            "and end with another ---."
        )
    # Properties may lack their dashes, have a phone's long ones, or be in a template's second
    # block.
    could_be_astray = not note.front_matter.body_start or looks_misplaced(note.body)
    if could_be_astray and (stray := _SETTING.search(note.text, note.front_matter.body_start)):
        raise ConfigError(
            f"{note.path}, line {note.line_at(stray.start())}: '{stray[1]}' is not among the "
            "properties. They start with --- on the very first line, and end with the next ---."
        )
    return Fields(note.properties, note.path)


def strictest_scope(vault: Vault, linked: tuple[str, ...] = ()) -> Scope:
    """A scope that denies what any profile denies, and everything while a SOUL.md is broken."""
    vault = vault.scoped(None)
    try:
        scopes = [
            read_scope(vault, name, strict_properties(vault.read(soul)))
            for name, soul in vault.souls().items()
        ]
    except VaultosError:
        return Scope("", deny=("",))
    deny = tuple(entry for scope in scopes for entry in scope.deny)
    series = tuple(entry for scope in scopes for entry in scope.series)
    return Scope("", deny=deny, series=series, linked=linked)


def denied_anywhere(vault: Vault) -> Callable[[str], bool]:
    return strictest_scope(vault).denies


def _entries(vault: Vault, soul: Fields, key: str) -> tuple[str, ...] | None:
    entries = soul.texts(key)
    if entries is None:
        return None
    try:
        if len(entries) == 1 and "," in entries[0]:
            whole = entries if _exists(vault, entries[0]) else []
            listed = re.findall(r"\[\[[^\[\]]*\]\]|[^,\s][^,]*", entries[0])
            parts = Fields({key: listed}, soul.where).texts(key)
            # One text with commas was written in place of a list.
            if parts and all(_exists(vault, part) for part in parts):
                # A new note with the whole text as its name must not lift a denial.
                entries = [*whole, *parts] if key == "deny" or not whole else whole
        return tuple(_entry_path(vault, entry) for entry in entries)
    except NotFound as error:
        raise ConfigError(f"{soul.where}: in '{key}': {error}") from error


def _exists(vault: Vault, entry: str) -> bool:
    try:
        path = _entry_path(vault, entry)
    except NotFound:
        return False
    return vault.locate(path).exists() or vault.locate(path + ".md").exists()


def _entry_path(vault: Vault, entry: str) -> str:
    if entry.startswith("[["):
        return vault.find(entry)
    return paths.clean(entry.replace("\\", "/").removesuffix("/**").removesuffix("/*"))
