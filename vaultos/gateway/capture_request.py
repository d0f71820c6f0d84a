"""The interface between gateways and the capture package: a request, and its results.

That package is a layer above this one, so gateways load these functions through `kinds`:

`async def capture(request: Capture) -> Confirmation`
    Called for each message in `mode = "capture"` and for `/note`, in order for each chat, and for
    each edit of such a message. It returns once the words are on disk, and only then is
    the sender told. After a crash it is called again with the same `key`, and must not write twice.
    If it raises, the sender is told, later messages go ahead, and it is tried again later (but not
    after a UsageError or Undeliverable). Blocking work belongs in a thread.

`async def transcribe(config: Config, name: str, data: bytes) -> str`
    Transcribes a voice message in a chat. It raises a VaultosError if it has no way to do so.

`def restore_offered(services: Services, gateway: str, everything: bool) -> str`
    Puts lost captures back for `/restore`, and returns the reply. It blocks.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from vaultos.errors import VaultosError
from vaultos.fields import Fields
from vaultos.gateway.messages import Attachment, Incoming
from vaultos.gateway.services import Services


class Unfinished(VaultosError):
    """The capture is saved, but its recording is not transcribed yet. A retry may add the text.

    The exception's message is the confirmation for the sender.
    """


@dataclass(frozen=True)
class Confirmation:
    """What the sender is told once a capture is on disk."""

    text: str  # Markdown; empty if there is nothing to tell
    is_receipt: bool = False  # it says where the capture was saved, and nothing more
    path: str = ""  # of the note that holds it
    turn: str = ""  # its id in the history, by which it is undone


@dataclass(frozen=True)
class Capture:
    """A request to save one message in the vault."""

    services: Services
    gateway: str
    settings: Fields  # its [gateways.NAME]
    profile: str
    message: Incoming  # without a leading /note
    fetch: Callable[[Attachment], Awaitable[bytes]]  # it has retried; failure is a VaultosError
    # Called once the words have their place in the note. Later messages need not wait for the rest.
    placed: Callable[[], None] = lambda: None
    can_repeat: bool = False  # whether the caller handles Unfinished by trying again

    @property
    def key(self) -> str:
        """The idempotency key of this message, or of this edit, for `Journal.perform`."""
        return f"{self.gateway}:{self.message.chat.id}:{self.message.id}"

    @property
    def original_key(self) -> str:
        """The `key` of the message as first sent."""
        return f"{self.gateway}:{self.message.chat.id}:{self.message.edit_of or self.message.id}"
