"""Moving or renaming a note, an attachment or a folder, with every link following."""

import posixpath
from collections.abc import Iterator, Mapping

from vaultos.errors import EditRefused, VaultosError
from vaultos.vault import checks, icloud, paths
from vaultos.vault.changes import Plan
from vaultos.vault.relink import Relinker
from vaultos.vault.scope import read_scope, strict_properties
from vaultos.vault.vault import Vault

_SETTINGS = {
    "app": ("attachmentFolderPath", "newFileFolderPath"),
    "daily-notes": ("folder", "template"),
    "templates": ("folder",),
}


def move(vault: Vault, path: str, to: str) -> Plan:
    """`to` is a path from the vault's root. A folder there, or a final `/`, means into it."""
    if not to.strip():
        raise EditRefused("Give the path to move it to. For the vault's root, give /.")
    inside = _folder_contents(vault, path)
    source = _folder_name(path, inside[0]) if inside else vault.find(path)
    target = _target(vault, source, to.strip(), is_folder=bool(inside))
    if target == source:
        return Plan(f"{source} is already there")
    if inside and paths.is_within(target, source):
        raise EditRefused(f"{source} cannot be moved into itself. Choose another path.")
    away = icloud.all_evicted(vault)
    for file in away:
        if inside and paths.is_within(file, source):  # it would stay behind
            raise icloud.Evicted(source if vault.scope else file)
    moves = {}
    for file in inside or [source]:
        checks.check_may_write(vault, file)
        checks.check_not_linked(vault, file)
        moves[file] = target + file[len(source) :]
        checks.check_may_write(vault, moves[file])
        if paths.fold(moves[file]) != paths.fold(file):
            checks.check_free(vault, moves[file])
    checks.check_not_linked(vault, source)
    relinker = Relinker(vault, moves, folder=(source, target) if inside else None)
    changes = tuple(relinker.changes())
    exposures = list(_exposures(vault.scoped(None), source, moves))
    summary = f"Move {source} to {target}"
    if edited := sum(not change.moved_from and not change.beyond_scope for change in changes):
        summary += f", and update the links in {edited} {'note' if edited == 1 else 'notes'}"
    vacated = {folder for file in inside for folder in _folders(file, source)}
    warnings = (*exposures, *relinker.warnings, *_left_behind(vault, source))
    if any(map(paths.is_note, away)):
        warnings += ("Any links in notes that iCloud has not downloaded were left as they are.",)
    return Plan(summary, changes, warnings, bool(exposures), tuple(sorted(vacated)))


def _folder_contents(vault: Vault, path: str) -> list[str]:
    """The files in the folder that `path` names. Without a final `/`, a note of that name wins."""
    if path.lstrip("! ").startswith("[[") or not (folder := paths.clean(path.strip())):
        return []
    if not path.strip().endswith("/") and vault.can_read(paths.with_md(folder)):
        return []
    return list(vault.files(folder))


def _folder_name(path: str, file: str) -> str:
    """As it is spelled on disk."""
    return "/".join(file.split("/")[: paths.clean(path.strip()).count("/") + 1])


def _target(vault: Vault, source: str, to: str, is_folder: bool) -> str:
    target = checks.from_root(vault, to)
    is_there = vault.locate(target).is_dir() and not vault.scope
    if to.endswith("/") or is_there or vault.files(target):
        target = posixpath.join(target, paths.name_of(source))
    elif not is_folder:
        extension = posixpath.splitext(source)[1]
        target += "" if target.lower().endswith(extension.lower()) else extension
    return checks.new_path(vault, target, old_name=paths.name_of(source))


def _folders(file: str, top: str) -> Iterator[str]:
    while file != top:
        file = paths.folder_of(file)
        yield file


def _left_behind(vault: Vault, source: str) -> Iterator[str]:
    """Obsidian's settings that name the old path. The app would write over a change to them."""
    for plugin, keys in _SETTINGS.items():
        named = (vault.obsidian.text(plugin, key).strip("/") for key in keys)
        if any(
            paths.is_within(each, source) or paths.is_within(source, each + ".md")
            for each in named
            if each
        ):
            yield f"Obsidian's {plugin}.json still names {source}. Change that setting in Obsidian."


def _exposures(vault: Vault, source: str, moves: Mapping[str, str]) -> Iterator[str]:
    """How the move would let a profile read what it now may not."""
    owners = {
        (paths.profile_part(old)[0], paths.profile_part(new)[0]) for old, new in moves.items()
    }
    if any(old and old != new for old, new in owners):
        yield f"{source} leaves its profile's folder, so other profiles can then read it."
    for name, soul in vault.souls().items():
        try:
            scope = read_scope(vault, name, strict_properties(vault.read(soul)))
        except VaultosError:
            yield f"The profile '{name}' needs mending, so this may undo what it denies."
            continue
        if any(scope.denies(old) and not scope.denies(new) for old, new in moves.items()):
            yield f"This takes {source} out from under a deny entry of the profile '{name}'."
