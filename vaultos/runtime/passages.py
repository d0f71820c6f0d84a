"""The answer when no model is set: the best passages, with their links."""

from dataclasses import replace

from vaultos.agent.conversation import Conversation
from vaultos.agent.messages import AssistantMessage, Context, Text, UserMessage
from vaultos.agent.transcript.store import Transcript
from vaultos.config import Config
from vaultos.index.types import Index, SearchRequest
from vaultos.memory.excerpts import pinned_facts_in
from vaultos.memory.withholding import HistoryFilter
from vaultos.profiles.profile import Profile
from vaultos.runtime.answer import Answer, check_citations
from vaultos.vault.vault import Vault

_PASSAGES = 3
_LONGEST_QUERY = 600
_SEARCHED = "No model was set then, so a search of the vault gave the reply."

NO_MODEL = "No model is set, so no model wrote this. These passages match best:"
SET_UP = (
    "To get written answers, choose a model with `vaultos init`. Or, for one shell: "
    "export ANTHROPIC_API_KEY=... VAULTOS_MODEL=anthropic/claude-sonnet-5-6"
)


def best_passages(vault: Vault, index: Index, question: str, advice: str = SET_UP) -> Answer:
    request = SearchRequest(question[:_LONGEST_QUERY], _PASSAGES, scope=vault.scope, plain=True)
    hits = index.search(request).hits
    links = [hit.link for hit in hits]
    blocks = [
        "\n".join([link, *(f"> {line}".rstrip() for line in hit.text.strip().splitlines())])
        for link, hit in zip(links, hits, strict=True)
    ]
    opening = NO_MODEL if hits else "No model is set, and no passage matches."
    return Answer(
        "\n\n".join([opening, *blocks, advice]).strip(),
        sources=[hit.path for hit in hits],
        citations=check_citations(vault, "\n\n".join(links)),
    )


def record_passages(
    transcript: Transcript,
    vault: Vault,
    config: Config,
    profile: Profile,
    asked: UserMessage,
    answer: Answer,
) -> None:
    """Add the exchange to a transcript, with the sources that a later model's scope applies to."""
    sources = HistoryFilter(vault, config, profile).sources
    conversation = Conversation(
        transcript.read(),
        transcript,
        sources.is_visible,
        lambda path: None,
        config.redact,
        with_sources=sources.recorded,
    )
    searched = Context("notice", _SEARCHED, sources=tuple(dict.fromkeys(answer.sources)))
    pinned = pinned_facts_in(answer.text, vault, searched.sources)
    conversation.add(replace(asked, context=(searched, *pinned)))
    conversation.add(AssistantMessage((Text(answer.text),)))
