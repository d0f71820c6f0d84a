"""Text to speech, as [speech.output] in config.toml says: Piper on this device, or an endpoint."""

import asyncio
from dataclasses import dataclass
from importlib.util import find_spec

from vaultos.config import Config
from vaultos.errors import MissingExtra, UsageError, VaultosError
from vaultos.speech import piper_voice, remote
from vaultos.speech.settings import SynthesisSettings

MAX_CHARACTERS = 4000  # OpenAI's endpoint takes no more at once


@dataclass(frozen=True)
class Audio:
    """Synthesised speech."""

    data: bytes
    media_type: str


def speaking_settings(config: Config) -> SynthesisSettings:
    """The [speech.output] table. Raises if speaking is turned off, or its extra is missing."""
    table = config.settings.table("speech").table("output")
    if not table.flag("enabled", True):
        raise VaultosError(f"Speaking is turned off by 'enabled' in {table.where}.")
    settings = SynthesisSettings.read(table)
    if not settings.base_url and not find_spec("piper"):
        raise MissingExtra("Speaking on this device", "piper")
    return settings


async def speak(config: Config, text: str, compressed: bool = False) -> Audio:
    """Say plain text, without secrets. Every failure is a VaultosError.

    An endpoint gives MP3. Piper gives WAV, or Ogg Opus if it is to be `compressed`.
    """
    settings, text = speaking_settings(config), " ".join(config.redact(text).split())
    if not any(map(str.isalnum, text)) or len(text) > MAX_CHARACTERS:
        raise UsageError(f"Give some words to say, in {MAX_CHARACTERS:,} characters at most.")
    try:
        async with asyncio.timeout(settings.time_limit):
            if settings.base_url:
                return Audio(await remote.speak(config, settings, text), "audio/mpeg")
            container = "ogg" if compressed else "wav"
            return Audio(await piper_voice.speak(settings, text, container), f"audio/{container}")
    except TimeoutError as error:
        raise VaultosError(
            f"Speaking took more than {settings.time_limit:g} s. "
            f"Raise 'timeout' in {settings.where}."
        ) from error
