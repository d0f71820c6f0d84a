"""The routes that run, make and edit jobs."""

import asyncio
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from tests.gateway.cockpit.conftest import Api, editing
from tests.gateway.cockpit.test_gateway import OTHER, door
from tests.gateway.cockpit.today import JOBS, TIDY, calendars, day, write
from tests.gateway.http.conftest import OTHER_KEY
from tests.polling import until
from vaultos.config.redaction import REDACTED
from vaultos.gateway.services import open_services
from vaultos.jobs.delivery import record_asked_in, was_asked_in
from vaultos.jobs.editing import version_of
from vaultos.jobs.job import Job, as_property, read_job
from vaultos.jobs.runs import Runs
from vaultos.jobs.scheduler import Scheduler
from vaultos.testing.model_server import Reply
from vaultos.vault.settings import local_now

__all__ = ["calendars", "door"]

pytestmark = pytest.mark.anyio

NOTE = (
    "\ufeff---\r\n# mine\r\ntags: [a,  b]\r\nschedule: daily at 07:00 # early\r\ncatch_up: 6h\r\n"
    "---\r\n\r\n%% A comment. %%\r\nTidy up.\r\n\r\n"
)


async def listed(api):
    return (await api.get("jobs"))["jobs"][0]


async def edit(api, status=200, **fields):
    job = await listed(api)
    return await api.post("jobs/save", status, path=job["path"], **{**job["form"], **fields})


async def reword(api, vault, path, prompt, status=200):
    version = version_of(vault.read(path))
    return await api.post("jobs/save", status, path=path, version=version, prompt=prompt)


async def run_to_its_end(api):
    async def has_ended():
        return (await listed(api))["runs"][0]["status"] == "ran"

    await until(has_ended)


async def test_run_now_is_one_run_however_often_it_is_asked_for(api, model):
    model.script(Reply("Tidied.", hold=(hold := Event())), "Again.")
    key = (await listed(api))["run_key"]
    answers = await asyncio.gather(*(api.post("jobs/run", path=TIDY) for _ in range(3)))
    assert sum(each["started"] for each in answers) == 1
    during = (await listed(api))["run_key"]
    assert not (await api.post("jobs/run", path=TIDY, run_key=during))["started"]
    assert "is running" in await edit(api, 400, name="Sweep")
    hold.set()
    await run_to_its_end(api)
    assert not (await api.post("jobs/run", path=TIDY, run_key=key))["started"]  # a stale tab
    assert (await listed(api))["run_count"] == 1

    async def start():
        return (await api.post("jobs/run", path=TIDY, run_key=during))["started"]

    await until(start)
    assert (await listed(api))["run_count"] == 2


async def test_a_run_is_summed_up_without_its_markup(api, model):
    model.script("## Done\n\nI **rinsed** the [[Kettle|old kettle]].")
    await api.post("jobs/run", path=TIDY)
    await run_to_its_end(api)
    assert (await listed(api))["runs"][0]["summary"] == "Done. I rinsed the old kettle."


async def test_a_schedule_has_its_next_times_or_its_mistake(api, vault):
    found = await api.post("jobs/times", schedule="friday; mon 17:00")
    assert len(found["times"]) == 3 and not found["once"]
    (time,) = (await api.post("jobs/times", schedule="tomorrow at 8"))["times"]
    assert time.startswith(f"{day(vault, 1)}T08:00")
    assert (await api.post("jobs/times", schedule=" "))["times"] == []
    for text, said in (("soonish", "no date or time"), ("2020-01-01", "has passed")):
        assert said in (await api.post("jobs/times", schedule=text))["problem"]
        assert said in await edit(api, 400, schedule=text)
    write(vault, TIDY, "---\ntimezone: Asia/Tokyo\n---\nTidy up.\n")
    found = await api.post("jobs/times", path=TIDY, schedule="daily at 7")
    assert found["times"][0].endswith("T07:00:00+09:00")


async def test_a_new_job_is_a_note_that_replaces_none_and_can_be_undone(api, vault):
    form = {"name": "Water", "schedule": "friday; */15 * * * *", "prompt": "Water: them"}
    saved = await api.post("jobs/save", **form, deliver="none")
    job = read_job(vault, saved["path"])
    assert (job.name, job.schedule.text, job.prompt, job.deliver) == (*form.values(), ())
    assert "already exists" in await api.post("jobs/save", 409, **{**form, "name": "tidy"})
    for wrong in ({"name": "../../ceo/Jobs/A"}, {"name": ""}, {"prompt": " "}, {"deliver": "tv"}):
        await api.post("jobs/save", 400, **{**form, "name": "Other", **wrong})
    await api.post(f"history/{saved['turn']}/undo")
    assert list(vault.files(JOBS)) == [TIDY]


