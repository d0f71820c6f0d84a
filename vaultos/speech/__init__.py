"""Speech to text, as [speech] in config.toml says: Whisper on this device, or an endpoint."""

import asyncio
from importlib.util import find_spec

from vaultos.config import Config
from vaultos.errors import MissingExtra, VaultosError

MAX_AUDIO_BYTES = 25 * 2**20


def is_enabled(config: Config) -> bool:
    return config.settings.table("speech").flag("enabled", True)


async def transcribe(config: Config, name: str, audio: bytes) -> str:
    """The words, as plain text; empty if none were heard. Every failure is a VaultosError."""
    from vaultos.speech import remote, whisper

    settings = config.settings.table("speech")
    if not is_enabled(config):
        raise VaultosError(f"Transcription is turned off by 'enabled' in {settings.where}.")
    if not audio or len(audio) > MAX_AUDIO_BYTES:
        raise VaultosError(f"The recording is empty, or larger than {MAX_AUDIO_BYTES // 2**20} MB.")
    is_remote = bool(settings.text("base_url"))
    if not is_remote and not find_spec("faster_whisper"):
        raise MissingExtra("Transcribing on this device", "voice")
    seconds = settings.number("timeout", minimum=0.1) or (120 if is_remote else 600)
    try:
        async with asyncio.timeout(seconds):
            if is_remote:
                words = await remote.transcribe(config, settings, name, audio)
            else:
                words = await whisper.transcribe(settings, audio)
    except TimeoutError as error:
        raise VaultosError(
            f"Transcribing took more than {seconds:g} s. "
            f"Choose a smaller model, or raise 'timeout' in {settings.where}."
        ) from error
    return " ".join(words.split())
