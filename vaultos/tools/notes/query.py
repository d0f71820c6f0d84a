"""The toolset `query`: folders, tasks, links, Bases and lint. It is described on demand."""

from collections import Counter

from vaultos.config import Config
from vaultos.errors import NotFound
from vaultos.tools import read_tracking
from vaultos.tools.notes.dataview import query
from vaultos.tools.notes.read import describe_hits, most_hits
from vaultos.tools.notes.schema import vault_schema
from vaultos.tools.notes.table import table
from vaultos.tools.notes.tasks import tasks
from vaultos.tools.paging import paged_rows, paged_text
from vaultos.tools.tool import Output, ToolContext, Toolset, tool
from vaultos.vault import info, paths
from vaultos.vault.bases import evaluate_base
from vaultos.vault.lint import lint as find_problems


def toolsets(config: Config) -> list[Toolset]:
    tools = [list_notes, note_info, related_notes, vault_schema, tasks, query, base, table, lint]
    description = "Tasks queries, related notes, Bases, broken links"
    return [Toolset("query", description, tools, on_demand=True)]


@tool(read_only=True, usage="list_notes(folder)")
def list_notes(context: ToolContext, folder: str = "", page: int = 1) -> Output:
    """The files and subfolders in a folder, by default the vault's root."""
    folder = paths.clean(folder.strip())
    depth = folder.count("/") + 1 if folder else 0
    files = context.vault.files(folder)
    if folder and not files:
        raise NotFound(f"There is no folder '{folder}'. List the one above it.")
    entries: dict[str, list[str]] = {}
    for path in files:
        entries.setdefault("/".join(path.split("/")[: depth + 1]), []).append(path)
    rows = [
        (name if name in files else f"{name}/ ({len(inside)})", inside[:1])
        for name, inside in sorted(entries.items(), key=lambda entry: entry[0] in files)
    ]
    return paged_rows(context, f"In {folder or 'the vault'}:", rows, page)


@tool(read_only=True, usage="note_info(path): backlinks")
def note_info(context: ToolContext, path: str, page: int = 1) -> Output:
    """A note's properties, tags, headings, links and backlinks."""
    found = info.note_info(context.vault, path)
    read_tracking.remember_properties(context, found.path, found.properties)
    text = "\n".join(f"\n{paragraph}" for paragraph in found.paragraphs())
    return paged_text(context, found.path, text, found.sources, page)


@tool(read_only=True)
def related_notes(context: ToolContext, path: str) -> Output:
    """Notes like this one that are not yet linked with it."""
    path = context.vault.find(path)
    results = context.index.related(path, most_hits(context), context.vault.scope)
    return describe_hits(context, results, "No related note was found.")


@tool(read_only=True)
def base(context: ToolContext, path: str, view: str = "", this: str = "", page: int = 1) -> Output:
    """The rows of a .base file, or of the Base in a note. `this` is the note that the Base calls
    `this`."""
    result = evaluate_base(context.vault, path, view, this)
    header = f"{result.path} (views: {', '.join(result.views)})"
    text = "\n".join([str(result), *result.warnings])
    return paged_text(context, header, text, [result.path, *result.sources], page)


@tool(read_only=True)
def lint(context: ToolContext, kind: str = "", folder: str = "", page: int = 1) -> Output:
    """The vault's problems, most serious first. It fixes nothing. Kinds: sync-conflict,
    unreadable, front-matter, broken-link, broken-anchor, split-link, duplicate, orphan."""
    problems = find_problems(context.vault, kind.replace(",", " ").split(), folder)
    counts = Counter(problem.kind for problem in problems)
    header = ", ".join(f"{name}: {count}" for name, count in counts.items())
    rows = [(str(problem), problem.sources) for problem in problems]
    return paged_rows(context, header or "No problems found.", rows, page)
