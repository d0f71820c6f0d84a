"""The HTTP gateway's routes, and the fields and headers of their answers."""

import base64
import hmac
import json
import time

import pytest

from tests.public.conftest import KEY, missing
from vaultos.testing.model_server import Reply

USAGE = "usage.prompt_tokens usage.completion_tokens usage.total_tokens"
EXTRA = "vaultos.session vaultos.sources vaultos.changes vaultos.ending"
HIT = "path title heading line score snippet url"
COCKPIT = [
    *("GET overview", "GET conversations", "GET spend", "GET search", "GET note", "GET related"),
    *("GET image", "GET proposals", "GET history", "GET history/ID", "GET jobs", "GET memory"),
    *("POST chats", "GET chats/ID", "POST chats/ID/send", "POST chats/ID/reply"),
    *("POST chats/ID/stop", "POST proposals/ID/accept", "POST proposals/ID/reject"),
    *("POST history/ID/undo", "POST jobs/switch", "POST jobs/run", "POST memory/add"),
    *("POST memory/forget", "POST say", "POST hear"),
]


def chat(served, text, headers=None, **rest):
    body = {"model": "personal", "messages": [{"role": "user", "content": text}], **rest}
    return served.http.post("/v1/chat/completions", json=body, headers=headers)


def test_models(served):
    fields = "object data.id data.object data.created data.owned_by"
    assert missing(fields, served.http.get("/v1/models").json()) == []
    assert served.http.get("/v1/models/personal").json()["id"] == "personal"


def test_the_key_may_come_as_x_api_key(served):
    def status(key):
        headers = {"Authorization": "", "X-Api-Key": key}
        return served.http.get("/v1/models", headers=headers).status_code

    assert (status(KEY), status("wrong")) == (200, 401)


def test_a_completion(served):
    fields = "id object created model choices.index choices.finish_reason choices.message.role "
    fields += f"choices.message.content {USAGE} {EXTRA}"
    assert missing(fields, chat(served, "Hello").json()) == []


def test_a_stream_is_unnamed_events_that_end_in_done(served):
    served.model.script(Reply("Oolong.", reasoning="Tea, then."))
    response = chat(served, "Which tea?", stream=True, stream_options={"include_usage": True})
    assert response.headers["content-type"].startswith("text/event-stream")
    *lines, last = [line for line in response.text.splitlines() if line and line[0] != ":"]
    chunks = [json.loads(line.removeprefix("data: ")) for line in lines]
    fields = "id created model choices.index choices.finish_reason choices.delta.role "
    fields += f"choices.delta.content choices.delta.reasoning_content {USAGE} {EXTRA}"
    assert missing(fields, chunks) == []
    assert {chunk["object"] for chunk in chunks} == {"chat.completion.chunk"}
    assert last == "data: [DONE]"


def test_a_model_failure(served):
    served.model.script(Reply(fault="bad_key"))
    response = chat(served, "Are you there?")
    assert (response.status_code, response.headers["x-should-retry"]) == (502, "false")
    assert missing("error.message error.type error.param error.code", response.json()) == []


@pytest.mark.parametrize("header", ["X-Conversation-Id", "X-OpenWebUI-Chat-Id"])
def test_a_header_names_the_conversation(served, header):
    first, again = (chat(served, f"Hello, {header}", {header: header}).json() for _ in range(2))
    assert first["vaultos"]["session"] == again["vaultos"]["session"]


@pytest.mark.parametrize(("method", "place"), [("GET", "params"), ("POST", "json")])
def test_search(served, method, place):
    def search(**given):
        return served.http.request(method, "/v1/search", **{place: {"mode": "keyword", **given}})

    for name in ("q", "query"):
        response = search(**{name: "steeps"})
        assert missing(HIT, response.json()) == []
        assert response.headers["X-Total-Count"] == "1"
    for name in ("n", "limit", "offset", "mode", "since", "until", "profile"):
        assert search(q="steeps", **{name: "wrong"}).is_client_error, name


def test_capture(served):
    def capture(**request):
        return served.http.post("/v1/capture", **request).raise_for_status()

    file = {"name": "one.csv", "data": base64.b64encode(b"1").decode()}
    body = {"text": "Buy figs", "title": "Market", "url": "https://example.org/figs", "id": "1"}
    assert missing("id message", capture(json={**body, "files": [file]}).json()) == []
    capture(data={"text": "Receipt", "profile": "personal"}, files={"any": ("two.csv", b"2")})
    capture(params={"name": "three.csv"}, content=b"3")
    plain = {"Accept": "text/plain", "Idempotency-Key": "42"}
    answers = [capture(content="Call the plumber", headers=plain) for _ in range(2)]

    assert answers[0].headers["content-type"].startswith("text/plain")
    saved = "".join(note.read_text() for note in served.root.glob("*.md"))
    words = ["Buy figs", "Market", body["url"], "one.csv", "Receipt", "two.csv", "three.csv"]
    assert [word for word in words if word not in saved] == []
    assert saved.count("Call the plumber") == 1


def test_webhooks(served):
    def sign(text):
        return hmac.digest(KEY.encode(), text.encode(), "sha256")

    now = str(int(time.time()))
    signature = "v1," + base64.b64encode(sign(f"1.{now}.failed")).decode()
    hooks = {
        "build": {"webhook-id": "1", "webhook-timestamp": now, "webhook-signature": signature},
        "push": {"X-Hub-Signature-256": "sha256=" + sign("failed").hex()},
    }
    for name, headers in hooks.items():
        served.model.script(f"The {name} failed.")
        route, headers = f"/v1/webhooks/{name}", {**headers, "Authorization": ""}
        posts = [served.http.post(route, content="failed", headers=headers) for _ in range(2)]
        assert [response.status_code for response in posts] == [202, 200]
        served.reply(f"The {name} failed.")


def test_the_cockpit(served):
    assert "<html" in served.http.get("/cockpit", follow_redirects=True).text
    unknown = served.http.get("/cockpit/api/quince").text
    for route in COCKPIT:
        method, path = route.split()
        response = served.http.request(method, f"/cockpit/api/{path}", json={})
        assert response.status_code != 405, route
        assert response.text != unknown, route
