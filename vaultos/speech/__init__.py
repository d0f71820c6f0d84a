"""Speech to text, as [speech] in config.toml says: Whisper on this device, or an endpoint."""

import asyncio
from importlib.util import find_spec

from vaultos.config import Config
from vaultos.errors import MissingExtra, VaultosError

MAX_AUDIO_BYTES = 25 * 2**20


def is_enabled(config: Config) -> bool:
    return config.settings.table("speech").flag("enabled", True)


async def transcribe(config: Config, name: str, audio: bytes) -> str:
    """The recording's words; empty if none were heard. Every failure is a VaultosError."""
    # Late, because every capture imports this package, and httpx2 is slow to import.
    from vaultos.speech import remote, whisper
    from vaultos.speech.settings import TranscriptionSettings

    table = config.settings.table("speech")
    if not is_enabled(config):
        raise VaultosError(f"Transcription is turned off by 'enabled' in {table.where}.")
    if not audio or len(audio) > MAX_AUDIO_BYTES:
        raise VaultosError(f"The recording is empty, or larger than {MAX_AUDIO_BYTES // 2**20} MB.")
    settings = TranscriptionSettings.read(table)
    if not settings.base_url and not find_spec("faster_whisper"):
        raise MissingExtra("Transcribing on this device", "voice")
    try:
        async with asyncio.timeout(settings.time_limit):
            if settings.base_url:
                words = await remote.transcribe(config, settings, name, audio)
            else:
                words = await whisper.transcribe(settings, audio)
    except TimeoutError as error:
        raise VaultosError(
            f"Transcribing took more than {settings.time_limit:g} s. "
            f"Choose a smaller model, or raise 'timeout' in {settings.where}."
        ) from error
    return " ".join(words.split())
