"""`ask` is killed before and after every write to disk, and `--continue` finishes the turn."""

import json
import signal
import subprocess
import sys
from itertools import count

import pytest

from vaultos.testing.model_server import Reply

pytestmark = [pytest.mark.full, pytest.mark.skipif(sys.platform == "win32", reason="It forks.")]

# Forks for each command, because the imports would take most of the time.
PROGRAM = """
import json, os, signal, sys
import vaultos.cli.ask, vaultos.index.local as fresh, vaultos.providers.connection as sdk
from vaultos.cli.app import run
from vaultos.vault.journal import swap as renames
from vaultos.vault.journal.database import JournalDatabase

fresh.FEW_PASSAGES = 0
sdk.load_sdk("chat")

def moment():
    global left
    left -= 1
    if left == 0:
        os.kill(os.getpid(), signal.SIGKILL)

def watched(function):
    def call(*arguments, **keywords):
        moment()
        result = function(*arguments, **keywords)
        moment()
        return result
    return call

for owner, name in [
    (os, "replace"), (renames, "replace"), (os, "link"),
    (JournalDatabase, "begin"), (JournalDatabase, "commit"),
]:
    setattr(owner, name, watched(getattr(owner, name)))
for line in sys.stdin.buffer:
    left, arguments = json.loads(line)
    if not (child := os.fork()):
        os.dup2(2, 1)
        os._exit(run(arguments))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
STEPS = {
    "One": ("append_note", {"path": "Log", "text": "One"}),
    "Two": ("write_note", {"path": "New.md", "content": "Two\n"}),
    "Three": ("delegate", {"goal": "Add the last"}),
}


def respond(request):
    """A model that repeats each call until it is told that the call's write was made."""
    messages = request.messages
    if "Another agent has handed you" in messages[0]["content"]:
        append = ("append_note", {"path": "Log", "text": "Three"})
        return "Done: all." if messages[-1]["role"] == "tool" else Reply(calls=[append])
    results = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    done = {
        call["function"]["name"]
        for message in messages
        for call in message.get("tool_calls", ())
        if "Done: " in results[call["id"]] or "+Three" in results[call["id"]]
    }
    calls = [step for step in STEPS.values() if step[0] not in done]
    return Reply(calls=calls[:2]) if calls else "Finished."


def test_no_write_is_repeated_or_lost_wherever_the_turn_is_killed(tmp_path, model):
    model.respond = respond
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **pipes) as forker:

        def ask(root, text, moment=0):
            arguments = ["ask", text, "--vault", str(root)]
            print(json.dumps([moment, arguments]), file=forker.stdin, flush=True)
            return int(forker.stdout.readline())

        for moment in count(1):
            root = tmp_path / str(moment)
            (root / "Agent/Profiles/personal").mkdir(parents=True)
            (root / "Agent/Profiles/personal/SOUL.md").write_text("Terse.")
            (root / "Log.md").write_text("Mine\n")
            if (code := ask(root, "Go", moment)) != -signal.SIGKILL:
                break
            said = "".join(file.read_text() for file in root.rglob("*Go.md"))
            if "## You" not in said:  # killed before the message was kept
                assert (root / "Log.md").read_text() == "Mine\n"
                continue
            assert ask(root, "--continue") == (2 if "Finished." in said else 0), moment
            assert (root / "Log.md").read_text().split() == ["Mine", "One", "Three"], moment
            assert (root / "New.md").read_text() == "Two\n", moment
    assert code == 0 and moment > 40
