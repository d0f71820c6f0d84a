"""What a turn opens with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vaultos.agent.messages import Context


@dataclass(frozen=True)
class Prompt:
    """The person's words, with images in the vault and other data that goes along."""

    text: str
    images: Sequence[str] = ()
    context: Sequence[Context] = ()
    typed: bool = True  # False if the person did not write `text`

    def with_attached(self, other: "Prompt") -> "Prompt":
        """With the images and context of the other, too."""
        return replace(
            self, images=(*self.images, *other.images), context=(*self.context, *other.context)
        )
