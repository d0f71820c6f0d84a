"""Watching a page: its grant, what counts as a change, and failures."""

import shutil

import pytest

from tests.jobs.device import HOME
from tests.jobs.test_reminders import ask, call, jobs
from tests.loopback import answering
from tests.tools.outward import Somebody
from tests.tools.web.conftest import Site, lookups  # noqa: F401
from vaultos.cli.app import run
from vaultos.config import Config
from vaultos.jobs import desktop, pages
from vaultos.jobs.grants import grant_written, granted
from vaultos.jobs.job import find_job
from vaultos.jobs.questions import WaitingQuestions
from vaultos.testing.model_server import Reply
from vaultos.tools.addresses import is_same_site, parse, written_in
from vaultos.tools.approval.proposals import Proposals
from vaultos.tools.web import fetch
from vaultos.tools.web.extract import extract
from vaultos.vault.edits.daily import daily_path

pytestmark = pytest.mark.anyio

HOUR = 3600
SHOP = """<html><head><meta name=csrf content={token}><script>n = "{token}"</script></head><body>
<article><h1>Tea</h1><p>{story}</p></article><a href="/cart?t={token}">Cart</a>
<img src="/p?{token}"><input type=hidden value={token}><p style="display: none">{token}</p>
<table><tr><th>Oolong</th><td><p>{price}</p></td></tr></table><ul><li>Sencha 9</li></ul>"""


def shop(price=12, token="a"):
    return SHOP.format(price=price, token=token, story="We buy from small gardens. " * 30)


@pytest.fixture
def site(device):
    with device.config.path.open("a") as settings:
        settings.write('\n[web]\nallow_private = ["127.0.0.1"]\n')
    device.tick()
    with Site() as server, answering(server):
        server.show = lambda *about: server.add("/shop", shop(*about), "text/html")
        server.url = server.show()
        yield server


@pytest.fixture
def in_process(monkeypatch):
    """Spares a child process for each check."""

    async def convert(url, content_type, body, whole, plain):
        return fetch.Page(url=url, **extract(body, url, content_type, whole, plain))

    monkeypatch.setattr(fetch, "_extract", convert)


@pytest.fixture
async def note(device, site, in_process):
    """The note of an allowed job, which has seen its page."""
    note = device.job(f"watch: {site.url}", prompt="Tell me of new prices.")
    job = grant_written(device.vault, device.config, find_job(device.vault, "Tea"))
    assert await pages.take_first_look(device.vault, Config(), job) == []
    await device.at(60)
    return note


def allowed(device, name):
    return set(granted(device.vault, device.config, find_job(device.vault, name)))


async def test_an_approved_page_calls_the_model_only_when_its_text_changes(
    device, site, model, in_process
):
    person = Somebody()
    model.script(call("schedule_job", name="Tea", prompt="Tell me.", watch=site.url), "I will.")
    await ask(device, f"Check {site.url} for me.", person=person)
    assert [f"may fetch `{site.url}`" in request.reason for request in person.asked] == [True]

    site.show(12, "b")
    await device.at(60, HOUR)
    assert len(model.requests) == 2 and len(site.requests) == 2
    site.show(14, "c")
    model.script("Oolong is 14.")
    await device.at(HOUR, HOUR)
    assert "- Oolong" not in (sent := model.requests[-1].messages[-1]["content"])
    assert "  Oolong\n- 12\n+ 14\n" in sent and sent.count("small gardens") <= 2
    assert device.sent() == ["Oolong is 14."] and len(model.requests) == 3
    transcript = device.vault.read(device.runs()[-2].path).get("session")
    assert '"outside":true' in device.vault.read(device.vault.find(transcript)).text


async def test_a_change_outlasts_a_failure_and_a_kill_and_is_told_once(device, site, model, note):
    site.show(14)
    model.script(Reply(status=400))
    await device.at(HOUR)
    site.show(12)
    [pending] = device.tick(HOUR)
    pending.claim.release()
    device.restart()
    model.script("It was 14 for an hour.")
    await device.at(HOUR, HOUR, HOUR, HOUR)
    sent = model.requests[-1].messages[-1]["content"]
    assert sent.index("+ 14") < sent.index("At a later check") < sent.index("+ 12")
    assert device.sent()[2:] == ["It was 14 for an hour."] and len(model.requests) == 2
    assert [(run.summary, run.slots) for run in device.runs()][-1] == (pages.UNCHANGED, 3)


