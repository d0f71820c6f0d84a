"""The message with which a person accepts the invitation of `vaultos connect`."""

from vaultos.gateway.messages import Incoming
from vaultos.gateway.people import People
from vaultos.runtime.commands.table import split_command


def accept_invitation(people: People, message: Incoming) -> bool:
    """Pair the sender of `/start CODE`, if the code is right and they sent it in a private chat."""
    command, code = split_command(message.text)
    if command != "start" or message.group or message.forwarded:
        return False
    sender, name = message.sender, message.sender_name
    return people.accept_invitation(code.strip().upper(), sender, name, message.chat.id)
