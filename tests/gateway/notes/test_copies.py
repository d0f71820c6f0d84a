"""A copy of a note does not ask its requests again."""

import pytest

from tests.gateway.notes.test_door import DAY, TICKED, home
from vaultos.vault.lint import lint

__all__ = ["home"]

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    "mark", [" 2", " (1)", "-DESKTOP-4F7A1BC", " (conflicted copy 2027-01-05)"]
)
@pytest.mark.parametrize("answered_first", [True, False])
async def test_a_copied_note_asks_once(home, model, caplog, mark, answered_first):
    model.script("All is well, and there is a good deal more to say about the day.")
    copy, text = DAY.replace(".md", f"{mark}.md"), f"# Day\nRain until noon.\n{TICKED}"
    await home.serve()
    home.write(DAY, text)
    if answered_first:
        await home.serve()
    home.write(copy, f"Typed on the phone.\n{text}")
    await home.serve()
    assert len(model.requests) == 1 and "[!answer]" in home.read()
    assert f"{copy} looks like a copy of {DAY}" in caplog.text
    assert [each.sources for each in lint(home.services.vault, ["sync-conflict"])] == [[copy, DAY]]


async def test_numbered_notes_each_ask_for_themselves(home):
    await home.serve()
    home.write("Daily/Talk.md", f"We spoke of the roof, and what slates would cost.\n{TICKED}")
    home.write("Daily/Talk 2.md", f"Nobody came, so the plans stayed in their folder.\n{TICKED}")
    assert len(home.waiting()) == 2
