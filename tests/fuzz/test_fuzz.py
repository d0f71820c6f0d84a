"""A short, seeded run of what benchmarks/fuzz.py does at length."""

from random import Random

import pytest

from tests.fuzz.targets import TARGETS
from tests.sizes import sizes


@sizes("texts", 100, 1000)
@pytest.mark.parametrize("name", TARGETS)
def test_what_must_hold_of_a_parser(name, texts):
    target, random = TARGETS[name], Random(name)
    lengths = (random.choice((1, 2, 3, 5, 10, 30)) for _ in range(texts))
    accepted = [target.run(target.text_of(random.randbytes(length))) for length in lengths]
    assert any(accepted)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("capture_text", "a\n*\t## Heading"),
        ("capture_text", "a\n1.\t## Heading"),
        ("capture_text", "\n\n<b>\n```\n\n## Heading\n```"),
        ("boards", "## To do\nFirst these:\n1. a\n2. b\n3. c\n"),
        ("front_matter", "a: 11e99"),
        ("moment_formats", "E" * 30 + "D" + "E" * 16 + "gggg\tDoYYYYMM"),
        ("property_edits", "---\n\ufeffBody\0"),
        ("telegram_entities", "a" * 13 + "\0quoted words"),
        ("transcripts_damaged", '<!-- vaultos {"kind":"user","before":"\\ud800"} -->\n'),
        ("transcripts_damaged", '<!-- vaultos {"kind":"call","id":"b"} -->\n' * 2),
        ("transcripts_written", "```\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> theirs\n```"),
    ],
)
def test_texts_that_once_broke_it(name, text):
    assert TARGETS[name].run(text)


@pytest.mark.parametrize("source", ["{a}", "? a"])
def test_a_property_without_a_colon_is_refused(source):
    assert not TARGETS["property_edits"].run(f"{source}\0value")
