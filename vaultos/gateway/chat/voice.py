"""The spoken reply to a voice message. It follows the text, which never waits for it."""

import asyncio
import logging
import re
from collections.abc import Sequence

from vaultos.errors import VaultosError
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.inbox import InboxItem
from vaultos.gateway.markdown import spoken_blocks
from vaultos.gateway.messages import OutgoingFile

log = logging.getLogger(__name__)

_REST = " The rest is in the text."
# A link in brackets, or after a sentence at the end of a line, is a source and no part of it.
_LINKS = r"(?:\[\[[^\[\]\n]{1,300}\]\][,; ]{0,3}){1,20}"
_CITATION = re.compile(rf" ?\({_LINKS}\)|(?<=[.!?]) {_LINKS}\.?$", re.MULTILINE)


async def speak_reply(channel: Channel, items: Sequence[InboxItem], markdown: str) -> None:
    """Queue a reply as speech, if the sender spoke and the gateway has `voice_replies`."""
    own = (item.message for item in items if not item.message.forwarded)
    if not any(each.kind == "voice" for message in own for each in message.attachments):
        return
    if not (channel.adapter.has_voice and channel.settings.flag("voice_replies")):
        return
    from vaultos.speech.synthesis import MAX_CHARACTERS, speak

    item = items[-1]
    try:
        if not (words := await asyncio.to_thread(spoken, channel.redact(markdown), MAX_CHARACTERS)):
            return
        audio = await speak(channel.services.config, words, compressed=True)
        name = "Reply.mp3" if audio.media_type == "audio/mpeg" else "Reply.ogg"
        await asyncio.to_thread(
            channel.outbox.add_file,
            item.message.chat,
            OutgoingFile(name, audio.data),
            f"voice:{item.message.id}",
            "voice",
            item.reply_to,
            item.progress["profile"],
        )
        channel.has_queued.set()
    except VaultosError as error:
        log.warning("%s: a reply was not spoken: %s", channel.name, error)
        channel.queue_reply(item, f"I could not say that aloud. {error}", "voice failed")


def spoken(markdown: str, most: int) -> str:
    """Return a reply's words, without markup, addresses and citations, in `most` characters."""
    words = " ".join(spoken_blocks(_CITATION.sub("", markdown)))
    if len(words) <= most:
        return words
    start = words[: most - len(_REST)]
    return (start[: start.rfind(". ") + 1] or start) + _REST
