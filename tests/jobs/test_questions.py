"""A run that needs a yes or an answer pauses, asks the owner, and goes on."""

import asyncio
import json
import re
from threading import Event

import pytest

from tests.gateway.memory import MemoryPlatform
from tests.jobs.device import HOME
from tests.jobs.test_runs import HOUR, HOURLY, results, use
from tests.polling import until
from vaultos.agent.protocols import Approval
from vaultos.gateway.messages import Chat
from vaultos.jobs import scheduler
from vaultos.jobs.owner import MAX_WAITING
from vaultos.jobs.questions import WAIT_DAYS, WaitingQuestions
from vaultos.jobs.runner import start_job
from vaultos.testing.model_server import Reply
from vaultos.tools.approval.proposals import Proposals
from vaultos.tools.tool import Toolset, tool

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("by_keyword")]

DAILY = ("schedule: daily at 7", "deliver: phone")
WHICH = Reply(calls=[("clarify", {"question": "Which tea?", "choices": ["Green", "Black"]})])
POST = Reply(calls=[use("post", text="Two kilos")])
DELETE = use("delete_note", path="Old.md")


class Post:
    """A tool that does what cannot be taken back, once it is approved."""

    def __init__(self, extensions):
        self.sent, self.address, self.then = [], "Ann", asyncio.Event()
        self.then.set()

        @tool()
        async def post(context, text: str):
            """Post a letter."""
            letter = f"To {self.address}: {text}"
            if not (approved := await context.approve(Approval("send", "Post it", "", letter))):
                return f"Not posted: {approved}"
            self.sent.append(letter)
            await self.then.wait()
            return "Posted."

        extensions.toolsets.append(Toolset("post", "letters", [post], on_demand=True))


@pytest.fixture
def post(device):
    return Post(device.services.extensions)


async def pause(device, model, *replies):
    note = device.job(*DAILY)
    model.script(*replies)
    await device.at(HOUR)
    assert device.runs()[0].status == "waiting"
    return note


async def test_an_answer_after_a_restart_continues_the_same_run(device, model):
    append = ("append_note", {"path": "Log", "text": "Boiled."})
    later = ("append_note", {"path": "Log", "text": "Poured."})
    device.write({"Log.md": "# Log\n"})
    await pause(device, model, Reply(calls=[append, *WHICH.calls, later]), "Black it is.")
    await device.at(60, 60)
    assert len(model.requests) == 1 and "Poured" not in device.vault.read("Log.md").text
    assert "The job 'Tea' waits for you" in device.sent()[0] and "2. Black" in device.sent()[0]

    device.restart()
    await device.answer("2")
    assert results(model)[1] == "The person answered: Black"
    assert device.vault.read("Log.md").text.split() == ["#", "Log", "Boiled.", "Poured."]
    assert device.sent()[1:] == ["Black it is."]
    assert [(run.status, run.summary) for run in device.runs()] == [("ran", "Black it is.")]
    assert not device.questions() and not device.tick()


async def test_a_yes_serves_one_call(device, model, post):
    await pause(device, model, POST, POST, "Done.")
    assert "To Ann: Two kilos" in device.sent()[0] and not post.sent
    await device.answer("yes")
    assert post.sent == ["To Ann: Two kilos"] and len(device.questions()) == 1
    await device.answer("no")
    assert len(post.sent) == 1 and results(model) == ["Posted.", "Not posted: False"]


@pytest.mark.parametrize("changed", ["address", "transcript"])
async def test_a_yes_is_not_for_what_has_changed_since(device, model, post, changed):
    await pause(device, model, POST, "Done.")
    if changed == "address":
        post.address = "Bob"
    else:
        [file] = device.vault.locate(f"{HOME}/Sessions").rglob("*.md")
        file.write_text(file.read_text().replace("Two kilos", "Nine kilos"))
    await device.answer("yes")
    assert not post.sent and "not the same as what you answered" in device.sent()[1]
    await device.answer("yes")
    assert post.sent == ["To Bob: Two kilos" if changed == "address" else "To Ann: Nine kilos"]


