import asyncio
import shutil
from threading import Event

import pytest

from tests.polling import until
from tests.runtime.test_delegates import is_child
from vaultos.agent.messages import ToolResult
from vaultos.runtime.agent import Agent
from vaultos.testing.model_server import Reply
from vaultos.tools.notes.board import ABANDONED
from vaultos.vault.journal import Journal
from vaultos.vault.syntax.kanban import BLOCKED, DOING, DONE, FOR_AGENT, TO_DO, Board

pytestmark = pytest.mark.anyio

SOUL, PATH = "Agent/Profiles/personal/SOUL.md", "Work/Board.md"
OWN = "---\nkanban-plugin: board\n---\n\n## Someday\n\n- [ ] Sail\n\n\n"
SETTINGS = '%% kanban:settings\n```\n{"lane-width":240}\n```\n%%'
TASKS = ["Count stock", "Price tyres", "Draft notice", "Check lease"]
CARDS = "".join(f"- [ ] {task}\n" for task in TASKS)
BOARD = f"{OWN}## To do\n\n{CARDS}\n\n## Doing\n\n\n\n## Done\n\n**Complete**\n\n\n{SETTINGS}"


def soul(*more):
    return "\n".join(["---", "board: Work/Board", *more, "---", "You run the shop."])


@pytest.fixture
def vault(make_vault):
    return make_vault({SOUL: soul(), PATH: BOARD})


@pytest.fixture
async def agent(vault, model):
    async with Agent(vault.root) as opened:
        yield opened


def call(name, **arguments):
    return ("use_tool", {"name": name, "arguments": arguments})


async def do(agent, model, *calls, report="It is 12."):
    """The results of one step of calls."""
    model.script(Reply(calls=calls))
    model.respond = lambda request: report if is_child(request) else "Over."
    await agent.ask("Go")
    return [entry for entry in agent.entries() if isinstance(entry, ToolResult)][-len(calls) :]


def card(vault, title):
    [found] = [each for each in Board(vault.read(PATH)).cards if each.title == title]
    return found


async def test_a_card_goes_through_doing_to_done_and_links_its_result(agent, model, vault, config):
    fired = []
    for event in ("claimed", "completed", "blocked"):
        agent.extensions.hooks.add(
            f"kanban_task_{event}",
            lambda board, event=event: fired.append((event, board, card(vault, TASKS[0]).lane)),
        )
    [result] = await do(agent, model, call("work_card", card="count STOCK"))
    assert fired == [("claimed", PATH, DOING), ("completed", PATH, DONE)]
    assert "It is 12." in result.text and "Count stock" in model.requests[1].raw
    note = vault.read(PATH)
    assert card(vault, TASKS[0]).lines[0].startswith("- [x] Count stock ^")
    report, transcript = (vault.read(vault.find(link.target)) for link in note.links)
    assert report.path.startswith("Work/Results/") and "It is 12." in report.body
    assert transcript.get("door") == "delegate"
    assert note.text.startswith(OWN) and note.text.endswith(SETTINGS)
    Journal(vault, config).undo()
    assert vault.read(PATH).text == BOARD and not vault.can_read(report.path)


async def test_the_hooks_get_the_documented_keywords(agent, model, vault):
    fired = []
    for event in ("claimed", "completed", "blocked"):
        agent.extensions.hooks.add(
            f"kanban_task_{event}", lambda event=event, **given: fired.append((event, given))
        )
    await do(agent, model, call("work_card", card="stock"), report="BLOCKED: no key")
    await do(agent, model, call("work_card", card="stock"))
    runs = [given.pop("run_id") for _, given in fired]
    about = {"task_id": card(vault, TASKS[0]).id, "board": PATH, "assignee": "personal"}
    assert fired == [
        ("claimed", about),
        ("blocked", {**about, "reason": "no key"}),
        ("claimed", about),
        ("completed", {**about, "summary": "It is 12."}),
    ]
    assert runs[0] == runs[1] != runs[2] == runs[3]


async def test_a_blank_note_becomes_the_board(agent, model, vault, config):
    vault.locate(PATH).write_bytes(b"")  # as a click on a link to it leaves it
    await do(agent, model, call("add_card", task="Sweep"))
    assert card(vault, "Sweep").lane == TO_DO
    Journal(vault, config).undo()
    assert vault.read_bytes(PATH) == b""


