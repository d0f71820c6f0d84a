"""Moves and renames files, and rewrites links so that each keeps its target."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

from vaultos.errors import EditRefused, NotFound, Unreadable, VaultosError
from vaultos.vault import icloud, paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.plan import Change, Plan
from vaultos.vault.graph import Graph
from vaultos.vault.metadata.parts import READS_FOLDERS
from vaultos.vault.obsidian.settings import PERIODS
from vaultos.vault.permissions import read_scope, strict_properties
from vaultos.vault.syntax import yaml12
from vaultos.vault.syntax.canvas import is_canvas
from vaultos.vault.syntax.inline import Link
from vaultos.vault.syntax.note import BOM, Note
from vaultos.vault.syntax.references import PathTest, Reference, path_tests, references, sources
from vaultos.vault.syntax.resolve import name_key
from vaultos.vault.vault import Vault

_SETTINGS = {
    "app": ("attachmentFolderPath", "newFileFolderPath"),
    "daily-notes": ("folder", "template"),
    "templates": ("folder",),
}

_STRING = r'"(?>[^"\\]++|\\.)*+"'
CANVAS_FIELD = re.compile(rf"(?P<key>{_STRING})(?:\s*:\s*(?P<value>{_STRING}))?")
_ENCODED_LETTER = re.compile(r"%[89A-Fa-f][0-9A-Fa-f]")


def move(vault: Vault, path: str, to: str) -> Plan:
    """Move or rename a file or a folder, and update the links to it.

    `to` is a path from the vault's root. If it is a folder, or ends in `/`, the file goes into it.
    """
    if not to.strip():
        raise EditRefused("Give the path to move it to. For the vault's root, give /.")
    graph = Graph(vault.scoped(None))
    inside = _folder_contents(vault, path)
    source = _folder_name(path, inside[0]) if inside else vault.find(path, listing=graph.listing)
    target = _target(vault, source, to.strip(), is_folder=bool(inside))
    if target == source:
        return Plan(f"{source} is already there")
    if inside and paths.is_within(target, source):
        raise EditRefused(f"{source} cannot be moved into itself. Choose another path.")
    evicted = graph.listing.evicted
    for file in evicted:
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
    relinker = Relinker(vault, moves, folder=(source, target) if inside else None, graph=graph)
    changes = tuple(relinker.changes())
    exposures = list(exposures_by(vault.scoped(None), source, moves))
    summary, done = f"Move {source} to {target}", f"Moved {source} to {target}"
    if edited := sum(not change.moved_from and not change.beyond_scope for change in changes):
        links = f"the links in {edited} {'note' if edited == 1 else 'notes'}"
        summary, done = f"{summary}, and update {links}", f"{done}, and updated {links}"
    vacated = {folder for file in inside for folder in _folders(file, source)}
    warnings = (*exposures, *relinker.warnings, *stale_settings(vault, source))
    if any(map(paths.is_note, evicted)):
        warnings += ("Any links in notes that iCloud has not downloaded were left as they are.",)
    return Plan(summary, changes, warnings, bool(exposures), tuple(sorted(vacated)), done)


def _folder_contents(vault: Vault, path: str) -> list[str]:
    """The files in the folder that `path` names. Without a final `/`, a note of that name wins."""
    if path.lstrip("! ").startswith("[[") or not (folder := paths.clean(path.strip())):
        return []
    if not path.strip().endswith("/") and vault.can_read(paths.with_md(folder)):
        return []
    return list(vault.files(folder))


def _folder_name(path: str, file: str) -> str:
    """The folder as it is spelled on disk, taken from the path of a file in it."""
    return "/".join(file.split("/")[: paths.clean(path.strip()).count("/") + 1])


def _target(vault: Vault, source: str, to: str, is_folder: bool) -> str:
    target = checks.from_root(vault, to)
    is_there = vault.locate(target).is_dir() and not vault.scope
    if to.endswith("/") or is_there or vault.files(target):
        target = posixpath.join(target, paths.name_of(source))
    elif not is_folder:
        extension = posixpath.splitext(source)[1]
        if not target.lower().endswith(extension.lower()):
            if other := paths.file_type(target):
                raise EditRefused(
                    f"A move cannot make {source} a {other} file. End the name with {extension}."
                )
            target += extension
    return checks.new_path(vault, target, old_name=paths.name_of(source))


def _folders(file: str, top: str) -> Iterator[str]:
    while file != top:
        file = paths.folder_of(file)
        yield file


def stale_settings(vault: Vault, source: str) -> Iterator[str]:
    """Warn of Obsidian's settings that name the old path. The app would overwrite our change."""
    settings = {
        f"Obsidian's {file}.json": [vault.obsidian.text(file, key).strip("/") for key in keys]
        for file, keys in _SETTINGS.items()
    }
    for own in map(vault.obsidian.periodic, PERIODS):
        if own.plugin in ("periodic-notes", "calendar"):
            settings.setdefault(f"The {own.plugin} plugin", []).extend((own.folder, own.template))
    for owner, named in settings.items():
        if any(
            paths.is_within(each, source) or paths.is_within(source, each + ".md")
            for each in named
            if each
        ):
            yield f"{owner} still names {source}. Change that setting in Obsidian."


