"""A reply quotes a message of ours only if it is known which notes that message drew on."""

import time
from contextlib import closing

import pytest

from tests.jobs.test_hiding import ask
from vaultos.config import Config
from vaultos.runtime.store import Store
from vaultos.testing.model_server import Reply
from vaultos.tools.approval.proposals import Proposals

pytestmark = pytest.mark.anyio

PRIVATE = "---\nprivate: true\n---\n"
# The move rewrites a link in a private note, so its diff shows that note's line.
NOTES = {"Clinic.md": "Opens at nine.", "Results.md": f"{PRIVATE}A carcinoma, says [[Clinic]]."}
MOVE = Reply(
    calls=[("use_tool", {"name": "move_note", "arguments": {"path": "Clinic", "to": "Doctor"}})]
)


def note_with(bench, words):
    notes = [file.read_text() for file in bench.vault.root.rglob("*.md")]
    [found] = [text for text in notes if words in text]
    return found


async def ask_to_move(bench, make_vault, model, *settings, **named):
    make_vault(NOTES)
    model.script(MOVE, "Left as it is.")
    bench.configure(*settings, **named)
    await bench.start()
    await bench.say("/ask rename the clinic")


async def test_a_reply_to_an_approval_does_not_show_its_diff(bench, memory, make_vault, model):
    await ask_to_move(bench, make_vault, model)
    await bench.hears("carcinoma")
    await bench.say("no")
    await bench.hears("Left as it is.")
    request = await ask(bench, model, memory.reply("carcinoma", "why that?"))
    assert "why that?" in request and "not shown" in request and "carcinoma" not in request


async def test_a_reply_to_a_proposal_does_not_show_its_diff(bench, memory, make_vault, model):
    await ask_to_move(bench, make_vault, model, "approval_seconds = 0.2")
    await bench.hears("Left as it is.")
    [proposal] = Proposals(bench.vault, Config()).waiting()
    await bench.say(f"/proposals {proposal.id}")
    await bench.hears("/proposals accept")
    assert "carcinoma" in memory.sent[-1].text
    assert "carcinoma" not in await ask(bench, model, memory.reply("/proposals accept", "why?"))


async def test_a_capture_does_not_copy_an_approvals_diff(bench, memory, make_vault, model):
    await ask_to_move(bench, make_vault, model, mode="capture")
    await bench.hears("carcinoma")
    await memory.reply("carcinoma", "decide this later")
    await bench.hears("Saved")
    assert "carcinoma" not in note_with(bench, "decide this later")


async def test_search_results_are_quoted_until_one_is_hidden(bench, memory, make_vault, model):
    make_vault({"Results.md": "The scan shows a carcinoma."})
    await bench.start()
    await bench.say("/search scan")
    await bench.hears("carcinoma")
    assert "carcinoma" in await ask(bench, model, memory.reply("carcinoma", "explain"))
    make_vault({"Results.md": f"{PRIVATE}The scan shows a carcinoma."})
    assert "carcinoma" not in await ask(bench, model, memory.reply("carcinoma", "and again"))


@pytest.mark.parametrize("is_hidden", [True, False])
async def test_a_capture_quotes_a_result_unless_it_is_hidden(bench, memory, make_vault, is_hidden):
    make_vault({"Results.md": "The scan shows a carcinoma.", "Old scan.md": "An old scan."})
    await bench.start()
    await bench.say("/search scan")
    await bench.hears("carcinoma")
    make_vault({"Results.md": PRIVATE * is_hidden + "The scan shows a carcinoma."})
    bench.vault.locate("Old scan.md").unlink()
    await memory.reply("carcinoma", "/note ring them")
    await bench.hears("Saved")
    assert ("carcinoma" in note_with(bench, "ring them")) != is_hidden
    assert ("left out" in memory.sent[-1].text) == is_hidden


async def test_a_message_that_the_last_release_queued_is_not_quoted(bench, memory, model):
    with closing(Store(Config(), bench.vault.root)) as store:
        store.run(
            "INSERT INTO outbox (gateway, chat, topic, key, time, text, purpose, reply_to, buttons)"
            " VALUES ('door', ?, '', 'old', ?, 'A carcinoma.', 'reply', '', '[]')",
            *(memory.owner, time.time()),
        )
    await bench.start()
    await bench.hears("carcinoma")
    assert "carcinoma" not in await ask(bench, model, memory.reply("carcinoma", "why?"))


async def test_a_message_of_ours_that_is_not_remembered_is_not_quoted(bench, memory, model):
    await bench.start()
    old = {"reply_to": "7", "quoted_id": "7", "quoted": "A carcinoma."}
    assert "carcinoma" not in await ask(bench, model, memory.say(memory.owner, "why?", **old))
    await memory.say(memory.owner, "/note ring them", **old)
    await bench.hears("left out")
    assert "carcinoma" not in note_with(bench, "ring them")
    await memory.say(memory.owner, "/note", **old)
    assert "Forward" in (await bench.hears("Not saved"))[-1]
