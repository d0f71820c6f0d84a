"""Reads the files that an editor attaches to a message, within the profile's scope."""

from dataclasses import dataclass

from vaultos.agent.messages import Context
from vaultos.errors import Forbidden, NotFound, Unreadable
from vaultos.vault import paths
from vaultos.vault.document_kinds import is_document
from vaultos.vault.edits.plan import as_text
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault


@dataclass(frozen=True)
class EditorFiles:
    """One profile's view of the files that an editor names, and of text that it sends from them."""

    vault: Vault  # under the profile's scope
    profile: str

    def check(self, path: str) -> None:
        """Refuse a path that the profile may not read, whether or not a file is there yet."""
        if not path:  # the vault itself
            return
        if paths.is_hidden(path):
            raise self._forbidden()
        if self.vault.locate(path).is_file():
            is_allowed = self.vault.can_read(path)
        else:
            is_allowed = not self.vault.scope or self.vault.scope.permits_reading(path)
        if not is_allowed:
            raise self._forbidden()

    def saved(self, path: str) -> str:
        """The path as the vault spells it. Refuse it unless a file is there that may be read."""
        self.check(path := paths.clean(path))
        if not self.vault.can_read(path):
            raise NotFound("It is not saved in this vault.")
        return self.vault.spelled(path)

    def check_unsaved(self, text: str) -> None:
        """Refuse the editor's copy of a note if it is private. The file may not say so yet."""
        if Note("", text).private:
            raise self._forbidden()

    def text(self, path: str) -> str:
        """A file's text. A document is left to the tool that can page through it."""
        if is_document(path) and not paths.is_delimited(path):
            return "A document. Read it with read_note."
        if (text := as_text(self.vault.read_bytes(path))) is None:
            raise Unreadable("It is neither UTF-8 text nor an image.")
        return text

    def _forbidden(self) -> Forbidden:
        return Forbidden(f"The profile '{self.profile}' may not read it.")


def open_note_name(path: str) -> Context:
    """The item that tells a model which note is open, without its text."""
    label = f"The person has {path} open."  # compaction keeps a label
    return Context("editor", "Read it if the message is about it.", label, (path,))
