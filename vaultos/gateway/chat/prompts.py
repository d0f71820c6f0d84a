"""Turns chat messages into what the model is shown. Only the sender's own words count as typed."""

import asyncio
import time
from collections.abc import Sequence

from vaultos.agent.messages import Context
from vaultos.errors import VaultosError
from vaultos.gateway import kinds
from vaultos.gateway.attachments import NO_TEXT, save_attachment
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.chat.inbox import InboxItem
from vaultos.gateway.messages import Attachment, Incoming
from vaultos.gateway.outbox import Origin
from vaultos.profiles.profile import Profile
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.prompt import Prompt
from vaultos.tools.images import MAX_IMAGE_BYTES, is_image
from vaultos.vault.settings import local_zone, time_for_model
from vaultos.vault.vault import Vault

_MAIL = "I sent the attached message. Answer it, and do what my own words in it ask."
_UNQUOTED = "This quoted an earlier message that you are not shown. If you need it, ask for it."
_DELAYED = (
    "This was sent on {}, and reaches you late. Its words for times, such as 'tomorrow' or 'in an "
    "hour', count from then, so give tools a full date."
)
_DELAY_SECONDS = 300


def may_steer(channel: Channel, message: Incoming) -> bool:
    """Whether a message may join a running turn: it is typed text, just sent, and nothing else."""
    if _is_delayed(message):
        return False
    more = (message.attachments, message.forwarded, message.quoted, message.subject)
    return bool(message.text.strip()) and not any(more) and not channel.adapter.is_outside


def _quotation(channel: Channel, message: Incoming) -> Context:
    """What a message quotes, with what that drew on if we sent it."""
    sent = channel.sent.quoted_in(message)
    origin = (sent and sent.origin) or Origin()
    return Context("quoted", message.quoted, "", origin.sources, True, origin.session, origin.reply)


async def fetch_and_save(
    channel: Channel, profile: Profile, message: Incoming, number: int, attachment: Attachment
) -> tuple[str, bytes]:
    """Save a message's attachment in the vault, once, and return its path and bytes."""
    data = await channel.fetch(attachment)
    key = f"attach:{channel.name}:{message.chat.id}:{message.id}:{number}"
    path = await asyncio.to_thread(
        save_attachment, channel.services, channel.name, profile, attachment, data, key
    )
    return path, data


def _is_delayed(message: Incoming) -> bool:
    """Whether a message has waited, as it does while the computer sleeps."""
    return time.time() - message.time.timestamp() >= _DELAY_SECONDS


def _delay_notice(vault: Vault, message: Incoming) -> Context:
    sent = message.time.astimezone(local_zone(vault))
    return Context("notice", _DELAYED.format(time_for_model(sent)))


async def build_prompt(channel: Channel, profile: Profile, items: Sequence[InboxItem]) -> Prompt:
    """Make one prompt of these messages, saving attachments and transcribing voice messages.

    An attachment that fails is reported to the sender and the model, and the rest goes ahead.
    """
    typed: list[str] = []
    images: list[str] = []
    context: list[Context] = []
    if _is_delayed(first := items[0].message):
        context.append(await asyncio.to_thread(_delay_notice, channel.services.vault, first))
    for item in items:
        message = item.message
        words = [message.text]
        for number, attachment in enumerate(message.attachments):
            try:
                path, data = await fetch_and_save(channel, profile, message, number, attachment)
                if is_image(path) and len(data) <= MAX_IMAGE_BYTES:
                    images.append(path)
                context.append(Context("attachment", f"Saved as {path}", outside=True))
                if attachment.kind == "voice":
                    transcribe = kinds.load(kinds.TRANSCRIBE)
                    words.append(await transcribe(channel.services.config, attachment.name, data))
            except VaultosError as error:
                channel.queue_reply(item, str(error), f"attachment {number}")
                context.append(Context("notice", f"An attachment failed: {error}", outside=True))
        text = paragraphs(*words)
        if message.quoted:
            context.append(_quotation(channel, message))
        if item.progress.get("unquoted"):
            context.append(Context("notice", _UNQUOTED))
        if message.forwarded:
            context.append(Context("forwarded", text, f"From {message.forwarded}", outside=True))
        elif channel.adapter.is_outside:
            context.append(Context("mail", text, message.subject, outside=True))
            typed.append(_MAIL)
        else:
            typed.append(paragraphs(message.subject, text))
    return Prompt(paragraphs(*dict.fromkeys(typed)).strip() or NO_TEXT, images, context)
