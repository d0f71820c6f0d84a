"""The [speech] and [speech.output] tables of config.toml."""

from pydantic import Field

from vaultos.schema import Table


class SpeechSettings(Table):
    """What transcription and synthesis both have. Without a `base_url`, they run on this device."""

    base_url: str = ""
    key_env: str = ""
    model: str = ""
    timeout: float | None = Field(None, ge=0.1)

    @property
    def time_limit(self) -> float:
        """In seconds. A local model is slower, and may have to be downloaded first."""
        return self.timeout or (120 if self.base_url else 600)


class TranscriptionSettings(SpeechSettings):
    """The [speech] table."""

    language: str = ""


class SynthesisSettings(SpeechSettings):
    """The [speech.output] table."""

    voice: str = ""
    speed: float = Field(1.0, ge=0.25)
