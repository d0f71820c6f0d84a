"""A job's mail under the real `serve`: approved on the phone, and sent once through a kill."""

import pytest

from tests.mail.smtp import post
from tests.simulation.simulation import call

__all__ = ["post"]
pytestmark = pytest.mark.full

NOTE = "Business/Quote.md"
MAIL = {"to": "ines@example.org", "subject": "Quote", "body": "Attached.", "attachments": [NOTE]}


def test_a_changed_attachment_is_asked_about_again_and_a_kill_sends_nothing_twice(sim, post):
    sim.configure(post.table(extra='profiles = ["ceo"]'))
    sim.write(NOTE, "Forty pounds.\n")
    job = "---\nschedule: 2027-01-04 07:00\ndeliver: me\n---\nMail the quote\n"
    sim.write("Agent/Profiles/ceo/Jobs/Quote.md", job)
    sim.script(
        "Mail the quote",
        call("send_mail", **MAIL),
        call("send_mail", **MAIL),
        lambda request: f"Told: {request.messages[-1]['content']}",
    )
    sim.start()
    sim.at("2027-01-04 07:00")
    first = sim.hears("Forty pounds.")
    assert "To: ines@example.org" in first["shown"]
    sim.write(NOTE, "Ninety pounds.\n")
    sim.press(first, "Yes")
    second = sim.hears("Ninety pounds.")
    assert post.sent == []

    post.is_silent = True
    sim.press(second, "Yes")
    sim.until(lambda: post.sent)
    sim.kill()
    sim.start()
    sim.hears("unknown whether it left")
    sim.settle()
    [(_, mail)] = post.sent
    assert next(mail.iter_attachments()).get_content().strip() == "Ninety pounds."
    assert len(sim.heard("Subject: Quote")) == 2