@pytest.mark.parametrize(
    ("fields", "old", "new"),
    [
        ({}, "", ""),
        ({"schedule": "every 2h"}, "daily at 07:00", "every 2h"),
        ({"schedule": ""}, "schedule: daily at 07:00 # early\r\n", ""),
        ({"prompt": "%% A comment. %%\nSweep.\nDust."}, "Tidy up.", "Sweep.\r\nDust."),
        ({"deliver": "none"}, "6h\r\n", "6h\r\ndeliver:\r\n  - none\r\n"),
    ],
)
async def test_an_edit_changes_only_its_own_bytes(api, vault, fields, old, new):
    write(vault, TIDY, NOTE)
    await edit(api, **fields)
    assert vault.read_bytes(TIDY).decode() == NOTE.replace(old, new)


async def test_an_edit_is_refused_if_the_note_has_changed(api, vault):
    form = (await listed(api))["form"]
    write(vault, TIDY, NOTE)
    assert "has changed" in await api.post("jobs/save", 409, path=TIDY, **{**form, "prompt": "A"})
    assert vault.read_bytes(TIDY).decode() == NOTE


async def test_a_rename_takes_the_edit_and_the_links_along(api, vault):
    write(vault, TIDY, NOTE)
    write(vault, "Home.md", "See [[Tidy]].\n")
    runs = Runs(vault, Job(TIDY))
    runs.add(runs.path_for(local_now(vault)), "ran", {})
    saved = await edit(api, name="Sweep", schedule="hourly")
    assert saved["path"] == f"{JOBS}/Sweep.md" and "[[Sweep]]" in vault.read("Home.md").text
    assert vault.read_bytes(saved["path"]).decode() == NOTE.replace("daily at 07:00", "hourly")
    await api.post(f"history/{saved['turn']}/undo")
    assert vault.read_bytes(TIDY).decode() == NOTE
    assert (await edit(api, name="Dust"))["path"] == f"{JOBS}/Dust.md"


async def test_a_renamed_job_may_still_deliver_where_it_was_asked_for(api, vault, config):
    write(vault, TIDY, "---\ndeliver: phone:7\n---\nTidy up.\n")
    record_asked_in(vault, config, TIDY, "phone:7")
    assert was_asked_in(vault, config, (await edit(api, name="Sweep"))["path"], "phone:7")


def test_so_may_one_that_is_renamed_by_hand(vault, config):
    write(vault, TIDY, "---\ndeliver: phone:7\n---\nTidy up.\n")
    record_asked_in(vault, config, TIDY, "phone:7")
    with open_services(vault, config) as services:
        (scheduler := Scheduler(services)).tick(datetime.now(UTC))
        (vault.root / TIDY).rename(vault.root / (path := f"{JOBS}/Sweep.md"))
        scheduler.tick(datetime.now(UTC))
    assert was_asked_in(vault, config, path, "phone:7")


