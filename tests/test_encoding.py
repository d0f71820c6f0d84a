import codecs

import pytest
from webencodings import LABELS

from vaultos.encoding import decode, decode_leniently, encode_like

TEXT = "Grüße 🌱\r\n"
MARKED = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
]


@pytest.mark.parametrize(("mark", "encoding"), MARKED)
@pytest.mark.parametrize("text", [TEXT, ""])
def test_a_byte_order_mark_is_followed_dropped_and_written_back(mark, encoding, text):
    data = mark + text.encode(encoding)
    assert decode(data) == decode_leniently(data) == decode_leniently(data, "latin1") == text
    assert encode_like(data, "Thé") == mark + "Thé".encode(encoding)


@pytest.mark.parametrize(
    ("data", "charset"),
    [(b"caf\xe9", "utf-8"), (TEXT.encode(), "us-ascii"), (b"tea", "nonsense"), (b"tea", "zlib")],
)
def test_strict_decoding_never_guesses(data, charset):
    with pytest.raises((UnicodeError, LookupError)):
        decode(data, charset)


@pytest.mark.parametrize(
    ("text", "encoding", "charset"),
    [
        (TEXT, "utf-8", "us-ascii"),
        (TEXT, "utf-16-le", "utf-16le"),
        ("Grüße", "cp850", "ibm850"),
        ("Tea. " * 50_000 + TEXT, "utf-8", ""),
        ("+AGEAYgBjAGQ- and ~{<:Ky2;S{#,NpJ)l6HK!#~}", "ascii", ""),
    ],
    ids=range(5),
)
def test_lenient_decoding(text, encoding, charset):
    assert decode_leniently(text.encode(encoding), charset) == text


def test_one_bad_byte_spoils_only_itself():
    assert decode_leniently(TEXT.encode() + b"\xff", "utf-8") == TEXT + "\ufffd"


def test_no_label_makes_lenient_decoding_fail():
    for label in (*LABELS, "zlib", "unicode_escape", "\0", "é"):
        assert decode_leniently(b"caf\xe9 \x00\xff", label)
