"""The kinds of message that came with Bot API 10, and those still to come."""

import pytest

from tests.gateway.platforms.telegram.test_gateway import NOON, day

pytestmark = pytest.mark.anyio


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


@pytest.fixture
async def send(bench, api):
    """Gives the confirmation and the note."""
    bench.configure("[speech]\nenabled = false", mode="capture")
    await bench.start()

    async def send(text="", **more):
        api.say(text, date=NOON, **more)
        (said,) = await bench.hears("2027-03-04.md")
        return said, day(bench)

    return send


async def test_a_rich_message_keeps_every_block(send, api):
    blocks = [
        {"type": "heading", "size": 1, "text": "Trip"},
        paragraph(
            "See ",
            {"type": "url", "text": {"type": "bold", "text": "this"}, "url": "https://a.test"},
            {"type": "glitter", "text": " now"},
        ),
        {
            "type": "list",
            "items": [
                {"label": "•", "has_checkbox": True, "blocks": [paragraph("tent")]},
                {"label": "2.", "value": 2, "blocks": [paragraph("map")]},
            ],
        },
        {"type": "table", "cells": [[{"text": "a|b"}, {"align": "left"}], [{"text": "1"}]]},
        {"type": "pre", "language": "sh", "text": "ls  -l"},
        {"type": "blockquote", "blocks": [paragraph("Go")], "credit": "Ann"},
        {"type": "details", "summary": "More", "blocks": [paragraph("hidden")]},
        {"type": "photo", "photo": api.photo(b"hill"), "caption": {"text": "the hill"}},
        {"type": "carousel", "title": "New", "cards": [{"body": paragraph("deep ", "words")}]},
    ]
    said, note = await send(rich_message={"blocks": blocks})
    assert said == "Saved in 2027-03-04.md."
    assert [line.removeprefix("  ") for line in note.splitlines() if line] == [
        *("- 12:00 **Trip**", "See [**this**](https://a.test) now", "- [ ] tent", "2. map"),
        *(r"| a\|b |  |", "| --- | --- |", "| 1 |  |", "```sh", "ls  -l", "```"),
        *("> Go", ">", "> Ann", "More", "hidden", "the hill", "New", "deep words"),
        "![[Photo 2027-03-04 1.jpg]]",
    ]


async def test_a_live_photo_keeps_its_picture_and_its_film(send, api, bench):
    photo = api.photo(b"still")
    _, note = await send(photo=photo, live_photo=api.file(b"film", photo=photo))
    assert note == "- 12:00 ![[Photo 2027-03-04 1.jpg]]\n  ![[Live photo 2027-03-04 1.mp4]]\n"
    assert (bench.vault.root / "Live photo 2027-03-04 1.mp4").read_bytes() == b"film"


async def test_a_reply_to_another_chat_brings_what_it_answers(send, api):
    origin = {"chat": {"title": "Bees", "username": "bees"}, "message_id": 5}
    elsewhere = {"origin": origin, "message_id": 5, "photo": api.photo(b"hive")}
    _, note = await send("try this", external_reply=elsewhere, quote={"text": "feed them"})
    assert note == (
        "- 12:00 try this\n  > From [Bees](https://t.me/bees/5)\n  > feed them\n\n"
        "  ![[Photo 2027-03-04 5.jpg]]\n"
    )


async def test_what_cannot_be_read_is_not_confirmed(send):
    said, _ = await send(story={"id": 1})
    assert said.startswith("Not saved: a Telegram story") and "Saved" not in said


async def test_a_kind_still_to_come_keeps_its_words_and_files(send, api):
    said, note = await send(hologram={"title": "Gran", "clip": api.file(b"x", file_name="a.glb")})
    assert "Gran" in note and "![[a.glb]]" in note and "hologram" in said
