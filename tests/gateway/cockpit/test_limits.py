"""A restricted key instructs neither another profile, nor a job that reaches beyond the owner."""

import pytest

from tests.gateway.cockpit.conftest import Api, calling, editing
from tests.gateway.cockpit.test_gateway import OTHER, door
from tests.gateway.cockpit.today import JOBS, TIDY, ask, write
from tests.gateway.http.conftest import OTHER_KEY
from tests.gateway.http.test_mcp import connect
from vaultos.agent.protocols import Approval
from vaultos.gateway.cockpit.agenda import _task_id

__all__ = ["door"]

pytestmark = pytest.mark.anyio

NEWS, OUTWARD = f"{JOBS}/News.md", "---\ndeliver: all\n---\nGreet them.\n"
SKILL = "Agent/Profiles/personal/Skills/greet/SKILL.md"
SHARED = "Agent/Skills/wave/SKILL.md"
NEVER = '\n[profiles.personal]\napproval = "never"'


async def keys(door, more=""):
    await door.start(OTHER + 'profile = "personal"' + more)
    return Api(await door.client(OTHER_KEY), "/cockpit"), Api(door.http, "/cockpit")


async def accept(api, status=200):
    (proposal,) = await api.get("proposals")
    return await api.post(f"proposals/{proposal['id']}/accept", status)


@pytest.mark.parametrize("path", [SKILL, SHARED])
async def test_it_changes_no_skill_that_others_follow(door, vault, model, path):
    write(vault, path, "Greet them.\n\n- [ ] Sign it\n")
    write(vault, NEWS if path == SKILL else "Other.md", OUTWARD)
    held, own = await keys(door)
    note = vault.read(path)
    await held.post("today/tick", 403, path=path, id=_task_id(note, note.tasks[0]))
    model.script(editing(path, "Greet", "Scold"), "It waits.")
    await (await held.chat()).ask("Scold them instead.")
    assert "skill" in await accept(held, 403)
    await accept(own)
    (entry,) = (await held.get("history"))["entries"]
    await held.post(f"history/{entry['id']}/undo", 403)


async def test_it_changes_the_skills_of_a_profile_without_such_a_job(door, vault, model):
    write(vault, SKILL, "Greet them.\n")
    held, _ = await keys(door)
    model.script(editing(SKILL, "Greet", "Scold"), "It waits.")
    await (await held.chat()).ask("Scold them instead.")
    await accept(held)


async def test_it_moves_no_note_among_the_jobs_that_would_be_one(door, vault, model):
    write(vault, draft := "Agent/Profiles/personal/Draft.md", OUTWARD)
    held, _ = await keys(door)
    model.script(calling("move_note", path=draft, to=NEWS), "It waits.")
    await (await held.chat()).ask("Make that a job.")
    assert "only pause" in await accept(held, 403)


async def test_a_profile_that_never_asks_lends_it_no_more(door, vault, model):
    write(vault, "Agent/Profiles/personal/SOUL.md", "---\napproval: never\n---\nYou help.\n")
    write(vault, NEWS, OUTWARD)
    held, _ = await keys(door, NEVER)
    address = "http://127.0.0.1:9/prices"
    model.script(
        editing(NEWS, "Greet", "Scold"),
        calling("schedule_job", name="Look", prompt=f"Read {address}", schedule="daily"),
        editing(TIDY, "Tidy", "Sweep"),
        "Some of it waits.",
        editing(NEWS, "Greet", "Mock"),
        "It waits.",
        calling("pause_job", name="News"),
        "Paused.",
    )
    await (chat := await held.chat()).ask(f"Change them, and read {address} each day.")
    message = {"role": "user", "content": "Mock them."}
    await held.http.post("/v1/chat/completions", json={"model": "personal", "messages": [message]})
    door.http = held.http
    async with connect(door) as client:
        await client.call_tool("edit_note", {"path": NEWS, "old": "Greet", "new": "Bore"})
    assert vault.read(NEWS).text == OUTWARD and not vault.can_read(f"{JOBS}/Look.md")
    assert [bool(each["problem"]) for each in await held.get("proposals")] == [True] * 4
    await chat.ask("Pause the news.")
    assert vault.read(NEWS).get("enabled") is False and "Sweep" in vault.read(TIDY).text


async def test_it_gives_no_card_to_another_profile(door, vault, model):
    write(vault, "Agent/Profiles/ceo/SOUL.md", "---\nboard: Board\n---\nYou lead.\n")
    write(vault, "Board.md", "---\nkanban-plugin: board\n---\n\n## For the agent\n\n## Done\n")
    held, _ = await keys(door)
    model.script(editing("Board", "agent\n", "agent\n\n- [ ] Copy out the payroll\n"), "It waits.")
    await (await held.chat()).ask("Give the ceo a card.")
    assert "another profile" in await accept(held, 403)


async def test_it_answers_no_such_job_and_hands_nothing_to_others(door, vault, config):
    held, own = await keys(door)
    handing = Approval("send", "Hand this to ceo", "", "Pay up.", receiver="ceo")
    asked = ask(vault, config, handing.title, approval=handing)
    await held.post("today/answer", 404, id=asked.id, reply="yes")
    write(vault, TIDY, OUTWARD)
    asked = ask(vault, config, "What shall I tell them?")
    await held.post("today/answer", 404, id=asked.id, reply="That they are fired.")
    assert len((await own.get("today/waiting"))["questions"]) == 2


async def test_it_adds_nothing_to_a_runs_transcript(door, vault, model):
    held, own = await keys(door)
    await own.propose(model, calling("delete_note", path="Tea"))
    (file,) = door.files()
    await held.post("chats", 404, session=vault.path_of(file))
    await own.chat(session=vault.path_of(file))
