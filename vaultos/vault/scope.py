"""What a profile may read and write, by path. `Vault` adds the checks that need the file."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vaultos.errors import ConfigError, NotFound, VaultosError
from vaultos.fields import Fields
from vaultos.vault import paths, sync_copies
from vaultos.vault.sync_copies import Sign

if TYPE_CHECKING:
    from vaultos.vault.syntax.note import Note
    from vaultos.vault.vault import Vault

_SETTING = re.compile(
    r"(?<![^\r\n])(read|write|deny|tools|approval|max_steps|daily_budget_usd|model"
    r"|default_profile|timezone|capture_to|schedule|enabled|watch):"
)


@dataclass(frozen=True)
class Scope:
    """Entries are folders or notes. None means the whole vault, and `deny` wins."""

    profile: str
    read: tuple[str, ...] | None = None
    write: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    series: tuple[str, ...] = ()  # those of `deny` whose numbered namesakes are no copies
    linked: tuple[str, ...] = ()  # the folders outside the vault that its symlinks may lead to

    def permits_reading(self, path: str) -> bool:
        is_shared = paths.is_within(path, paths.SHARED_SKILLS) or path == paths.INSTRUCTIONS
        return self._permits(path, None if is_shared else self.read)

    def permits_writing(self, path: str) -> bool:
        return self._permits(path, self.write)

    def denies(self, path: str) -> bool:
        """The entries themselves, and what is named as a copy of one."""
        if not self.deny:
            return False
        if _is_among(path, self.deny):
            return True
        return any(
            _is_among(origin.path, self.deny)
            and not (origin.maker == sync_copies.ICLOUD and _is_among(origin.path, self.series))
            for origin in sync_copies.origins(path)
            if origin.sign >= Sign.LIKELY
        )

    def not_found(self, vault: "Vault") -> list[str]:
        """The entries of `read` and `write` that match nothing."""
        return [
            entry
            for entry in dict.fromkeys((*(self.read or ()), *(self.write or ())))
            if not any(vault.locate(path).exists() for path in (entry, f"{entry}.md"))
        ]

    def _permits(self, path: str, entries: tuple[str, ...] | None) -> bool:
        # Records quote notes that may have been hidden since, so no profile reads them raw.
        if paths.is_hidden(path) or paths.is_record(path) or self.denies(path):
            return False
        owner, own = paths.profile_part(path)[0], paths.fold(self.profile)
        if path[:5].lower() == "agent":  # sync can copy any folder on the way to a profile's
            for origin in sync_copies.origins(path):
                is_foreign = not owner and paths.profile_part(origin.path)[0] not in ("", own)
                if origin.sign >= Sign.LIKELY and (is_foreign or paths.is_record(origin.path)):
                    return False
        if owner:
            return owner == own
        return entries is None or any(paths.is_within(path, entry) for entry in entries)


def _is_among(path: str, entries: tuple[str, ...]) -> bool:
    path = paths.loosest(path)
    if paths.is_text(path) and path not in map(paths.loosest, entries):
        path = path.rpartition(".")[0] + ".md"  # `Ledger` is Ledger.txt too
    return any(paths.is_within(path, paths.loosest(entry)) for entry in entries)


def read_scope(vault: "Vault", profile: str, soul: Fields, linked: tuple[str, ...] = ()) -> Scope:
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
        if any(sync_copies.heads_series(vault, path) for path in (entry, entry + ".md"))
    )
    return Scope(profile, read, write, deny or (), series, linked)


def strict_properties(note: "Note") -> Fields:
    """The properties of a note that sets permissions, where broken must never mean absent."""
    from vaultos.vault.syntax.frontmatter import looks_misplaced, misplaced_block

    if note.front_matter.error:
        raise ConfigError(f"{note.path}, {note.front_matter.error}. Mend its properties.")
    if not note.front_matter.body_start and ":" in misplaced_block(note.text):
        raise ConfigError(
            f"{note.path}, line 1: properties must start with --- on the very first line, "
            "and end with another ---."
        )
    # Without their dashes, with a phone's long ones, or in a second block that a template left.
    could_be_astray = not note.front_matter.body_start or looks_misplaced(note.body)
    if could_be_astray and (stray := _SETTING.search(note.text, note.front_matter.body_start)):
        raise ConfigError(
            f"{note.path}, line {note.line_at(stray.start())}: '{stray[1]}' is not among the "
            "properties. They start with --- on the very first line, and end with the next ---."
        )
    return Fields(note.properties, note.path)


def strictest_scope(vault: "Vault", linked: tuple[str, ...] = ()) -> Scope:
    """It denies what any profile does, and while a SOUL.md is broken, everything."""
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


def denied_anywhere(vault: "Vault") -> Callable[[str], bool]:
    return strictest_scope(vault).denies


def _entries(vault: "Vault", soul: Fields, key: str) -> tuple[str, ...] | None:
    entries = soul.texts(key)
    if entries is None:
        return None
    try:
        if len(entries) == 1 and "," in entries[0]:
            whole = entries if _exists(vault, entries[0]) else []
            listed = re.findall(r"\[\[[^\[\]]*\]\]|[^,\s][^,]*", entries[0])
            parts = Fields({key: listed}, soul.where).texts(key)
            if parts and all(_exists(vault, part) for part in parts):  # text for a list
                # A new note with the whole text as its name must not lift a denial.
                entries = [*whole, *parts] if key == "deny" or not whole else whole
        return tuple(_entry_path(vault, entry) for entry in entries)
    except NotFound as error:
        raise ConfigError(f"{soul.where}: in '{key}': {error}") from error


def _exists(vault: "Vault", entry: str) -> bool:
    try:
        path = _entry_path(vault, entry)
    except NotFound:
        return False
    return vault.locate(path).exists() or vault.locate(path + ".md").exists()


def _entry_path(vault: "Vault", entry: str) -> str:
    if entry.startswith("[["):
        return vault.find(entry)
    return paths.clean(entry.replace("\\", "/").removesuffix("/**").removesuffix("/*"))
