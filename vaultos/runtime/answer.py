"""The result of a turn, with its citations checked against the vault."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from vaultos.agent.loop import Ending
from vaultos.agent.messages import AssistantMessage, Entry, Json, Usage
from vaultos.errors import VaultosError
from vaultos.memory.provenance import all_sources
from vaultos.vault import paths
from vaultos.vault.folder import Listing
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

_MAX_CITATIONS = 100
UNFINISHED = {
    "length": "The reply reached the model's length limit.",
    "refusal": "The model declined to go on.",
    "interrupted": "Stopped.",
    "max_steps": "Stopped at the profile's max_steps. Continue the conversation to go on.",
    "budget": "Stopped: the profile's daily_budget_usd is spent. Raise it, or wait for tomorrow.",
    "repeating": "Stopped, because the model kept repeating a call.",
}


@dataclass(frozen=True)
class Citation:
    """A wikilink in a reply, and the note that it leads to."""

    link: str  # as the model wrote it
    path: str  # empty if there is no such note
    heading: str
    resolved: bool  # False if the note, or the heading in it, does not exist


@dataclass(frozen=True)
class Changed:
    """A file that a turn changed."""

    path: str
    action: str  # create, edit, move or delete


@dataclass(frozen=True)
class Answer:
    """The result of one turn."""

    text: str
    ending: Ending = "end"
    session: str = ""  # the transcript's path; empty if none was kept
    sources: list[str] = field(default_factory=list)  # cited, then recalled or read
    citations: list[Citation] = field(default_factory=list)
    changes: list[Changed] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    model: str = ""  # empty if no model is set: the text is then passages from the vault
    earlier: tuple[str, ...] = ()  # whole replies before `text`, as in a turn that was steered
    turn: str = ""  # its id in the journal; empty if it called no tool
    digest: str = ""  # of its reply in the transcript
    draws_on: tuple[str, ...] = ()  # the sources of its whole conversation so far

    @property
    def warnings(self) -> list[str]:
        """Broken citations and why the turn ended early. Every door shows them with the text."""
        broken = [
            f"{c.link} does not resolve in the vault." for c in self.citations if not c.resolved
        ]
        return broken + ([UNFINISHED[self.ending]] if self.ending in UNFINISHED else [])

    def followed_by(self, later: "Answer") -> "Answer":
        """Two turns as one, for a door that answers once."""
        return replace(
            later,
            text=f"{self.text}\n\n{later.text}".strip(),
            sources=list(dict.fromkeys(self.sources + later.sources)),
            citations=self.citations + later.citations,
            changes=self.changes + later.changes,
            usage=self.usage + later.usage,
        )

    @property
    def full_text(self) -> str:
        """Every reply and warning, for a door that sends the turn as one message."""
        texts = filter(None, [*self.earlier, self.text.strip(), *self.warnings])
        return "\n\n".join(texts) or "The model gave no answer."

    def with_origin(self, entries: Sequence[Entry]) -> "Answer":
        """The answer with what it draws on, given the conversation that ends in it."""
        digests = (each.digest for each in reversed(entries) if isinstance(each, AssistantMessage))
        return replace(self, digest=next(digests, ""), draws_on=all_sources(entries))

    def as_json(self) -> Json:
        values = asdict(self)
        del values["earlier"], values["turn"], values["digest"], values["draws_on"]
        return {"answer": values.pop("text"), **values, "session": self.session or None}


def whole_replies(entries: Sequence[Entry]) -> tuple[str, ...]:
    """The texts of the replies that call no tool."""
    replies = (entry for entry in entries if isinstance(entry, AssistantMessage))
    return tuple(reply.text for reply in replies if reply.text.strip() and not reply.calls)


def check_citations(vault: Vault, text: str, listing: Listing | None = None) -> list[Citation]:
    answer = Note("", f"\n{text}")  # the line ahead keeps a leading rule from being front matter
    links = {answer.text[link.start : link.end]: link for link in answer.links if link.target}
    return [
        _check(vault, written, link.target, link.subpath, listing)
        for written, link in list(links.items())[:_MAX_CITATIONS]
    ]


def _check(
    vault: Vault, written: str, target: str, subpath: str, listing: Listing | None
) -> Citation:
    try:
        path = vault.find(target, listing=listing)
        is_there = not subpath or not paths.is_note(path) or vault.read(path).find_lines(subpath)
    except VaultosError:
        return Citation(written, "", subpath, False)
    return Citation(written, path, subpath, bool(is_there))
