"""Suggests files for the part of a name that has been typed."""

from collections.abc import Iterable, Mapping, Sequence

from vaultos.vault import paths


def matching(
    typed: str, files: Iterable[str], aliases: Mapping[str, Sequence[str]] | None = None
) -> dict[str, str]:
    """The files whose path or alias has each typed word, best first, with the alias if that did.

    Those that match equally well keep their order.
    """
    wanted = paths.fold(typed)
    words, found = wanted.split(), []
    for path in files:
        names = [(path, paths.name_of(path), "")]
        names += [(alias, alias, alias) for alias in (aliases or {}).get(path, ())]
        ranked = [
            (_rank(paths.fold(name), wanted), alias)
            for searched, name, alias in names
            if all(word in paths.fold(searched) for word in words)
        ]
        if ranked:
            rank, alias = min(ranked)
            found.append(((*rank, not paths.is_note(path)), path, alias))
    return {path: alias for _, path, alias in sorted(found, key=lambda row: row[0])}


def _rank(name: str, wanted: str) -> tuple[bool, bool]:
    return not name.startswith(wanted), wanted not in name