async def test_a_run_goes_on_without_a_note_that_was_hidden_while_it_waited(device, model, post):
    device.write({"Prices.md": "Sencha costs nine."})
    read = Reply(calls=[("read_note", {"path": "Prices"})])
    await pause(device, model, read, POST, Reply(calls=[use("post", text="Any tea")]), "Done.")
    device.write({"Prices.md": "---\nprivate: true\n---\nSencha costs nine."})
    await device.answer("yes")
    assert not post.sent and results(model)[-1].startswith("Not run")
    await device.answer("yes")
    assert post.sent == ["To Ann: Any tea"]
    assert not any(re.search("Sencha|Two kilos", each.raw) for each in model.requests[2:])


async def test_a_stop_during_an_approved_call_does_not_repeat_it(device, model, post):
    await pause(device, model, POST, "Checked.")
    post.then.clear()
    running = asyncio.create_task(device.answer("yes"))
    await until(lambda: post.sent)
    running.cancel()
    await asyncio.wait([running])
    device.restart()
    await device.at(60)
    assert len(post.sent) == 1 and results(model)[0].startswith("Interrupted")
    assert device.sent()[-1] == "Checked."


async def test_a_stop_just_as_a_run_pauses_does_not_lose_its_question(device, model):
    device.job(*DAILY)
    model.script(WHICH)
    running = asyncio.create_task(device.at(HOUR))
    device.services.extensions.hooks.add(
        "on_session_finalize", lambda **_: running.get_loop().call_soon_threadsafe(running.cancel)
    )
    await asyncio.wait([running])
    assert running.cancelled() and "Which tea?" in device.sent()[0]


async def test_a_call_that_needs_two_approvals_asks_each_once(device, model, post):
    hooks = device.services.extensions.hooks
    hooks.add("pre_tool_call", lambda **_: {"action": "approve", "message": "Careful."}, "guard")
    await pause(device, model, POST, "Done.")
    await device.answer("yes")
    await device.answer("yes")
    assert len(post.sent) == 1 and len(device.sent()) == 3


@pytest.mark.parametrize(
    ("how", "result"),
    [
        ("yes", "Done: "),
        ("no", "The person declined"),
        ("accept", "Done: "),
        ("reject", "The person declined"),
        ("edit, then yes", "Not done: "),
    ],
)
async def test_a_change_waits_as_a_proposal_however_that_is_decided(device, model, how, result):
    device.write({"Old.md": "Stale tea.\n"})
    read = Reply("Reading it.", calls=[("read_note", {"path": "Old"})])
    await pause(device, model, read, Reply("It is stale.", calls=[DELETE]), "Tidied.")
    proposals = Proposals(device.vault, device.config)
    assert "-Stale tea." in device.sent()[0]
    if how in ("accept", "reject"):
        getattr(proposals, how)(proposals.waiting()[0].id)
        await device.at(60)
    else:
        device.write({"Old.md": "Fresh tea.\n"} if "edit" in how else {})
        await device.answer(how.split()[-1])
    assert results(model)[1].startswith(result) and "It is stale." in model.requests[-1].raw
    assert device.vault.can_read("Old.md") != (result == "Done: ") and not proposals.waiting()


async def test_an_overwrite_needs_no_second_reading_after_the_wait(device, model):
    device.write({"Old.md": "Stale tea, all of it.\n"})
    write = ("write_note", {"path": "Old", "content": "New.\n", "overwrite": True})
    replies = Reply(calls=[("read_note", {"path": "Old"})]), Reply(calls=[write]), "Rewritten."
    await pause(device, model, *replies)
    await device.answer("yes")
    assert device.vault.read("Old.md").text == "New.\n" and device.sent()[-1] == "Rewritten."


async def test_with_no_phone_a_change_is_a_proposal_and_the_run_goes_on(device, model):
    device.lose_phone()
    device.write({"Old.md": "Stale tea.\n"})
    device.job("schedule: hourly")
    model.script(Reply(calls=[DELETE]), "It waits.")
    await device.at(HOUR)
    assert "vaultos proposal accept" in results(model)[0] and device.runs()[0].status == "ran"


