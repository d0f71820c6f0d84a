"""Reads an editor's prompt.

Its attachments are outside text, and must be in the profile's scope.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname
from uuid import uuid4

from acp import schema

from vaultos.agent.messages import Context
from vaultos.errors import Forbidden, UsageError, VaultosError
from vaultos.gateway.acp import agent_client
from vaultos.gateway.acp.agent_client import Block, Message
from vaultos.gateway.attachments import decode_image, save_attachment
from vaultos.gateway.editor import EditorFiles, open_note_name
from vaultos.gateway.services import Services
from vaultos.profiles.profile import Profile
from vaultos.runtime.commands.command import code
from vaultos.runtime.prompt import Prompt
from vaultos.tools.images import is_image, read_image
from vaultos.vault import symlinks

DOOR = "acp"

_MAX_CANDIDATES = 20


def read_prompt(
    services: Services, profile: Profile, blocks: Sequence[Block], client: str = ""
) -> tuple[Prompt, list[str]]:
    """Return the prompt, with a placeholder for each attachment, and why any was left out."""
    is_plugin = client == agent_client.NAME
    message = agent_client.split_message(blocks) if is_plugin else Message(list(blocks))
    reader, typed, number, follows_text = _AttachmentReader(services, profile), "", 0, False
    for block in message.blocks:
        if isinstance(block, schema.TextContentBlock):
            typed += "\n" * follows_text + block.text
            follows_text = True
            continue
        number, follows_text = number + 1, False
        mark = f"attachment {number}" + ("" if reader.attach(block, number) else ", left out")
        typed += " " * bool(typed[-1:].strip()) + f"({mark})"
    for position, (note, remark) in enumerate(message.notes, number + 1):
        reader.attach(note, position, remark)
    if message.open_note:
        reader.name_open_note(message.open_note)
    if message.hints:
        reader.context.append(Context("editor", "\n".join(message.hints)))
    return Prompt(typed, reader.images, reader.context), reader.left_out


class _AttachmentReader:
    """Reads attachments by their URIs, and refuses those that the profile may not read."""

    def __init__(self, services: Services, profile: Profile) -> None:
        self._services, self._profile = services, profile
        self._vault = services.vault.scoped(profile.scope)
        self._files = EditorFiles(self._vault, profile.name)
        self.images: list[str] = []
        self.context: list[Context] = []
        self.left_out: list[str] = []

    def attach(self, block: Block, number: int, remark: str = "") -> bool:
        """Add an attachment to the context, or note why not. Returns whether it was added."""
        uri = _uri_of(block)
        try:
            text, source, image = self.read(block)
        except (VaultosError, OSError, ValueError) as error:
            self._leave_out(uri or f"attachment {number}", error)
            return False
        label = f"Attachment {number}: {source or uri[:300] or image}{remark}"
        sources = (source,) if source else ()
        self.context.append(Context("attachment", text, label, sources, outside=True))
        self.images += [image] if image else []
        return True

    def name_open_note(self, uri: str) -> None:
        """Add the path of the note that is open in the editor, without its text."""
        try:
            _, source = self._locate(uri)
        except (VaultosError, OSError, ValueError) as error:
            self._leave_out(uri, error)
            return
        if source:
            self.context.append(open_note_name(source))

    def _leave_out(self, uri: str, error: Exception) -> None:
        name = code(uri.rpartition("/")[2][:100] or uri[:100])
        self.left_out.append(f"{name} was left out. {error}")

    def _locate(self, uri: str) -> tuple[list[str], str]:
        """Return a URI's paths in the vault, and the one that is a readable file, if any."""
        vault_paths = self._vault_paths(uri)
        for path in vault_paths:
            self._files.check(path)
        return vault_paths, next(filter(self._vault.can_read, vault_paths), "")

    def read(self, block: Block) -> tuple[str, str, str]:
        """Return an attachment's text, its path in the vault, and the path of its image."""
        uri = _uri_of(block)
        vault_paths, source = self._locate(uri)
        sent = block.resource if isinstance(block, schema.EmbeddedResourceContentBlock) else block
        if isinstance(sent, schema.TextResourceContents):
            if vault_paths:
                self._files.check_unsaved(sent.text)
            return sent.text, source, ""
        if is_image(source):
            return "An image.", source, read_image(self._vault, source).path
        if isinstance(sent, schema.ImageContentBlock):
            return "An image.", "", self._save(sent.data)
        if isinstance(sent, schema.BlobResourceContents) and _is_image_blob(sent):
            return "An image.", "", self._save(sent.blob)
        if isinstance(sent, schema.ResourceContentBlock):
            return self._read_link(uri, vault_paths, source), source, ""
        raise UsageError("Only text and images can be attached.")

    def _read_link(self, uri: str, vault_paths: list[str], source: str) -> str:
        if source:
            return self._files.text(source)
        if vault_paths and self._vault.locate(vault_paths[0]).is_dir():
            return f"The folder /{vault_paths[0]} of the vault."
        if urlsplit(uri).scheme == "file":
            raise Forbidden("A link is opened only if it names a file in the vault.")
        return "An address, which has not been opened."

    def _vault_paths(self, uri: str) -> list[str]:
        """Return a URI's paths in the vault, as given and through symlinks; none if outside."""
        found = []
        for given in _candidate_files(uri):
            real = Path(os.path.realpath(given))
            inside = [path for file in (given, real) for path in self._in_vault(file)]
            found += inside or symlinks.paths_of(self._services.vault, real)
        return list(dict.fromkeys("" if path == "." else path for path in found))

    def _in_vault(self, file: Path) -> list[str]:
        root = self._vault.root  # which may be spelt in another way
        roots = (
            each for each in (file, *file.parents) if os.path.isdir(each) and each.samefile(root)
        )
        return [self._vault.path_of(root / file.relative_to(each)) for each in roots]

    def _save(self, encoded: str) -> str:
        image, key = decode_image(f"data:;base64,{encoded}"), f"attach:{DOOR}:{uuid4().hex}"
        return save_attachment(self._services, DOOR, self._profile, image, image.data, key)


def _candidate_files(uri: str) -> list[Path]:
    """Return the files that a URI could mean.

    Editors differ in what they escape, so a `?`, `#` or `%` may be part of the name. These are the
    candidates that exist, longest first, or all of them if none does.
    """
    if not (found := re.fullmatch(r"(?is)file:(?://[^/]*)?(.*)|(/.*)", uri)):
        return []
    text = found[1] or found[2] or "/"
    ends = [len(text), *(mark.start() for mark in re.finditer("[?#]", text))]
    candidates = (
        url2pathname(spelling.replace("?", "%3F").replace("#", "%23"))
        for end in sorted(ends[:_MAX_CANDIDATES], reverse=True)
        for spelling in (text[:end], text[:end].replace("%", "%25"))
    )
    files = [Path(os.path.abspath(each)) for each in dict.fromkeys(candidates)]
    return list(filter(os.path.isfile, files)) or files[::-1]


def _is_image_blob(blob: schema.BlobResourceContents) -> bool:
    return (blob.mime_type or "").startswith("image/") or is_image(blob.uri)


def _uri_of(block: Block) -> str:
    if isinstance(block, schema.EmbeddedResourceContentBlock):
        return block.resource.uri
    return getattr(block, "uri", None) or ""
