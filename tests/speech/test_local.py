"""Whisper itself, on speech that espeak-ng makes, packed as Telegram packs a voice message."""

import io
import subprocess
import wave

import pytest

from tests.capture import conftest
from vaultos.config import Config
from vaultos.errors import VaultosError
from vaultos.gateway.messages import Attachment
from vaultos.speech import transcribe

pytestmark = [pytest.mark.full, pytest.mark.anyio]

phone = conftest.phone


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    """OpenAI's own weights, converted as docs/guides/speech.md says."""
    from ctranslate2.converters import TransformersConverter

    files = ["tokenizer.json", "preprocessor_config.json"]
    converter = TransformersConverter("openai/whisper-tiny", copy_files=files)
    return converter.convert(str(tmp_path_factory.mktemp("whisper") / "tiny"))


@pytest.fixture
def local(config, whisper):
    config.path.write_text(f"[speech]\nmodel = '{whisper}'\n")
    return Config()


def spoken(words, folder):
    import av

    subprocess.run(
        ["espeak-ng", "-v", "en-us", "-s", "140", "-w", folder / "a.wav", words], check=True
    )
    with av.open(folder / "a.wav") as source, av.open(packed := io.BytesIO(), "w", "ogg") as ogg:
        stream = ogg.add_stream("libopus", 48_000, layout="mono")
        for frame in [*source.decode(audio=0), None]:
            ogg.mux(stream.encode(frame))
    return packed.getvalue()


async def test_a_voice_message_is_kept_with_its_words(local, phone, tmp_path):
    audio = spoken("Remember to call the doctor tomorrow morning.", tmp_path)
    said = await phone.send(attachments=(Attachment("voice", "Voice.ogg", data=audio),))
    embed, words = phone.read().lower().splitlines()
    assert embed == "- 12:00 ![[voice.ogg]]"
    assert all(word in words and word in said.lower() for word in ("remember", "doctor", "morning"))
    assert (phone.services.root / "Voice.ogg").read_bytes() == audio


async def test_silence_has_no_words(local):
    with wave.open(silence := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(96_000))
    assert await transcribe(local, "a.wav", silence.getvalue()) == ""


async def test_a_damaged_recording_is_kept_all_the_same(local, phone):
    said = await phone.send("hear", attachments=(Attachment("voice", "a.ogg", data=b"\xffnoise"),))
    assert "not transcribed. The recording is damaged" in said
    assert phone.read() == "- 12:00 hear\n  ![[a.ogg]]\n"


async def test_a_folder_without_a_model_is_named(config, tmp_path):
    config.path.write_text(f"[speech]\nmodel = '{tmp_path}'\n")
    with pytest.raises(VaultosError, match="Check 'model'"):
        await transcribe(config, "a.ogg", spoken("Hello", tmp_path))
