"""Makes a large, seeded vault of the kind that an Obsidian user with plugins keeps.

    python benchmarks/large_vault.py FOLDER [--notes 30000] [--seed 1]

It has daily notes from a template, meetings, projects, people, books and plain notes, with
properties, inline fields, links, tags and tasks. A few are private, copied or broken.
"""

import argparse
import json
import random
from datetime import date, timedelta
from itertools import accumulate
from pathlib import Path

LAST_DAY = date(2026, 12, 31)
SHARES = {"Daily": 0.12, "Meetings": 0.15, "Projects": 0.03, "People": 0.05, "Books": 0.1}
# Notes to move. Each has the same number of backlinks, so that their moves can be compared.
MOVABLE = [f"Notes/Harbour {name}.md" for name in ["ash", "beech", "cedar", "elm", "fir", "oak"]]
BACKLINKS = 15  # with more, the tool would ask for approval

BASE = """\
filters:
  and:
    - file.ext == "md"
formulas:
  links: file.links.length
views:
  - type: table
    name: Best
    filters:
      and:
        - or:
            - rating >= 5
            - file.hasTag("urgent")
    order: [file.name, status, rating, formula.links]
    sort:
      - property: rating
        direction: DESC
    limit: 50
"""
_COMMON = "the of and to a in is that it for with as was on be at by this had not but from"
_TAGS = ("work", "home", "idea", "health", "work/client", "reading")
_STATUSES = ("active", "waiting", "done", "someday")


