"""A text as its runs of three words, by which two texts are compared."""

import re
import zlib

from vaultos.vault import paths

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_CJK}]|[^\W{_CJK}]+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(paths.fold(text))


def runs_of(text: str) -> set[int]:
    # Python's own hash of a text differs from run to run; that of numbers does not.
    words = [zlib.crc32(word.encode()) for word in words_of(text)]
    return set(map(hash, zip(words, words[1:], words[2:], strict=False)))
