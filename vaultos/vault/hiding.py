"""What is hidden on account of other files: a hidden file's copies, and its attachments."""

import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from vaultos.errors import VaultosError
from vaultos.vault import paths, sync_copies

if TYPE_CHECKING:
    from vaultos.vault.changes import Plan
    from vaultos.vault.uses import Use, Uses
    from vaultos.vault.vault import FileInfo, Vault

_HEAD_BYTES = 1024 * 1024  # more than any front matter
# A link's target changes without an edit when a nearer file takes its name.
_TRUSTED_SECONDS = 30


class Hiding:
    """One look at the vault, which keeps its verdicts. Make one for each read, list or search."""

    def __init__(
        self,
        vault: "Vault",
        permits: Callable[[str], bool] | None = None,
        denies: Callable[[str], bool] | None = None,
        files: Mapping[str, "FileInfo"] | None = None,
    ) -> None:
        """The two tests of a path are the scope's by default. `files` saves a scan."""
        scope = vault.scope
        self._vault, self._files = vault, files
        self._permits = permits or (scope.permits_reading if scope else lambda path: True)
        self._denies = denies or (scope.denies if scope else lambda path: False)
        self._is_surveyed = False
        self._open: dict[str, bool] = {}

    def hides(self, path: str) -> bool:
        if paths.is_attachment(path):
            return self._hides_attachment(path)
        return self.copies_hidden(path)

    def copies_hidden(self, path: str) -> bool:
        """A copy may come from a device that `private` had not reached yet."""
        if not (origins := sync_copies.origins(path)):
            return False
        if any(
            sync_copies.exists(self._vault, origin.path)
            and self._is_secret(origin.path)
            and sync_copies.may_be_copy(self._vault, path, origin)
            for origin in origins
        ):
            return True
        if not sync_copies.is_stranded(self._vault, path):
            return False
        lines = sync_copies.lines_of(self._vault, path)
        return bool(lines) and any(sync_copies.is_older_form(lines, of) for of in self._secrets)

    def is_exposed_by(self, plan: "Plan") -> bool:
        """Whether it may give a hidden attachment an open user, or take over its links."""
        from vaultos.vault.uses import is_user, targets_in

        names: set[str] = set()
        for change in plan.visible:
            if change.kind in ("create", "move") and paths.is_attachment(change.path):
                names.add(change.path)
            if not is_user(change.path) or change.kind == "delete":
                continue
            after = self._vault.read_bytes(change.source) if change.after is None else change.after
            before = b"" if change.moved_from else change.before or b""
            new = targets_in(change.path, after).items() - targets_in(change.path, before).items()
            if change.moved_from or not paths.is_within(change.path, paths.AGENT):
                names.update(target for target, is_shown in new if is_shown)
        named = (path for name in names for path in self._uses().named(paths.name_of(name)))
        return any(self._permits(path) and self.hides(path) for path in named)

    def _hides_attachment(self, path: str) -> bool:
        from vaultos.vault.uses import uses_in

        # One open user settles it. Only to know that there is none must the vault be listed.
        known = uses_in(self._vault)
        if not self._is_surveyed and time.monotonic() - known.surveyed < _TRUSTED_SECONDS:
            for use in known.of(path):
                is_plain = not paths.is_attachment(use.user) and self._vouches(use)
                if is_plain and known.is_current(self._vault, use.user):
                    return self._copies_secret(path)
        uses = self._uses().of(path)
        if any(map(self._vouches, uses)):
            return self._copies_secret(path)
        is_claimed = any(map(self._claims, uses))
        is_claimed = is_claimed or any(map(self._was_secret, known.trashed_users(path)))
        return is_claimed or self.copies_hidden(path)

    def _was_secret(self, trashed: str) -> bool:
        """Whether a note in the vault's trash is private, or lies there under a denied path."""
        try:
            return self._denies(trashed.partition("/")[2]) or is_private_file(self._vault, trashed)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)

    def _copies_secret(self, path: str) -> bool:
        """A text file can be private, whoever uses its copy. A second `scan 2.pdf` cannot."""
        return paths.is_text(path) and self.copies_hidden(path)

    def _vouches(self, use: "Use") -> bool:
        """The agent's own notes do not: a fact cites the file that it was learned from."""
        is_own = paths.is_within(use.user, paths.AGENT)
        return use.is_shown and not is_own and self._is_open(use.user)

    def _claims(self, use: "Use") -> bool:
        if paths.is_within(use.user, paths.AGENT):
            return self._is_secret(use.user)
        return not self._is_open(use.user)

    def _is_open(self, user: str) -> bool:
        if user not in self._open:
            self._open[user] = False  # a canvas can hold a canvas that holds it
            try:
                real = self._vault.real_path(user)
            except VaultosError:
                return False
            is_permitted = real and self._permits(user) and self._permits(real)
            self._open[user] = bool(is_permitted) and not (
                self._is_secret(user) or self.hides(real)
            )
        return self._open[user]

    def _is_secret(self, path: str) -> bool:
        """Denied, private, or an attachment of such notes alone."""
        if self._denies(path):
            return True
        if paths.is_attachment(path) and self._hides_attachment(path):
            return True
        try:
            return paths.is_text(path) and is_private_file(self._vault, path)
        except (FileNotFoundError, IsADirectoryError):
            return False
        except OSError:
            return True

    @cached_property
    def _secrets(self) -> list[set[str]]:
        """The lines of each private or denied note."""
        notes = [path for path, maybe in self._uses().notes() if maybe or self._denies(path)]
        secret = (path for path in notes if not paths.is_attachment(path) and self._is_secret(path))
        return [sync_copies.lines_of(self._vault, path) for path in secret]

    def _uses(self) -> "Uses":
        from vaultos.vault.uses import uses_in
        from vaultos.vault.vault import Vault

        uses = uses_in(self._vault)
        if not self._is_surveyed:
            on_disk = Vault(self._vault.root)
            uses.survey(on_disk, self._files or on_disk.scan().files)
            self._is_surveyed = True
        return uses


def is_private_file(vault: "Vault", path: str) -> bool:
    with vault.locate(path).open("rb") as stream:
        return is_private(stream.read(_HEAD_BYTES))


def is_private(data: bytes) -> bool:
    """Also of what is no readable note, such as UTF-16, since its name can leak."""
    if b"\0" in data[:8]:
        data = data.replace(b"\0", b"").lstrip(b"\xff\xfe")
    if not data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"---"):
        return False
    if b"private" not in data.lower():
        return False
    from vaultos.vault.note import Note

    return Note("", data.decode("utf-8", errors="replace")).private
