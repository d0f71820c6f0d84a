"""A card's whole life under the real `serve`, with kills."""

from threading import Event

from tests.simulation.simulation import call
from vaultos.testing.model_server import Reply
from vaultos.vault.syntax.kanban import Board

BOARD, LOG = "Business/Board.md", "Business/Log.md"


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
