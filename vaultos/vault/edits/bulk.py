"""Changes a property in many notes, or moves them, as one plan."""

import posixpath
from collections.abc import Sequence

from vaultos.errors import Conflict, EditRefused, Forbidden, UsageError
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.batch import Batch
from vaultos.vault.edits.move import Relinker, exposures_by, stale_settings
from vaultos.vault.edits.plan import Plan, counted
from vaultos.vault.graph import Graph
from vaultos.vault.syntax import properties, yaml12
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_CLASHES_NAMED = 10
_VALUE_SHOWN = 80  # characters, in a summary


def set_property(vault: Vault, notes: Sequence[str], key: str, value: object) -> Plan:
    """Give a property this value in each note."""
    key, declared = properties.checked_name(key), vault.obsidian.property_type(key.strip())
    shown = _shown(properties.convert(key, value, declared))  # a bad value fails once, here
    batch, had_another = Batch(vault), set()

    def edit(note: Note) -> str:
        if note.get(key) not in (None, "", []):
            had_another.add(note.path)
        new = properties.convert(key, value, declared, note.get(key))
        return properties.with_property(note, key, new)

    replaced = sum(batch.edit(path, edit) and path in had_another for path in notes)
    if replaced:
        batch.warnings.append(f"In {counted(replaced, 'note')}, this replaces another value.")
    subject = f"{key} to {shown} in {_share(batch, notes)}"
    return batch.plan(("Set", "Set"), subject, _unchanged(notes))


def add_to_property(vault: Vault, notes: Sequence[str], key: str, value: object) -> Plan:
    """Add items to a list property in each note, keeping those that it has."""
    key, declared = properties.checked_name(key), vault.obsidian.property_type(key.strip())
    if declared not in ("", "multitext", "tags", "aliases"):
        raise EditRefused(f"'{key}' is not a list in this vault. Set it instead.")
    if not (items := properties.convert(key, value, "multitext")):
        raise UsageError("Give the value to add.")
    is_split = key.lower() in ("tags", "aliases")  # there, `a, b` is two items

    def edit(note: Note) -> str:
        old = note.get(key)
        if isinstance(old, str) and is_split:
            old = note.property_tags if key.lower() == "tags" else note.aliases
        old = old if isinstance(old, list) else [] if old in (None, "") else [old]
        known = {_identity(item) for item in old}
        new = [item for item in items if _identity(item) not in known]
        return properties.with_property(note, key, old + new) if new else note.text

    batch = Batch(vault)
    for path in notes:
        batch.edit(path, edit)
    subject = f"{_shown(items)} to {key} in {_share(batch, notes)}"
    return batch.plan(("Add", "Added"), subject, _unchanged(notes))


def rename_property(vault: Vault, notes: Sequence[str], key: str, new: str) -> Plan:
    """Rename a property in each note. One that already has the new name is skipped."""
    key, new, batch = properties.checked_name(key), properties.checked_name(new), Batch(vault)
    for path in notes:
        batch.edit(path, lambda note: properties.with_name(note, key, new))
    batch.warnings.append(f"Any queries and Bases that name '{key}' stay as they are.")
    if (kind := vault.obsidian.property_type(key)) and kind != vault.obsidian.property_type(new):
        batch.warnings.append(f"'{key}' has the type {kind}. Give '{new}' that type in Obsidian.")
    subject = f"the property {key} to {new} in {_share(batch, notes)}"
    return batch.plan(("Rename", "Renamed"), subject, _unchanged(notes))


def remove_property(vault: Vault, notes: Sequence[str], key: str) -> Plan:
    key, batch = properties.checked_name(key), Batch(vault)
    for path in notes:
        batch.edit(path, lambda note: properties.without_property(note, key))
    return batch.plan(
        ("Remove", "Removed"), f"{key} from {_share(batch, notes)}", _unchanged(notes)
    )