async def test_an_edit_neither_shows_a_secret_nor_destroys_it(api, vault, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cr3t_of_the*shop")
    write(vault, TIDY, "Use s3cr3t_of_the*shop.\n")
    assert "s3cr3t" not in (prompt := (await listed(api))["form"]["prompt"])
    assert "secret" in await edit(api, 400, prompt=f"{prompt} Now.")
    await edit(api, schedule="hourly")
    assert vault.read(TIDY).text == "---\nschedule: hourly\n---\nUse s3cr3t_of_the*shop.\n"


async def test_a_new_prompt_does_not_widen_an_old_notes_delivery(api, vault):
    words = "Remind me of this now, in a sentence or two, and do nothing else: tea"
    write(vault, TIDY, f"---\ndeliver: [all]\n---\n{words}\n")
    await edit(api, prompt="Tell me a secret.")
    assert read_job(vault, TIDY).deliver == ("me",)


async def test_a_restricted_key_widens_nothing(door, vault, calendars):
    await door.start(OTHER + 'profile = "ceo"')
    held, own = Api(await door.client(OTHER_KEY), "/cockpit"), Api(door.http, "/cockpit")
    write(vault, path := "Agent/Profiles/ceo/Jobs/Sums.md", "Add up.\n")
    assert (await held.get("jobs/targets"))["targets"] == ["me", "none"]
    for target in ("all", "api", "me, api:7"):
        await edit(held, 403, deliver=target)
        await held.post("jobs/save", 403, name="New", prompt="Go.", deliver=target)
    await edit(held, 400, prompt="---\ndeliver: all\n---\nAdd up.")
    await edit(held, 400, name="../../personal/Jobs/Sums")
    await held.post("jobs/save", 404, path=TIDY, prompt="Mine.")
    address = f"http://127.0.0.1:{calendars.server_port}/prices"
    await edit(held, prompt=f"Read {address}", watch=address, job_id="j1")
    assert vault.read(path).text == f"Read {address}\n"
    assert (await listed(held))["not_allowed"] == [address]
    await held.post("jobs/allow", 403, path=path, addresses=[address])
    await own.post("jobs/allow", 409, path=path, addresses=[], profile="ceo")
    await own.post("jobs/allow", path=path, addresses=[address], profile="ceo")
    assert (await listed(held))["not_allowed"] == []
    assert not (await listed(held))["form"]
    await reword(held, vault, path, "Forget it.", 403)
    write(vault, path, vault.read(path).text.replace(address, "nothing"))  # the grant stays
    await edit(held, 403, prompt=f"Read {address}")
    await edit(held, prompt="Add up.")


async def test_a_restricted_key_may_only_pause_a_job_that_reaches_others(door, vault, model):
    await door.start(OTHER + 'profile = "personal"')
    held, own = Api(await door.client(OTHER_KEY), "/cockpit"), Api(door.http, "/cockpit")
    write(vault, path := f"{JOBS}/News.md", text := "---\ndeliver: all\n---\nGreet them.\n")
    await reword(held, vault, path, "Scold them.", 403)
    await held.post("jobs/run", 403, path=path)
    model.script(editing(path, "Greet", "Scold"), "It waits.")
    await (await held.chat()).ask("Have the job scold them.")
    (proposal,) = await held.get("proposals")
    assert "only pause" in await held.post(f"proposals/{proposal['id']}/accept", 403)
    assert vault.read(path).text == text
    await held.post("jobs/switch", path=path, enabled=False)
    await held.post("jobs/switch", 403, path=path, enabled=True)
    version = version_of(vault.read(path))
    narrowed = await own.post("jobs/save", path=path, version=version, deliver="me")
    await held.post(f"history/{narrowed['turn']}/undo", 403)
    await reword(held, vault, path, "Greet me.")


@pytest.mark.parametrize("name", ["Café.md", "Cafe\u0301", " Café "])
async def test_another_spelling_of_its_own_name_is_no_rename(api, vault, name):
    (vault.root / TIDY).rename(vault.root / (path := f"{JOBS}/Café.md"))
    assert (await edit(api, name=name, prompt="Sweep."))["path"] == path
    assert read_job(vault, path).prompt == "Sweep."


async def test_a_name_that_is_too_long_is_refused(api):
    assert "cannot be a name" in await edit(api, 400, name="x" * 300)


async def test_a_job_that_is_renamed_and_reworded_does_not_run_again(api, vault, config):
    due = local_now(vault) - timedelta(minutes=5)
    head = f"reminder: true\ndeliver: none\ndevice: {config.device}\nschedule: {as_property(due)}"
    write(vault, TIDY, f"---\n{head}\n---\nTea.\n")
    with open_services(vault, config) as services:
        scheduler = Scheduler(services)
        (pending,) = scheduler.tick(datetime.now(UTC))
        await scheduler.run(pending)
        await edit(api, name="Brew", prompt="Green tea.")
        assert scheduler.tick(datetime.now(UTC)) == []


async def test_no_part_of_a_listed_job_shows_a_secret(api, vault, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "s3cr3t_of_the_shop")
    address = f"https://shop.example/?key={secret}"
    write(vault, TIDY, f"Read {address}\n")
    write(vault, f"{JOBS}/Watch.md", f"---\nwatch: {address}\n---\nRead it.\n")
    write(vault, f"{JOBS}/Pay.md", f"---\nreminder: true\n---\nPay with {secret}\n")
    assert secret not in str(await api.get("jobs"))
    await api.post("jobs/allow", path=TIDY, addresses=[f"https://shop.example/?key={REDACTED}"])
