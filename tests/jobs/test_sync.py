"""Jobs and cards in a vault that syncs: older copies, evicted files, another home, another zone."""

import json
import os
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC

import pytest

from tests.jobs.device import BERLIN, HOME, SETTINGS, berlin
from tests.jobs.test_cards import PATH, SOUL, cards, drag, lay
from tests.jobs.test_questions import DAILY, DELETE, WHICH
from tests.jobs.test_reminders import call
from vaultos.config import Config
from vaultos.jobs.job import find_job
from vaultos.jobs.scheduler import Scheduler
from vaultos.runtime.store import Store
from vaultos.testing.model_server import Reply
from vaultos.vault.syntax.kanban import DOING, DONE, FOR_AGENT

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("by_keyword")]

REMINDER = ("schedule: 2027-01-04T09:00", "reminder: true")


@pytest.fixture
def device(device):
    device.write({f"{HOME}/SOUL.md": SOUL.format("")})
    lay(device)
    device.tick()
    return device


@contextmanager
def evicted(device, pattern):
    """iCloud takes the files away, and brings them back as they were."""
    files = list(device.vault.root.glob(pattern))
    assert files
    for file in files:
        file.rename(file.with_name(f".{file.name}.icloud"))
    yield
    for file in files:
        file.with_name(f".{file.name}.icloud").rename(file)


def save(device, text):
    device.write({PATH: text})
    os.utime(device.vault.locate(PATH), (device.now.timestamp(),) * 2)


@pytest.mark.parametrize("how", ["sync", "undo"])
async def test_a_card_that_is_done_is_not_worked_again_on_an_older_board(
    device, model, command, how
):
    lay(device, "- [ ] Order tea\n")
    save(device, older := device.vault.read(PATH).text)
    model.respond = lambda request: "Ordered."
    await device.at(15, 15, 15)
    if how == "sync":
        save(device, older)
    else:
        for turn in json.loads(command(device.vault, "history", "--json").stdout):
            command(device.vault, "undo", turn["id"])
    assert cards(device)["Order tea"].lane == FOR_AGENT
    device.restart()
    await device.at(15, 15, 15)
    assert len(model.requests) == 1 and len(device.sent()) == 2
    assert "'Order tea'" in device.sent()[1] and "edit it" in device.sent()[1]

    lay(device, "- [ ] Order tea again\n")
    await device.at(15, 15)
    assert len(model.requests) == 2


async def give(device):
    """Give a card, let it be worked, and return the board as it was given."""
    lay(device, "- [ ] Order tea\n")
    save(device, given := device.vault.read(PATH).text)
    await device.at(15, 15)
    return given


def take_away(device, how="missing"):
    save(device, "") if how == "blank" else device.vault.locate(PATH).unlink()


@pytest.mark.parametrize("gap", ["missing", "blank"])
async def test_a_done_card_is_remembered_while_its_board_is_away(device, model, gap):
    model.respond = lambda request: "Ordered."
    older = await give(device)
    take_away(device, gap)
    await device.at(15)
    save(device, older)
    await device.at(15, 15)
    assert len(model.requests) == 1 and "edit it" in device.sent()[-1]


async def test_a_card_that_ran_while_its_board_was_away_is_remembered(device, model):
    model.respond = lambda request: "Ordered."
    lay(device, "- [ ] Order tea\n")
    older = device.vault.read(PATH).text
    [pending] = device.tick(15) + device.tick(15)
    take_away(device, "blank")
    await device.scheduler.run(pending)
    save(device, older)
    await device.at(15, 15)
    assert len(model.requests) == 1 and "edit it" in device.sent()[-1]


async def test_only_the_owner_repeats_a_card_on_a_board_that_flips(device, model):
    model.respond = lambda request: "Ordered."
    older = await give(device)
    newer = device.vault.read(PATH).text
    for text in (older, newer, older, newer):
        save(device, text)
        await device.at(15, 15)
    assert len(model.requests) == 1

    drag(device, "Order tea", FOR_AGENT)
    save(device, device.vault.read(PATH).text.replace("[x]", "[ ]"))
    await device.at(15, 15)
    assert len(model.requests) == 2 and cards(device)["Order tea"].lane == DONE