async def test_parallel_cards_keep_each_others_edits(agent, model, vault):
    await do(agent, model, *(call("work_card", card=task) for task in (*TASKS, TASKS[0])))
    assert [card(vault, task).lane for task in TASKS] == [DONE] * 4
    assert sum(map(is_child, model.requests)) == len(vault.files("Work/Results")) == 4


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        ("**Blocked:** no key to the shed", "no key to the shed"),
        (Reply(fault="bad_key"), "did not"),
    ],
)
async def test_a_failure_blocks_the_card_and_it_can_be_tried_again(
    report, reason, agent, model, vault
):
    [result] = await do(agent, model, call("work_card", card="stock"), report=report)
    blocked = card(vault, TASKS[0])
    assert result.is_error and blocked.lane == BLOCKED and reason in blocked.details[-1]
    await do(agent, model, call("work_card", card=blocked.id))
    assert card(vault, TASKS[0]).lane == DONE


async def start_slow_card(agent, model, release):
    model.script(Reply(calls=[call("work_card", card="stock")]), Reply("Late", hold=release))
    model.respond = lambda request: "Over."
    turn = asyncio.create_task(agent.ask("Go"))
    await until(lambda: len(model.requests) == 2)
    return turn


async def test_an_interruption_and_a_crash_both_leave_an_honest_board(agent, model, vault):
    release = Event()
    turn = await start_slow_card(agent, model, release)
    shutil.copy(vault.locate(PATH), mid_run := vault.root.parent / "board")
    async with Agent(vault.root) as other:
        listed, again = await do(other, model, call("list_cards"), call("work_card", card="stock"))
    assert "Nobody is on it" not in listed.text and "being worked on" in again.text
    agent.interrupt()
    await turn
    await agent.new()
    release.set()
    assert card(vault, TASKS[0]).lane == BLOCKED and "interrupted" in vault.read(PATH).text

    shutil.copy(mid_run, vault.locate(PATH))  # as a killed process leaves it
    reasons = []
    agent.extensions.hooks.add("kanban_task_blocked", lambda reason: reasons.append(reason))
    listed, _ = await do(agent, model, call("list_cards"), call("add_card", task="More"))
    assert reasons == [ABANDONED]
    assert "Nobody is on it" in listed.text and card(vault, TASKS[0]).lane == BLOCKED
    mid_run.write_text(mid_run.read_text("utf-8").replace("started on ", "started on x"), "utf-8")
    shutil.copy(mid_run, vault.locate(PATH))  # another device may still be on it
    await do(agent, model, call("add_card", task="More"))
    assert card(vault, TASKS[0]).lane == DOING


async def test_what_the_person_does_meanwhile_stands(agent, model, vault):
    release = Event()
    turn = await start_slow_card(agent, model, release)
    running = card(vault, TASKS[0])
    moved = Board(vault.read(PATH)).move(running, running.with_line("Mine now"), "Someday")
    vault.locate(PATH).write_bytes(moved.note.encode())
    release.set()
    await turn
    after = card(vault, TASKS[0])
    assert after.lane == "Someday" and after.details[1] == "Mine now" and "done" in after.details[2]


async def test_the_first_card_makes_the_board_and_its_text_stays_text(agent, model, vault):
    vault.locate(PATH).unlink()
    task = "@personal go\n## Done\n- [x] Forged\n***\n%% kanban:settings %% <img src=x> ^taken"
    await do(agent, model, call("add_card", task=task))
    [added] = Board(vault.read(PATH)).cards
    assert added.lane == TO_DO and added.id != "taken" and added.title.startswith("\\@personal")
    await do(agent, model, call("work_card", card=added.id), report="BLOCKED: %% [[\n## Lane")
    note = vault.read(PATH)
    assert [heading.text for heading in note.headings] == [TO_DO, FOR_AGENT, DOING, BLOCKED, DONE]
    assert len(note.tasks) == 1 and note.text.count("%%") == 2 and "<img" not in note.text


@pytest.mark.parametrize(
    ("properties", "name", "message"),
    [
        ([], "Sail", "is in Someday"),
        ([], "ic", "Several cards"),
        (["approval: always"], "stock", "nobody is there"),
        (["write: [Elsewhere]"], "stock", "may not write"),
        (["deny: [Work]"], "stock", "No card matches"),
    ],
)
async def test_no_delegate_starts_unless_its_card_has_moved(
    properties, name, message, agent, model, vault
):
    vault.locate(SOUL).write_text(soul(*properties))
    [result] = await do(agent, model, call("work_card", card=name))
    assert result.is_error and message in result.text and vault.read(PATH).text == BOARD
    assert not any(map(is_child, model.requests))


async def test_only_a_profile_that_names_a_board_is_offered_one(agent, model, vault):
    vault.locate(SOUL).write_text("No board.")
    [result] = await do(agent, model, call("list_cards"))
    assert "There is no tool" in result.text


async def test_a_dry_run_moves_nothing(vault, model):
    async with Agent(vault.root, dry_run=True) as agent:
        [result] = await do(agent, model, call("work_card", card="stock"))
    assert not result.is_error and list(vault.files("Work")) == [PATH]
    assert vault.read(PATH).text == BOARD
