"""Captures one message.

Its text is written first. Slow downloads, transcription and clipped pages are added afterwards.
"""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC
from functools import partial

from vaultos import speech
from vaultos.capture import items
from vaultos.capture.entries import CapturedFile, CapturedMessage, CaptureEntry
from vaultos.capture.rules import check_not_agent_file
from vaultos.capture.writer import CaptureWriter
from vaultos.config import Config
from vaultos.config.redaction import KEPT_OUT
from vaultos.errors import ConfigError, MissingExtra, Unreadable, UsageError, VaultosError
from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.capture_request import Capture, Confirmation, Unfinished
from vaultos.gateway.messages import Incoming
from vaultos.gateway.people import People
from vaultos.runtime.commands.command import code, paragraphs
from vaultos.tools.web.fetch import Page, fetch_page
from vaultos.vault import edits, paths
from vaultos.vault.edits.attachments import attachment_path
from vaultos.vault.edits.plan import Plan
from vaultos.vault.paths import is_note
from vaultos.vault.settings import local_now, read_settings
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault
from vaultos.wiki import sources

QUICK_SECONDS = 5.0  # the text waits this long for its files, to be written together

MAX_CLIPS = 5  # of one message

_ADDRESS = re.compile(r"https?://(?:[^\s<>()\[\]`\"]|\([^\s()]*\))+", re.IGNORECASE)


async def capture(request: Capture) -> Confirmation:
    """Save a message, and return the confirmation. It is safe to call again after a crash."""
    services, message = request.services, request.message
    if not any(map(str.strip, (message.text, message.subject, message.quoted))):
        if message.edit_of and not message.attachments:
            return Confirmation("An edit cannot empty a capture. Remove it in the note.")
        if not message.attachments:
            raise UsageError("There is nothing to capture.")
    writer = await asyncio.to_thread(
        CaptureWriter, services.vault, services.config, services.store, request.profile
    )
    return await _Intake(request, writer).run()


