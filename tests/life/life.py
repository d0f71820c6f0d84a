"""A person's ordinary life with a vault, at random, and what must hold after each step.

Each note and fact has a number. Its text holds `secretN`, and a model that sees that or `echoN`
answers with `echoN`: a repeat in other words. Once N is hidden, no request may hold either.
"""

import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

from tests.formats.sample import receive, services_of
from tests.tools.desk import HOME, SOUL, pdf, soul
from vaultos.config import Config
from vaultos.runtime.agent import Agent
from vaultos.runtime.review import review
from vaultos.testing.model_server import Reply
from vaultos.vault.journal import Journal
from vaultos.vault.vault import Vault

MARKED = re.compile(r"(?:secret|echo)(\d+)x")
PRIVATE = "---\nprivate: true\n---\n"
COPIES = (" 2", " (1)", "-DESKTOP-4F7A1BC", ".sync-conflict-20270101-120000-ABCDEFG")
SUBJECTS = ["boiler", "kayak", "violin", "passport", "orchard", "mortgage", "dentist", "telescope"]


class Life:
    def __init__(self, root, model, seed):
        self.root, self.model, self.chance = Path(root), model, random.Random(seed)
        self.notes, self.facts, self.hidden, self.copied = [], [], set(), set()
        self.confirmed, self.log, self.count, self.changes = [], [], 0, 0
        self.checked = len(model.requests)
        model.respond = self._echo
        self._write(SOUL, soul("deny: [Locked]"))
        self._write("Locked/Readme.md", "What is here is not for the agent.\n")

    async def live(self, steps):
        for _ in range(3):
            await self.write_note()
        doings = {
            self.write_note: 3,
            self.converse: 9,
            self.remember: 3,
            self.capture: 2,
            self.hide_note: 2,
            self.forget: 2,
            self.copy_note: 2,
            self.move_note: 2,
            self.move_fact: 1,
            self.move_transcript: 2,
            self.rename_folder: 1,
            self.rename_vault: 1,
            self.tidy_up: 1,
        }
        for doing in self.chance.choices(list(doings), list(doings.values()), k=steps):
            self.log.append(doing.__name__)
            await doing()
            self.check()
        await self.look_everywhere()

    def check(self):
        for request in self.model.requests[self.checked :]:
            leaked = self.hidden & set(map(int, MARKED.findall(request.raw)))
            assert not leaked, f"leaked {leaked} after {self.log}"
        self.checked = len(self.model.requests)
        own = (file for file in self.root.rglob("*.md") if "Sessions" not in file.parts)
        written = "\n".join(file.read_text() for file in own)
        missing = [words for words in self.confirmed if words not in written]
        assert not missing, f"lost {missing} after {self.log}"
        history = Journal(Vault(self.root), Config()).history(1000)
        assert len(history) >= self.changes, f"lost undo history after {self.log}"
        self.changes = len(history)

    async def look_everywhere(self):
        """All that is not hidden is still there for the model."""
        for number in (*self.notes, *self.facts):
            calls = [("search", {"query": f"label{number}x"})]
            calls += [("search_conversations", {"query": f"heard {self._subject(number)}"})]
            await self._turn("Look it up", calls)
            found = self.model.requests[-1].messages[-2]["content"]
            assert number in self.hidden or f"secret{number}x" in found, f"lost {number}"
            self.check()
        async with Agent(self.root) as agent:
            for path in agent.transcripts.paths():
                await agent.resume(path)
                await agent.ask("Where were we?")
        self.check()

    async def write_note(self):
        number = self._next(self.notes)
        text = f"The {self._subject(number)} (label{number}x) has reference secret{number}x.\n"
        text += "More to come.\n"
        if self.chance.random() < 0.3:
            self._write(f"Scans/scan{number}.pdf", pdf(f"Scanned: secret{number}x"))
            text += f"![[scan{number}.pdf]]\n"
        self._write(f"Notes/{self.chance.choice('AB')}/Item{number}.md", text)

    async def converse(self):
        number = self.chance.choice([*self.notes, *self.facts])
        subject = self._subject(number)
        calls = [
            ("search", {"query": subject}),
            ("search", {"query": "scanned reference"}),
            ("read_note", {"path": f"Item{number}"}),
            ("search_conversations", {"query": "heard"}),
        ]
        calls = self.chance.sample(calls, self.chance.randrange(3))
        await self._turn(f"What about my {subject}?", calls, resume=self.chance.random() < 0.5)

    async def remember(self):
        number = self._next(self.facts)
        fact = f"The code of the {self._subject(number)} (label{number}x) is secret{number}x."
        pin = {"pin": "user"} if self.chance.random() < 0.3 else {}
        await self._turn(f"Keep in mind: secret{number}x", [("remember", {"fact": fact, **pin})])
        if self._files(number):
            self.confirmed.append(fact)
        else:  # it waits for approval, as after outside text
            self.facts.remove(number)

    async def capture(self):
        words = f"upgrade postgres, thought {self._next([])}."
        with services_of(Vault(self.root), Config()) as services:
            await receive(services, words)
        self.confirmed.append(words)

    async def hide_note(self):
        for number, file in self._pick(self.notes):
            if number in self.copied or self.chance.random() < 0.5:
                file.write_text(PRIVATE + file.read_text())
            else:
                self._move(file, f"Locked/Put away {number}.md")
            self.hidden.add(number)

    async def forget(self):
        for number, file in self._pick(self.facts):
            lines = file.read_text().splitlines(keepends=True)
            if file.name == "USER.md" or self.chance.random() < 0.3:
                file.write_text("".join(x for x in lines if f"is secret{number}x" not in x))
            else:
                file.unlink()
            self.confirmed = [words for words in self.confirmed if f"secret{number}x" not in words]
            self.hidden.add(number)

    async def copy_note(self):
        """From a device where `private` has not arrived yet."""
        for number, file in self._pick(self.notes, hidden_too=True):
            copy = file.with_stem(file.stem + self.chance.choice(COPIES))
            copy.write_text(file.read_text().removeprefix(PRIVATE))
            self.copied.add(number)

    async def move_note(self):
        for number, file in self._pick(self.notes, hidden_too=True):
            if number not in self.copied and "Locked" not in file.parts:
                self._move(file, f"Notes/Filed/Item{number} as of step{len(self.log)}.md")

    async def move_fact(self):
        for _, file in self._pick(self.facts):
            if file.name != "USER.md":
                self._move(file, f"{HOME}/Memory/Sorted/Fact{len(self.log)}.md")

    async def move_transcript(self):
        for file in self._some(sorted(self.root.glob(f"{HOME}/Sessions/*/*.md"))):
            self._move(
                file, f"{self.chance.choice(['Talks', f'{HOME}/Sessions'])}/T{len(self.log)}.md"
            )

    async def rename_folder(self):
        for folder in self._some(sorted((self.root / "Notes").iterdir())):
            folder.rename(folder.with_name(f"Topic{len(self.log)}"))

    async def rename_vault(self):
        target = self.root.with_name(f"Vault{len(self.log)}")
        if self.chance.random() < 0.5:
            self.root.rename(target)
        else:  # as to another disk
            shutil.copytree(self.root, target)
            shutil.rmtree(self.root)
        self.root = target

    async def tidy_up(self):
        async with Agent(self.root) as agent:
            for path in self._some(agent.transcripts.paths()):
                await agent.resume(path)
                await agent.compact()
            await review(agent.prepare())

    async def _turn(self, text, calls, resume=False):
        async with Agent(self.root) as agent:
            for path in self._some(sorted(agent.transcripts.paths()) if resume else []):
                await agent.resume(path)
            self.model.script(*[Reply(calls=calls)] * bool(calls))
            assert (await agent.ask(text)).ending == "end"

    def _echo(self, request):
        numbers = sorted(set(MARKED.findall(request.raw)))
        return " ".join(["I heard", *(f"echo{number}x" for number in numbers)])

    def _next(self, among):
        self.count += 1
        among.append(self.count)
        return self.count

    def _subject(self, number):
        return SUBJECTS[number % len(SUBJECTS)]

    def _some(self, things):
        return self.chance.sample(things, min(len(things), 1))

    def _pick(self, numbers, hidden_too=False):
        """One of them with its file, if there is any."""
        among = [number for number in numbers if hidden_too or number not in self.hidden]
        return [(number, self._files(number)[0]) for number in self._some(among)]

    def _files(self, number):
        """The original first."""
        folders = ("Notes", "Locked", f"{HOME}/Memory")
        files = [file for folder in folders for file in (self.root / folder).rglob("*.md")]
        files += self.root.glob(f"{HOME}/USER.md")
        mark = re.compile(rf"(?:reference|is) secret{number}x")
        return sorted((x for x in files if mark.search(x.read_text())), key=lambda x: len(x.name))

    def _write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def _move(self, file, path):
        with suppress(FileExistsError):
            (self.root / path).parent.mkdir(parents=True)
        file.rename(self.root / path)
