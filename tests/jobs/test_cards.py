"""Cards in the lane `For the agent`, which the scheduler works."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime
from threading import Event

import pytest

from tests.jobs.device import HOME, SETTINGS
from tests.jobs.test_questions import POST, WHICH, post  # noqa: F401
from tests.jobs.test_runs import HOUR, results, use
from tests.polling import until
from vaultos.agent.messages import Context
from vaultos.config import Config
from vaultos.jobs import runner
from vaultos.jobs.scheduler import Scheduler
from vaultos.runtime.store import Store
from vaultos.testing.model_server import Reply
from vaultos.vault.syntax.kanban import BLOCKED, DOING, DONE, FOR_AGENT, TO_DO, Board

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("by_keyword")]

PATH = "Work/Board.md"
SOUL = "---\nboard: Work/Board\n{}---\nYou help.\n"


def lay(device, given="", to_do="- [ ] Mine\n"):
    lanes = f"## To do\n\n{to_do}\n## 🤖 For the agent (3)\n\n{given}\n## Doing\n\n## Done\n"
    device.write({PATH: f"---\nkanban-plugin: board\n---\n\n{lanes}"})


def cards(device):
    return {card.title: card for card in Board(device.vault.read(PATH)).cards}


def drag(device, title, lane):
    board, card = Board(device.vault.read(PATH)), cards(device)[title]
    device.write({PATH: board.move(card, card, lane).note.text})


@pytest.fixture
def device(device, monkeypatch):
    """A device that has seen the board once, with nothing given."""
    monkeypatch.setattr(runner, "CARD_POLL_SECONDS", 0.02)
    device.write({f"{HOME}/SOUL.md": SOUL.format("")})
    lay(device)
    device.tick()
    return device


async def test_cards_are_worked_in_order_and_report(device, model):
    hooked = []
    for event in ("claimed", "completed", "blocked"):
        device.services.extensions.hooks.add(
            f"kanban_task_{event}", lambda event=event, **_: hooked.append(event), "spy"
        )
    lay(device, "- [ ] Count %%not this%%tins\n\tin the shed\n- [x] Old\n- [ ] Price them\n")
    model.script("Nine. ![](https://example.com/a.png)", "BLOCKED: no price list")
    await device.at(1)
    assert not model.requests  # it may still be being typed
    await device.at(15, 15, 15)

    assert model.requests[0].messages[-1]["content"].endswith("\nCount tins\nin the shed")
    assert [card.lane for card in cards(device).values()] == [TO_DO, FOR_AGENT, DONE, BLOCKED]
    assert "blocked: no price list" in cards(device)["Price them"].details[-1]
    assert device.sent()[0].startswith("The card 'Count tins' is done.\n\nNine.")
    assert device.sent()[1].startswith("The card 'Price them' is blocked.")
    result = next(device.vault.locate("Work/Results").glob("*Count*")).read_text()
    assert "Nine." in result and "![]" not in result
    assert hooked == ["claimed", "completed", "claimed", "blocked"]

    model.script("Priced.")
    drag(device, "Price them", FOR_AGENT)
    await device.at(15, 15)
    assert cards(device)["Price them"].lane == DONE and len(model.requests) == 3


async def test_cards_that_were_there_before_are_left_alone(device, model):
    device.services.store.run("DELETE FROM state WHERE owner = 'task:boards'")
    lay(device, "- [ ] Sell the van\n- [ ] Count tins\n")
    before = device.vault.read(PATH).text
    await device.at(60, 60)
    device.restart()
    await device.at(60, 60)
    assert not model.requests and device.vault.read(PATH).text == before
    assert len(device.sent()) == 1 and "already held 2" in device.sent()[0]

    model.script("Nine.")
    lay(device, "- [ ] Sell the van\n- [ ] Count the tins\n")
    await device.at(60, 60, 60)
    assert len(model.requests) == 1 and cards(device)["Sell the van"].lane == FOR_AGENT


async def test_a_card_has_a_jobs_rights(device, model):
    with device.config.path.open("a") as file:
        file.write('[web]\nallow_private = ["127.0.0.1"]')
    lay(device, f"- [ ] Read {model.url}/page\n")
    calls = [
        use("add_card", task="More", background=True),
        use("remind", text="Again", when="in 1m"),
        ("append_note", {"path": PATH, "text": "- [ ] More", "heading": "🤖 For the agent (3)"}),
        use("web_fetch", url=f"{model.url}/page"),
    ]
    model.script(Reply(calls=calls), "No luck.")
    await device.at(15, 15)
    assert "gives an agent a card" in device.sent()[0]
    await device.answer("no")
    assert "Fetch a web page" in device.sent()[1]
    await device.answer("no")
    assert ["no tool" in each for each in results(model)] == [True, True, False, False]
    assert "More" not in cards(device)


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.full
async def test_the_agent_gives_a_card_only_at_the_owners_word(device, model, outside):
    calls = [use("add_card", task="Count tins", background=True)]
    calls += [use("work_card", card="Mine", background=True)]
    model.script(Reply(calls=calls), "Queued.", "Nine.", "Yours.")
    async with device.services.agent("personal", "python") as agent:
        await agent.ask("Do it later", context=[Context("page", "Hello", outside=outside)])
    assert all(("It waits as a proposal" in each) == outside for each in results(model))
    assert ("until you start `vaultos serve`" in results(model)[0]) != outside
    await device.at(1, 1)
    assert len(device.sent()) == (0 if outside else 2)


async def test_a_second_device_does_not_work_the_card_too(device, model, tmp_path):
    (home := tmp_path / "laptop").mkdir()
    (home / "config.toml").write_text(device.config.path.read_text().replace("desk", "laptop"))
    store = Store(Config(home), device.vault.root)
    laptop = Scheduler(replace(device.services, home=home, store=store))

    def tick_at_home():
        """As while the two devices' copies of Settings.md disagree."""
        device.write({"Agent/Settings.md": SETTINGS.format("laptop")})
        started = laptop.tick(device.now)
        device.write({"Agent/Settings.md": SETTINGS.format("desk")})
        return started

    tick_at_home()
    lay(device, "- [ ] Count tins\n")
    assert not device.tick() and not tick_at_home()
    [started] = device.tick()
    assert not laptop.tick(device.now) and not tick_at_home()
    model.script(WHICH)
    await device.scheduler.run(started)
    assert not tick_at_home() and cards(device)["Count tins"].lane == DOING
    store.close()


