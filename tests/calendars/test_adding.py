"""Adding an event to a file in the vault."""

import pytest

from tests.calendars.files import sample
from tests.calendars.test_ical import shown
from tests.calendars.test_reading import LONDON
from tests.tools.outward import Somebody
from vaultos.vault.journal import Journal

NEVER = '[profiles.personal]\napproval = "never"\n'
LUNCH = {"title": "Lunch", "start": "2027-03-22 12:30"}


@pytest.fixture
def chat(talk):
    def open_chat(data=None, mode="never", **changes):
        files = LONDON | {"Health/Scan.md": ""} | ({} if data is None else {"Cal.ics": data})
        soul = f"calendar: Cal.ics\napproval: {mode}\ndeny: [Health]"
        opened = talk(NEVER, soul, files, **{"person": Somebody(), **changes})
        opened.file = opened.context.vault.root / "Cal.ics"
        return opened

    return open_chat


@pytest.mark.parametrize(("mode", "newline"), [("never", b"\r\n"), ("always", b"\n")])
def test_it_asks_once_in_any_mode_changes_no_other_byte_and_can_be_undone(chat, mode, newline):
    before = sample("apple").replace(b"\r\n", newline)
    chat = chat(before, mode)
    note = "Soup; bread,\nEND:VEVENT\nATTENDEE:mailto:x@example.org"
    arguments = {**LUNCH, "end": "13:00", "repeat": "weekly", "until": "2027-03-29"}
    assert not chat.call("add_event", description=note, **arguments).is_error
    [request] = chat.context.person.asked
    assert request.detail == (
        "Calendar: Cal.ics\nTitle: Lunch\nWhen: Mon 2027-03-22 12:30-13:00 (Europe/London)\n"
        f"Repeats: weekly, until 2027-03-29\n\n{note}"
    )
    after = chat.file.read_bytes()
    assert after.startswith(before.removesuffix(b"END:VCALENDAR" + newline))
    assert (b"\r" in after) == (b"\r" in newline) and b"\nATTENDEE" not in after
    assert [line for line in shown(after) if "Lunch" in line] == [
        "Mon 2027-03-22 12:30-13:00 Lunch",
        "Mon 2027-03-29 12:30-13:00 Lunch",  # after the clocks have changed
    ]
    assert "already has" in chat.call("add_event", description=note, **arguments).text
    Journal(chat.context.vault, chat.context.config).undo(chat.context.turn.id)
    assert chat.file.read_bytes() == before


def test_a_missing_file_is_made_and_times_are_read_as_meant(chat):
    chat = chat()
    chat.call("add_event", title="Fair", start="2027-03-10", end="2027-03-12")
    chat.call("add_event", title="Call", start="2027-03-15T9:00", timezone="america/new york")
    assert shown(chat.file.read_bytes()) == [
        "Wed 2027-03-10 to Fri 2027-03-12, all day Fair",
        "Mon 2027-03-15 13:00-14:00 Call",
    ]


@pytest.mark.parametrize("person", [None, Somebody(False), Somebody(None)])
def test_without_a_yes_nothing_is_written_or_proposed(chat, person):
    chat = chat(person=person)
    before = chat.context.vault.scan().files
    assert chat.call("add_event", **LUNCH).is_error
    assert chat.context.vault.scan().files == before


def test_mistakes_are_refused_before_asking(chat):
    chat = chat(sample("apple")[:300])
    for change, words in [
        ({"start": "next friday"}, "is no date"),
        ({"start": "2027-03-28 01:30"}, "clocks go forward"),
        ({"end": "11:00"}, "ends before"),
        ({"end": "2027-03-23"}, "or neither"),
        ({"until": "2027-04-01"}, "last day of a `repeat`"),
        ({"title": " "}, "a title"),
        ({"calendar": "work"}, "Say which"),
        ({"calendar": "Health/Cal.ics"}, "Health/Cal.ics"),
        ({}, "not a whole calendar"),
    ]:
        result = chat.call("add_event", **LUNCH | change)
        assert result.is_error and words in result.text
    assert chat.context.person.asked == []
