"""Whisper on this device, in a process of its own that reads audio and prints the words.

So the model takes no memory between recordings, can be stopped at once, and cannot crash `serve`.
"""

import asyncio
import io
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from vaultos.child import run_python
from vaultos.errors import Unreadable, VaultosError
from vaultos.fields import Fields

DEFAULT_MODEL = "base"

_DAMAGED = "The recording is damaged, or is no audio."
_one_at_a_time: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


async def transcribe(settings: Fields, audio: bytes) -> str:
    arguments = (settings.text("model", DEFAULT_MODEL), settings.text("language").lower())
    async with _one_at_a_time.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        try:
            output = await run_python("Whisper", ("-m", __name__, *arguments), audio)
        except VaultosError as error:
            if str(error) == _DAMAGED:
                raise Unreadable(_DAMAGED) from error
            raise
    return str(json.loads(output))


def _load(model: str) -> Any:
    from faster_whisper import WhisperModel

    if (folder := Path(model).expanduser()).is_dir():
        model = str(folder)
    with suppress(Exception):  # once it is here, the hub is not asked again
        return WhisperModel(model, "cpu", compute_type="int8", local_files_only=True)
    try:
        return WhisperModel(model, "cpu", compute_type="int8")
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        sys.exit(f"Cannot load the model '{model}'. Check 'model' in [speech]. {cause}")


def _main(model: str, language: str) -> None:
    from faster_whisper import decode_audio

    try:
        samples = decode_audio(io.BytesIO(sys.stdin.buffer.read()))
    except Exception:
        sys.exit(_DAMAGED)
    # Without the filter for speech, Whisper makes up words for silence.
    segments, _ = _load(model).transcribe(samples, language=language or None, vad_filter=True)
    json.dump("".join(segment.text for segment in segments), sys.stdout)


if __name__ == "__main__":
    _main(*sys.argv[1:])
