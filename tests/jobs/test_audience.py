"""Who receives a job's result, on a bot that two people share."""

import json

import pytest

from tests.jobs.device import HOME
from tests.jobs.test_reminders import call
from vaultos.cli.app import run
from vaultos.config import Config
from vaultos.gateway.delivery import gateways_of
from vaultos.gateway.people import People
from vaultos.importing.hermes import import_hermes
from vaultos.jobs.job import find_job, job_paths
from vaultos.jobs.runner import start_job
from vaultos.profiles.profile import STARTER
from vaultos.runtime.agent import Agent

pytestmark = pytest.mark.anyio

BOTH = 'allow = ["zoe", "adam"]'


@pytest.fixture
def configure(device, model):
    start = device.config.path.read_text().partition("allow =")[0]
    model.respond = lambda request: "News."

    def write(settings):
        device.config.path.write_text(f"{start}{settings}\n")
        return People(device.services.store, "phone", gateways_of(Config(), device.vault)["phone"])

    write(BOTH)
    return write


async def hearers(device, name="Tea"):
    device.services.store.run("DELETE FROM outbox")
    await (await start_job(device.services, name, trigger="manual"))
    return [
        row["chat"] for row in device.services.store.run("SELECT chat FROM outbox ORDER BY seq")
    ]


def pair(people, *names):
    for name in names:
        people.approve(people.request(name, name, name))


@pytest.mark.parametrize(
    ("deliver", "settings", "expected"),
    [
        ("", "", ["zoe"]),
        ("deliver: ME", 'owner = "adam"', ["adam"]),
        ("deliver: me", 'owner = "stranger"', []),
        ("deliver: [me, all]", "", ["zoe", "adam"]),
        ("deliver: phone", "", ["zoe", "adam"]),
        ("deliver: none", "", []),
        ("", '[profiles.personal]\ndeliver = ["phone:adam", "phone:zoe", "phone:club"]', ["zoe"]),
        ("", '[profiles.personal]\ndeliver = ["phone:adam"]', []),
        ("deliver: all", '[profiles.personal]\ndeliver = ["me"]', ["zoe"]),
        ("deliver: phone:zoe", '[profiles.personal]\ndeliver = ["me"]', ["zoe"]),
        ("", '[gateways.push]\nkind = "apprise"\n[gateways.api]\nkind = "http"', ["zoe", ""]),
    ],
)
async def test_a_job_goes_to_the_owner_unless_it_says_otherwise(
    device, configure, deliver, settings, expected
):
    configure(f"{BOTH}\n{settings}")
    device.job(deliver)
    assert await hearers(device) == expected
    assert (device.runs()[0].status == "ran") == bool(expected or "none" in deliver)


async def test_who_was_paired_first_stays_the_owner_and_no_guest_inherits(device, configure):
    device.job()
    pair(configure(""), "zoe", "adam")
    assert await hearers(device) == ["zoe"]
    configure('allow = ["bea"]')
    assert await hearers(device) == ["zoe"]
    configure("").revoke("zoe")
    assert await hearers(device) == []
    assert "Set 'owner'" in " ".join(each.summary for each in device.runs())


async def test_the_order_of_earlier_pairings_counts(device, configure):
    for name in ("zoe", "adam"):  # as version 0.1 stored them
        device.services.store.run("INSERT INTO state VALUES ('paired:phone', ?, '\"\"')", name)
    configure("")
    device.job()
    assert await hearers(device) == ["zoe"]


async def test_a_failure_with_nowhere_to_go_is_told_to_the_owner(device, configure, model):
    model.respond = None
    device.job("deliver: none")
    assert await hearers(device) == ["zoe"] and "failed" in device.sent()[0]


async def test_what_vaultos_writes_goes_to_the_owner(device, configure, model, config):
    starter = (STARTER / "Profiles/personal/Jobs/Evening check-in.md").read_text()
    device.write({f"{HOME}/Jobs/Evening check-in.md": starter})
    assert run(["job", "new", "Typed", "Go", "--vault", str(device.vault.root)]) == 0
    model.script(call("remind", text="Call Ann", when="friday"), "I will.")
    device.write({f"{HOME}/SOUL.md": "---\napproval: never\n---\nYou help.\n"})
    configure(f'{BOTH}\n[profiles.personal]\napproval = "never"')
    async with Agent(device.vault.root) as agent:
        await agent.ask("Remind me")
    assert len(job_paths(device.vault)) == 3
    for path in job_paths(device.vault):
        assert await hearers(device, path) == ["zoe"]
        device.write({path: device.vault.read(path).text.replace("- me", "- all")})
        assert await hearers(device, path) == ["zoe", "adam"]


async def test_the_starter_jobs_and_reminders_of_the_last_release(device, configure):
    head, prompt = (
        "---\ndeliver:\n  - all\ncatch_up: 2h\nenabled: false\n---\n",
        "Read today's note.",
    )
    comment = "Tick `enabled` to switch this job on. It runs while `vaultos serve` does."
    starter = f"{head}%% {comment} %%\n\n{prompt}"
    reminder = "Remind me of this now, in a sentence or two, and do nothing else: Call Ann"
    notes = {"Renamed": starter, "Evening check-in": head + prompt, "Reminder": head + reminder}
    for name, text in notes.items():
        device.write({f"{HOME}/Jobs/{name}.md": text})
        assert await hearers(device, name) == ["zoe"]


def test_an_imported_job_keeps_its_audience(make_vault, config, tmp_path):
    expected = {"": ("me",), "local": (), "origin": ("me",), "all": ("me",)}
    expected |= {"telegram": ("telegram:me",), "telegram:7": ("telegram:7",)}
    schedule = {"kind": "interval", "minutes": 90}
    jobs = [
        {"name": f"Job {number}", "prompt": "Go", "schedule": schedule, "deliver": deliver}
        for number, deliver in enumerate(expected)
    ]
    (tmp_path / "hermes/cron").mkdir(parents=True)
    (tmp_path / "hermes/cron/jobs.json").write_text(json.dumps(jobs))
    import_hermes(vault := make_vault({}), config, tmp_path / "hermes")
    assert [find_job(vault, job["name"]).deliver for job in jobs] == list(expected.values())
