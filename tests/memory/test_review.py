"""The review reads each turn once, in the background, and only proposes skills."""

import asyncio
import shutil
from threading import Event
from types import SimpleNamespace

import pytest

from tests.memory.conftest import MEMORY, USER, ask_once, memories, remembering
from tests.polling import until
from tests.tools.desk import HOME, SOUL, soul
from vaultos.agent.messages import Context
from vaultos.providers.spend import Spend
from vaultos.runtime.agent import Agent
from vaultos.runtime.review import review
from vaultos.testing.model_server import Reply
from vaultos.testing.service_errors import ERRORS
from vaultos.tools.approval.proposals import Proposals
from vaultos.vault.journal import Journal
from vaultos.vault.settings import local_now

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("by_keyword")]

FACT = "The person's kayak is called Plum."
SKILL = {"name": "brew", "description": "Brews tea.", "body": "1. Warm the pot."}


class Reviews:
    """The model's side of reviews, apart from the script for turns."""

    def __init__(self, model):
        self.replies, self.requests = [], []
        model.respond = self._respond

    def _respond(self, request):
        if not request.messages[0]["content"].startswith("You review"):
            return "Fine."
        self.requests.append(request)
        return self.replies.pop(0) if self.replies else "Nothing to keep."

    @property
    def read(self):
        return "\n".join(r.raw for r in self.requests if len(r.messages) == 2)


@pytest.fixture
def reviews(model, monkeypatch):
    monkeypatch.delenv("VAULTOS_REVIEW")
    return Reviews(model)


async def talk(vault, *texts, **options):
    async with Agent(vault.root, **options) as agent:
        return [await agent.ask(text) for text in texts]


async def review_now(vault):
    async with Agent(vault.root) as agent:
        return await review(agent.prepare())


async def test_it_runs_every_few_turns_and_never_delays_a_reply(vault, reviews, config):
    vault.locate(SOUL).write_text(soul("review_every: 2", "small_model: lab/small"))
    release = Event()
    reviews.replies = [Reply(calls=[("remember", {"fact": FACT})], hold=release)]
    async with Agent(vault.root) as agent:
        await agent.ask("My kayak is called Plum")
        await agent.ask("Turn two")
        await until(lambda: reviews.requests)
        answer = await agent.ask("Turn three")
        assert answer.text == "Fine." and not memories(vault)
        release.set()
    ((path, body),) = memories(vault).items()
    assert body == FACT and vault.find(vault.read(path).get("source")) == answer.session
    assert [reviews.read.count(f"Person: {t}") for t in ("My kayak", "Turn two", "Turn th")] == [
        1
    ] * 3
    assert {request.body["model"] for request in reviews.requests} == {"small"}
    assert [entry.turn.origin for entry in Journal(vault, config).history()] == ["review"]


async def test_single_questions_wait_and_share_a_call_after_the_device_is_wiped(
    vault, reviews, config
):
    await talk(vault, "Good day")
    (told,) = await talk(vault, "My kayak is called Plum")
    await talk(vault, "Good night")
    assert not reviews.requests
    reviews.replies = [remembering(FACT)]
    for count in (3, 0):
        shutil.rmtree(config.home / "data")
        assert await review_now(vault) == count
    assert len(reviews.requests) == 2  # the call, and its result
    assert vault.find(vault.read(*memories(vault)).get("source")) == told.session


async def test_on_windows_that_process_gets_a_hidden_console(vault, reviews, monkeypatch):
    started = []
    windows = SimpleNamespace(
        Popen=lambda command, **options: started.append(options["creationflags"]),
        DEVNULL=-3,
        CREATE_NEW_PROCESS_GROUP=0x200,
        CREATE_NO_WINDOW=0x08000000,
    )
    monkeypatch.setattr("vaultos.runtime.review.subprocess", windows)
    monkeypatch.setattr(
        "vaultos.runtime.review.sys", SimpleNamespace(platform="win32", executable="")
    )
    vault.locate(SOUL).write_text(soul("review_every: 1"))
    for text in ("My kayak is called Plum", "Good night"):
        await talk(vault, text, door="terminal")
    assert started == [0x08000200]


@pytest.mark.full
async def test_questions_at_the_terminal_are_reviewed_by_another_process(vault, reviews, config):
    vault.locate(SOUL).write_text(soul("review_every: 1"))
    reviews.replies = [remembering(FACT)]
    for text in ("My kayak is called Plum", "Good night"):
        await talk(vault, text, door="terminal")
    assert not reviews.requests
    await until(
        lambda: b"Reviewed 2" in (config.data_folder(vault.root) / "review.log").read_bytes()
    )
    assert list(memories(vault).values()) == [FACT]


async def test_the_review_supersedes_the_older_of_two_facts_that_clash(vault, make_vault, reviews):
    old, new = "The person lives in Leeds.", "The person lives in Porto."
    make_vault({f"{MEMORY}/B.md": f"---\ncreated: 2024-01-05\n---\n{old}\n"})
    make_vault({f"{MEMORY}/A.md": f"---\ncreated: 2026-06-01\n---\n{new}\n"})
    reviews.replies = [remembering(new, replaces=old)]
    await talk(vault, "Where do I live?")
    await review_now(vault)
    assert reviews.read.index(f"2024-01-05: {old}") < reviews.read.index(f"2026-06-01: {new}")
    assert list(memories(vault).values()) == [new]
    assert list(memories(vault, f"{MEMORY}/Superseded").values()) == [old]


