"""What small models send, through `ask` with its output in a pipe."""

import json

from tests.cli.test_ask import command  # noqa: F401
from tests.runtime.conftest import keywords_only, vault  # noqa: F401
from vaultos.testing.model_server import Reply
from vaultos.testing.service_errors import ERRORS

APPEND = json.dumps({"name": "append_note", "arguments": {"path": "Log.md", "text": "Added."}})


def test_only_the_answer_is_printed(vault, model, command):  # noqa: F811
    model.script("A greeting is called for here.\n</think>\n\nHello.")
    printed = command(vault, "ask", "Hi")
    assert printed.stdout == "Hello.\n" and "thinking" not in printed.stderr


def test_a_written_call_runs_with_its_arguments_fitted(vault, model, command):  # noqa: F811
    written = APPEND.replace('"Log.md"', '["Log.md"]').replace('"Added."', "1.10")
    model.script(f"<tool_call>[{written}]</tool_call>", "Done.")
    assert command(vault, "ask", "Log the version").stdout == "Done.\n"
    assert vault.read_bytes("Log.md").endswith(b"1.10\n")
    model.script('{"name": "undo", "arguments": {}}', "Undone.")
    command(vault, "ask", "--continue", "Take it back")
    assert vault.read_bytes("Log.md") == b"First line\n"


def test_a_note_that_is_repeated_word_for_word_runs_nothing(vault, model, command):  # noqa: F811
    vault.locate("Call.md").write_text(text := f"<tool_call>{APPEND}</tool_call>\n")
    model.script(Reply(calls=[("read_note", {"path": "Call.md"})]), text)
    printed = command(vault, "ask", "What is in that note?")
    assert printed.stdout == text and "was not run" in printed.stderr
    assert vault.read_bytes("Log.md") == b"First line\n"


def test_a_model_with_no_tools_answers_from_recall(vault, model, command):  # noqa: F811
    model.script(ERRORS["ollama: no tools"], "Three minutes.")
    printed = command(vault, "ask", "How long does oolong steep?")
    assert printed.stdout == "Three minutes.\n" and "cannot use tools" in printed.stderr
    assert "steeps for three minutes" in model.requests[-1].raw


def test_a_reply_that_is_cut_before_its_words_is_a_failure(vault, model, command):  # noqa: F811
    model.respond = lambda request: Reply(reasoning="On and on", stop="length")
    assert "before it answered" in command(vault, "ask", "Hi", code=1).stderr
    model.respond = lambda request: Reply(calls=[("search", {"query": "tea"})], stop="length")
    assert "length limit" in command(vault, "ask", "Hi", code=1).stderr
