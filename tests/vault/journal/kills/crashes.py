"""Kills real processes at work on one vault, and checks the vault after each next start."""

import json
import os
import random
import re
import sqlite3
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

from tests.index.conftest import EmbeddingServer
from tests.loopback import answering
from tests.vault.journal.kills.notebook import PAGES, Notebook, typing_mark
from vaultos.config import Config
from vaultos.testing.model_server import ModelServer, Reply

KINDS = ("edit", "move", "undo", "capture", "incoming capture", "job", "index")
HOME = "Agent/Profiles/personal"
FIRST_SLOT = 1_800_000_000  # on the hour
FIXED = {
    ".obsidian/app.json": '{"trashOption": "local"}',
    ".obsidian/daily-notes.json": '{"format": "[Today]"}',
    "Agent/Settings.md": "---\nhome_device: desk\ntimezone: UTC\ncapture_time: false\n---\n",
    f"{HOME}/SOUL.md": "---\nmodel: lab/m\n---\nYou help.\n",
    f"{HOME}/Jobs/Log.md": "---\nschedule: every 1h\ndeliver: [phone]\n---\nKeep the log.\n",
    "Agent/Log.md": "- first\n",
}
PHONE = '[gateways.phone]\nkind = "telegram"\nprofile = "personal"\nallow = [1]\n'


class Fault(AssertionError):
    """A promise was broken."""


def require(condition, message):
    if not condition:
        raise Fault(message)


class Crashes:
    def __init__(self, folder, forker, model, seed):
        self.root, self.home, self.forker = folder / "vault", folder / "home", forker
        self.random, self.book = random.Random(seed), Notebook()
        self.counts = defaultdict(Counter)
        self.lengths = {}  # of each kind of work: its steps, and its seconds
        self.number = self.slots = 0
        self.word = self.logged = ""  # what the job is to write next, and has written
        model.respond = self._respond
        self._write(FIXED | self.book.files())
        self.must(["run jobs", FIRST_SLOT])

    def round(self, kind):
        self.number += 1
        word, counts = f"w{self.number}x", self.counts[kind]
        if kind == "job":
            self._job(word, counts)
        elif kind == "index":
            self._index(word, counts)
        elif kind == "incoming capture":
            self._incoming(word, counts)
        else:
            self._command(kind, word, counts)
        self._expect(self.book)

    def run(self, work, step=None, delay=None):
        print(json.dumps([work, step, delay]), file=self.forker.stdin, flush=True)
        ending = json.loads(self.forker.stdout.readline())
        require(ending["killed"] or ending["code"] == 0, f"{work[:3]} failed: {ending['stderr']}")
        return ending

    def must(self, work):
        ending = self.run(work)
        require("damaged" not in ending["stderr"], ending["stderr"])
        return ending

    def attempt(self, work, counts):
        """Whether it was acknowledged. Each sort of work first runs whole, to be measured."""
        sort = " ".join(work[: 1 + (work[0] == "note")])
        steps, seconds = self.lengths.get(sort, (0, 0))
        if not steps:
            ending = self.run(work, step=0)
        elif self.random.random() < 0.5:
            ending = self.run(work, step=self.random.randint(1, steps + 1))
        else:
            ending = self.run(work, delay=self.random.uniform(0, 1.2 * seconds))
        if ending["killed"]:
            counts["kills"] += 1
        else:
            counts["acknowledged"] += 1
            self.lengths[sort] = ending["steps"] or steps, ending["seconds"]
        return not ending["killed"]

    def compare_with_fresh_index(self):
        fresh = self.home.with_name(f"fresh {self.number}")
        fresh.mkdir()
        (fresh / "config.toml").write_bytes((self.home / "config.toml").read_bytes())
        kept, made = (self._index_of(home) for home in (self.home, fresh))
        require(all(made[1:]), "a fresh index finds nothing")
        require(kept == made, "the index differs from a fresh one")

    def litter(self):
        return sorted(file.name for file in self.root.rglob(".vaultos-*"))

    def _command(self, kind, word, counts):
        work, after = self.book.after(kind, word, self.random)
        if self.attempt(work, counts):
            self.book = after
            return
        versions = [*self.book.files().values(), *after.files().values()]
        for path, text in self._notes().items():
            require(text in versions, f"{path} is torn")
        self._count_begun(counts)
        if self.random.random() < 0.5:
            self._type(word, after)
        read = ["note", "read", "Today"]
        if self.random.random() < 0.3:
            counts["kills of the recovery"] += self.run(read, self.random.randint(1, 60))["killed"]
        self.must(read)
        if self._notes() == after.files():
            self.book = after

    def _incoming(self, word, counts):
        if not self.attempt(["receive", word], counts):
            self._count_begun(counts)
            self.must(["receive", word])  # the inbox hands it over again
        self.book.today.append(word)

    def _job(self, word, counts):
        self.slots += 1
        self.word, work = word, ["run jobs", FIRST_SLOT + 3600 * self.slots]
        if not (acknowledged := self.attempt(work, counts)):
            counts["mid-write"] += any("status: running" in run for run in self._runs())
            self.must(work)
            self.must(["note", "read", "Today"])
        runs, log = self._runs(), (self.root / "Agent/Log.md").read_text()
        require(len(runs) == self.slots, f"{len(runs)} entries for {self.slots} slots")
        ran = "status: ran" in runs[-1]
        require(ran or (not acknowledged and "status: failed" in runs[-1]), runs[-1])
        require(re.fullmatch(r"- first\n(- w\d+x\n)*", log), "the log is torn")
        require(ran <= log.count(word) <= 1, f"the job wrote {log.count(word)} times")
        require(log.startswith(self.logged), "the log lost a line")
        self.logged = log
        told = self._sql("gateways.sqlite", "SELECT count(*) FROM outbox")
        require(told == self.slots, f"{told} messages for {self.slots} slots")

    def _index(self, word, counts):
        for number in self.random.sample(range(60), 20):
            (self.root / f"Agent/Bulk/{number}.md").unlink(missing_ok=True)
            if self.random.random() < 0.8:
                self._write({f"Agent/Bulk/{number}.md": f"Note {number} says {word}.\n"})
        if not self.attempt(["index"], counts):
            marks = self.home.glob("cache/vaults/*/keywords-*/unfinished.json")
            counts["mid-write"] += any(mark.read_text() != "[]" for mark in marks)
            self.must(["index"])
        files = (file for file in self.root.glob("Agent/Bulk/*") if word in file.read_text())
        wanted = {file.relative_to(self.root).as_posix() for file in files}
        found = {hit[0] for hit in self._search(self.home, f'"{word}"', "keyword")}
        require(found == wanted, f"a search for {word} gives {found}, not {wanted}")

    def _index_of(self, home):
        ending = self.must(["at home", str(home), "index", "--json"])
        state = {**json.loads(ending["stdout"]), "last_scan": ""}
        queries = [("says OR first OR writing", "keyword"), ("note says line", "semantic")]
        return [state, *(self._search(home, *query) for query in queries)]

    def _search(self, home, query, mode):
        search = ["search", query, "--mode", mode, "-n", "1000", "--json"]
        hits = json.loads(self.must(["at home", str(home), *search])["stdout"])
        return {(hit["path"], hit["snippet"] if "Bulk" in hit["path"] else "") for hit in hits}

    def _type(self, word, after):
        """The person goes on in their editor before vaultos is started again."""
        page = self.random.randrange(PAGES)
        mark = typing_mark(page)
        for path, text in self._notes().items():
            if mark in text:
                self._write({path: text.replace(mark, f"{mark}- typed {word}\n")})
        for book in (self.book, after):
            book.typed[page].insert(0, f"typed {word}")

    def _count_begun(self, counts):
        pending = "SELECT count(*) FROM steps WHERE state = 'pending'"
        is_marked = any(self.home.glob("data/vaults/*/journal.writing"))
        counts["mid-write"] += is_marked and bool(self._sql("journal.sqlite", pending))

    def _expect(self, book):
        found, wanted = self._notes(), book.files()
        wrong = sorted(path for path in found | wanted if found.get(path) != wanted.get(path))
        require(not wrong, f"these notes are not as they must be: {wrong}")

    def _notes(self):
        found = {file.relative_to(self.root).as_posix(): file for file in self.root.rglob("*.md")}
        return {p: f.read_text() for p, f in found.items() if not p.startswith((".", "Agent/"))}

    def _runs(self):
        return [file.read_text() for file in sorted(self.root.glob(f"{HOME}/Runs/Log/*.md"))]

    def _sql(self, name, query):
        (file,) = self.home.glob(f"data/vaults/*/{name}")
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as database:
            return database.execute(query).fetchone()[0]

    def _write(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)
        if f"{HOME}/Jobs/Log.md" in files:
            os.utime(self.root / HOME / "Jobs/Log.md", (FIRST_SLOT, FIRST_SLOT))

    def _respond(self, request):
        if request.messages[-1]["role"] == "tool":
            return "Logged."
        return Reply(calls=[("append_note", {"path": "Agent/Log.md", "text": f"- {self.word}"})])


