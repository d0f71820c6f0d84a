"""Calendars for tests. The samples are invented, in the forms that three programs export."""

from pathlib import Path


def sample(name):
    """With the line ends of a real export."""
    text = (Path(__file__).parent / "samples" / f"{name}.ics").read_text(encoding="utf-8")
    return text.replace("\n", "\r\n").encode()


def ics(*events, head=""):
    """Each event is its properties, with | between them."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test", *filter(None, head.split("|"))]
    for number, event in enumerate(events):
        uid = [] if "UID:" in event else [f"UID:{number}"]
        lines += ["BEGIN:VEVENT", *uid, *event.split("|"), "END:VEVENT"]
    return "\r\n".join([*lines, "END:VCALENDAR", ""]).encode()