def move_notes(vault: Vault, notes: Sequence[str], folder: str) -> Plan:
    """Move the notes into a folder, and update the links to them. A clash of names stops all."""
    if not folder.strip():
        raise UsageError("Give the folder to move them to. For the vault's root, give /.")
    folder, batch, moves = checks.from_root(vault, folder), Batch(vault), {}
    if paths.is_note(folder):
        raise UsageError(f"'{folder}' is the name of a note. Give a folder.")
    for path in notes:
        if paths.is_record(path) or paths.fold(paths.folder_of(path)) == paths.fold(folder):
            continue
        try:
            batch.check_may_change(path)
            checks.check_not_linked(vault, path)
            if paths.is_within(path, paths.AGENT):
                raise Forbidden(f"{path} is one of the agent's own notes.")
        except (EditRefused, Forbidden) as error:
            batch.skip(path, str(error))
            continue
        name = paths.name_of(path)
        moves[path] = checks.new_path(vault, posixpath.join(folder, name), old_name=name)
    if not moves:
        return Plan(_unchanged(notes), skipped=batch.skipped)
    _check_no_clash(vault, moves)
    graph = Graph(vault.scoped(None))
    relinker = Relinker(vault, moves, graph=graph)
    changes = tuple(relinker.changes())
    exposures = list(exposures_by(vault.scoped(None), "one of the notes", moves))
    target = paths.folder_of(next(iter(moves.values()))) or "the vault's root"
    subject = f"{_part_of(len(moves), notes)} to {target}"
    summary, done = f"Move {subject}", f"Moved {subject}"
    if edited := sum(not change.moved_from and not change.beyond_scope for change in changes):
        links = f"the links in {counted(edited, 'note')}"
        summary, done = f"{summary}, and update {links}", f"{done}, and updated {links}"
    batch.skip_evicted(graph.listing)
    stale = (warning for path in moves for warning in stale_settings(vault, path))
    warnings = (*(each[0].upper() + each[1:] for each in exposures), *relinker.warnings, *stale)
    warnings += tuple(batch.warnings)
    return Plan(summary, changes, warnings, bool(exposures), done=done, skipped=batch.skipped)


class NamesClash(EditRefused):
    """Notes cannot be moved, because their names would be taken. `paths` are those it names."""

    def __init__(self, clashes: Sequence[tuple[str, str]]) -> None:
        named = clashes[:_CLASHES_NAMED]
        pairs = "; ".join(f"{one} with {other}" for one, other in named)
        more = f"; and {len(clashes) - len(named):,} more" * (len(clashes) > len(named))
        super().__init__(
            f"Nothing was moved, because the name of {counted(len(clashes), 'note')} would clash: "
            f"{pairs}{more}. Rename those, or leave them out of the query."
        )
        self.paths = tuple(path for pair in named for path in pair)


def _check_no_clash(vault: Vault, moves: dict[str, str]) -> None:
    clashes, claimed = [], dict[str, str]()
    for source, target in moves.items():
        try:
            checks.check_free(vault, target)
        except Conflict:
            clashes.append((source, vault.spelled(target)))
            continue
        if (first := claimed.setdefault(paths.casefold(target), source)) != source:
            clashes.append((source, first))
    if clashes:
        raise NamesClash(clashes)


def _identity(item: object) -> str:
    return paths.fold(str(item)).removeprefix("#")


def _shown(value: object) -> str:
    text = yaml12.quoted(value)
    return text if len(text) <= _VALUE_SHOWN else text[:_VALUE_SHOWN] + "…"


def _share(batch: Batch, notes: Sequence[str]) -> str:
    return _part_of(len(batch.changes), notes)


def _part_of(count: int, notes: Sequence[str]) -> str:
    whole = counted(len(notes), "note")
    return whole if count == len(notes) else f"{count:,} of the {whole} found"


def _unchanged(notes: Sequence[str]) -> str:
    return f"The query finds {counted(len(notes), 'note')}, and none was changed"
