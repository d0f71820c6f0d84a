import json

import pytest

from tests.capture.conftest import DAY
from vaultos.capture import lost
from vaultos.capture.writer import CaptureWriter
from vaultos.cli.app import run

pytestmark = pytest.mark.anyio


@pytest.fixture
def writer(phone):
    return CaptureWriter(phone.services.vault, phone.services.config, phone.services.store)


def missing(writer):
    return [lost.summary(entry) for entry in lost.missing(writer)]


async def test_what_sync_dropped_is_put_back_once(phone, writer):
    for text in ("item 1", "item 2", "item 2", "wrong word"):
        await phone.send(text, id=text if "wrong" in text else None)
    older = phone.read().replace("- 12:00 item 1\n- 12:00 item 2\n", "")
    await phone.send("wrong words", edit_of="wrong word")
    phone.write("2027-03-04 (conflicted copy 2027-03-04).md", phone.read())
    phone.write(DAY, older)
    assert missing(writer) == ["12:00 item 1", "12:00 item 2", "12:00 wrong words"]

    found = lost.missing(writer)
    for _ in range(2):
        lost.restore(writer, found)
    assert phone.read() == "- 12:00 item 2\n- 12:00 wrong words\n- 12:00 item 1\n- 12:00 item 2\n"
    assert missing(writer) == []


async def test_what_the_person_ticked_reworded_moved_or_undid_is_not_lost(phone, writer):
    for text in ("[ ] milk", "call Bo", "the boiler needs a servise", "an idea", "oops"):
        await phone.send(text)
    writer.journal.undo(writer.journal.history()[0].turn.id)
    phone.write(DAY, "- [x] milk ✅ 2027-03-05\n- call Bo, at last\nThe boiler needs a service\n")
    phone.write("Ideas.md", "- An idea\n")
    assert missing(writer) == []
    (phone.services.root / DAY).rename(phone.services.root / "Renamed.md")
    assert "12:00 an idea" not in missing(writer)


async def test_a_note_that_cannot_be_read_has_lost_nothing(phone, writer):
    await phone.send("here")
    (phone.services.root / DAY).write_bytes(b"\xff\xfe")
    assert missing(writer) == []


async def test_the_command_line_lists_and_restores(phone, capsys):
    def command(*arguments, code=0):
        assert run(["capture", *arguments, "--vault", str(phone.services.root)]) == code
        return capsys.readouterr().out

    await phone.send("first")
    await phone.send("second")
    (phone.services.root / DAY).unlink()
    _, second = json.loads(command("--lost", "--json"))
    command("--restore", "nothing", code=1)
    command("--restore", "all", "--dry-run")
    assert "Put 1 back" in command("--restore", second["id"])
    assert phone.read() == "- 12:00 second\n"
    assert "12:00 first" in command("--lost")


@pytest.fixture
def command(phone, capsys):
    def command(*arguments):
        assert run([*arguments, "--vault", str(phone.services.root)]) == 0
        return capsys.readouterr().out

    return command


@pytest.mark.parametrize(
    ("text", "after"),
    [
        ("pay invoice 1041", {DAY: "- 12:00 pay invoice 1042\n"}),
        ("call Bo", {DAY: "- 08:00 call Bo\n"}),
        ("take the pills", {DAY: "", "2027-03-03.md": "- 09:00 take the pills\n"}),
        ("a long first line\nand more", {DAY: "- 12:00 a long first line\n"}),
        ("ferns", {DAY: "Other words\n", "2027-03-04 2.md": "- 12:00 ferns\n"}),
        ("14:30", {DAY: "\n", "Other.md": "\n\n"}),
    ],
)
async def test_a_look_alike_hides_no_loss(phone, writer, text, after):
    await phone.send(text)
    for path, content in after.items():
        phone.write(path, content)
    assert len(missing(writer)) == 1


async def test_an_equal_line_of_the_persons_hides_no_loss(phone, writer):
    phone.write(DAY, "- [ ] milk\n")
    await phone.send("[ ] milk")
    assert missing(writer) == []
    phone.write(DAY, "- [ ] milk\n")
    assert missing(writer) == ["[ ] milk"]


async def test_a_doubt_is_told_and_only_put_back_by_its_id(phone, command):
    assert "Cannot tell" in command("capture", "--lost")
    await phone.send("[ ] milk")
    phone.write(DAY, "- [ ] milk powder\n")
    assert "Cannot tell" in command("capture", "--restore", "all")
    (doubt,) = json.loads(command("capture", "--lost", "--json"))
    command("capture", "--restore", doubt["id"])
    assert phone.read() == "- [ ] milk powder\n- [ ] milk\n"
    (phone.services.root / DAY).write_bytes(b"\xff\xfe")
    assert "Cannot tell" in command("capture", "--lost")


def test_what_the_command_line_captured_is_looked_for_too(phone, command):
    for text in ("kept", "two\nlines", "undone"):
        command("capture", text, "--heading", "Log")
    command("undo")
    assert "No capture of the last week is missing" in command("capture", "--lost")
    (note,) = phone.services.root.glob("*.md")
    whole = note.read_text()
    note.write_text("".join(whole.splitlines(keepends=True)[:2]))
    (line,) = command("capture", "--lost").splitlines()
    assert line.endswith("two lines")
    command("capture", "--restore", "all")
    assert note.read_text() == whole
    assert "No capture" in command("capture", "--lost")


async def test_another_word_at_the_same_minute_is_a_doubt_and_an_added_one_is_not(phone, command):
    await phone.send("call Anna about the rent")
    phone.write(DAY, "- 12:00 call Anna about the tent\n")
    assert "Cannot tell" in command("capture", "--lost")
    for kept in (
        "[x] 12:00 call Anna about the rent, today",
        "12:00 call [[Anna]] B about the rent",
    ):
        phone.write(DAY, f"- {kept}\n")
        assert "No capture" in command("capture", "--lost")
