"""Text to speech with Piper, in a child process that reads text and prints a sound file."""

import io
import re
import sys
import wave
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from vaultos.child import run_python

if TYPE_CHECKING:  # the child process needs no pydantic
    from vaultos.speech.settings import SynthesisSettings

DEFAULT_VOICE = "en_US-ljspeech-medium"

_REPOSITORY = "rhasspy/piper-voices"
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_HUB_SECONDS = 15


async def speak(settings: "SynthesisSettings", text: str, container: str) -> bytes:
    """The text as a "wav" or an "ogg" file."""
    voice = settings.voice or DEFAULT_VOICE
    if not (_NAME.fullmatch(voice) or voice.endswith(".onnx")):
        settings.refuse("voice", f"a name such as {DEFAULT_VOICE}, or an .onnx file")
    arguments = ("-m", __name__, voice, str(settings.speed), container)
    return await run_python("Piper", arguments, text.encode(errors="replace"))


def _file(voice: str, ending: str) -> str:
    if not (parts := _NAME.fullmatch(voice)):
        return str(Path(voice.removesuffix(".onnx") + ending).expanduser())
    import huggingface_hub as hub

    locale, language, speaker, quality = parts.groups()
    name = f"{language}/{locale}/{speaker}/{quality}/{voice}{ending}"
    if isinstance(cached := hub.try_to_load_from_cache(_REPOSITORY, name), str):
        return cached
    # A download retries for minutes, so first ask once whether the hub answers.
    hub.get_hf_file_metadata(hub.hf_hub_url(_REPOSITORY, name), timeout=_HUB_SECONDS)
    return str(hub.hf_hub_download(_REPOSITORY, name))


def _as_opus(wav: bytes) -> bytes:
    import av

    packed = io.BytesIO()
    with av.open(io.BytesIO(wav), "r") as source, av.open(packed, "w", "ogg") as ogg:
        stream = ogg.add_stream("libopus", 48_000, layout="mono", bit_rate=32_000)
        for frame in chain(source.decode(audio=0), [None]):  # None flushes the encoder
            ogg.mux(stream.encode(frame))
    return packed.getvalue()


def _main(name: str, speed: str, container: str) -> None:
    from piper import PiperVoice, SynthesisConfig

    try:
        voice = PiperVoice.load(_file(name, ".onnx"), _file(name, ".onnx.json"))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        sys.exit(f"Cannot load the voice '{name}'. Check 'voice' in [speech.output]. {cause}")
    pace = SynthesisConfig(length_scale=voice.config.length_scale / float(speed))
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, voice.config.sample_rate, 0, "NONE", ""))
        for sentence in voice.synthesize(sys.stdin.buffer.read().decode(), pace):
            file.writeframes(sentence.audio_int16_bytes)
            file.writeframes(bytes(2 * (voice.config.sample_rate // 5)))  # 0.2 s between sentences
    sys.stdout.buffer.write(_as_opus(sound.getvalue()) if container == "ogg" else sound.getvalue())


if __name__ == "__main__":
    _main(*sys.argv[1:])
