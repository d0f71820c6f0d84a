"""Reads an EPUB book, in its reading order."""

import posixpath
from collections.abc import Iterator
from io import BytesIO
from urllib.parse import unquote
from zipfile import ZipFile

from vaultos.documents.archive import parse_xml
from vaultos.documents.content import Section
from vaultos.documents.markup import html_sections
from vaultos.encoding import decode_leniently
from vaultos.errors import Unreadable

_ENCRYPTION = "META-INF/encryption.xml"


def read(data: bytes) -> Iterator[Section]:
    archive = ZipFile(BytesIO(data))
    container = parse_xml(archive.read("META-INF/container.xml"))
    package_name = container.find(".//{*}rootfile").get("full-path")
    package, folder = parse_xml(archive.read(package_name)), posixpath.dirname(package_name)
    files = {
        item.get("id"): posixpath.normpath(posixpath.join(folder, unquote(item.get("href"))))
        for item in package.iter("{*}item")
    }
    chapters = [files[entry.get("idref")] for entry in package.iter("{*}itemref")]
    if _ENCRYPTION in archive.namelist():  # which a book also has if only its fonts are scrambled
        locked = parse_xml(archive.read(_ENCRYPTION)).iter("{*}CipherReference")
        if any(unquote(each.get("URI", "")) in chapters for each in locked):
            raise Unreadable("is protected against copying (DRM), so only its shop's app reads it.")
    for number, chapter in enumerate(chapters, 1):
        opening, *rest = html_sections(decode_leniently(archive.read(chapter), "utf-8"))
        if opening.text:
            yield Section(opening.text, f"Part {number}")
        yield from rest