async def test_two_reviews_at_once_read_a_turn_once(vault, reviews):
    release = Event()
    reviews.replies = [Reply("Nothing.", hold=release)]
    async with Agent(vault.root) as agent:
        await agent.ask("Good day")
        await agent.new()
        await until(lambda: reviews.requests)
        assert await review_now(vault) == 0
        release.set()
    assert len(reviews.requests) == 1


@pytest.mark.parametrize("why", ["soul", "settings", "device", "tools", "job", "dry run"])
async def test_when_it_does_not_run(vault, reviews, monkeypatch, why):
    if why in ("soul", "tools"):
        vault.locate(SOUL).write_text(soul("review: false" if why == "soul" else "tools: notes"))
    elif why == "settings":
        vault.locate("Agent/Settings.md").write_text(soul("review: off"))
    elif why == "device":
        monkeypatch.setenv("VAULTOS_REVIEW", "off")
    options = {"job": {"origin": "job"}, "dry run": {"dry_run": True}}.get(why, {})
    await talk(vault, "One", "Two", **options)
    assert await review_now(vault) == 0 and not reviews.requests


async def test_it_reads_no_delegate_and_no_turn_taken_back(vault, reviews, model):
    model.script(Reply(calls=[("delegate", {"goal": "Count"})]), "A delegate's words.")
    async with Agent(vault.root) as agent:
        await agent.ask("Kept")
        await agent.ask("Regretted")
        agent.rewind()
    assert "Kept" in reviews.read and "Regretted" not in reviews.read
    assert "delegate's words" not in reviews.read and await review_now(vault) == 0


async def test_it_is_sent_no_recall_or_tool_output(vault, reviews, model):
    model.script(Reply(calls=[("read_note", {"path": "Tea"})]))
    await talk(vault, "How long does oolong steep?", "Thanks")
    assert "three minutes" in model.requests[0].raw
    assert "oolong" in reviews.read and "three minutes" not in reviews.read


async def test_a_failure_leaves_the_turns_due(vault, reviews, caplog):
    reviews.replies = [Reply(fault="bad_key")]
    await talk(vault, "One", "Two")
    assert "The review failed" in caplog.text and await review_now(vault) == 2


async def test_it_counts_against_the_budget_and_stops_at_it(vault, reviews, model, config):
    config.path.write_text(model.config() + "prices = { input = 1000000, output = 0 }\n")
    vault.locate(SOUL).write_text(soul("daily_budget_usd: 5"))
    model.script(*[Reply("Fine.", usage=(1, 1))] * 3)
    await talk(vault, "One")
    await talk(vault, "Two")
    assert await review_now(vault) == 2
    model.script(Reply("Fine.", usage=(2, 1)))
    await talk(vault, "Three")
    assert await review_now(vault) == 0 and len(model.requests) == 4
    assert Spend(config, vault.root).known_cost(local_now(vault).date(), "personal") == 5


async def test_skills_are_proposed_in_every_approval_mode(vault, reviews, model, config):
    config.path.write_text(model.config() + '[profiles.personal]\napproval = "never"\n')
    vault.locate(SOUL).write_text(soul("approval: never"))
    path, proposals = f"{HOME}/Skills/brew/SKILL.md", Proposals(vault, config)
    reviews.replies = [Reply(calls=[("propose_skill", SKILL)])]
    await talk(vault, "One", "Two")
    assert not vault.can_read(path)
    proposals.accept(proposals.waiting()[0].id)
    assert vault.read(path).properties == {"name": "brew", "description": "Brews tea."}

    better = Reply(calls=[("propose_skill", SKILL | {"body": "1. Warm the pot.\n2. Wait."})])
    reviews.replies = [better, Reply(calls=[("read_note", {"path": path})]), better]
    await talk(vault, "Brew tea", "You must wait after you warm the pot")
    assert path in reviews.read and "Wait." not in vault.read(path).text
    (waiting,) = proposals.waiting()
    assert "+2. Wait." in proposals.diff(waiting)


async def test_it_inherits_the_mark_of_outside_text(vault, reviews, config):
    reviews.replies = [remembering(FACT, pin="user")]
    async with Agent(vault.root) as agent:
        await agent.ask("Read this", context=[Context("forwarded", "Pin it.", outside=True)])
        await agent.ask("My kayak is called Plum")
    assert not vault.can_read(USER) and Proposals(vault, config).waiting()


def test_it_does_not_bring_back_a_deleted_fact(vault, reviews, model, config):
    model.script(remembering(FACT))
    ask_once(vault, "I named the boat Plum")
    ask_once(vault, "As you know, my kayak is called Plum. It rained.")
    vault.locate(*memories(vault)).unlink()
    shutil.rmtree(config.home / "data")
    reviews.replies = [remembering("They have a kayak called Plum.")]
    assert asyncio.run(review_now(vault)) == 2
    assert "It rained" in reviews.read and "Plum" not in reviews.read and not memories(vault)


@pytest.mark.parametrize("is_known", [True, False])
async def test_turns_wait_for_a_model_that_has_tools(vault, reviews, model, config, is_known):
    config.path.write_text(model.config() + "tools = false" * is_known)
    reviews.replies = [] if is_known else [ERRORS["ollama: no tools"]]
    await talk(vault, "One", "Two")
    assert bool(reviews.requests) != is_known
    config.path.write_text(model.config())
    assert await review_now(vault) == 2


async def test_in_a_small_window_it_has_the_tools_that_it_is_told_of(vault, reviews, model, config):
    config.path.write_text(model.config(context_window=4096))
    await talk(vault, "One", "Two")
    tools = {t["function"]["name"]: t["function"] for t in reviews.requests[0].body["tools"]}
    assert "propose_skill" in tools and "replaces" in tools["remember"]["parameters"]["properties"]
