"""One suite for all three wire formats, through the real SDKs."""

import asyncio
import logging
import socket
import time
import traceback
from email.utils import formatdate
from threading import Event

import pytest

from vaultos.agent.events import Notice, Retrying, TextDelta
from vaultos.agent.messages import Image, Text, ToolResult, UserMessage
from vaultos.agent.model import Request
from vaultos.providers.models import Backoff
from vaultos.testing.model_server import Reply

WRITE = ("append_note", {"path": "Tea.md", "text": "A whole sentence, or nothing."})
KEYS = {"KEY_A": "secret-key-aaaa", "KEY_B": "secret-key-bbbb"}


@pytest.fixture
def pool(bench, server, api, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    toml = server.config(api) + 'key_env = ["KEY_A", "KEY_UNSET", "KEY_B"]\n'
    return lambda **options: bench.open(toml, **options)


@pytest.mark.parametrize(
    "fault",
    [
        Reply(fault="rate_limit"),
        Reply(fault="overloaded"),
        Reply(status=502, body="<html><h1>Bad Gateway</h1></html>"),
        Reply("Half of this is lost", cut=True),
        Reply("Half of this is lost", drop=True),
        Reply("Half of this is lost", error=True),
        Reply("Writing.", [WRITE], cut=True),
        Reply("Writing.", [WRITE, WRITE], drop=True),
        Reply(calls=[WRITE], error=True),
        Reply(),
        Reply(" \n", reasoning="Thinking, and no more."),
        Reply(events=[{"type": "content_block_delta", "choices": 7}]),
    ],
    ids=[
        *("rate limit", "overload", "proxy page", "cut text", "dropped text", "error in text"),
        *("cut call", "dropped call", "error in call", "empty", "blank", "malformed"),
    ],
)
def test_a_passing_fault_leaves_no_trace_in_the_reply(lab, server, fault):
    server.script(fault, "Oolong.")
    reply = lab.ask()
    assert (reply.text, reply.calls, reply.stop) == ("Oolong.", [], "end")
    assert lab.shown == "Oolong."
    assert len(lab.waits) == 1
    assert [request.raw for request in server.requests] == [lab.sent.raw] * 2


@pytest.mark.parametrize(
    ("fault", "kind", "requests"),
    [
        (Reply(fault="rate_limit"), "rate_limit", 4),
        (Reply(fault="overloaded"), "overloaded", 4),
        (Reply(calls=[WRITE], cut=True), "cut", 4),
        (Reply("Some text", drop=True), "cut", 4),
        (Reply(), "empty", 4),
        (Reply(fault="bad_key"), "bad_key", 1),
        (Reply(fault="no_credit"), "no_credit", 1),
        (Reply(fault="overflow"), "overflow", 1),
        (Reply(stop="refusal"), "refusal", 1),
        (Reply(status=404, body={"error": {"message": "No such model"}}), "bad_request", 1),
        (Reply(body="<html>Sign in to the hotel's network</html>"), "bad_request", 1),
    ],
)
def test_a_lasting_fault_is_named_and_only_we_retry(lab, server, fault, kind, requests):
    server.respond = lambda request: fault
    error = lab.fail()
    assert (error.kind, len(server.requests)) == (kind, requests)
    assert str(error).startswith("lab/m ")
    assert len(lab.waits) == requests - 1
    assert lab.waits == sorted(lab.waits)


def test_retry_after_is_obeyed_up_to_a_cap(lab, server):
    waits = ["7", "55", formatdate(time.time() - 60, usegmt=True)]
    server.script(*(Reply(fault="rate_limit", headers={"Retry-After": w}) for w in waits), "Yes.")
    assert lab.ask().text == "Yes."
    assert lab.waits == [7, 30, 0]


def test_a_wait_of_hours_is_soon_given_up(lab, server):
    server.respond = lambda request: Reply(fault="rate_limit", headers={"Retry-After": "86400"})
    error = lab.fail()
    assert (error.retry_after, error.__cause__.status_code, lab.waits) == (86400, 429, [30])


def test_waiting_comes_before_the_next_key_and_that_before_the_fallback(pool, server):
    server.respond = lambda r: "Spare." if r.body["model"] == "spare" else Reply(fault="rate_limit")
    lab = pool(fallback=["lab/spare"])
    assert lab.ask().model == "lab/spare"
    a, b = KEYS.values()
    tried = [(request.body["model"], request.key) for request in server.requests]
    assert tried == [("m", a)] * 4 + [("m", b)] * 4 + [("spare", a)]
    assert sum(isinstance(event, Retrying) for event in lab.events) == 8
    assert lab.model.name == "lab/m"


@pytest.mark.parametrize("fault", ["bad_key", "no_credit"])
def test_a_dead_key_is_left_at_once_and_for_good(pool, server, fault):
    server.script(Reply(fault=fault), "One.", "Two.")
    lab = pool()
    assert (lab.ask().text, lab.ask().text, lab.waits) == ("One.", "Two.", [])
    assert [request.key[-1] for request in server.requests] == ["a", "b", "b"]


@pytest.mark.parametrize(("rest", "second"), [(120, "lab/spare"), (0, "lab/m")])
def test_a_failed_model_rests_and_then_returns(pool, server, rest, second):
    server.script(Reply(fault="overloaded"), "One.", "Two.")
    lab = pool(fallback=["lab/spare"], backoff=Backoff(delays=(), cooldown=rest))
    assert (lab.ask().model, lab.ask().model) == ("lab/spare", second)


def test_overflow_is_raised_at_once_and_teaches_the_window(pool, server, api):
    server.context_limit = 2000
    lab = pool(fallback=["lab/spare"])
    assert lab.fail(UserMessage("tea " * 3000)).kind == "overflow"
    assert len(server.requests) == 1
    assert lab.model.context_window == (32_768 if api == "responses" else 2000)  # it names no size


def test_no_error_event_or_log_holds_a_key_or_a_note(pool, server, caplog):
    caplog.set_level(logging.DEBUG)
    server.respond = lambda r: Reply(status=401, body={"error": {"message": f"\x1b[2J{r.key}?"}})
    lab = pool(fallback=["lab/spare"])
    error = lab.fail(UserMessage("my diary"))
    told = "".join(traceback.format_exception(error)) + repr(lab.events) + caplog.text
    assert not [text for text in ("secret-key", "my diary", "\x1b") if text in told]
    assert "lab/m " in str(error) and "lab/spare " in str(error) and "KEY_B" in str(error)


def test_a_reply_out_of_tokens_keeps_its_text_and_none_of_its_calls(lab, server):
    server.script(Reply("I will add it.", [WRITE, WRITE], "Hmm.", stop="length"))
    reply = lab.ask()
    assert (reply.stop, reply.text) == ("length", "I will add it.")
    assert all(isinstance(part, Text) for part in reply.parts)


def test_a_refusal_keeps_its_words_and_none_of_its_calls(lab, server):
    server.script(Reply("I will not.", [WRITE], stop="refusal"))
    reply = lab.ask()
    assert (reply.stop, reply.text, reply.calls) == ("refusal", "I will not.", [])


def test_a_discarded_reply_is_still_paid_for(bench, server, api):
    lab = bench.open(server.config(api) + "prices = { input = 1, output = 1 }")
    server.script(Reply(usage=(999_999, 1)), Reply("Yes.", usage=(999_999, 1)))
    charges = []
    assert lab.ask(on_discarded=charges.append).usage.cost_usd == 1
    assert [(c.usage.cost_usd, c.estimate_usd) for c in charges] == [(1, None)]


@pytest.mark.parametrize("how", ["cut", "drop", "error"])
def test_a_reply_that_breaks_off_is_charged_by_estimate(bench, server, api, how):
    lab = bench.open(server.config(api) + "prices = { input = 1000000, output = 1000000 }")
    server.script(Reply(fault="overloaded"), Reply("tea " * 500, **{how: True}), "Yes.")
    charges = []
    lab.ask(on_discarded=charges.append)
    (charge,) = charges
    assert charge.usage.cost_usd is None and charge.estimate_usd > 250


def test_a_silent_stream_times_out(bench, server, api):
    lab = bench.open(server.config(api) + "timeout = 0.2", backoff=Backoff(delays=()))
    server.script(Reply("Never finished", hang=Event()))
    assert "timed out" in str(lab.fail())


def test_a_stopped_server_is_named(bench, api):
    with socket.socket() as deaf:  # bound, so that the port is ours, but not listening
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        error = bench.open(f'[providers.lab]\napi = "{api}"\nbase_url = "{url}"').fail()
    assert (error.kind, len(bench.waits)) == ("unreachable", 1)
    assert url in str(error)


def test_cancelling_closes_the_stream(lab, server):
    server.script(Reply("Heard, unheard", hang=Event()), "Next.")

    async def interrupt():
        def listen(event):
            if isinstance(event, TextDelta):
                task.cancel()

        task = asyncio.create_task(lab.model.reply(Request("", [UserMessage("Go")]), listen))
        with pytest.raises(asyncio.CancelledError):
            await task

    lab.run(interrupt())
    assert lab.sent.abandoned.wait(20)
    assert lab.ask().text == "Next."


def test_a_listener_s_error_is_not_taken_for_the_model_s(lab, server):
    server.script(Reply("Heard, unheard", hang=Event()))
    with pytest.raises(KeyError):
        lab.run(lab.model.reply(Request("", [UserMessage("Go")]), lambda event: {}[0]))
    assert lab.sent.abandoned.wait(20)
    assert len(server.requests) == 1


def test_refused_reasoning_is_left_out_from_then_on(lab, server, api):
    server.script(Reply(calls=[("search", {})], reasoning="Signed thought."))
    first = lab.ask()
    if api == "chat":  # the other two formats find the changed prefix by themselves
        server.script(Reply(status=400, body={"error": "Unknown field reasoning_content"}))
    server.script("One.", "Two.")
    history = [
        UserMessage("An edited question"),
        first,
        ToolResult(first.calls[0].id, "search", "x"),
    ]
    second = lab.ask(*history)
    assert lab.ask(*history, second, UserMessage("More")).text == "Two."
    assert ["Signed thought." in r.raw for r in server.requests[1:]] == [True, False, False]


def test_a_complaint_about_signatures_is_retried_only_once(lab, server):
    server.script(Reply("One.", reasoning="Thought."))
    first = lab.ask()
    server.respond = lambda request: Reply(status=400, body={"error": "Invalid signature"})
    assert lab.fail(UserMessage("Which tea?"), first, UserMessage("More")).kind == "bad_request"
    assert len(server.requests) == 3


def test_a_model_without_sight_still_answers(lab, server):
    server.script(Reply(status=400, body={"error": "This model does not support images"}), "Blind.")
    photo = UserMessage("See this", images=(Image("Pot.png", "image/png", b"pixels"),))
    assert lab.ask(photo).text == "Blind."
    assert "Image not shown: Pot.png" in lab.sent.raw
    assert any(isinstance(event, Notice) for event in lab.events)


def test_a_redirect_does_not_take_the_key_elsewhere(pool, server):
    server.script(
        Reply(status=307, body="moved", headers={"Location": server.url + "/v1/messages"})
    )
    assert pool().fail().kind == "bad_request"
    assert len(server.requests) == 1
