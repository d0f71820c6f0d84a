from datetime import date

import pytest

from vaultos.errors import UsageError
from vaultos.vault.tasks.days import parse_span, query_span

WEDNESDAY = date(2031, 4, 9)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Tomorrow", "on 2031-04-10"),
        ("monday", "on 2031-04-07"),
        ("next friday", "on 2031-04-18"),
        ("last sunday", "on 2031-03-30"),
        ("in two weeks", "on 2031-04-23"),
        ("a month ago", "on 2031-03-09"),
        ("3 days after tomorrow", "on 2031-04-13"),
        ("14 October", "on 2030-10-14"),
        ("25th May 2023", "on 2023-05-25"),
        ("[[2031-05-01]]", "on 2031-05-01"),
        ("2031-06-01 2031-05-01", "from 2031-05-01 to 2031-06-01"),
        ("last week", "from 2031-03-31 to 2031-04-06"),
        ("next quarter", "from 2031-07-01 to 2031-09-30"),
        ("2032-02", "from 2032-02-01 to 2032-02-29"),
        ("2026-W53", "from 2026-12-28 to 2027-01-03"),
        ("2031-Q1", "from 2031-01-01 to 2031-03-31"),
        ("2030", "from 2030-01-01 to 2030-12-31"),
    ],
)
def test_a_querys_days_are_the_plugins(words, expected):
    span, is_whole = query_span(words, WEDNESDAY)
    assert (str(span), is_whole) == (expected, True)


@pytest.mark.parametrize(
    ("words", "lean", "expected"),
    [
        ("monday", "future", "on 2031-04-14"),
        ("friday", "past", "on 2031-04-04"),
        ("march", "past", "from 2031-03-01 to 2031-03-31"),
        ("29 february", "future", "on 2032-02-29"),
        ("next 7 days", "future", "from 2031-04-09 to 2031-04-16"),
        ("weekend", "future", "from 2031-04-12 to 2031-04-13"),
        ("from 2031-01 to yesterday", "past", "from 2031-01-01 to 2031-04-08"),
        ("before this month", "past", "on or before 2031-03-31"),
        ("2031-05-01..", "future", "on or after 2031-05-01"),
    ],
)
def test_an_options_days_are_what_a_person_means(words, lean, expected):
    assert str(parse_span(words, WEDNESDAY, lean)) == expected


@pytest.mark.parametrize(
    "words",
    [
        "soon",
        "2031-02-30",
        "2031-13",
        "4/9/2031",
        "..",
        "tomorrow..today",
        "in 99999 years",
        "0000",
    ],
)
def test_words_that_name_no_days_are_refused(words):
    with pytest.raises(UsageError, match="range"):
        parse_span(words, WEDNESDAY)