@pytest.mark.parametrize("name", ["Work/Board", "'[[Board]]'"])
async def test_a_card_waits_for_a_missing_board(device, model, name):
    device.write({f"{HOME}/SOUL.md": SOUL.format("").replace("Work/Board", name)})
    model.script(WHICH, "Ordered.")
    older = await give(device)
    take_away(device)
    await device.at(15)
    assert len(device.sent()) == 1
    await device.answer("Green")
    await device.at(15)
    assert len(model.requests) == 1 and "board is missing" in device.sent()[1]
    save(device, older)
    await device.at(15, 15, 15)
    assert len(model.requests) == 2 and cards(device)["Order tea"].lane == DONE
    assert len(device.sent()) == 3


async def test_a_finished_card_that_is_back_in_doing_is_told_once(device, model):
    model.script(WHICH, "Ordered.")
    await give(device)
    waiting = device.vault.read(PATH).text
    await device.answer("Green")
    drag(device, "Order tea", DOING)  # by the owner, so it still says that it is done
    save(device, device.vault.read(PATH).text.replace("[x]", "[ ]"))
    await device.at(15)
    assert len(device.sent()) == 2

    save(device, waiting)
    await device.at(15, 15)
    device.restart()
    await device.at(15)
    [told] = device.sent()[2:]
    assert "its run has ended" in told and len(model.requests) == 2


@pytest.mark.parametrize("is_cleared", [False, True])
async def test_the_same_words_can_be_given_again(device, model, is_cleared):
    lay(device, "- [ ] Order tea\n")
    save(device, first := device.vault.read(PATH).text)
    model.respond = lambda request: "Ordered."
    await device.at(15, 15, 15)
    if is_cleared:
        lay(device, to_do="")
        await device.at(15)
    again = device.vault.read(PATH).text.replace("(3)\n\n", "(3)\n\n- [ ] Order tea\n")
    save(device, first if is_cleared else again)
    await device.at(15, 15, 15)
    assert len(model.requests) == len(device.sent()) == 2


async def test_a_card_that_the_new_home_has_started_is_left_to_it(device, model, tmp_path):
    (home := tmp_path / "home-server").mkdir()
    (home / "config.toml").write_text(device.config.path.read_text().replace("desk", "server"))
    store = Store(Config(home), device.vault.root)
    server = Scheduler(replace(device.services, home=home, store=store))
    lay(device, "- [ ] Order tea\n")
    model.script(WHICH, WHICH, "Ordered.")
    await device.at(15, 15)

    device.write({"Agent/Settings.md": SETTINGS.format("server")})
    server.tick(device.now)
    drag(device, "Order tea", FOR_AGENT)
    server.tick(device.now)
    [started] = server.tick(device.now.replace(hour=9))
    await server.run(started)
    card = cards(device)["Order tea"]
    await device.answer("Green")
    store.close()
    assert len(model.requests) == 2 and "has stopped" in device.sent()[-1]
    assert cards(device)["Order tea"] == card and card.lane == DOING


@pytest.mark.parametrize("away", [PATH, f"{HOME}/SOUL.md", "**/Sessions/*/*.md", "**/Runs/*/*.md"])
async def test_a_card_waits_for_an_evicted_file(device, model, away):
    lay(device, "- [ ] Order tea\n")
    model.script(WHICH, "Ordered.")
    device.write({"Agent/Profiles/ceo/SOUL.md": "You lead.\n"})
    await device.at(15, 15)
    with evicted(device, away):
        await device.at(15)
        await device.answer("Green")
    await device.at(15)
    assert cards(device)["Order tea"].lane == DONE and device.sent()[-1].endswith("Ordered.")
    assert len(device.sent()) == 3 and "is in iCloud" in device.sent()[1]


@pytest.mark.parametrize("away", [f"{HOME}/Jobs/Tea.md", f"{HOME}/SOUL.md", "**/Proposals/*.md"])
async def test_a_run_waits_for_an_evicted_file(device, model, away):
    device.write({"Agent/Profiles/ceo/SOUL.md": "You lead.\n", "Old.md": "Stale.\n"})
    device.job(*DAILY)
    model.script(Reply(calls=[DELETE]), "Deleted.")
    await device.at("2027-01-04 07:00")
    with evicted(device, away):
        await device.at(15)
        await device.answer("yes")
    await device.at(15)
    assert device.sent()[2:] == ["Deleted."] and not device.vault.can_read("Old.md")


