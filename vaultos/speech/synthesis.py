"""Text to speech, as [speech.output] in config.toml says: Piper on this device, or an endpoint."""

import asyncio
from dataclasses import dataclass
from importlib.util import find_spec

from vaultos.config import Config
from vaultos.errors import MissingExtra, UsageError, VaultosError
from vaultos.fields import Fields
from vaultos.speech import piper_voice, remote

MAX_CHARACTERS = 4000  # OpenAI's endpoint takes no more at once


@dataclass(frozen=True)
class Audio:
    data: bytes
    media_type: str


def speaking_settings(config: Config) -> Fields:
    """Raises if nothing here can speak."""
    settings = config.settings.table("speech").table("output")
    if not settings.flag("enabled", True):
        raise VaultosError(f"Speaking is turned off by 'enabled' in {settings.where}.")
    if not settings.text("base_url") and not find_spec("piper"):
        raise MissingExtra("Speaking on this device", "piper")
    return settings


async def speak(config: Config, text: str) -> Audio:
    """`text` is plain words. Every failure is a VaultosError."""
    settings, text = speaking_settings(config), " ".join(config.redact(text).split())
    if not any(map(str.isalnum, text)) or len(text) > MAX_CHARACTERS:
        raise UsageError(f"Give some words to say, in {MAX_CHARACTERS:,} characters at most.")
    is_remote = bool(settings.text("base_url"))
    seconds = settings.number("timeout", minimum=0.1) or (120 if is_remote else 600)
    speed = settings.number("speed", minimum=0.25) or 1.0
    try:
        async with asyncio.timeout(seconds):
            if is_remote:
                return Audio(await remote.speak(config, settings, text, speed), "audio/mpeg")
            return Audio(await piper_voice.speak(settings, text, speed), "audio/wav")
    except TimeoutError as error:
        raise VaultosError(
            f"Speaking took more than {seconds:g} s. Raise 'timeout' in {settings.where}."
        ) from error
