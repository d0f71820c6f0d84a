"""Bytes as text, for everything but notes, which are strict UTF-8 (see `Note.from_bytes`).

Use `decode` where the sender can be asked to convert the text, so that nothing is guessed. Use
`decode_leniently` for web pages, mail and other programs' files, which must be read as they are.
"""

import codecs

import webencodings


def decode(data: bytes, charset: str = "utf-8") -> str:
    """Decode by the byte order mark if there is one, else by `charset`.

    Raises UnicodeError for bytes that do not fit, and LookupError for an unknown charset.
    """
    "".encode(charset)  # refuses codecs that are not for text, such as zlib
    encoding = webencodings.Encoding(charset, codecs.lookup(charset))
    return str(webencodings.decode(data, encoding, errors="strict")[0])


def encode_like(original: bytes, text: str) -> bytes:
    """Encode `text` with the encoding and byte order mark of bytes that `decode` has read."""
    old_text, encoding = webencodings.decode(original, webencodings.UTF8)
    mark = original.removesuffix(webencodings.encode(old_text, encoding))
    return mark + bytes(webencodings.encode(text, encoding))


def decode_leniently(data: bytes, charset: str = "") -> str:
    """Decode whatever the bytes are. Those that fit no encoding become U+FFFD."""
    return data.decode(detect_encoding(data, charset), errors="replace")


def detect_encoding(data: bytes, charset: str = "") -> str:
    """The name of the codec that fits the bytes best.

    A declared `charset` is often wrong, so it only narrows the detection to itself and Unicode.
    """
    import chardet
    from chardet.registry import lookup_encoding

    # Senders write ISO-8859-1 for Windows-1252, and the like. Browsers keep the list.
    superset = webencodings.lookup(charset)
    declared = lookup_encoding(superset.codec_info.name if superset else charset)
    detected = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=[declared, "utf-8", "utf-8-sig", "utf-16"] if declared else None,
        exclude_encodings=None if declared else ["utf-7", "hz"],  # plain ASCII can look like them
        # Among the code pages of DOS and mainframes, a short text would often find a wrong one.
        encoding_era=chardet.EncodingEra.ALL if declared else chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        no_match_encoding=None,
    )
    return detected["encoding"] or declared or "utf-8"


def well_formed(text: str) -> str:
    """Join the halves of a split emoji, and replace a lone half, which UTF-8 cannot hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
