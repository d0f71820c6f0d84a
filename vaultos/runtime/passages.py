"""The answer when no model is set: the best passages, with their links."""

from vaultos.index.types import Index, SearchRequest
from vaultos.runtime.answer import Answer, check_citations
from vaultos.vault.vault import Vault

_PASSAGES = 3
_LONGEST_QUERY = 600

NO_MODEL = "No model is set, so no model wrote this. These passages match best:"
SET_UP = (
    "To get written answers, choose a model with `vaultos init`. Or, for one shell: "
    "export ANTHROPIC_API_KEY=... VAULTOS_MODEL=anthropic/claude-sonnet-5-6"
)


def best_passages(vault: Vault, index: Index, question: str) -> Answer:
    request = SearchRequest(question[:_LONGEST_QUERY], _PASSAGES, scope=vault.scope, plain=True)
    hits = index.search(request).hits
    links = [hit.link for hit in hits]
    blocks = [
        "\n".join([link, *(f"> {line}".rstrip() for line in hit.text.strip().splitlines())])
        for link, hit in zip(links, hits, strict=True)
    ]
    opening = NO_MODEL if hits else "No model is set, and no passage matches."
    return Answer(
        "\n\n".join([opening, *blocks, SET_UP]),
        sources=[hit.path for hit in hits],
        citations=check_citations(vault, "\n\n".join(links)),
    )
