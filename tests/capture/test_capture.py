import asyncio
from datetime import UTC, datetime

import pytest

from tests.capture.conftest import DAY
from tests.polling import until
from vaultos.capture import entries, intake
from vaultos.capture.entries import CaptureEntries
from vaultos.errors import UsageError, VaultosError
from vaultos.gateway.adapter import Undeliverable
from vaultos.gateway.messages import Attachment
from vaultos.vault.journal import Journal

pytestmark = pytest.mark.anyio


def photo(name="cat.jpg", ref="cat"):
    return Attachment("image", name, ref, size=3)


async def test_a_message_is_one_item_however_often_it_comes(phone):
    for _ in range(2):
        assert await phone.send("Buy **rye**\nand salt", id="1") == f"Saved in `{DAY}`."
    await phone.send("Buy **rye**\nand salt", id="2")
    assert phone.read() == "- 12:00 Buy **rye**\n  and salt\n" * 2


async def test_it_goes_to_the_local_day_on_which_it_was_sent(phone):
    phone.settings(zone="Pacific/Auckland")
    phone.write(".obsidian/daily-notes.json", '{"folder": "Days", "template": "Day"}')
    phone.write("Day.md", "---\nkind: day\n---\n# {{title}}\n")
    await phone.send("late", time=datetime(2027, 3, 4, 10, 59, tzinfo=UTC))
    await phone.send("early", time=datetime(2027, 3, 4, 11, 0, tzinfo=UTC))
    assert phone.read("Days/2027-03-04.md") == "---\nkind: day\n---\n# 2027-03-04\n- 23:59 late\n"
    assert phone.read("Days/2027-03-05.md").endswith("- 00:00 early\n")


async def test_nothing_is_refused(phone):
    with pytest.raises(UsageError, match="nothing"):
        await phone.send(" \n")


@pytest.mark.parametrize(
    "routes",
    [
        "\n  - todo -> Lists/Tasks#Open",
        '\n  - "#TODO → [[Tasks#Open]]"',
        "\n  - todo: Tasks#Open",
        " todo -> tasks.md#open",
    ],
)
async def test_a_hashtag_routes_and_the_rest_goes_to_the_inbox(phone, routes):
    phone.settings(f"capture_to: [[Inbox]]\ncapture_routes:{routes}")
    phone.write("Lists/Tasks.md", "\ufeff## Open\r\n- [ ] a\r\n\r\n## Done\r\n")
    await phone.send("[ ] oil the chain #todo/bike")
    await phone.send("#todos `#todo`")
    await phone.send("#todo", forwarded="Ann")
    assert phone.read("Lists/Tasks.md") == (
        "\ufeff## Open\r\n- [ ] a\r\n- [ ] oil the chain #todo/bike\r\n\r\n## Done\r\n"
    )
    assert phone.read("Inbox.md") == (
        "- 2027-03-04 12:00 #todos `#todo`\n- 2027-03-04 12:00 Forwarded from Ann\n  > \\#todo\n"
    )


@pytest.mark.parametrize(
    "rule", ["#x -> Tasks", "x -> Agent/Profiles/personal/SOUL", "x -> AGENTS", "x -> ../a", "x"]
)
async def test_a_faulty_rule_is_named_and_loses_nothing(phone, rule):
    phone.settings(f"capture_routes:\n  - {rule}")
    assert "Settings.md" in await phone.send("hello #x")
    assert phone.read() == "- 12:00 hello #x\n"


async def test_an_edit_changes_its_own_item_and_keeps_a_tick(phone):
    for id, text in enumerate(["same", "same", "[ ] milk", "same\nbut longer"]):
        await phone.send(text, id=f"m{id}")
    phone.write(DAY, "Mine\r\n" + phone.read().replace("[ ]", "[x]").replace("\n", "\r\n"))
    assert await phone.send("other\nwords", edit_of="m1") == f"Updated in `{DAY}`."
    await phone.send("[ ] oat milk", edit_of="m2")
    assert await phone.send("[ ] oat milk", edit_of="m2") == ""
    await phone.send("same", id="m1")
    assert phone.read().split("\r\n") == [
        *("Mine", "- 12:00 same", "- 12:00 other", "  words", "- [x] oat milk"),
        *("- 12:00 same", "  but longer", ""),
    ]


async def test_an_edit_never_replaces_what_the_person_has_changed(phone):
    await phone.send("call Bo", id="m")
    phone.write(DAY, "- 12:00 call Bo, who was out\n")
    assert "stands apart" in await phone.send("call Jo", edit_of="m")
    assert phone.read() == "- 12:00 call Bo, who was out\n- 12:00 call Jo\n  (edited)\n"


async def test_an_edit_that_adds_a_hashtag_moves_it(phone):
    phone.settings("capture_routes: [idea -> Ideas, log -> daily#Log]")
    for text in "abc":
        await phone.send(text, id=text)
    await phone.send("a #idea", edit_of="a")
    await phone.send("b #log", edit_of="b")
    assert phone.read() == "- 12:00 c\n\n## Log\n- 12:00 b #log\n"
    assert phone.read("Ideas.md") == "- 2027-03-04 12:00 a #idea\n"


