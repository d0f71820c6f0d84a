"""Keeps secrets out of a reply that is shown while it is still being streamed."""

from collections.abc import Iterable


def safe_length(text: str, secrets: Iterable[str]) -> int:
    """Return how much of a redacted text may be shown. The rest could be the start of a secret."""
    length = len(text)
    for secret in secrets:
        starts = range(max(len(text) - len(secret), 0), length)
        length = next((at for at in starts if secret.startswith(text[at:])), length)
    return length
