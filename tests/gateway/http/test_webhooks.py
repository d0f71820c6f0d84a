"""Signed webhooks that start jobs."""

import base64
import hmac
import shutil
import time

import pytest

from tests.gateway.http.conftest import KEY, OTHER_KEY
from tests.polling import until
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

HOOK = '[gateways.api.webhooks.build]\njob = "Triage"\nsecret_env = "OTHER_KEY"\n'
BODY = b'{"build": "failed on quince"}'


def signed(id="one", age=0, secret=None):
    sent = str(int(time.time()) - age)
    mac = hmac.digest(secret or OTHER_KEY.encode(), f"{id}.{sent}.".encode() + BODY, "sha256")
    signature = f"v1,old v1,{base64.b64encode(mac).decode()}"
    return {"webhook-id": id, "webhook-timestamp": sent, "webhook-signature": signature}


async def send(door, headers, body=BODY, name="build"):
    client = await door.client()
    return (await client.post(f"/v1/webhooks/{name}", content=body, headers=headers)).status_code


async def finished(door):
    runs = door.vault.root / "Agent/Profiles/personal/Runs"
    await until(lambda: any("All done" in file.read_text() for file in runs.rglob("*.md")))
    return runs


@pytest.fixture(autouse=True)
def job(make_vault):
    make_vault({"Agent/Profiles/personal/Jobs/Triage.md": "Say what went wrong.\n"})


@pytest.mark.parametrize("setting", ["", "read_only = false"])
async def test_the_job_can_write_only_if_the_device_says_so(door, model, setting):
    model.script(Reply(calls=[("write_note", {"path": "Log.md", "content": "x"})]), "All done")
    await door.start(HOOK + setting)
    assert await send(door, signed()) == 202
    await finished(door)
    assert door.vault.can_read("Log.md") == bool(setting)
    fenced = model.requests[0].messages[-1]["content"].partition('<context kind="webhook">')[2]
    assert "quince" in fenced.partition("</context>")[0]


async def test_only_a_fresh_and_true_signature_counts(door, model):
    await door.start(HOOK)
    for headers in (
        {},
        {"authorization": f"Bearer {KEY}"},
        signed(secret=KEY.encode()),
        signed(age=400),
        signed(age=-400),
        {**signed(), "webhook-id": "two"},
    ):
        assert await send(door, headers) == 401
    assert await send(door, signed(), BODY + b" ") == 401
    assert await send(door, signed(), name="other") == 401
    assert await send(door, signed(), bytes(2**20 + 1)) == 413
    assert not model.requests


async def test_a_replay_starts_nothing_even_after_a_restart(door, model, monkeypatch):
    secret = bytes(range(24))
    monkeypatch.setenv("OTHER_KEY", f"whsec_{base64.b64encode(secret).decode()}")
    model.script("All done")
    await door.start(HOOK)
    assert await send(door, headers := signed(secret=secret)) == 202
    runs = await finished(door)
    await door.stop()
    shutil.rmtree(runs)
    await door.start(HOOK)
    assert await send(door, headers) == 200
    assert await send(door, signed("two", secret=secret)) == 202


async def test_githubs_signature_is_known_by_its_body(door):
    await door.start(HOOK + 'signature = "github"')
    mac = hmac.digest(OTHER_KEY.encode(), BODY, "sha256").hex()
    headers = {"x-hub-signature-256": f"sha256={mac}"}
    assert await send(door, headers, b"{}") == 401
    assert await send(door, {**headers, "x-github-event": "ping"}) == 200
    assert [await send(door, {**headers, "x-github-delivery": id}) for id in "ab"] == [202, 200]


async def test_a_delivery_that_found_no_job_can_be_sent_again(door):
    await door.start(HOOK.replace("Triage", "Missing"))
    assert await send(door, signed()) == 404
    door.configure(HOOK)
    assert await send(door, signed()) == 202
