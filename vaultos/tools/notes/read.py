"""The toolset `read`: searching the vault, and reading any file that the profile may see."""

import logging
import re
from datetime import date
from itertools import groupby

from vaultos.agent import tokens
from vaultos.config import Config
from vaultos.errors import NotFound, Unreadable, UsageError
from vaultos.index.results import total_of
from vaultos.index.types import Hit, Results, SearchRequest
from vaultos.tools import read_tracking
from vaultos.tools.images import is_image
from vaultos.tools.notes.documents import FOR_SUMS, read_document_text, read_picture
from vaultos.tools.paging import as_shown, paged, paged_text
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault import paths
from vaultos.vault.computed import ComputedBlock, computed_blocks
from vaultos.vault.document_kinds import is_document, kind_of, why_not_read
from vaultos.vault.periodic import find_note
from vaultos.vault.syntax.canvas import is_canvas, read_canvas
from vaultos.vault.syntax.note import Note

log = logging.getLogger(__name__)

_MAX_HITS = 8
_LEAST_HIT_TOKENS, _MAX_HIT_TOKENS = 120, 400
_SHORTEST_HIT_TOKENS, _HEADER_TOKENS = 40, 30
_LONGEST_LINE, _MATCH_LENGTH = 400, 30  # characters
_MAX_HEADINGS_NAMED = 40
_SHORTEST_RESULT, _LONGEST_RESULT = 300, 4000  # characters, of one query in a note
_COMPUTED = "[The note's text ends here. Below is what its queries show now, which is computed.]"
_PATH_FILTER = re.compile(r"(?<![\w-])(path|file):", re.IGNORECASE)


def toolsets(config: Config) -> list[Toolset]:
    return [Toolset("read", "search and read notes", [search, read_note])]


