"""What a job said goes with the notes that it drew on."""

import pytest

from tests.jobs.test_afterwards import brief
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


async def test_a_briefing_goes_with_its_note(bench, make_vault, model):
    make_vault({"Results.md": "A carcinoma."})
    model.script(Reply(calls=[("read_note", {"path": "Results"})]))
    await brief(bench, make_vault, "Ring about the tumour.")
    assert "tumour" in model.requests[-1].raw
    make_vault({"Results.md": "---\nprivate: true\n---\nA carcinoma."})
    model.script("Nothing else.")
    await bench.say("anything else?")
    await bench.hears("Nothing else.")
    assert "tumour" not in model.requests[-1].raw and "tell me more" in model.requests[-1].raw
