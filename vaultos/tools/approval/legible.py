"""Makes invisible characters visible, so that a person sees exactly what they approve."""

import re

# Control codes, and marks that are invisible or show a line in another order than it is written.
_DECEPTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)


def legible(text: str) -> str:
    """The text with each control or direction character written as <U+XXXX>."""
    return _DECEPTIVE.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)