async def test_after_a_week_it_is_forgotten_and_still_not_written_twice(phone, monkeypatch):
    await phone.send("old", id="m")
    monkeypatch.setattr(entries, "KEEP_SECONDS", -1)
    assert CaptureEntries(phone.services.store).recent() == []
    await phone.send("old", id="m")
    await phone.send("old", edit_of="m")
    assert CaptureEntries(phone.services.store).recent() == []
    await phone.send("new", edit_of="m")
    assert phone.read() == "- 12:00 old\n- 12:00 new\n  (edited)\n"


async def test_an_album_is_one_item_where_its_caption_sends_it(phone):
    phone.settings("capture_routes: cats -> Cats\ncapture_time: false")
    phone.files = {"1": b"one", "2": b"two"}
    await phone.send("Both #cats", id="a", album="x", attachments=(photo(ref="1"),))
    await phone.send(album="x", attachments=(photo(ref="2"),))
    await phone.send("The two #cats", edit_of="a", album="x", attachments=(photo(ref="1b"),))
    assert phone.read("Cats.md") == "- The two #cats\n  ![[cat.jpg]]\n  ![[cat 1.jpg]]\n"
    assert (phone.read("cat.jpg"), phone.read("cat 1.jpg")) == ("one", "two")
    assert phone.fetched == ["1", "2"]


async def test_a_failing_file_loses_no_other_part_and_comes_later(phone):
    files = (photo("a.jpg", "a"), photo("b.jpg", "b"), photo("c.jpg", "c"))
    phone.files = {"a": VaultosError("No line."), "b": b"bbb", "c": Undeliverable("Too large.")}
    with pytest.raises(VaultosError, match=r"No line\. The rest is in"):
        await phone.send("three", id="m", attachments=files)
    rest = "\n  ![[b.jpg]]\n  (c.jpg could not be downloaded)\n"
    assert phone.read() == "- 12:00 three\n  (a.jpg is not downloaded yet)" + rest

    await phone.send("next")
    phone.files["a"] = b"aaa"
    assert "Too large." in await phone.send("three", id="m", attachments=files)
    assert phone.read() == "- 12:00 three\n  ![[a.jpg]]" + rest + "- 12:00 next\n"
    assert sorted(file.name for file in phone.services.root.glob("*.jpg")) == ["a.jpg", "b.jpg"]


async def test_the_words_do_not_wait_for_a_slow_file(phone, monkeypatch):
    monkeypatch.setattr(intake, "QUICK_SECONDS", 0.01)
    phone.files["cat"] = arriving = asyncio.Future()
    sending = asyncio.create_task(phone.send("look", attachments=(photo(),)))
    await until(lambda: (phone.services.root / DAY).exists() or sending.done())
    arriving.set_result(b"cat")
    await sending
    assert phone.read() == "- 12:00 look\n  ![[cat.jpg]]\n"


@pytest.mark.parametrize("survived", range(9))
async def test_a_crash_at_any_step_writes_nothing_twice(phone, monkeypatch, survived):
    class Crash(BaseException):
        pass

    saves, save = iter(range(survived)), CaptureEntries.save

    def dying(self, entry):
        if next(saves, None) is None:
            raise Crash
        save(self, entry)

    monkeypatch.setattr(CaptureEntries, "save", dying)
    phone.files["cat"] = b"cat"
    for message in ({"text": "one", "id": "m"}, {"text": "two", "id": "e", "edit_of": "m"}):
        try:
            said = await phone.send(**message, attachments=(photo(),))
        except Crash:
            monkeypatch.setattr(CaptureEntries, "save", save)
            said = await phone.send(**message, attachments=(photo(),))
        assert DAY in said
    assert CaptureEntries.save is save
    assert phone.read() == "- 12:00 two\n  ![[cat.jpg]]\n"
    assert len(list(phone.services.root.glob("*.jpg"))) == 1


async def test_one_undo_takes_back_the_item_and_its_file(phone):
    phone.write(DAY, "Mine\n")
    phone.files["cat"] = b"cat"
    await phone.send("look", attachments=(photo(),))
    journal = Journal(phone.services.vault, phone.services.config)
    journal.undo(journal.history()[0].turn.id)
    assert phone.read() == "Mine\n"
    assert not list(phone.services.root.glob("*.jpg"))


async def test_no_secret_reaches_the_vault(phone, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", token := "123456:very-secret-token")
    file = Attachment("file", f"{token}.txt", data=token.encode())
    await phone.send(f"it is {token}", attachments=(file,), quoted=token, subject=token)
    files = [each for each in phone.services.root.rglob("*") if each.is_file()]
    assert len(files) == 3
    assert not any("very-secret" in each.name + each.read_text() for each in files)
