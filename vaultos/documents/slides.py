"""Reads a PowerPoint file by slide, with its tables, charts, speaker notes and comments."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any

from pptx import Presentation
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from vaultos.documents.archive import parse_xml
from vaultos.documents.content import Section, one_line, table_row


def read(data: bytes) -> Iterator[Section]:
    for number, slide in enumerate(Presentation(BytesIO(data)).slides, 1):
        lines = ["[This slide is hidden.]"] if slide.element.get("show") in ("0", "false") else []
        lines += _lines_of(slide.shapes)
        # python-pptx reads neither SmartArt nor comments, nor a shape that holds an equation.
        for choice in slide.element.iter("{*}Choice"):
            lines += filter(None, map(_text_of, choice.iter("{*}p")))
        for diagram in _parts(slide, "diagramData"):
            lines += filter(None, map(_text_of, diagram.iter("{*}p")))
        if slide.has_notes_slide and (notes := _notes_of(slide.notes_slide)):
            lines.append(f"[Speaker notes: {notes}]")
        for comments in _parts(slide, "comments"):
            texts = (
                _text_of(each) or each.text or "" for each in comments.iter("{*}text", "{*}txBody")
            )
            lines += (f"[Comment: {one_line(text)}]" for text in texts)
        yield Section("\n".join(filter(None, lines)), f"Slide {number}")


def _lines_of(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _lines_of(shape.shapes)
        elif isinstance(shape, Picture):
            alt = one_line(next(shape.element.iter("{*}cNvPr")).get("descr", ""))
            yield f"[Picture: {alt}]" if alt else "[Picture]"
        elif shape.has_text_frame:
            yield from (
                "  " * paragraph.level + paragraph.text
                for paragraph in shape.text_frame.paragraphs
                if paragraph.text.strip()
            )
        elif getattr(shape, "has_table", False):
            yield from (table_row(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart_lines(shape.chart.element)


def _chart_lines(chart: Any) -> Iterator[str]:
    """A chart's titles, and each series' name, categories and values.

    The XML is alike for every kind of chart, while python-pptx refuses some kinds.
    """
    titles = ", ".join(filter(None, map(_text_of, chart.iterfind(".//{*}title/{*}tx"))))
    yield f"[Chart: {titles}]" if titles else "[Chart]"
    for series in chart.iter("{*}ser"):
        labels, values = _points(series, "cat", "xVal"), _points(series, "val", "yVal")
        pairs = (f"{labels.get(at, '')} {value}".strip() for at, value in values.items())
        yield table_row([series.findtext("{*}tx//{*}v", ""), *pairs])


def _points(series: Any, *names: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for point in (each for name in names for each in series.iterfind(f"{{*}}{name}//{{*}}pt")):
        found.setdefault(point.get("idx"), point.findtext("{*}v", ""))
    return found


def _notes_of(page: Any) -> str:
    """The text of a notes page, without its slide number, date, header and footer."""
    own = (
        shape
        for shape in page.shapes
        if not shape.is_placeholder or shape == page.notes_placeholder
    )
    return "\n".join(_lines_of(own))


def _parts(slide: Any, kind: str) -> Iterator[Any]:
    for link in slide.part.rels.values():
        if link.reltype.endswith(f"/{kind}") and not link.is_external:
            yield parse_xml(link.target_part.blob)


def _text_of(element: Any) -> str:
    pieces = element.iter("{*}t", "{*}p", "{*}br")
    return one_line("".join((x.text or "") if x.tag.endswith("}t") else " " for x in pieces))
