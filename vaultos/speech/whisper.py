"""Speech to text with Whisper, in a child process that reads audio and prints the words.

That way the model takes no memory between recordings, can be stopped at once, and cannot crash
`serve`.
"""

import asyncio
import io
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from vaultos.child import ChildFailed, run_python
from vaultos.errors import Unreadable

if TYPE_CHECKING:  # the child process needs no pydantic
    from vaultos.speech.settings import TranscriptionSettings

DEFAULT_MODEL = "base"

_NOT_AUDIO_STATUS = 65  # the child's exit status: EX_DATAERR
_one_at_a_time: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


async def transcribe(settings: "TranscriptionSettings", audio: bytes) -> str:
    arguments = (settings.model or DEFAULT_MODEL, settings.language.lower())
    async with _one_at_a_time.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        try:
            output = await run_python("Whisper", ("-m", __name__, *arguments), audio)
        except ChildFailed as error:
            if error.status == _NOT_AUDIO_STATUS:
                raise Unreadable("The recording is damaged, or is no audio.") from error
            raise
    return str(json.loads(output))


def _load(model: str) -> Any:
    from faster_whisper import WhisperModel

    if (folder := Path(model).expanduser()).is_dir():
        model = str(folder)
    with suppress(Exception):  # try the cache first, so that the hub is not contacted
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
        sys.exit(_NOT_AUDIO_STATUS)
    # Without the filter for speech, Whisper makes up words for silence.
    segments, _ = _load(model).transcribe(samples, language=language or None, vad_filter=True)
    json.dump("".join(segment.text for segment in segments), sys.stdout)


if __name__ == "__main__":
    _main(*sys.argv[1:])
