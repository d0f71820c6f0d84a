"""Each service's own errors and habits."""

import pytest

from tests.providers.test_formats import chunks, follow_up, piece
from vaultos.agent.events import Notice
from vaultos.agent.messages import Image, UserMessage
from vaultos.testing.model_server import Reply
from vaultos.testing.service_errors import ERRORS


@pytest.fixture
def api():
    return "chat"


@pytest.mark.parametrize("name", [name for name in ERRORS if "overflow" in name])
def test_an_overflow_is_known_and_teaches_any_window_that_it_names(bench, server, name):
    lab = bench.open(server.config(context_window=16_384))
    server.script(ERRORS[name])
    assert lab.fail().kind == "overflow"
    assert lab.model.context_window == (16_384 if "ollama" in name else 4096)


@pytest.mark.parametrize(
    ("name", "most"),
    [("vllm: max_tokens", 4090), ("vllm: max_tokens, with the prompt's size", 596)],
)
def test_vllm_is_asked_for_a_reply_that_fits(bench, server, name, most):
    lab = bench.open(server.config(context_window=16_384))
    server.script(ERRORS[name], "Hello.")
    assert (lab.ask().text, lab.model.context_window) == ("Hello.", 4096)
    assert 256 < lab.sent.body["max_tokens"] <= most


def test_a_limit_that_is_always_refused_ends_as_an_overflow(bench, server):
    server.respond = lambda request: ERRORS["vllm: max_tokens"]
    assert bench.open(server.config(context_window=16_384)).fail().kind == "overflow"
    assert len(server.requests) < 7


def test_groq_s_413_is_a_rate_limit(lab, server):
    server.respond = lambda request: ERRORS["groq: tokens a minute"]
    error = lab.fail()
    assert (error.kind, lab.model.context_window) == ("rate_limit", 32_768)
    assert "set context_window = 6000" in str(error)


def test_groq_answers_without_an_image_that_it_refused(lab, server):
    server.script(ERRORS["groq: image"], "Blind.", "Still blind.")
    photo = UserMessage("See this", images=(Image("Pot.png", "image/png", b"pixels"),))
    assert lab.ask(photo, lab.ask(photo), UserMessage("And?")).text == "Still blind."
    assert ["image_url" in request.raw for request in server.requests] == [True, False, False]
    assert sum(isinstance(event, Notice) for event in lab.events) == 1


def test_gemini_s_delay_is_obeyed(lab, server):
    server.script(ERRORS["gemini: rate limit"], "Yes.")
    assert (lab.ask().text, lab.waits) == ("Yes.", [17])


def test_anthropic_takes_no_effort_as_no_thinking(bench, server):
    server.script("Yes.")
    bench.open(server.config("anthropic") + 'effort = "none"').ask()
    assert bench.sent.body["thinking"] == {"type": "disabled"}
    assert "output_config" not in bench.sent.body


def test_mistral_gets_its_thinking_back_as_content(lab, server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    said = {"type": "text", "text": "On it."}
    server.script(chunks({"content": [thought, said]}, piece("search", "{}", id="a")))
    assert follow_up(lab)[2]["content"] == [thought, said]


def test_openrouter_gets_empty_reasoning_details_back(lab, server):
    server.script(chunks({"reasoning_details": []}, piece("search", "{}", id="a")))
    assert follow_up(lab)[2]["reasoning_details"] == []


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("openrouter: rejected", "returned error: Invalid schema for function 'search'."),
        ("openrouter: rate limit", "returned error: m is temporarily rate-limited upstream."),
    ],
)
def test_openrouter_s_real_cause_is_shown(lab, server, name, said):
    server.respond = lambda request: ERRORS[name]
    assert said in str(lab.fail())


def test_a_reply_that_the_service_counts_as_nothing_is_still_charged(bench, server):
    server.script(Reply("Oolong.", usage=(0, 0)))
    lab = bench.open(server.config() + "prices = { input = 1, output = 1 }")
    assert lab.ask().usage.cost_usd > 0
