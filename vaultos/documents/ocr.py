"""Reads the text in a picture with RapidOCR, which the extra `ocr` installs."""

import math
import os
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from io import BytesIO
from typing import Any, NamedTuple

from vaultos.errors import MissingExtra, Unreadable

_SWITCH = "VAULTOS_NO_OCR"
_THREADS = 2
_SMALLEST_SIDE = 16  # pixels
_MAX_PIXELS = 3_000_000
_TALL = 1.5  # RapidOCR reads a box downwards if it is this many times as high as wide


def is_available() -> bool:
    return not _is_switched_off() and find_spec("rapidocr") is not None


def why_unavailable() -> str:
    if _is_switched_off() and find_spec("rapidocr"):
        return f"Reading scans and pictures needs the 'ocr' extra, which {_SWITCH} turns off."
    return str(MissingExtra("Reading scans and pictures", "ocr"))


def count_pages(data: bytes) -> int:
    """The pages of a picture: one, except in a TIFF from a scanner."""
    from PIL import Image, UnidentifiedImageError

    try:
        picture = Image.open(BytesIO(data))
    except UnidentifiedImageError as error:
        raise Unreadable("is damaged, or is no picture.") from error
    return int(getattr(picture, "n_frames", 1)) if picture.format == "TIFF" else 1


def picture_of(data: bytes, page: int) -> Any:
    """A page of a picture file, upright, as a Pillow image."""
    from PIL import Image, ImageOps

    picture = Image.open(BytesIO(data))
    picture.seek(page - 1)
    return ImageOps.exif_transpose(picture)


def text_in(picture: Any) -> str:
    """The picture's text, whichever way it is turned."""
    if min(picture.size) < _SMALLEST_SIDE:
        return ""
    if picture.mode in ("1", "P"):  # Pillow would reduce these by dropping pixels
        picture = picture.convert("L" if picture.mode == "1" else "RGBA")
    # By area, and not by its longer side, so that a long receipt stays legible.
    if (scale := math.sqrt(_MAX_PIXELS / (picture.width * picture.height))) < 1:
        picture = picture.resize([math.ceil(side * scale) for side in picture.size])
    # Calling the engine would do the same, but not tell which boxes it found upside down.
    engine = _engine()
    places, turns, words, _ = engine.run_ocr_steps(*engine.preprocess_img(engine.load_img(picture)))
    if not words.txts:
        return ""
    found = zip(places.boxes, turns.cls_res, words.txts, words.scores, strict=True)
    return _in_lines(
        [
            _box(corners, turn == "180", text)
            for corners, (turn, _), text, score in found
            if text.strip() and score >= engine.text_score
        ]
    )


class _Box(NamedTuple):
    """Some words in a picture. Points and directions are complex numbers."""

    middle: complex
    along: complex  # from its first letter to its last
    height: float
    text: str


def _box(corners: Any, is_upside_down: bool, text: str) -> _Box:
    first, second, third, fourth = (complex(x, y) for x, y in corners)
    along, across = second - first, fourth - first
    if abs(across) >= _TALL * abs(along):
        along, across = across, along
    return _Box((first + third) / 2, -along if is_upside_down else along, abs(across), text)


def _in_lines(boxes: list[_Box]) -> str:
    """Join what stands side by side, such as an item and its price, on a page that may be askew."""
    direction = sum(box.along * abs(box.along) for box in boxes) or 1
    upright = (box._replace(middle=box.middle * abs(direction) / direction) for box in boxes)
    lines: list[list[_Box]] = []
    for box in sorted(upright, key=lambda box: box.middle.imag):
        if not lines or box.middle.imag - lines[-1][0].middle.imag > box.height / 2:
            lines.append([])
        lines[-1].append(box)
    ordered = (sorted(line, key=lambda box: box.middle.real) for line in lines)
    return "\n".join(" ".join(box.text.strip() for box in line) for line in ordered)


def _is_switched_off() -> bool:
    return os.environ.get(_SWITCH, "").lower() not in ("", "0", "false", "no")


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # Given no path, it would download a model that it finds missing or altered.
    models = [str(file) for file in (files("rapidocr") / "models").iterdir()]
    settings: dict[str, object] = {
        "Global.log_level": "critical",
        "Global.max_side_len": 20_000,
        "Det.limit_side_len": 320,  # it enlarges a picture until its shorter side is this long
        "EngineConfig.onnxruntime.intra_op_num_threads": _THREADS,
    }
    for step in ("Det", "Cls", "Rec"):
        path = next((file for file in models if f"_{step.lower()}_" in os.path.basename(file)), "")
        if not path:
            raise ImportError("rapidocr is installed without its models")
        settings[f"{step}.model_path"] = path
    return RapidOCR(params=settings)
