"""Ollama's own wire format."""

import pytest

from tests.providers import pages
from vaultos.agent.messages import Image, Reasoning, ToolResult, UserMessage
from vaultos.testing.model_server import Reply
from vaultos.testing.service_errors import ERRORS

ALL = ("completion", "tools", "thinking", "vision")


@pytest.fixture
def ollama(bench, server):
    server.pages = pages.ollama(ALL)
    return bench.open(server.config(name="ollama"), "ollama/m")


def test_it_sets_the_window_forbids_cutting_and_leaves_sampling_alone(ollama, server):
    server.script("Oolong\u2028or \x85sencha.")
    reply = ollama.ask()
    assert reply.text == ollama.shown == "Oolong\u2028or \x85sencha."
    assert reply.usage.input_tokens == ollama.sent.tokens and reply.usage.cost_usd == 0
    body = ollama.sent.body
    assert ollama.sent.path == "/api/chat" and body["options"].keys() == {"num_ctx", "num_predict"}
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (16_384, False, False)


def test_thinking_calls_results_and_images_go_back(ollama, server):
    server.script(Reply(reasoning="Look first.", calls=[("search", {"query": "tea"})]), "Oolong.")
    asked = UserMessage("Which?", images=(Image("Cup.png", "image/png", b"png"),))
    first = ollama.ask(asked)
    assert first.parts[0] == Reasoning("Look first.") and first.stop == "calls"
    ollama.ask(asked, first, ToolResult(first.calls[0].id, "search", "Tea.md"))
    _, user, assistant, result = ollama.sent.messages
    assert user["images"] == ["cG5n"] and assistant["thinking"] == "Look first."
    assert assistant["tool_calls"][0]["function"] == {
        "name": "search",
        "arguments": {"query": "tea"},
    }
    assert (result["role"], result["tool_name"], result["content"]) == ("tool", "search", "Tea.md")


@pytest.mark.parametrize(
    ("effort", "can", "think"),
    [("none", ALL, False), ("minimal", ALL, "low"), ("high", ALL, "high"), ("high", ALL[:2], None)],
)
def test_effort_is_sent_only_in_a_form_that_the_model_takes(bench, server, effort, can, think):
    server.pages = pages.ollama(can)
    server.script("Yes.")
    bench.open(server.config(name="ollama") + f'effort = "{effort}"', "ollama/m").ask()
    assert bench.sent.body.get("think") == think


@pytest.mark.parametrize("fault", ["cut", "drop", "error"])
def test_a_broken_stream_is_tried_again(ollama, server, fault):
    server.script(Reply("Half of this", **{fault: True}), "Whole.")
    assert ollama.ask().text == ollama.shown == "Whole."


def test_a_call_that_it_swallows_is_not_just_asked_for_again(ollama, server):
    server.respond = lambda sent: "Oolong." if "No such tool" in sent.raw else Reply()
    assert ollama.ask().text == "Oolong." and len(server.requests) == 2
    assert ollama.sent.messages[-1]["content"].endswith("Which tea?")


def test_a_computer_short_of_memory_gets_a_smaller_window(ollama, server):
    server.respond = lambda sent: (
        ERRORS["ollama: no memory"] if sent.body["options"]["num_ctx"] > 4096 else "Hello."
    )
    assert ollama.ask().text == "Hello." and ollama.model.context_window == 4096
    ollama.ask()
    assert [r.body["options"]["num_ctx"] for r in server.requests] == [16_384, 8192, 4096, 4096]


def test_a_missing_model_is_named_with_the_way_to_get_it(ollama, server):
    server.pages = {}
    server.script(ERRORS["ollama: no model"])
    assert "ollama pull m" in str(ollama.fail())