@tool(read_only=True)
def search(
    context: ToolContext,
    query: str,
    limit: int = 0,
    offset: int = 0,
    since: str = "",
    until: str = "",
    lines: bool = False,
) -> Output:
    """Search the notes by words and meaning. Filters: "a phrase", content:word, -word, a OR b,
    tag:x, path:x, file:x, [property:value], [n:>4], task-todo:x, modified:7d. since, until: a
    note's own date, YYYY-MM-DD. lines: every matching line, in place of one passage a note."""
    if not (query.strip() or since or until):
        raise UsageError("The query is empty. Say what to look for.")
    if min(limit, offset) < 0:
        raise UsageError("The limit and the offset are 0 or more.")
    most = max(1, context.output_tokens // _SHORTEST_HIT_TOKENS)
    request = SearchRequest(
        query,
        min(limit or (most if lines else most_hits(context)), most),
        scope=context.vault.scope,
        without=() if _PATH_FILTER.search(query) else _excluded_folders(context.profile.folder),
        since=iso_day(since),
        until=iso_day(until),
        offset=offset,
        unit="line" if lines else "note",
    )
    results = context.index.search(request)
    warn_once(context, results.warnings)
    room = context.output_tokens - _HEADER_TOKENS
    entries = _lines_by_note(context, results, room) if lines else _passages(context, results, room)
    text = "\n\n".join([_header(results, offset, len(entries)), *entries.values()])
    return Output(text, tuple(entries))


@tool(read_only=True)
def read_note(context: ToolContext, path: str, page: int = 1) -> Output:
    """Read a note, image or document of any kind, by path or name. Note#Heading reads one part.
    A period reads its note: today, yesterday, 2027-03-02, this week, last month."""
    path, subpath = find_with_subpath(context, path)
    if is_image(path):
        return read_picture(context, path, page)
    if is_canvas(path):
        text, files = _canvas_text(context, path)
        return paged_text(context, path, text, [path, *files], page)
    if problem := why_not_read(path):
        raise Unreadable(problem)
    if paths.is_delimited(path):  # as it is written, so that an edit can quote it
        return _read_text(context, context.vault.read(path), "", page)
    if is_document(path):
        return read_document_text(context, path, subpath, page)
    return _read_text(context, context.vault.read(path), subpath, page)


def _excluded_folders(profile_folder: str) -> tuple[str, ...]:
    """The folders that a search skips by default: superseded facts, and skills.

    The model would give an outdated fact as the answer, or take a skill's examples for the
    person's.
    """
    corrected = f"{profile_folder}/Memory/{paths.SUPERSEDED}"
    return corrected, f"{profile_folder}/Skills", paths.SHARED_SKILLS


def most_hits(context: ToolContext) -> int:
    return max(1, min(_MAX_HITS, context.output_tokens // _LEAST_HIT_TOKENS))


def describe_hits(context: ToolContext, results: Results, nothing: str) -> Output:
    warn_once(context, results.warnings)
    entries = _passages(context, results, context.output_tokens)
    return Output("\n\n".join(entries.values()) or nothing, tuple(entries))


def _header(results: Results, offset: int, shown: int) -> str:
    """The line that gives the total and the next offset.

    Without it, a model that is shown 8 of 37 hits would answer "8".
    """
    total = total_of(results.total, offset + shown + results.has_more if shown else 0)
    if not shown:
        return f"{total} {'There is no such page.' if offset else 'Try other words.'}"
    is_whole = not (results.has_more or shown < len({hit.path for hit in results.hits}))
    rest = "There are no more." if is_whole else f"For more: offset={offset + shown}."
    return f"{total} Hits {offset + 1} to {offset + shown}. {rest}"


def _label(hit: Hit, link: str, results: Results) -> str:
    changed = f"changed {hit.modified[:16].replace('T', ' ')}" * results.by_change
    is_near = not hit.coverage and hit.similarity is not None
    details = [hit.path, hit.date, changed, "near in meaning only" * is_near]
    return f"{link} ({', '.join(filter(None, details))})"


def _passages(context: ToolContext, results: Results, room: int) -> dict[str, str]:
    """Each hit's citation, date and passage, by path. Hits that do not fit are left out."""
    entries: dict[str, str] = {}
    for at, hit in enumerate(results.hits):
        label = _label(hit, hit.link, results)
        share = min(room // (len(results.hits) - at), _MAX_HIT_TOKENS) - tokens.count(label) - 3
        passage = as_shown(context, hit.text or hit.snippet).strip()
        if tokens.count(passage) > share:
            passage = tokens.clip(_starting_near_match(passage, hit, share), share) + "…"
        room -= tokens.count(entry := f"{label}\n{passage}") + 1
        if room < 0 and entries:
            break
        entries[hit.path] = entry
    return entries


def _starting_near_match(passage: str, hit: Hit, room: int) -> str:
    """The passage from a little before the query's words, so that cutting it short keeps them."""
    match = hit.snippet[hit.highlights[0][0] :][:_MATCH_LENGTH] if hit.highlights else ""
    at = passage.find(match.rstrip("…"))
    if at < 0:  # the snippet has no markup
        at = max(passage.find(match.partition(" ")[0]), 0)
    if tokens.count(passage[:at]) < room // 2:
        return passage
    return "…" + passage[max(at - room // 2, 0) :]


def _clipped_around_match(line: Hit) -> str:
    if len(text := line.snippet) <= _LONGEST_LINE:
        return text
    at = max(line.highlights[0][0] - _LONGEST_LINE // 4, 0) if line.highlights else 0
    # Cut at spaces, since half of a secret would not be redacted.
    start, end = (
        text.rfind(" ", 0, at) + 1,
        f"{text} ".find(" ", min(at + _LONGEST_LINE, len(text))),
    )
    if max(at - start, end - at) > 2 * _LONGEST_LINE:  # in a script without spaces
        start, end = at, at + _LONGEST_LINE
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def _place(line: Hit) -> str:
    """Where a matching line is: its number, or in a document its page, heading or sheet and row."""
    if kind_of(line.path) == "table":
        return f"{line.heading} row {line.line}".strip()
    return str(line.page or (is_document(line.path) and line.heading) or line.line)


def _lines_by_note(context: ToolContext, results: Results, room: int) -> dict[str, str]:
    """The matching lines of each note, by path. Only the first note's may be cut short."""
    entries: dict[str, str] = {}
    for path, group in groupby(results.hits, lambda hit: hit.path):
        hits = list(group)
        label = _label(hits[0], hits[0].note_link, results)
        texts = (_clipped_around_match(hit) for hit in hits)
        rows = [f"{_place(h)}: {t.strip()}" for h, t in zip(hits, texts, strict=True)]
        entry = as_shown(context, "\n".join([label, *rows]))
        if tokens.count(entry) > room:
            if not entries:
                kept = tokens.clip(entry, room - _HEADER_TOKENS).rpartition("\n")[0] or label
                left = len(rows) - kept.count("\n")
                entries[path] = f"{kept}\nAnd {left} more lines of this note: read it."
            break
        entries[path] = entry
        room -= tokens.count(entry) + 1
    return entries


def find_with_subpath(context: ToolContext, name: str) -> tuple[str, str]:
    """The file and the heading or block that `Note#Heading` or a [[link]] names."""
    name = name.strip()
    if name.removeprefix("!").startswith("[[") and name.endswith("]]"):
        name = name.removeprefix("!")[2:-2].partition("|")[0]
    if "#" in name:
        try:
            return context.vault.find(name), ""  # a file's own name may hold a #
        except NotFound:
            pass
    name, _, subpath = name.partition("#")
    return find_note(context.vault, name), subpath.strip()


def warn_once(context: ToolContext, warnings: list[str]) -> None:
    """Log each search warning once. The model is not told, as one may name a hidden note."""
    told: set[str] = context.state.by_toolset.setdefault("search warnings", set())
    for warning in warnings:
        if (without_counts := "".join(filter(str.isalpha, warning))) not in told:
            told.add(without_counts)
            log.warning("%s", warning)


def iso_day(text: str) -> str:
    try:
        return date.fromisoformat(text.strip()[:10]).isoformat() if text.strip() else ""
    except ValueError as error:
        raise UsageError(f"'{text}' is not a date. Write it as YYYY-MM-DD.") from error


def _read_text(context: ToolContext, note: Note, subpath: str, page: int) -> Output:
    if "\0" in note.text:
        raise Unreadable(f"{note.path} is not text, so it cannot be read.")
    lines = note.find_lines(subpath) if subpath else (1, note.line_count)
    if not lines:
        known = "; ".join(heading.text for heading in note.headings[:_MAX_HEADINGS_NAMED])
        text = f"{note.path} has no '{subpath}'. Its headings: {known or 'none'}"
        return Output(text, (note.path,), is_error=True)
    header = f"{note.path}#{subpath}" if subpath else note.path
    is_table = paths.is_delimited(note.path)
    header += f" {FOR_SUMS}" * is_table
    text = as_shown(context, note.lines(*lines))
    blocks = [] if is_table else computed_blocks(context.vault, note, *lines)
    shown = paged(context, header, text + _computed_text(context, blocks), page)
    before = len(as_shown(context, note.text[: note.offset_of(lines[0])]))
    start, end = (before + min(at, len(text)) for at in (shown.start, shown.end))
    read_tracking.remember_reading(context, note, (start, end))
    sources = [path for block in blocks for path in block.sources] if shown.end > len(text) else []
    return Output(shown.text if note.text else f"{note.path} is empty.", (note.path, *sources))


def _computed_text(context: ToolContext, blocks: list[ComputedBlock]) -> str:
    """The results of a note's queries, to follow its text."""
    if not blocks:
        return ""
    # In characters, so that together they take about half of the tool's output.
    room = min(max(2 * context.output_tokens // len(blocks), _SHORTEST_RESULT), _LONGEST_RESULT)
    results = (f"[{each.kind}, line {each.line}]\n{each.markdown(room)}" for each in blocks)
    return as_shown(context, "\n\n".join(["", _COMPUTED, *results]))


def _canvas_text(context: ToolContext, path: str) -> tuple[str, list[str]]:
    canvas = read_canvas(path, context.vault.read_bytes(path))
    files = [(file, subpath) for file, subpath in canvas.files if context.vault.can_read(file)]
    parts = [
        *(f"Card:\n{card}" for card in canvas.cards),
        *(f"Label: {label}" for label in canvas.labels),
        *(f"File: {file}#{subpath}".removesuffix("#") for file, subpath in files),
    ]
    return "\n\n".join(parts), [paths.clean(file) for file, _ in files]