@pytest.mark.parametrize("how", ["move", "delete", "tick"])
async def test_taking_a_card_back_stops_its_run(device, model, how):
    lay(device, "- [ ] Count tins\n")
    model.script(Reply("Too late.", hold=Event()))
    running = asyncio.create_task(device.at(15, 15))
    await until(lambda: model.requests)
    if how == "move":
        drag(device, "Count tins", TO_DO)
    elif how == "tick":
        device.write({PATH: device.vault.read(PATH).text.replace("[ ] Count", "[x] Count")})
    else:
        lay(device)
    await running
    await device.at(15, 15)
    assert len(model.requests) == len(device.sent()) == 1 and "has stopped" in device.sent()[0]
    lanes = [card.lane for card in cards(device).values()]
    assert lanes == {"move": [TO_DO, TO_DO], "delete": [TO_DO], "tick": [TO_DO, DOING]}[how]


async def test_a_board_that_stays_away_stops_its_cards_run(device, model, monkeypatch):
    monkeypatch.setattr(runner, "MAX_POLLS_WITHOUT_BOARD", 3)
    lay(device, "- [ ] Count tins\n")
    model.script(Reply("Too late.", hold=Event()))
    running = asyncio.create_task(device.at(15, 15))
    await until(lambda: model.requests)
    device.vault.locate(PATH).unlink()
    await running
    assert "has stopped" in device.sent()[0] and not device.vault.can_read(PATH)


