"""Skills, each into the profile's own Skills folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from vaultos.errors import EditRefused, Unreadable, VaultosError
from vaultos.importing.home import items, table
from vaultos.importing.target import Target
from vaultos.skills.catalog import ARCHIVE, NEVER_SKILLS, files_by_skill, parse, slug
from vaultos.vault import paths
from vaultos.vault.edits.plan import as_text
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import MAX_NOTE_BYTES


def import_skills(target: Target) -> None:
    home, root = target.home, target.home.folder / "skills"
    settings = table(home.config.get("skills"))
    for folder in items(settings.get("external_dirs")):
        target.leave_out("config.yaml", f"The skills in {folder} need `vaultos skill add`.")
    try:
        usage = table(home.data("skills/.usage.json"))
    except Unreadable:
        usage = {}
    bundled = {line.split(":")[0] for line in home.text("skills/.bundled_manifest").splitlines()}
    for path, others in files_by_skill(list(_files(root))).items():
        folder = paths.folder_of(path)
        source = f"skills/{folder}"
        if not target.is_new("skill", folder):
            continue
        try:
            skill = parse(Note(path, home.text(f"skills/{path}")))
            names = {skill.name, paths.name_of(folder), str(skill.note.get("name"))}
            used = next((table(usage[name]) for name in names if name in usage), {})
            if names & set(map(str, items(settings.get("disabled")))):
                raise EditRefused("It is disabled in Hermes.")
            if used.get("state") == "archived":
                raise EditRefused("It is archived in Hermes.")
            if names & bundled and not used.get("patch_count"):
                raise EditRefused("It ships with Hermes. `vaultos skill add` can install it.")
            _copy(target, folder, [path, *others])
        except (VaultosError, OSError) as error:
            target.leave_out(source, str(error))


def _copy(target: Target, folder: str, files: list[str]) -> None:
    """The first file is SKILL.md, without which there is no skill."""
    names = (slug(target.redact(name)) for name in (paths.name_of(folder), folder))
    places = (f"{target.folder}/Skills/{name}" for name in names if name not in ("", slug(ARCHIVE)))
    taken = {item.path for item in target.report.imported}
    place = next((p for p in places if target.is_free(p) and p not in taken), None)
    if not place:
        raise EditRefused("The profile already has a skill of that name.")
    for path in files:
        try:
            name = target.redact(path[len(folder) + 1 :])
            target.add(f"{place}/{name}", _content(target, path))
        except (VaultosError, OSError) as error:
            if path == files[0]:
                raise
            target.leave_out(f"skills/{path}", str(error))
    target.done("skill", folder, f"skills/{folder}", place)


def _content(target: Target, path: str) -> str | bytes:
    root = target.home.folder / "skills"
    file = root / path
    if not file.is_file() or not file.resolve().is_relative_to(root.resolve()):
        raise EditRefused("It is a link out of the skills folder. Use `vaultos skill add`.")
    if file.stat().st_size > MAX_NOTE_BYTES:
        raise EditRefused(f"It is over {MAX_NOTE_BYTES // 2**20} MB.")
    data = file.read_bytes()
    if (text := as_text(data)) is not None:
        return target.redact(text)
    if paths.is_note(path):  # as UTF-16, it could be neither read nor searched for secrets
        return target.redact(target.home.text(f"skills/{path}"))
    if target.redact.is_in(data):
        raise EditRefused("It holds a secret, and is not text from which that could be removed.")
    return data


def _files(root: Path) -> Iterator[str]:
    """A linked folder counts as one file: its SKILL.md if it is a skill."""
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in NEVER_SKILLS)
        links = [name for name in folders if Path(folder, name).is_symlink()]
        linked = [f"{n}/SKILL.md" if Path(folder, n, "SKILL.md").exists() else n for n in links]
        for name in sorted([*files, *linked]):
            if name[0] != ".":
                yield Path(folder, name).relative_to(root).as_posix()