class _Intake:
    """The capture of one message, from its text to its confirmation."""

    def __init__(self, request: Capture, writer: CaptureWriter) -> None:
        self._request, self._writer, self._config = request, writer, request.services.config
        sent = request.message
        words = ("text", "subject", "quoted", "forwarded")
        clean = {name: self._config.redact(getattr(sent, name)) for name in words}
        self._message = replace(sent, **clean)  # type: ignore[arg-type]
        self._is_redacted = sent.redacted or self._message != sent
        self._is_redacted |= any(self._config.secrets.count(each.name) for each in sent.attachments)
        self._id = sent.edit_of or sent.id
        # Keyed by position, size and name, since an edit of the message can change `ref`.
        self._attachments = {
            f"{at}:{each.size or len(each.data)}:{self._config.redact(each.name)}": each
            for at, each in enumerate(sent.attachments)
        }
        album = f"{request.gateway}:{sent.chat.id}:album:{sent.album}"
        where = (request.gateway, sent.chat.id, sent.chat.topic)
        key, time = album if sent.album else request.original_key, sent.time.astimezone(UTC)
        self._entry = CaptureEntry(key, *where, time.isoformat())
        self._remarks: list[str] = []
        self._may_transcribe_later = False

    async def run(self) -> Confirmation:
        await self._update(self._record_text, write=False)
        if self._request.key in self._entry.done:
            return self._stored_confirmation()
        files = self._entry.pieces[self._id].files
        downloads = {
            id: asyncio.ensure_future(self._request.fetch(attachment))
            for id, attachment in self._attachments.items()
            if not files[id].path or self._needs_transcription(id)
        }
        try:
            if downloads:
                await asyncio.wait(downloads.values(), timeout=QUICK_SECONDS)
            quick = [id for id, download in downloads.items() if download.done()]
            failures = [await self._save_file(id, downloads[id]) for id in quick]
            await self._update()
            self._request.placed()
            for id in downloads:
                if id not in quick:
                    failures.append(await self._save_file(id, downloads[id]))
                    await self._update()
                if self._needs_transcription(id) and not downloads[id].exception():
                    await self._transcribe(id, downloads[id].result())
        finally:
            for download in downloads.values():
                download.cancel()
        await self._clip()
        if failure := next(filter(None, failures), None):
            raise VaultosError(f"{failure} {self._what_was_kept(self._entry)}")
        if self._may_transcribe_later and self._request.can_repeat:
            raise Unfinished(paragraphs(self._confirmation(self._entry), "I will try again later."))
        await self._update(self._finish, write=False)
        return self._stored_confirmation()

    async def _update(
        self, change: Callable[[CaptureEntry], object] = lambda entry: None, write: bool = True
    ) -> None:
        """Apply `change` to the stored entry, and with `write` bring the note up to date."""

        def work() -> CaptureEntry:
            with self._writer.opened(self._entry) as entry:
                change(entry)
                if write:
                    self._writer.write(entry, self._request.key)
                return entry

        self._entry = await asyncio.to_thread(work)

    def _record_text(self, entry: CaptureEntry) -> None:
        if self._request.key in entry.done:
            return
        if self._message.edit_of and not entry.written:  # what it edits is forgotten
            entry.is_repeat = self._writer.journal.applied(self._request.original_key) is not None
        piece = entry.pieces.setdefault(self._id, CapturedMessage())
        piece.body = items.body_of(self._message, self._is_mail_from_other())
        piece.tags = items.tags_of(self._message)
        if self._attachments:  # some platforms leave them out of an edit
            named = {id: CapturedFile(id.split(":", 2)[2]) for id in self._attachments}
            piece.files = {id: piece.files.get(id, file) for id, file in named.items()}

    def _is_mail_from_other(self) -> bool:
        request = self._request
        if request.settings.text("kind").lower() != "mail":
            return False
        people = People(request.services.store, request.gateway, request.settings)
        return self._message.sender.lower() != people.owner()

    async def _save_file(self, id: str, download: "asyncio.Future[bytes]") -> VaultosError | None:
        """Save a downloaded attachment. Returns the error, if another attempt may succeed."""

        def attach(data: bytes, entry: CaptureEntry) -> None:
            file, key = entry.pieces[self._id].files[id], f"{self._request.original_key}:file:{id}"
            is_too_long = is_note(file.name) and len(data) > MAX_NOTE_BYTES
            name = file.name + ".txt" * is_too_long
            clean = self._config.secrets.redact_file(data)
            file.path = self._writer.attach(entry, key, name, clean)
            entry.pieces[self._id].redacted |= clean != data

        def refuse(entry: CaptureEntry) -> None:
            entry.pieces[self._id].files[id].refused = True

        try:
            await self._update(partial(attach, await download), write=False)
        except Undeliverable as error:
            is_kept = self._entry.pieces[self._id].files[id].path  # but not transcribed
            self._remarks.append(f"Not {'transcribed' if is_kept else 'saved'}: {error}")
            await self._update(refuse, write=False)
        except VaultosError as error:
            return error
        return None

    def _needs_transcription(self, id: str) -> bool:
        attachment = self._attachments[id]
        is_unknown = self._entry.pieces[self._id].files[id].words is None
        return attachment.kind == "voice" and is_unknown

    async def _transcribe(self, id: str, data: bytes) -> None:
        def note(words: str, entry: CaptureEntry) -> None:
            entry.pieces[self._id].files[id].words = self._config.redact(words)
            entry.pieces[self._id].redacted |= bool(self._config.secrets.count(words))

        try:
            if speech.is_enabled(self._config):
                words = await speech.transcribe(self._config, self._attachments[id].name, data)
                await self._update(partial(note, words))
                self._remarks.append(
                    items.quotation(self._config.redact(words)) or "I heard no words in it."
                )
        except VaultosError as error:
            self._remarks.append(f"The recording is kept, but not transcribed. {error}")
            self._may_transcribe_later |= not isinstance(
                error, ConfigError | MissingExtra | Unreadable
            )

    async def _clip(self) -> None:
        def keep(address: str, page: Page, entry: CaptureEntry) -> None:
            key, piece = f"{self._request.original_key}:clip:{address}", entry.pieces[self._id]
            placed = partial(self._writer.within_reach, entry, folder="Clippings")
            planner = partial(_plan_clip, vault, self._config, page, placed)
            piece.clips[address] = self._writer.create(entry, key, planner)
            piece.redacted |= bool(self._config.secrets.count(page.markdown))

        vault, piece = self._writer.vault, self._entry.pieces[self._id]
        try:
            addresses = await asyncio.to_thread(
                _addresses_to_clip, vault, self._message, piece.tags
            )
        except VaultosError as error:
            self._remarks.append(f"Not clipped. {error}")
            return
        if addresses[MAX_CLIPS:]:
            self._remarks.append(f"Only the first {MAX_CLIPS} links are clipped.")
        for address in (each for each in addresses[:MAX_CLIPS] if each not in piece.clips):
            try:
                page = await fetch_page(self._config, address)
                await self._update(partial(keep, address, page))
                path = self._entry.pieces[self._id].clips[address]
                self._remarks.append(f"Clipped to {code(path)}.")
            except VaultosError as error:
                self._remarks.append(f"The link is kept, but not clipped. {error}")

    def _finish(self, entry: CaptureEntry) -> None:
        entry.done[self._request.key] = self._confirmation(entry)

    def _stored_confirmation(self) -> Confirmation:
        entry = self._entry
        text, path = entry.done[self._request.key], entry.written.path if entry.written else ""
        return Confirmation(text, text == self._receipt(entry), path, entry.id)

    def _receipt(self, entry: CaptureEntry) -> str:
        """The sentence that says where the message was saved."""
        is_update = self._message.edit_of and not entry.is_repeat
        return f"{'Updated' if is_update else 'Saved'} in {self._where()}."

    def _confirmation(self, entry: CaptureEntry) -> str:
        key, is_edit = self._request.key, self._message.edit_of
        said = self._receipt(entry)
        if is_edit and entry.written and not f"{entry.written.key}:".startswith(f"{key}:"):
            said = ""  # it changed nothing that is kept
        elif is_edit and entry.is_repeat:
            said += " I could not find its earlier wording unchanged, so this stands apart."
        unread = [f"Not saved: {line.strip('()')}." for line in self._message.unread.splitlines()]
        remarks = [*unread, *self._remarks, *dict.fromkeys(self._writer.warnings)]
        if said and not self._has_content(entry):
            return paragraphs(*remarks, self._what_was_kept(entry))
        is_redacted = self._is_redacted or entry.pieces[self._id].redacted
        return paragraphs(said, KEPT_OUT * is_redacted, *remarks)

    def _has_content(self, entry: CaptureEntry) -> bool:
        """Whether the vault has any of this message, other than placeholder lines."""
        message = self._message
        lines = set(f"{message.subject}\n{message.text}\n{message.quoted}".splitlines())
        has_words = any(map(str.strip, lines - set(message.unread.splitlines())))
        return has_words or any(file.path for file in entry.pieces[self._id].files.values())

    def _what_was_kept(self, entry: CaptureEntry) -> str:
        if self._has_content(entry):
            return f"The rest is in {self._where()}."
        return f"A line in {self._where()} stands for it."

    def _where(self) -> str:
        return code(self._entry.written.path) if self._entry.written else "the vault"


