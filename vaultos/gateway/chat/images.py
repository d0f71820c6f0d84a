"""Images that a client sends within a message, as `data:` URLs."""

import base64

from vaultos.errors import UsageError
from vaultos.gateway.messages import Attachment
from vaultos.tools.images import MAX_IMAGE_BYTES

MOST_IMAGES = 20  # in one message

_SIGNATURES = {"png": b"\x89PNG", "jpg": b"\xff\xd8\xff", "gif": b"GIF8", "webp": b"RIFF"}


def decode_image(url: str) -> Attachment:
    head, _, encoded = url.partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise UsageError("Send an image as a base64 `data:` URL. No other address is fetched.")
    try:
        data = base64.b64decode(encoded + "==")
    except ValueError as error:
        raise UsageError("An image is not valid base64.") from error
    if len(data) > MAX_IMAGE_BYTES:
        raise UsageError(f"An image is larger than {MAX_IMAGE_BYTES // 2**20} MB. Scale it down.")
    for extension, signature in _SIGNATURES.items():
        if data.startswith(signature) and (extension != "webp" or data[8:12] == b"WEBP"):
            return Attachment("image", f"Image.{extension}", size=len(data), data=data)
    raise UsageError("An image must be a PNG, JPEG, GIF or WebP.")
