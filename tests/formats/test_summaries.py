"""The summaries that code reads back from journals of earlier releases."""

import pytest

from vaultos.vault.edits.plan import Action


@pytest.mark.parametrize(
    ("stored", "action", "subject"),
    [
        ("Attach Files/Scan 1.pdf", Action.ATTACH, "Files/Scan 1.pdf"),
        ("Capture in Daily/2026-01-02.md", Action.CAPTURE, "Daily/2026-01-02.md"),
        ("Create Clippings/Dr. Smith.md", Action.CREATE, "Clippings/Dr. Smith.md"),
        ("Take back 0a1b2c3d4e", Action.TAKE_BACK, "0a1b2c3d4e"),
    ],
)
def test_a_stored_summary_is_of_one_action(stored, action, subject):
    assert action.summary(subject) == stored
    assert {each: found for each in Action if (found := each.subject(stored))} == {action: subject}
