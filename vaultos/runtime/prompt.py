"""What a turn opens with."""

from collections.abc import Sequence
from dataclasses import dataclass

from vaultos.agent.messages import Context


@dataclass(frozen=True)
class Prompt:
    """The person's words, with images in the vault and other data that goes along."""

    text: str
    images: Sequence[str] = ()
    context: Sequence[Context] = ()

    def with_attached(self, other: "Prompt") -> "Prompt":
        """With the images and context of the other, too."""
        return Prompt(self.text, (*self.images, *other.images), (*self.context, *other.context))
