"""Withholds from later models the replies that drew on a hidden note or a forgotten fact.

Whatever enters a conversation stays in the model's context, so every later reply may draw on it.
All of those replies are withheld, up to the message that is marked as the first to be sent without
it.
"""

from collections.abc import Sequence
from dataclasses import replace

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Prefix,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from vaultos.config import Config
from vaultos.memory.forgetting import (
    MENTION_SHARE,
    MESSAGE_KINDS,
    WITHHELD,
    ForgottenFacts,
    may_repeat,
    without_mentions,
)
from vaultos.memory.ledger import SavedFact
from vaultos.memory.provenance import (
    SourceTracker,
    all_sources,
    read_if_searchable,
    sources_of,
    split_turns,
)
from vaultos.memory.words import word_digests
from vaultos.profiles.profile import Profile
from vaultos.vault.vault import Vault

# Kinds of Context, whose labels list the keys of forgotten facts and hidden sources.
_MARK, _UNMARK = "forgotten", "restored"
_DELEGATED = "delegated"
_NOTICE = "The person has since hidden or deleted a note or a memory. Do not save its old form."


class HistoryFilter:
    """Takes hidden notes and forgotten facts out of one profile's conversations.

    It keeps what it has read, so make one for each turn or search.
    """

    def __init__(self, vault: Vault, config: Config, profile: Profile) -> None:
        self._vault, self._facts = vault, ForgottenFacts(vault, config, profile)
        self.sources = SourceTracker(vault, self._keys_in)

    def withheld(self, entries: Sequence[Entry]) -> list[Entry]:
        """The entries as a model may be sent them. None is added or dropped."""
        introduced, forgotten, told = self._hidden_in(entries)
        if not any(introduced):
            return list(entries)
        kept, seen, marked, replies = [], set[str](), set[str](), list[str]()
        for at, entry in enumerate(entries):
            marked, seen = _marked_after(entry, marked), seen | introduced[at]
            if not (in_view := seen - marked):
                kept.append(entry)
            elif isinstance(entry, UserMessage):
                facts = [forgotten[key] for key in sorted(in_view) if key in forgotten]
                has_told = bool(told.get(at, set()) & in_view)
                kept.append(self._filtered_message(entry, facts, has_told, replies))
            else:
                kept.append(_withheld_entry(entry))
                replies += [entry.text] if isinstance(entry, AssistantMessage) else []
        return kept

    def screened(self, message: UserMessage, entries: Sequence[Entry]) -> UserMessage:
        """A message that is to follow these entries, without what it brings back of withheld text.

        A job's result, or a message that the person replies to, may be older than the hiding.
        """
        if not any(item.kind in MESSAGE_KINDS for item in message.context):
            return message
        replies = [reply.text for reply, is_withheld in self._replies(entries) if is_withheld]
        context = (
            self._screened_item(item, replies) if item.kind in MESSAGE_KINDS else item
            for item in message.context
        )
        return replace(message, context=tuple(context))

    def marks(self, entries: Sequence[Entry]) -> list[Context]:
        """The context items to attach to the last entry, which begins a turn.

        They record what is withheld from this turn on, and what is visible again.
        """
        hidden, marked = self._keys_in(entries), set[str]()
        for entry in entries:
            marked = _marked_after(entry, marked)
        changes = ((_MARK, _NOTICE, hidden - marked), (_UNMARK, "", marked - hidden))
        return [Context(kind, text, " ".join(sorted(keys))) for kind, text, keys in changes if keys]

    def _screened_item(self, item: Context, withheld_replies: Sequence[str]) -> Context:
        run = read_if_searchable(self._vault, item.session) if item.session else []
        of_run = [hidden for each, hidden in self._replies(run) if item.reply in ("", each.digest)]
        sources = tuple(filter(self.sources.may_see, item.sources))
        # A run's transcript also knows the facts that it saw, and the notes that have only moved.
        is_hidden = of_run[-1] if of_run else sources != item.sources
        repeats_fact = self._facts.shown_in(UserMessage("", (item,)))
        if is_hidden or repeats_fact or _quotes_any(item, withheld_replies):
            return Context(item.kind, WITHHELD, outside=item.outside)
        return replace(item, sources=sources, session="", reply="")

    def _replies(self, entries: Sequence[Entry]) -> list[tuple[AssistantMessage, bool]]:
        """Each of the model's messages, and whether it is withheld."""
        pairs = zip(entries, self.withheld(entries), strict=True)
        return [(each, sent != each) for each, sent in pairs if isinstance(each, AssistantMessage)]

    def _keys_in(self, entries: Sequence[Entry]) -> set[str]:
        return set[str]().union(*self._hidden_in(entries)[0])

    def _hidden_in(
        self, entries: Sequence[Entry]
    ) -> tuple[list[set[str]], dict[str, SavedFact], dict[int, set[str]]]:
        """Find what is hidden or forgotten in a conversation.

        Returns the keys that each entry introduces, the forgotten facts by key, and the keys of the
        facts that were told in each turn, by the index of its first entry.
        """
        introduced, forgotten, told = self.sources.hidden_in(entries), dict[str, SavedFact](), {}
        caller = 0
        for at, entry in enumerate(entries):
            caller = at if isinstance(entry, AssistantMessage) else caller
            if isinstance(entry, ToolResult):  # the call that wrote a note holds its text
                introduced[caller] |= introduced[at]
        start = 0
        for turn in split_turns(entries):
            saved = self._facts.told_in(turn)
            told[start] = {fact.mark for fact in saved}
            for at, entry in enumerate(turn, start):
                found = {t.mark: t for t in (*saved, *self._facts.shown_in(entry))}
                introduced[at] |= found.keys()
                forgotten |= found
            start += len(turn)
        return introduced, forgotten, told

    def _filtered_message(
        self,
        message: UserMessage,
        facts: list[SavedFact],
        has_told: bool,
        withheld_replies: Sequence[str],
    ) -> UserMessage:
        """The message without hidden context. The person's words stay, unless they tell a forgotten
        fact.
        """

        def cleared(text: str) -> str:
            for fact in facts:
                text = without_mentions(text, fact.words, self._facts.lost(fact))
            return text

        def cleared_item(item: Context) -> Context:
            repeats = may_repeat(item) and cleared(item.text) != item.text
            is_said = item.kind == "delegate" or (has_told and item.kind not in (_MARK, _UNMARK))
            is_said |= _quotes_any(item, withheld_replies)
            if repeats or is_said or self.sources.hides_any(message, item.sources):
                return Context(item.kind, WITHHELD, outside=item.outside)
            return item

        has_told |= any(item.kind == _DELEGATED for item in message.context)
        context = map(cleared_item, message.context)
        text = WITHHELD if has_told and message.text else cleared(message.text)
        images = () if self.sources.hides_any(message, sources_of(message)) else message.images
        return replace(message, text=text, context=tuple(context), images=images)


