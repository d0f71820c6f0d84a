"""The routes for search, a note's preview, and its related notes."""

from itertools import islice

from starlette.responses import Response

from vaultos.gateway.cockpit.context import Json, RequestContext
from vaultos.gateway.markdown import Node, render
from vaultos.index.types import Hit, SearchRequest
from vaultos.tools.images import is_image, read_image
from vaultos.vault import paths
from vaultos.vault.computed import computed_blocks
from vaultos.vault.graph import Graph
from vaultos.vault.syntax import yaml12
from vaultos.vault.syntax.note import Note

_HITS_PER_PAGE = 20
_MAX_RELATED = 6
_MAX_BACKLINKS = 50
_MAX_PROPERTIES = 50
_LONGEST_RESULT = 20_000  # characters, of one query in a note


def search(context: RequestContext) -> Json:
    """Search the vault. With no query, list the notes that changed last."""
    vault = context.vault
    if query := context.text("query").strip():
        limit = _HITS_PER_PAGE * context.integer("pages", 1, 500)
        found = context.services.index.search(SearchRequest(query, limit, scope=vault.scope))
        hits = [_hit_json(context, hit) for hit in found.hits]
        return {
            "hits": hits,
            "total": found.total,
            "has_more": found.has_more,
            "warnings": found.warnings,
        }
    files = vault.scan().files
    notes = (p for p in files if paths.is_note(p) and not paths.is_within(p, "Agent"))
    latest = filter(vault.can_read, sorted(notes, key=lambda p: -files[p].mtime_ns))
    return {
        "hits": [context.links.note_link(path) for path in islice(latest, _HITS_PER_PAGE)],
        "warnings": [],
    }


def note(context: RequestContext) -> Json:
    path = context.vault.find(context.text("path"))
    note_link = context.links.note_link(path)
    if paths.is_base(path):
        return {**note_link, "properties": [], "body": _base_nodes(context, path)}
    if not paths.is_note(path):
        return {**note_link, "properties": [], "body": [["img", {"path": path}]] * is_image(path)}
    read = context.vault.read(path)
    body = _body_nodes(context, read)
    if body[:1] in ([["h1", {}, read.title]], [["h1", {"target": True}, read.title]]):
        del body[0]
    shown = islice(read.properties.items(), _MAX_PROPERTIES)
    properties = [
        (context.config.redact(key), _property_nodes(context, value, path)) for key, value in shown
    ]
    return {**note_link, "properties": properties, "body": body}


def related(context: RequestContext) -> Json:
    path, note_link = context.vault.find(context.text("path")), context.links.note_link
    backlinks = Graph(context.vault).backlinks_of(path)[:_MAX_BACKLINKS]
    index, scope = context.services.index, context.vault.scope
    similar = index.related(path, _MAX_RELATED, scope) if paths.is_note(path) else None
    return {
        "related": [note_link(hit.path) for hit in similar.hits] if similar else [],
        "warnings": similar.warnings if similar else [],
        "backlinks": list(map(note_link, backlinks)),
    }


def image(context: RequestContext) -> Response:
    found = read_image(context.vault, context.text("path"))
    return Response(found.content, media_type=found.media_type)


def _body_nodes(context: RequestContext, note: Note) -> list[Node]:
    """A note's body, with the results of its queries."""
    redact = context.config.redact
    # The blank line keeps a leading rule from being read as front matter.
    body = Note(note.path, f"\n{redact(note.body)}")
    blocks = computed_blocks(context.vault, body)
    results = [(each.line, redact(each.markdown(_LONGEST_RESULT))) for each in blocks]
    target, _ = body.find_lines(context.text("heading")) or (0, 0)
    return render(body.text, context.links, note.path, results, target)


def _base_nodes(context: RequestContext, path: str) -> list[Node]:
    [block] = computed_blocks(context.vault, context.vault.read(path))
    return context.markdown(block.markdown(_LONGEST_RESULT), path)


def _hit_json(context: RequestContext, hit: Hit) -> Json:
    """Describe a hit. Its snippet is a list of parts, of which every second one matched."""
    snippet = context.config.redact(hit.snippet)
    offsets = [at for span in hit.highlights for at in span] if snippet == hit.snippet else []
    parts = [snippet[a:b] for a, b in zip([0, *offsets], [*offsets, len(snippet)], strict=True)]
    return {
        **context.links.note_link(hit.path),
        "heading": hit.heading,
        "snippet": parts,
        "url": hit.url,
    }


def _property_nodes(context: RequestContext, value: object, source: str) -> list[Node]:
    items = value if isinstance(value, list) else [value] * (value is not None)
    text = ", ".join(item if isinstance(item, str) else yaml12.inline(item) for item in items)
    return context.markdown(text, source) if "[[" in text else [context.config.redact(text)]
