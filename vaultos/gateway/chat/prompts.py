"""Turns chat messages into what the model is shown. Only the sender's own words count as typed."""

import asyncio
from collections.abc import Sequence

from vaultos.agent.messages import Context
from vaultos.errors import VaultosError
from vaultos.gateway import kinds
from vaultos.gateway.chat.inbox import Item
from vaultos.gateway.chat.queues import Line
from vaultos.gateway.hub import Hub
from vaultos.gateway.messages import Attachment, Incoming
from vaultos.profiles.profile import Profile
from vaultos.runtime.commands.command import paragraphs
from vaultos.runtime.prompt import Prompt
from vaultos.tools.images import MAX_IMAGE_BYTES, is_image
from vaultos.vault import paths
from vaultos.vault.edits import checks
from vaultos.vault.edits.attachments import attachment_path
from vaultos.vault.edits.plan import Action, Change, Plan
from vaultos.vault.journal import Journal, Turn

ATTACHED = "See what I attached."  # stands for a message that has no words

_MAIL = "I sent the attached message. Answer it, and do what my own words in it ask."


def is_plain(line: Line, message: Incoming) -> bool:
    """Whether its text is all there is to it, as that of a message that steers a turn must be."""
    more = (message.attachments, message.forwarded, message.quoted, message.subject)
    return bool(message.text.strip()) and not any(more) and not line.adapter.is_outside


async def prompt_of(line: Line, profile: Profile, items: Sequence[Item]) -> Prompt:
    """An attachment that fails is named to the sender and the model, and the rest goes ahead."""
    typed: list[str] = []
    images: list[str] = []
    context: list[Context] = []
    for item in items:
        message = item.message
        words = [message.text]
        for number, attachment in enumerate(message.attachments):
            try:
                data = await line.fetch(attachment)
                key = f"attach:{line.name}:{message.chat.id}:{message.id}:{number}"
                path = await asyncio.to_thread(
                    save_attachment, line.hub, line.name, profile, attachment, data, key
                )
                if is_image(path) and len(data) <= MAX_IMAGE_BYTES:
                    images.append(path)
                context.append(Context("attachment", f"Saved as {path}", outside=True))
                if attachment.kind == "voice":
                    transcribe = kinds.load(kinds.TRANSCRIBE)
                    words.append(await transcribe(line.hub.config, attachment.name, data))
            except VaultosError as error:
                line.tell(item, str(error), f"attachment {number}")
                context.append(Context("notice", f"An attachment failed: {error}", outside=True))
        text = paragraphs(*words)
        if message.quoted:
            context.append(Context("quoted", message.quoted, outside=True))
        if message.forwarded:
            context.append(Context("forwarded", text, f"From {message.forwarded}", outside=True))
        elif line.adapter.is_outside:
            context.append(Context("mail", text, message.subject, outside=True))
            typed.append(_MAIL)
        else:
            typed.append(paragraphs(message.subject, text))
    return Prompt(paragraphs(*dict.fromkeys(typed)).strip() or ATTACHED, images, context)


def save_attachment(
    hub: Hub, door: str, profile: Profile, attachment: Attachment, data: bytes, key: str
) -> str:
    """Where Obsidian keeps attachments, or in the profile's folder if it may not read there."""
    vault, data = hub.vault, hub.config.secrets.redact_file(data)

    def plan() -> Plan:
        path = attachment_path(vault, hub.config.redact(attachment.name))
        if not profile.scope.permits_reading(path):
            path = f"{profile.folder}/Attachments/{paths.name_of(path)}"
        path = checks.new_path(vault, path)
        checks.check_size(path, data)
        return Plan(Action.ATTACH.summary(path), (Change(path, None, data),))

    turn = Turn(f"Attachment from {door}", "capture", profile.name)
    written = Journal(vault, hub.config).perform(plan, turn, key)
    return Action.ATTACH.subject(written.summary)
