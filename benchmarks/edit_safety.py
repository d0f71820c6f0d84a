"""Check on a copy of a real vault that edits touch only their own bytes, and that undo is whole.

    python benchmarks/edit_safety.py VAULT [--moves 50]

It exits with 1 if anything is wrong. The vault itself is only read.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import yaml

from vaultos.config import Config
from vaultos.errors import EditRefused, Unreadable
from vaultos.vault import edits, paths
from vaultos.vault.edits.move import move
from vaultos.vault.graph import Graph
from vaultos.vault.journal import Journal, Turn
from vaultos.vault.syntax import properties
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

NEW_KEY = "edit-safety"
VALUE = "checked"


def snapshot(root: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in root.rglob("*")}


def changed_lines(before: bytes, after: bytes) -> tuple[list[bytes], list[bytes]]:
    """All between the first and the last line that differ, on each side."""
    old, new = (data.removeprefix(b"\xef\xbb\xbf").splitlines(True) for data in (before, after))
    while old and new and old[-1] == new[-1]:
        del old[-1], new[-1]
    while old and new and old[0] == new[0]:
        del old[0], new[0]
    return old, new


def only_touches(key: str, before: bytes, after: bytes) -> bool:
    """Judged by PyYAML on the changed lines alone, not by the code that made the edit."""
    old, new = changed_lines(before, after)
    was, now = (Note.from_bytes("", data) for data in (before, after))
    if was.front_matter.source.startswith("{"):  # JSON, where a new key shares a line
        wanted = json.loads(was.front_matter.source) | {key: VALUE}
        return json.loads(now.front_matter.source) == wanted and len(old) == len(new) == 1
    if not was.front_matter.body_start:
        lines = [line.strip() for line in new]
        return not old and lines == [b"---", f"{key}: {VALUE}".encode(), b"---"]
    try:
        gone, added = (yaml.load(b"".join(lines), yaml.BaseLoader) or {} for lines in (old, new))
    except yaml.YAMLError:
        return b"{{" in b"".join(old) and len(old) == len(new) == 1
    return added == {key: VALUE} and list(gone) in ([], [key])


def check_properties(vault: Vault, journal: Journal, tally: Counter[str]) -> Iterator[str]:
    """On each note, add a property; then plan to overwrite each one that it has."""
    for path in filter(paths.is_note, vault.files()):
        if paths.is_record(path):
            continue
        tally["notes"] += 1
        try:
            note = vault.read(path)
            plan = edits.set_property(vault, path, NEW_KEY, VALUE)
        except (EditRefused, Unreadable) as error:
            tally["refused"] += 1
            if "invalid YAML" not in str(error) and "UTF-8" not in str(error):
                yield f"refused without naming the fault: {error}"
            continue
        journal.apply(plan, Turn(path, "command"))
        if not only_touches(NEW_KEY, note.encode(), vault.read_bytes(path)):
            yield f"{path}: adding a property changed other lines"
        journal.undo()
        if vault.read_bytes(path) != note.encode():
            yield f"{path}: undo did not restore it"
        for key in note.properties:
            tally["existing properties"] += 1
            try:
                text = properties.with_property(note, key, VALUE)
            except EditRefused as error:
                yield f"{path}: {key} was refused: {error}"
                continue
            if not only_touches(key, note.encode(), note.encode(text)):
                yield f"{path}: setting {key} changed other lines"


def links_of(graph: Graph) -> dict[str, list[tuple[str | None, str]]]:
    return {path: [(e.to, e.link.subpath) for e in graph.edges(path)] for path in graph.files}


def check_moves(vault: Vault, journal: Journal, count: int, tally: Counter[str]) -> Iterator[str]:
    """Move the most-linked notes: by turns to a new name, a new folder, or another note's name."""
    graph = Graph(vault)
    before = links_of(graph)
    notes = [path for path in graph.backlinks if paths.is_note(path)]
    ranked = sorted(notes, key=lambda path: (-len(graph.backlinks[path]), path))
    moved = {}
    for number, path in enumerate(ranked[:count]):
        other = paths.name_of(ranked[-1 - number])
        choices = (f"Moved/Note (no. {number}).md", f"M/{number}/", f"{number}/{other}")
        plan = journal.apply(move(vault, path, choices[number % 3]), Turn(path, "command"))
        moved[path] = plan.changes[0].path
        tally["moves"] += 1
        tally["files rewritten"] += sum(change.before != change.after for change in plan.changes)
    after = links_of(Graph(vault))
    for source, links in before.items():
        now = after[moved.get(source, source)]
        if len(now) != len(links):
            yield f"{source}: the number of links changed"
        for (to, subpath), found in zip(links, now, strict=False):
            tally["resolved links"] += to is not None
            tally["links to moved notes"] += to in moved
            if to and found != (moved.get(to, to), subpath):
                yield f"{source}: the link to {to} now leads to {found[0]}"
    for _ in moved:
        journal.undo()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vault", type=Path)
    parser.add_argument("--moves", type=int, default=50)
    options = parser.parse_args()
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        vault = Vault(shutil.copytree(options.vault, Path(scratch, "vault")))
        journal = Journal(vault, Config(Path(scratch, "home")))
        original = snapshot(vault.root)
        faults = list(check_properties(vault, journal, tally))
        faults += check_moves(vault, journal, options.moves, tally)
        final = snapshot(vault.root)
    different = (p for p in {*original, *final} if original.get(p, 0) != final.get(p, 0))
    faults += (f"{path.relative_to(vault.root)}: differs after the undos" for path in different)
    print(json.dumps({**tally, "faults": faults}, indent=2, ensure_ascii=False))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
