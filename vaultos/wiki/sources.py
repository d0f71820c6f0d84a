"""Loads a source for the wiki, and finds quotes in it.

A source is a note or a document in the vault, a file outside the vault, or a web page.
"""

import hashlib
import html
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vaultos.agent import tokens
from vaultos.agent.transcript.markup import prose
from vaultos.config import Config
from vaultos.documents.content import MAX_BYTES, Content
from vaultos.documents.reader import DocumentReader, describe_scans
from vaultos.errors import Forbidden, Unreadable, UsageError
from vaultos.index.build.documents import read_file
from vaultos.vault import paths
from vaultos.vault.document_kinds import extension_of, is_document, why_not_read
from vaultos.vault.edits import checks
from vaultos.vault.syntax.frontmatter import format_block
from vaultos.vault.syntax.note import Note, anchor_text
from vaultos.vault.vault import MAX_NOTE_BYTES, Vault

if TYPE_CHECKING:
    from vaultos.tools.web.fetch import Page


LONGEST_SOURCE = 1_000_000  # characters

_BREAKS = ("\n\n", "\n", ". ", "。", " ")

_WIKILINK = re.compile(r"!?\[\[(?:[^\[\]|\n]{0,500}\|)?([^\[\]\n]{0,500})\]\]")
_LINK = re.compile(r"!?\[([^\[\]\n]{0,500})\]\((?>[^()\s]|\([^()\s]{0,200}\)){0,2000}+\)")
_ESCAPE = re.compile(r"\\([^\w\s])")
_BLOCK_ID = re.compile(r"(?<=\s)\^[A-Za-z0-9-]+$", re.MULTILINE)
# A point, a comma or a sign counts only where it changes a number.
_MEANINGFUL = re.compile(r"[^\W_]|(?<=\d)[.,](?=\d)|(?<![\w-])-(?=\d)")


class Section(NamedTuple):
    """The text under one heading of a source, or on one page, slide or sheet."""

    anchor: str  # a heading or page=N that a link can name; empty if there is none
    text: str


@dataclass(frozen=True)
class Source:
    """A document to ingest: its bytes, and its text by section."""

    title: str
    data: bytes  # as it is in the vault, or will be
    sections: tuple[Section, ...]
    path: str = ""  # empty until it is in the vault
    url: str = ""
    extension: str = ".md"
    unread: str = ""  # what the person must be told was left out

    @property
    def fingerprint(self) -> str:
        """A hash of its words, which recognises a copy under another name or date."""
        words = match_key("".join(section.text for section in self.sections))
        return hashlib.sha256(words.encode()).hexdigest()[:16]


def is_url(name: str) -> bool:
    return bool(re.match(r"\s*https?://", name, re.IGNORECASE))


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/?#]*@", "", url)


def from_vault(vault: Vault, config: Config, name: str) -> Source:
    path = vault.find(name)
    _check_kind(path)
    return replace(_read(vault, config, path, read_file(vault, path)), path=path)


def from_file(vault: Vault, config: Config, file: Path) -> Source:
    """Load a file outside the vault. Only the person may name one, never a model."""
    _check_kind(file.name)
    limit = MAX_BYTES if is_document(file.name) else MAX_NOTE_BYTES
    if file.stat().st_size > limit:
        raise Unreadable(f"{file.name} is larger than {limit // 2**20} MB. Split it up.")
    data = file.read_bytes()
    if checks.is_private(data):
        raise Forbidden(f"{file.name} is marked private, so no model may read it.")
    text = _document(vault, config, file.name, data).shown() if is_document(file.name) else ""
    if config.redact(text := text or data.decode(errors="replace")) != text:
        raise Forbidden(f"{file.name} holds one of your secrets. Ingest a copy without it.")
    return _read(vault, config, file.name, data)


def from_page(vault: Vault, config: Config, page: "Page", day: str, by_ocr: bool = True) -> Source:
    """Make a source of a download: a PDF as it is, and a web page as Markdown.

    The Markdown is escaped, so that Obsidian neither runs nor fetches any of it.
    """
    url = without_login(page.url)
    title = page.title or url.partition("://")[2].partition("?")[0].strip("/").split("/")[-1]
    if page.media_type == "application/pdf":
        title = re.sub(r"(?i)\.pdf$", "", title)
        source = _read(vault, config, "The download.pdf", page.body, by_ocr)
        return replace(source, title=config.redact(title), url=config.redact(url))
    about = {"title": page.title, "author": page.author, "published": page.published}
    values = {"type": "source", "source": url, "fetched": day}
    values |= {key: re.sub(r"[\[\]<>`]", "", value) for key, value in about.items() if value}
    text = config.redact(format_block(values) + prose(page.markdown) + "\n")
    source = _read(vault, config, "The page.md", text.encode())
    return replace(source, title=config.redact(title), url=config.redact(url))


