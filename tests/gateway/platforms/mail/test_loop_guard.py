"""Telling an auto-responder from a person, by manner alone."""

import pytest

from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.platforms.mail.adapter import MAX_ECHOES, LoopGuard

WORDS = [f"about the {'very ' * count}old roof" for count in range(40)]


def hear(guard, text, arrived):
    guard.record_received(Incoming("1", "ada", Chat("ada"), text), arrived)


def answered(texts, seconds, in_flight=1):
    """How many get an answer, if each comes that long after mail of ours."""
    guard, count, now = LoopGuard(), 0, 0
    for _ in range(in_flight):
        guard.record_sent(now)
    for text in texts:
        hear(guard, text, now := now + seconds)
        if guard.is_looping:
            break
        guard.record_sent(now)
        count += 1
    return count


@pytest.mark.parametrize("in_flight", [1, 3])
def test_a_responder_is_known_by_its_speed_or_by_its_words(in_flight):
    assert answered(WORDS, 2, in_flight) == MAX_ECHOES - 1
    assert answered([f"Ticket {number} is open" for number in range(40)], 600) == MAX_ECHOES


@pytest.mark.parametrize(
    ("texts", "seconds"), [(WORDS, 45), (["Yes."] * 40, 5), (["Weight 81 kg"] * 40, 86_400)]
)
def test_a_person_is_always_answered(texts, seconds):
    assert answered(texts, seconds) == 40


def test_mail_that_waited_in_the_folder_answers_nothing():
    guard = LoopGuard()
    for _ in range(40):
        hear(guard, "Saved for later", arrived=0)
        assert not guard.is_looping
        guard.record_sent(100)
