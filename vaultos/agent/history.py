"""Turns a transcript's entries into the messages that a model is sent.

All repair of a damaged history, such as a call without a result, happens here.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Entry,
    Message,
    Prefix,
    Reasoning,
    Rewind,
    ToolCall,
    ToolResult,
    UserMessage,
)

PRUNED = "[Old output, removed to save space.]"
REMOVED = "[Removed to save space. Read it again if you need it.]"
WITHHELD = "[Withheld: a note that this came from has since been hidden or deleted.]"
ANSWERED = "The person answered:"  # begins the result of a question to them
_UNANSWERED = "[No result was recorded.]"
_NO_OPENING = UserMessage("[The conversation's opening was removed.]")
_SHORT_RESULT = 200  # characters, enough for a call's outcome, such as "sent" or "declined"


class PrunedResult(ToolResult):
    """A tool result whose output was removed to save space."""


def without_rewound(entries: Sequence[Entry]) -> list[Message | Prefix]:
    """The entries without the turns that a `Rewind` took back."""
    kept: list[Message | Prefix] = []
    for entry in entries:
        if isinstance(entry, Rewind):
            del kept[last_turn_start(kept) :]
        else:
            kept.append(entry)
    return kept


def last_turn_start(entries: Sequence[Entry]) -> int:
    starts = (at for at, e in enumerate(entries) if isinstance(e, UserMessage) and e.text)
    return max(starts, default=len(entries))


def first_message(entries: Sequence[Entry]) -> str:
    """The text of the person's first message, which a transcript is named for."""
    return next((e.text for e in entries if isinstance(e, UserMessage) and e.text), "")


def has_outside_text(entries: Sequence[Entry]) -> bool:
    """Whether the entries hold text from outside, such as a web page or a forwarded message."""
    return any(
        (isinstance(entry, ToolResult) and entry.outside)
        or (isinstance(entry, UserMessage) and any(item.outside for item in entry.context))
        for entry in entries
    )


def sources_in(messages: Sequence[Message]) -> list[str]:
    """The notes that were attached, recalled or read in these messages."""
    found: list[str] = []
    for message in messages:
        if isinstance(message, UserMessage):
            found += [path for item in message.context for path in item.sources]
        elif isinstance(message, ToolResult):
            found += message.sources
    return list(dict.fromkeys(found))


def split(entries: Sequence[Entry]) -> tuple[Prefix | None, list[Message], list[Message]]:
    """The prefix in force, the earlier messages that it keeps, and the messages since."""
    prefix: Prefix | None = None
    before: list[Message] = []
    since: list[Message] = []
    for entry in without_rewound(entries):
        if isinstance(entry, Prefix):
            prefix = entry
            before += since
            since = []
        else:
            since.append(entry)
    if prefix and prefix.kept is not None:
        before = before[max(len(before) - prefix.kept, 0) :]
    return prefix, before, since


def messages_to_send(entries: Sequence[Entry], is_visible: Callable[[str], bool]) -> list[Message]:
    """The messages to send: the summary, then the kept messages, pruned, withheld and repaired."""
    prefix, before, since = split(entries)
    old = len(before) - prefix.whole if prefix and prefix.whole is not None else 0
    before = [_without_provider_data(pruned(m) if at < old else m) for at, m in enumerate(before)]
    opening = [UserMessage("", (prefix.summary,))] if prefix and prefix.summary else []
    whole = _without_duplicates([*opening, *before, *since])
    messages = list(_paired([withheld(m, is_visible) for m in whole]))
    if messages and not isinstance(messages[0], UserMessage):
        messages.insert(0, _NO_OPENING)
    return messages


def pruned(message: Message) -> Message:
    """The message without tool output, recalled passages and images. All can be read again.

    A call's outcome and the person's answer cannot, so they stay.
    """
    if isinstance(message, ToolResult):
        is_short = len(message.text) <= (len(PRUNED) if message.outside else _SHORT_RESULT)
        is_answer = message.text.startswith(ANSWERED) and not (message.outside or message.sources)
        emptied = replace(message, text=PRUNED, images=(), sources=())
        stays = (is_short or is_answer) and not message.images
        return message if stays else PrunedResult(**vars(emptied))
    if isinstance(message, UserMessage):
        return replace(message, context=pruned_context(message), images=())
    return message


def pruned_context(message: UserMessage) -> tuple[Context, ...]:
    """What is attached to a message, without the text of notes.

    A skill or a note that came with it keeps its label, since the turn may still be at work on it.
    """
    kept = []
    for item in message.context:
        if not item.sources or item.kind == "notice":
            kept.append(item)
        elif item.kind in ("skill", "note", "query", "attachment", "selection", "editor"):
            kept.append(Context(item.kind, REMOVED, item.label, outside=item.outside))
    return tuple(kept)


def withheld(message: Message, is_visible: Callable[[str], bool]) -> Message:
    """The message without what came from notes that the profile can no longer read."""
    if isinstance(message, ToolResult) and not all(map(is_visible, message.sources)):
        return replace(message, text=WITHHELD, sources=(), images=())
    if isinstance(message, UserMessage) and message.context:
        context = (item for item in message.context if all(map(is_visible, item.sources)))
        return replace(message, context=tuple(context))
    return message


def _without_provider_data(message: Message) -> Message:
    """The message without reasoning and provider data, which are bound to an earlier prefix."""
    if not isinstance(message, AssistantMessage):
        return message
    parts = (replace(part, data={}) for part in message.parts if not isinstance(part, Reasoning))
    return replace(message, parts=tuple(parts))


def _without_duplicates(messages: list[Message]) -> list[Message]:
    """Drop each reply that a sync service merged in twice, with the message that it answered."""
    kept: list[Message] = []
    answered: dict[tuple[str, str], Message | None] = {}  # what came just before each reply
    for message in messages:
        if isinstance(message, AssistantMessage) and message.turn:
            key, last = (message.turn, message.digest), kept[-1] if kept else None
            if key in answered:
                if isinstance(last, UserMessage) and _is_same(last, answered[key]):
                    kept.pop()
                continue
            answered[key] = last
        kept.append(message)
    return kept


def _is_same(message: UserMessage, other: Message | None) -> bool:
    return isinstance(other, UserMessage) and (other.text, other.at) == (message.text, message.at)


def _paired(messages: list[Message]) -> Iterator[Message]:
    """Yield each call once, with its result straight after it. Empty messages are dropped."""
    results = {m.call_id: m for m in reversed(messages) if isinstance(m, ToolResult)}
    called: set[str] = set()
    for message in messages:
        if isinstance(message, UserMessage) and (message.text or message.context or message.images):
            yield message
        elif isinstance(message, AssistantMessage):
            calls = list({call.id: call for call in message.calls}.values())
            if any(call.id in called for call in calls) or not (calls or message.text.strip()):
                continue
            if len(calls) < len(message.calls):  # a merge repeated a call's lines
                others = (part for part in message.parts if not isinstance(part, ToolCall))
                message = replace(message, parts=(*others, *calls))
            yield message
            for call in calls:
                called.add(call.id)
                yield results.get(call.id) or ToolResult(call.id, call.name, _UNANSWERED, True)


def without_commands(message: Message) -> Message:
    return replace(message, asides=tuple(each for each in message.asides if not each.is_command))
