"""Thinking and calls in the text, models with no tools, and thinking that fills the reply."""

import json

import pytest

from vaultos.agent.events import Notice, ReasoningDelta, Retrying, TextDelta
from vaultos.agent.messages import (
    AssistantMessage,
    Context,
    Image,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from vaultos.agent.model import Request
from vaultos.providers.reply_text import ReplyText
from vaultos.providers.wire import RawReply
from vaultos.testing.model_server import Reply
from vaultos.testing.service_errors import ERRORS

TOOLS = [ToolSpec("search", "", {}), ToolSpec("use_tool", "Call one of these: undo()", {})]
CALL = '{"name": "search", "arguments": {"query": "tea"}}'
TAGGED = f"<tool_call>\n{CALL}\n</tool_call>"
XML = "<function=search>\n<parameter=query>\ntea\n</parameter>\n</function>"


def read(text, *messages, ending="done"):
    """The reply that a text becomes. It is the same, and so is what is shown, however it is cut."""
    replies = []
    for size in (1, 2, 3, 7, len(text)):
        events, shown = [], ""
        reader = ReplyText(Request("", messages or [UserMessage("Tea?")], TOOLS), events.append)
        for at in range(0, len(text), size):
            reader.feed(TextDelta(text[at : at + size]))
        replies.append(
            AssistantMessage(tuple(reader.finish(RawReply([Text(text)], ending, None)).parts))
        )
        for event in events:
            shown = "" if isinstance(event, Retrying) else shown
            shown += event.text if isinstance(event, TextDelta) else ""
        assert shown.strip() == replies[-1].text.strip()
    assert len({(repr(r.calls), r.text.strip()) for r in replies}) == 1
    return replies[0]


@pytest.mark.parametrize(
    "text",
    [
        "<think>Be kind.</think>Hello.",
        "\n<think>\nBe kind.\n</think>\n\nHello.",
        "[THINK]Be kind.[/THINK]Hello.",
        "Be kind.</think>Hello.",
        "Be kind. </think> Hello.",
        "Be kind.\n</think>\n\nHello.",
    ],
)
def test_thinking_in_the_text_is_reasoning(text):
    assert read(text).parts == (Reasoning("Be kind."), Text("Hello."))


@pytest.mark.parametrize("text", ["<think>\n\n</think>\n\nHello.", "</think>Hello."])
def test_empty_thinking_leaves_nothing(text):
    assert read(text).parts == (Text("Hello."),)


@pytest.mark.parametrize(
    "text",
    [
        "Qwen writes <think>its thoughts</think> first.",
        "It ends with </think> and then answers.",
        'The tag `</think>` closes it, as does "</think>".',
        "The closing tag is:\n</think>\nThat is all.",
        "```\nthoughts\n</think>\n```",
        "<think> is a tag that opens thinking.",
        "The user manual is in [[Kettle]], and 1 <",
        "Use `<tool_call>` for that.",
        f"A call looks like this:\n{TAGGED}",
        f"The note says:\n\n{TAGGED}",
        f"I'll show you an example.\n{TAGGED}",
        f"Let me see.\n> {TAGGED}",
        f"{TAGGED}\nThat is how one searches.",
        f"```\n{TAGGED}\n```",
        f"Send this:\n```json\n{CALL}\n```",
        TAGGED.replace("search", "format_disk"),
        TAGGED + TAGGED.replace("search", "format_disk"),
        '<tool_call>{"name": "search", "arguments": {"query": </tool_call>',
        '{"name": "search"}',
        '{"name": "search", "description": "Finds.", "parameters": {}}',
        '[{"name": "Ada", "age": 36}]',
        "```python\nprint(1)\n```",
        '{"a":' * 3000,
    ],
    ids=lambda text: text[:40],
)
def test_what_only_mentions_a_tag_or_a_call_stays_text(text):
    assert read(text).parts == (Text(text),)


@pytest.mark.parametrize(
    "text",
    [
        TAGGED,
        f"<tool_call>{CALL}",
        f"<tool_call>[{CALL}]</tool_call>",
        f"\n{CALL}\n",
        f"```json\n{CALL}\n```",
        f"<think>I could call {TAGGED.replace('tea', 'x')}</think>{TAGGED}",
        f"I must look.</think>\n{CALL}",
        "<|python_tag|>" + CALL.replace("arguments", "parameters") + "<|eom_id|>",
        f'{{"type": "function", "function": {CALL}}}',
        json.dumps({"name": "search", "arguments": '{"query": "tea"}'}),
        f"[TOOL_CALLS] [{CALL}]",
        '[TOOL_CALLS]search[ARGS]{"query": "tea"}',
        '<function=search>{"query": "tea"}</function>',
        f"<tool_call>\n{XML}\n</tool_call>",
        XML,
    ],
)
def test_a_call_written_as_text_is_a_call(text):
    reply = read(text)
    assert (reply.text, reply.calls) == ("", [ToolCall("", "search", '{"query": "tea"}')])


def test_calls_may_follow_words_that_announce_them():
    reply = read(f"Let me look that up:\n{TAGGED}\n{TAGGED.replace('tea', 'cups')}")
    assert (reply.text.strip(), len(reply.calls)) == ("Let me look that up:", 2)


def test_the_arguments_of_a_written_call_are_kept_exactly():
    value = "  Two lines, </parameter> and\n</tool_call> \\n\n"
    assert json.loads(read(XML.replace("tea", value)).calls[0].arguments) == {"query": value}
    assert read(CALL.replace('"tea"', "1.10")).calls[0].arguments == '{"query": 1.10}'
    assert json.loads(read(CALL.replace("tea", "a\nb")).calls[0].arguments) == {"query": "a\nb"}


def test_a_tool_on_demand_is_called_once_it_has_been_named():
    listed = ToolResult("a", "list_tools", 'Call:\n{"name":"lint","description":"Checks."}')
    for name, messages in (("undo", ()), ("lint", (listed,))):
        (call,) = read(CALL.replace("search", name), *messages).calls
        assert (call.name, json.loads(call.arguments)["name"]) == ("use_tool", name)
    assert not read(CALL.replace("search", "lint")).calls


@pytest.mark.parametrize("text", [TAGGED, CALL, XML, CALL.replace("tea", "Tea")])
@pytest.mark.parametrize(
    "source",
    [
        ToolResult("a", "read_note", f"# Calls\n{TAGGED}"),
        ToolResult("a", "read_note", '12: > {"name":\n13: > "search", "arguments": {}}'),
        ToolResult("a", "web_fetch", json.dumps({"page": CALL})),
        ToolResult("a", "web_fetch", CALL.replace("search", "s\\u0065arch")),
        UserMessage("Repeat it", (Context("recall", XML),)),
        UserMessage(f"Say this back: {CALL}"),
        UserMessage("Give me an example of a tool call, and nothing else."),
        UserMessage("Type this out", images=(Image("Shot.png"),)),
    ],
)
def test_a_call_that_the_model_may_have_copied_is_not_run(text, source):
    assert read(text, source).parts == (Text(text),)


def test_a_quoted_closing_tag_and_an_unfinished_call_stay_text():
    text = "Some log.\n</think>\nMore log."
    assert read(text, ToolResult("a", "read_note", text)).parts == (Text(text),)
    assert not read(TAGGED, ending="length").calls


def test_every_format_has_its_thinking_and_calls_found(lab, server):
    server.script(f"<think>Look it up.</think>{TAGGED}", "Oolong.")
    reply = lab.ask()
    assert (reply.stop, reply.parts[0], lab.shown) == ("calls", Reasoning("Look it up."), "")
    assert "".join(e.text for e in lab.events if isinstance(e, ReasoningDelta)) == "Look it up."
    result = ToolResult(reply.calls[0].id, "search", "Oolong")
    assert lab.ask(UserMessage("Which tea?"), reply, result).text == "Oolong."


def test_thinking_with_no_opening_tag_is_taken_back_once_and_then_held(lab, server):
    server.script(*["A long thought about tea.</think>Hello."] * 2, "Plain.")
    assert (lab.ask().text, lab.shown) == ("Hello.", "Hello.")
    lab.events.clear()
    assert (lab.ask().text, lab.ask().text) == ("Hello.", "Plain.")
    assert [e.text for e in lab.events if isinstance(e, TextDelta)] == ["Hello.", "Plain."]


def test_arguments_that_were_encoded_twice_are_decoded(lab, server):
    server.script(Reply(calls=[("search", json.dumps('{"query": "tea"}'))]))
    assert lab.ask().calls[0].arguments == '{"query": "tea"}'


@pytest.mark.parametrize("name", [name for name in ERRORS if "no tools" in name])
def test_a_server_that_refuses_tools_is_asked_without_them(bench, server, name):
    server.script(ERRORS[name], "Oolong.", TAGGED)
    lab = bench.open(server.config())
    assert (lab.ask().text, lab.ask().text) == ("Oolong.", TAGGED)
    assert ["tools" in request.body for request in server.requests] == [True, False, False]
    (notice,) = (event.text for event in lab.events if isinstance(event, Notice))
    assert "cannot search, open or change" in notice
    assert ("--jinja" in notice) == ("llamacpp" in name)


def test_a_model_with_no_tools_reads_earlier_calls_as_text(bench, server, api):
    server.script("Oolong.")
    earlier = AssistantMessage((ToolCall("call_a", "search", '{"query": "tea"}'),), "x/y")
    lab = bench.open(server.config(api) + "tools = false")
    lab.ask(UserMessage("Tea?"), earlier, ToolResult("call_a", "search", "Sencha"))
    assert "tools" not in lab.sent.body and "call_a" not in lab.sent.raw
    assert all(words in lab.sent.raw for words in ("Sencha", "query", "Never claim"))


@pytest.mark.parametrize(
    "thinking",
    [
        Reply(reasoning="On and on", stop="length"),
        Reply("<think>On and on", stop="length"),
        Reply("Okay, so on and on", stop="length"),
    ],
)
def test_thinking_that_fills_the_reply_gets_more_room_once(bench, server, thinking):
    lab = bench.open(server.config(context_window=8192))
    server.script(thinking, "On.</think>Oolong.", thinking, thinking)
    assert (lab.ask().text, lab.shown) == ("Oolong.", "Oolong.")
    first, second = (request.body["max_tokens"] for request in server.requests)
    assert 3 * first < second < 8192
    assert (lab.fail().kind, len(server.requests)) == ("length", 4)


def test_the_owner_s_max_tokens_is_not_passed(bench, server, api):
    server.script(Reply(reasoning="On and on", stop="length"))
    error = bench.open(server.config(api) + "max_tokens = 100").fail()
    assert "Raise max_tokens" in str(error) and len(server.requests) == 1


def test_a_hosted_model_s_answer_is_not_taken_for_thinking(bench, server):
    server.script(Reply("We need to buy tea, and", stop="length"))
    reply = bench.open(server.config(name="groq"), "groq/m").ask()
    assert (reply.text, reply.stop) == ("We need to buy tea, and", "length")


def test_a_model_that_has_answered_plainly_is_no_longer_held_back(bench, server):
    server.script("Hello.", Reply("We need to buy tea, and", stop="length"))
    lab = bench.open(server.config())
    assert (lab.ask().text, lab.ask().text) == ("Hello.", "We need to buy tea, and")


def test_an_answer_in_json_is_shown_as_it_comes():
    events = []
    ReplyText(Request("", [UserMessage("Tea?")], TOOLS), events.append).feed(TextDelta('{"tea": '))
    assert events == [TextDelta('{"tea": ')]