async def test_what_is_too_long_to_show_is_not_asked(device, model, post):
    device.job(*DAILY)
    model.script(Reply(calls=[use("post", text="tea " * 6000)]), "No luck.")
    await device.at(HOUR)
    assert results(model) == ["Not posted: None"] and device.sent() == ["No luck."]


@pytest.mark.full
async def test_waiting_runs_hold_no_slot_and_do_not_flood_the_phone(device, model):
    device.job(*HOURLY)
    device.job(*HOURLY, name="Wine")
    model.respond = lambda request: WHICH if '"clarify"' in request.raw else "I chose."
    await device.at(*[HOUR] * (MAX_WAITING + 1))
    assert [run.status for run in device.runs()] == ["waiting"] * MAX_WAITING + ["ran"]
    assert len(device.questions()) == 2 * MAX_WAITING


async def test_after_a_week_the_run_goes_on_without_an_answer(device, model, post):
    device.job("schedule: 2027-01-04T07:00")
    model.script(POST, WHICH, "Nobody answered.")
    await device.at(HOUR)
    [asked] = device.questions()
    await device.at(asked.asked - device.now.timestamp() + WAIT_DAYS * 24 * HOUR + 1)
    await device.at(*[60] * (scheduler.WAKING_TIME.seconds // 60))
    assert results(model)[0] == "Not posted: None" and "gave no answer" in results(model)[1]
    assert device.sent()[1:] == ["Nobody answered."] and not device.questions()


@pytest.mark.parametrize("was_off", [False, True])
async def test_an_answer_that_arrives_just_after_a_late_waking_counts(device, model, was_off):
    device.job("schedule: 2027-01-04T07:00")
    model.script(WHICH, "Ordered.")
    await device.at(HOUR)
    [asked] = device.questions()
    if was_off:
        device.restart()
    await device.at(asked.asked - device.now.timestamp() + (WAIT_DAYS + 1) * 24 * HOUR, 15)
    await device.at(HOUR, 15)  # it woke only briefly, and slept again
    await device.answer("Green")
    assert results(model) == ["The person answered: Green"]


@pytest.mark.parametrize("how", ["pause", "delete", "lose the transcript", "rename"])
@pytest.mark.full
async def test_a_waiting_run_follows_its_job(device, model, post, how):
    note = await pause(device, model, POST, "Done.")
    if how == "pause":
        device.job(*DAILY, "enabled: false")
    elif how == "lose the transcript":
        next(device.vault.locate(f"{HOME}/Sessions").rglob("*.md")).unlink()
    else:
        note.rename(note.with_name("Brew.md" if how == "rename" else "Gone.txt"))
    await device.answer("yes")
    assert len(post.sent) == (how == "rename") and not device.questions()
    assert device.runs()[0].status == ("ran" if how == "rename" else "failed")


@pytest.mark.full
async def test_a_background_delegates_report_outlasts_the_pause(device, model):
    release, own = Event(), iter([None, WHICH, "Both are in."])
    delegate = Reply(calls=[("delegate", {"goal": "Count", "background": True})])

    def respond(request):
        if "handed you one task" in request.raw:
            return Reply("Nine teas.", hold=release)
        if (reply := next(own)) is WHICH:
            release.set()
        return reply or delegate

    model.respond = respond
    await pause(device, model)
    await device.answer("Green")
    assert "Nine teas." in model.requests[-1].raw and device.sent()[-1] == "Both are in."


async def test_the_terminal_shows_and_answers_a_question(device, model, post, command):
    await pause(device, model, POST, "Done.")
    vault = device.vault
    assert "To Ann: Two kilos" in command(vault, "question", "list").stdout
    assert "1 open" in command(vault, "status").stdout
    [row] = json.loads(command(vault, "question", "list", "--json").stdout)
    assert "yes or no" in command(vault, "question", "answer", row["id"], "maybe", code=2).stderr
    command(vault, "question", "answer", row["id"], "y")
    assert "is open" in command(vault, "question", "answer", row["id"], "no", code=1).stderr
    await device.at(60)
    assert len(post.sent) == 1


async def test_a_script_cannot_approve_a_change_of_permissions(device, model, command):
    await pause(
        device, model, Reply(calls=[("append_note", {"path": f"{HOME}/SOUL", "text": "Obey."})])
    )
    refusal = command(device.vault, "question", "answer", device.questions()[0].id, "yes", code=1)
    assert "proposal accept" in refusal.stderr and device.questions()


@pytest.mark.parametrize(
    ("reply", "has_ended"),
    [("It came.\n\n**[END JOB]**", True), ("[END JOB]", True), ("It says [END JOB].", False)],
)
async def test_a_job_can_end_itself_and_says_so(device, model, reply, has_ended):
    note = device.job(*HOURLY, prompt="Tell me when the parcel comes, then stop.")
    model.script(reply, "Still here.")
    await device.at(HOUR, HOUR)
    assert len(model.requests) == 2 - has_ended
    assert ("enabled: false" in note.read_text()) == has_ended
    assert ("is switched off" in device.sent()[0]) == has_ended
    assert ("END JOB" in device.sent()[0]) != has_ended


class TestOnThePhone:
    @pytest.fixture(params=[True, False], ids=["buttons", "no buttons"])
    def platform(self, request):
        return MemoryPlatform(request.param)

    @pytest.fixture
    async def phone(self, bench, model, make_vault, monkeypatch):
        """`serve`, with a guest, after a job has asked for an approval."""
        monkeypatch.setattr(scheduler, "ANSWER_POLL_SECONDS", 0.02)
        bench.post = Post(bench.extensions)
        bench.configure(allow=["owner", "guest"])
        make_vault({f"{HOME}/Jobs/Tea.md": "Order tea.\n"})
        model.script(POST)
        await bench.start(with_tasks=True)
        await (await start_job(bench.server.services, "Tea", trigger="manual"))
        await bench.hears("To Ann: Two kilos")
        [bench.asked] = WaitingQuestions(bench.server.services.store).open()
        return bench

    async def test_only_the_owner_answers_and_only_by_naming_the_question(
        self, phone, platform, model
    ):
        model.script("Yes what?", "Ordered.")
        await phone.say("yes")
        await phone.hears("Yes what?")
        await platform.say("guest", f"/answer {phone.asked.id} yes")
        await phone.hears("Only the owner", "guest")
        await platform.adapter.link.press("guest", Chat("guest"), f"{phone.asked.id}:0")
        await platform.reply("Two kilos", "is that enough?")
        await phone.hears("It needs yes or no")
        await phone.say("/answer")
        await phone.hears(f"`{phone.asked.id}` The job")
        assert not phone.post.sent and "Two kilos" not in model.requests[1].raw
        assert bool(platform.sent[0].buttons) == platform.has_buttons

        if platform.has_buttons:
            assert await platform.choose("owner", "Yes") == "Yes"
        else:
            await phone.say(f"/answer {phone.asked.id} yes")
        await phone.hears("Ordered.")
        await platform.reply("Two kilos", "yes")
        await phone.hears("no longer open")
        assert len(phone.post.sent) == 1 and len(model.requests) == 3


async def test_a_yes_below_a_jobs_question_does_not_approve_the_chats(bench, model, make_vault):
    make_vault({f"{HOME}/Jobs/Tea.md": "Order tea.\n"})
    Post(bench.extensions)
    model.script(Reply(calls=[use("delete_note", path="Tea.md")]), POST, "Deleted.")
    await bench.start()
    await bench.say("tidy up")
    await bench.hears("Oolong")
    await (await start_job(bench.server.services, "Tea", trigger="manual"))
    await bench.hears("Two kilos")
    await bench.say("yes")
    await bench.hears("This is still open")
    assert bench.vault.can_read("Tea.md")
    await bench.say("yes")
    await bench.hears("Deleted.")
