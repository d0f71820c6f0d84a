"""The real command: through a pipe, and on a pseudo-terminal."""

import os
import re
import select
import subprocess
from threading import Event

import pytest

from tests.polling import eventually
from tests.runtime.conftest import NOTES
from tests.warm import vaultos_command
from vaultos.testing.model_server import Reply


def test_through_a_pipe_errors_do_not_end_it(make_vault, model, cli):
    vault = make_vault(NOTES)
    model.script(Reply(fault="bad_key"), "One \x1b[2Jtwo.", "Three.")
    lines = "\ufeffHello\r\n\n/retry\n/usge\nFirst\\\nsecond\n/quit\nNever sent\n"
    result = cli(vault, "chat", stdin=lines, code=1)
    assert result.stdout == "One [2Jtwo.\nThree.\n"
    assert "credentials" in result.stderr and "Did you mean /usage?" in result.stderr
    assert model.requests[-1].messages[-1]["content"].endswith("First\nsecond")

    model.script("Four.")
    assert cli(vault, "chat", "--continue", stdin="More").stdout == "Four.\n"
    assert "Three." in model.requests[-1].raw


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.raw, self._read_to = descriptor, b"", 0

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def wait(self, condition):
        def holds():
            if select.select([self.descriptor], [], [], 0)[0]:
                self.raw += (shown := os.read(self.descriptor, 65536))
                print(shown.decode(errors="replace"), end="")  # for the report of a failure
            return condition()

        eventually(holds)

    def expect(self, words):
        """After what was expected last. A redraw may skip over spaces, so none count."""
        wanted = words.replace(" ", "")
        self.wait(lambda: wanted in self._text()[self._read_to :])
        self._read_to = self._text().index(wanted, self._read_to) + len(wanted)

    def _text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]| ", "", self.raw.decode(errors="replace"))


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_on_a_terminal(make_vault, model, config):
    vault = make_vault(NOTES)
    ours, theirs = os.openpty()
    process = subprocess.Popen(
        [*vaultos_command(), "chat", "--vault", str(vault.root)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm", "SOME_KEY": "n0t-a-r34l-k3y5x"},
        start_new_session=True,
    )
    terminal = Terminal(ours)

    def last_sent():
        return model.requests[-1].messages[-1]["content"]

    try:
        terminal.expect("personal · lab/m")
        model.script("**Bold** \x1b]0;title\x07answer")
        terminal.type("\x1b[200~Pasted\rn0t-a-r34l-k3y5x\x1b[201~\x1b\rSee [[Te")
        terminal.expect("Tea")
        terminal.type("\t")
        terminal.expect("]]")
        terminal.type("\r\r")
        terminal.expect("Bold ]0;titleanswer")
        assert last_sent().endswith("Pasted\n[secret removed]\nSee [[Tea]]")

        release = Event()
        model.script(Reply("Halfway. " * 9, hang=release), "Steered.")
        terminal.type("Slowly\r")
        terminal.expect("Halfway.")
        terminal.type("Change course\r")
        terminal.expect("next step")
        release.set()
        terminal.expect("Steered.")
        assert last_sent() == "Change course"

        model.script(Reply("Endless. " * 9, hang=Event()))
        terminal.type("Go on for ever\r")
        terminal.expect("Endless.")
        terminal.type("\x03")
        terminal.expect("Stopped.")

        delete = ("use_tool", {"name": "delete_note", "arguments": {"path": "Log"}})
        clarify = ("clarify", {"question": "Which day?", "choices": ["Monday", "Friday"]})
        release = Event()
        model.script(Reply(calls=[delete, delete, clarify], hold=release), "Gone.")
        terminal.type("Delete it\r")
        terminal.wait(lambda: last_sent().endswith("Delete it"))
        terminal.type("y")  # typed before the question, so no answer to it
        terminal.wait(lambda: b"y" in terminal.raw[terminal.raw.rindex(b"Delete it") :])
        release.set()
        terminal.expect("It deletes a file.")
        terminal.type("\r")
        terminal.expect("Declined.")
        terminal.expect("It deletes a file.")
        assert vault.can_read("Log.md") and b"\x1b[31m  -First line" in terminal.raw
        terminal.type("yes\r")
        terminal.expect("2. Friday")
        terminal.type("2\r")
        terminal.expect("/undo takes it back")
        assert not vault.can_read("Log.md") and last_sent() == "The person answered: Friday"

        terminal.type("\x15/undo\r")
        terminal.expect("Brought back Log.md")
        terminal.type("exit\r")
        terminal.expect("To go on")
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
    history = config.data_folder(vault.root) / "chat-history"
    assert "Pasted" in history.read_text() and "n0t-a-r34l-k3y5x" not in history.read_text()
    assert history.stat().st_mode & 0o777 == 0o600 and b"\x1b]0;" not in terminal.raw
