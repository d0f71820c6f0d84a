"""What `read_note` shows of a document or a picture."""

from vaultos.documents import ocr
from vaultos.documents.content import Content, Section
from vaultos.documents.reader import describe_scans, read_document
from vaultos.errors import Unreadable
from vaultos.tools.images import is_image, read_image
from vaultos.tools.paging import as_shown, paged, paged_text
from vaultos.tools.tool import Output, ToolContext
from vaultos.vault.document_kinds import kind_of
from vaultos.vault.syntax.note import anchor_key

FOR_SUMS = "(For sums and counts, use the tool table.)"

_OCR_SECONDS = 20.0  # in one call. The next goes on from there.
_MAX_PARTS_NAMED = 40


def read_document_text(context: ToolContext, path: str, subpath: str, page: int) -> Output:
    """A document's text, or that of one page, slide, sheet or heading."""
    number = subpath.removeprefix("page=")
    only = int(number) if number.isdecimal() and len(number) < 10 else 0
    content = read_document(context.config, context.vault, path, _OCR_SECONDS, only)
    if only:
        scans = [each for each in content.scans if each == only]
        content = Content(content.sections, scans)
    unread = describe_scans(content)
    chosen = _part(content.sections, subpath, only) if subpath else content.sections
    if not chosen and (unread or not content.sections):
        raise Unreadable(f"is a scan. {unread}" if unread else "has no text.", path)
    if not chosen:
        known = list(dict.fromkeys(filter(None, (section.anchor for section in content.sections))))
        if len(known) > _MAX_PARTS_NAMED:
            known[_MAX_PARTS_NAMED - 1 : -1] = ["…"]
        text = f"{path} has no '{subpath}'. Its parts: {'; '.join(known) or 'none'}"
        return Output(as_shown(context, text), (path,), is_error=True)
    header = f"{path} {FOR_SUMS}" if kind_of(path) == "table" else path
    header += f"\n[{unread}]" * bool(unread)
    return _paged_by_section(context, path, header, chosen, page)


def read_picture(context: ToolContext, path: str, page: int) -> Output:
    """The picture itself, and its text by OCR for a model that cannot see."""
    header = f"The image {path}"
    text = _text_in_picture(context, path)
    try:
        images = (read_image(context.vault, path),)
    except Unreadable as error:
        if text:
            return paged_text(context, f"The text in {path}", text, [path], page)
        if ocr.is_available():
            raise
        raise Unreadable(f"{error} {ocr.why_unavailable()}") from error
    if not text:
        hint = " (Its text is not given, as the 'ocr' extra is not in use.)"
        return Output(header + hint * (not ocr.is_available()), (path,), images=images)
    shown = paged_text(context, header, text, [path], page)
    return Output(shown.text, (path,), images=images if page == 1 else ())


def _text_in_picture(context: ToolContext, path: str) -> str:
    if not (is_image(path) and kind_of(path) and ocr.is_available()):
        return ""
    try:
        return read_document(context.config, context.vault, path).shown()
    except Unreadable as error:  # a model may still make it out
        return f"[OCR could not read it: it {error.problem}]"


def _part(sections: list[Section], subpath: str, page: int) -> list[Section]:
    """The page, or every section of that heading with those below it."""
    if page and any(section.page for section in sections):
        return [section for section in sections if section.page == page]
    # A model may ask for a slide as it would for a page.
    wanted = {anchor_key(subpath), anchor_key(f"{subpath} (hidden)"), f"slide {page}"}
    found: list[Section] = []
    level = 0
    for section in sections:
        if not (level and section.level > level):
            level = section.level if anchor_key(section.heading) in wanted else 0
        found += [section] if level else []
    return found


def _paged_by_section(
    context: ToolContext, path: str, header: str, sections: list[Section], page: int
) -> Output:
    """One page of the text. If that begins inside a section, it says which."""
    texts = [as_shown(context, section.shown()) for section in sections]
    shown, at = paged(context, header, "\n\n".join(texts), page), 0
    for section, text in zip(sections, texts, strict=True):
        if section.anchor and at < shown.start < at + len(text):
            within = as_shown(context, f"[Continuing #{section.anchor[:60]}]")
            return Output(shown.text.replace(header, f"{header}\n{within}", 1), (path,))
        at += len(text) + 2
    return Output(shown.text, (path,))
