"""What to search for: the message, and for a follow-up also what it refers to."""

import re
from collections.abc import Sequence
from datetime import date

from vaultos.agent.messages import AssistantMessage, Message, UserMessage
from vaultos.index.dates import Span, spans_in
from vaultos.index.search.terms import asks_what_changed, names_only_a_time
from vaultos.memory.words import key_stems

_LONGEST_QUERY = 600
_LONGEST_REFERENT = 240
_MOST_FOLLOW_UP_WORDS = 4  # with more of its own, a message can be searched as it is
_MOST_TURNS_BACK = 3

_REFERRING = re.compile(
    r"^\W*(?:and|but|also|so|then|why|what about|how about)\b"
    r"|\b(?:it|its|that|this|these|those|they|them|their|he|him|his|she|her|there|ones?|other"
    r"|another|else|more|same|former|latter)\b|[他她它那这呢]",
    re.IGNORECASE,
)
_ASKING = re.compile(
    r"[?？]|^\W*(?:and|what|when|where|who|why|how|which|tell|show|explain|more|but|also|is|was|does|did)\b",
    re.IGNORECASE,
)
# No note holds the words that make a request of it, and they would count against every hit.
_COURTESY = re.compile(
    r"\b(?:please|remind me|tell me|do you (?:remember|recall|know)|i (?:forget|forgot|wonder)"
    r"|my notes|again)\b",
    re.IGNORECASE,
)
_HOW_MUCH = key_stems("many much")
_PLAN = re.compile(r"\bplan(?:s|ned|ning)?\b", re.IGNORECASE)  # it can be asked of any day
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
_PLACES = {"last": -1, "latter": -1, "former": 0} | {word: n for n, word in enumerate(_ORDINALS)}
_PLACE = re.compile(
    rf"\bthe ({'|'.join(_PLACES)})\b|\b([1-9])(?:st|nd|rd|th) one\b|\bnumber ([1-9])\b", re.I
)
_NO_NOUN = re.compile(r" ones?\b|\W*$| (?:is|was|of)\b")  # "the first day" means no item
_ONE = re.compile(r"\bones?\b")
_ITEM = re.compile(r"^(?:[-*+]|\d+[.)]) +(.+)", re.MULTILINE)
_LINK = re.compile(r"\[\[(?=[^\[\]]*+\]\])(?:[^\]|#]*/)?([^\]|#]+)[^\]]*\]\]")


def queries(text: str, history: Sequence[Message]) -> list[str]:
    """The likeliest reading first. Empty if the message has no word."""
    text = _shortened(text, _LONGEST_QUERY)
    asked = " ".join(_COURTESY.sub("", text).split())
    own = [asked] if re.search(r"\w", asked) else []
    if not _follows_up(text):
        return own
    if item := _item_meant(text, history):
        rest = _ONE.sub("", _PLACE.sub("", asked))
        return [f"{item[:_LONGEST_REFERENT]} {rest if _subject(rest) else ''}".strip()]
    topic = _topic(history)
    if topic and not _subject(text):
        return [topic]
    return [f"{asked} {topic}", *own] if topic else own


def days_asked_about(query: str, today: date) -> Span | None:
    """For "What did I do on Tuesday?", which shares no word with that day's note."""
    if not _ASKING.search(query) or re.search(r"\byou\b", query, re.IGNORECASE):
        return None
    text = _PLAN.sub("", query)
    spans = (span for span, named in spans_in(query, today) if names_only_a_time(text, [named]))
    return next(spans, None)


def asks_for_changes(query: str, today: date) -> bool:
    """As "What did I edit this week?" does."""
    times = [named for _, named in spans_in(query, today)]
    return bool(times) and asks_what_changed(query, times)


def _subject(text: str) -> set[str]:
    plain = re.sub(r"[^\w\s]", " ", _COURTESY.sub("", text))  # an emoji is no subject
    return key_stems(plain) - _HOW_MUCH


def _follows_up(text: str) -> bool:
    subject = _subject(text)
    is_short = len(subject) <= _MOST_FOLLOW_UP_WORDS * (1 if text.isascii() else 2)
    if not is_short or not (_REFERRING.search(text) or _PLACE.search(text)):
        return False
    # "Thanks, that's great" refers back too, and asks for nothing.
    return bool(_ASKING.search(text) or _PLACE.search(text))


def _item_meant(text: str, history: Sequence[Message]) -> str:
    """For "the second one", that item of the latest reply that lists or links several."""
    if not (place := _PLACE.search(text)) or not _NO_NOUN.match(text, place.end()):
        return ""
    at = _PLACES[place[1].lower()] if place[1] else int(place[2] or place[3]) - 1
    replies = [m.text for m in history if isinstance(m, AssistantMessage) and m.text.strip()]
    for reply in reversed(replies[-_MOST_TURNS_BACK:]):
        items = _ITEM.findall(reply) or list(dict.fromkeys(_LINK.findall(reply)))
        if len(items) > max(at, 1):
            return _LINK.sub(r"\1", items[at])
    return ""


def _topic(history: Sequence[Message]) -> str:
    """The person's latest messages, back to one that stood alone, and how the reply began."""
    asked: list[str] = []
    for message in reversed(history):
        if isinstance(message, UserMessage) and _subject(message.text):
            asked.append(_shortened(message.text, _LONGEST_REFERENT))
            if len(asked) == _MOST_TURNS_BACK or not _follows_up(message.text):
                break
    replies = (m.text for m in reversed(history) if isinstance(m, AssistantMessage))
    reply = _LINK.sub(r"\1", next(filter(str.strip, replies), ""))
    return " ".join([*asked, reply[:_LONGEST_REFERENT]]).strip() if asked else ""


def _shortened(text: str, size: int) -> str:
    """A long message tends to ask its question at the start or the end."""
    return text if len(text) <= size else f"{text[: size // 2]} {text[-size // 2 :]}"
