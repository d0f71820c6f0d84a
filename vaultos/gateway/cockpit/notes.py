"""Search, a note's preview and its neighbours."""

from itertools import islice

from starlette.responses import Response

from vaultos.gateway.cockpit.context import Desk, Json
from vaultos.gateway.cockpit.markdown import Node
from vaultos.index.types import Hit, SearchRequest
from vaultos.tools.images import is_image, read_image
from vaultos.vault import paths
from vaultos.vault.graph import Graph
from vaultos.vault.syntax import yaml12

_HITS = 20
_NEIGHBOURS = 6
_MOST_BACKLINKS = 50
_MOST_PROPERTIES = 50


def search(desk: Desk) -> Json:
    """With no query, the notes that changed last."""
    vault = desk.vault
    if query := desk.text("query").strip():
        limit = _HITS * desk.count("pages", 1, 500)
        found = desk.hub.index.search(SearchRequest(query, limit, scope=vault.scope))
        hits = [_hit(desk, hit) for hit in found.hits]
        return {
            "hits": hits,
            "total": found.total,
            "has_more": found.has_more,
            "warnings": found.warnings,
        }
    files = vault.scan().files
    notes = (p for p in files if paths.is_note(p) and not paths.is_within(p, "Agent"))
    latest = filter(vault.can_read, sorted(notes, key=lambda p: -files[p].mtime_ns))
    return {"hits": [desk.links.card(path) for path in islice(latest, _HITS)], "warnings": []}


def note(desk: Desk) -> Json:
    path = desk.vault.find(desk.text("path"))
    card = desk.links.card(path)
    if not paths.is_note(path):
        return {**card, "properties": [], "body": [["img", {"path": path}]] * is_image(path)}
    read = desk.vault.read(path)
    body = desk.markdown(read.body, path)
    if body[:1] == [["h1", {}, read.title]]:
        del body[0]
    shown = islice(read.properties.items(), _MOST_PROPERTIES)
    properties = [(desk.config.redact(key), _value(desk, value, path)) for key, value in shown]
    return {**card, "properties": properties, "body": body}


def related(desk: Desk) -> Json:
    path, card = desk.vault.find(desk.text("path")), desk.links.card
    backlinks = Graph(desk.vault).backlinks_of(path)[:_MOST_BACKLINKS]
    index, scope = desk.hub.index, desk.vault.scope
    similar = index.related(path, _NEIGHBOURS, scope).hits if paths.is_note(path) else []
    return {"related": [card(hit.path) for hit in similar], "backlinks": list(map(card, backlinks))}


def image(desk: Desk) -> Response:
    found = read_image(desk.vault, desk.text("path"))
    return Response(found.content, media_type=found.media_type)


def _hit(desk: Desk, hit: Hit) -> Json:
    """Its snippet is a list in which every second part matched."""
    snippet = desk.config.redact(hit.snippet)
    marks = [at for span in hit.highlights for at in span] if snippet == hit.snippet else []
    parts = [snippet[a:b] for a, b in zip([0, *marks], [*marks, len(snippet)], strict=True)]
    return {**desk.links.card(hit.path), "heading": hit.heading, "snippet": parts, "url": hit.url}


def _value(desk: Desk, value: object, source: str) -> list[Node]:
    items = value if isinstance(value, list) else [value] * (value is not None)
    text = ", ".join(item if isinstance(item, str) else yaml12.inline(item) for item in items)
    return desk.markdown(text, source) if "[[" in text else [desk.config.redact(text)]
