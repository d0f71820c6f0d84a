"""Reads a Word file with mammoth.

Mammoth accepts tracked changes without a word, and drops headers, equations and the numbers of
clauses. So these are first written into the file's text, as are comments and footnotes, which then
stand beside what they are about.
"""

from collections.abc import Iterator
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import mammoth
from lxml import etree

from vaultos.documents.archive import parse_xml, related_parts
from vaultos.documents.content import Section, one_line
from vaultos.documents.markup import html_sections
from vaultos.documents.word_numbers import Numbering, attribute

_CHANGES = {"ins": "Inserted", "del": "Deleted", "moveTo": "Moved here", "moveFrom": "Moved away"}
_BREAKS = ("{*}p", "{*}tab", "{*}br")
# Mammoth drops these with the text in them: fields, runs with a direction, ruby and round shapes.
_UNKNOWN_HOLDERS = ("{*}fldSimple", "{*}dir", "{*}bdo", "{*}ruby", "{*}rubyBase", "{*}oval")


def read(data: bytes) -> list[Section]:
    archive = ZipFile(BytesIO(data))
    (main,) = (part.name for part in related_parts(archive, "") if part.kind == "officeDocument")
    related = related_parts(archive, main)

    def parts(kind: str) -> list[Any]:
        names = (part.name for part in related if part.kind == kind)
        return [_prepared(archive.read(name)) for name in names]

    body = _prepared(archive.read(main))
    for kind in ("footnote", "endnote", "comment"):
        notes = {attribute(note, "id"): note for part in parts(f"{kind}s") for note in part}
        _write_notes(body, kind, notes)
    numbering = Numbering(parts("numbering"), parts("styles"))
    for paragraph in body.iter("{*}p"):
        if label := numbering.next_label(paragraph):
            paragraph.insert(0, _run(body, f"{label} "))
    # Without these parts, mammoth makes no lists and no notes of its own.
    written = [p.name for p in related if p.kind in ("numbering", "footnotes", "endnotes")]
    copy = _copy(archive, {main: etree.tostring(body)} | dict.fromkeys(written))
    html = mammoth.convert_to_html(
        copy,
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),
    ).value
    sections = html_sections(html)
    apart = {
        "Diagrams": parts("diagramData"),
        "Headers and footers": parts("header") + parts("footer"),
    }
    for heading, found in apart.items():
        if texts := dict.fromkeys(filter(None, map(_text_of, found))):
            sections.append(Section("\n".join(texts), heading))
    return sections


def _prepared(xml: bytes) -> Any:
    """A part, with what mammoth would drop written in a form that it reads."""
    root = parse_xml(xml)
    _show_changes(root)
    for holder in root.iter(*_UNKNOWN_HOLDERS):
        holder.tag = _tag(root, "smartTag")
    for gap in root.iter("{*}br", "{*}cr", "{*}ptab"):  # or the words on each side would be joined
        gap.tag = _tag(root, "tab" if gap.tag.endswith("ptab") else "br")
        gap.attrib.clear()
    for chart in list(root.iter("{*}chart")):
        if (drawing := next(chart.iterancestors("{*}drawing"), None)) is not None:
            drawing.addnext(_run(root, "[Chart]"))
    for embedded in list(root.iter("{*}altChunk")):
        _replace(embedded, _run(root, "[Embedded text, not read. Save the file again in Word.]"))
    return root


def _show_changes(root: Any) -> None:
    """Write a part's tracked changes and equations as ordinary text."""
    for equation in list(root.iter("{*}oMathPara", "{*}oMath")):
        terms = " ".join(term.text or "" for term in equation.iter("{*}t"))
        _replace(equation, _run(root, f"[Equation: {terms}]"))
    for change in list(root.iter(*(f"{{*}}{name}" for name in _CHANGES))):
        label = _signed(_CHANGES[etree.QName(change).localname], change)
        if len(change) and _text_of(change):
            change.insert(0, _run(root, f"[{label}: "))
            change.append(_run(root, "]"))
            change.tag = _tag(root, "ins")
        elif etree.QName(change.getparent()).localname == "trPr":  # or mammoth drops the row
            change.getparent().remove(change)
    for text in root.iter("{*}delText"):
        text.tag = _tag(root, "t")


def _write_notes(body: Any, kind: str, notes: dict[str, Any]) -> None:
    for reference in list(body.iter(f"{{*}}{kind}Reference")):
        note = notes.pop(attribute(reference, "id"), None)
        text = "" if note is None else f" [{_signed(kind.title(), note)}: {_text_of(note)}]"
        _replace(reference, _run(body, text))


def _signed(label: str, element: Any) -> str:
    return f"{label} by {author}" if (author := attribute(element, "author")) else label


def _text_of(element: Any) -> str:
    def pieces() -> Iterator[str]:
        for each in element.iter("{*}t", "{*}delText", *_BREAKS):
            if next(each.iterancestors("{*}Fallback"), None) is None:  # a text box's second copy
                yield each.text or " "

    return one_line("".join(pieces()))


def _tag(root: Any, name: str) -> str:
    return f"{{{etree.QName(root).namespace}}}{name}"


def _run(root: Any, text: str) -> Any:
    run = etree.Element(_tag(root, "r"))
    etree.SubElement(run, _tag(root, "t")).text = text
    return run


def _replace(old: Any, new: Any) -> None:
    old.getparent().replace(old, new)


def _copy(archive: ZipFile, changed: dict[str, bytes | None]) -> BytesIO:
    """The archive's XML, with some parts changed or, for None, left out."""
    copy = BytesIO()
    with ZipFile(copy, "w") as output:
        for name in dict.fromkeys(archive.namelist()):
            if name.endswith((".xml", ".rels")) and changed.get(name, b"") is not None:
                output.writestr(name, changed.get(name) or archive.read(name))
    return copy