async def test_a_change_is_left_to_the_run_that_waits_with_it(device, site, model, note):
    site.show(14)
    model.script(
        Reply(calls=[("use_tool", {"name": "clarify", "arguments": {"question": "Buy?"}})])
    )
    await device.at(HOUR, HOUR, HOUR)
    questions = WaitingQuestions(device.services.store)
    [asked] = questions.open()
    questions.answer(asked.id, "No")
    model.script("Oolong is 14.")
    await device.at(60, HOUR)
    assert device.sent()[1:] == ["Oolong is 14."] and len(model.requests) == 2
    assert device.runs()[-1].summary == pages.UNCHANGED


async def test_a_page_that_keeps_failing_is_reported_once(device, site, model, note):
    for told in (1, 2):
        site.add("/shop", status=503)
        await device.at(HOUR, HOUR)
        assert len(device.sent()) == told - 1
        await device.at(HOUR, HOUR)
        assert (
            len(device.sent()) == told
            and f"{site.url}. site.test answered 503" in device.sent()[-1]
        )
        site.show()
        await device.at(HOUR)
    assert not model.requests


async def fail_on_monday(device, site, note, *lines):
    """Give the job a rare schedule, whose first check fails."""
    note.write_text(note.read_text().replace("watch:", "\n".join([*lines, "watch:"])))
    site.add("/shop", status=503)
    site.requests.clear()
    await device.at(60, "2027-01-04 09:00", 1)


@pytest.mark.parametrize("schedule", ["every monday at 9", "2027-01-04T09:00"])
async def test_a_failed_check_is_soon_tried_again(device, site, model, note, schedule):
    await fail_on_monday(device, site, note, f"schedule: {schedule}")
    site.show(9)
    model.script("Cheaper.")
    device.restart()
    await device.at(60)
    assert len(site.requests) == 1
    await device.at(300, HOUR, HOUR)
    assert device.sent() == ["Cheaper."] and len(site.requests) == 2


@pytest.mark.parametrize(
    ("lines", "checks"),
    [
        (["schedule: every monday at 9"], 4),
        (["schedule: every monday at 9", "catch_up: false"], 2),
        (["schedule: mondays at 9 and 9:50"], 5),  # only the second is tried again
    ],
)
async def test_a_page_is_tried_again_only_a_few_times(device, site, note, lines, checks):
    await fail_on_monday(device, site, note, *lines)
    for seconds in (300, *[4 * HOUR] * 5):
        await device.at(seconds, 1)
    assert len(site.requests) == checks and len(device.sent()) == (checks > 2)


async def test_with_no_gateway_news_and_failures_are_on_the_desktop(
    device, site, model, note, monkeypatch
):
    device.lose_phone()
    shown = []
    monkeypatch.setattr(desktop, "notify", lambda title, text: shown.append(text) or True)
    site.show(14)
    model.script(Reply(status=400), Reply(status=400), "Oolong is 14.")
    await device.at(HOUR, HOUR, HOUR, HOUR)
    site.add("/shop", status=503)
    await device.at(HOUR, HOUR, HOUR, HOUR)
    failed, news, unreachable = shown
    assert "'Tea' failed" in failed and news == "Oolong is 14." and "503" in unreachable
    daily = device.vault.read(daily_path(device.vault)).text
    assert daily.count("The job 'Tea' has news") == 3 and "Oolong" not in daily


async def test_a_redirect_stays_on_the_site(device, site, model, note):
    site.add("/shop", status=302, Location=site.add("/new", shop(), "text/html"))
    await device.at(HOUR)
    assert device.runs()[-1].summary == pages.UNCHANGED
    with Site() as other, answering(other):
        site.add("/shop", status=302, Location=other.add("/", "Elsewhere"))
        await device.at(HOUR)
        assert not other.requests and not model.requests
    assert "redirects to another site" in device.sent()[0]


async def test_a_rename_keeps_the_grant_and_a_copy_or_an_edit_gets_none(device, site, note):
    shutil.copy(note, note.with_name("Another.md"))
    assert allowed(device, "Another") == set()
    note = note.rename(note.with_name("Prices.md"))
    note.write_text(note.read_text() + " And be brief.")
    assert (allowed(device, "Another"), allowed(device, "Prices")) == (set(), {site.url})
    note.with_name("Another.md").unlink()

    note.write_text(note.read_text().replace("/shop", "/shop?diary=secret"))
    site.requests.clear()
    await device.at(HOUR, HOUR, HOUR)
    [told] = device.sent()
    assert "vaultos job allow personal/Prices" in told and not site.requests


