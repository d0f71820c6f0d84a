"""Telling an auto-responder from a person, by manner alone."""

import pytest

from vaultos.gateway.messages import Chat, Incoming
from vaultos.gateway.platforms.mail.adapter import MOST_ECHOES, Brake

WORDS = [f"about the {'very ' * count}old roof" for count in range(40)]


def hear(brake, text, arrived):
    brake.heard(Incoming("1", "ada", Chat("ada"), text), arrived)


def answered(texts, seconds, in_flight=1):
    """How many get an answer, if each comes that long after mail of ours."""
    brake, count, now = Brake(), 0, 0
    for _ in range(in_flight):
        brake.sent(now)
    for text in texts:
        hear(brake, text, now := now + seconds)
        if brake.holds:
            break
        brake.sent(now)
        count += 1
    return count


@pytest.mark.parametrize("in_flight", [1, 3])
def test_a_responder_is_known_by_its_speed_or_by_its_words(in_flight):
    assert answered(WORDS, 2, in_flight) == MOST_ECHOES - 1
    assert answered([f"Ticket {number} is open" for number in range(40)], 600) == MOST_ECHOES


@pytest.mark.parametrize(
    ("texts", "seconds"), [(WORDS, 45), (["Yes."] * 40, 5), (["Weight 81 kg"] * 40, 86_400)]
)
def test_a_person_is_always_answered(texts, seconds):
    assert answered(texts, seconds) == 40


def test_mail_that_waited_in_the_folder_answers_nothing():
    brake = Brake()
    for _ in range(40):
        hear(brake, "Saved for later", arrived=0)
        assert not brake.holds
        brake.sent(100)
