"""What every back end that can run here must do alike."""

import random
import sys

import psutil
import pytest

from tests.polling import eventually
from tests.tools.outward import cancel_when
from tests.tools.shell.conftest import needs
from vaultos.agent import tokens

LINUX = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")


@pytest.fixture(
    params=[
        "local",
        pytest.param("bubblewrap", marks=[pytest.mark.full, LINUX]),
        pytest.param("ssh", marks=pytest.mark.full),
    ]
)
def chat(request, shell, monkeypatch):
    monkeypatch.setenv("PLAINLY_NAMED", "from-the-environment")
    if request.param == "bubblewrap":
        needs("bwrap")
    settings = request.getfixturevalue("sshd") if request.param == "ssh" else ""
    return shell(request.param, settings, output_tokens=500)


@pytest.fixture
def nap():
    """A sleep that no other process shares, and that ends by itself should a test fail."""
    return f"sleep 90.{random.SystemRandom().randrange(10**12)}"


def running(nap):
    return sum(p.info["cmdline"] == nap.split() for p in psutil.process_iter(["cmdline"]))


def family(nap):
    """A child, an orphan, and a child in a group of its own that ignores a polite request."""
    return f"{nap} & ({nap} &); set -m; (trap '' TERM HUP; {nap}) & echo started; wait"


def test_output_and_exit_code(chat):
    result = chat.call("terminal", command="echo out; echo err >&2; cat; exit 3")
    assert (result.text, result.is_error) == ("out\nerr\n[Exit code 3.]", True)


def test_a_command_arrives_as_written_and_its_files_last(chat):
    text = 'it\'s "茶" \\n \\\\ \\c $HOME `id` 100% !x\n\tsecond'
    assert not chat.call("terminal", command=f"cat > kept <<'END'\n{text}\nEND").is_error
    assert chat.call("terminal", command="cat kept").text == text


def test_the_environment_is_not_passed_on(chat):
    result = chat.call("terminal", command="env | grep -e ^PATH= -e PLAINLY -e ^VAULTOS | cut -c-5")
    assert result.text == "PATH="


def test_long_output_keeps_both_ends(chat):
    text = chat.call("terminal", command="seq 500000; exit 1").text
    assert text.startswith("1\n2\n") and text.endswith("500000\n[Exit code 1.]")
    assert "left out" in text and tokens.count(text) <= 500


def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(chat, nap):
    result = chat.call("terminal", command=family(nap), timeout=3)
    assert (result.text, result.is_error) == ("started\n[Stopped after 3 s.]", True)
    eventually(lambda: not running(nap))


def test_cancelling_ends_the_whole_tree(chat, nap):
    chat.run(cancel_when(chat.start("terminal", command=family(nap)), lambda: running(nap) == 3))
    eventually(lambda: not running(nap))
    assert chat.call("terminal", command="echo again").text == "again"


def test_a_job_left_in_the_background_neither_holds_the_call_nor_outlives_it(chat, nap):
    assert chat.call("terminal", command=f"{nap} & sleep 0.2; echo done", timeout=30).text == "done"
    eventually(lambda: not running(nap))


@pytest.mark.full
def test_ssh_refuses_a_host_whose_key_it_does_not_know(shell, sshd, tmp_path):
    (tmp_path / "ssh keys" / "known_hosts").write_text("")
    result = shell("ssh", sshd).call("terminal", command="touch ran")
    assert result.is_error and "Host key verification failed" in result.text
    assert not (tmp_path / "ssh keys" / "ran").exists()