async def test_old_cards_on_an_evicted_board_are_still_left_alone(device, model):
    device.services.store.run("DELETE FROM state WHERE owner = 'task:boards'")
    lay(device, "- [ ] Sell the van\n")
    with evicted(device, PATH):
        await device.at(15)
    await device.at(15, 15)
    assert not model.requests and "already held 1" in device.sent()[0]


async def test_a_reminder_that_was_evicted_when_due_comes_late(device):
    device.job(*REMINDER)
    await device.at(15)
    with evicted(device, f"{HOME}/Jobs/Tea.md"):
        await device.at("2027-01-04 09:00", "2027-01-04 12:00")
    await device.at(15)
    assert device.sent()[-1].startswith("Reminder: Make tea.\nThis reminder is late")


async def test_an_evicted_entry_shows_a_new_home_that_its_slot_has_run(device):
    device.job(*REMINDER)
    await device.at(15, "2027-01-04 09:00")
    device.services.store.run("DELETE FROM state")
    device.restart()
    with evicted(device, "**/Runs/*/*.md"):
        await device.at("2027-01-20 09:00")
    assert device.sent() == ["Reminder: Make tea."]


async def test_a_note_that_comes_back_from_icloud_is_not_new(device, model):
    device.write({"Inbox/Old.md": "Filed long ago.\n"})
    device.job("watch: Inbox")
    await device.at(60)
    with evicted(device, "Inbox/*.md"):
        await device.at(60)
    await device.at(60, 60)
    assert not model.requests


@pytest.mark.parametrize("now", ["2027-01-04 14:00", "2027-02-01 14:00"])
async def test_a_journey_west_repeats_no_reminder(device, now):
    device.job(*REMINDER)
    device.job("schedule: 2027-03-01T09:00", "reminder: true", name="Ann", prompt="Call Ann.")
    await device.at(15, "2027-01-04 09:00", now)
    settings = SETTINGS.format("desk").replace("Europe/Berlin", "America/New_York")
    device.write({"Agent/Settings.md": settings})
    await device.at(15, 3600, "2027-03-01 09:00")
    assert device.sent() == ["Reminder: Make tea."]
    await device.at("2027-03-01 15:00")
    assert device.sent()[1:] == ["Reminder: Call Ann."]


@pytest.mark.parametrize("by", ["command", "agent"])
async def test_a_reminder_for_a_server_keeps_the_laptops_zone(
    device, model, command, monkeypatch, by
):
    device.write({"Agent/Settings.md": "---\nhome_device: server\n---\n"})
    monkeypatch.setattr("tzlocal.get_localzone", lambda: BERLIN)
    when = "2099-01-04 09:00"
    if by == "command":
        command(device.vault, "job", "new", "Reminder Tea", "Tea", "--reminder", "--schedule", when)
    else:
        model.script(call("remind", text="Tea", when=when), "I will.")
        async with device.services.agent("personal", "python") as agent:
            await agent.ask("Remind me: tea")
    monkeypatch.setattr("tzlocal.get_localzone", lambda: UTC)
    assert find_job(device.vault, "Reminder Tea").schedule.once == berlin(when)


async def test_reminders_that_version_0_1_numbered_are_no_sync_copies(device, model):
    prompt = "Remind me of this now, in a sentence or two, and do nothing else: Bins"
    for number, day in (("", 4), (" 2", 5), (" 3", 4)):
        device.job(f"schedule: 2027-01-0{day}T09:00", name=f"Reminder Bins{number}", prompt=prompt)
    model.respond = lambda request: "The bins!"
    await device.at(60, "2027-01-04 09:00", "2027-01-05 09:00")
    [mistake] = [text for text in device.sent() if text != "The bins!"]
    assert len(model.requests) == 2 and "Bins 3.md looks like a sync conflict's copy" in mistake
