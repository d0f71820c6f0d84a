"""Opens the ZIP archives that Office files and books are."""

import posixpath
from io import BytesIO
from typing import Any, NamedTuple
from zipfile import ZipFile

from vaultos.errors import Unreadable

ENCRYPTED = "is protected by a password. Save a copy without one."

_MAX_UNPACKED = 500 * 2**20
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # Office's container before 2007, and for encrypted files


def check_archive(data: bytes) -> None:
    """Refuse an Office file or a book that is encrypted, or far larger once it is unpacked."""
    if data.startswith(_COMPOUND_FILE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise Unreadable(ENCRYPTED)
    if data.startswith(b"PK"):
        members = ZipFile(BytesIO(data)).infolist()
        if any(member.flag_bits & 1 for member in members):
            raise Unreadable(ENCRYPTED)
        if sum(member.file_size for member in members) > _MAX_UNPACKED:
            raise Unreadable(f"unpacks to more than {_MAX_UNPACKED // 2**20} MB. Split it up.")


class RelatedPart(NamedTuple):
    """A file in an Office archive, as another refers to it."""

    id: str
    kind: str  # such as "comments"
    name: str


def related_parts(archive: ZipFile, part: str) -> list[RelatedPart]:
    """The parts that this one refers to. Those of "" are the archive's main parts."""
    folder, name = posixpath.split(part)
    listing, present = posixpath.join(folder, "_rels", f"{name}.rels"), set(archive.namelist())
    found = []
    for link in parse_xml(archive.read(listing)) if listing in present else ():
        target = posixpath.normpath(posixpath.join(folder, link.get("Target"))).lstrip("/")
        if target in present:
            kind = link.get("Type").rpartition("/")[2]
            found.append(RelatedPart(link.get("Id"), kind, target))
    return found


def parse_xml(data: bytes) -> Any:
    """The root element. No entity is expanded, so the XML can name no file and no address."""
    from lxml import etree

    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, remove_comments=True))
