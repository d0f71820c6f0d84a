"""What `related` needs to know of a note: its links, and the words that set it apart."""

import math
from collections import Counter

from vaultos.index.catalog import Entry, Snapshot, id_of
from vaultos.index.documents import LINK
from vaultos.index.passages import for_embedding
from vaultos.index.store import Store
from vaultos.index.text import STOP_WORDS, stems, words
from vaultos.vault import paths

_WORDS = 25
_MOST_PASSAGES = 200
_MOST_READ = 20_000  # characters


def linked_with(store: Store, snapshot: Snapshot, entry: Entry) -> set[int]:
    """The notes that it links to, and those that link to it."""
    resolve = snapshot.resolver.resolve
    targets = (resolve(target, entry.path) for target in store.catalog.facts_of(entry.id, LINK))
    found = {id_of(path) for path in targets if path}
    name = paths.fold(paths.title_of(entry.path))
    for id, target in store.catalog.facts(LINK):
        source = snapshot.entries.get(id)
        if not source or not target or name not in paths.fold(target):
            continue
        if resolve(target, source.path) == entry.path:
            found.add(id)
    return found


def written_keys(store: Store, entry: Entry) -> list[int]:
    """Those of the vectors of what the person wrote, without a template's boilerplate."""
    pairs = zip(entry.keys, store.catalog.passages(entry), strict=False)
    return [key for key, passage in pairs if passage.kind != "boilerplate"][:_MOST_PASSAGES]


def telling_words(store: Store, entry: Entry) -> str:
    """Frequent in this note and rare in the vault, but not its own alone."""
    passages = store.catalog.passages(entry)
    body = [passage for passage in passages if passage.kind == "text"]
    body = body or [passage for passage in passages if passage.kind == "properties"]
    parts = (part for passage in body for part in for_embedding(entry.embedded_as, passage))
    text = " ".join(parts)[:_MOST_READ]
    spelled = dict(zip(stems(text), words(text), strict=True))
    searcher = store.keywords.notes.searcher
    weights = {}
    for stem, count in Counter(stems(text)).items():
        holders = searcher.doc_freq("text", stem)
        if holders > 1 and len(stem) > 1 and not stem.isdigit() and spelled[stem] not in STOP_WORDS:
            weights[stem] = (1 + math.log(count)) * math.log(1 + searcher.num_docs / holders)
    return " ".join(spelled[stem] for stem in sorted(weights, key=lambda s: -weights[s])[:_WORDS])
