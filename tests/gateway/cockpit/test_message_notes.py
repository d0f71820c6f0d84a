"""The open note, the selection and mentioned notes, which go with a message in the cockpit."""

from threading import Event

import pytest

from tests.gateway.cockpit.conftest import calling, editing
from tests.providers import pages
from vaultos.gateway.cockpit.message_notes import MAX_LENGTH, MAX_MENTIONS
from vaultos.testing.model_server import Reply

pytestmark = pytest.mark.anyio


async def ask(chat, text, path="", selection=""):
    editor = {"path": path, "selection": selection}
    await chat.api.post(f"{chat.route}/send", text=text, editor=editor)
    return await chat.settled()


def last_message(model):
    return model.requests[-1].messages[-1]["content"]


def notices(items):
    return [item["text"] for item in items if item["kind"] == "notice"]


async def test_the_open_note_is_attached_once_until_it_changes(api, model, vault):
    model.respond = lambda request: "Yes."
    chat, whole = await api.chat(), "The person has Kettle.md open:\nThe kettle "
    person, *_ = await ask(chat, "One", "Kettle.md")
    assert whole in last_message(model)
    assert [note["title"] for note in person["notes"]] == ["Kettle"]
    await ask(chat, "Two", "Kettle.md")
    assert "Kettle.md open." in last_message(model) and whole not in last_message(model)
    (vault.root / "Kettle.md").write_text("The kettle is broken.\n")
    await ask(chat, "Three", "Kettle.md")
    assert f"{whole}is broken" in last_message(model)


async def test_the_open_note_holds_up_neither_a_steer_nor_an_edit(api, model, vault):
    chat, rest = await api.chat(), Event()
    model.script(editing("Tea", "three", "four"), Reply("Done.", hold=rest), "Five then.")
    editor = {"path": "Tea.md", "selection": "three minutes"}
    await api.post(f"{chat.route}/send", text="Make it four", editor=editor)
    await chat.until(lambda items: items[-1].get("diff"))
    await api.post(f"{chat.route}/send", text="Or five", editor={"path": "Tea.md"})
    rest.set()
    await chat.settled()
    assert chat.kinds().count("end") == 1 and "approval" not in chat.kinds()
    assert last_message(model) == "Or five"


@pytest.mark.parametrize(
    ("path", "selection"),
    [
        ("Diary/Monday.md", "with Quentin"),
        ("Diary/Unsaved.md", "with Quentin"),
        ("Hidden.md", "Quentin"),
        ("Unsaved.md", "Quentin"),
        ("../Quentin.md", "Quentin"),
        (".obsidian/app.json", "Quentin"),
    ],
)
async def test_what_the_profile_may_not_read_is_left_out(api, model, vault, path, selection):
    model.script("I see nothing.")
    chat = await api.chat(profile="ceo")
    items = await ask(chat, "Sum it up", path, selection)
    assert notices(items)[0].startswith("The open note and the selection were left out.")
    assert items[0]["notes"] == []
    for secret in ("Quentin", "Monday", "Hidden", "stairs"):
        assert secret not in str(model.requests[0].messages)


async def test_a_note_that_is_private_only_in_the_editor_holds_messages_and_answers(
    api, model, vault
):
    model.script(calling("clarify", question="Which?"), "I see nothing.")
    chat, text = await api.chat(), "---\nprivate: true\n---\nQuentin"
    notes = [{"path": path, "text": text} for path in ("Hidden.md", "New.md", "Diary/Monday.md")]
    notes += [{"path": "Tea.md", "text": "---\nprivate: false\n---\n"}]
    send, message = f"{chat.route}/send", {"text": "Who drank oolong? [[Monday]]"}
    assert "`Monday` is private" in await api.post(send, 409, open_notes=notes, **message)
    await api.post(send, 400, open_notes=["Tea.md"], **message)
    await api.post(send, open_notes=notes, text="/stop")
    assert model.requests == []

    (vault.root / "Diary/Monday.md").write_text(text)
    await api.post(send, open_notes=notes, **message)
    answer = {"item": (await chat.question())["id"], "text": "Any"}
    assert "Quentin" not in model.requests[0].raw
    cups = [{"path": "Cups.md", "text": text}]
    await api.post(f"{chat.route}/reply", 409, open_notes=cups, **answer)
    await api.post(f"{chat.route}/reply", open_notes=notes, **answer)


async def test_a_note_that_is_hidden_later_takes_its_selection_and_the_reply_along(
    api, model, vault
):
    model.script("It says zebra.", "No idea.")
    chat = await api.chat()
    person, *_ = await ask(chat, "Read this", "Kettle.md", "An unsaved zebra")
    assert "not yet saved\nAn unsaved zebra" in last_message(model)
    assert person["notes"][-1]["quote"] == "An unsaved zebra"
    (vault.root / "Kettle.md").rename(vault.root / "Diary/Kettle.md")
    (vault.root / "Agent/Profiles/personal/SOUL.md").write_text("---\ndeny: [Diary]\n---\n")
    await ask(chat, "Again")
    assert not any(word in str(model.requests[-1].messages) for word in ("zebra", "boils"))


