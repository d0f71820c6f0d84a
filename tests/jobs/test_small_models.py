"""Cards and jobs on a model with a window of 4,096 tokens, or with no tools."""

import pytest

from tests.jobs.device import HOME, PHONE
from tests.jobs.test_cards import SOUL, cards, lay
from tests.jobs.test_questions import DELETE
from tests.jobs.test_runs import HOUR, HOURLY, use
from tests.providers import pages
from tests.runtime.test_small_window import LONG, WINDOW, call
from vaultos.jobs.runner import start_job
from vaultos.testing.model_server import ModelServer, Reply
from vaultos.vault.syntax.kanban import BLOCKED

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("by_keyword")]

READS = [call("read_note", path="Log", page=n) for n in range(1, 5)]


def use_small(device, model, *steps, tools=True):
    """Make the model a small one, which takes these steps and writes its own summaries."""
    model.pages, model.context_limit = pages.llamacpp(WINDOW, tools), WINDOW
    device.config.path.write_text(f'device = "desk"\n{model.config()}{PHONE}')
    device.write({"Log.md": LONG, "Old.md": "Stale tea.\n"})
    left = iter(steps)
    model.respond = lambda request: "They read." if is_summary(request) else next(left)


async def give_card(device, title):
    device.write({f"{HOME}/SOUL.md": SOUL.format("")})
    lay(device)
    device.tick()
    lay(device, f"- [ ] {title}\n")
    await device.at(15, 15)


def is_summary(request):
    return "Write the new summary." in request.raw


async def test_a_card_is_not_done_by_a_model_without_tools(device, model):
    use_small(device, model, "I have filed it.", tools=False)
    await give_card(device, "File the order")
    assert cards(device)["File the order"].lane == BLOCKED
    [told] = device.sent()
    assert "is blocked" in told and "cannot use tools" in told and "I have filed it." in told


async def test_the_owner_is_told_once_that_a_job_has_no_tools(device, model):
    use_small(device, model, "[SILENT]", "Tea is ready.", tools=False)
    device.job(*HOURLY)
    await device.at(HOUR, HOUR)
    told, news = device.sent()
    assert "The job 'Tea'" in told and "cannot use tools" in told and news == "Tea is ready."


@pytest.mark.parametrize(
    ("asking", "reply", "heard"),
    [
        (use("clarify", question="Which?"), "The one from Uji. " * 30 + "Not black.", "Not black."),
        (DELETE, "no", "The person declined"),
    ],
    ids=["answer", "refusal"],
)
async def test_what_the_owner_replied_reaches_the_summary(device, model, asking, reply, heard):
    use_small(device, model, Reply(calls=[asking]), *READS, "Done.")
    await give_card(device, "Order tea")
    await device.answer(reply)
    assert heard in next(filter(is_summary, model.requests)).raw


async def test_a_result_that_waited_for_the_answer_is_read_before_it_is_pruned(device, model):
    asking = Reply(calls=[use("clarify", question="Go on?"), *READS[3].calls])
    use_small(device, model, *READS[:3], asking, "Done.")
    await give_card(device, "Read the log")
    await device.answer("Please")
    assert "Page 1 of" not in model.requests[-1].raw and "Page 4 of" in model.requests[-1].raw


async def test_a_small_fallback_takes_a_run_with_a_long_attachment(device, model):
    device.write({f"{HOME}/SOUL.md": "---\nfallback: [home/m]\n---\nYou help.\n"})
    device.job("deliver: phone")
    model.respond = lambda request: Reply(fault="no_credit")
    with ModelServer() as home:
        home.pages = pages.lmstudio(WINDOW)
        home.script("It rained.")
        with device.config.path.open("a") as file:
            file.write(home.config(name="home"))
        await (await start_job(device.services, "Tea", outside=LONG))
    assert device.sent() == ["It rained."] and "The rest is left out" in home.requests[0].raw