def parts(source: Source, size: int) -> list[list[Section]]:
    """Split the source into parts of at most about `size` tokens."""
    found: list[list[Section]] = []
    room = 0
    for section in source.sections:
        for text in _cut(section.text, size):
            if tokens.count(text) > room:
                found.append([])
                room = size
            found[-1].append(Section(section.anchor, text))
            room -= tokens.count(text) + 1
    return found


def _check_kind(name: str) -> None:
    if not (paths.is_text(name) or is_document(name)):
        other = f"{name} cannot be ingested. Give a URL, a note, a text file or a document."
        raise UsageError(why_not_read(name) or other)


def _document(vault: Vault, config: Config, name: str, data: bytes, by_ocr: bool = True) -> Content:
    with DocumentReader(config.index_folder(vault.root)) as reader:
        return reader.read(name, data, ocr_seconds=math.inf if by_ocr else 0)


def _read(vault: Vault, config: Config, name: str, data: bytes, by_ocr: bool = True) -> Source:
    unread, extension = "", ".md"
    if is_document(name):
        content = _document(vault, config, name, data, by_ocr)
        unread, extension = describe_scans(content), f".{extension_of(name)}"
        found = [
            Section(anchor_text(each.anchor).replace("<", " "), f"{each.heading}\n{each.text}")
            for each in content.sections
        ]
    else:
        found = list(_note_sections(Note.from_bytes(name, data)))
    if sum(len(section.text) for section in found) > LONGEST_SOURCE:
        raise UsageError(f"{name} has over {LONGEST_SOURCE:,} characters. Ingest it by chapters.")
    shown = (Section(s.anchor, config.redact(plain_text(s.text)).strip()) for s in found)
    sections = tuple(section for section in shown if re.search(r"\w", section.text))
    if not sections or any("\0" in section.text for section in sections):
        raise Unreadable(f"{name} holds no text. {unread}".strip())
    title = paths.name_of(name).rpartition(".")[0]
    return Source(title, data, sections, extension=extension, unread=unread)


def _note_sections(note: Note) -> Iterator[Section]:
    starts = [heading.line for heading in note.headings]
    ends = [*starts, note.line_count + 1]
    yield Section("", note.lines(note.body_line, ends[0] - 1))
    for heading, end in zip(note.headings, ends[1:], strict=True):
        anchor = anchor_text(heading.text)
        # A link goes to the first heading of a name, so it cannot cite a later one.
        is_linkable = "<" not in anchor and note.find_headings(anchor)[:1] == [heading]
        yield Section(anchor if is_linkable else "", note.lines(heading.line, end - 1))


def _cut(text: str, size: int) -> Iterator[str]:
    at = 0
    while at < len(text):
        piece = tokens.clip(text[at : at + size * 4], size)
        if at + len(piece) < len(text):
            ends = (piece.rfind(mark, len(piece) // 2) + 1 for mark in _BREAKS)
            piece = piece[: next(filter(None, ends), None)]
        yield piece
        at += len(piece)


def plain_text(text: str) -> str:
    """The text as Obsidian shows it: links become their words, and escapes are undone."""
    text = _LINK.sub(r"\1", _WIKILINK.sub(r"\1", html.unescape(text)))
    text = _ESCAPE.sub(r"\1", _BLOCK_ID.sub("", re.sub(r"\r\n?", "\n", text)))
    return unicodedata.normalize("NFC", text)


def match_key(text: str) -> str:
    """The text without case, spacing and punctuation, which neither a model nor a PDF keeps."""
    return "".join(letters for _, letters in _letters(text))


def find_quote(text: str, quote: str) -> str:
    """The text's own words for the quote, on one line; empty if it does not hold them."""
    wanted, found = match_key(plain_text(quote)), list(_letters(text))
    offsets = [at for at, letters in found for _ in letters]
    whole, at = "".join(letters for _, letters in found), -1
    while wanted and (at := whole.find(wanted, at + 1)) >= 0:
        start, end = offsets[at], offsets[at + len(wanted) - 1] + 1
        # Not "5 minutes" in "15 minutes" or "1.5 minutes", nor "safe" in "unsafe".
        if not any(_is_inside_word(text, edge) for edge in (start, end)):
            lead = re.search(r"[$£€¥]?$", text[max(start - 1, 0) : start])
            trail = re.match(r"%?[*_]*[.!?。]?", text[end : end + 5])
            words = (lead[0] if lead else "") + text[start:end] + (trail[0] if trail else "")
            return " ".join(re.sub(r"\*\*|==", "", words).split())
    return ""


def _letters(text: str) -> Iterator[tuple[int, str]]:
    for found in _MEANINGFUL.finditer(text):
        yield found.start(), unicodedata.normalize("NFKC", found[0]).casefold()


def _is_inside_word(text: str, at: int) -> bool:
    """Whether `at` lies inside a word or a number. Scripts without spaces have no such place."""
    sides = (at - 1, at) if 0 < at < len(text) else ()
    return bool(sides) and all(_MEANINGFUL.match(text, i) and text[i] < "\u0e00" for i in sides)
