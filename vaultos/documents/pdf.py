"""Reads a PDF by page, with its comments and what is typed into its forms."""

import ctypes
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from vaultos.documents.archive import ENCRYPTED
from vaultos.documents.content import Content, Section, one_line, tidied
from vaultos.errors import Unreadable

_STAMP_LENGTH = 100  # characters: a scanner's name or a page number, on a page that is a picture
_WIDEST_PICTURE = 2000  # pixels


def read(data: bytes) -> Content:
    with _open(data) as pdf:
        about = pdf.get_metadata_dict()
        content = Content(title=one_line(about["Title"]), author=one_line(about["Author"]))
        content.sections = list(tidied(_pages(pdf, content.scans)))
        return content


def picture_of(data: bytes, number: int) -> Any:
    """A page as a Pillow image."""
    with _open(data) as pdf:
        page = pdf[number - 1]
        return page.render(scale=_WIDEST_PICTURE / max(page.get_size())).to_pil().copy()


def _open(data: bytes) -> Any:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable(ENCRYPTED) from error
        raise


def _pages(pdf: Any, scans: list[int]) -> Iterator[Section]:
    for number, page in enumerate(pdf, 1):
        text = page.get_textpage().get_text_bounded().strip()
        if len(text) < _STAMP_LENGTH and _picture_share(page) > (0.5 if text else 0):
            scans.append(number)
        yield Section("\n".join([text, *_annotations(page)]).strip(), page=number)
        page.close()


def _picture_share(page: Any) -> float:
    """How much of the page its pictures cover."""
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return float(covered / max(page.get_width() * page.get_height(), 1))


def _annotations(page: Any) -> Iterator[str]:
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        kind, name = raw.FPDFAnnot_GetSubtype(annotation), _value(annotation, b"T")
        if kind == raw.FPDF_ANNOT_WIDGET:
            if value := _value(annotation, b"V"):
                yield f"[Field {name}: {value}]"
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP) and (
            comment := _value(annotation, b"Contents")
        ):
            yield f"[Comment by {name}: {comment}]" if name else f"[Comment: {comment}]"
        raw.FPDFPage_CloseAnnot(annotation)


def _value(annotation: Any, key: bytes) -> str:
    size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    raw.FPDFAnnot_GetStringValue(annotation, key, buffer, size)
    return one_line(bytes(buffer).decode("utf-16-le", "replace"))
