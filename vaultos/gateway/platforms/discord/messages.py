"""Converts Markdown to Discord's dialect, and parses a Discord message into an Incoming."""

import re
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from functools import partial

from markdown_it import MarkdownIt

from vaultos.gateway.messages import Attachment, Chat, Incoming, stand_in
from vaultos.gateway.platforms.attachments import kind_of
from vaultos.gateway.platforms.common import Json
from vaultos.gateway.platforms.feed import Revision
from vaultos.gateway.platforms.text import (
    convert_code_blocks,
    fence_language,
    plain_name,
    texts_in,
    without_mention,
)

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_TASK = re.compile(r"^([ \t]*[-*+] )\[([ xX])\] ", re.MULTILINE)

_EPOCH = 1_420_070_400_000  # of Discord's ids, in milliseconds
_MESSAGE_TYPES = (0, 19)  # a plain message and a reply; other types are notices
_VOICE_FLAG = 1 << 13
# Without the Message Content intent, Discord leaves out the text of such a message.
_WITHHELD = "a message to the bot's role instead of the bot itself"
_MARKUP = re.compile(
    r"`[^`\n]+`|<@!?(?P<person>\d+)>|<a?(?P<emoji>:\w+:)\d+>|<t:(?P<time>\d{1,10})(?::\w)?>"
)


# Outgoing Markdown


def to_discord(markdown: str) -> str:
    """Markdown as Discord can show it. A table becomes a code block, and a task a ballot box."""
    lines, at, result = re.findall(r".*\n|.+", markdown), 0, ""
    for token in _PARSER.parse(markdown):
        if token.type in ("fence", "table_open") and token.map:
            start, end = token.map
            code = token.content if token.type == "fence" else "".join(lines[start:end])
            result += _prose("".join(lines[at:start])) + _code_block(code, token.info)
            at = end
    return (result + _prose("".join(lines[at:]))).strip()


def _code_block(code: str, info: str) -> str:
    language = fence_language(info)
    # Any three backticks would end the block, and the rest of a diff could then hide in markup.
    code = re.sub("`(?=``)", "`\u200b", code.removesuffix("\n"))
    return f"```{language}\n{code}\n```\n"


def _prose(text: str) -> str:
    text = re.sub(r"^#{4,6} ", "### ", text, flags=re.MULTILINE)
    return _TASK.sub(lambda task: task[1] + ("☐ " if task[2] == " " else "☑ "), text)


# Incoming messages


def time_of(id: str) -> float:
    """The Unix time that a Discord id encodes."""
    return ((int(id) >> 22) + _EPOCH) / 1000


def parse_message(
    message: Json,
    bot: str,
    is_group: bool,
    is_confirmation: Callable[[str], bool],
    roles: Collection[str] = (),
) -> Revision | None:
    """The message as it now stands. None unless a person wrote it to us.

    `roles` are the bot's own among those that the message mentions.
    """
    author = message.get("author")
    if not author or author.get("bot") or author.get("system") or message.get("webhook_id"):
        return None
    # A reply that pings us counts as a mention.
    is_mentioned = any(person["id"] == bot for person in message.get("mentions", ()))
    if message["type"] not in _MESSAGE_TYPES or (is_group and not (is_mentioned or roles)):
        return None
    content = message.get("content", "")
    unread = stand_in(_WITHHELD) if roles and not content else ""
    for role in roles:
        content = content.replace(f"<@&{role}>", f"<@{bot}>")
    message = {**message, "content": content or unread}
    text, parent = _text_of(message, bot), message.get("referenced_message") or {}
    quoted = _text_with_embeds(parent, bot)
    ours = parent["id"] if parent.get("author", {}).get("id") == bot else ""
    if ours and is_confirmation(ours):
        quoted = ""
    forwarded = "\n".join(_text_with_embeds(each, bot) for each in _snapshots(message))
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
        quoted_id=ours,
        unread=unread,
        reply_to=parent.get("id", ""),
        group=is_group,
    )
    edited = message.get("edited_timestamp")
    return Revision(incoming, datetime.fromisoformat(edited).timestamp() if edited else 0)


def files_of(message: Json) -> list[Json]:
    holders = (message, *_snapshots(message))
    return [file for holder in holders for file in holder.get("attachments", ())]


def _snapshots(message: Json) -> list[Json]:
    """The messages that this one forwards."""
    return [each["message"] for each in message.get("message_snapshots") or ()]


def _attachment(message: Json, file: Json) -> Attachment:
    media_type = file.get("content_type") or ""
    # A forward lacks the flag, so somebody else's voice never counts as what the sender said.
    kind = kind_of(media_type, bool(message.get("flags", 0) & _VOICE_FLAG))
    # The file's URL expires within a day, so `fetch` looks it up again by these ids.
    ref = f"{message['channel_id']}/{message['id']}/{file['id']}"
    return Attachment(kind, file["filename"], ref, media_type, file["size"])


def _text_of(message: Json, bot: str) -> str:
    names = {person["id"]: _name_of(person) for person in message.get("mentions", ())}
    text = without_mention(message.get("content", ""), f"<@!?{bot}>")
    text = convert_code_blocks(
        text, partial(_MARKUP.sub, partial(_markup_as_text, names)), _split_language
    )
    if quote := re.search(r"^>>> ", text, re.MULTILINE):  # it quotes all that follows
        text = text[: quote.start()] + "> " + text[quote.end() :].replace("\n", "\n> ")
    lines = [text, *(f"(sticker: {each['name']})" for each in message.get("sticker_items", ()))]
    if poll := message.get("poll"):
        lines.append(f"Poll: {poll['question']['text']}")
        lines += ["- " + " ".join(texts_in(answer["poll_media"])) for answer in poll["answers"]]
    return "\n".join(lines).strip()


def _text_with_embeds(message: Json, bot: str) -> str:
    """A message's text with that of its embeds, in which bots write.

    The preview of a link that is in the text is left out.
    """
    text = _text_of(message, bot)
    embeds = [
        embed
        for embed in message.get("embeds", ())
        if embed.get("type", "rich") == "rich" or embed.get("url", "") not in text
    ]
    words = texts_in([*embeds, *message.get("components", ())])
    return "\n".join([text, *words]).strip()


def _markup_as_text(names: dict[str, str], found: re.Match[str]) -> str:
    if found["person"]:
        return "@" + names.get(found["person"], found["person"])
    if found["time"]:
        return f"{datetime.fromtimestamp(int(found['time']), UTC):%Y-%m-%d %H:%M} UTC"
    return found["emoji"] or found[0]


def _split_language(block: str) -> tuple[str, str]:
    """A code block's text, and the language that its first line names, if it does."""
    named = re.fullmatch(r"([\w+#.-]{1,20})\n(\s*\S.*)", block, re.DOTALL)
    return (named[2], named[1]) if named else (block, "")


def _name_of(person: Json) -> str:
    return plain_name(person.get("global_name") or person.get("username", ""))