def exposures_by(vault: Vault, source: str, moves: Mapping[str, str]) -> Iterator[str]:
    """A warning for each way in which the move lets a profile read what it now may not."""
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


class Relinker:
    """Plans the edits that keep every link on its target while files move or appear.

    Only a link's path is rewritten. Links are resolved over the whole vault, whatever the scope of
    `vault`.
    """

    def __init__(
        self,
        vault: Vault,
        moves: Mapping[str, str],
        added: Iterable[str] = (),
        folder: tuple[str, str] | None = None,
        graph: Graph | None = None,
    ) -> None:
        """`moves` maps old paths to new.

        For a whole folder, `folder` is its old path and its new. A `graph` that has no scope
        saves a scan.
        """
        self._folder = folder
        self.warnings: list[str] = []
        self._vault, self._whole, self._moves = vault, vault.scoped(None), moves
        self._graph = graph if graph and not graph.vault.scope else Graph(self._whole)
        self._files = self._graph.files
        self._old = self._graph.resolver
        arrived = (new for old, new in moves.items() if old in self._files)
        self._new = self._old.changed(moves, [*arrived, *added])
        self._format = vault.obsidian.text("app", "newLinkFormat", "shortest")
        self._named: set[str] = set()  # the files whose paths were written into the last text
        names = set(map(name_key, (*moves, *moves.values(), *added)))
        affected = [path for name in names for path in self._old.named(name)]
        self._names = set(map(name_key, affected)) | ({READS_FOLDERS} if folder else set())
        self._words = set(map(_longest_word, [*affected, *(folder or ())[:1]]))

    def changes(self) -> Iterator[Change]:
        """The moves, then the edits that make links follow."""
        linking = self._graph.naming(self._names) if self._names else []
        others = (path for path in linking if path not in self._moves)
        for path in (*self._moves, *others):
            to, self._named = self._moves.get(path, path), set()
            before = self._linking_bytes(path)
            after = None if before is None else self._relinked_bytes(path, before)
            if before == after:
                before = after = None
            if to == path and after is None:
                continue
            # Writing out a hidden note's path in a visible one is for the person to allow.
            seen = all(map(self._vault.can_read, (path, *self._named)))
            beyond = not (seen and self._vault.may_write(path))
            yield Change(to, before, after, path if to != path else "", beyond, links_only=True)

    def relinked(self, path: str, data: bytes) -> bytes:
        note = Note.from_bytes(path, data)
        text = self._in_canvas(note) if is_canvas(path) else self._in_note(note)
        if paths.is_base(path) and not yaml12.is_valid(text) and yaml12.is_valid(note.text):
            raise _cannot_follow(path)
        return note.encode(text)

    def wanted(self, link: Link, source: str) -> str | None:
        """The path that the link must lead to afterwards. None for a broken link, which is left."""
        found = self._old.resolve(link.target, source)
        return found and self._moves.get(found, found)

    def _linking_bytes(self, path: str) -> bytes | None:
        """The file's bytes, if it can hold a link that is affected."""
        holds_links = paths.is_note(path) or is_canvas(path) or paths.is_base(path)
        if paths.is_record(path) or not holds_links:
            return None
        try:
            data = self._whole.read_bytes(path)
        except NotFound:
            return None
        except Unreadable as error:
            self._warn(path, error)
            return None
        text = data.decode(errors="replace")
        spelled = paths.fold(unquote(text))
        is_escaped = any(escape in text for escape in ("\\u", "\\U", "\\x"))
        if not (path in self._moves or is_escaped or any(word in spelled for word in self._words)):
            return None
        file = self._whole.locate(path)
        is_alias = file.is_symlink() and file.resolve().is_relative_to(self._whole.root)
        return None if is_alias else data

    def _relinked_bytes(self, path: str, data: bytes) -> bytes:
        try:
            return self.relinked(path, data)
        except Unreadable as error:
            self._warn(path, error)
            return data
        except EditRefused:
            if all(map(self._vault.can_read, (path, *self._named))):
                raise
            raise EditRefused("Some links cannot follow that name. Choose a plainer one.") from None

    def _warn(self, path: str, error: Unreadable) -> None:
        if self._vault.can_read(path):
            self.warnings.append(f"Any links in it were left as they are: {error}")

    def _in_note(self, note: Note) -> str:
        text, source = note.text, self._moves.get(note.path, note.path)
        # From the end, so that offsets hold. An image can sit inside a link's shown text.
        links = _links(note)
        for link in sorted(links, key=lambda link: link.end, reverse=True):
            if target := self._new_target(link, note.path):
                reference = links[link]
                if reference:
                    text = reference.with_target(text, target)
                else:
                    text = _with_target(note, text, link, target)
        if text != note.text:
            wanted = [self.wanted(link, note.path) for link in links]
            note = Note(note.path, BOM + text)
            found = [self._new.resolve(link.target, source) for link in _links(note)]
            if len(found) != len(wanted) or any(
                w and w != f for w, f in zip(wanted, found, strict=True)
            ):
                raise _cannot_follow(note.path)
        new = [(each, self._new_source(each.link.target)) for each in sources(note)]
        new += [(test.reference, self._new_piece(test, note.path)) for test in path_tests(note)]
        for each, target in sorted(new, key=lambda pair: pair[0].link.end, reverse=True):
            if target:
                text = each.with_target(text, target)
        return text

    def _new_piece(self, test: PathTest, source: str) -> str:
        """A path test's new text after a folder's move. Empty if the old text must stay."""
        if not self._folder:
            return ""
        old = test.reference.link.target
        if all(test.passes(to, old) for was, to in self._moves.items() if test.passes(was, old)):
            return ""
        new = self._new_source(old)
        if new and all(
            test.passes(path, old) == test.passes(self._moves.get(path, path), new)
            for path in self._files
        ):
            return new
        warning = f"A query in {source} looks for '{old}' in paths, and now misses what was moved."
        if warning not in self.warnings and self._vault.can_read(source):
            self.warnings.append(warning)
        return ""

    def _new_source(self, written: str) -> str:
        """The new path of a folder or note that a query reads from. Empty if it has not moved."""
        path = written.strip("/")
        if self._folder and paths.is_within(path + "/", self._folder[0]):
            inner = written.lstrip("/").split("/")[self._folder[0].count("/") + 1 :]
            return "/".join([self._folder[1], *inner])
        was = self._old.resolve("/" + path) or ""
        if was not in self._moves or self._is_folder(path):
            return ""
        self._named.add(was)
        return self._moves[was] if paths.is_note(path) else paths.without_md(self._moves[was])

    def _is_folder(self, path: str) -> bool:
        return any(paths.is_within(paths.folder_of(each), path) for each in self._files)

    def _in_canvas(self, canvas: Note) -> str:
        def follow(field: re.Match[str]) -> str:
            if not field["value"] or field["key"] not in ('"file"', '"background"', '"text"'):
                return field[0]
            try:
                old = json.loads(field["value"])
            except ValueError as error:
                raise Unreadable(f"{canvas.path} is not a valid canvas: {error}") from error
            if field["key"] == '"text"':
                new = self._in_note(Note(canvas.path, old))
            else:
                new = self._moves.get(self._old.resolve("/" + old) or "", old)
            written = field["value"] if new == old else yaml12.quoted(new)
            return field[0].removesuffix(field["value"]) + written

        return CANVAS_FIELD.sub(follow, canvas.text)

    def _new_target(self, link: Link, source: str) -> str:
        """The path to write, in the style of the old one; empty if that one still serves."""
        wanted = self.wanted(link, source)
        if not link.target or not wanted:
            return ""
        was = self._old.resolve(link.target, source) or ""
        new_source = self._moves.get(source, source)
        is_relative = self._is_relative(link, source, was)
        serves = self._new.resolve(link.target, new_source) == wanted
        serves = serves and paths.name_of(was) == paths.name_of(wanted)
        if serves and (not is_relative or _is_path_to(link.target, new_source, wanted)):
            return ""
        relative = posixpath.relpath("/" + wanted, "/" + paths.folder_of(new_source))
        shortest = self._new.shortest(wanted, new_source)
        shortest = paths.name_of(wanted) if "/" not in shortest else wanted
        if link.target.startswith("/"):
            choices = ["/" + wanted]
        elif is_relative or ("/" not in link.target and self._format == "relative"):
            dotted = relative if relative.startswith("../") else "./" + relative
            choices = [dotted] if link.target.startswith("./") else [relative, dotted]
        else:
            choices = [wanted if "/" in link.target or self._format == "absolute" else shortest]
        if paths.is_note(wanted) and not paths.is_note(link.target):
            choices = [*map(paths.without_md, choices), *choices]
        self._named.add(was)
        usable = (c for c in (*choices, shortest) if not (link.wiki and re.search(r"[#|]", c)))
        return next((c for c in usable if self._new.resolve(c, new_source) == wanted), wanted)

    def _is_relative(self, link: Link, source: str, path: str) -> bool:
        """Whether the link is a path relative to its note, which other programs rely on."""
        if link.target.startswith(("./", "../")):
            return True
        is_partial = not link.wiki and "/" in link.target and "/" in source
        return (is_partial or self._format == "relative") and _is_path_to(link.target, source, path)


