"""Hearing a recording, and saying a reply."""

import re
import textwrap
from importlib.util import find_spec

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from vaultos import speech
from vaultos.config import Config
from vaultos.errors import MissingExtra, UsageError, VaultosError
from vaultos.gateway.cockpit.context import USE, Desk
from vaultos.gateway.cockpit.markdown import spoken
from vaultos.gateway.hub import Hub
from vaultos.speech.synthesis import speak, speaking_settings

# The first part is short, so that it starts soon. Each later one is made while another plays.
_PART_SIZES = (120, 300, 700)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_EXTENSIONS = {"audio/mp4": "mp4", "audio/ogg": "ogg", "audio/wav": "wav"}


def problems(config: Config) -> dict[str, str]:
    """Why the page cannot `hear` or `say`; empty for what works."""
    found = {"hear": "", "say": ""}
    if not speech.is_enabled(config):
        found["hear"] = f"Transcription is turned off by 'enabled' in [speech] of {config.path}."
    elif not config.settings.table("speech").text("base_url") and not find_spec("faster_whisper"):
        found["hear"] = str(MissingExtra("Transcribing on this device", "voice"))
    try:
        speaking_settings(config)
    except VaultosError as error:
        found["say"] = str(error)
    return found


async def hear(hub: Hub, request: Request) -> Response:
    request.user.profile(hub.vault, USE, request.query_params.get("profile", ""))
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    name = f"voice.{_EXTENSIONS.get(kind, 'webm')}"
    return JSONResponse({"text": await speech.transcribe(hub.config, name, await request.body())})


async def say(desk: Desk) -> Response:
    """One part of a Markdown text. A header says how many there are."""
    desk.key.profile(desk.hub.vault, USE, desk.text("profile"))
    if not (parts := parts_of(desk.config.redact(desk.text("text")))):
        raise UsageError("That reply has no words to read aloud.")
    audio = await speak(desk.config, parts[desk.count("part", 0, len(parts) - 1)])
    return Response(audio.data, media_type=audio.media_type, headers={"x-parts": str(len(parts))})


def parts_of(markdown: str) -> list[str]:
    parts: list[str] = []
    for sentence in _SENTENCE_END.split(" ".join(spoken(markdown))):
        for piece in textwrap.wrap(sentence, _PART_SIZES[-1]):
            room = _PART_SIZES[min(len(parts), len(_PART_SIZES)) - 1]
            if parts and len(parts[-1]) + len(piece) < room:
                parts[-1] += f" {piece}"
            elif any(map(str.isalnum, piece)):
                parts.append(piece)
    return parts
