"""The notes that go with a message: Obsidian's open note, its selection, and those linked to."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from vaultos.agent import history
from vaultos.agent.messages import Context, UserMessage
from vaultos.errors import Conflict, NotFound, UsageError, VaultosError
from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.gateway.editor import EditorFiles, open_note_name
from vaultos.profiles.profile import load_profile
from vaultos.runtime.agent import Agent
from vaultos.runtime.commands.command import code
from vaultos.vault import paths
from vaultos.vault.document_kinds import is_document
from vaultos.vault.graph import Graph
from vaultos.vault.suggestions import matching
from vaultos.vault.syntax.inline import Link
from vaultos.vault.syntax.note import Note
from vaultos.vault.syntax.references import cite
from vaultos.vault.syntax.resolve import Resolver

OPEN_NOTE, SELECTION, MENTION = "editor", "selection", "note"  # kinds of Context
MAX_LENGTH = 16_000  # characters of each
MAX_MENTIONS = 8

_SUGGESTED = 20


@dataclass(frozen=True)
class Editor:
    """What Obsidian's editor shows as a message is sent. The selection may not be saved yet."""

    path: str = ""
    selection: str = ""

    @classmethod
    def of(cls, context: RequestContext) -> "Editor":
        given = context.parameters.get("editor") or {}
        names = ("path", "selection")
        values = [given.get(name) or "" for name in names] if type(given) is dict else []
        if not values or not all(isinstance(value, str) for value in values):
            raise UsageError("'editor' must have a 'path', and may have a 'selection'.")
        return cls(*values)


class AttachedNotes:
    """Gathers one message's notes, and what to tell the person of any that is left out or cut."""

    def __init__(self, agent: Agent) -> None:
        profile = agent.read_profile(agent.profile.name)
        self._vault, self._redact = agent.vault.scoped(profile.scope), agent.config.redact
        self._files = EditorFiles(self._vault, agent.profile.name)
        sent = history.messages_to_send(agent.entries(), lambda path: True)
        self._sent = [item for m in sent if isinstance(m, UserMessage) for item in m.context]
        self.context: list[Context] = []
        self.notices: list[str] = []

    def add_editor(self, editor: Editor) -> None:
        """Add the selection and the open note, whose name is enough if the model has its text."""
        try:
            path = self._files.saved(editor.path)
            text = self._files.text(path)
        except VaultosError as error:
            # It is not named, since a restricted key may read this conversation.
            what = "and the selection were" if editor.selection.strip() else "was"
            self.notices.append(f"The open note {what} left out. {error}")
            return
        item = self._item(OPEN_NOTE, path, f"The person has {path} open:", text)
        if self._has(item):  # it is named all the same: this turn may compact that copy away
            self.context.append(open_note_name(path))
        else:
            self._add(item, text)
        if selection := editor.selection.strip():
            label = f"The person has selected this in {path}"
            is_saved = selection in text.replace("\r\n", "\n")
            item = self._item(
                SELECTION, path, label + ", not yet saved" * (not is_saved), selection
            )
            # What is only in the editor may just have been pasted from anywhere.
            self._add(replace(item, outside=not is_saved), selection)

    def add_mentions(self, message: str) -> None:
        """Add the notes, or their sections, that the message links to."""
        links = {(link.target, link.subpath): link for link in Note("", f"\n{message}").links}
        named = [link for link in links.values() if link.target]
        for link in named[:MAX_MENTIONS]:
            try:
                self._add_mention(link)
            except NotFound:
                why = f"The profile '{self._files.profile}' can read no such note."
                self.notices.append(f"{code(link.target)} was not attached. {why}")
            except VaultosError as error:
                self.notices.append(f"{code(link.target)} was not attached. {error}")
        if len(named) > MAX_MENTIONS:
            self.notices.append(f"Only the first {MAX_MENTIONS} linked notes were attached.")

    def _add_mention(self, link: Link) -> None:
        path = self._vault.find(link.target)
        name, text = path, self._files.text(path)
        if link.subpath and paths.is_note(path):
            note = Note(path, text)
            if lines := note.find_lines(link.subpath):
                name, text = f"{path}#{link.subpath}", note.lines(*lines)
        item = self._item(MENTION, path, f"The message links to {name}:", text)
        if not self._has(item):
            self._add(item, text)

    def _item(self, kind: str, path: str, label: str, text: str) -> Context:
        text = self._redact(text)  # first, because half of a secret would not be recognised
        if len(text) > MAX_LENGTH:
            left_out = f"The last {len(text) - MAX_LENGTH:,} characters are left out."
            text = f"{text[:MAX_LENGTH]}\n[{left_out} Read on with read_note.]"
        return Context(kind, text or "(empty)", label, (path,))

    def _has(self, item: Context) -> bool:
        known: Sequence[Context] = (*self._sent, *self.context)
        return any((each.sources, each.text) == (item.sources, item.text) for each in known)

    def _add(self, item: Context, whole: str) -> None:
        self.context.append(item)
        if len(whole) > MAX_LENGTH:
            name = "the selection" if item.kind == SELECTION else "a long note"
            self.notices.append(
                f"Only the first {MAX_LENGTH:,} characters of {name} were attached, "
                f"from {code(paths.title_of(item.sources[0]))}. The model can read the rest."
            )


def check_open_notes(context: RequestContext) -> None:
    """Refuse to go on while a note is private in Obsidian's editor, and not yet in its file.

    Links, recall and tools all go by the file, which a phone's edit reaches only by sync.
    """
    given = context.parameters.get("open_notes") or []
    for each in given if isinstance(given, list) else [given]:
        match each:
            case {"path": str(path), "text": str(text)}:
                if Note("", text).private and _any_profile_reads(context, path):
                    raise Conflict(
                        f"{code(paths.title_of(path))} is private in your editor, but not yet "
                        "where vaultos runs, so nothing was sent. Try again once it has synced."
                    )
            case _:
                raise UsageError("Each of 'open_notes' must have a 'path' and a 'text'.")


def _any_profile_reads(context: RequestContext, path: str) -> bool:
    """Whether one of the key's profiles may read it, since a request may be handed to any."""
    vault = context.services.vault
    for name in context.key.profiles(vault):
        with suppress(VaultosError):  # a profile that cannot be loaded reads nothing
            if vault.scoped(load_profile(vault, context.config, name).scope).can_read(path):
                return True
    return False


def suggestions(context: RequestContext) -> Json:
    """List the notes and documents whose name or alias fits `query`, the latest changed first."""
    graph, query = Graph(context.vault), context.text("query")[:200]
    files = [
        path
        for path in sorted(graph.files, key=lambda path: -graph.files[path].mtime_ns)
        if (paths.is_text(path) or is_document(path)) and not paths.is_within(path, paths.AGENT)
    ]
    aliases = {path: found.aliases for path in files if query and (found := graph.metadata(path))}
    matches = matching(query, files, aliases)
    resolver = Resolver(graph.listing.files)
    rows = [
        {
            "link": cite(resolver, path),
            "title": paths.title_of(path),
            "folder": paths.folder_of(path),
            "alias": alias,
        }
        for path, alias in islice(matches.items(), _SUGGESTED)
    ]
    return {"notes": rows, "total": len(matches)}
