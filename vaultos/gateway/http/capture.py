"""`/v1/capture`: saves JSON, a form, plain text or a file in the vault."""

import asyncio
import base64
import hashlib
import mimetypes
import re
import secrets
from collections.abc import Mapping, Sequence
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl
from weakref import WeakValueDictionary

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from vaultos.encoding import decode
from vaultos.errors import UsageError
from vaultos.gateway import kinds
from vaultos.gateway.adapter import Link
from vaultos.gateway.capture_request import Capture, Confirmation
from vaultos.gateway.http.errors import json_object
from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.runtime.commands.command import paragraphs

MAX_FILES = 20
MAX_TEXT_LENGTH = 200_000  # characters

_TEXT_FIELDS = ("title", "text", "url")
_FIELDS = (*_TEXT_FIELDS, "id", "profile")
_FORM = "application/x-www-form-urlencoded"
_FORM_START = re.compile(rf"(?:^|&)(?:{'|'.join(_TEXT_FIELDS)})=".encode())
_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by a capture's key

Parts = tuple[list[tuple[str, Any]], list[Attachment]]


class CaptureRoute:
    """Turns each request into a Capture."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def capture(self, request: Request) -> Response:
        link, (pairs, files) = self._link, await _read(request)
        query = [pair for pair in request.query_params.multi_items() if pair[0] != "name"]
        given = _known_fields([*query, *pairs])
        named = given["profile"].strip()
        profile = await asyncio.to_thread(request.user.profile, link.hub.vault, "capture", named)
        text = paragraphs(*(given[name] for name in _TEXT_FIELDS))
        key = request.headers.get("idempotency-key") or given["id"]
        message = message_of(request.user.name or "key", key, text, files)
        confirmation = (await capture_once(link, profile, message)).text
        if request.headers.get("accept", "").startswith("text/plain"):
            return PlainTextResponse(f"{confirmation}\n")
        return JSONResponse({"id": message.id, "message": confirmation})


def message_of(sender: str, key: str, text: str, files: Sequence[Attachment] = ()) -> Incoming:
    """Make a request's message. Identical requests with one idempotency `key` get the same id."""
    if len(text) > MAX_TEXT_LENGTH:
        raise UsageError(f"The text is over {MAX_TEXT_LENGTH:,} characters. Send it as a file.")
    if len(files) > MAX_FILES:
        raise UsageError(f"Send {MAX_FILES} files at most.")
    # The id covers the content too, so that reusing a key for other text loses nothing.
    content = ((key or secrets.token_hex(16)).encode(), text.encode(), *(f.data for f in files))
    id = hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in content)).hexdigest()
    return Incoming(id[:32], sender, Chat(sender), text, attachments=tuple(files))


async def capture_once(link: Link, profile: str, message: Incoming) -> Confirmation:
    """Save a message. A repeat waits for the first, and gets the same confirmation."""
    request = Capture(link.hub, link.name, link.settings, profile, message, _data_of)
    capture = await asyncio.to_thread(kinds.load, kinds.CAPTURE)
    async with _locks.setdefault(request.key, asyncio.Lock()):
        confirmation: Confirmation = await capture(request)
    return confirmation


async def _data_of(attachment: Attachment) -> bytes:
    return attachment.data


async def _read(request: Request) -> Parts:
    """Return the body's fields and files, according to its content type."""
    header, body = Message(), await request.body()
    header["content-type"] = request.headers.get("content-type", "text/plain")
    kind, name = header.get_content_type(), request.query_params.get("name", "")
    if not body:
        return [], []
    if kind == "multipart/form-data":
        # The parser would silently drop an unfinished part.
        if (boundary := header.get_boundary()) and f"--{boundary}--".encode() not in body:
            raise UsageError("The form lacks its closing boundary. Nothing was saved.")
        return await _read_form(request)
    if name or kind not in ("application/json", "text/plain", "text/markdown", _FORM):
        return [], [_file(name, kind, body)]
    if kind == "application/json":
        return _read_json(await json_object(request))
    charset = header.get_content_charset("utf-8")
    try:
        text = decode(body, charset)
        text.encode()  # some charsets can spell half a surrogate pair
        # `curl -d TEXT` labels plain text as a form, and sends a real form's letters unescaped.
        if kind == _FORM and _FORM_START.search(body):
            return parse_qsl(text, keep_blank_values=True, encoding=charset, errors="strict"), []
    except (UnicodeError, LookupError) as error:
        raise UsageError("The body is not UTF-8 text. For a file, add ?name=FILE.") from error
    return [("text", text)], []


async def _read_form(request: Request) -> Parts:
    pairs, files = [], []
    async with request.form() as form:
        for name, value in form.multi_items():
            if not isinstance(value, UploadFile):
                pairs.append((name, value))
            elif (data := await value.read()) or value.filename:
                files.append(_file(value.filename or "", value.content_type or "", data))
    return pairs, files


def _read_json(values: Mapping[str, Any]) -> Parts:
    listed = values.get("files") or []
    try:
        files = [
            _file(
                str(each["name"]), "", base64.b64decode("".join(each["data"].split()), None, True)
            )
            for each in (listed if isinstance(listed, list) else [listed])
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError("Each of 'files' needs a 'name', and its 'data' in base64.") from error
    return [pair for pair in values.items() if pair[0] != "files"], files


def _known_fields(pairs: list[tuple[str, Any]]) -> dict[str, str]:
    """Collect the fields. An unknown one is refused, since it may hold text that would be lost."""
    given = dict.fromkeys(_FIELDS, "")
    for name, value in pairs:
        if (field := name.lower()) not in given:
            raise UsageError(f"{name[:100]!r} is not one of the fields: {', '.join(_FIELDS)}.")
        if isinstance(value, list | dict):
            raise UsageError(f"'{field}' must be text.")
        given[field] = paragraphs(given[field], "" if value is None else str(value))
    return given


def _file(name: str, media_type: str, data: bytes) -> Attachment:
    name = name or "File"
    if "." not in name:
        name += mimetypes.guess_extension(media_type) or ""
    is_audio = any((each or "").startswith("audio/") for each in (media_type, _type_of(name)))
    return Attachment("voice" if is_audio else "file", name, "", media_type, len(data), data)


def _type_of(name: str) -> str | None:
    return "audio/mp4" if name.lower().endswith(".m4a") else mimetypes.guess_type(name)[0]
