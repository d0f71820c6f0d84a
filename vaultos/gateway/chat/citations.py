"""Buttons that open the notes which a message cites.

Telegram refuses obsidian:// in links and in buttons, so a tap has the note sent to the chat.
"""

import hashlib
import secrets
from contextlib import suppress

from vaultos.errors import NotFound, VaultosError
from vaultos.gateway.chat.addressing import allowed_profiles
from vaultos.gateway.chat.channel import Channel
from vaultos.gateway.messages import Button, Chat, OutgoingFile
from vaultos.gateway.outbox import Origin, QueuedMessage
from vaultos.profiles.profile import for_group, load_profile
from vaultos.runtime.answer import check_citations
from vaultos.runtime.commands.command import escaped, paragraphs
from vaultos.tools.files import read_sendable
from vaultos.vault import paths
from vaultos.vault.syntax.blocks import fenced
from vaultos.vault.syntax.note import Note
from vaultos.vault.vault import Vault

PREFIX = "note:"  # of a button's data
MAX_BUTTONS = 6
MAX_SHOWN_BYTES = 8000  # a longer note comes as a file

_LABEL_LENGTH = 48
_GONE = "That note is gone, or can no longer be opened here."


def buttons_for(channel: Channel, queued: QueuedMessage) -> tuple[Button, ...]:
    """Return a button for each of the first notes and sections that a message cites."""
    chat, buttons = queued.chat.id, []
    with suppress(VaultosError):  # the message goes in any case
        citations = check_citations(_vault_of(channel, queued.profile, chat), queued.text)
        cited = dict.fromkeys((c.path, c.heading * c.resolved) for c in citations if c.path)
        for path, subpath in list(cited)[:MAX_BUTTONS]:
            row = (channel.name, chat, queued.profile, path, subpath)
            id = hashlib.sha256(repr(row).encode()).hexdigest()[:32]
            channel.services.store.run(
                "REPLACE INTO cited (id, gateway, chat, profile, path, subpath) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                *(id, *row),
            )
            label = channel.redact(_title(path, subpath))
            label = label[:_LABEL_LENGTH] + "…" * bool(label[_LABEL_LENGTH:])
            buttons.append(Button(f"📄 {label}", PREFIX + id))
    return tuple(buttons)


def open_cited(channel: Channel, sender: str, chat: Chat, data: str) -> str:
    """Queue the note of a button that an allowed person has pressed. Return what to tell them."""
    sql = "SELECT chat, profile, path, subpath FROM cited WHERE gateway = ? AND id = ?"
    if not (rows := channel.services.store.run(sql, channel.name, data.removeprefix(PREFIX))):
        return _GONE
    cited_in, profile, path, subpath = rows[0]
    is_own_chat = channel.people.person_in(chat.id) == sender  # a group must not get the note
    try:
        if not _may_open(channel, sender, profile):
            return _GONE
        vault = _vault_of(channel, profile, cited_in)
        _queue(channel, chat if is_own_chat else Chat(sender), profile, vault, path, subpath)
    except NotFound:  # a hidden note must look like a missing one
        return _GONE
    except VaultosError as error:
        return channel.redact(str(error))
    return "Opening…" if is_own_chat else "It comes in your private chat with me."


def _may_open(channel: Channel, sender: str, profile: str) -> bool:
    """Whether this person can talk to the profile, or is the owner to whom it reports here."""
    if profile in allowed_profiles(channel):
        return True
    reports_here = channel.name in channel.services.delivery(profile).owner_chats()
    return reports_here and channel.people.is_owner(sender)


def _vault_of(channel: Channel, name: str, chat: str) -> Vault:
    """Return the vault as the profile may see it now, in this chat."""
    vault, people = channel.services.vault, channel.people
    profile = load_profile(vault, channel.services.config, name)
    has_memory = people.allows_memory(chat, people.is_group(chat))
    return vault.scoped((profile if has_memory else for_group(profile)).scope)


def _queue(
    channel: Channel, chat: Chat, profile: str, vault: Vault, path: str, subpath: str
) -> None:
    if not vault.can_read(path):
        path = vault.find(paths.name_of(path))  # it may have been moved
    if not (subpath and paths.is_note(path) and vault.read(path).find_lines(subpath)):
        subpath = ""
    file = read_sendable(vault, channel.services.config, path, subpath)
    key = f"cited:{secrets.token_hex(8)}"
    if not paths.is_note(path) or len(file.data) > MAX_SHOWN_BYTES:
        channel.outbox.add_file(chat, OutgoingFile(file.name, file.data), key, profile=profile)
        return
    note = Note.from_bytes(path, file.data)
    properties = note.text[: note.front_matter.body_start].strip().strip("-").strip()
    title = f"**{escaped(_title(path, subpath))}**"
    text = paragraphs(title, properties and fenced(properties, "yaml"), note.body)
    channel.outbox.add(chat, channel.redact(text), key, profile=profile, origin=Origin((path,)))


def _title(path: str, subpath: str) -> str:
    name = paths.without_md(paths.name_of(path))
    return f"{name} › {subpath}" if subpath else name
