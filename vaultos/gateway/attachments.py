"""Attachments that come with a message: decoding images, and saving files in the vault."""

import base64

from vaultos.errors import UsageError
from vaultos.gateway.messages import Attachment
from vaultos.gateway.services import Services
from vaultos.profiles.profile import Profile
from vaultos.tools.images import MAX_IMAGE_BYTES
from vaultos.vault import paths
from vaultos.vault.edits.attachments import attach_at, attachment_path
from vaultos.vault.edits.plan import Action, Plan
from vaultos.vault.journal import Journal, Turn

MAX_IMAGES = 20  # in one message
NO_TEXT = "See what I attached."  # stands for a message that has only attachments

_SIGNATURES = {"png": b"\x89PNG", "jpg": b"\xff\xd8\xff", "gif": b"GIF8", "webp": b"RIFF"}


def decode_image(url: str) -> Attachment:
    """Decode an image that a client sent as a base64 `data:` URL."""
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


def save_attachment(
    services: Services, door: str, profile: Profile, attachment: Attachment, data: bytes, key: str
) -> str:
    """Save an attachment in the vault, once for each `key`, and return its path.

    It goes where Obsidian keeps attachments, or in the profile's folder if the profile may not read
    there.
    """
    vault, data = services.vault, services.config.secrets.redact_file(data)

    def plan() -> Plan:
        path = attachment_path(vault, services.config.redact(attachment.name))
        if not profile.scope.permits_reading(path):
            path = f"{profile.folder}/Attachments/{paths.name_of(path)}"
        return attach_at(vault, path, data)

    turn = Turn(f"Attachment from {door}", "capture", profile.name)
    written = Journal(vault, services.config).perform(plan, turn, key)
    return Action.ATTACH.subject(written.summary)