def _addresses_to_clip(vault: Vault, message: Incoming, tags: list[str]) -> list[str]:
    """The addresses in a message whose pages are to be saved.

    Fetching tells a site about the person, so somebody else's link needs the person's own #clip.
    """
    if "clip" in map(paths.fold, tags):
        text = f"{message.subject} {message.text} {message.quoted}"
    elif not message.forwarded and read_settings(vault).flag("capture_clip"):
        text = message.text
    else:
        return []
    found = (address.rstrip(".,;:!?'*~") for address in _ADDRESS.findall(text))
    return list(dict.fromkeys(found))


def _plan_clip(vault: Vault, config: Config, page: Page, placed: Callable[[str], str]) -> Plan:
    """Plan a note that holds a page's text. A PDF is kept as it is."""
    source = sources.from_page(vault, config, page, f"{local_now(vault):%Y-%m-%d}", by_ocr=False)
    title = source.title.strip(". ") or "Page"
    name = paths.name_of(attachment_path(vault, title + source.extension))
    path = f"{read_settings(vault).text('capture_clip_folder', 'Clippings')}/{name}"
    check_not_agent_file(path)
    path = placed(path)
    # Templater runs its commands in a note that has just been made.
    data = source.data.replace(b"<%", b"&#60;%") if paths.is_note(path) else source.data
    return edits.create_file(vault, path, data)