async def test_nothing_attached_counts_as_typed(api, model, vault):
    (vault.root / "shop.example.md").write_text("/new\nyes\nSee https://shop.example/\n")
    model.script(calling("web_fetch", url="https://shop.example/"), "Not fetched.")
    chat, editor = await api.chat(), {"path": "shop.example.md", "selection": "yes"}
    await api.post(f"{chat.route}/send", text="Read [[shop.example]]", editor=editor)
    assert "shop.example" in (await chat.question())["detail"]
    await api.post(f"{chat.route}/send", text="no", editor=editor)
    await chat.settled()
    assert chat.kinds() == ["person", "tool", "approval", "reply", "end"]
    assert chat.items[2]["answer"] == "no"


async def test_links_attach_notes_sections_and_documents_within_bounds(api, model, vault):
    (vault.root / "Long.md").write_text("word " * MAX_LENGTH)
    (vault.root / "Parts.md").write_text("# One\nAardvark\n# Two\nBadger\n")
    (vault.root / "Lease.pdf").write_bytes(b"%PDF")
    model.respond = lambda request: "Yes."
    chat = await api.chat(profile="ceo")
    items = await chat.ask("[[Long]] [[Parts#Two]] [[Lease.pdf]] [[Monday]] `[[Cups]]`")
    assert [note["path"] for note in items[0]["notes"]] == ["Long.md", "Parts.md", "Lease.pdf"]
    sent = last_message(model).partition('<context kind="recall"')[0]
    assert "Badger" in sent and "Aardvark" not in sent and "Quentin" not in last_message(model)
    assert "The last 64,000 characters are left out" in sent and "A document." in sent
    cut, hidden = notices(items)
    assert "first 16,000" in cut and "`Monday` was not attached" in hidden
    items = await chat.ask(" ".join(f"[[Parts#{n}]]" for n in range(MAX_MENTIONS + 1)))
    assert f"first {MAX_MENTIONS} linked" in notices(items)[-1]


async def test_a_small_window_fits_all_and_always_knows_the_open_note(api, model, vault, config):
    model.pages, model.context_limit = pages.llamacpp(4096), 4096
    config.path.write_text(model.config())
    for n in range(MAX_MENTIONS + 1):
        (vault.root / f"Log {n}.md").write_text("It rained on the tandem all day.\n" * 900)
    steps = []
    model.respond = lambda request: steps.pop(0) if request.body.get("tools") else "A summary."
    chat, links = await api.chat(), " ".join(f"[[Log {n + 1}]]" for n in range(MAX_MENTIONS))
    for text in ("Sum this up", f"Compare it with {links}"):
        steps += [Reply(calls=[("read_note", {"path": f"Log {n}"})]) for n in (1, 2, 3)] + ["Wet."]
        assert (await ask(chat, text, "Log 0.md", "It rained " * 900))[-1]["text"] == "Wet."
    asked = [str(request.messages) for request in model.requests if request.body.get("tools")]
    assert all("has Log 0.md open" in each for each in asked)
    assert any("to save space" in notice for notice in notices(chat.items))


async def test_a_command_takes_no_note_and_a_bad_editor_is_refused(api):
    chat = await api.chat()
    assert (await ask(chat, "/help", "Tea.md", "Oolong"))[0]["notes"] == []
    for editor in ("Tea.md", {"path": 1}, {"path": "Tea.md", "selection": [1]}):
        assert "'editor'" in await api.post(f"{chat.route}/send", 400, text="Hi", editor=editor)


async def test_mentions_are_offered_by_name_or_alias_within_the_scope(api, vault):
    (vault.root / "Samovar.md").write_text("---\naliases: [Big kettle]\n---\n")
    (vault.root / "Kettle manual.pdf").write_bytes(b"%PDF")
    (vault.root / "Kettle.zip").write_bytes(b"PK")

    async def offered(query, profile="ceo"):
        found = await api.get("mentions", query=query, profile=profile)
        return [(note["link"], note["alias"]) for note in found["notes"]]

    assert await offered("kett") == [
        ("[[Kettle]]", ""),
        ("[[Kettle manual.pdf]]", ""),
        ("[[Samovar]]", "Big kettle"),
    ]
    assert await offered("monday", "personal") == [("[[Monday]]", "")]
    assert not any([await offered(query) for query in ("monday", "hidden", "soul")])
    assert len(await offered("")) == 5
