"""The one way to read a document: the index, the tools and the wiki all use `DocumentReader`.

What it reads is kept on the device under a hash of the file's bytes, so a file is parsed once and
a page goes through OCR once, whoever asks and whatever the file is called. The caller must have
those bytes, so the cache tells nobody anything that their scope hides.
"""

import hashlib
import math
import os
import secrets
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from vaultos.config import Config
from vaultos.config.folders import make_private_folder
from vaultos.documents import ocr
from vaultos.documents.content import MAX_BYTES, Content, Section
from vaultos.errors import Unreadable
from vaultos.vault.document_kinds import extension_of, kind_of
from vaultos.vault.vault import Vault

if TYPE_CHECKING:
    from vaultos.documents.process import ParserProcess

# Increase it, and the index's FORMAT, with any change to what a parser returns.
_VERSION = "1"
_KEPT_SECONDS = 3600  # for what the index has no use for
_NOTHING = b"{}"
_PAGES_NAMED = 10


def digest(data: bytes) -> int:
    """A 63-bit hash that fits an SQLite integer. It is never 0."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) >> 1 or 1


class DocumentReader:
    """Reads documents. It blocks, and is for one thread. Use it in a `with`, to end its child."""

    def __init__(self, index_folder: Path, in_background: bool = False) -> None:
        self._folder = index_folder / "documents"
        self._in_background = in_background
        self._process: ParserProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def read(self, name: str, data: bytes, ocr_seconds: float = 0, page: int = 0) -> Content:
        """A document's text. Raises `Unreadable` if it is damaged, encrypted or too large.

        Scanned pages, or only `page`, go through OCR until `ocr_seconds` have passed. The rest are
        listed in the result's `scans`, and another call goes on with them.
        """
        key, deadline = digest(data), time.monotonic() + ocr_seconds
        content = self._load(key, name) or self._parse(key, name, data)
        scanned = {}
        may_scan = bool(ocr_seconds and content.scans) and ocr.is_available()
        for number in content.scans:
            found = self._load(key, name, number)
            if not found and may_scan and page in (0, number):
                found = self._parse(key, name, data, number)
                may_scan = time.monotonic() < deadline
            if found:
                scanned[number] = found
        return _joined(name, content, scanned)

    def read_scans(self, name: str, data: bytes, goes_on: Callable[[], bool]) -> None:
        """Put each scanned page through OCR, for later reads, while `goes_on` says so."""
        key = digest(data)
        for number in self.read(name, data).scans:
            if goes_on() and not self._load(key, name, number):
                self._parse(key, name, data, number)

    def kept(self, name: str, key: int) -> Content | None:
        """As `read`, from what was read before. `key` is the `digest` of the file's bytes."""
        if not (content := self._load(key, name)):
            return None
        pages = {page: self._load(key, name, page) for page in content.scans}
        return _joined(name, content, {page: found for page, found in pages.items() if found})

    def prune(self, wanted: Collection[int]) -> None:
        """Delete the text of files that are gone. That a picture has no text stays known."""
        with suppress(OSError):
            for file in list(self._folder.iterdir()):
                version, _, key = file.name.partition(".")[0].partition("-")
                if version == _VERSION and key.isdecimal() and int(key) in wanted:
                    continue
                status = file.stat()
                if (
                    status.st_size != len(_NOTHING)
                    and status.st_mtime < time.time() - _KEPT_SECONDS
                ):
                    file.unlink()

    def _parse(self, key: int, name: str, data: bytes, page: int = 0) -> Content:
        from vaultos.documents.process import ParserProcess  # late: most searches need none

        self._process = self._process or ParserProcess(self._in_background)
        content = self._process.parse(name, data, page)
        with suppress(OSError):  # on a full disk, it can still be read
            draft = make_private_folder(self._folder) / secrets.token_hex(8)
            draft.write_bytes(msgspec.json.encode(content))
            os.replace(draft, self._file(key, name, page))
        return content

    def _load(self, key: int, name: str, page: int = 0) -> Content | None:
        try:
            return msgspec.json.decode(self._file(key, name, page).read_bytes(), type=Content)
        except (OSError, ValueError, msgspec.DecodeError):
            return None

    def _file(self, key: int, name: str, page: int) -> Path:
        return self._folder / f"{_VERSION}-{key}.{extension_of(name)}.{page}.json"


def read_document(
    config: Config, vault: Vault, path: str, ocr_seconds: float = math.inf, page: int = 0
) -> Content:
    """Read one document of the vault, within the vault's scope."""
    data = vault.read_bytes(path, MAX_BYTES)
    with DocumentReader(config.index_folder(vault.root)) as reader:
        return reader.read(path, data, ocr_seconds, page)


def describe_scans(content: Content) -> str:
    """What a reader must be told of the pages that OCR has not read. Empty if there are none."""
    if not content.scans:
        return ""
    pages = ", ".join(map(str, content.scans[:_PAGES_NAMED]))
    if more := len(content.scans[_PAGES_NAMED:]):
        pages += f" and {more} more"
    advice = "Read it again to go on, or name one, as #page=N."
    advice = advice if ocr.is_available() else ocr.why_unavailable()
    return f"Scanned pages not read: {pages}. {advice}"


def _joined(name: str, content: Content, scanned: dict[int, Content]) -> Content:
    """The parsed text together with what OCR has read."""
    is_single = kind_of(name) == "picture" and len(content.scans) == 1
    if problem := content.problem or (scanned[1].problem if is_single and scanned else ""):
        raise Unreadable(problem, name)
    if not scanned:
        return content
    pages = {section.page or 0: section for section in content.sections}
    for number, found in scanned.items():
        text = f"[This page {found.problem}]" if found.problem else found.shown()
        # OCR reads a page's own few words as well, but not its comments.
        own = pages[number].text.split("\n") if number in pages else []
        if text:
            text = "\n".join([text, *(line for line in own if line not in text)])
            pages[number] = Section(text, page=None if is_single else number, is_ocr=True)
    scans = [number for number in content.scans if number not in scanned]
    sections = [pages[number] for number in sorted(pages)]
    return msgspec.structs.replace(content, sections=sections, scans=scans)
