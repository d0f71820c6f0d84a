"""The `vaultos job` commands."""

import json

import pytest

from vaultos.cli.app import run
from vaultos.testing.model_server import Reply

JOBS = "Agent/Profiles/personal/Jobs"


@pytest.fixture
def vault(make_vault):
    return make_vault({f"Agent/Profiles/{name}/SOUL.md": "Help." for name in ("personal", "ceo")})


@pytest.fixture
def command(vault, capsys):
    def call(*arguments, code=0):
        assert run([*arguments, "--vault", str(vault.root)]) == code
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return call


def test_new_list_pause_and_resume(command, vault):
    made = command("job", "new", "Tea", "- make it", "--schedule", "*/15 * * * *", "--json")
    assert (made["state"], made["schedule"]) == ("active", "*/15 * * * *")
    assert made["next"][14:19] in ("00:00", "15:00", "30:00", "45:00")
    before = vault.read(made["path"]).text
    assert "personal/Tea  next " in command("status")
    assert "paused" in command("job", "pause", "tea")
    assert vault.read(made["path"]).text == before.replace("enabled: true", "enabled: false")
    assert [(r["state"], r["next"]) for r in command("job", "list", "--json")] == [("paused", None)]
    assert command("job", "resume", "Tea", "--json")["enabled"]
    assert vault.read(made["path"]).text == before


def test_pausing_keeps_a_note_as_it_was_saved(command, make_vault):
    text = "\ufeff---\r\nSchedule: daily # mine\r\nEnabled: true\r\n---\r\nGo."
    vault = make_vault({f"{JOBS}/Tea.md": text})
    command("job", "pause", "Tea")
    assert vault.read_bytes(f"{JOBS}/Tea.md") == text.replace("true", "false").encode()


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--schedule", "often", "weekdays at 07:30"),
        ("--schedule", "2001-01-01", "has passed"),
        ("--skill", "brew", "no skill"),
        ("--deliver", "phone", "no gateway"),
        ("--watch", "Inbox", "no folder"),
    ],
)
def test_a_job_that_could_not_run_is_not_written(command, vault, option, value, words):
    assert words in command("job", "new", "Tea", "Go", option, value, code=2)
    assert not vault.files(JOBS)


def test_run_prints_the_reply_or_fails(command, model):
    for profile in ("personal", "ceo"):
        command("job", "new", "Tea", "Go", "--paused", "--profile", profile)
    assert "ceo/Tea" in command("job", "run", "Tea", code=2)
    assert "Did you mean 'Tea'" in command("job", "run", "Tee", code=1)
    model.script("Ready.", Reply(fault="no_credit"))
    done = command("job", "run", "ceo/Tea", "--json")
    assert (done["status"], done["text"], done["trigger"]) == ("ran", "Ready.", "manual")
    assert "The job 'Tea' failed" in command("job", "run", "Tea", "--profile", "ceo", code=1)
    [row] = command("job", "list", "--profile", "ceo", "--json")
    assert [each["status"] for each in row["runs"]] == ["failed", "ran"]


def test_a_mistake_shows_in_the_list_and_in_status(command, make_vault):
    make_vault({f"{JOBS}/Tea.md": "---\nschedule: often\n---\nGo."})
    assert "'often' is no date" in command("job", "list")
    assert "'often' is no date" in command("status")
    assert command("status", "--json")["jobs"][0]["state"] == "broken"


def test_a_job_with_nobody_to_tell_says_where_its_replies_are(vault, cli, config):
    assert "under Runs" in cli(vault, "job", "new", "Tea", "Go", "--schedule", "daily").stderr
    config.path.write_text('[gateways.phone]\nkind = "telegram"\nprofile = "other"\n')
    assert "in its 'profiles'" in cli(vault, "job", "resume", "Tea").stderr
