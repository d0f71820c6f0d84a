"""Reads images from the vault, in the formats that every provider accepts."""

from vaultos.agent.messages import Image
from vaultos.errors import Unreadable
from vaultos.vault.vault import Vault

MAX_IMAGE_BYTES = 5 * 2**20
MEDIA_TYPES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
}


def is_image(path: str) -> bool:
    return _extension(path) in MEDIA_TYPES


def read_image(vault: Vault, path: str) -> Image:
    if not is_image(path):
        raise Unreadable(f"A model cannot look at {path}. It takes {', '.join(MEDIA_TYPES)}.")
    return Image(path, MEDIA_TYPES[_extension(path)], vault.read_bytes(path, MAX_IMAGE_BYTES))


def _extension(path: str) -> str:
    return path.rpartition(".")[2].lower()
