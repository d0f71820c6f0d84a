"""The routes for speech: transcribing a recording, and reading a reply aloud."""

import re
import textwrap
from importlib.util import find_spec

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from vaultos import speech
from vaultos.config import Config
from vaultos.errors import MissingExtra, UsageError, VaultosError
from vaultos.gateway.cockpit.context import USE, RequestContext
from vaultos.gateway.markdown import spoken_blocks
from vaultos.gateway.services import Services
from vaultos.speech.synthesis import speak, speaking_settings

# The first part is short, so that it starts soon. Each later one is made while another plays.
_PART_SIZES = (120, 300, 700)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_EXTENSIONS = {"audio/mp4": "mp4", "audio/ogg": "ogg", "audio/wav": "wav"}


def problems(config: Config) -> dict[str, str]:
    """Return why the routes `hear` and `say` cannot work; "" for one that can."""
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


async def transcribe(services: Services, request: Request) -> Response:
    request.user.profile(services.vault, USE, request.query_params.get("profile", ""))
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    name = f"voice.{_EXTENSIONS.get(kind, 'webm')}"
    return JSONResponse(
        {"text": await speech.transcribe(services.config, name, await request.body())}
    )


async def say(context: RequestContext) -> Response:
    """Return the audio of one part of a Markdown text. A header says how many parts there are."""
    context.key.profile(context.services.vault, USE, context.text("profile"))
    if not (parts := speech_parts(context.config.redact(context.text("text")))):
        raise UsageError("That reply has no words to read aloud.")
    audio = await speak(context.config, parts[context.integer("part", 0, len(parts) - 1)])
    return Response(audio.data, media_type=audio.media_type, headers={"x-parts": str(len(parts))})


def speech_parts(markdown: str) -> list[str]:
    """Split a reply into the parts that are synthesised one at a time."""
    parts: list[str] = []
    for sentence in _SENTENCE_END.split(" ".join(spoken_blocks(markdown))):
        for piece in textwrap.wrap(sentence, _PART_SIZES[-1]):
            size = _PART_SIZES[min(len(parts), len(_PART_SIZES)) - 1]
            if parts and len(parts[-1]) + len(piece) < size:
                parts[-1] += f" {piece}"
            elif any(map(str.isalnum, piece)):
                parts.append(piece)
    return parts