class VaultMaker:
    """Draws the names and the text of every note from one seed."""

    def __init__(self, notes: int, seed: int) -> None:
        self.random = random.Random(seed)
        self.words = _COMMON.split() + [self.new_word() for _ in range(20_000)]
        self.word_weights = _zipf(len(self.words), 1)
        self.tags = [
            "work",
            "home",
            "idea",
            "health",
            "work/client",
            "reading",
            *self.words[50:300],
        ]
        self.tags.insert(20, "urgent")
        self.tag_weights = _zipf(len(self.tags), 1)
        self.names = {folder: self.titles(folder, notes * part) for folder, part in SHARES.items()}
        rest = notes - sum(map(len, self.names.values())) - len(MOVABLE)
        self.names["Notes"] = self.titles("Notes", rest)
        self.targets = [name for names in self.names.values() for name in names]
        self.random.shuffle(self.targets)
        self.target_weights = _zipf(len(self.targets), 0.7)
        self.images = [f"Pasted image {20240000 + n}.png" for n in range(max(notes // 60, 1))]

    def files(self) -> dict[str, str]:
        writers = {
            "Daily": self.daily,
            "Meetings": self.meeting,
            "Projects": self.project,
            "People": self.person,
            "Books": self.book,
            "Notes": self.note,
        }
        files = {}
        for folder, names in self.names.items():
            for name in names:
                below = f"{self.random.choice(self.words[30:90])}/" if folder == "Notes" else ""
                files[f"{folder}/{below}{name}.md"] = writers[folder](name)
        plain = [path for path in files if path.startswith("Notes/")]
        for path in self.random.sample(plain, len(plain) // 200):
            files[path] = files[self.random.choice(plain)] + "\nAnd one more line.\n"
        plain = [path for path in plain if "private:" not in files[path]]  # which needs approval
        for path in MOVABLE:
            for source in self.random.sample(plain, min(BACKLINKS, len(plain))):
                files[source] += f"\nSee [[{Path(path).stem}]].\n"
            files[path] = f"---\ntype: place\n---\n## Notes\n\n{self.paragraphs(3)}\n"
        files |= {f"Attachments/{name}": name for name in self.images}
        files["Best.base"] = BASE
        files[".obsidian/daily-notes.json"] = json.dumps({"folder": "Daily"})
        return files

    def new_word(self) -> str:
        pick = self.random.choice
        return "".join(pick("bcdfghklmnprstvw") + pick("aeiou") for _ in range(pick((2, 3, 3, 4))))

    def titles(self, folder: str, count: float) -> list[str]:
        if folder == "Daily":
            return [str(LAST_DAY - timedelta(days)) for days in range(int(count))]
        found: dict[str, None] = {}
        while len(found) < int(count):
            words = self.random.sample(self.words, 2 if folder == "People" else 3)
            day = f"{self.day()} " if folder == "Meetings" else ""
            found[day + " ".join(words).capitalize()] = None
        return list(found)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def day(self, within: int = 3000) -> date:
        return LAST_DAY - timedelta(self.random.randrange(-20, within))

    def phrase(self, least: int, most: int) -> str:
        count = self.random.randint(least, most)
        return " ".join(self.random.choices(self.words, cum_weights=self.word_weights, k=count))

    def tag(self) -> str:
        return self.random.choices(self.tags, cum_weights=self.tag_weights)[0]

    def link(self, folder: str = "") -> str:
        if folder:
            return f"[[{self.random.choice(self.names[folder] or self.targets)}]]"
        if self.chance(0.02):  # a note that is yet to be written
            return f"[[{self.phrase(2, 2).capitalize()}]]"
        name = self.random.choices(self.targets, cum_weights=self.target_weights)[0]
        heading = "#Notes" if self.chance(0.03) else "#Gone" if self.chance(0.001) else ""
        shown = f"|{self.phrase(1, 3)}" if self.chance(0.15) else ""
        return f"[[{name}{heading}{shown}]]"

    def sentence(self) -> str:
        link = f" {self.link()} {self.phrase(1, 4)}" if self.chance(0.25) else ""
        tag = f" #{self.tag()}" if self.chance(0.04) else ""
        return f"{self.phrase(6, 16).capitalize()}{link}.{tag}"

    def paragraphs(self, most: int) -> str:
        sizes = (self.random.randint(4, 12) for _ in range(self.random.randint(1, most)))
        return "\n\n".join(" ".join(self.sentence() for _ in range(size)) for size in sizes)

    def bullets(self, most: int) -> str:
        count = self.random.randint(1, most)
        indents = ("\t" * (at > 0 and self.chance(0.25)) for at in range(count))
        return "\n".join(f"{indent}- {self.sentence()}" for indent in indents)

    def task(self) -> str:
        is_open = self.chance(0.12)
        text = f"- [{' ' if is_open else 'x'}] {self.phrase(3, 8).capitalize()}"
        text += f" {self.link()}" if self.chance(0.2) else ""
        text += f" #{self.tag()}" if self.chance(0.3) else ""
        text += f" [effort:: {self.random.randint(1, 5)}]" if self.chance(0.1) else ""
        text += " ⏫" if self.chance(0.1) else ""
        text += " 🔁 every week" if self.chance(0.03) else ""
        text += f" 📅 {self.day(60 if is_open else 3000)}" if self.chance(0.5) else ""
        return text if is_open else f"{text} ✅ {self.day()}"

    def tasks(self, most: int) -> str:
        return "\n".join(self.task() for _ in range(self.random.randint(0, most)))

    def page(self, properties: dict[str, object], **sections: str) -> str:
        if self.chance(0.01):
            properties["private"] = "true"
        lines = "".join(f"{key}: {value}\n" for key, value in properties.items())
        lines += "title: one: two\n" if self.chance(0.001) else ""
        body = "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)
        return f"---\n{lines}---\n{body}\n"

    def daily(self, name: str) -> str:
        mood, sleep = self.random.randint(1, 5), self.random.randint(5, 9)
        return self.page(
            {"created": name, "tags": "[daily]"},
            Morning=f"What would make today a good day?\n\nmood:: {mood}\nsleep:: {sleep} hours",
            Tasks=self.tasks(4),
            Notes=self.bullets(16),
            Evening=f"What went well, and what did I learn?\n\n{self.paragraphs(1)}",
        )

    def meeting(self, name: str) -> str:
        people = "".join(f'\n  - "{self.link("People")}"' for _ in range(3))
        return self.page(
            {"type": "meeting", "date": name[:10], "people": people, "tags": "[meeting]"},
            About=f"project:: {self.link('Projects')}",
            Notes=self.bullets(20),
            Actions=self.tasks(3),
        )

    def project(self, name: str) -> str:
        status = self.random.choice(_STATUSES)
        query = f'```dataview\nLIST FROM "Meetings" WHERE project = [[{name}]]\n```'
        return self.page(
            {"type": "project", "status": status, "due": self.day(), "tags": f"[{self.tag()}]"},
            Notes=self.paragraphs(3),
            Tasks=self.tasks(10),
            Meetings=query,
        )

    def person(self, name: str) -> str:
        born = self.day(25_000)
        return self.page(
            {"type": "person", "aliases": f"[{name.split()[0]}]", "birthday": born},
            Notes=f"Works at (company:: {self.phrase(1, 2)}).\n\n{self.bullets(5)}",
        )

    def book(self, name: str) -> str:
        properties: dict[str, object] = {
            "type": "book",
            "author": f'"{self.link("People")}"',
            "rating": self.random.randint(1, 5),
            "pages": self.random.randint(90, 900),
            "status": self.random.choice(_STATUSES),
            "tags": f"\n  - book\n  - {self.tag()}",
        }
        return self.page(properties, Notes=self.paragraphs(3), Quotes=f"> {self.sentence()}")

    def note(self, name: str) -> str:
        table = "| A | B |\n|---|---|\n" + f"| {self.phrase(1, 3)} | {self.phrase(1, 3)} |\n" * 3
        return self.page(
            {"created": self.day(), "tags": f"[{self.tag()}]"},
            Notes=self.paragraphs(30 if self.chance(0.02) else 6),
            Points=self.bullets(6) if self.chance(0.4) else "",
            Figures=table if self.chance(0.05) else "",
            Picture=f"![[{self.random.choice(self.images)}]]" if self.chance(0.04) else "",
        )


def _zipf(count: int, power: float) -> list[float]:
    """Cumulative weights by which a few items are drawn often, and most are drawn seldom."""
    return list(accumulate(1 / rank**power for rank in range(1, count + 1)))


def make_vault(root: Path, notes: int = 30_000, seed: int = 1) -> None:
    for path, text in VaultMaker(notes, seed).files().items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--notes", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.folder.exists() and any(arguments.folder.iterdir()):
        parser.error(f"{arguments.folder} is not empty. Give a new folder.")
    make_vault(arguments.folder, arguments.notes, arguments.seed)


if __name__ == "__main__":
    main()
