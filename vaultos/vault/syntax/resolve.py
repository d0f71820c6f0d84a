"""Resolves a link to a file as Obsidian does, and finds the shortest link to a file."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from vaultos.vault.paths import fold, folder_of, name_of, title_of, without_md

_DIGITS = re.compile(r"\d+")
_EXACT = ("./", "../", "/")  # how a link starts that is a path, and not the end of one


class Resolver:
    """Resolves links among a fixed set of files. An alias is not a link target."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._by_name[fold(path).rpartition("/")[2]].append(path)

    def including(self, paths: Iterable[str]) -> "Resolver":
        """A new resolver that also knows these files."""
        more = Resolver(paths)
        joined = {name: [*self._by_name.get(name, ()), *own] for name, own in more._by_name.items()}
        more._by_name = {**self._by_name, **{k: list(set(v)) for k, v in joined.items()}}
        return more

    def changed(self, gone: Collection[str], new: Iterable[str]) -> "Resolver":
        """A new resolver, for when some files have gone and others have come."""
        rest = Resolver(())
        rest._by_name = dict(self._by_name)
        for name in set(map(name_key, gone)):
            rest._by_name[name] = [path for path in self.named(name) if path not in gone]
        return rest.including(new)

    def named(self, name: str) -> list[str]:
        """The files with this `name_key`."""
        return self._by_name.get(name, [])

    def resolve(self, target: str, source: str = "") -> str | None:
        """The file that `target` means in the note `source`."""
        if not target:
            return source or None
        # Nearly every link is a bare name that one note has.
        if "/" not in target and "." not in target:
            named = self._by_name.get(fold(target + ".md"), ())
            if len(named) < 2:
                return named[0] if named else None
        exact = target.startswith(_EXACT)
        for spelling in _spellings(target, source):
            if found := self._best(spelling, fold(folder_of(source)), exact):
                return found
        return None

    def shortest(self, path: str, source: str = "") -> str:
        """The bare name if no other file has it, else the whole path; without `.md`."""
        name = title_of(path)
        unique = len(self._by_name.get(fold(name_of(path)), ())) == 1
        for target in ([name] if unique else []) + [without_md(path)]:
            if self.resolve(target, source) == path:
                return target
        return path

    def _best(self, spelling: str, folder: str, exact: bool) -> str | None:
        wanted = fold(spelling)
        named = self._by_name.get(name_of(wanted), ())
        matches = [
            (
                folded != wanted,
                folded != f"{folder}/{wanted}",
                not folded.startswith(folder + "/"),
                len(path),
                not path.endswith(spelling),
                path,
            )
            for folded, path in zip(map(fold, named), named, strict=True)
            if folded == wanted or (not exact and folded.endswith("/" + wanted))
        ]
        return min(matches)[-1] if matches else None


def names_tried(target: str, source: str) -> list[str]:
    """The file names, as `name_key` gives them, that `target` could mean in the note `source`."""
    return [name_key(spelling) for spelling in _spellings(target, source)] if target else []


def name_key(path: str) -> str:
    return fold(path).rpartition("/")[2]


def _spellings(target: str, source: str) -> list[str]:
    if target.startswith(_EXACT):
        target = posixpath.normpath(posixpath.join(folder_of(source), target)).lstrip("/")
    return [target, target + ".md"] if "." in name_of(target) else [target + ".md"]


def similar_names(name: str, files: Iterable[str]) -> list[str]:
    """The files that `name` may be a mistyping of, likeliest first."""
    from rapidfuzz import distance, process

    wanted = fold(title_of(name))
    names = {path: fold(title_of(path)) for path in files}
    scorer = distance.OSA.normalized_similarity
    close = process.extract(wanted, names, scorer=scorer, score_cutoff=0.79, limit=None)
    # A name with a different date or number is another note, not a typo.
    return [path for other, _, path in close if _DIGITS.findall(other) == _DIGITS.findall(wanted)]