class LinkRepairer(Relinker):
    """A `Relinker` that rewrites only the links that would otherwise break.

    Undo uses it on a note whose older links it has already restored.
    """

    def wanted(self, link: Link, source: str) -> str | None:
        if self._new.resolve(link.target, self._moves.get(source, source)):
            return None
        return super().wanted(link, source)


def encode_target(target: str) -> str:
    """A path as it can stand in a Markdown link."""
    return re.sub(r"[\s%()<>#\\]", lambda found: quote(found[0]), target)


def _links(note: Note) -> dict[Link, Reference | None]:
    """The note's links in order. Those outside Obsidian's graph come with their `Reference`."""
    plain = [] if paths.is_base(note.path) else [*note.links, *note.link_definitions]
    found = {**dict.fromkeys(plain), **{each.link: each for each in references(note)}}
    return {link: found[link] for link in sorted(found, key=lambda link: link.start)}


def _cannot_follow(path: str) -> EditRefused:
    return EditRefused(f"The links in {path} cannot follow. Choose a plainer name.")


def _with_target(note: Note, text: str, link: Link, target: str) -> str:
    if not link.key:
        return _spliced(text, link, target)
    front = note.front_matter
    value = next(t.value for t in front.document.texts if front.start + t.start == link.start)
    new = _spliced(value.strip(), link, target)
    written = text[link.start : link.end]
    in_place = written.replace(value.strip(), new)
    if written.startswith("'"):
        in_place = "'" + new.replace("'", "''") + "'"
    elif in_place == written or (written.startswith('"') and re.search(r'["\\]', new)):
        in_place = yaml12.quoted(new) + written[len(written.rstrip()) :]
    return text[: link.start] + in_place + text[link.end :]


def _spliced(text: str, link: Link, target: str) -> str:
    if not link.wiki:
        if _ENCODED_LETTER.search(text, link.target_start, link.target_end):
            target = quote(target)
        elif text[link.target_start - 1] == "<":
            target = encode_target(target).replace("%20", " ")
        else:
            target = encode_target(target)
    return text[: link.target_start] + target + text[link.target_end :]


def _is_path_to(target: str, source: str, path: str) -> bool:
    joined = posixpath.normpath(posixpath.join(paths.folder_of(source), target))
    return paths.fold(paths.without_md(joined)) == paths.fold(paths.without_md(path))


def _longest_word(path: str) -> str:
    """The longest word of the file's name. Every link to it has that word, however escaped."""
    words = re.findall(r"[^\W_]+", paths.fold(paths.title_of(path)))
    return str(max(words, key=len, default=""))
