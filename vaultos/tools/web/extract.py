"""Converts HTML, documents, JSON and text to Markdown.

`fetch` runs this file as a program: a line of JSON and the body go in, and JSON comes out. The
reason for a refusal is the last line on stderr.
"""

import json
import re
import sys
from contextlib import suppress
from email.message import Message
from typing import Any
from urllib.parse import urljoin

from vaultos.documents.parse import parse
from vaultos.encoding import decode_leniently

# Below this, the extractor has probably mistaken the content for a menu.
_SHORTEST_ARTICLE = 250
_LOOKS_LIKE_HTML = re.compile(rb"<(?:!doctype html|html|head|body)\b", re.I)
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_INVISIBLE_ELEMENTS = (
    "//script|//style|//template|//svg|//head|//*[@hidden]|//img[starts-with(@src,'data:')]"
)
_HIDDEN_BY_STYLE = "//*[contains(translate(@style,' ',''),'display:none')]"
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "button", "caption", "dd", "details"),
    *("div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3"),
    *("h4", "h5", "h6", "header", "hr", "li", "main", "nav", "ol", "option", "p", "pre", "section"),
    *("summary", "table", "tr", "ul"),
}
_OFFICE = "application/vnd.openxmlformats-officedocument"
_DOCUMENTS = {
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
    f"{_OFFICE}.presentationml.presentation": "pptx",
    "application/epub+zip": "epub",
}


class Refused(Exception):
    """The body cannot be converted to text."""


def extract(
    body: bytes, url: str, content_type: str, whole: bool = False, plain: bool = False
) -> dict[str, str]:
    """Convert a body, and return the fields of its `Page`, other than the address."""
    header = Message()
    header["Content-Type"] = content_type
    media_type = header.get_content_type() if content_type else ""
    if media_type in ("", "application/octet-stream") and _LOOKS_LIKE_HTML.search(body[:1024]):
        media_type = "text/html"
    if body.startswith(b"%PDF-") or media_type == "application/pdf":
        media_type, fields = "application/pdf", _from_document("pdf", body)
    elif media_type in _DOCUMENTS:
        fields = _from_document(_DOCUMENTS[media_type], body)
    else:
        text = _text(body, header.get_content_charset() or "", media_type)
        is_html = media_type in ("text/html", "application/xhtml+xml")
        fields = _from_html(text, url, whole, plain) if is_html else _from_text(text, media_type)
    markdown = _clean(fields.pop("markdown")).strip("\n")
    if not markdown.strip():
        raise Refused("It holds no text. It may need JavaScript, or be a scan.")
    lines = {name: " ".join(_clean(value).split())[:500] for name, value in fields.items()}
    return {"title": "", **lines, "markdown": markdown, "media_type": media_type or "text/plain"}


def _clean(text: str) -> str:
    return _CONTROLS.sub("", re.sub(r"\r\n?|\f", "\n", text))


def _text(body: bytes, charset: str, media_type: str) -> str:
    from bs4.dammit import EncodingDetector

    charset = charset or EncodingDetector.find_declared_encoding(body, is_html=True) or ""
    is_media = media_type.startswith(("image/", "audio/", "video/", "font/"))
    if is_media or "\0" in (text := decode_leniently(body, charset))[:1024]:
        raise Refused(f"It is {media_type or 'binary'}; only pages, text and documents are read.")
    return text


def _from_text(text: str, media_type: str) -> dict[str, str]:
    if media_type.endswith("json"):
        return {"markdown": f"```json\n{text.strip()}\n```"}
    heading = re.search(r"^# (.+)", text[:2000], re.MULTILINE) if "markdown" in media_type else None
    return {"markdown": text, "title": heading[1] if heading else ""}


def _from_html(text: str, url: str, whole: bool, plain: bool) -> dict[str, str]:
    from lxml import etree, html

    try:
        parser = html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
        tree = html.document_fromstring(_clean(text).encode(), parser=parser)
    except etree.ParserError:
        return {"markdown": ""}
    if plain:
        return {"markdown": _readable_text(tree)}
    import trafilatura

    with suppress(ValueError):
        url = urljoin(url, next(iter(tree.xpath("//base/@href")), ""))
    tree.make_links_absolute(url, resolve_base_href=False, handle_failures="discard")
    about = trafilatura.extract_metadata(tree, default_url=url, extensive=False)
    for element in tree.xpath(_INVISIBLE_ELEMENTS):
        if element.getparent() is not None:
            element.drop_tree()
    source = html.tostring(tree, encoding="unicode")
    markdown = ""
    if not whole:
        article = trafilatura.extract(
            source, url, output_format="markdown", include_links=True, include_images=True
        )
        markdown = article or ""
    if len(markdown) < _SHORTEST_ARTICLE:
        from markdownify import markdownify

        markdown = markdownify(source, heading_style="ATX", bullets="-")
    return {
        "markdown": markdown,
        "title": about.title or "",
        "author": about.author or "",
        "published": about.date or "",
        "description": about.description or "",
    }


def _readable_text(tree: Any) -> str:
    """All visible text, with a line for each block or row. It is the same whatever the markup."""
    from lxml import etree

    hidden = set(tree.xpath(f"{_INVISIBLE_ELEMENTS}|{_HIDDEN_BY_STYLE}|//noscript"))
    walk, pieces = etree.iterwalk(tree, events=("start", "end")), []
    for event, element in walk:
        # A script may reveal a page that starts out hidden as a whole.
        is_hidden = element in hidden and element.tag not in ("html", "body")
        if is_hidden and event == "start":
            walk.skip_subtree()
            continue
        edge = "\n" if element.tag in _BLOCKS else "\t" if element.tag in ("td", "th") else ""
        text = element.text if event == "start" else element.tail
        pieces += [edge * (not is_hidden), re.sub(r"\s+", " ", text or "")]
    rows = (line.split("\t") for line in "".join(pieces).split("\n"))
    lines = (" | ".join(filter(None, (" ".join(cell.split()) for cell in row))) for row in rows)
    return "\n".join(filter(None, lines))


def _from_document(extension: str, body: bytes) -> dict[str, str]:
    content = parse(f"Download.{extension}", body)
    if content.problem:
        raise Refused(f"The file {content.problem}")
    texts = [
        f"## Page {each.page}\n\n{each.text}" if each.page else each.shown()
        for each in content.sections
    ]
    if texts and content.scans:
        texts.append(f"[Scanned pages not read: {', '.join(map(str, content.scans))}.]")
    return {"markdown": "\n\n".join(texts), "title": content.title, "author": content.author}


if __name__ == "__main__":
    request = json.loads(sys.stdin.buffer.readline())
    try:
        json.dump(extract(sys.stdin.buffer.read(), **request), sys.stdout)
    except Refused as refusal:
        sys.exit(str(refusal))
