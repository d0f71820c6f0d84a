"""A day's note is read or added to with one call."""

import pytest

from tests.runtime.conftest import NOTES
from tests.vault.test_periodic import core
from vaultos.testing.model_server import Reply
from vaultos.vault.periodic import period_path

pytestmark = pytest.mark.anyio

TEMPLATE = "# <% tp.file.title %>\n<% tp.web.daily_quote() %>\n\n## 📝 Log\n\n## End\n"


@pytest.fixture
def vault(make_vault):
    return make_vault(NOTES | core("DD.MM.YYYY", template="T") | {"T.md": TEMPLATE})


@pytest.mark.parametrize("day", ["today", "yesterday"])
async def test_adding_to_a_day_takes_two_requests(agent, model, vault, day):
    arguments = {"path": day, "text": "- Swam <% run() %>", "heading": "Log"}
    model.script(Reply(calls=[("append_note", arguments)]), Reply("Added."))
    await agent.ask(f"Add this to {day}'s note")
    note = vault.read(period_path(vault, day))
    assert note.text == (
        f"# {note.title}\n<% tp.web.daily_quote() %>\n\n"
        "## 📝 Log\n- Swam <\u200b% run() %>\n\n## End\n"
    )
    assert len(model.requests) == 2
    assert "for Templater to run: tp.web.daily_quote()" in model.requests[1].raw


async def test_reading_a_missing_day_creates_nothing(agent, model, vault):
    calls = [("read_note", {"path": "2027-03-02"}), ("read_note", {"path": "2027-03-01#Log"})]
    vault.locate("Days").mkdir()
    vault.locate("Days/01.03.2027.md").write_text("## Log\nPaddled\n")
    model.script(Reply(calls=calls), Reply("Nothing."))
    await agent.ask("Well?")
    assert "no daily note for 2027-03-02" in model.requests[1].raw
    assert "Paddled" in model.requests[1].raw
    assert list(vault.files("Days")) == ["Days/01.03.2027.md"]


@pytest.mark.parametrize("private", ["false", "true"])
async def test_the_model_is_told_of_todays_note_if_it_may_read_it(agent, model, vault, private):
    path = period_path(vault, "today")
    vault.locate("Days").mkdir()
    vault.locate(path).write_text(f"---\nprivate: {private}\n---\n")
    model.script(Reply("Hello."))
    await agent.ask("Hello")
    system, message = model.requests[0].body["messages"]
    assert path not in str(system)
    assert (f"Today's note: {path}</now>" in message["content"]) == (private == "false")
    assert agent.entries()[1].daily_note == (path if private == "false" else "")
