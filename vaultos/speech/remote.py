"""Transcription and synthesis by a server with OpenAI's /audio routes."""

from pathlib import PurePosixPath
from typing import Any

import httpx2

from vaultos.config import Config
from vaultos.errors import ConfigError, VaultosError
from vaultos.speech.settings import SpeechSettings, SynthesisSettings, TranscriptionSettings

# Endpoints tell the format by the extension, and know fewer than there are.
_EXTENSIONS = {".opus": ".ogg", ".oga": ".ogg", "": ".ogg"}


async def _post(
    config: Config, settings: SpeechSettings, route: str, **body: Any
) -> httpx2.Response:
    base_url = settings.base_url.rstrip("/")
    if not base_url.startswith(("http://", "https://")):
        settings.refuse("base_url", "an http:// or https:// address")
    headers = _key_headers(config, settings)
    try:
        async with httpx2.AsyncClient(timeout=None, headers=headers) as client:
            return await client.post(base_url + route, **body)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = config.redact(str(error) or type(error).__name__)
        raise VaultosError(f"The endpoint in {settings.where} did not answer: {cause}") from error


def _unusable_response(
    what: str, config: Config, settings: SpeechSettings, response: httpx2.Response
) -> VaultosError:
    said = " ".join(config.redact(response.text).split())[:200]
    return VaultosError(
        f"The endpoint in {settings.where} gave no {what} ({response.status_code}): {said}"
    )


def _key_headers(config: Config, settings: SpeechSettings) -> dict[str, str]:
    if not (variable := settings.key_env):
        return {}
    key = config.secret(variable)
    if not key or not (key.isascii() and key.isprintable()):
        # The setting may hold the key itself, so it is not shown.
        raise ConfigError(
            f"{settings.where}: 'key_env' must name a variable that holds the key, "
            f"in the environment or in {config.env_path}."
        )
    return {"Authorization": f"Bearer {key}"}


async def transcribe(
    config: Config, settings: TranscriptionSettings, name: str, audio: bytes
) -> str:
    extension = PurePosixPath(name.lower()).suffix
    file = ("voice" + _EXTENSIONS.get(extension, extension), audio)
    language = settings.language.lower()
    form = {"model": settings.model or "whisper-1", "language": language}
    data = {key: value for key, value in form.items() if value}
    route = "/audio/transcriptions"
    response = await _post(config, settings, route, data=data, files={"file": file})
    try:
        if response.is_success and isinstance(words := response.json()["text"], str):
            return words
    except (ValueError, KeyError, TypeError):
        pass
    raise _unusable_response("transcript", config, settings, response)


async def speak(config: Config, settings: SynthesisSettings, text: str) -> bytes:
    body = {
        "model": settings.model or "tts-1",
        "voice": settings.voice or "alloy",
        "input": text,
        "speed": settings.speed,
        "response_format": "mp3",
    }
    response = await _post(config, settings, "/audio/speech", json=body)
    is_text = response.headers.get("content-type", "").startswith(("text/", "application/json"))
    if response.is_success and response.content and not is_text:
        return response.content
    raise _unusable_response("audio", config, settings, response)
