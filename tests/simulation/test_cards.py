"""A card's whole life under the real `serve`, with kills."""

from random import Random
from threading import Event

import pytest

from tests.mail.smtp import post  # noqa: F401
from tests.simulation.simulation import call
from vaultos.config import Config
from vaultos.runtime.session.user_input import MAX_STARTS
from vaultos.testing.model_server import Reply
from vaultos.vault.syntax.kanban import Board

pytestmark = pytest.mark.full

BOARD, LOG = "Business/Board.md", "Business/Log.md"
CALENDAR = "Business/Calendar.ics"


def test_a_card_asks_outlives_two_kills_and_does_nothing_twice(sim):
    never = Event()
    cut_off = iter([Reply("Too late.", hold=never)])
    sim.write(LOG, "# Log\n")
    sim.script(
        "Order inner tubes",
        call("append_note", path=LOG, text="Counted the tubes."),
        lambda request: next(cut_off, call("clarify", question="Which supplier?")),
        call("append_note", path=LOG, text="Drafted the order."),
        "The order is drafted.",
    )
    sim.script("What time is it", "Early.")
    sim.start()
    lane = "## For the agent\n\n"
    sim.write(BOARD, sim.read(BOARD).replace(lane, f"{lane}- [ ] Order inner tubes\n"))
    sim.settle()
    sim.at(60, settle=False)

    sim.until(lambda: len(sim.requests("Order inner tubes")) == 2)
    sim.kill()
    sim.start()
    question = sim.hears("Which supplier?")
    sim.say("What time is it?")
    sim.hears("Early.")
    sim.settle()
    assert "waits for your answer" in sim.read(BOARD)

    sim.kill()
    sim.at("2027-01-04 19:00")
    sim.say("Hartmann, as ever", reply_to=question)
    sim.start()
    report = sim.hears("The order is drafted.")
    sim.settle()

    assert report["shown"].startswith("ceo:") and "'Order inner tubes' is done" in report["shown"]
    last = sim.requests("Order inner tubes")[-1].raw
    assert "Hartmann, as ever" in last and "2027-01-04 19:00" in last and "What time" not in last
    assert sim.read(LOG).count("Counted") == sim.read(LOG).count("Drafted") == 1
    assert len(sim.heard("Which supplier?")) == len(sim.heard("is drafted")) == 1
    lanes = {card.title[:5]: card.lane for card in Board(sim.vault.read(BOARD)).cards}
    assert lanes == {"Order": "Done", "List ": "To do", "Draft": "To do"}
    assert len(list(sim.vault.locate("Business/Results").iterdir())) == 1


def test_a_card_mails_adds_an_event_and_hands_over_once_each_is_approved(sim, post):  # noqa: F811
    sim.configure(post.table(extra='profiles = ["ceo"]'))
    sim.script(
        "Settle the order",
        call("send_mail", to="ann@example.org", subject="Order", body="Forty tubes, please."),
        call("add_event", title="Tubes arrive", start="2027-01-11 09:00", calendar=CALENDAR),
        call("hand_over", profile="personal", request="Is Monday morning free?"),
        "All is settled.",
    )
    sim.script("Is Monday morning free?", "It is free.")
    sim.start()
    lane = "## For the agent\n\n"
    sim.write(BOARD, sim.read(BOARD).replace(lane, f"{lane}- [ ] Settle the order\n"))
    sim.settle()
    sim.at(60)
    for words in ("Forty tubes, please.", "Tubes arrive", "Is Monday morning free?"):
        asked = sim.hears(words)
        sim.settle()
        sim.kill()
        sim.at(5 * 3600)
        sim.press(asked, "Yes")
        sim.press(asked, "Yes")
        sim.start()
    sim.hears("All is settled.")
    sim.hears("It is free.")
    sim.settle()

    assert len(post.sent) == sim.read(CALENDAR).count("Tubes arrive") == 1
    assert len(sim.heard("May I?")) == 3
    [handed] = sim.requests("Is Monday morning free?")
    assert "Forty tubes" not in handed.raw and "chief executive" not in handed.raw


@pytest.mark.parametrize("seed", range(3))
def test_kills_at_any_moment_repeat_nothing(sim, seed):
    """Each kill follows a random number of writes to the transcript, the board or the queues."""
    chance, steps = Random(seed), [f"Step {number}." for number in range(4)]
    sim.write(LOG, "# Log\n")
    sim.write("Business/Old.md", "Stale prices.\n")
    appends = [call("append_note", path=LOG, text=step) for step in steps]
    delete = call("delete_note", path="Business/Old.md")
    sim.script("Tidy the prices", *appends[:2], delete, *appends[2:], "All tidy.")
    sim.script("in the background", call("add_card", task="Tidy the prices", background=True), "OK")
    sim.start()
    sim.say("/profile ceo")
    sim.say("Do the prices in the background")
    sim.hears("OK")
    data, is_answered = Config().data_folder(sim.vault.root), False

    def written():
        files = [*sim.vault.locate("Agent/Profiles/ceo").glob("Sessions/*/*.md")]
        files += [sim.vault.locate(BOARD), data / "gateways.sqlite-wal"]
        return [file.stat().st_mtime_ns for file in files if file.exists()]

    for _ in range(MAX_STARTS - 1):
        for _ in range(chance.randint(1, 5)):
            before = written()
            sim.until(lambda before=before: written() != before or sim.is_idle())
        sim.kill()
        if not is_answered and (asked := sim.heard("Stale prices.")):
            sim.press(asked[0], "Yes")
            is_answered = True
        sim.start()
    sim.settle()
    if not is_answered and (asked := sim.heard("Stale prices.")):
        sim.press(asked[0], "Yes")
    sim.hears("All tidy.")
    sim.settle()

    assert all(sim.read(LOG).count(step) <= 1 for step in steps)
    assert sim.read(BOARD).count("started") == sim.read(BOARD).count("done ·") == 1
    assert len(list(sim.vault.locate("Business/Results").iterdir())) == 1
    assert sim.vault.can_read("Business/Old.md") != bool(sim.heard("Stale prices."))
