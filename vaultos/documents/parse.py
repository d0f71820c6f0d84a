"""Parses a document in this process, which must be one that may hang or crash: see `process`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from vaultos.documents.archive import check_archive
from vaultos.documents.content import Content, Section, one_line, tidied
from vaultos.errors import Unreadable
from vaultos.vault.document_kinds import extension_of, kind_of

_LONGEST_DETAIL = 120


def parse(name: str, data: bytes) -> Content:
    """The document's text, or the problem with it. Scanned pages are only listed."""
    content = Content()
    with _noting_problem(name, content):
        if not data:
            return content
        if kind_of(name) == "pdf":
            from vaultos.documents import pdf

            return pdf.read(data)
        if kind_of(name) == "picture":
            from vaultos.documents import ocr

            return Content(scans=list(range(1, ocr.count_pages(data) + 1)))
        check_archive(data)
        content.sections = list(tidied(_sections(name, data)))
    return content


def parse_scan(name: str, data: bytes, page: int) -> Content:
    """The text of one page of a PDF or a picture, by OCR."""
    from vaultos.documents import ocr, pdf

    content = Content()
    with _noting_problem(name, content):
        picture = (pdf if kind_of(name) == "pdf" else ocr).picture_of(data, page)
        content.sections = list(tidied([Section(ocr.text_in(picture))]))
    return content


def _sections(name: str, data: bytes) -> Iterable[Section]:
    match kind_of(name):
        case "word":
            from vaultos.documents import word

            return word.read(data)
        case "slides":
            from vaultos.documents import slides

            return slides.read(data)
        case "epub":
            from vaultos.documents import epub

            return epub.read(data)
        case "mail":
            from vaultos.documents import mail

            return mail.read(data, parse)
        case "calendar":
            from vaultos.vault.syntax.ical import read_calendar

            return [Section(read_calendar(data).as_text())]
        case _:
            from vaultos.documents import sheets

            return sheets.read(name, data)


@contextmanager
def _noting_problem(name: str, content: Content) -> Iterator[None]:
    try:
        yield
    except ImportError:  # the installation's fault, and not the file's
        raise
    except Unreadable as refusal:
        content.problem = refusal.problem
    except BaseException as error:  # each library has many ways to fail, and Rust's panic
        detail = one_line(str(error) or type(error).__name__)[:_LONGEST_DETAIL].rstrip(".")
        content.problem = (
            f"is damaged, or is no .{extension_of(name)} file ({detail}). "
            "Open it in its own program, and save it again."
        )
