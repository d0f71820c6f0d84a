"""A confirmation says what happened, and no more."""

import json

import pytest

from vaultos import Agent
from vaultos.capture.intake import capture
from vaultos.cli.app import run
from vaultos.config.redaction import KEPT_OUT, REDACTED
from vaultos.fields import Fields
from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.capture_request import Capture
from vaultos.gateway.messages import Attachment, Chat, Incoming
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio

KEY = "x9Kq7mZp2Lw8"


@pytest.fixture(autouse=True)
def passwords(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("MAIL_PASSWORD", "sunshine")
    monkeypatch.setenv("SHOP_KEY", KEY)


async def test_words_are_saved_as_written_and_a_kept_out_key_is_told(phone):
    assert await phone.send("upgrade postgres in the sunshine") == "Saved in `2027-03-04.md`."
    assert KEPT_OUT in await phone.send(f"it is {KEY}")
    file = Attachment("file", "Keys.txt", data=KEY.encode())
    assert KEPT_OUT in await phone.send(attachments=(file,))
    assert f"upgrade postgres in the sunshine\n- 12:00 it is {REDACTED}\n" in phone.read()


def test_the_command_line_does_the_same(phone, capsys):
    def command(*arguments):
        assert run([*arguments, "--vault", str(phone.services.root)]) == 0
        return capsys.readouterr()

    said = command("capture", "upgrade postgres")
    assert said.out.startswith("Captured in ") and not said.err
    assert KEPT_OUT in command("capture", f"it is {KEY}").err
    history = command("history", "--diff").out
    assert "upgrade postgres" in history and KEY not in history


async def test_the_agents_tool_tells_of_it_too(phone, model, by_keyword):
    phone.write("Agent/Profiles/personal/SOUL.md", "Be brief.")
    model.script(Reply(calls=[("capture", {"text": f"it is {REDACTED}"})]), "Done")
    async with Agent(phone.services.root) as agent:
        await agent.ask(f"capture: it is {KEY}")
    sent = json.dumps(model.requests[-1].body)
    assert KEPT_OUT in sent and KEY not in sent


async def test_a_lone_file_that_is_refused_is_not_confirmed(phone):
    phone.files["film"] = Undeliverable("It is too large.")
    said = await phone.send(attachments=(Attachment("video", "Film.mp4", "film"),))
    assert said.startswith("Not saved") and "Saved" not in said


async def test_only_anothers_mail_is_signed(phone):
    settings = Fields({"kind": "mail", "allow": ["me@a.test", "ann@a.test"]}, "post")
    for sender in ("me@a.test", "ann@a.test"):
        message = Incoming("1", sender, Chat(sender), "[ ] tea")
        await capture(Capture(phone.services, "post", settings, "", message, None))
    (note,) = phone.services.root.glob("*.md")
    assert note.read_text() == "- [ ] tea\n- [ ] tea\n  Mail from ann@a.test\n"


def test_an_undo_that_finds_nothing_says_so(phone, capsys):
    vault = ["--vault", str(phone.services.root)]
    run(["note", "new", "Tea", *vault])
    assert capsys.readouterr().out == "Created Tea.md\n"
    (phone.services.root / "Tea.md").rename(phone.services.root / "Oolong.md")
    run(["undo", *vault])
    assert "Undid" not in capsys.readouterr().out
