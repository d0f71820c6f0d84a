"""`/v1/capture`."""

import asyncio
import base64

import pytest

pytestmark = pytest.mark.anyio


def daily(api):
    return "".join(file.read_text() for file in api.vault.root.glob("2*.md"))


async def post(api, path="", **options):
    return await api.http.post(f"/v1/capture{path}", **options)


async def test_text_arrives_however_it_is_sent(api, model):
    def typed(kind, content):
        return {"headers": {"content-type": kind}, "content": content}

    for words, options in {
        "by JSON 🌱": {"json": {"Text": "by JSON 🌱"}},
        "by form & more": {"data": {"text": "by form & more"}},
        "C++ & 5%20": typed("application/x-www-form-urlencoded", b"C++ & 5%20"),
        "plain é": typed("text/plain", "\ufeffplain é\r\n".encode()),
        "latin é": typed("text/plain; charset=iso-8859-1", "latin é".encode("latin-1")),
        "wide é": typed("text/plain", "wide é".encode("utf-16")),
    }.items():
        assert (await post(api, **options)).json()["message"].startswith("Saved in")
        assert f" {words}\n" in daily(api)
    assert not model.requests


async def test_files_are_saved_and_embedded(api):
    await post(api, data={"text": "the receipt"}, files={"file": ("../a.png", b"\x89one")})
    await post(api, "?name=b.pdf", content=b"\x89two")
    await post(api, content=b"\x89three", headers={"content-type": "image/jpeg"})
    encoded = base64.b64encode(b"\x89four").decode()
    await post(api, json={"files": [{"name": "d.gif", "data": encoded}]})
    for name, data in {
        "a.png": "one",
        "b.pdf": "two",
        "File.jpg": "three",
        "d.gif": "four",
    }.items():
        assert api.vault.read_bytes(name) == b"\x89" + data.encode()
        assert f"![[{name}]]" in daily(api)
    assert "the receipt" in daily(api)


async def test_a_key_saves_the_same_words_once_and_other_words_too(api):
    once = {"json": {"text": "buy figs"}, "headers": {"idempotency-key": "1"}}
    answers = await asyncio.gather(*(post(api, **once) for _ in range(4)))
    await api.stop()
    await api.start()
    answers.append(await post(api, json={"text": "buy figs", "id": 1}))
    assert len({answer.text for answer in answers}) == 1
    await post(api, json={"text": "buy plums", "id": 1})
    for _ in range(2):
        await post(api, content="no key")
    assert [daily(api).count(words) for words in ("figs", "plums", "no key")] == [1, 1, 2]


async def test_what_cannot_be_saved_whole_is_refused(api):
    for options in (
        {},
        {"json": {"text": " "}},
        {"json": {"text": "some", "body": "more words"}},
        {"json": {"text": ["a"]}},
        {"json": {"files": [{"name": "a.png", "data": "?"}]}},
        {"content": b"\x89PNG"},
        {"content": "x" * 200_001},
        {"content": "x", "headers": {"content-type": "multipart/form-data"}},
        {"content": "x", "headers": {"content-type": "multipart/form-data; boundary=b"}},
    ):
        response = await post(api, **options)
        assert (response.status_code, list(response.json())) == (400, ["error"])
    assert not daily(api)


async def test_words_are_saved_whole_or_refused(api):
    form, parts = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"
    part = '--b\r\nContent-Disposition: form-data; name="text"\r\n\r\nquince\r\n'
    for kind, body, status in [
        (form, "text=café+%C3%BCber 東京", 200),
        (f"{form}; charset=iso-8859-1", "text=cr%E8me", 200),
        (form, "text=quince+caf%E9", 400),
        (parts, part * 2, 400),
        ("text/plain; charset=utf-7", "quince+2AA-", 400),
        ("application/json", '{"text": "quince", "name": "Jam"}', 400),
    ]:
        response = await api.http.post("/v1/capture", content=body, headers={"content-type": kind})
        assert response.status_code == status, body
    saved = "".join(file.read_text() for file in api.vault.root.rglob("*.md"))
    assert "café über 東京" in saved and "crème" in saved and "quince" not in saved
