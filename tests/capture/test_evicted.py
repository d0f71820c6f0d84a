"""iCloud has evicted a note, and left `.Note.md.icloud` in its place."""

import pytest

from tests.capture.conftest import DAY
from vaultos.cli.app import run
from vaultos.gateway.messages import Attachment
from vaultos.vault.edits.daily import daily_path
from vaultos.vault.icloud import Evicted

pytestmark = pytest.mark.anyio


@pytest.fixture
def command(phone, capsys):
    def command(*arguments, code=0):
        assert run([*arguments, "--vault", str(phone.services.root)]) == code
        return "".join(capsys.readouterr())

    return command


def evict(phone, path):
    file = phone.services.root / path
    if not file.exists():
        phone.write(path, "Mine\n")
    placeholder = file.rename(file.with_name(f".{file.name}.icloud"))
    return lambda: placeholder.rename(file)


async def test_a_capture_lands_beside_the_note_and_says_so(phone):
    download = evict(phone, DAY)
    for text in ("one", "two"):
        said = await phone.send(text)
        assert "Saved in `Captured for 2027-03-04.md`" in said and "iCloud" in said
    assert not (phone.services.root / DAY).exists()
    beside = phone.services.vault.read("Captured for 2027-03-04.md")
    assert beside.private and beside.body.strip() == "- 12:00 one\n- 12:00 two"
    download()
    await phone.send("three")
    assert "three" in phone.read()


async def test_a_route_by_name_and_an_attachment_make_no_twin(phone):
    phone.settings("capture_to: Inbox")
    for path in ("Lists/Inbox.md", "Lists/Captured for Inbox.md", "Plan.pdf"):
        evict(phone, path)
    await phone.send("one", attachments=(Attachment("file", "Plan.pdf", data=b"%PDF"),))
    assert "![[Plan 1.pdf]]" in phone.read("Lists/Captured for Inbox, continued.md")


async def test_an_edit_and_an_undo_wait_for_the_note(phone, command):
    await phone.send("one", id="first")
    download, id = evict(phone, DAY), command("history").split()[0]
    with pytest.raises(Evicted):
        await phone.send("once", id="edit", edit_of="first")
    assert "iCloud" in command("undo", id, code=1)
    assert "Cannot tell" in command("capture", "--lost")
    download()
    await phone.send("once", id="edit", edit_of="first")
    assert phone.read() == "- 12:00 once\n"


def test_no_command_makes_a_twin(phone, command):
    today = daily_path(phone.services.vault)
    for path in (today, "Lists/Tea.md"):
        evict(phone, path)
    phone.write("Other.md", "Mine\n")
    assert "iCloud" in command("note", "new", "lists/tea", code=1)
    assert "iCloud" in command("note", "append", "Tea", "text", code=1)
    assert "iCloud" in command("note", "move", "Other", "Lists/Tea.md", code=1)
    phone.write("Lists/Here.md", "[[Tea]]\n")
    assert "iCloud" in command("note", "move", "Lists", "Old", code=1)
    assert "iCloud" in command("note", "move", "Other", "Another")
    assert "leads to no file" not in command("lint")
    said = command("capture", "one")
    assert said.startswith("Captured in Captured for") and "iCloud" in said
    assert not {today, "Lists/Tea.md"} & set(phone.services.vault.files())
    assert "Lists/Tea.md" in command("lint")
    assert "No problems" not in command("lint", "--kind", "front-matter")