def delegation_context(entries: Sequence[Entry]) -> Context:
    """The item to attach to a delegate's task, so that it inherits these entries' sources."""
    return Context(_DELEGATED, "Another agent wrote this task.", sources=all_sources(entries))


def _quotes_any(item: Context, replies: Sequence[str]) -> bool:
    """Whether an item quotes one of these replies. It goes by words, as chat apps change markup."""
    words = word_digests(item.text) if item.kind == "quoted" else frozenset[str]()
    least = MENTION_SHARE * len(words)
    return bool(words) and any(len(words & word_digests(reply)) >= least for reply in replies)


def _marked_after(entry: Entry, marked: set[str]) -> set[str]:
    for item in entry.context if isinstance(entry, UserMessage) else ():
        if item.kind in (_MARK, _UNMARK):
            keys = set(item.label.split())
            marked = marked | keys if item.kind == _MARK else marked - keys
    return marked


def _withheld_entry(entry: Entry) -> Entry:
    match entry:
        case AssistantMessage():
            calls = (ToolCall(call.id, call.name, "{}") for call in entry.calls)
            return replace(entry, parts=(*[Text(WITHHELD)] * bool(entry.text), *calls))
        case ToolResult():
            return replace(entry, text=WITHHELD, sources=(), images=(), urls=())
        case Prefix() if entry.summary:  # the messages that it stood for are summarised afresh
            return replace(entry, summary=None, kept=None)
    return entry
