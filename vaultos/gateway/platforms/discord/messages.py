"""Discord's messages: Markdown as it reads it, and what it sends as the core's Incoming."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from markdown_it import MarkdownIt

from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.gateway.platforms.blocks import words_in
from vaultos.gateway.platforms.team import (
    Json,
    Version,
    kind_of,
    plain_name,
    with_fences,
    without_call,
)

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_TASK = re.compile(r"^([ \t]*[-*+] )\[([ xX])\] ", re.MULTILINE)

_EPOCH = 1_420_070_400_000  # of Discord's ids, in milliseconds
_SAID = (0, 19)  # the types of a plain message and a reply; the others tell of pins and the like
_VOICE = 1 << 13
_MARKUP = re.compile(
    r"`[^`\n]+`|<@!?(?P<person>\d+)>|<a?(?P<emoji>:\w+:)\d+>|<t:(?P<time>\d{1,10})(?::\w)?>"
)


def to_discord(markdown: str) -> str:
    lines, at, result = re.findall(r".*\n|.+", markdown), 0, ""
    for token in _PARSER.parse(markdown):
        if token.type in ("fence", "table_open") and token.map:
            start, end = token.map
            code = token.content if token.type == "fence" else "".join(lines[start:end])
            result += _prose("".join(lines[at:start])) + _block(code, token.info)
            at = end
    return (result + _prose("".join(lines[at:]))).strip()


def _block(code: str, info: str) -> str:
    language = "".join(re.findall(r"^[\w+#-]{1,20}", info.strip()))
    # Any three backticks would end it, and the rest of a diff could then hide in markup.
    code = re.sub("`(?=``)", "`\u200b", code.removesuffix("\n"))
    return f"```{language}\n{code}\n```\n"


def _prose(text: str) -> str:
    text = re.sub(r"^#{4,6} ", "### ", text, flags=re.MULTILINE)
    return _TASK.sub(lambda task: task[1] + ("☐ " if task[2] == " " else "☑ "), text)


# A Discord message as the core's Incoming.


def time_of(id: str) -> float:
    return ((int(id) >> 22) + _EPOCH) / 1000


def version_of(
    message: Json, bot: str, is_group: bool, is_confirmation: Callable[[str], bool]
) -> Version | None:
    """None for what is not a person's words to us."""
    author = message.get("author")
    if not author or author.get("bot") or author.get("system") or message.get("webhook_id"):
        return None
    # A reply that pings us counts as a mention.
    is_called = any(person["id"] == bot for person in message.get("mentions", ()))
    if message["type"] not in _SAID or (is_group and not is_called):
        return None
    text, answered = _text_of(message, bot), message.get("referenced_message") or {}
    quoted = _all_text_of(answered, bot)
    if answered.get("author", {}).get("id") == bot and is_confirmation(answered["id"]):
        quoted = ""
    forwarded = "\n".join(_all_text_of(each, bot) for each in _snapshots(message))
    attachments = tuple(_attachment(message, file) for file in files_of(message))
    is_forward = bool(_snapshots(message)) and not text
    quoted = "\n".join([quoted, "" if is_forward else forwarded]).strip()
    incoming = Incoming(
        id=message["id"],
        sender=author["id"],
        chat=Chat(message["channel_id"]),  # a thread is a channel of its own
        text=forwarded if is_forward else text or ("" if attachments or quoted else "/start"),
        time=datetime.fromtimestamp(time_of(message["id"]), UTC),
        sender_name=_name_of(author),
        attachments=attachments,
        forwarded="somebody on Discord" if is_forward else "",  # a forward names no author
        quoted=quoted,
        reply_to=answered.get("id", ""),
        group=is_group,
    )
    edited = message.get("edited_timestamp")
    return Version(incoming, datetime.fromisoformat(edited).timestamp() if edited else 0)


def files_of(message: Json) -> list[Json]:
    holders = (message, *_snapshots(message))
    return [file for holder in holders for file in holder.get("attachments", ())]


def _snapshots(message: Json) -> list[Json]:
    return [each["message"] for each in message.get("message_snapshots") or ()]


def _attachment(message: Json, file: Json) -> Attachment:
    media_type = file.get("content_type") or ""
    # The flag is not on a forward, so another's voice never counts as what the sender said.
    kind = kind_of(media_type, bool(message.get("flags", 0) & _VOICE))
    # Not its address, which expires within a day.
    ref = f"{message['channel_id']}/{message['id']}/{file['id']}"
    return Attachment(kind, file["filename"], ref, media_type, file["size"])


def _text_of(message: Json, bot: str) -> str:
    names = {person["id"]: _name_of(person) for person in message.get("mentions", ())}
    text = without_call(message.get("content", ""), f"<@!?{bot}>")
    text = with_fences(text, partial(_MARKUP.sub, partial(_readable, names)), _code)
    if quote := re.search(r"^>>> ", text, re.MULTILINE):  # it quotes all that follows
        text = text[: quote.start()] + "> " + text[quote.end() :].replace("\n", "\n> ")
    lines = [text, *(f"(sticker: {each['name']})" for each in message.get("sticker_items", ()))]
    if poll := message.get("poll"):
        lines.append(f"Poll: {poll['question']['text']}")
        lines += ["- " + " ".join(words_in(answer["poll_media"])) for answer in poll["answers"]]
    return "\n".join(lines).strip()


def _all_text_of(message: Json, bot: str) -> str:
    """With the cards in which bots write. The preview of a link adds nothing to the link."""
    text = _text_of(message, bot)
    cards = [
        card
        for card in message.get("embeds", ())
        if card.get("type", "rich") == "rich" or card.get("url", "") not in text
    ]
    words = words_in([*cards, *message.get("components", ())])
    return "\n".join([text, *words]).strip()


def _readable(names: dict[str, str], found: re.Match[str]) -> str:
    if found["person"]:
        return "@" + names.get(found["person"], found["person"])
    if found["time"]:
        return f"{datetime.fromtimestamp(int(found['time']), UTC):%Y-%m-%d %H:%M} UTC"
    return found["emoji"] or found[0]


def _code(block: str) -> tuple[str, str]:
    named = re.fullmatch(r"([\w+#.-]{1,20})\n(\s*\S.*)", block, re.DOTALL)
    return (named[2], named[1]) if named else (block, "")


def _name_of(person: Json) -> str:
    return plain_name(person.get("global_name") or person.get("username", ""))
