"""Turns a document's HTML into sections of Markdown."""

import re
import warnings

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from bs4.element import PreformattedString
from markdownify import MarkdownConverter

from vaultos.documents.content import Section, one_line

_MARK = "\0"  # before a heading's level. The parser lets none through from the text.
_HEADING = re.compile(rf"{_MARK}(\d)(.*)")


def html_sections(html: str) -> list[Section]:
    """The text before the first heading, and then the text under each. Nothing is fetched."""
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        soup = BeautifulSoup(html.replace(_MARK, ""), "html.parser")
    for element in soup.select("title, script, style"):
        element.extract()
    for remark in soup.find_all(string=lambda text: isinstance(text, PreformattedString)):
        remark.extract()  # comments and declarations
    for element in soup.find_all("img"):
        alt = one_line(str(element.get("alt") or ""))
        element.replace_with(f"[Picture: {alt}]" if alt else "[Picture]")
    for element in soup.select("a:not([href*=':'])"):  # it leads to a place in the same file
        element.unwrap()
    for element in soup.select("input[type=checkbox]"):
        element.replace_with("[x]" if element.has_attr("checked") else "[ ]")
    for element in soup.select("address, center, header, footer, aside, main, nav, figure"):
        element.name = "div"  # or their words would run into the next
    for table in soup.select("table:has([rowspan])"):
        _fill_row_spans(soup, table)
    for element in soup.find_all(["h1", "h2", "h3", "h4", "h5", "h6"]):
        _mark_heading(element)
    converter = MarkdownConverter(
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
        sup_symbol="^",
        strip=["b", "strong", "i", "em"],  # they would break up a phrase
    )
    text = re.sub(r"\n\s*\n", "\n\n", converter.convert_soup(soup).replace("\xa0", " "))
    opening, *rest = _HEADING.split(text)
    headed = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return [
        Section(opening.strip()),
        *(Section(body.strip(), heading, int(level)) for level, heading, body in headed),
    ]


def _mark_heading(element: Tag) -> None:
    for line_break in element.find_all("br"):
        line_break.replace_with(" ")
    title = one_line(element.get_text())
    if title and not element.find_parent(["table", "li", "blockquote"]):
        element.string = f"{_MARK}{element.name[1]}{title}"
    element.name = "p"


def _fill_row_spans(soup: BeautifulSoup, table: Tag) -> None:
    """Put empty cells under one that spans rows, or the cells beside it would shift left."""
    covered: dict[int, int] = {}  # the last row that a cell above covers, by column
    rows = (row for row in table.find_all("tr") if row.find_parent("table") is table)
    for number, row in enumerate(rows):
        column = 0
        for cell in row.find_all(["td", "th"], recursive=False):
            while covered.get(column, -1) >= number:
                cell.insert_before(soup.new_tag("td"))
                column += 1
            for _ in range(_span(cell, "colspan")):
                covered[column] = number + _span(cell, "rowspan") - 1
                column += 1


def _span(cell: Tag, name: str) -> int:
    written = str(cell.get(name, ""))
    return max(int(written), 1) if re.fullmatch("[0-9]{1,3}", written) else 1