@contextmanager
def started(folder, seed):
    config = Config(folder / "home")
    config.folder.mkdir(parents=True)
    settings = {"HOME": config.home, "VAULT": folder / "vault", "NO_SERVICE": 1, "REVIEW": "off"}
    env = os.environ | {f"VAULTOS_{name}": str(value) for name, value in settings.items()}
    command, pipe = [sys.executable, "-m", "tests.vault.journal.kills.forker"], subprocess.PIPE
    options = {"env": env, "cwd": Path(__file__).parents[4], "text": True}
    with ModelServer() as model, EmbeddingServer(config) as embedder, answering(embedder):
        tables = [config.path.read_text(), model.config("chat", context_window=100_000), PHONE]
        config.path.write_text("\n".join(['device = "desk"', *tables]))
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, **options) as forker:
            yield Crashes(folder, forker, model, seed)


def crash(folder, kills, seed, kinds=KINDS):
    """Go on until that many kills have landed. Returns the counts, and the first fault if any."""
    with started(folder, seed) as crashes:
        counts, fault = crashes.counts, None
        try:
            while sum(each["kills"] for each in counts.values()) < kills:
                crashes.round(min(kinds, key=lambda kind: counts[kind]["kills"]))
            crashes.compare_with_fresh_index()
        except Fault as error:
            fault = f"round {crashes.number}: {error}"
        return {"counts": dict(counts), "left behind": crashes.litter(), "fault": fault}