def test_a_job_that_was_written_by_hand_is_allowed_by_a_command(device, site, capsys):
    device.job(f"watch: '[Shop]({site.url})'", prompt=f"Compare it with {site.url}/old.")
    vault = ["--vault", str(device.vault.root)]
    assert run(["job", "list", *vault]) == 0 and "vaultos job allow" in capsys.readouterr().out
    assert run(["job", "allow", "Tea", *vault]) != 0 and site.url in capsys.readouterr().err
    assert not allowed(device, "Tea") and not site.requests
    assert run(["job", "allow", "Tea", "--yes", *vault]) == 0
    assert allowed(device, "Tea") == {site.url, f"{site.url}/old"}
    assert "cannot be read" not in capsys.readouterr().err and len(site.requests) == 1

    assert run(["job", "new", "Gone", "Tell me", "--watch", f"{site.url}/gone", *vault]) == 0
    assert "404" in capsys.readouterr().err and allowed(device, "Gone")


async def test_an_address_in_the_prompt_can_be_fetched_and_no_other(
    device, site, model, in_process
):
    prompt = f"Read {site.add('/news', 'Rain today.')}."
    model.script(call("schedule_job", name="Tea", prompt=prompt, schedule="hourly"), "I will.")
    await ask(device, f"Each hour: {prompt}", person=Somebody())
    model.script(call("web_fetch", url=prompt[5:-1]), "Rain.")
    await device.at(60, HOUR)
    assert "Rain today." in model.requests[-1].raw

    note = device.vault.locate(f"{HOME}/Jobs/Tea.md")
    note.write_text(f"{note.read_text()} Then {site.url}")
    model.script(call("web_fetch", url=site.url), "I cannot.")
    await device.at(HOUR)
    assert [request.path for request in site.requests] == ["/news"]


@pytest.mark.parametrize("is_typed", [True, False])
async def test_a_proposal_grants_only_a_typed_address(device, site, model, is_typed):
    model.script(call("schedule_job", name="Tea", prompt="Tell me.", watch=site.url), "It waits.")
    notice = await ask(device, f"Watch {site.url if is_typed else 'that shop'}")
    proposals = Proposals(device.vault, device.config)
    proposals.accept(proposals.waiting()[0].id, by_box=True)
    assert bool(allowed(device, "Tea")) == is_typed == ("job allow" not in notice)
    assert not site.requests


async def test_an_address_that_was_not_typed_is_asked_about_in_every_mode(device, site, model):
    device.write({f"{HOME}/SOUL.md": "---\napproval: never\n---\nYou help.\n"})
    with device.config.path.open("a") as settings:
        settings.write('\n[profiles.personal]\napproval = "never"\n')
    person = Somebody(approves=False)
    model.script(call("schedule_job", name="Tea", prompt="Tell me.", watch=site.url), "No, then.")
    await ask(device, "Watch that shop", person=person)
    assert "did not type" in person.asked[0].reason and not jobs(device) and not site.requests


async def test_a_long_change_says_what_it_leaves_out(device, site, model, note):
    site.add("/shop", "\n".join(f"Tea {number}" for number in range(9000)))
    model.script("Much is new.")
    await device.at(HOUR)
    assert "more lines are left out" in model.requests[-1].raw


def test_markup_is_no_part_of_the_text():
    def text(html):
        return extract(html.encode(), "http://site.test/", "text/html", plain=True)["markdown"]

    before = text("<div>Oolong <b>12</b></div><ul><li>Sencha<li>9</ul>")
    assert before.split() == text("<h2>Oolong\n <a href=x>12</a></h2><p>Sencha&nbsp;9").split()
    assert text("<table><tr><td>Oolong<td>12<tr><td>Sencha<td>9") == "Oolong | 12\nSencha | 9"
    assert text("<body hidden>Oolong&#1; <?php a ?><i hidden>1<b>2</b></i>12") == "Oolong 12"


def test_addresses_in_a_prompt_and_on_one_site():
    prompt = "See [a](https://a.test/x), (https://b.test/Tea_(drink)). Not Plan.md."
    assert written_in(prompt) == ["https://a.test/x", "https://b.test/Tea_(drink)"]
    assert is_same_site(parse("http://a.test"), parse("https://www.a.test/b"))
    for other in ("http://a.test", "https://b.a.test", "https://a.test:8443"):
        assert not is_same_site(parse("https://a.test"), parse(other))