async def test_a_yes_does_nothing_for_a_card_that_was_taken_back(device, model, post):  # noqa: F811
    lay(device, "- [ ] Order tea\n- [ ] Count tins\n")
    model.script(POST, "Nine.")
    await device.at(15, 15, 15)
    assert cards(device)["Count tins"].lane == DONE  # the first holds nothing up
    drag(device, "Order tea", TO_DO)
    await device.answer("yes")
    assert not post.sent and not device.questions() and "has stopped" in device.sent()[-1]


async def test_a_blank_or_older_board_neither_stops_nor_repeats_a_card(device, model):
    lay(device, "- [ ] Order tea\n")
    model.script(WHICH, "Ordered.")
    await device.at(15, 15)
    device.write({PATH: ""})
    await device.at(15)
    lay(device, "- [ ] Order tea\n")
    await device.at(15, 15)
    await device.answer("Green")
    await device.at(15, 15)
    assert len(model.requests) == 2 and cards(device)["Order tea"].lane == DONE


async def test_with_no_phone_a_card_waits_for_the_terminal(device, model):
    device.lose_phone()
    lay(device, "- [ ] Order tea\n")
    model.script(WHICH, "Ordered.")
    await device.at(15, 15)
    assert device.questions()[0].id in cards(device)["Order tea"].details[-1]
    await device.answer("Green")
    assert cards(device)["Order tea"].lane == DONE


@pytest.mark.parametrize(
    "price",
    ["prices = { input = 1, output = 1 }", 'key_env = "PAID_KEY"'],
    ids=["known", "unknown"],
)
async def test_a_card_waits_for_the_next_days_budget(device, model, time_machine, price):
    device.config.env_path.write_text("PAID_KEY=k3y-0f-a-pa1d-serv1ce\n")
    config = device.config.path.read_text().replace("context_window", f"{price}\ncontext_window")
    device.config.path.write_text(config)
    device.write({f"{HOME}/SOUL.md": SOUL.format("daily_budget_usd: 1\n"), "Log.md": "# Log\n"})
    lay(device, "- [ ] Count tins\n- [ ] Price them\n")
    append = ("append_note", {"path": "Log", "text": "Counted."})
    model.script(Reply(calls=[append], usage=(0, 2_000_000)), "Nine.", "Priced.")
    time_machine.move_to(device.now.timestamp())
    await device.at(15, 15, HOUR, HOUR)
    assert len(model.requests) == len(device.sent()) == 1 and "tomorrow" in device.sent()[0]
    assert "daily_budget_usd" in cards(device)["Count tins"].details[-1]
    assert cards(device)["Price them"].lane == FOR_AGENT

    time_machine.shift(24 * HOUR)
    device.now = datetime.now(UTC)
    device.restart()
    await device.at(15, 15)
    assert [card.lane for card in cards(device).values()] == [TO_DO, DONE, DONE]
    assert device.vault.read("Log.md").text.count("Counted.") == 1


async def test_a_failure_blocks_the_card_and_is_told(device, model):
    lay(device, "- [ ] Count tins\n")
    model.script(Reply(fault="no_credit"))
    await device.at(15, 15, 15, 15)
    assert cards(device)["Count tins"].lane == BLOCKED and len(device.sent()) == 1


async def test_a_board_that_cannot_be_written_calls_no_model(device, model):
    device.write({f"{HOME}/SOUL.md": SOUL.format("write: [Elsewhere]\n")})
    lay(device, "- [ ] Count tins\n")
    await device.at(15, 15, 15, 15)
    assert not model.requests and len(device.sent()) == 1 and "may not write" in device.sent()[0]


async def test_a_board_that_two_profiles_name_is_worked_by_neither(device, model, caplog):
    device.write({"Agent/Profiles/ceo/SOUL.md": SOUL.format("")})
    lay(device, "- [ ] Count tins\n")
    await device.at(15, 15)
    assert not model.requests and "Give each its own" in caplog.text
