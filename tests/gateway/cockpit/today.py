"""A vault with a day in it, and a calendar server, for the tests of Today."""

from contextlib import closing
from datetime import timedelta
from http.server import ThreadingHTTPServer
from threading import Event

import pytest

from tests.loopback import QuietHandler, answering
from vaultos.jobs.job import Job
from vaultos.jobs.questions import WaitingQuestion, WaitingQuestions
from vaultos.jobs.runs import Runs
from vaultos.runtime.store import Store
from vaultos.vault.settings import local_now

JOBS = "Agent/Profiles/personal/Jobs"
TIDY = f"{JOBS}/Tidy.md"


def write(vault, path, text):
    (file := vault.root / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())


def day(vault, ahead=0):
    return local_now(vault).date() + timedelta(ahead)


def calendar(vault, title):
    start = f"DTSTART:{day(vault):%Y%m%d}T093000\nDTEND:{day(vault):%Y%m%d}T100000"
    event = f"BEGIN:VEVENT\nUID:{title}\nSUMMARY:{title}\n{start}\nEND:VEVENT"
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{event}\nEND:VCALENDAR\n"


def ask(vault, config, text, profile="personal", **more):
    """Store a question, as a run does when it pauses."""
    runs = Runs(vault, Job(f"Agent/Profiles/{profile}/Jobs/Tidy.md"))
    runs.add(path := runs.path_for(local_now(vault), "manual", text), "waiting", {})
    with closing(Store(config, vault.root)) as store:
        asked = WaitingQuestion(path, profile, "The job 'Tidy'", "call", text, **more)
        WaitingQuestions(store).add(asked)
    return asked


def replies(vault, config):
    with closing(Store(config, vault.root)) as store:
        return [each.reply for each in WaitingQuestions(store).all()]


class _Feed(QuietHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.may_answer.wait()
        self.send_response(200 if self.path == "/work.ics" else 500)
        self.end_headers()
        self.wfile.write(self.server.body.encode())


@pytest.fixture
def calendars(vault, config, model, monkeypatch):
    """The calendars `work` and `broken`. Neither answers before `may_answer` is set."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Feed) as server, answering(server):
        server.asked, server.may_answer, server.body = [], Event(), calendar(vault, "Stand-up")
        for name in ("work", "broken"):
            address = f"http://127.0.0.1:{server.server_port}/{name}.ics"
            monkeypatch.setenv(f"{name.upper()}_URL", address)
            table = f'[calendars.{name}]\nurl_env = "{name.upper()}_URL"\n'
            config.path.write_text(f"{config.path.read_text()}\n{table}")
        yield server
        server.may_answer.set()
